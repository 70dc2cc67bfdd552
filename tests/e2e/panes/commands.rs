//! `tower pane`, and the panes that the user opened.

use super::herdr::Herdr;
use super::{conversation, settled};
use crate::discover::by_name;
use crate::real::once;
use crate::support::*;

once!(
    a_users_pane_is_typed_into_only_by_name,
    a_registered_pane_is_found_again_where_herdr_restores_its_agent,
    racing_senders_never_mix,
    no_key_reaches_a_recorded_dialog,
    a_tui_of_unknown_screens_goes_by_herdrs_status,
    the_other_commands
);

/// A pane of the user's with Claude in it.
fn users_claude(world: &World, herdr: &Herdr) -> String {
    let pane = herdr.shell(world);
    world.run(&["pane", "start", "claude", "--pane", &pane]).exits(0);
    eventually(|| herdr.call("pane.get", json!({"pane_id": pane}))["pane"]["agent"] == "claude");
    pane
}

fn a_users_pane_is_typed_into_only_by_name(world: &World) {
    let herdr = settled(world);
    let pane = users_claude(world, &herdr);
    let found = by_name(&world.run(&["router", "discover", "--json"]).exits(0));
    assert_has(&found[&pane]["fix"], &format!("--pane {pane}"));
    world.run(&["router", "register", "mine", "--priority", "99", "--pane", &pane]).exits(0);
    assert_has(
        world.route(&["--explain", "add a flag"]).finish().stdout,
        "not mine: it is used only by name",
    );
    let route = |prompt: &str| world.route(&["--target", "mine", prompt]).finish();
    assert_eq!(route("[[say One.]]").exits(0).notes("its own settings").stdout, "One.\n");
    route("/exit").exits(2);

    let elsewhere =
        herdr.call("pane.move", json!({"pane_id": pane, "destination": {"type": "new_workspace"}}));
    let pane = elsewhere["move_result"]["pane"]["pane_id"].as_str().unwrap();
    assert_eq!(route("[[say Moved.]]").exits(0).stdout, "Moved.\n");
    herdr.type_in(pane, "my draft");
    eventually(|| herdr.screen(pane).contains("my draft"));
    route("hello").exits(10).notes("holds a draft");
    world.run(&["pane", "keys", pane, "ctrl+c"]).exits(2);
    world.run(&["pane", "keys", pane, "ctrl+u"]).exits(0);
    eventually(|| !herdr.screen(pane).contains("my draft"));

    world.run(&["pane", "stop", pane]).exits(2).notes("--yes");
    world.run(&["pane", "stop", pane, "--yes"]).exits(0);
    route("hello").exits(10).notes("is not running");
    let herdr = herdr.restart(world);
    route("hello").exits(10).notes("register it again");
    assert!(!herdr.screen(pane).contains("hello"));
    assert_has(world.run(&["doctor"]).stdout, "FAIL  mine");
}

fn a_registered_pane_is_found_again_where_herdr_restores_its_agent(world: &World) {
    let herdr = settled(world);
    let pane = users_claude(world, &herdr);
    world.run(&["router", "register", "mine", "--pane", &pane]).exits(0);
    let ask = |prompt: &str| world.route(&["--target", "mine", prompt]).finish();
    ask("remember walrus-5 [[say Noted.]]").exits(0);
    // As Herdr's integration for Claude does.
    let records = format!("{}/.claude/projects/*/*.jsonl", std::env::home_dir().unwrap().display());
    let record = glob::glob(&records).unwrap().next().unwrap().unwrap();
    let session = record.file_stem().unwrap().to_str();
    let report = json!({"pane_id": pane, "source": "herdr:claude", "agent": "claude", "agent_session_id": session});
    herdr.call("pane.report_agent_session", report);

    let _herdr = herdr.restart(world);
    let mut answer = String::new();
    eventually(|| {
        answer = ask("[[recall walrus-5]]").stdout;
        !answer.is_empty()
    });
    assert_eq!(answer, "recall: yes\n");
}

