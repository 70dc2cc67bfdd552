//! Corners of ACP that the schema alone does not check.

use crate::support::*;

#[test]
fn a_missing_file_is_no_lost_session() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    scene.agent.send(json!({"id": prompt["id"], "error": {"code": -32002, "message": "no file", "data": {"uri": "file:///a"}}}));
    assert_eq!(scene.editor.turn(&id).error(), "no file");
    scene.works();
}

#[test]
fn loading_an_open_session_applies_its_new_servers() {
    let mut scene = Scene::with("", json!({"sessionCapabilities": {"resume": {}}}), json!({}));
    scene.works();
    let server = json!({"name": "new", "command": "/bin/new", "args": [], "env": []});
    scene.editor.call(
        "session/resume",
        json!({"sessionId": scene.session, "cwd": scene.world.project, "mcpServers": [server]}),
    );
    assert_eq!(scene.agent.serve("session/resume", json!({}))["mcpServers"][0], server);
    scene.works();
}

#[test]
fn a_finished_child_stays_finished_and_is_not_replayed_to_a_plain_editor() {
    let mut scene = Scene::new();
    let (id, _) = scene.begin();
    let state = json!({"state": "idle", "stopReason": "end_turn"});
    scene.agent.update(
        "s",
        json!({"sessionUpdate": "subagent_update", "sessionId": "child", "state": state}),
    );
    let content =
        json!([{"type": "session", "sessionId": "child"}, {"type": "terminal", "terminalId": "t"}]);
    scene.agent.tool(
        json!({"toolCallId": "t", "title": "Task", "status": "completed", "content": content}),
    );
    scene.agent.exit(1);
    assert_eq!(scene.editor.turn(&id).of_kind("subagent_update").len(), 1);

    scene.editor.hang_up().exits(0);
    let replay = crate::journal::reopen(
        &mut scene.world.editor_offering(json!({})),
        "session/load",
        &scene.session,
    );
    assert_eq!(replay.of_kind("tool_call")[0]["content"], json!([]));
}

#[test]
fn settings_are_checked_and_their_errors_name_the_editors_session() {
    let mut scene = Scene::with("", json!({}), json!({"modes": modes(&["default", "plan"])}));
    for (option, value) in [("mode", "nope"), ("nope", "x")] {
        let id = scene.editor.set(&scene.session, option, value);
        assert_eq!(scene.editor.answer(&id)["error"]["code"], -32602);
    }
    let (id, request) =
        (scene.editor.set(&scene.session, "mode", "plan"), scene.agent.expect("session/set_mode"));
    scene.agent.send(json!({"id": request["id"], "error": {"code": -32002, "message": "gone", "data": {"sessionId": "s"}}}));
    assert_eq!(scene.editor.answer(&id)["error"]["data"]["sessionId"], scene.session);
}

#[test]
fn no_content_follows_the_answer_to_a_cancelled_prompt() {
    let mut scene = Scene::new();
    let ((first, prompt), second) = (scene.begin(), scene.editor.prompt(&scene.session, "next"));
    scene.editor.cancel(&scene.session);
    scene.agent.expect("session/cancel");
    scene.agent.say("last words");
    scene.agent.end(&prompt, "cancelled");
    assert_eq!(scene.editor.turn(&second).text(), "last words");
    assert_eq!(scene.editor.passed.pop_back().unwrap()["id"], first);
}

#[test]
fn an_agents_malformed_request_is_answered() {
    let mut scene = Scene::new();
    scene.agent.write("{\"id\":\"q\",\"method\":\"fs/read_text_file\"}\n");
    assert_has(scene.agent.line(), r#""id":"q","error":{"code":-32600"#);
}
