//! Every agent's sign-in works through the tower.

use crate::support::*;

fn methods() -> Value {
    json!({"authMethods": [
        {"id": "key", "name": "API key"},
        {"id": "tui", "name": "Log in", "type": "terminal", "args": ["--login"], "env": {"FROM_METHOD": "1"}},
    ]})
}

fn offered(editor: &Editor) -> Vec<&str> {
    let methods = editor.greeting["authMethods"].as_array().unwrap();
    methods.iter().map(|method| method["id"].as_str().unwrap()).collect()
}

#[test]
fn methods_are_learned_prefixed_and_relayed() {
    let world = World::new();
    let stage = world.agent("alpha");
    let mut editor = world.editor();
    assert_eq!(offered(&editor), ["alpha:sign-in"]);
    let session = editor.session();
    let id = editor.prompt(&session, "go");
    let mut agent = stage.started();
    agent.greet(methods());
    let request = agent.expect("session/new");
    agent.fail(&request, -32000, "Authentication required");
    assert_eq!(editor.turn(&id).answer["error"]["code"], -32000);

    let id = editor.request("authenticate", json!({"methodId": "alpha:key"}));
    assert_eq!(agent.serve("authenticate", json!({}))["methodId"], "key");
    assert_eq!(editor.answer(&id)["result"], json!({}));
    let id = editor.prompt(&session, "go");
    agent.open("s", json!({}));
    agent.answers("in");
    assert_eq!(editor.turn(&id).text(), "in");
    assert_eq!(editor.call("authenticate", json!({"methodId": "key"}))["error"]["code"], -32602);
    editor.hang_up().exits(0);

    let editor = world.editor();
    assert_eq!(offered(&editor), ["alpha:key", "alpha:tui"]);
    assert_eq!(editor.greeting["authMethods"][1]["args"], json!(["--sign-in", "alpha:tui"]));
    assert_eq!(offered(&world.editor_offering(json!({}))), ["alpha:key"]);
}

#[test]
fn terminal_sign_in_runs_the_agents_own_login_and_gives_its_status() {
    let world = World::new();
    let stage = world.agent("alpha");
    let mut command = world.command(&["router", "start", "--sign-in", "alpha:tui"]);
    let mut running = Running::of(command.stdin(std::process::Stdio::piped()));
    let mut agent = stage.started();
    agent.greet(methods());
    let request = agent.expect("session/new");
    agent.fail(&request, -32000, "Authentication required");

    let mut login = stage.started();
    assert_eq!(login.launch["args"], json!(["--login"]));
    assert_eq!(login.launch["env"]["FROM_METHOD"], "1");
    login.exit(4);
    assert_eq!(running.child().wait().unwrap().code(), Some(4));
}

#[test]
fn with_no_agent_the_one_method_shows_how_to_add_one() {
    let world = World::new();
    let mut editor = Editor::of(&world, &mut world.command(&["acp"]));
    editor.initialize(json!({"_meta": {"terminal-auth": true}}));
    let args = &editor.greeting["authMethods"][0]["_meta"]["terminal-auth"]["args"];
    assert_has(world.run(&[args[0].as_str().unwrap()]).stdout, "install");
}
