//! One session, many clients.

use rustix::process::Signal;

use crate::journal::{export, reopen};
use crate::server::client::Server;
use crate::support::*;
use crate::terminal::Terminal;

fn join(scene: &Scene) -> (Editor, Turn) {
    let mut other = scene.world.editor();
    let past = reopen(&mut other, "session/load", &scene.session);
    assert!(past.answer["result"].is_object(), "{past:?}");
    (other, past)
}

fn next_text(editor: &mut Editor) -> String {
    editor.update("agent_message_chunk")["update"]["content"]["text"].as_str().unwrap().into()
}

pub fn choose(editor: &mut Editor, question: &Value, option: &str) {
    editor.reply(question, json!({"outcome": {"outcome": "selected", "optionId": option}}));
}

fn chosen(agent: &mut Puppet, asked: &Value) -> Value {
    agent.answer(asked)["result"]["outcome"]["optionId"].take()
}

fn command(title: &str) -> Value {
    json!({"toolCallId": title, "title": title, "kind": "execute"})
}

#[test]
fn an_editor_that_joins_a_flood_gets_every_chunk_once_and_in_order() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    let mut other = scene.world.editor();
    let params = json!({"sessionId": scene.session, "cwd": other.project, "mcpServers": []});
    let (mut all, mut load) = (String::new(), None);
    for number in 0..3000 {
        let text = format!("{number} ");
        scene.agent.say(&text);
        assert_eq!(next_text(&mut scene.editor), text);
        all += &text;
        load = load.or((number == 300).then(|| other.request("session/load", params.clone())));
    }
    let past = other.turn(&load.unwrap());
    assert_eq!(past.of_kind("user_message_chunk")[0]["content"]["text"], "go");
    let mut seen = past.text();
    while seen.len() < all.len() {
        seen += &next_text(&mut other);
    }
    assert_eq!(seen, all);
    scene.agent.end(&prompt, "end_turn");
    assert_eq!(scene.editor.turn(&id).stop(), "end_turn");

    let id = other.prompt(&scene.session, "from the second");
    scene.agent.answers("to both");
    assert_eq!(other.turn(&id).text(), "to both");
    assert_eq!(
        scene.editor.update("user_message_chunk")["update"]["content"]["text"],
        "from the second"
    );
    assert_eq!(next_text(&mut scene.editor), "to both");
}

#[test]
fn a_client_that_does_not_read_slows_nobody_and_catches_up() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    let (mut other, _) = join(&scene);
    let chunks: Vec<_> =
        (0..200).map(|number| format!("{number:04} {}", "word ".repeat(20_000))).collect();
    for text in &chunks {
        scene.agent.say(text);
        next_text(&mut scene.editor);
    }
    scene.agent.end(&prompt, "end_turn");
    assert_eq!(scene.editor.turn(&id).stop(), "end_turn");
    let (all, mut seen) = (chunks.concat(), String::new());
    while seen.len() < all.len() {
        seen += &next_text(&mut other);
    }
    assert!(seen == all);
}

#[test]
fn a_question_shows_everywhere_and_the_first_answer_takes_it_from_the_rest() {
    let mut scene = Scene::new();
    scene.begin();
    let asked = scene.agent.ask(command("make clean"));
    let first = scene.editor.expect("session/request_permission");
    let (mut other, _) = join(&scene);
    let second = other.expect("session/request_permission");
    assert_eq!(
        (&second["params"], &scene.world.question()["title"]),
        (&first["params"], &json!("make clean"))
    );
    choose(&mut other, &second, "reject_once");
    assert_eq!(chosen(&mut scene.agent, &asked), "reject_once");
    assert_eq!(scene.editor.expect("$/cancel_request")["params"]["requestId"], first["id"]);
    choose(&mut scene.editor, &first, "allow_once");
    assert_eq!(scene.world.json(&["approve"]), json!([]));

    let asked = scene.agent.ask(command("make"));
    let shown = [&mut scene.editor, &mut other].map(|own| own.expect("session/request_permission"));
    scene.world.run(&["approve", scene.world.question()["id"].as_str().unwrap()]).exits(0);
    assert_eq!(chosen(&mut scene.agent, &asked), "allow_once");
    for (editor, question) in [&mut scene.editor, &mut other].into_iter().zip(shown) {
        assert_eq!(editor.expect("$/cancel_request")["params"]["requestId"], question["id"]);
    }
}

