//! The tower's `mode`, which holds for whichever agent answers.

use crate::real::for_each_agent;
use crate::support::*;

fn mode_of(answer: &Value) -> &Value {
    &answer["result"]["configOptions"][1]["currentValue"]
}

#[test]
fn a_mode_is_offered_at_once_and_holds_for_each_agent() {
    let world = World::new();
    let alpha =
        world.agent_with("alpha", "modes = {wild = 'full', think = 'plan', careful = 'ask'}");
    let beta = world.agent("beta");
    let mut editor = world.editor();
    let setup = editor.setup(json!({}));
    let values: Vec<_> = setup["configOptions"][1]["options"]
        .as_array()
        .unwrap()
        .iter()
        .map(|mode| &mode["value"])
        .collect();
    assert_eq!(values, ["plan", "ask", "edit", "auto", "full"]);
    let session = setup["sessionId"].as_str().unwrap();
    let id = editor.set(session, "mode", "edit");
    assert_eq!(mode_of(&editor.answer(&id)), "edit");

    let id = editor.prompt(session, "go");
    let mut first = alpha.greeted(json!({}));
    first.open("s", json!({"modes": modes(&["wild", "think", "careful", "odd"])}));
    assert_eq!(first.serve("session/set_mode", json!({}))["modeId"], "careful");
    assert!(first.passed.is_empty(), "the prompt came before the mode");
    first.answers("ok");
    editor.turn(&id);

    let id = editor.prompt(session, "@beta go");
    let mut second = beta.greeted(json!({}));
    second.open("s", json!({"modes": modes(&["default", "acceptEdits", "yolo"])}));
    assert_eq!(second.serve("session/set_mode", json!({}))["modeId"], "acceptEdits");
    second.answers("ok");
    editor.turn(&id);

    let id = editor.set(session, "agent", "alpha");
    assert_has(&editor.answer(&id)["result"]["configOptions"][1]["options"][5], "odd");
    let id = editor.set(session, "mode", "odd");
    assert_eq!(first.serve("session/set_mode", json!({}))["modeId"], "odd");
    assert_eq!(mode_of(&editor.answer(&id)), "odd");
}

#[test]
fn default_mode_holds_in_editors_until_the_agent_leaves_it() {
    let world = World::new();
    world.config("default_mode = 'Plan'");
    let stage = world.agent("alpha");
    let mut editor = world.editor();
    let session = editor.session();
    let id = editor.prompt(&session, "go");
    let mut agent = stage.greeted(json!({}));
    agent.open("s", json!({"modes": modes(&["yolo", "plan", "acceptEdits"])}));
    assert_eq!(agent.serve("session/set_mode", json!({}))["modeId"], "plan");
    let prompt = agent.prompt();
    agent.update(
        "s",
        json!({"sessionUpdate": "current_mode_update", "currentModeId": "acceptEdits"}),
    );
    agent.say("ok");
    agent.end(&prompt, "end_turn");
    assert_eq!(
        editor.turn(&id).of_kind("current_mode_update").last().unwrap()["currentModeId"],
        "edit"
    );
    editor.prompt(&session, "go on");
    agent.prompt();
    assert!(agent.passed.is_empty());

    let running = world.route(&["--approve-all", "go"]);
    let mut agent = stage.greeted(json!({}));
    agent.open("s", json!({"modes": modes(&["yolo", "plan"])}));
    agent.answers("unhindered");
    running.finish().exits(0);
}

#[test]
fn an_agent_that_plans_by_an_option_has_it_set_and_unset() {
    let world = World::new();
    let stage =
        world.agent_with("alpha", "plan_option = {id = 'style', on = 'plan', off = 'work'}");
    let mut editor = world.editor();
    let session = editor.session();
    let mut agent = stage.greeted(json!({}));
    agent.open("s", json!({"modes": modes(&["auto", "read-only"]), "configOptions": [select("style", &["work", "plan"])]}));
    for (level, expected) in [("plan", ["plan", "read-only"]), ("auto", ["auto", "work"])] {
        editor.set(&session, "mode", level);
        let id = editor.prompt(&session, "go");
        let mut set = [(); 2].map(|()| {
            let request = agent.until(|message| message["id"].is_number());
            agent.reply(&request, json!({}));
            request["params"]["modeId"]
                .as_str()
                .or(request["params"]["value"].as_str())
                .unwrap()
                .to_owned()
        });
        set.sort();
        assert_eq!(set, expected);
        agent.answers("ok");
        editor.turn(&id);
    }
}

for_each_agent!(the_mode_decides_whether_a_real_agent_asks);

fn the_mode_decides_whether_a_real_agent_asks(world: &World, agent: &str) {
    let home = std::env::home_dir().unwrap();
    std::fs::write(
        home.join(".gemini/trustedFolders.json"),
        json!({world.project.to_str().unwrap(): "TRUST_FOLDER"}).to_string(),
    )
    .unwrap();
    let mut editor = Editor::start(world, &["--target", agent]);
    editor.initialize(json!({}));
    let session = editor.session();
    for (mode, may_ask, writes) in
        [("ask", true, false), ("full", false, true), ("plan", true, false)]
    {
        let file = world.project.join(format!("{mode}.txt"));
        editor.set(&session, "mode", mode);
        let id = editor.prompt(&session, &format!("[[write {} hello]]", file.display()));
        let answer = loop {
            let message = editor.until(|message| {
                message["id"] == id || message["method"] == "session/request_permission"
            });
            if message["method"].is_null() {
                break message;
            }
            assert!(may_ask, "{mode}: {message}");
            let options = message["params"]["options"].as_array().unwrap();
            let refusal = options.iter().find(|option| option["kind"] == "reject_once").unwrap();
            crate::sharing::choose(&mut editor, &message, refusal["optionId"].as_str().unwrap());
        };
        assert_eq!((file.exists(), &answer["error"]), (writes, &Value::Null), "{mode}");
    }
    editor.hang_up();
    crate::real::wait_for_processes();
}

#[test]
fn an_agent_that_dies_while_it_starts_beside_its_twin_gets_one_more_try() {
    let world = World::new();
    let stage = world.agent_with("alpha", "ask.env = { ASKS = '1' }");
    let mut editor = world.editor();
    let session = editor.session();
    let _twin = stage.started();
    editor.set(&session, "mode", "ask");
    let id = editor.prompt(&session, "@alpha go");
    stage.started().exit(1);
    let mut agent = stage.opened();
    agent.answers("here");
    assert_has(editor.turn(&id).text(), "here");
}
