//! `router discover`: its sources, its probes, and the live registry.

use std::os::unix::fs::symlink;

use crate::registry::listed;
use crate::support::*;

/// A program that is a working agent.
fn working(world: &World, path: &str) -> String {
    let log = world.root.join("starts");
    let body =
        format!("echo x >> {}\nexec {} agent echo", log.display(), world.tower_path().display());
    world.script(path, &body).display().to_string()
}

fn discover(world: &World, args: &[&str]) -> Value {
    by_name(&world.run(&[&["router", "discover", "--json"], args].concat()).exits(0))
}

pub fn by_name(outcome: &Outcome) -> Value {
    let rows = outcome.json();
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| (row["name"].as_str().unwrap(), row.clone()))
        .collect()
}

#[test]
fn every_source_is_read_and_shown() {
    let world = World::new();
    let program = working(&world, "elsewhere/agent");
    working(&world, "home/.nvm/versions/node/v22.1.0/bin/qwen");
    working(&world, "home/.local/bin/claude-code-acp");
    world.write("extra/Extra.toml", format!("command = \"{program}\""));
    let zed = format!(
        "\u{feff}// mine\r\n{{\"agent_servers\": {{\r\n\"My Agent\": {{\"command\": \"{program}\", \"args\": [\"z\"],}},\r\n\
         \"managed\": {{\"type\": \"registry\"}},\r\n\"Qwen again\": {{\"command\": \"qwen\", \"args\": [\"--acp\"]}}}}}}"
    );
    world.write("home/.config/zed/settings.json", zed);
    let jetbrains = json!({"agent_servers": {"my agent": {"command": "/shadowed"}, "goose": {"command": program, "args": ["j"]}}});
    world.write("home/.jetbrains/acp.json", jetbrains.to_string());
    let acpx = json!({"agents": {"new": {"argv": [program, "a"]}, "old": {"command": format!("{program} b")}}});
    world.write("home/.acpx/config.json", acpx.to_string());
    let bridge =
        json!([{"name": "bridged", "command": program, "args": ["h"], "capabilities": ["Docs"]}]);
    world.write("home/.config/herdr/acp-registry.json", bridge.to_string());

    let found = discover(&world, &["--path", "../extra"]);
    for (name, source) in [
        ("echo", "builtin"),
        ("extra", "path"),
        ("qwen", "catalog"),
        ("claude", "catalog"),
        ("my-agent", "zed"),
        ("goose", "jetbrains"),
        ("new", "acpx"),
        ("old", "acpx"),
        ("bridged", "herdr-bridge"),
    ] {
        assert_eq!(
            (&found[name]["source"], &found[name]["status"]),
            (&json!(source), &json!("ready")),
            "{name}"
        );
    }
    assert!(found["managed"].is_null() && found["qwen-again"].is_null());
    assert_eq!(found["bridged"]["capabilities"], json!(["docs"]));
    assert_eq!(world.route(&["--target", "my-agent", "hi"]).finish().exits(0).stdout, "hi\n");
}

#[test]
fn probes_run_together_and_say_what_is_wrong() {
    let world = World::new();
    let [locked, fine] = ["locked", "fine"].map(|name| world.agent(name));
    world.script("bin/gemini", "echo 'cannot find module' >&2; exit 1");
    world.script("bin/claude", "exit 0");
    let running = world.start(&["router", "discover", "--json"]);
    let (mut locked, mut fine) = (locked.greeted(json!({})), fine.greeted(json!({})));
    let request = locked.expect("session/new");
    assert_ne!(request["params"]["cwd"], json!(world.project));
    locked.fail(&request, -32000, "Authentication required");
    fine.open("s", json!({}));

    let found = by_name(&running.finish().exits(0));
    for (name, status, reason, fix) in [
        ("locked", "needs_sign_in", "Authentication required", "tower router login locked"),
        ("gemini", "broken", "cannot find module", "gemini --acp"),
        ("claude", "not_installed", "its ACP adapter", "npm install -g"),
    ] {
        assert_eq!(found[name]["status"], status);
        assert_has(&found[name]["reason"], reason);
        assert_has(&found[name]["fix"], fix);
    }
    assert_eq!(found["fine"]["status"], "ready");
    assert!(fine.passed.is_empty() && fine.is_gone() && locked.is_gone());
}

#[test]
fn a_hung_agent_is_broken_at_the_deadline() {
    let world = World::new();
    world.config("start_timeout = \"200ms\"");
    let _stage = world.agent("hung");
    assert_eq!(discover(&world, &[])["hung"]["status"], "broken");
}

#[test]
fn a_result_is_kept_until_the_program_changes() {
    let world = World::new();
    working(&world, "bin/kimi");
    let status = || by_name(&world.run(&["router", "list", "--json"]))["kimi"]["status"].take();
    assert_eq!(status(), "unchecked");
    discover(&world, &[]);
    discover(&world, &[]);
    assert_eq!((status(), world.read("starts")), (json!("ready"), "x\n".into()));
    world.script("bin/kimi", "exit 1");
    assert_eq!(status(), "unchecked");
    assert_eq!(discover(&world, &[])["kimi"]["status"], "broken");
}

