//! Whatever an agent does, the editor gets a clean stream and one answer.

use std::io::Write;

use crate::support::*;

const MIB: usize = 1 << 20;

#[test]
fn noise_and_stray_answers_are_dropped() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    scene
        .agent
        .write(b"Loading plugins...\n\n\xff\xfe\n{\"level\":\"info\"}\n[1,2]\n{\"jsonrpc\":\n");
    scene.agent.reply(&json!({"id": 4242}), json!({}));
    scene.agent.update("nobody", chunk("lost"));
    let params = json!({"sessionId": "s", "update": chunk("a#b")});
    let line = json!({"jsonrpc": "2.0", "method": "session/update", "params": params}).to_string();
    scene.agent.write(
        line.bytes()
            .map(|byte| if byte == b'#' { 0xff } else { byte })
            .chain(*b"\r\n")
            .collect::<Vec<_>>(),
    );
    scene.agent.end(&prompt, "end_turn");
    scene.agent.end(&prompt, "refusal");
    let turn = scene.editor.turn(&id);
    assert_eq!((turn.stop(), &*turn.text()), ("end_turn", "a\u{fffd}b"));
    scene.works();
    assert_has(scene.world.read("tower/logs/tower.log"), "Loading plugins");
}

#[test]
fn noise_without_a_line_break_hides_no_message_and_a_logged_one_is_not_doubled() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    for (noise, text) in [("Loading...", "kept"), ("DEBUG sent: ", " doubled")] {
        scene.agent.write(noise);
        scene.agent.say(text);
    }
    scene.agent.write("\rprogress 100%");
    scene.agent.end(&prompt, "end_turn");
    assert_eq!(scene.editor.turn(&id).text(), "kept");
}

#[test]
fn early_updates_wait_for_their_session_and_late_ones_pass() {
    let world = World::new();
    let stage = world.agent("alpha");
    let mut editor = world.editor();
    let id = editor.request("session/new", json!({"cwd": world.project, "mcpServers": []}));
    let mut agent = stage.greeted(json!({}));
    let request = agent.expect("session/new");
    agent.update("s", json!({"sessionUpdate": "session_info_update", "title": "early"}));
    agent.reply(&request, json!({"sessionId": "s"}));
    let session = editor.answer(&id)["result"]["sessionId"].clone();
    assert!(editor.passed.is_empty());
    assert_eq!(editor.update("session_info_update")["sessionId"], session);

    let id = editor.prompt(session.as_str().unwrap(), "go");
    agent.answers("ok");
    editor.turn(&id);
    agent.update("s", json!({"sessionUpdate": "session_info_update", "title": "late"}));
    assert_eq!(editor.update("session_info_update")["update"]["title"], "late");
}

#[test]
fn a_death_in_mid_line_fails_the_turn_and_withdraws_what_was_open() {
    let mut scene = Scene::new();
    let (id, _) = scene.begin();
    let created = scene.agent.request("terminal/create", json!({"sessionId": "s", "command": "x"}));
    scene.editor.serve("terminal/create", json!({"terminalId": "t1"}));
    scene.agent.answer(&created);
    scene.agent.tool(json!({"toolCallId": "c", "title": "build", "status": "in_progress"}));
    scene.agent.ask(json!({"toolCallId": "c"}));
    let question = scene.editor.expect("session/request_permission");
    scene.agent.write(r#"{"jsonrpc":"2.0","method":"session/upd"#);
    scene.agent.stderr.write_all(b"starting\n\x1b[31mout of memory\x1b[0m\n").unwrap();
    scene.agent.exit(7);

    let turn = scene.editor.turn(&id);
    assert_has(
        turn.error(),
        "alpha exited with status 7; its stderr ends: starting | out of memory",
    );
    assert_eq!(turn.of_kind("tool_call_update")[0]["status"], "failed");
    assert_eq!(scene.editor.expect("$/cancel_request")["params"]["requestId"], question["id"]);
    assert_eq!(scene.editor.expect("terminal/release")["params"]["terminalId"], "t1");
    scene.editor.reply(&question, json!({"outcome": {"outcome": "cancelled"}}));

    let id = scene.editor.prompt(&scene.session, "@alpha again");
    let mut agent = scene.stage.opened();
    agent.answers("back");
    assert_eq!(scene.editor.turn(&id).text(), "back");
}

#[test]
fn an_agent_that_never_starts_fails_each_turn_with_the_cause() {
    let world = World::new();
    let script = world.script("bin/broken", "echo \"bad key $MY_API_KEY\" >&2; exit 3");
    world
        .run(&[
            "router",
            "register",
            "broken",
            "--env",
            "MY_API_KEY=hunter2hunter2",
            "--",
            script.to_str().unwrap(),
        ])
        .exits(0);
    let mut editor = world.editor();
    let session = editor.session();
    for _ in 0..2 {
        let turn = editor.ask(&session, "go");
        assert_has(
            turn.error(),
            "exited with status 3 while starting; its stderr ends: bad key [hidden]",
        );
    }
}

#[test]
fn a_hang_while_starting_ends_at_the_deadline() {
    let world = World::new();
    world.config("start_timeout = \"1s\"");
    let stage = world.agent("alpha");
    for greets in [false, true] {
        let running = world.route(&["go"]);
        let mut agent = stage.started();
        if greets {
            agent.greet(json!({}));
        }
        running.finish().exits(3).notes("did not answer within start_timeout");
        assert!(agent.is_gone());
    }
}

#[test]
fn an_ignored_cancel_is_answered_by_the_tower() {
    let mut scene = Scene::with("cancel_grace = \"50ms\"", json!({}), json!({}));
    let (id, _) = scene.begin();
    scene.editor.cancel(&scene.session);
    assert_eq!(scene.editor.turn(&id).stop(), "cancelled");
    scene.agent.wait_until_gone();
    let id = scene.editor.prompt(&scene.session, "again");
    let mut agent = scene.stage.opened();
    agent.answers("fresh");
    assert_eq!(scene.editor.turn(&id).text(), "fresh");
}

#[test]
fn a_cancel_right_behind_the_prompt_needs_no_agent() {
    let world = World::new();
    let stage = world.agent("alpha");
    let mut editor = world.editor();
    let session = editor.session();
    let id = editor.prompt(&session, "never sent");
    editor.cancel(&session);
    assert_eq!(editor.turn(&id).stop(), "cancelled");
    editor.prompt(&session, "second");
    assert_eq!(stage.opened().answers("ok"), json!([{"type": "text", "text": "second"}]));
}

#[test]
fn nothing_of_a_cancelled_turn_follows_its_answer() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    scene.editor.cancel(&scene.session);
    scene.agent.expect("session/cancel");
    scene.agent.say("flushed");
    scene.agent.end(&prompt, "end_turn");
    scene.agent.say("straggler");
    scene.agent.sync();
    let turn = scene.editor.turn(&id);
    assert_eq!((turn.stop(), &*turn.text()), ("cancelled", "flushed"));
    scene.works();
}

