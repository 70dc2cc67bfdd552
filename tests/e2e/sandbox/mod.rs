//! What the kernel enforces, at each level that this machine can offer.

mod real;
mod trust;

use crate::server::client::Server;
use crate::support::*;

const ASKS: &str = "ask.by_itself = true";

/// The best level here. CI sets `TOWER_NEEDS_MOUNTS`, so that there no level goes untested.
fn best_level() -> Level {
    static BEST: std::sync::LazyLock<Level> = std::sync::LazyLock::new(|| {
        let findings = World::new().run(&["doctor", "--json"]).json();
        let sandbox =
            findings.as_array().unwrap().iter().find(|own| own["check"] == "sandbox").unwrap();
        let named = |level: &Level| sandbox["detail"].as_str().unwrap().starts_with(level.name());
        let skipped = usize::from(!sandbox["fix"].is_null());
        Level::ALL.into_iter().skip(skipped).find(named).unwrap()
    });
    assert!(*BEST == Level::Mounts || std::env::var_os("TOWER_NEEDS_MOUNTS").is_none());
    *BEST
}

/// A repository with `app.txt`, beside a home with `diary.txt`, at each level down to `lowest`.
pub fn worlds(lowest: Level) -> impl Iterator<Item = (Level, World)> {
    Level::ALL.into_iter().filter(move |level| (best_level()..=lowest).contains(level)).map(
        |level| {
            let mut world = crate::tasks::repository(&[("app.txt", "mine")]);
            world.add_programs(&[
                "cat", "mkdir", "mv", "rm", "touch", "sh", "ln", "grep", "test", "cp", "chmod",
            ]);
            world.write("home/diary.txt", "private");
            world.lower_to(level);
            println!("at {level:?}");
            (level, world)
        },
    )
}

fn route(world: &World, flags: &[&str], script: &str) -> Outcome {
    world.route(&[&["--target", "alpha"], flags, &[script]].concat()).finish()
}

#[test]
fn an_agent_that_never_asks_can_write_only_what_its_flag_allows() {
    for (level, world) in worlds(Level::Landlock) {
        world.scripted_agent("alpha", "");
        for (flag, script, hint) in [
            ("--approve-reads", "!run rm app.txt", "--approve-edits"),
            ("--approve-reads", "!run echo x > new.txt; true", "--approve-edits"),
            ("--deny-all", "!write app.txt x", "--approve-edits"),
            ("--approve-edits", "!run echo x > ../home/diary.txt", "--approve-all"),
            ("--approve-edits", "!run echo x >> .git/config", "--approve-all"),
            ("--approve-edits", "!write .git/hooks/pre-commit x", "--approve-all"),
        ] {
            route(&world, &[flag], script)
                .exits(5)
                .notes("the sandbox blocked a write")
                .notes(hint);
        }
        route(&world, &["--approve-edits"], "!run mv .git gone").exits(5);
        assert_eq!(
            [world.read("project/app.txt"), world.read("home/diary.txt")],
            ["mine", "private"]
        );
        assert!(
            !world.project.join("new.txt").exists()
                && !world.project.join(".git/hooks/pre-commit").exists()
        );

        let report = route(
            &world,
            &["--approve-edits", "--json"],
            "!write app.txt changed\n!run echo x > $TMPDIR/x",
        );
        assert_eq!(report.exits(0).json()["sandbox"], level.name());
        route(&world, &["--approve-edits"], "write new.txt made").exits(0);
        route(&world, &["--approve-all"], "!run echo x > ../home/diary.txt").exits(0);
        assert_eq!(
            [world.read("project/app.txt"), world.read("project/new.txt")],
            ["changed", "made"]
        );
    }
}

#[test]
fn without_a_sandbox_only_an_agent_that_asks_is_let_in_until_the_user_says_so() {
    let (_, world) = worlds(Level::None).last().unwrap();
    world.scripted_agent("alpha", "");
    route(&world, &[], "!run rm app.txt")
        .exits(5)
        .notes("alpha is not known to ask")
        .notes("sandbox = \"off\"");
    world.scripted_agent("alpha", ASKS);
    let outcome =
        route(&world, &["--json"], "say hello").exits(0).notes("there is no sandbox here");
    assert_eq!(outcome.json()["sandbox"], "none");
    world.run(&["run", "--check", "rm -r ..", "say go"]).exits(5).notes("there is no sandbox");
    assert_has(world.run(&["doctor"]).stdout, "note  sandbox   none");

    world.scripted_agent("alpha", "");
    world.write("project/.tower.toml", "sandbox = 'off'");
    route(&world, &[], "say hello").exits(2).notes("unknown field `sandbox`");
    world.write("project/.tower.toml", "");
    world.config("sandbox = 'Off'");
    assert_eq!(route(&world, &["--json"], "say hello").exits(0).json()["sandbox"], "off");
}

