//! `router route --session`, its holder, and `tower status`.

use rustix::process::{Pid, Signal};

use crate::journal::{export, reopen};
use crate::support::*;

fn send(world: &World, args: &[&str]) -> Running {
    world.route(&[&["--session", "work"], args].concat())
}

fn status(world: &World) -> Value {
    world.run(&["status", "--json"]).exits(0).json()
}

fn kill_holder(world: &World, agent: &mut Puppet) {
    let pid = Pid::from_raw(status(world)["towers"][0]["pid"].as_i64().unwrap() as i32).unwrap();
    rustix::process::kill_process(pid, Signal::KILL).unwrap();
    agent.wait_until_gone();
}

/// The session `work` has had one turn, and its agent is warm.
fn warm(world: &World) -> (Stage, Puppet) {
    let stage = world.agent("alpha");
    let running = send(world, &["the word is walrus"]);
    let mut agent = stage.opened();
    agent.answers("noted");
    assert_eq!(running.finish().exits(0).stdout, "noted\n");
    (stage, agent)
}

/// Returns once the holder has put the prompt in its queue.
fn queue(world: &World, args: &[&str]) -> Running {
    let mut running = send(world, args);
    running.wait_for_note("queued behind");
    running
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_host_lets_go_of_the_store_and_saves_and_audits_again_afterwards() {
    let world = World::new();
    let (_stage, mut agent) = warm(&world);
    let descriptors = format!("/proc/{}/fd", status(&world)["towers"][0]["pid"]);
    let open_file = |name: &str| {
        let entries = std::fs::read_dir(&descriptors).unwrap().flatten();
        entries.flat_map(|entry| entry.path().read_link()).find(|file| file.ends_with(name))
    };
    eventually(|| open_file("store.db").is_none());
    std::fs::remove_file(open_file("logs/audit.jsonl").unwrap()).unwrap();

    let running = send(&world, &["again"]);
    agent.answers("still here");
    running.finish().exits(0);
    assert_eq!(export(&world, "work")["transcript"][1]["prompt"], "again");
    assert_has(world.run(&["audit"]).exits(0).stdout, "route");
}

#[test]
fn a_turn_that_starts_again_in_a_wider_sandbox_keeps_its_place() {
    for (_, world) in crate::sandbox::worlds(Level::Landlock) {
        world.scripted_agent("alpha", "");
        send(&world, &["--no-wait", "write first.txt made"]).finish().exits(0);
        let question = world.question();
        let second = queue(&world, &["--approve-all", "run test -f first.txt"]);
        world.run(&["approve", question["id"].as_str().unwrap()]).exits(0);
        second.finish().exits(0);
        let turns = export(&world, "work")["transcript"].take();
        let prompts: Vec<_> =
            turns.as_array().unwrap().iter().map(|turn| &turn["prompt"]).collect();
        assert_eq!(
            prompts,
            ["write first.txt made", "write first.txt made", "run test -f first.txt"]
        );
    }
}

#[test]
fn a_session_stays_warm_is_scoped_to_its_project_and_closes() {
    let world = World::new();
    world.write("project/.git/HEAD", "");
    world.write("project/deep/x", "");
    let (stage, mut agent) = warm(&world);
    let running = send(&world, &["--cwd", "deep", "--json", "next"]);
    assert_eq!(agent.answers("warm"), json!([{"type": "text", "text": "next"}]));
    let report = running.finish().exits(0).json();
    assert!(report["text"] == "warm" && stage.is_empty());

    let elsewhere = send(&world, &["--cwd", "../home", "--target", "echo", "--json", "hi"])
        .finish()
        .exits(0)
        .json();
    assert_ne!(elsewhere["session"], report["session"]);
    world.run(&["session", "close", "work"]).exits(0);
    assert!(agent.is_gone());
    assert_eq!(export(&world, "work")["turns"], 2);
}

#[test]
fn prompts_queue_in_order_each_under_its_own_policy() {
    let world = World::new();
    // With a command allowed, each prompt needs the same sandbox, and so one process serves all.
    world.config("approval_wait = 'off'\nallow = ['make']");
    let (_stage, mut agent) = warm(&world);
    let first = send(&world, &["--approve-edits", "first"]);
    let mut prompt = agent.prompt();
    let second = queue(&world, &["second"]);
    assert_eq!(
        send(&world, &["--no-wait", "--json", "--approve-edits", "third"]).finish().exits(0).json()
            ["queued"],
        true
    );
    send(&world, &["--no-wait", "fourth"]).finish().exits(0);
    assert_eq!(status(&world)["queued"][1]["prompt"], "fourth");
    let mut given_up = queue(&world, &["never sent"]);
    given_up.signal(Signal::INT);
    given_up.finish().exits(130);
    let last = queue(&world, &["last"]);

    for (text, chosen) in [
        ("first", "allow_once"),
        ("second", "reject_once"),
        ("third", "allow_once"),
        ("fourth", "reject_once"),
    ] {
        assert_eq!(prompt["params"]["prompt"][0]["text"], text);
        let asked =
            agent.ask(json!({"toolCallId": text, "kind": "edit", "locations": [{"path": "a"}]}));
        assert_eq!(agent.answer(&asked)["result"]["outcome"]["optionId"], chosen);
        agent.end(&prompt, "end_turn");
        prompt = agent.prompt();
    }
    assert_eq!(prompt["params"]["prompt"][0]["text"], "last");
    agent.end(&prompt, "refusal");
    first.finish().exits(0);
    second.finish().exits(5);
    last.finish().exits(8);
    send(&world, &["--target", "echo", "hi"])
        .finish()
        .exits(0)
        .notes("\"fourth\" did not go through: permission was denied");
    assert_eq!(send(&world, &["--target", "echo", "hi"]).finish().stderr, "");
}

#[test]
fn a_turn_is_cancelled_from_another_terminal_or_when_its_caller_dies() {
    let world = World::new();
    let (_stage, mut agent) = warm(&world);
    assert_eq!(world.run(&["session", "cancel", "work", "--json"]).json()["cancelled"], false);
    for way in ["cancel", "kill", "close"] {
        let mut running = send(&world, &["go"]);
        let prompt = agent.prompt();
        let waiting = (way == "close").then(|| queue(&world, &["behind"]));
        let command = (way != "kill").then(|| world.start(&["session", way, "work"]));
        if way == "kill" {
            running.signal(Signal::KILL);
        }
        agent.expect("session/cancel");
        agent.end(&prompt, "cancelled");
        if let Some(command) = command {
            command.finish().exits(0);
            running.finish().exits(130);
        } else {
            // Its answer comes after the cancelled turn has ended.
            send(&world, &["--target", "echo", "hi"]).finish().exits(0);
        }
        waiting
            .map(|waiting| waiting.finish().exits(130).notes("closed before this prompt was sent"));
    }
    assert_eq!(status(&world)["towers"], json!([]));
}

#[test]
fn racing_first_calls_make_one_holder() {
    let world = World::new();
    let all: Vec<_> =
        (0..8).map(|number| send(&world, &["--target", "echo", &format!("n{number}")])).collect();
    for (number, running) in all.into_iter().enumerate() {
        assert_eq!(running.finish().exits(0).stdout, format!("n{number}\n"));
    }
    assert_eq!(
        (status(&world)["towers"].as_array().unwrap().len(), &export(&world, "work")["turns"]),
        (1, &json!(8))
    );
}

#[test]
fn a_killed_holder_loses_no_turn_and_reports_each_queued_prompt() {
    let world = World::new();
    let (stage, mut agent) = warm(&world);
    let running = send(&world, &["--events", "in flight"]);
    agent.prompt();
    send(&world, &["--no-wait", "unattended"]).finish().exits(0);
    kill_holder(&world, &mut agent);
    running.finish().exits(1).notes("the tower that had this session has ended");
    eventually(|| {
        world
            .run(&["session", "show", "work"])
            .stdout
            .contains("unattended\n\n> Tower: It did not go through")
    });

    let running = send(&world, &["what was the word?"]);
    let mut agent = stage.opened();
    assert_has(&agent.answers("walrus")[0], "walrus");
    running.finish().exits(0).notes("\"unattended\" did not go through");
}

#[test]
fn an_idle_holder_exits() {
    let world = World::new();
    world.config("idle_after = \"1s\"");
    let (_stage, mut agent) = warm(&world);
    agent.wait_until_gone();
    assert_eq!(send(&world, &["--target", "echo", "hi"]).finish().exits(0).stdout, "hi\n");
}

#[test]
fn a_session_moves_between_a_script_and_an_editor() {
    let mut world = World::new();
    // Too long for a socket's path.
    world.set_env("TOWER_HOME", world.root.join("x".repeat(100)).display());
    send(&world, &["--target", "echo", "from the script"]).finish().exits(0);
    let mut editor = world.editor();
    let session =
        editor.call("session/list", json!({}))["result"]["sessions"][0]["sessionId"].take();
    let session = session.as_str().unwrap();
    assert_eq!(reopen(&mut editor, "session/load", session).text(), "from the script");
    editor.ask(session, "@echo from the editor");
    send(&world, &["--target", "echo", "hi"]).finish().exits(0);
    editor.hang_up().exits(0);
    world.route(&["--session", session, "--target", "echo", "again"]).finish().exits(0);
    assert_eq!(export(&world, "work")["transcript"][1]["text"], "from the editor");
    world.run(&["session", "delete", "work"]).exits(0);
}

#[test]
fn status_shows_an_editors_waiting_question_and_its_turn_can_be_cancelled() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    scene.agent.ask(json!({"toolCallId": "c", "title": "rm -r build"}));
    scene.editor.expect("session/request_permission");
    let tower = status(&scene.world)["towers"][0].take();
    assert_eq!((&tower["role"], &tower["agents"]), (&json!("editor"), &json!(["alpha"])));
    assert_eq!(
        (&tower["sessions"][0]["state"], &tower["sessions"][0]["questions"]),
        (&json!("waiting"), &json!(["rm -r build"]))
    );
    assert_has(scene.world.run(&["status"]).stdout, "asks: rm -r build");

    scene.editor.call("session/list", json!({}));
    scene.world.run(&["session", "cancel", &scene.session]).exits(0);
    scene.editor.expect("$/cancel_request");
    scene.agent.end(&prompt, "cancelled");
    assert_eq!(scene.editor.turn(&id).stop(), "cancelled");
}

#[test]
fn a_session_whose_folder_was_renamed_goes_on_in_the_callers() {
    let mut world = World::new();
    world.scripted_agent("alpha", "");
    let id = world.json(&["ask", "--session", "work", "say one"])["session"].take();
    let id = id.as_str().unwrap();
    let first = std::mem::replace(&mut world.project, world.root.join("renamed"));
    std::fs::rename(first, &world.project).unwrap();
    let again = || world.run(&["ask", "--session", id, "--approve-edits", "write new.txt two"]);
    again().exits(4).notes("project is gone");
    world.run(&["session", "close", id]).exits(0);
    again().exits(0).notes("so it goes on in");
    assert_eq!(world.read("renamed/new.txt"), "two");
}