#[test]
fn silence_is_a_stall() {
    let mut scene = Scene::with("stall_after = \"100ms\"", json!({}), json!({}));
    let (id, prompt) = scene.begin();
    scene.agent.expect("session/cancel");
    scene.agent.end(&prompt, "cancelled");
    assert_has(scene.editor.turn(&id).error(), "said nothing for 100ms");
}

#[test]
fn messages_pass_up_to_the_limit_and_a_larger_one_fails_only_its_turn() {
    let mut scene = Scene::new();
    scene.works();
    let update = |session: &str, size: usize| {
        let params = json!({"update": chunk("#"), "sessionId": session});
        let message = json!({"jsonrpc": "2.0", "method": "session/update", "params": params});
        format!("{message}\n").replace('#', &"x".repeat(size))
    };
    let (id, prompt) = scene.begin();
    let fits = 64 * MIB + 1 - update("s", 0).len();
    scene.agent.write(update("s", fits));
    let relayed = std::iter::repeat_with(|| scene.editor.line()).find(|line| line.len() > MIB);
    assert!(relayed == Some(update(&scene.session, fits)));

    scene.agent.write(update("s", fits + 1));
    scene.agent.expect("session/cancel");
    scene.agent.end(&prompt, "cancelled");
    assert_has(scene.editor.turn(&id).error(), "larger than 64 MiB");

    let huge = json!({"jsonrpc": "2.0", "method": "session/prompt", "params": {"prompt": "#"}, "id": "big"});
    scene.editor.write(format!("{huge}\n").replace('#', &"x".repeat(64 * MIB)));
    let line = std::iter::repeat_with(|| scene.editor.line())
        .find(|line| !line.contains("session/update"));
    let refusal: Value = line.unwrap().parse().unwrap();
    assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&json!("big"), &json!(-32600)));
    scene.works();
}

#[test]
fn the_towers_own_agents_answer_json_that_they_cannot_hold() {
    let world = World::new();
    let mut editor = world.editor();
    let mut ask = |mention: &str, block: &str| {
        let prompt = json!([{"type": "text", "text": format!("{mention} it")}, "#"]);
        let params = json!({"sessionId": editor.session(), "prompt": prompt});
        let request =
            json!({"jsonrpc": "2.0", "id": mention, "method": "session/prompt", "params": params});
        editor.write(format!("{request}\n").replace("\"#\"", block));
        let mut said = String::new();
        while !said.contains(&format!(r#""id":"{mention}""#)) {
            said += &editor.line();
        }
        said
    };
    let half = r#"{"type":"text","text":"cut \ud83d"}"#;
    assert_has(ask("@echo", half), "cut \u{fffd}");
    assert_has(ask("/run", half), "not in a git repository");
    let huge = r#"{"type":"text","text":"x","_meta":{"number":1e999}}"#;
    assert_has(ask("@research", huge), "number out of range");
}
