//! Sessions outlive their agents and their tower.

use rustix::process::Signal;

use crate::support::*;

pub fn reopen(editor: &mut Editor, method: &str, session: &str) -> Turn {
    let params = json!({"sessionId": session, "cwd": editor.project, "mcpServers": []});
    let id = editor.request(method, params);
    editor.turn(&id)
}

pub fn export(world: &World, session: &str) -> Value {
    world.run(&["session", "export", session, "--format", "json"]).exits(0).json()
}

fn kill(editor: &mut Editor) {
    editor.tower.signal(Signal::KILL);
    editor.tower.child().wait().unwrap();
}

fn is_on_disk(folder: &std::path::Path, text: &str) -> bool {
    folder.read_dir().unwrap().flatten().map(|entry| entry.path()).any(|path| match path.is_dir() {
        true => is_on_disk(&path, text),
        false => memchr::memmem::find(&std::fs::read(path).unwrap_or_default(), text.as_bytes())
            .is_some(),
    })
}

#[test]
fn answered_turns_survive_sigkill_and_a_cut_off_one_is_marked() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    scene.agent.say("first ");
    scene.agent.say("answer");
    scene
        .agent
        .update("s", json!({"sessionUpdate": "notice", "severity": "info", "title": "live only"}));
    scene.agent.update(
        "s",
        json!({"sessionUpdate": "subagent_update", "sessionId": "child", "title": "t"}),
    );
    scene.agent.update("child", chunk("from the child"));
    scene.agent.end(&prompt, "end_turn");
    scene.editor.turn(&id);
    scene.editor.prompt(&scene.session, "second request");
    scene.agent.prompt();
    scene.agent.say("half");
    scene.agent.tool(json!({"toolCallId": "c", "title": "build", "status": "in_progress"}));
    scene.editor.update("tool_call");
    // A listing is answered after all that came before it is saved.
    scene.editor.call("session/list", json!({}));
    kill(&mut scene.editor);

    let replay =
        reopen(&mut scene.world.editor_offering(json!({})), "session/load", &scene.session);
    let asked: Vec<_> = replay
        .of_kind("user_message_chunk")
        .iter()
        .map(|chunk| &chunk["content"]["text"])
        .collect();
    assert_eq!(asked, ["go", "second request"]);
    assert_eq!(replay.text(), "first answerhalf\n\n> **Tower:** This turn was cut off.\n\n");
    assert_eq!(replay.of_kind("tool_call_update")[0]["status"], "failed");
    assert!(replay.of_kind("notice").is_empty() && replay.of_kind("subagent_update").is_empty());
    let turns = export(&scene.world, &scene.session)["transcript"].take();
    assert_eq!(
        (&turns[0]["cut_off"], &turns[1]["cut_off"], &turns[1]["text"]),
        (&json!(false), &json!(true), &json!("half"))
    );
}

#[test]
fn a_loaded_session_finds_its_agents_session_and_mode_again() {
    let (capabilities, setup) =
        (json!({"loadSession": true}), json!({"modes": modes(&["yolo", "plan"])}));
    let mut scene = Scene::with("", capabilities.clone(), setup.clone());
    let id = scene.editor.set(&scene.session, "mode", "plan");
    scene.agent.serve("session/set_mode", json!({}));
    scene.editor.answer(&id);
    scene.works();
    kill(&mut scene.editor);

    let mut editor = scene.world.editor();
    let resumed = reopen(&mut editor, "session/resume", &scene.session);
    assert_eq!(
        (&*resumed.text(), &resumed.answer["result"]["modes"]["currentModeId"]),
        ("", &json!("plan"))
    );
    let id = editor.prompt(&scene.session, "next");
    let mut agent = scene.stage.greeted(capabilities);
    let load = agent.expect("session/load");
    agent.say("replayed");
    agent.reply(&load, setup);
    assert_eq!(
        agent.serve("session/set_mode", json!({})),
        json!({"sessionId": "s", "modeId": "plan"})
    );
    assert_eq!(agent.answers("new"), json!([{"type": "text", "text": "next"}]));
    assert_eq!(editor.turn(&id).text(), "new");
}

