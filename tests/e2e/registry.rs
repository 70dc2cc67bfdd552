//! `register`, `unregister`, `list`, and the manifests that are compiled in.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

pub fn listed(world: &World, args: &[&str]) -> Vec<String> {
    let rows = world.run(&[&["router", "list", "--json"], args].concat()).exits(0).json();
    rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap().into()).collect()
}

#[test]
fn an_agent_is_registered_listed_used_and_removed() {
    let world = World::new();
    let tower = world.tower_path().to_str().unwrap();
    let register = [
        "router",
        "register",
        "Mine",
        "--capabilities",
        "code,Poetry",
        "--",
        tower,
        "agent",
        "echo",
    ];
    world.run(&register).exits(0);
    assert_eq!(listed(&world, &["--capability", "poetry"]), ["mine"]);
    assert_eq!(world.route(&["--target", "mine", "hi"]).finish().exits(0).stdout, "hi\n");
    let mode = |path: &str| world.root.join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("tower/agents"), mode("tower/agents/mine.toml")), (0o700, 0o600));

    world.run(&["router", "unregister", "mine"]).exits(0);
    assert!(listed(&world, &["--capability", "poetry"]).is_empty());
    world.run(&["router", "unregister", "mine"]).exits(4);
}

#[test]
fn a_missing_command_or_a_bad_name_is_refused() {
    let world = World::new();
    let before = listed(&world, &[]);
    world
        .run(&["router", "register", "x", "--", "no-such-program"])
        .exits(2)
        .notes("no-such-program");
    for name in ["../x", "echo", "auto"] {
        world.run(&["router", "register", name, "--", "/bin/sh"]).exits(2);
    }
    assert_eq!(listed(&world, &[]), before);
}

#[test]
fn a_catalog_agent_on_path_needs_no_set_up() {
    let mut world = World::new();
    world.set_env("CLAUDECODE", "1");
    world.set_env("SOME_API_KEY", "kept");
    let stage = Stage::new(&world.root, "opencode");
    world.script("bin/opencode", &format!("exec {} \"$@\"", shell_words::join(stage.command())));
    assert!(listed(&world, &[]).contains(&"opencode".into()));

    let running = world.route(&["--json", "go"]);
    let mut agent = stage.opened();
    assert_eq!(agent.launch["args"], json!(["acp"]));
    let env = &agent.launch["env"];
    assert_has(env["OPENCODE_CONFIG_CONTENT"].as_str().unwrap(), r#""edit**":{"*":"ask"}"#);
    assert_eq!((&env["CLAUDECODE"], &env["SOME_API_KEY"]), (&Value::Null, &json!("kept")));
    agent.answers("ok");
    assert_eq!(running.finish().exits(0).json()["agent"], "opencode");
}

#[test]
fn a_broken_manifest_is_named_with_its_line_and_spoils_nothing_else() {
    let world = World::new();
    let _good = world.agent("good");
    world.write("tower/agents/bad.toml", "command = \"x\"\npriority = \"high\"\n");
    let outcome = world.run(&["router", "list"]).exits(0).notes("bad.toml:2");
    assert_has(outcome.stdout, "good");
    world.route(&["--target", "bad", "go"]).finish().exits(2).notes("bad.toml:2");
}

#[test]
fn an_editor_is_told_when_a_settings_file_breaks() {
    let mut scene = Scene::new();
    scene.works();
    scene.world.config("failover = nope");
    scene.editor.until(|message| message.to_string().contains("config.toml"));
    scene.works();
}
