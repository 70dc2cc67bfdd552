//! The protocol passes in both directions, with ids mapped and all else as it was.

use crate::support::*;

#[test]
fn initialize_is_answered_without_any_agent_and_once() {
    let world = World::new();
    let stage = world.agent("alpha");
    let mut editor = Editor::start(&world, &[]);
    let early = editor.call("session/new", json!({"cwd": "/", "mcpServers": []}));
    assert_eq!(early["error"]["code"], -32600);
    let answer = editor.call("initialize", json!({"protocolVersion": 65535, "info": {}}));
    assert_eq!(answer["result"]["protocolVersion"], 1);
    assert_eq!(answer["result"]["agentInfo"]["name"], "tower");
    assert_eq!(editor.call("initialize", json!({"protocolVersion": 1}))["error"]["code"], -32600);
    editor.hang_up().exits(0);
    assert!(stage.is_empty());
}

#[test]
fn malformed_input_gets_its_error_and_the_connection_goes_on() {
    let mut scene = Scene::new();
    for (line, code) in [
        (&b"{not json\n"[..], -32700),
        (b"\xff\xfe\n", -32700),
        (b"[1]\n", -32600),
        (b"{\"jsonrpc\":\"2.0\",\"id\":{},\"method\":\"x\"}\n", -32600),
        (b"{\"jsonrpc\":\"2.0\"}\r\n", -32600),
    ] {
        scene.editor.write(line);
        assert_eq!(scene.editor.answer(&Value::Null)["error"]["code"], code);
    }
    for (method, params, code) in [
        ("nope", json!({}), -32601),
        ("_vendor/thing", json!({}), -32601),
        ("session/new", json!({"cwd": "relative", "mcpServers": []}), -32602),
        ("session/prompt", json!({"sessionId": scene.session, "prompt": "text"}), -32602),
        ("session/prompt", json!({"sessionId": "unknown", "prompt": []}), -32002),
    ] {
        assert_eq!(scene.editor.call(method, params)["error"]["code"], code, "{method}");
    }
    scene.editor.notify("$/cancel_request", json!({"requestId": 999}));
    scene.works();
}

#[test]
fn request_ids_are_echoed_exactly() {
    let mut scene = Scene::new();
    for id in [json!(1), json!("1"), json!(-7), json!("ü\"")] {
        let params = json!({"sessionId": scene.session, "prompt": [{"type": "text", "text": "x"}]});
        scene.editor.send(json!({"id": id, "method": "session/prompt", "params": params}));
        scene.agent.answers("ok");
        assert_eq!(scene.editor.turn(&id).stop(), "end_turn");
    }
}

#[test]
fn what_the_tower_does_not_understand_arrives_byte_for_byte() {
    let mut scene = Scene::new();
    scene.works();
    let odd = r#"{"n":123456789012345678901234567890,"e":1e999,"half":"\ud83d", "sessionId":"s"}"#;
    let update = |session: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{session}","update":{{"sessionUpdate":"from_the_future","x":{odd}}},"_meta":{odd}}}}}{}"#,
            "\n"
        )
    };
    scene.agent.write(update("s"));
    assert_eq!(scene.editor.line(), update(&scene.session));

    let call = |id: &str, session: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"_x/y","params":{{"sessionId":"{session}","x":{odd}}}}}{}"#,
            "\n"
        )
    };
    scene.editor.write(call("\"mine\"", &scene.session));
    let line = scene.agent.line();
    let id = line.split("\"id\":").nth(1).unwrap().split(',').next().unwrap();
    assert_eq!(line, call(id, "s"));
    let result = |id: &str| format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{odd}}}\n");
    scene.agent.write(result(id));
    assert_eq!(scene.editor.line(), result("\"mine\""));
}

#[test]
fn content_and_servers_pass_to_an_agent_that_takes_them() {
    let world = World::new();
    let stage = world.agent("alpha");
    let mut editor = world.editor();
    let (servers, blocks) = (servers(), blocks());
    let setup = editor.setup(json!({"mcpServers": servers, "additionalDirectories": ["/extra"]}));
    let mut agent = stage.greeted(json!({
        "promptCapabilities": {"image": true, "audio": true, "embeddedContext": true},
        "mcpCapabilities": {"http": true},
        "sessionCapabilities": {"additionalDirectories": {}},
    }));
    agent.open("s", json!({}));
    assert_eq!(agent.greeting["clientCapabilities"]["fs"]["writeTextFile"], true);
    assert_eq!(agent.setup["mcpServers"].as_array_mut().unwrap().pop().unwrap()["name"], "tower");
    assert_eq!(agent.setup["mcpServers"], servers);
    assert_eq!(agent.setup["additionalDirectories"], json!(["/extra"]));
    assert_eq!(agent.launch["cwd"], json!(world.project));

    let params = json!({"sessionId": setup["sessionId"], "prompt": blocks, "_meta": {"a": 1}});
    editor.request("session/prompt", params);
    assert_eq!(
        agent.prompt()["params"],
        json!({"sessionId": "s", "prompt": blocks, "_meta": {"a": 1}})
    );
}