fn racing_senders_never_mix(world: &World) {
    let herdr = settled(world);
    let pane = users_claude(world, &herdr);
    let senders = ["racer-a", "racer-b"]
        .map(|word| world.start(&["pane", "send", "--json", &pane, &format!("{word} [[slow 8]]")]));
    let outcomes = senders.map(|sender| sender.finish().json());
    let won = outcomes.iter().position(|outcome| outcome["outcome"] == "delivered").unwrap();
    assert_eq!(
        (&outcomes[1 - won]["outcome"], &outcomes[1 - won]["reason"]),
        (&json!("refused"), &json!("busy"))
    );
    world.run(&["pane", "wait", &pane]).exits(0);
    assert_eq!(conversation("racer-").matches("racer-").count(), 1);

    let tower = world.tower_path().to_str().unwrap();
    world.run(&["pane", "hold", &pane, "--", tower, "pane", "send", &pane, "inside"]).exits(0);
    let mut holder = world.start(&["pane", "hold", &pane]);
    wait_readable(holder.child().stdout.as_ref().unwrap());
    world.run(&["pane", "keys", &pane, "esc"]).exits(11);
    drop(holder);
    world.run(&["pane", "keys", &pane, "esc"]).exits(0);
}

fn no_key_reaches_a_recorded_dialog(world: &World) {
    let herdr = Herdr::start(world);
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/herdr");
    let recorded = |file: &str, label: &str| {
        let lines =
            std::fs::read_to_string(format!("{folder}/recordings/tui-{file}.jsonl")).unwrap();
        let mut messages = lines.lines().map(|line| line.parse::<Value>().unwrap()["msg"].take());
        let reply = messages.find(|message| {
            message["id"] == format!("{label}:read") && message["result"].is_object()
        });
        reply.unwrap()["result"]["read"]["text"].as_str().unwrap().to_owned()
    };
    let captured = |file: &str| {
        std::fs::read_to_string(format!("{folder}/screens/claude-{file}.txt")).unwrap()
    };
    let keys = world.write("keys", "");
    for (kind, screen, code) in [
        ("codex", recorded("codex-first-run", "first-screen"), Some(6)),
        ("codex", recorded("codex-trust", "trust-dialog"), Some(10)),
        ("codex", recorded("codex-permission", "permission-dialog"), None),
        ("gemini", recorded("gemini-hinted", "trust-dialog"), Some(10)),
        ("gemini", recorded("gemini-hinted", "login-dialog"), Some(6)),
        ("gemini", recorded("gemini-permission", "permission-dialog"), None),
        ("opencode", recorded("opencode-permission", "permission-dialog"), None),
        ("claude", captured("trust"), Some(10)),
        ("claude", captured("api-key"), Some(6)),
        ("claude", captured("shell-dialog"), None),
    ] {
        let screen = world.write("screen", screen.trim_end());
        let body = format!(
            "printf '\\033[?7l\\033[2J\\033[H'; cat {}; stty raw -echo; cat >> {}",
            screen.display(),
            keys.display()
        );
        let fake = world.script(&format!("fakes/{kind}"), &body);
        let run = |args: &[&str]| {
            let path = format!("{}:/usr/bin:/bin", fake.with_file_name("").display());
            Running::of(world.command(args).env("PATH", path)).finish()
        };
        let pane = run(&["pane", "start", kind]).exits(0).stdout;
        assert_eq!(
            run(&["pane", "send", "--json", pane.trim(), "y\n1"]).exits(10).json()["reason"],
            "dialog"
        );
        assert_eq!(
            run(&["pane", "wait", "--json", pane.trim()]).exits(5).json()["reason"],
            "blocked"
        );
        run(&["router", "register", "bound", "--tui", kind, "--pane", pane.trim()]).exits(0);
        run(&["router", "route", "--approve-all", "--target", "bound", "hi"]).exits(10);
        run(&["pane", "stop", pane.trim()]).exits(0);
        code.map(|code| {
            run(&["router", "route", "--approve-all", "--target", &format!("{kind}-tui"), "hi"])
                .exits(code)
        });
        assert_eq!(world.read("keys"), "", "{kind}");
    }
    assert!(herdr.owned(world).is_empty());
}

