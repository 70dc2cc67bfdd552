//! The real TUIs in Herdr's panes, inside the rig.

mod answers;
mod commands;
mod files;
pub mod herdr;
mod modes;
mod together;

use std::time::Instant;

use self::herdr::Herdr;
use crate::discover::by_name;
use crate::real::{for_each_agent, once};
use crate::support::*;

for_each_agent!(a_prompt_arrives_once_and_its_answer_comes_back, the_policy_binds, many_sends);
once!(
    a_tui_stands_in_for_a_missing_or_broken_adapter,
    trust_is_for_a_person_to_give,
    a_session_outlives_its_tower_and_herdr
);

/// The user has been through each TUI's first run, and trusts the project.
pub fn settled(world: &World) -> Herdr {
    let (home, project) = (std::env::home_dir().unwrap(), world.project.to_str().unwrap());
    let claude = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {project: {"hasTrustDialogAccepted": true}},
    });
    std::fs::write(home.join(".claude.json"), claude.to_string()).unwrap();
    std::fs::write(
        home.join(".gemini/trustedFolders.json"),
        json!({project: "TRUST_FOLDER"}).to_string(),
    )
    .unwrap();
    let codex = std::fs::read_to_string(home.join(".codex/config.toml")).unwrap();
    std::fs::write(
        home.join(".codex/config.toml"),
        format!("{codex}\n[projects.\"{project}\"]\ntrust_level = \"trusted\"\n"),
    )
    .unwrap();
    Herdr::start(world)
}

/// The model's longest request among those that hold `word`: the conversation, not a call for its title.
fn conversation(word: &str) -> String {
    let log = std::fs::read_to_string(std::env::var("MODEL_LOG").unwrap()).unwrap();
    let request =
        log.lines().filter(|line| line.contains(word)).max_by_key(|line| line.len()).unwrap();
    let body = &request.parse::<Value>().unwrap()["body"];
    ["messages", "input", "contents"].map(|key| body[key].to_string()).concat()
}

fn a_prompt_arrives_once_and_its_answer_comes_back(world: &World, kind: &str) {
    let herdr = settled(world);
    world.run(&["router", "register", "tui", "--tui", kind]).exits(0);
    let prompt = |word: &str, answer: &str| {
        format!("!first line {word}\n\n  second \x1b[201~line 中文\n[[say {answer}]] @nothing")
    };
    let outcome =
        world.route(&["--target", "tui", &prompt("walrus", "The answer.")]).finish().exits(0);
    assert_eq!(outcome.stdout, "The answer.\n");
    assert_eq!((conversation("walrus").matches("walrus").count(), herdr.owned(world)), (1, vec![]));
    assert_has(conversation("walrus"), "second line 中文");

    let mut editor = world.editor();
    let session = editor.session();
    assert_eq!(
        editor.ask(&session, &format!("/agent tui {}", prompt("narwhal", "Again."))).text(),
        "Again."
    );
    assert_eq!(conversation("narwhal").matches("narwhal").count(), 1);

    let id = editor.prompt(&session, "[[slow 100]]");
    let pane = herdr.owned(world).remove(0);
    world.run(&["pane", "wait", &pane, "--status", "working"]).exits(0);
    world.run(&["pane", "send", &pane, "hello"]).exits(11);
    editor.cancel(&session);
    assert_eq!(editor.turn(&id).stop(), "cancelled");
    let start = Instant::now();
    assert_eq!(editor.ask(&session, "[[say Still here.]]").text(), "Still here.");
    println!("measured: {kind} takes {:?} for a whole turn", start.elapsed());
    editor.call("session/close", json!({"sessionId": session}));
    editor.hang_up().exits(0);
    assert!(herdr.owned(world).is_empty());
}

fn the_policy_binds(world: &World, kind: &str) {
    let _herdr = settled(world);
    let (target, file) = (format!("{kind}-tui"), world.project.join("new.txt"));
    let route = |args: &[&str]| {
        world.route(&[&["--session", "s", "--target", &target], args].concat()).finish()
    };
    let write = format!("[[write {} hello]]", file.display());
    route(&[&write]).exits(5).notes("--approve-edits");
    route(&["--approve-edits", &format!("[[shell touch {}]]", file.display())]).exits(5);
    assert!(!file.exists());
    route(&["--approve-edits", &write]).exits(0);
    assert_eq!(world.read("project/new.txt"), "hello\n");
    let audit = world.run(&["audit", "--json"]).exits(0).stdout;
    assert!(
        ["reject_once", "allow_once", "pane.send"].iter().all(|word| audit.contains(word))
            && !audit.contains("hello")
    );
    if kind != "opencode" {
        // opencode retries for over a minute. The prompt was typed, so no other agent gets it.
        let report = route(&["--json", "[[fail quota]]"]).exits(7).json();
        assert_eq!(crate::failover::attempts(&report), json!([[target, "quota"]]));
    }
    world.run(&["session", "close", "s"]).exits(0);
}

