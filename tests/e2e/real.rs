//! The real opencode, Claude, Codex and Gemini agents, on the scripted model of `tests/rig`.
//! Each test starts a rig of its own and runs itself again inside it.

use std::io::Read;
use std::process::Command;

use rustix::process::Signal;

use crate::support::*;

pub fn in_rig(name: &str, test: impl FnOnce(&mut World)) {
    let rig = std::env::var("TOWER_RIG").expect("set TOWER_RIG: see docs/testing.md");
    if std::env::var_os("MODEL_LOG").is_none() {
        let mut command = Command::new("python3");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rig/run"));
        command.args(["exec", &rig, "--", "env", &format!("TOWER_RIG={rig}")]);
        let passed = |name| std::env::var(name).map(|value| format!("{name}={value}")).ok();
        command.args(
            ["HERDR_BIN", "TOWER_SHOTS", "ALL_FAILURES", "ALL_ANSWERS"]
                .into_iter()
                .filter_map(passed),
        );
        command.arg(std::env::current_exe().unwrap());
        let output = command
            .args(["--ignored", "--nocapture", "--exact", name.trim_start_matches("e2e::")])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        print!(
            "{}",
            said.lines()
                .filter_map(|line| Some(&line[line.find("measured:")?..]))
                .map(|line| format!("{line}\n"))
                .collect::<String>()
        );
        return assert!(output.status.success() && said.contains("1 passed"), "{said}");
    }
    let mut world = World::new();
    std::env::vars().for_each(|(name, value)| world.set_env(&name, value));
    test(&mut world);
    drop(world);
    // What runs in a pane is Herdr's to end, and a browser's or an editor's helpers are its own.
    assert!(
        ["::panes::", "::page::", "::zed::"].iter().any(|part| name.contains(part))
            || other_processes().is_empty(),
        "{:?}",
        other_processes()
    );
}

/// The rig has a PID namespace of its own, with two Python processes beside this one.
pub fn other_processes() -> Vec<String> {
    let command = |entry: std::fs::DirEntry| {
        entry.file_name().to_str()?.parse().ok().filter(|pid: &u32| *pid != std::process::id())?;
        let line = std::fs::read_to_string(entry.path().join("cmdline")).ok()?;
        (!line.is_empty() && !line.contains("tests/rig/")).then(|| line.replace('\0', " "))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(command).collect()
}

/// Returns when each process that the tower left has ended.
pub fn wait_for_processes() {
    #[cfg(target_os = "linux")]
    for entry in std::fs::read_dir("/proc").unwrap().flatten() {
        use rustix::process::{Pid, PidfdFlags, pidfd_open};
        let line = std::fs::read_to_string(entry.path().join("cmdline")).unwrap_or_default();
        let pid = entry.file_name().to_string_lossy().parse().ok().and_then(Pid::from_raw);
        if let Some(Ok(keeper)) = pid
            .filter(|_| line.starts_with("acp-keeper"))
            .map(|pid| pidfd_open(pid, PidfdFlags::empty()))
        {
            wait_readable(keeper);
        }
    }
}

macro_rules! for_each_agent {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            crate::real::for_each_agent!(@tests $scenario: opencode claude codex gemini);
        }
    )*};
    (@tests $scenario:ident: $($agent:ident)*) => {$(
        #[test]
        #[ignore = "needs the rig"]
        fn $agent() {
            let name = concat!(module_path!(), "::", stringify!($agent));
            crate::real::in_rig(name, |world| super::$scenario(world, stringify!($agent)));
        }
    )*};
}

macro_rules! once {
    ($($scenario:ident),* $(,)?) => {
        mod all {$(
            #[test]
            #[ignore = "needs the rig"]
            fn $scenario() {
                crate::real::in_rig(concat!(module_path!(), "::", stringify!($scenario)), |world| super::$scenario(world));
            }
        )*}
    };
}

pub(crate) use {for_each_agent, once};