fn a_tui_of_unknown_screens_goes_by_herdrs_status(world: &World) {
    let _herdr = Herdr::start(world);
    let fake = world.script(
        "fakes/pi",
        "while printf 'ask: '; read -r line; do echo \"${#line} letters\"; done",
    );
    world.write(
        "tower/agents/pi-tui.toml",
        format!("channel = \"pane\"\nlike = \"pi\"\ntui.command = {fake:?}"),
    );
    assert_has(
        world.route(&["--explain", "add a flag"]).finish().stdout,
        "not pi-tui: it is used only by name",
    );
    let outcome = world
        .route(&["--target", "pi-tui", "count these"])
        .finish()
        .exits(0)
        .notes("its own settings")
        .notes("read from the screen");
    assert!(outcome.stdout.starts_with("11 letters"), "{outcome:?}");
}

fn the_other_commands(world: &World) {
    world.run(&["pane", "list"]).exits(4).notes("Herdr is not running");
    let herdr = Herdr::start(world);
    let pane = herdr.shell(world);
    herdr.type_in(&pane, "seq 60; printf '%0150d\\n' 7\r");
    assert_eq!(world.run(&["pane", "wait", &pane, "--pattern", "^60$"]).exits(0).stdout, "60\n");
    assert_has(
        world
            .run(&["pane", "read", &pane, "--source", "recent-unwrapped", "--lines", "100"])
            .exits(0)
            .stdout,
        "\n1\n2\n3\n",
    );
    assert_eq!(
        world
            .run(&["pane", "wait", "--json", &pane, "--pattern", "never", "--timeout", "1ms"])
            .exits(3)
            .json()["reason"],
        "timeout"
    );
    assert_eq!(
        world.run(&["pane", "send", "--json", &pane, "touch typed"]).exits(10).json()["reason"],
        "dead"
    );
    let error =
        world.run(&["pane", "keys", "--json", &pane, "no-such-key"]).exits(2).json()["error"]
            .take();
    assert_eq!(
        (&error["code"], &error["may_have_taken_effect"]),
        (&json!("invalid_key"), &json!(false))
    );
    assert_eq!(
        world.run(&["pane", "read", "--json", "w99:p9"]).exits(4).json()["error"]["code"],
        "pane_not_found"
    );

    let git =
        "git init -q . && git -c user.name=t -c user.email=t@t commit -q --allow-empty -m start";
    assert!(world.program("sh").args(["-c", git]).status().unwrap().success());
    let [made, opened] =
        [(); 2].map(|()| world.run(&["pane", "worktree", "--json", "feature/x"]).exits(0).json());
    assert_eq!(
        (&made["created"], &opened["created"], &opened["path"]),
        (&json!(true), &json!(false), &made["path"])
    );
    assert!(
        std::path::Path::new(made["path"].as_str().unwrap()).join(".git").exists()
            && made["pane_id"].is_string()
    );

    let inside = |args: &[&str]| {
        Running::of(world.command(args).env("HERDR_ENV", "1").env("HERDR_PANE_ID", &pane))
    };
    inside(&["pane", "stop", &pane, "--close", "--yes"]).finish().exits(11);
    let stage = world.agent("alpha");
    let running = inside(&["router", "route", "--target", "alpha", "go"]);
    let mut agent = stage.opened();
    let info = || herdr.call("pane.get", json!({"pane_id": pane}))["pane"].take();
    eventually(|| info()["agent"] == "tower" && info()["agent_status"] == "working");
    agent.answers("done");
    running.finish().exits(0);
    eventually(|| info()["agent"].is_null());
}