/// Each wait has to outlast its turn.
fn many_sends(world: &World, kind: &str) {
    let count = if std::env::var_os("ALL_ANSWERS").is_some() { 100 } else { 20 };
    let herdr = settled(world);
    let pane = world.run(&["pane", "start", kind]).exits(0).stdout;
    let mut times = Vec::new();
    for number in 0..count {
        let (start, prompt) =
            (Instant::now(), format!("send-{number}-end\n[[say done {number}.]]"));
        world.run(&["pane", "send", pane.trim(), &prompt]).exits(0);
        times.push(start.elapsed());
        world.run(&["pane", "wait", pane.trim()]).exits(0);
        let (screen, answer) = (herdr.screen(pane.trim()), format!("done {number}."));
        assert!(screen.lines().any(|row| row.trim_end().ends_with(&answer)), "{screen}");
    }
    let conversation = conversation(&format!("send-{}-end", count - 1));
    assert!(
        (0..count).all(|number| conversation.matches(&format!("send-{number}-end")).count() == 1)
    );
    times.sort();
    println!(
        "measured: {kind} takes a prompt in {:?} (median), {:?} (95th percentile)",
        times[count / 2],
        times[count * 19 / 20 - 1]
    );
}

fn a_tui_stands_in_for_a_missing_or_broken_adapter(world: &World) {
    let _herdr = settled(world);
    let found =
        by_name(&world.run(&["router", "discover", "--json", "--capability", "code"]).exits(0));
    assert_eq!(
        (&found["claude-tui"]["channel"], &found["claude-tui"]["status"]),
        (&json!("pane"), &json!("ready"))
    );
    assert_has(
        world.route(&["--explain", "add a flag"]).finish().stdout,
        "not claude-tui: its ACP route is there",
    );
    for (command, told) in
        [("/missing", "its TUI runs in a Herdr pane"), ("/bin/false", "exited with status 1")]
    {
        world.write("tower/agents/claude.toml", format!("command = \"{command}\""));
        let outcome = world
            .route(&["--target", "claude", "[[say From the pane.]]"])
            .finish()
            .exits(0)
            .notes(told);
        assert_eq!(outcome.notes("claude-tui").stdout, "From the pane.\n");
    }
}

fn trust_is_for_a_person_to_give(world: &World) {
    let herdr = settled(world);
    let other = world.write("other/x", "").with_file_name("");
    for kind in ["claude", "gemini"] {
        let target = format!("{kind}-tui");
        world
            .route(&["--cwd", other.to_str().unwrap(), "--approve-all", "--target", &target, "hi"])
            .finish()
            .exits(10)
            .notes("waits for a person");
        assert!(herdr.owned(world).is_empty());

        let mut editor = world.editor();
        editor.project = other.clone();
        let session = editor.session();
        let id = editor.prompt(&session, &format!("@{target} [[say Trusted.]]"));
        let question = editor.serve(
            "session/request_permission",
            json!({"outcome": {"outcome": "selected", "optionId": "allow"}}),
        );
        assert_has(question["toolCall"]["content"].to_string().to_lowercase(), "trust");
        assert_eq!(editor.turn(&id).text(), "Trusted.");
        editor.call("session/close", json!({"sessionId": session}));
        editor.hang_up().exits(0);
    }
}

fn a_session_outlives_its_tower_and_herdr(world: &World) {
    let herdr = settled(world);
    let mut editor = world.editor();
    let session = editor.session();
    editor.ask(&session, "/agent claude-tui remember walrus-3 [[say Noted.]]");
    editor.hang_up().exits(0);
    let pane = herdr.owned(world);

    let mut editor = world.editor();
    crate::journal::reopen(&mut editor, "session/resume", &session);
    let turn = editor.ask(&session, "[[recall walrus-3]]");
    assert_eq!((&*turn.text(), &*turn.notices(), herdr.owned(world)), ("recall: yes", "", pane));
    // Its tools have followed it to this tower.
    assert_has(editor.ask(&session, "[[tower list_agents {}]]").text(), "research");

    drop(herdr);
    assert_has(editor.ask(&session, "[[say Lost.]]").error(), "Herdr");
    let herdr = Herdr::start(world);
    let turn = editor.ask(&session, "[[recall walrus-3]]");
    assert_eq!(turn.text(), "recall: yes");
    assert_has(turn.notices(), "record of the conversation");
    editor.call("session/close", json!({"sessionId": session}));
    eventually(|| !herdr.call("workspace.list", json!({})).to_string().contains("tower claude"));
}