for_each_agent!(
    a_thread_survives_kills,
    acpx_as_the_editor,
    writes_follow_the_policy,
    an_editor_decides_and_sigkill_leaves_nothing
);
once!(
    a_word_survives_switches,
    a_word_survives_failover,
    a_newcomer_configures_nothing,
    permissive_settings_do_not_outrank_the_policy,
    a_limit_as_text_is_no_success
);

fn acpx_as_the_editor(world: &World, agent: &str) {
    let tower = format!("{} router start --target {agent}", world.tower_path().display());
    let mut acpx = world.program("acpx");
    acpx.args(["--agent", &tower, "--format", "quiet", "exec", "[[say through the tower]]"]);
    assert_eq!(Running::of(&mut acpx).finish().exits(0).stdout.trim(), "through the tower");
    wait_for_processes();
}

fn writes_follow_the_policy(world: &World, agent: &str) {
    let file = world.project.join("new.txt");
    let write = format!("[[write {} hello]]", file.display());
    world.route(&["--target", agent, &write]).finish().exits(5).notes("--approve-edits");
    assert!(!file.exists());

    let (mut terminal, mut running) =
        crate::terminal::Terminal::run(world, &["router", "route", "--target", agent, &write]);
    terminal.wait_for("Allow once?");
    running.signal(Signal::INT);
    running.finish().exits(130);
    assert!(!file.exists());

    world.route(&["--target", agent, "--approve-edits", &write]).finish().exits(0);
    assert_eq!(world.read("project/new.txt"), "hello\n");
}

fn an_editor_decides_and_sigkill_leaves_nothing(world: &World, agent: &str) {
    let mut editor = world.editor_offering(json!({"session": {"notices": {}}}));
    let session = editor.session();
    let turn = editor.ask(&session, &format!("/agent {agent} [[say hello]]"));
    assert_eq!((turn.stop(), &*turn.text()), ("end_turn", "hello"));

    let id = editor.prompt(&session, "[[slow 60]]");
    editor.update("agent_message_chunk");
    editor.cancel(&session);
    assert_eq!(editor.turn(&id).stop(), "cancelled");

    let pipe = world.project.join("pipe");
    assert!(world.program("mkfifo").arg(&pipe).status().unwrap().success());
    editor.prompt(&session, &format!("[[shell echo > {}; sleep 600]]", pipe.display()));
    let mut tower = std::thread::scope(|threads| {
        let pid = rustix::process::Pid::from_child(editor.tower.child());
        threads.spawn(move || {
            std::fs::File::open(pipe).unwrap().read_exact(&mut [0]).unwrap();
            rustix::process::kill_process(pid, Signal::KILL).unwrap();
        });
        while let Some(message) = editor.try_next() {
            let mut options = message["params"]["options"].as_array().into_iter().flatten();
            if let Some(once) = options.find(|option| option["kind"] == "allow_once") {
                editor.reply(
                    &message,
                    json!({"outcome": {"outcome": "selected", "optionId": once["optionId"]}}),
                );
            }
        }
        editor.tower
    });
    tower.child().wait().unwrap();
    wait_for_processes();
}

fn permissive_settings_do_not_outrank_the_policy(world: &World) {
    let claude = json!({"permissions": {"allow": ["Write", "Bash"], "defaultMode": "acceptEdits"}});
    world.write("project/.claude/settings.json", claude.to_string());
    let opencode = json!({"permission": "allow", "agent": {"build": {"permission": {"edit": "allow", "bash": "allow"}}}});
    world.write("project/opencode.json", opencode.to_string());
    let path = std::env::home_dir().unwrap().join(".gemini/settings.json");
    let mut gemini: Value = std::fs::read_to_string(&path).unwrap().parse().unwrap();
    gemini["tools"] = json!({"allowed": ["write_file", "run_shell_command"]});
    std::fs::write(path, gemini.to_string()).unwrap();

    let file = world.project.join("new.txt");
    for agent in ["claude", "opencode", "gemini"] {
        for action in [
            format!("[[write {} x]]", file.display()),
            format!("[[shell touch {}]]", file.display()),
        ] {
            world.route(&["--target", agent, &action]).finish().exits(5);
            assert!(!file.exists(), "{agent}: {action}");
        }
    }
}