#[test]
fn an_agent_that_cannot_reopen_is_given_the_conversation_and_the_user_is_told() {
    let mut scene = Scene::with("", json!({"loadSession": true}), json!({}));
    scene.works();
    scene.editor.hang_up().exits(0);
    let mut editor = scene.world.editor();
    reopen(&mut editor, "session/load", &scene.session);
    let id = editor.prompt(&scene.session, "next");
    let mut agent = scene.stage.greeted(json!({"loadSession": true}));
    let load = agent.expect("session/load");
    agent.fail(&load, -32002, "no such session");
    agent.open("s2", json!({}));
    let blocks = agent.answers("ok");
    assert_has(blocks[0]["text"].as_str().unwrap(), "User: go\nalpha: fine");
    assert_eq!(blocks[1]["text"], "next");
    assert_has(editor.turn(&id).notices(), "could not reopen its session");
}

#[test]
fn sessions_are_listed_in_pages_titled_and_deleted() {
    let world = World::new();
    let mut editor = world.editor();
    let sessions: Vec<_> = (0..101).map(|_| editor.session()).collect();
    for (number, session) in sessions.iter().enumerate() {
        editor.ask(session, &format!("@echo topic {number}"));
    }
    editor.session();
    editor.hang_up().exits(0);

    let mut editor = world.editor();
    let title = json!({"sessionId": sessions[0], "title": " My\ntitle "});
    assert_eq!(editor.call("session/set_title", title)["result"]["title"], "My title");
    let first = editor.call("session/list", json!({"cwd": world.project}))["result"].take();
    assert_eq!(
        (first["sessions"].as_array().unwrap().len(), &first["sessions"][0]["title"]),
        (100, &json!("topic 100"))
    );
    let last = editor.call("session/list", json!({"cursor": first["nextCursor"]}))["result"].take();
    assert_eq!(
        (&last["sessions"][0]["title"], &last["sessions"][1], &last["nextCursor"]),
        (&json!("My title"), &Value::Null, &Value::Null)
    );
    assert_eq!(
        editor.call("session/list", json!({"cwd": "/unused"}))["result"],
        json!({"sessions": []})
    );
    assert_eq!(editor.call("session/list", json!({"cursor": "x"}))["error"]["code"], -32602);

    reopen(&mut editor, "session/resume", &sessions[1]);
    for session in [&*sessions[0], &sessions[1], "unknown"] {
        assert_eq!(
            editor.call("session/delete", json!({"sessionId": session}))["result"],
            json!({})
        );
        assert_eq!(reopen(&mut editor, "session/load", session).answer["error"]["code"], -32002);
    }
    let count =
        || world.run(&["session", "list", "--json"]).exits(0).json().as_array().unwrap().len();
    assert_eq!(count(), 99);
    assert_has(world.run(&["session", "list"]).exits(0).stdout, "There are older ones");
    reopen(&mut editor, "session/resume", &sessions[2]);
    world.run(&["session", "prune", "--older-than", "1d"]).exits(0);
    world.run(&["session", "prune", "--older-than", "1ms", "--dry-run"]).exits(0);
    assert_eq!(count(), 99);
    world.run(&["session", "prune", "--older-than", "1ms"]).exits(0);
    assert_eq!(count(), 1);
}

#[test]
fn secrets_are_never_stored_and_a_deleted_session_leaves_no_trace() {
    let world = World::new();
    let mut editor = world.editor();
    let env = json!([{"name": "API_TOKEN", "value": "secret-of-the-server"}, {"name": "DSN", "value": "another-secret"}]);
    let setup = editor
        .setup(json!({"mcpServers": [{"name": "m", "command": "/m", "args": [], "env": env}]}));
    let session = setup["sessionId"].as_str().unwrap();
    editor.ask(session, "@echo small-private-words secret-of-the-server");
    let large = "large-private-words ".repeat(50_000);
    editor.ask(session, &format!("@echo {large}"));
    editor.hang_up().exits(0);
    let home = world.root.join("tower");
    assert!(!is_on_disk(&home, "secret-of-the-server") && !is_on_disk(&home, "another-secret"));
    assert!(
        is_on_disk(&home, "small-private-words")
            && export(&world, session)["transcript"][1]["text"] == large
    );

    world.run(&["session", "delete", &session[..8]]).exits(0);
    assert!(!is_on_disk(&home, "private-words"));
    world.run(&["session", "show", session]).exits(4);
}