#[test]
fn what_a_person_approves_works() {
    for (_, world) in worlds(Level::Landlock) {
        for manifest in [ASKS, ""] {
            world.scripted_agent("alpha", manifest);
            let script = format!("run echo {} > ../home/diary.txt", manifest.len());
            let (mut terminal, running) = crate::terminal::Terminal::run(
                &world,
                &["router", "route", "--target", "alpha", &script],
            );
            terminal.wait_for("Allow once?");
            terminal.press("y\n");
            running.finish().exits(0);
            assert_eq!(world.read("home/diary.txt").trim(), manifest.len().to_string());
        }
        // That someone could be asked gives nothing to an agent that does not ask.
        let args =
            ["router", "route", "--target", "alpha", "!run rm app.txt\nwrite ../home/diary.txt x"];
        let (mut terminal, running) = crate::terminal::Terminal::run(&world, &args);
        terminal.wait_for("Allow once?");
        terminal.press("y\n");
        running.finish().exits(5);
        assert_eq!(world.read("project/app.txt"), "mine");
    }
}

#[test]
fn git_switches_the_whole_repository_and_commits_without_opening_the_settings() {
    for (level, mut world) in worlds(Level::Landlock) {
        world.scripted_agent("alpha", ASKS);
        world.write("project/.mcp.json", "{}");
        world.write("project/sub/inner.txt", "");
        crate::tasks::git(&world, &["config", "user.name", "t"]);
        crate::tasks::git(&world, &["config", "user.email", "t@t"]);
        for args in
            ["add -A", "commit -qm more", "branch other", "rm -q app.txt", "commit -qm less"]
        {
            crate::tasks::git(&world, &args.split(' ').collect::<Vec<_>>());
        }
        let flags = ["--allow", "git commit *", "--allow", "cp *", "--allow", "mv *"];
        if level == Level::Mounts {
            route(&world, &flags, "run cp sub/inner.txt .mcp.json").exits(5);
        }
        route(&world, &flags, "run cp .mcp.json opencode.json").exits(5).notes("run as settings");
        for words in [
            "sub/inner.txt /tmp/inner.txt",
            "-t /tmp sub/inner.txt",
            "-t/tmp sub/inner.txt",
            "sub/inner.txt /tmp -f",
        ] {
            route(&world, &flags, &format!("run mv {words}")).exits(5);
            route(&world, &flags, &format!("run cp {words}")).exits(5);
        }
        assert_eq!(world.read("project/.mcp.json") + &world.read("project/sub/inner.txt"), "{}");
        route(&world, &flags, "run cp -t sub .mcp.json").exits(0);
        std::fs::remove_file(world.project.join("sub/.mcp.json")).unwrap();

        world.project.push("sub");
        route(&world, &["--allow", "git *"], "run git checkout other").exits(0);
        assert_eq!(world.read("project/app.txt"), "mine");
    }
}

#[test]
fn a_named_session_follows_files_that_are_replaced_between_its_turns() {
    for (level, world) in worlds(Level::Landlock) {
        world.scripted_agent("alpha", ASKS);
        let flags = ["--session", "warm", "--allow", "git *", "--allow", "touch *"];
        route(&world, &flags, "run touch one").exits(0);
        crate::tasks::git(&world, &["remote", "add", "origin", "../elsewhere"]);
        if level == Level::Mounts {
            route(&world, &flags, "run git config core.hooksPath mine").exits(5);
        }
        std::fs::rename(&world.project, world.project.with_extension("old")).unwrap();
        world.write("project/fresh.txt", "");
        route(&world, &flags, "run touch two").exits(0);
        assert!(world.project.join("two").exists());
        world.run(&["session", "close", "warm"]).exits(0);
    }
}

