//! Many sessions on several agents, and which agent gets a prompt.

use crate::support::*;

#[test]
fn one_process_serves_many_sessions_at_once() {
    let mut scene = Scene::new();
    let other = scene.editor.session();
    scene.agent.open("s2", json!({}));
    let (first, slow) = scene.begin();
    let second = scene.editor.prompt(&other, "go");
    scene.agent.answers("quick");
    assert_eq!(scene.editor.update("agent_message_chunk")["sessionId"], other);
    assert_eq!(scene.editor.turn(&second).stop(), "end_turn");
    scene.agent.say("slow");
    scene.agent.end(&slow, "end_turn");
    assert_eq!(scene.editor.turn(&first).text(), "slow");
    assert!(scene.stage.is_empty());
}

#[test]
fn prompts_of_one_session_run_in_order() {
    let mut scene = Scene::new();
    let (first, prompt) = scene.begin();
    let second = scene.editor.prompt(&scene.session, "second");
    scene.editor.sync();
    scene.agent.sync();
    assert!(scene.agent.passed.is_empty());
    scene.agent.say("one");
    scene.agent.end(&prompt, "end_turn");
    assert_eq!(scene.agent.answers("two")[0]["text"], "second");
    assert_eq!(scene.editor.turn(&first).text(), "one");
    assert_eq!(scene.editor.turn(&second).text(), "two");
}

#[test]
fn closing_cancels_the_turn_and_closes_the_agents_session() {
    let mut scene = Scene::with("", json!({"sessionCapabilities": {"close": {}}}), json!({}));
    let (id, prompt) = scene.begin();
    let close = scene.editor.request("session/close", json!({"sessionId": scene.session}));
    scene.agent.expect("session/cancel");
    scene.agent.end(&prompt, "cancelled");
    assert_eq!(scene.editor.turn(&id).stop(), "cancelled");
    assert_eq!(scene.editor.answer(&close)["result"], json!({}));
    assert_eq!(scene.agent.expect("session/close")["params"]["sessionId"], "s");
    assert_eq!(scene.editor.ask(&scene.session, "go").answer["error"]["code"], -32002);
    assert_eq!(scene.editor.call("session/close", json!({"sessionId": "x"}))["result"], json!({}));
}

#[test]
fn an_idle_agent_is_stopped_and_its_session_reopened_without_the_replay() {
    let world = World::new();
    world.config("idle_after = \"200ms\"");
    let stage = world.agent("alpha");
    let mut editor = world.editor();
    let session = editor.session();
    let id = editor.prompt(&session, "first");
    let mut agent = stage.greeted(json!({"loadSession": true}));
    agent.open("s", json!({}));
    agent.answers("one");
    editor.turn(&id);
    agent.wait_until_gone();

    let id = editor.prompt(&session, "second");
    let mut agent = stage.greeted(json!({"loadSession": true}));
    let load = agent.expect("session/load");
    assert_eq!(load["params"]["sessionId"], "s");
    agent.say("one");
    agent.reply(&load, json!({}));
    assert_eq!(agent.answers("two"), json!([{"type": "text", "text": "second"}]));
    assert_eq!(editor.turn(&id).text(), "two");
}

#[test]
fn a_mention_is_for_one_prompt_and_a_pick_for_all() {
    let mut scene = Scene::new();
    let Scene { editor, session, agent, .. } = &mut scene;
    assert_eq!(editor.ask(session, "@Echo, hello").text(), "hello");
    let id = editor.prompt(session, "@src/main.rs is broken");
    assert_has(agent.answers("ok"), "@src/main.rs is broken");
    editor.turn(&id);

    assert_has(editor.ask(session, "/agent").text(), "- `alpha`");
    assert_has(editor.ask(session, "/agent nobody").error(), "there is no agent named `nobody`");
    let turn = editor.ask(session, "/agent echo");
    assert_eq!(turn.of_kind("config_option_update")[0]["configOptions"][0]["currentValue"], "echo");
    assert_eq!(editor.ask(session, "again").text(), "again");

    let id = editor.set(session, "agent", "auto");
    assert_eq!(editor.answer(&id)["result"]["configOptions"][0]["currentValue"], "auto");
    let id = editor.set(session, "agent", "nobody");
    assert_eq!(editor.answer(&id)["error"]["code"], -32602);
    scene.works();
}

#[test]
fn target_outranks_default_agent_which_outranks_priority() {
    let world = World::new();
    let (low, high) = (world.agent("a-low"), world.agent_with("b-high", "priority = 5"));
    let chosen = |stage: &Stage, args: &[&str]| {
        let running = world.route(&[args, &["--json", "go"]].concat());
        let mut agent = stage.opened();
        agent.answers("ok");
        running.finish().exits(0).json()["agent"].clone()
    };
    assert_eq!(chosen(&high, &[]), "b-high");
    world.config("default_agent = \"a-low\"");
    assert_eq!(chosen(&low, &[]), "a-low");
    assert_eq!(chosen(&high, &["--target", "B-High"]), "b-high");

    let mut editor = Editor::start(&world, &["--target", "echo"]);
    editor.initialize(json!({}));
    let session = editor.session();
    assert_eq!(editor.ask(&session, "hello").text(), "hello");
}

#[test]
fn echo_is_never_chosen_by_itself() {
    let world = World::new();
    world.route(&["fix the bug"]).finish().exits(4).notes("npm install -g");
}