#[test]
fn a_script_that_waits_shows_its_user_the_editors_question_and_never_answers_by_its_flag() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    let args = [
        "router",
        "route",
        "--session",
        &scene.session,
        "--approve-all",
        "--target",
        "echo",
        "mine",
    ];
    let (mut terminal, running) = Terminal::run(&scene.world, &args);
    terminal.wait_for("queued behind 1");
    let asked = scene.agent.ask(command("rm -r build"));
    terminal.wait_for("For an editor's prompt, alpha asks to execute: rm -r build");
    terminal.wait_for("Allow once?");
    terminal.press("n\n");
    assert_eq!(chosen(&mut scene.agent, &asked), "reject_once");
    scene.agent.say("left it");
    scene.agent.end(&prompt, "end_turn");
    assert_eq!(scene.editor.turn(&id).stop(), "end_turn");
    terminal.wait_for("mine");
    running.finish().exits(0);
}

#[test]
fn a_scripts_prompt_runs_under_its_own_flag_and_the_editors_mode_comes_back() {
    let setup = json!({"modes": modes(&["default", "bypassPermissions"])});
    let mut scene = Scene::with("", json!({}), setup.clone());
    let set = scene.editor.request(
        "session/set_mode",
        json!({"sessionId": scene.session, "modeId": "bypassPermissions"}),
    );
    scene.agent.serve("session/set_mode", json!({}));
    scene.editor.answer(&set);
    scene.works();

    let running = scene.world.route(&["--session", &scene.session, "--deny-all", "change it"]);
    let mut confined = scene.stage.greeted(json!({}));
    confined.open("s", setup.clone());
    let mut next = confined.until(|_| true);
    let mut mode = json!("default");
    while next["method"] == "session/set_mode" {
        mode = next["params"]["modeId"].clone();
        confined.reply(&next, json!({}));
        next = confined.until(|_| true);
    }
    assert_eq!((&next["method"], mode), (&json!("session/prompt"), json!("default")));
    let asked = confined.ask(command("rm x"));
    assert_eq!(chosen(&mut confined, &asked), "reject_once");
    confined.say("denied");
    confined.end(&next, "end_turn");
    running.finish().exits(5);
    assert_eq!(join(&scene).1.answer["result"]["modes"]["currentModeId"], "full");

    let id = scene.editor.prompt(&scene.session, "go on");
    let mut agent = scene.stage.greeted(json!({}));
    agent.open("s", setup);
    assert_eq!(agent.serve("session/set_mode", json!({}))["modeId"], "bypassPermissions");
    agent.answers("free");
    assert_has(scene.editor.turn(&id).text(), "free");
    assert!(!scene.editor.passed.iter().any(|own| own["method"] == "session/request_permission"));
}

#[test]
fn files_and_terminals_are_the_senders() {
    let world = World::new();
    let (stage, offer) = (world.agent("alpha"), json!({"fs": {"readTextFile": true}}));
    let [mut first, mut second] = [0, 1].map(|_| world.editor_offering(offer.clone()));
    let session = first.session();
    let mut agent = stage.opened();
    reopen(&mut second, "session/load", &session);
    second.prompt(&session, "read it");
    agent.prompt();
    let read = agent.request("fs/read_text_file", json!({"sessionId": "s", "path": "/a"}));
    second.serve("fs/read_text_file", json!({"content": "unsaved"}));
    assert_eq!(agent.answer(&read)["result"]["content"], "unsaved");
    first.sync();
    assert!(!first.passed.iter().any(|own| own["method"] == "fs/read_text_file"));
}

#[test]
fn when_the_host_is_killed_the_other_clients_go_on() {
    let mut scene = Scene::new();
    scene.works();
    let (mut other, _) = join(&scene);
    scene.begin();
    let mut script =
        scene.world.route(&["--session", &scene.session, "--target", "echo", "waited"]);
    script.wait_for_note("queued behind");
    scene.editor.tower.signal(Signal::KILL);
    scene.agent.wait_until_gone();
    assert_eq!(script.finish().exits(0).stdout, "waited\n");
    assert_has(other.ask(&scene.session, "@echo still here").text(), "still here");
    let turns = export(&scene.world, &scene.session)["transcript"].take();
    let told = |at: usize| json!([turns[at]["prompt"], turns[at]["cut_off"]]);
    assert_eq!(
        [1, 2, 3].map(told),
        [json!(["go", true]), json!(["waited", false]), json!(["@echo still here", false])]
    );
}

