//! `doctor`, `setup` and `completions`.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};

use crate::support::*;

#[test]
fn doctor_names_each_problem_and_its_fix() {
    let mut world = World::new();
    world.script("bin/opencode", &format!("exec {} agent echo", world.tower_path().display()));
    assert_has(world.run(&["doctor"]).exits(0).stdout, "coding goes to opencode");

    world.script("bin/claude", "exit 0");
    world.config("stall_after = \"soon\"");
    let herdr = UnixListener::bind(world.root.join("herdr")).unwrap();
    world.set_env("HERDR_SOCKET_PATH", world.root.join("herdr").display());
    let running = world.start(&["doctor", "--json"]);
    // Some connections only see whether it listens.
    let pings = |client: &UnixStream| {
        BufReader::new(client)
            .lines()
            .map_while(Result::ok)
            .next()
            .is_some_and(|line| line.contains("ping"))
    };
    let mut client = herdr.incoming().flatten().find(pings).unwrap();
    writeln!(
        client,
        "{}",
        json!({"id": "", "result": {"type": "pong", "version": "0.7.4", "protocol": 16}})
    )
    .unwrap();

    let findings = running.finish().exits(1).json();
    let failed: Vec<_> =
        findings.as_array().unwrap().iter().filter(|own| own["ok"] == false).collect();
    assert_eq!(
        failed.iter().map(|own| &own["check"]).collect::<Vec<_>>(),
        ["config", "claude", "Herdr"]
    );
    assert_has(&failed[1]["detail"], "`claude` is installed but its ACP adapter");
    assert_has(&failed[1]["fix"], "npm install -g @agentclientprotocol/claude-agent-acp");
    assert_has(&failed[2]["fix"], "0.8.2");
}

#[test]
fn setup_adds_only_its_entry_and_is_safe_to_repeat() {
    let world = World::new();
    let before = "\u{feff}// My settings\r\n{\r\n  \"theme\": \"dark\", /* keep */\r\n  \"agent_servers\": {\r\n    \"other\": { \"command\": \"x\" },\r\n  },\r\n}\r\n";
    let real = world.write("dotfiles/zed.json", before);
    std::fs::set_permissions(&real, std::fs::Permissions::from_mode(0o640)).unwrap();
    let link = world.write("home/.config/zed/keymap.json", "").with_file_name("settings.json");
    symlink(&real, &link).unwrap();

    assert_eq!(world.run(&["setup", "zed", "--json"]).exits(0).json()["changed"], true);
    let after = world.read("dotfiles/zed.json");
    let (head, tail) = before.split_at(before.find("  },\r\n}").unwrap());
    assert!(after.starts_with(head) && after.ends_with(tail), "{after}");
    assert_eq!(after.matches('\n').count(), after.matches("\r\n").count());
    assert_has(&after, &format!("\"command\": \"{}\"", world.tower_path().display()));
    assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
    assert_eq!(world.run(&["setup", "zed", "--json"]).exits(0).json()["changed"], false);
    assert_eq!(world.read("dotfiles/zed.json"), after);
}

#[test]
fn setup_writes_through_a_hard_link_and_a_link_to_no_file_yet() {
    let world = World::new();
    let twin = world.write("dotfiles/zed.json", "{}");
    let beside = |path, name| world.write(path, "").with_file_name(name);
    std::fs::hard_link(&twin, beside("home/.config/zed/other", "settings.json")).unwrap();
    symlink(twin.with_file_name("acp.json"), beside("home/.jetbrains/other", "acp.json")).unwrap();
    for (editor, file) in [("zed", "dotfiles/zed.json"), ("jetbrains", "dotfiles/acp.json")] {
        world.run(&["setup", editor]).exits(0);
        assert_has(world.read(file), "agent_servers");
    }
}

#[test]
fn setup_creates_updates_or_refuses() {
    let world = World::new();
    let path = "home/.jetbrains/acp.json";
    let servers = || world.read(path).parse::<Value>().unwrap()["agent_servers"].take();
    world.run(&["setup", "jetbrains"]).exits(0);
    assert_eq!(servers()["tower"]["args"], json!(["router", "start"]));

    let entry =
        |command: &str| json!({"Mine": {"command": command, "args": ["acp", "--target", "codex"]}});
    world.write(path, json!({"agent_servers": entry("/moved/tower")}).to_string());
    world.run(&["setup", "jetbrains"]).exits(0);
    assert_eq!(servers(), entry(world.tower_path().to_str().unwrap()));

    let twice = r#"{"agent_servers": {}, "agent_servers": {}}"#;
    for broken in [twice, "{\n\"a\": [", "{\"agent_servers\": 5}", "{\"a\": 1\n\"b\": 2}"] {
        world.write(path, broken);
        world.run(&["setup", "jetbrains"]).exits(2).notes("acp.json");
        assert_eq!(world.read(path), broken);
    }
    assert_has(
        world.run(&["setup", "neovim"]).exits(0).stdout,
        world.tower_path().to_str().unwrap(),
    );
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(World::new().run(&["completions", shell]).exits(0).stdout, "approve-edits");
    }
}