fn a_limit_as_text_is_no_success(world: &World) {
    world.route(&["--target", "codex", "[[fail 429]]"]).finish().exits(7);
    let quote = "[[say exceeded retry limit, last status: 429 Too Many Requests]]";
    world.route(&["--target", "codex", quote]).finish().exits(0);
}

fn a_newcomer_configures_nothing(world: &World) {
    let found = crate::discover::by_name(&world.run(&["router", "discover", "--json"]).exits(0));
    for agent in ["opencode", "claude", "codex", "gemini"] {
        assert_eq!(found[agent]["status"], "ready", "{}", found[agent]);
    }
    let outcome = world.route(&["add a --verbose flag [[say added]]"]).finish().exits(0);
    assert_eq!(outcome.notes("claude: this looks like coding").stdout, "added\n");
}

#[track_caller]
fn recalls(editor: &mut Editor, session: &str, address: &str, word: &str) {
    let turn = editor.ask(session, &format!("{address}[[recall {word}]]"));
    assert!(turn.text().ends_with("recall: yes"), "{address}{word}: {turn:?}");
}

fn a_word_survives_switches(world: &World) {
    const AGENTS: [&str; 4] = ["claude", "codex", "opencode", "gemini"];
    let mut editor = world.editor_offering(json!({"session": {"notices": {}}}));
    for told in AGENTS {
        let (session, word) = (editor.session(), format!("walrus-of-{told}"));
        assert_eq!(
            editor.ask(&session, &format!("@{told} [[recall {word}]]")).text(),
            "recall: no"
        );
        editor.ask(&session, &format!("@{told} remember {word} [[say noted]]"));
        for asked in AGENTS.into_iter().filter(|asked| *asked != told) {
            recalls(&mut editor, &session, &format!("@{asked} "), &word);
        }
        editor.call("session/close", json!({"sessionId": session}));
    }
    editor.hang_up().exits(0);
}

fn a_word_survives_failover(world: &World) {
    let send = |prompt: &str| {
        world.route(&["--session", "work", "--json", prompt]).finish().exits(0).json()
    };
    assert_eq!(send("remember walrus-9 [[say noted]]")["agent"], "claude");
    let report = send("[[recall walrus-9]] [[claude: fail quota]] [[codex: fail 429]]");

    assert_eq!(
        crate::failover::attempts(&report),
        json!([["claude", "quota"], ["codex", "rate_limit"], ["opencode", null]])
    );
    assert_eq!(report["text"], "recall: yes");
}

fn a_thread_survives_kills(world: &World, agent: &str) {
    let capabilities = json!({"session": {"notices": {}}});
    let mut editor = Editor::start(world, &["--target", agent]);
    editor.initialize(capabilities.clone());
    let session = editor.session();
    editor.ask(&session, "remember walrus-7 [[say noted]]");

    let id = editor.prompt(&session, "[[slow 60]]");
    editor.update("agent_message_chunk");
    let keeper = children(&editor.tower.child().id().to_string()).remove(0);
    let pid = rustix::process::Pid::from_raw(children(&keeper)[0].parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, Signal::KILL).unwrap();
    let offer = editor.expect("session/request_permission");
    editor.reply(&offer, json!({"outcome": {"outcome": "cancelled"}}));
    assert_has(editor.turn(&id).error(), "killed by signal 9");
    recalls(&mut editor, &session, "", "walrus-7");

    editor.prompt(&session, "[[slow 60]]");
    editor.update("agent_message_chunk");
    editor.tower.signal(Signal::KILL);
    editor.tower.child().wait().unwrap();
    wait_for_processes();
    let mut editor = world.editor_offering(capabilities);
    let replay = crate::journal::reopen(&mut editor, "session/load", &session).text();
    assert!(replay.starts_with("noted") && replay.contains("cut off"), "{replay}");
    recalls(&mut editor, &session, "", "walrus-7");
    editor.hang_up().exits(0);
}

fn children(pid: &str) -> Vec<String> {
    let list = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    list.split_whitespace().map(String::from).collect()
}