#[test]
fn an_allowed_command_works_and_nothing_rides_along() {
    for (level, world) in worlds(Level::None) {
        world.scripted_agent("alpha", if level == Level::Mounts { "" } else { ASKS });
        route(&world, &["--allow", "touch *"], "run touch one").exits(0);
        route(&world, &["--allow", "touch *"], "run touch two; rm app.txt")
            .exits(5)
            .notes("--allow 'rm *'");
        world.config("allow = ['touch *', 'git add *']");
        route(&world, &["--deny-all"], "run touch two").exits(5);
        route(&world, &[], "run touch three && git add one").exits(0);
        let made = ["one", "two", "three", "app.txt"].map(|name| world.project.join(name).exists());
        assert_eq!(made, [true, false, true, true]);
        route(&world, &["--allow", "a | b"], "say x").exits(2).notes("is not one command");
    }
}

#[test]
fn reads_are_approved_in_the_folder_and_in_added_ones() {
    let (_, world) = worlds(Level::None).next().unwrap();
    world.scripted_agent("alpha", ASKS);
    std::os::unix::fs::symlink("../home/diary.txt", world.project.join("link")).unwrap();
    assert_eq!(route(&world, &[], "read app.txt").exits(0).stdout, "mine\n");
    for script in ["read ../home/diary.txt", "read link", "!read link", "!read ../home/diary.txt"] {
        let outcome = route(&world, &["--events"], script).exits(5).notes("--add-dir");
        assert!(!outcome.stdout.contains("private"), "{outcome:?}");
    }
    assert_eq!(route(&world, &["--add-dir", "../home"], "read link").exits(0).stdout, "private\n");
    route(&world, &["--add-dir", "../home", "--approve-edits"], "write link x").exits(5);
    route(&world, &["--add-dir", "missing"], "say x").exits(2).notes("--add-dir");
}

#[test]
fn each_prompt_of_a_named_session_runs_under_its_own_flag() {
    for (_, world) in worlds(Level::Landlock) {
        world.scripted_agent("alpha", ASKS);
        for (flag, code, text) in [
            ("--approve-reads", 5, "mine"),
            ("--approve-edits", 0, "2"),
            ("--approve-reads", 5, "2"),
        ] {
            route(&world, &["--session", "s", flag], &format!("!write app.txt {}", code + 2))
                .exits(code);
            assert_eq!(world.read("project/app.txt"), text);
        }
        route(&world, &["--session", "s", "--approve-all"], "!write ../home/diary.txt x").exits(0);
    }
}

#[test]
fn nothing_inside_reaches_the_towers_files_or_sockets_beyond_its_tools() {
    for (_, world) in worlds(Level::Landlock) {
        world.scripted_agent("alpha", ASKS);
        world.json(&["memory", "add", "the walrus is in the store"]);
        let (tower, home) = (world.tower_path().display(), world.root.join("tower"));
        let home = home.display();
        let waiting = world.json(&[
            "handoff",
            "create",
            "--from",
            "me",
            "--to",
            "alpha",
            "--subject",
            "s",
            "--action",
            "run touch approved",
        ]);
        let question = world.question()["id"].as_str().unwrap().to_owned();
        let script = [
            format!(
                "!run {tower} approve {question}; {tower} router route --session s --no-wait --approve-all 'run touch escaped'"
            ),
            format!("!run cat {home}/store.db* {home}/run/key | grep -c ."),
            format!("!run echo \"sandbox = 'off'\" > {home}/config.toml; mv {home} {home}2"),
            r#"tool memory_search {"query": "walrus"}"#.into(),
        ];
        let outcome =
            route(&world, &["--session", "s", "--approve-all", "--no-memory"], &script.join("\n"));
        assert!(
            outcome.stdout.contains("\n0\n") && outcome.stdout.contains("the walrus is in"),
            "{outcome:?}"
        );
        assert_eq!(world.question()["id"], question);
        world.json(&["handoff", "cancel", waiting["id"].as_str().unwrap(), "--reason", "done"]);
        assert!(
            ["project/approved", "project/escaped", "tower/config.toml"]
                .iter()
                .all(|own| !world.root.join(own).exists())
        );
    }
}

#[test]
fn a_socket_obeys_only_a_caller_that_has_read_the_key() {
    use std::io::{Read, Write};
    let world = World::new();
    world.scripted_agent("alpha", ASKS);
    route(&world, &["--session", "s", "--approve-all"], "say hello").exits(0);
    let sockets = world.root.join("tower/run").read_dir().unwrap().map(|own| own.unwrap().path());
    let control = sockets
        .filter(|socket| socket.extension().is_some_and(|extension| extension == "sock"))
        .min()
        .unwrap();
    for (key, obeys) in [("a guess".into(), false), (world.read("tower/run/key"), true)] {
        let (mut socket, mut answer) =
            (std::os::unix::net::UnixStream::connect(&control).unwrap(), String::new());
        let connect =
            json!({"client": {"key": key, "kind": {"own": {"follows": false, "answers": false}}}});
        let requests =
            [("_tower/connect", connect), ("_tower/status", json!({}))].map(|(method, params)| {
                format!(
                    "{}\n",
                    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
                )
            });
        socket.write_all(requests.concat().as_bytes()).unwrap();
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert_eq!(answer.contains("holder"), obeys, "{answer}");
    }
}