#[test]
fn a_key_that_only_a_later_caller_knows_is_not_stored() {
    let world = World::new();
    world.run(&["ask", "--session", "work", "@echo first"]).exits(0);
    let mut later = world.command(&["ask", "--session", "work", "@echo use later-key-0123"]);
    Running::of(later.env("NEW_API_KEY", "later-key-0123")).finish().exits(0);
    world.run(&["session", "close", "work"]).exits(0);
    assert!(!is_on_disk(&world.root.join("tower"), "later-key-0123"));
}

#[test]
fn a_session_that_is_open_cannot_be_deleted_or_closed_from_outside() {
    let mut scene = Scene::new();
    scene.works();
    let mut other = scene.world.editor();
    assert_has(
        &other.call("session/delete", json!({"sessionId": scene.session}))["error"]["message"],
        "in use in another tower",
    );
    for verb in ["delete", "close"] {
        scene.world.run(&["session", verb, &scene.session]).exits(11);
    }
    scene.editor.call("session/close", json!({"sessionId": scene.session}));
    assert_eq!(reopen(&mut other, "session/load", &scene.session).text(), "fine");
}

#[test]
fn many_towers_share_a_new_store() {
    let world = World::new();
    let all: Vec<_> =
        (0..12).map(|number| world.route(&["--target", "echo", &format!("n{number}")])).collect();
    for running in all {
        assert_eq!(running.finish().exits(0).stderr, "");
    }
    assert_eq!(world.run(&["session", "list", "--json"]).json().as_array().unwrap().len(), 12);
}

#[test]
fn usage_and_cost_add_up_and_the_export_reads_well() {
    let mut scene = Scene::new();
    for total in [0.25, 0.75] {
        let (id, prompt) = scene.begin();
        scene
            .agent
            .tool(json!({"toolCallId": "c", "title": "Run \x1b[1mtests", "status": "completed"}));
        scene.agent.say("Passed.");
        let cost = json!({"amount": total, "currency": "USD"});
        scene.agent.update(
            "s",
            json!({"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost}),
        );
        let usage = json!({"totalTokens": 12, "inputTokens": 10, "outputTokens": 2});
        scene.agent.reply(&prompt, json!({"stopReason": "end_turn", "usage": usage}));
        scene.editor.turn(&id);
    }
    let row = scene.world.run(&["session", "list", "--json"]).json()[0].take();
    assert_eq!(
        (&row["input_tokens"], &row["cost"]["USD"], &row["state"]),
        (&json!(20), &json!(0.75), &json!("open"))
    );
    let markdown = scene.world.run(&["session", "export", &scene.session]).exits(0).stdout;
    assert_has(&markdown, "24 tokens, 0.7500 USD");
    assert_has(&markdown, "## You\n\ngo\n\n## alpha\n\n- Run tests (completed)\n\nPassed.");
}

#[test]
fn a_damaged_store_is_reported_and_left_alone() {
    let world = World::new();
    let damage = "this is no database ".repeat(500);
    world.write("tower/store.db", &damage);
    world.run(&["session", "list"]).exits(1).notes("is damaged");
    world.route(&["--session", "a", "hi"]).finish().exits(1).notes("is damaged");
    assert_eq!(
        world.route(&["--target", "echo", "hi"]).finish().exits(0).notes("not saved").stdout,
        "hi\n"
    );
    let mut editor = world.editor();
    let session = editor.session();
    assert_has(editor.ask(&session, "@echo hi").notices(), "is damaged");
    assert_eq!(world.read("tower/store.db"), damage);

    // Once it is out of the way, what could not be saved is.
    std::fs::remove_file(world.root.join("tower/store.db")).unwrap();
    assert_eq!(editor.ask(&session, "@echo again").notices(), "");
    assert_eq!(export(&world, &session)["transcript"][0]["text"], "hi");
}

#[test]
fn a_store_of_a_newer_tower_is_refused() {
    let world = World::new();
    world.run(&["session", "list"]).exits(0);
    let store = rusqlite::Connection::open(world.root.join("tower/store.db")).unwrap();
    store.pragma_update(None, "user_version", 999).unwrap();
    world.run(&["session", "list"]).exits(1).notes("newer tower");
}