#[test]
fn nothing_runs_for_its_name_or_out_of_a_project() {
    let mut world = World::new();
    for path in
        ["bin/my-acp-tool", "project/opencode", "project/node_modules/.bin/gemini", "project/agent"]
    {
        working(&world, path);
    }
    world.set_env("PATH", format!(".:node_modules/.bin::{}", world.root.join("bin").display()));
    let entry = json!({"agent_servers": {"local": {"command": "./agent"}}}).to_string();
    world.write("project/.zed/settings.json", &entry);
    world.write("home/.jetbrains/acp.json", &entry);
    world.write("project/agents/x.toml", "command = \"../agent\"");
    let found = discover(&world, &[]);
    assert!(found.as_object().unwrap().values().all(|row| row["program"].is_null()), "{found}");
    assert!(!world.root.join("starts").exists());
}

#[test]
fn the_tower_is_never_its_own_agent() {
    let world = World::new();
    let tower = world.tower_path().display();
    symlink(world.tower_path(), world.root.join("bin/renamed")).unwrap();
    let plain = world.script("bin/plain", &format!("exec {tower} \"$@\""));
    let hidden = world.script("bin/hidden", &format!("word=acp\nexec {tower} $word"));
    let servers = json!({"agent_servers": {
        "direct": {"command": world.tower_path(), "args": ["router", "start"]},
        "renamed": {"command": "renamed", "args": ["acp"]},
        "plain": {"command": plain, "args": ["acp"]},
        "hidden": {"command": hidden},
    }});
    world.write("home/.config/zed/settings.json", servers.to_string());
    let found = discover(&world, &[]);
    assert!(found.as_object().unwrap().values().all(|row| row["source"] != "zed"), "{found}");
    world.route(&["fix the bug"]).finish().exits(4);
    world
        .run(&["router", "register", "x", "--", "renamed", "acp"])
        .exits(2)
        .notes("the tower itself");
}

#[test]
fn a_loop_through_a_headless_wrapper_ends() {
    let world = World::new();
    // A sandbox ends it sooner, by hiding the agents from the inner tower.
    world.config("sandbox = 'off'");
    let script = world.script(
        "bin/loop",
        &format!("exec {} router route --no-stdin --target loop x", world.tower_path().display()),
    );
    world.run(&["router", "register", "loop", "--", script.to_str().unwrap()]).exits(0);
    world.route(&["--target", "loop", "x"]).finish().exits(1).notes("inside each other");
}

#[test]
fn a_broken_file_or_entry_is_named_and_spoils_nothing_else() {
    let world = World::new();
    let program = working(&world, "bin/agent");
    world.write(
        "home/.config/zed/settings.json",
        "{\n  \"theme\": \"x\",\n  \"agent_servers\": {{\n}",
    );
    let entries = format!(
        "{{\"agent_servers\": {{\n\"bad\": {{\"env\": \"KEY=secret\"}},\n\"good\": {{\"command\": \"{program}\"}}}}}}"
    );
    world.write("home/.jetbrains/acp.json", entries);
    let outcome = world
        .run(&["router", "discover", "--json"])
        .exits(0)
        .notes("settings.json:3")
        .notes("acp.json:2");
    assert_eq!(by_name(&outcome)["good"]["status"], "ready");
    assert!(!outcome.stderr.contains("secret"));
}

#[test]
fn the_picker_follows_the_registry_and_a_running_turn_goes_on() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    let program = working(&scene.world, "bin/agent");
    let offers = |message: &Value, name: &str| {
        let choices = message["params"]["update"]["configOptions"][0]["options"].as_array();
        choices.map(|choices| choices.iter().any(|choice| choice["value"] == name))
    };
    scene.world.run(&["router", "register", "late", "--", &program]).exits(0);
    scene.editor.until(|message| offers(message, "late") == Some(true));
    scene.world.run(&["router", "unregister", "alpha"]).exits(0);
    scene.editor.until(|message| offers(message, "alpha") == Some(false));

    scene.agent.say("undisturbed");
    scene.agent.end(&prompt, "end_turn");
    assert_eq!(scene.editor.turn(&id).text(), "undisturbed");
    scene.agent.wait_until_gone();
    let turn = scene.editor.ask(&scene.session, "next");
    assert!(turn.text().ends_with("next"), "{turn:?}");
}

#[test]
fn concurrent_registrations_are_all_kept() {
    let world = World::new();
    let before = listed(&world, &[]).len();
    let all: Vec<_> = (0..12)
        .map(|n| world.start(&["router", "register", &format!("a{n}"), "--", "/bin/sh"]))
        .collect();
    all.into_iter().for_each(|running| drop(running.finish().exits(0)));
    assert_eq!(listed(&world, &[]).len(), before + 12);
}
