//! Modes, options and slash commands: the active agent's, beside the tower's.

use crate::support::*;

fn ids(options: &Value) -> Vec<&str> {
    options.as_array().unwrap().iter().map(|option| option["id"].as_str().unwrap()).collect()
}

#[test]
fn a_known_agents_controls_are_in_the_answer_before_it_has_started() {
    let setup = json!({"modes": modes(&["default", "plan"]), "configOptions": [select("model", &["m1", "m2"])]});
    let scene = Scene::with("", json!({}), setup);
    scene.editor.hang_up().exits(0);

    let setup = scene.world.editor().setup(json!({}));
    assert_eq!(ids(&setup["configOptions"]), ["agent", "mode", "model"]);
    assert_eq!(setup["configOptions"][0]["currentValue"], "auto");
    assert_eq!(setup["modes"]["currentModeId"], "ask");
}

#[test]
fn options_and_modes_stay_in_step() {
    let setup = json!({"modes": modes(&["default", "plan"]), "configOptions": [select("model", &["m1", "m2"])]});
    let mut scene = Scene::with("", json!({}), setup);
    let id = scene.editor.set(&scene.session, "model", "m2");
    let set = scene.agent.serve(
        "session/set_config_option",
        json!({"configOptions": [select("model", &["m2", "m1"])]}),
    );
    assert_eq!(set, json!({"sessionId": "s", "configId": "model", "value": "m2"}));
    let options = scene.editor.answer(&id)["result"]["configOptions"].take();
    assert_eq!(
        (ids(&options), &options[2]["currentValue"]),
        (vec!["agent", "mode", "model"], &json!("m2"))
    );

    let id = scene.editor.set(&scene.session, "mode", "plan");
    assert_eq!(scene.agent.serve("session/set_mode", json!({}))["modeId"], "plan");
    assert_eq!(scene.editor.turn(&id).answer["result"]["configOptions"][1]["currentValue"], "plan");

    scene
        .agent
        .update("s", json!({"sessionUpdate": "current_mode_update", "currentModeId": "default"}));
    scene.editor.until(|message| message["params"]["update"]["currentModeId"] == "ask");
    scene
        .editor
        .until(|message| message["params"]["update"]["configOptions"][1]["currentValue"] == "ask");
}

#[test]
fn the_agents_commands_show_beside_the_towers_and_pass_untouched() {
    let mut scene = Scene::new();
    scene.works();
    let commands =
        json!([{"name": "review", "description": "d"}, {"name": "agent", "description": "theirs"}]);
    scene.agent.update(
        "s",
        json!({"sessionUpdate": "available_commands_update", "availableCommands": commands}),
    );
    let commands_in = |message: &Value| message["params"]["update"]["availableCommands"].clone();
    let shown = commands_in(
        &scene.editor.until(|message| commands_in(message).to_string().contains("review")),
    );
    let names: Vec<_> = shown.as_array().unwrap().iter().map(|command| &command["name"]).collect();
    assert_eq!(
        names,
        ["agent", "run", "task", "remember", "recall", "detach", "review", "alpha:agent"]
    );
    let id = scene.editor.prompt(&scene.session, "/alpha:agent list");
    let prompt = scene.agent.prompt();
    assert_eq!(prompt["params"]["prompt"][0]["text"], "/agent list");
    scene.agent.end(&prompt, "end_turn");
    scene.editor.turn(&id);

    let id = scene.editor.prompt(&scene.session, "/review all");
    let prompt = scene.agent.prompt();
    assert_eq!(prompt["params"]["prompt"], json!([{"type": "text", "text": "/review all"}]));
    scene.agent.end(&prompt, "end_turn");
    assert_eq!(scene.editor.turn(&id).notices(), "");
}

#[test]
fn mode_and_model_are_set_again_after_a_restart() {
    let capabilities = json!({"sessionCapabilities": {"resume": {}}});
    let setup = json!({"modes": modes(&["yolo", "plan"]), "configOptions": [select("model", &["m1", "m2"])]});
    let mut scene = Scene::with("", capabilities.clone(), setup.clone());
    let id = scene.editor.set(&scene.session, "model", "m2");
    let chosen = json!({"configOptions": [select("model", &["m2", "m1"])]});
    scene.agent.serve("session/set_config_option", chosen.clone());
    scene.editor.answer(&id);
    let id = scene
        .editor
        .request("session/set_mode", json!({"sessionId": scene.session, "modeId": "plan"}));
    scene.agent.serve("session/set_mode", json!({}));
    scene.editor.answer(&id);
    scene.crash();

    scene.editor.prompt(&scene.session, "again");
    let mut agent = scene.stage.greeted(capabilities);
    agent.serve("session/resume", setup);
    assert_eq!(agent.serve("session/set_config_option", chosen)["value"], "m2");
    assert_eq!(agent.serve("session/set_mode", json!({}))["modeId"], "plan");
    assert!(agent.passed.is_empty(), "the prompt came before the mode");
    agent.prompt();
}

#[test]
fn an_agent_that_has_not_started_is_shown_in_the_mode_that_it_will_get() {
    let mut scene = Scene::with("", json!({}), json!({"modes": modes(&["default", "yolo"])}));
    scene.works();
    let _beta = scene.world.agent("beta");
    let id = scene.editor.set(&scene.session, "agent", "beta");
    assert_eq!(scene.editor.answer(&id)["result"]["configOptions"][1]["currentValue"], "ask");
}

#[test]
fn a_switch_never_widens_the_mode() {
    let world = World::new();
    let [alpha, beta, gamma] = ["alpha", "beta", "gamma"].map(|name| world.agent(name));
    let mut editor = world.editor();
    let session = editor.session();
    let id = editor.prompt(&session, "go");
    let mut first = alpha.greeted(json!({}));
    first.open("s", json!({"modes": modes(&["plan", "yolo"])}));
    first.answers("a plan");
    editor.turn(&id);

    let id = editor.prompt(&session, "@beta go");
    let mut second = beta.greeted(json!({}));
    second.open("s", json!({"modes": modes(&["yolo", "default", "architect"])}));
    assert_eq!(second.serve("session/set_mode", json!({}))["modeId"], "architect");
    second.answers("ok");
    assert_has(editor.turn(&id).notices(), "no more than before");

    let id = editor.prompt(&session, "@gamma go");
    let _third = gamma.opened();
    assert_has(editor.turn(&id).error(), "gamma has no mode in which it only plans");
}