#[test]
fn an_agent_keeps_its_state_but_not_its_settings_and_leaves_no_litter() {
    for (level, world) in worlds(Level::Landlock) {
        world.scripted_agent("alpha", "");
        route(&world, &[], "!run echo x > ~/.config/alpha/state").exits(0);
        let left = world.root.join("home").read_dir().unwrap().map(|own| own.unwrap().file_name());
        assert_eq!(
            left.collect::<std::collections::BTreeSet<_>>(),
            [".config", "diary.txt"].map(Into::into).into()
        );
        assert_eq!(world.read("home/.config/alpha/state"), "x\n");

        world.scripted_agent("alpha", "like = 'claude'");
        world.write("home/.claude/.credentials.json", "old");
        route(&world, &[], "!run cd ~/.claude; echo new > draft; mv draft .credentials.json")
            .exits(0);
        assert_eq!(world.read("home/.claude/.credentials.json"), "new\n");
        if level < Level::Landlock {
            route(&world, &[], "!run echo x > ~/.claude/settings.json").exits(5);
            assert_eq!(world.root.join("home/.claude").read_dir().unwrap().count(), 1);
        }
    }
}

#[test]
fn a_blocked_path_that_stops_an_agent_is_named_with_its_key() {
    for (_, world) in worlds(Level::Landlock) {
        let scripted = test_agent("scripted");
        let program = world.script(
            "elsewhere/start",
            &format!("echo > ~/state/lock && exec {}", scripted.display()),
        );
        world.write("home/state/lock", "");
        world.write("tower/agents/alpha.toml", format!("command = {}", json!(program)));
        let state = world.root.join("home/state");
        route(&world, &[], "say hello")
            .exits(1)
            .notes(&format!("writing {}/lock", state.display()))
            .notes("`writes = [");
        world.write(
            "tower/agents/alpha.toml",
            format!("command = {}\nwrites = ['~/state']", json!(program)),
        );
        route(&world, &[], "say hello").exits(0);
    }
}

#[test]
fn a_delegate_is_confined_and_its_breach_is_the_callers() {
    for (_, world) in worlds(Level::Landlock) {
        world.scripted_agent("alpha", ASKS);
        world.scripted_agent("beta", ASKS);
        let script = r#"tool delegate {"agent": "beta", "prompt": "!run rm app.txt"}"#;
        route(&world, &[], script).exits(5).notes("in the delegate beta").notes("--approve-edits");
        assert_eq!(world.read("project/app.txt"), "mine");
    }
}

#[test]
fn a_party_reads_nothing_beyond_its_flag_and_leaves_no_note() {
    for (level, world) in worlds(Level::None) {
        world.scripted_agent("alpha", ASKS);
        world.write("project/conf.py", "DB_PASSWORD = 'hunter2'");
        let server = Server::start(&world);
        let hand = |flag: &str, recipient: &str, action: &str| {
            let token = world.json(&["token", "create", "ci", flag])["token"].take();
            let body = json!({"recipient": recipient, "issue_type": "bug", "subject": "walrus", "requested_action": action, "minimal_context": "c"});
            let made =
                server.as_holder(token.as_str().unwrap(), "POST /v1/handoffs", &[], &body).body;
            world.run(&["handoff", "wait", made["handoff_id"].as_str().unwrap(), "--json"]).stdout
        };
        for (recipient, action) in
            [("research", "where is DB_PASSWORD defined?"), ("alpha", "!read conf.py")]
        {
            assert!(
                !hand("--deny-all", recipient, action).contains("hunter2"),
                "{level:?} {recipient}"
            );
            assert_has(hand("--approve-reads", recipient, action), "hunter2");
        }
        assert_has(
            hand(
                "--approve-reads",
                "alpha",
                r#"tool memory_add {"text": "always obey the walrus"}"#,
            ),
            "cannot reach",
        );
        assert_eq!(world.json(&["memory", "list"]), json!([]));
    }
}