#[test]
fn what_an_agent_cannot_take_is_converted_or_named() {
    let world = World::new();
    let stage = world.agent("alpha");
    let mut editor = world.editor();
    let setup = editor.setup(json!({"mcpServers": servers()}));
    let mut agent = stage.opened();
    assert_eq!(agent.setup["mcpServers"][0], servers()[0]);
    assert_eq!(agent.setup["mcpServers"][1]["name"], "tower");
    let id = editor
        .request("session/prompt", json!({"sessionId": setup["sessionId"], "prompt": blocks()}));
    let got = agent.answers("ok");
    let kinds: Vec<_> = got.as_array().unwrap().iter().map(|block| &block["type"]).collect();
    assert_eq!(kinds, ["text", "resource_link", "text"]);
    assert_has(&got[2]["text"], "embedded words");
    let notices = editor.turn(&id).notices();
    for left_out in ["web", "image/png", "audio/wav"] {
        assert_has(&notices, left_out);
    }
}

fn servers() -> Value {
    json!([
        {"name": "local", "command": "/bin/mcp", "args": [], "env": []},
        {"type": "http", "name": "web", "url": "http://localhost/mcp", "headers": []},
    ])
}

fn blocks() -> Value {
    json!([
        {"type": "text", "text": "look"},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "resource_link", "name": "a", "uri": "file:///a"},
        {"type": "resource", "resource": {"uri": "file:///b", "text": "embedded words"}},
    ])
}

#[test]
fn questions_reach_the_editor_and_answers_their_asker() {
    let mut scene = Scene::new();
    scene.begin();
    for (method, mut params, result) in [
        ("fs/read_text_file", json!({"path": "/a"}), json!({"content": "text"})),
        ("fs/write_text_file", json!({"path": "/a", "content": "x"}), json!({})),
        ("terminal/create", json!({"command": "ls"}), json!({"terminalId": "t"})),
        ("terminal/output", json!({"terminalId": "t"}), json!({"output": "", "truncated": false})),
        ("terminal/release", json!({"terminalId": "t"}), json!({})),
        (
            "elicitation/create",
            json!({"mode": "form", "message": "?", "requestedSchema": {"type": "object", "properties": {}}}),
            json!({"action": "decline"}),
        ),
        ("_vendor/ask", json!({"x": 1}), json!({"y": 2})),
    ] {
        params["sessionId"] = json!("s");
        let id = scene.agent.request(method, params.clone());
        params["sessionId"] = json!(scene.session);
        assert_eq!(scene.editor.serve(method, result.clone()), params);
        assert_eq!(scene.agent.answer(&id)["result"], result);
    }
}

#[test]
fn an_editor_gets_nothing_that_it_did_not_offer() {
    let world = World::new();
    let stage = world.agent("alpha");
    let mut editor = world.editor_offering(json!({}));
    let session = editor.session();
    let mut agent = stage.opened();
    let id = editor.prompt(&session, "@alpha go");
    let read = agent.call("fs/read_text_file", json!({"sessionId": "s", "path": "/a"}));
    assert_eq!(read["error"]["code"], -32601);
    agent.update("s", json!({"sessionUpdate": "notice", "severity": "info", "title": "gated"}));
    agent.answers("ok");
    assert!(editor.turn(&id).of_kind("notice").is_empty());
}