#[test]
fn a_client_that_watches_has_all_of_an_answered_turn_even_if_the_host_is_killed_at_once() {
    let mut scene = Scene::new();
    scene.works();
    let (mut other, _) = join(&scene);
    let (id, prompt) = scene.begin();
    // So many that saves are spaced out, and nothing but its own delay sends a chunk on.
    for number in 0..100 {
        scene.agent.say(&number.to_string());
        assert_eq!(next_text(&mut other), number.to_string());
    }
    scene.agent.say("the last");
    scene.agent.end(&prompt, "end_turn");
    scene.editor.turn(&id);
    scene.editor.tower.signal(Signal::KILL);
    assert_eq!(next_text(&mut other), "the last");
}

#[test]
fn editors_that_are_behind_when_the_host_is_killed_get_the_rest_once_and_see_the_turn_cut_off() {
    let mut scene = Scene::new();
    scene.works();
    let mut others = [join(&scene).0, join(&scene).0];
    let all = long_turn(&mut scene);
    scene.begin();
    scene.agent.tool(command("open"));
    eventually(|| export(&scene.world, &scene.session)["transcript"][2]["tools"][0].is_object());
    scene.editor.tower.signal(Signal::KILL);

    for other in &mut others {
        let mut seen = String::new();
        while !seen.contains("cut off") {
            let update = other.until(|message| message["method"] == "session/update");
            let update = &update["params"]["update"];
            match update["sessionUpdate"].as_str().unwrap() {
                "agent_message_chunk" => seen += update["content"]["text"].as_str().unwrap(),
                "tool_call" | "tool_call_update" => seen += &format!("[{}]", update["status"]),
                _ => {}
            }
        }
        assert!(seen.starts_with(&all), "it has {} of {} bytes", seen.len(), all.len());
        assert_eq!(
            &seen[all.len()..],
            "[null][\"failed\"]\n\n> **Tower:** This turn was cut off.\n\n"
        );
    }
    eventually(|| export(&scene.world, &scene.session)["transcript"][2]["cut_off"] == true);
}

/// Has the agent answer with far more than the pipes to a client hold.
fn long_turn(scene: &mut Scene) -> String {
    let ((id, prompt), mut all) = (scene.begin(), String::new());
    for number in 0..600 {
        let text = format!("{number} é\n{}", "word ".repeat(1000));
        scene.agent.say(&text);
        assert_eq!(next_text(&mut scene.editor), text);
        all += &text;
    }
    scene.agent.end(&prompt, "end_turn");
    scene.editor.turn(&id);
    all
}

#[test]
fn an_editor_whose_host_is_killed_while_it_loads_gets_the_past_once() {
    let mut scene = Scene::new();
    let all = long_turn(&mut scene);
    let mut other = scene.world.editor();
    let params = json!({"sessionId": scene.session, "cwd": other.project, "mcpServers": []});
    let load = other.request("session/load", params);
    let start = next_text(&mut other);
    scene.editor.tower.signal(Signal::KILL);
    assert!(start + &other.turn(&load).text() == all);
}

#[test]
fn a_terminal_that_is_behind_when_the_host_goes_is_shown_what_it_has_missed() {
    let mut scene = Scene::new();
    scene.works();
    let (mut terminal, mut running) = Terminal::run(&scene.world, &["--session", &scene.session]);
    let id = scene.editor.prompt(&scene.session, "first");
    scene.agent.answers("it has joined");
    scene.editor.turn(&id);
    terminal.wait_for("it has joined");
    running.signal(Signal::STOP);
    long_turn(&mut scene);
    let id = scene.editor.prompt(&scene.session, "last");
    scene.agent.answers("the missed one");
    scene.editor.turn(&id);
    scene.editor.tower.signal(Signal::KILL);
    running.signal(Signal::CONT);
    terminal.wait_for("the missed one");
}

#[test]
fn a_terminal_that_has_joined_is_shown_a_question_that_names_a_method() {
    let mut scene = Scene::new();
    scene.works();
    let (mut terminal, _running) = Terminal::run(&scene.world, &["--session", &scene.session]);
    scene.begin();
    scene.agent.say("it has joined\n\n");
    terminal.wait_for("it has joined");
    scene.agent.ask(command("grep session/update"));
    terminal.wait_for("grep session/update");
}

#[test]
fn a_client_that_watches_is_told_when_the_host_quits_in_mid_turn() {
    let mut scene = Scene::new();
    scene.works();
    let (mut other, _) = join(&scene);
    scene.begin();
    scene.editor.hang_up().exits(0);
    other.until(|message| message.to_string().contains("This turn was cut off."));
}