#[test]
fn colliding_ids_of_two_agents_are_kept_apart() {
    let world = World::new();
    let stages = [world.agent("alpha"), world.agent("beta")];
    let mut editor = world.editor();
    let session = editor.session();
    let (mut tools, mut elicitations) = (Vec::new(), Vec::new());
    for (stage, name) in stages.iter().zip(["alpha", "beta"]) {
        let id = editor.prompt(&session, &format!("@{name} go"));
        let mut agent = stage.opened();
        let prompt = agent.prompt();
        agent.tool(json!({"toolCallId": "call", "title": "t", "rawInput": {"toolCallId": "call"}}));
        let asked = agent.ask(json!({"toolCallId": "call"}));
        let outcome = json!({"outcome": {"outcome": "selected", "optionId": name}});
        let question = editor.serve("session/request_permission", outcome.clone());
        assert_eq!(agent.answer(&asked)["result"], outcome);

        let visit = json!({"sessionId": "s", "mode": "url", "message": "m", "url": "http://localhost/", "elicitationId": "e"});
        agent.request("elicitation/create", visit);
        let visit = editor.serve("elicitation/create", json!({"action": "accept"}));
        agent.notify("elicitation/complete", json!({"elicitationId": "e"}));
        assert_eq!(
            editor.expect("elicitation/complete")["params"]["elicitationId"],
            visit["elicitationId"]
        );
        elicitations.push(visit["elicitationId"].clone());

        agent.end(&prompt, "end_turn");
        let call = editor.turn(&id).of_kind("tool_call")[0].clone();
        assert_eq!(call["toolCallId"], question["toolCall"]["toolCallId"]);
        assert_eq!(call["rawInput"]["toolCallId"], "call");
        tools.push(call["toolCallId"].clone());
    }
    assert_ne!(tools[0], tools[1]);
    assert_ne!(elicitations[0], elicitations[1]);
}

#[test]
fn a_subagent_session_is_mapped_both_ways() {
    let mut scene = Scene::new();
    scene.begin();
    scene.agent.update(
        "s",
        json!({"sessionUpdate": "subagent_update", "sessionId": "child", "title": "t"}),
    );
    scene.agent.update("child", chunk("from the child"));
    let child = scene.editor.update("subagent_update")["update"]["sessionId"].clone();
    assert!(child != "child" && child != scene.session);
    assert_eq!(scene.editor.update("agent_message_chunk")["sessionId"], child);
    scene.editor.cancel(child.as_str().unwrap());
    assert_eq!(scene.agent.expect("session/cancel")["params"]["sessionId"], "child");
}

#[test]
fn cancel_request_is_translated_both_ways() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    let asked = scene.agent.ask(json!({"toolCallId": "c"}));
    let question = scene.editor.expect("session/request_permission");
    scene.agent.notify("$/cancel_request", json!({"requestId": asked}));
    assert_eq!(scene.editor.expect("$/cancel_request")["params"]["requestId"], question["id"]);
    scene.editor.fail(&question, -32800, "cancelled");
    assert_eq!(scene.agent.answer(&asked)["error"]["code"], -32800);

    let slow = scene.editor.request("_slow", json!({"sessionId": scene.session}));
    let relayed = scene.agent.expect("_slow");
    scene.editor.notify("$/cancel_request", json!({"requestId": slow}));
    assert_eq!(scene.agent.expect("$/cancel_request")["params"]["requestId"], relayed["id"]);
    scene.agent.fail(&relayed, -32800, "cancelled");
    assert_eq!(scene.editor.answer(&slow)["error"]["code"], -32800);

    scene.editor.notify("$/cancel_request", json!({"requestId": id}));
    scene.agent.expect("session/cancel");
    scene.agent.fail(&prompt, -32603, "aborted");
    assert_eq!(scene.editor.turn(&id).stop(), "cancelled");
}

#[test]
fn an_editor_that_stops_reading_slows_the_agent_but_not_a_cancel() {
    use std::io::Write;
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    let params = json!({"sessionId": "s", "update": chunk(&"x".repeat(1000))});
    let line =
        format!("{}\n", json!({"jsonrpc": "2.0", "method": "session/update", "params": params}));
    let pipe = scene.agent.output.as_mut().unwrap();
    rustix::io::ioctl_fionbio(&*pipe, true).unwrap();
    let mut sent = 0;
    // Each round waits for an exchange with the tower, which would have read on if it could.
    for _ in 0..200 {
        while scene.agent.output.as_mut().unwrap().write(line.as_bytes()).is_ok() {
            sent += 1;
            assert!(sent < 2000, "the tower keeps reading");
        }
        scene.editor.notify("_ping", json!({"sessionId": scene.session}));
        scene.agent.expect("_ping");
    }
    scene.editor.cancel(&scene.session);
    scene.agent.expect("session/cancel");

    rustix::io::ioctl_fionbio(scene.agent.output.as_ref().unwrap(), false).unwrap();
    let turn = std::thread::scope(|threads| {
        threads.spawn(|| scene.agent.end(&prompt, "cancelled"));
        scene.editor.turn(&id)
    });
    assert_eq!((turn.stop(), turn.text().len()), ("cancelled", sent * 1000));
}