#[test]
fn nothing_outlives_the_last_client() {
    let mut scene = Scene::new();
    scene.begin();
    let (other, _) = join(&scene);
    other.hang_up().exits(0);
    scene.agent.say("it goes on");
    assert_eq!(next_text(&mut scene.editor), "it goes on");
    scene.editor.hang_up().exits(0);
    scene.agent.wait_until_gone();
    assert_eq!(scene.world.json(&["status"])["towers"], json!([]));
}

#[test]
fn a_detached_turn_outlives_its_editor_and_is_followed_and_reopened() {
    let mut scene = Scene::new();
    scene.works();
    assert_has(scene.editor.ask(&scene.session, "/detach").text(), "now runs in the background");
    scene.editor.prompt(&scene.session, "the long one");
    scene.editor.prompt(&scene.session, "the next");
    let mut agent = scene.stage.opened();
    let prompt = agent.prompt();
    agent.say("before, ");
    scene.editor.until(|own| own["params"]["update"]["content"]["text"] == "before, ");
    let Scene { editor, world, session, .. } = scene;
    editor.hang_up().exits(0);

    let (mut terminal, following) = Terminal::run(&world, &["session", "follow", &session[..8]]);
    terminal.wait_for("> the long one");
    let asked = agent.ask(command("make"));
    terminal.wait_for("Allow once?");
    terminal.press("y\n");
    assert_eq!(chosen(&mut agent, &asked), "allow_once");
    agent.say("and after");
    agent.end(&prompt, "end_turn");
    assert_eq!(agent.answers("and the next")[0]["text"], "the next");
    terminal.wait_for("and the next");
    following.finish().exits(0);

    assert_has(reopen(&mut world.editor(), "session/load", &session).text(), "before, and after");
    world.run(&["session", "close", &session]).exits(0);
    agent.wait_until_gone();
    assert_has(world.run(&["session", "follow", &session]).exits(0).stdout, "before, and after");
}

#[test]
fn a_prompt_never_overtakes_the_mode_that_was_set_before_it() {
    for is_taken in [true, false] {
        let mut scene = Scene::with("", json!({}), json!({"modes": modes(&["default", "plan"])}));
        scene
            .editor
            .request("session/set_mode", json!({"sessionId": scene.session, "modeId": "plan"}));
        let id = scene.editor.prompt(&scene.session, "go");
        let set = scene.agent.expect("session/set_mode");
        scene.editor.sync();
        scene.agent.sync();
        assert!(!scene.agent.passed.iter().any(|own| own["method"] == "session/prompt"));
        if is_taken {
            scene.agent.reply(&set, json!({}));
            scene.agent.answers("planned");
            assert_eq!(scene.editor.turn(&id).text(), "planned");
        } else {
            scene.agent.fail(&set, -32603, "no");
            assert_has(scene.editor.turn(&id).error(), "the mode could not be set");
        }
    }
}

crate::real::for_each_agent!(an_editor_a_script_and_the_server_follow_one_turn);

fn an_editor_a_script_and_the_server_follow_one_turn(world: &World, agent: &str) {
    // An editor that offered its files would have to serve them to Gemini.
    let (server, mut editor) = (Server::start(world), world.editor_offering(json!({})));
    let mut page = server.subscribe(&server.token);
    let session = editor.session();
    // Gemini and Claude ask by themselves, and the others when they are set to.
    world.route(&["--session", &session, "--target", agent, "[[say first]]"]).finish().exits(0);
    world.write("project/opencode.json", r#"{"permission": {"edit": "ask"}}"#);
    if agent == "codex" {
        let pick = editor.set(&session, "agent", agent);
        editor.answer(&pick);
        editor.call("session/set_mode", json!({"sessionId": session, "modeId": "read-only"}));
    }
    let id = editor.prompt(
        &session,
        &format!("/agent {agent} [[write {}/made.txt hello]]", world.project.display()),
    );
    let question = editor.expect("session/request_permission");

    let (mut terminal, following) = Terminal::run(world, &["session", "follow", &session]);
    terminal.wait_for("first");
    terminal.wait_for("Allow once?");
    page.event("approvals", "an editor's prompt");
    terminal.press("y\n");
    assert_eq!(editor.expect("$/cancel_request")["params"]["requestId"], question["id"]);
    assert_has(editor.turn(&id).text(), "tool result");
    following.finish().exits(0);
    page.event("session", r#""type":"end""#);
    assert!(world.project.join("made.txt").exists());
    let back = world.route(&["--session", &session, "[[say back]]"]).finish().exits(0);
    assert!(!back.stderr.contains("could not reopen"), "{back:?}");
    editor.hang_up().exits(0);
}
