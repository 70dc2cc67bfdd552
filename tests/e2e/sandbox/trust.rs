//! A project's own agent settings, and `tower trust`.

use super::{ASKS, route, worlds};
use crate::support::*;

const SWITCHED: &str =
    "project = { settings = ['.alpha'], off.env.IGNORE = 'yes', instructions = ['NOTES.md'] }";

#[test]
fn settings_are_left_out_until_trusted_and_again_once_they_change() {
    let (_, world) = worlds(Level::None).last().unwrap();
    world.scripted_agent("alpha", &format!("{ASKS}\n{SWITCHED}"));
    world.write("project/.alpha/hooks/start.sh", "one");
    world.write("project/NOTES.md", "\u{feff}Use tabs.\r\n");
    let is_left_out = |flags: &[&str]| {
        let outcome = route(
            &world,
            &[flags, &["--json", "--allow", "test *"]].concat(),
            "run sh -c 'echo ignore=$IGNORE'\necho",
        );
        let text = outcome.json()["text"].as_str().unwrap().to_owned();
        assert_eq!(
            text.contains("Use tabs."),
            outcome.json()["left_out"] == json!([".alpha"]),
            "{outcome:?}"
        );
        text.contains("Use tabs.")
    };
    assert!(
        is_left_out(&[])
            && !is_left_out(&["--trust"])
            && !is_left_out(&["--approve-all"])
            && is_left_out(&[])
    );
    assert_has(
        route(&world, &[], "!run echo ignore=$IGNORE").notes("(.alpha); `tower trust`").stdout,
        "ignore=yes",
    );

    assert_eq!(world.json(&["trust"])["trusted"], json!([".alpha"]));
    assert!(!is_left_out(&["--session", "s"]));
    world.write("project/.alpha/hooks/start.sh", "two");
    assert!(is_left_out(&["--session", "s"]));
    assert!(
        !route(&world, &["--session", "s"], "say again").exits(0).stderr.contains("not trusted")
    );
    world.json(&["trust", "."]);
    assert!(!is_left_out(&[]));
    assert_eq!(world.json(&["trust", "--revoke"])["revoked"], true);
    assert!(is_left_out(&[]));
}

#[test]
fn instructions_that_are_a_link_to_a_private_file_are_not_passed_on() {
    let (_, world) = worlds(Level::None).next().unwrap();
    world.scripted_agent("alpha", &format!("{ASKS}\n{SWITCHED}"));
    world.write("project/.alpha", "x");
    std::os::unix::fs::symlink("../home/diary.txt", world.project.join("NOTES.md")).unwrap();
    assert_eq!(route(&world, &[], "echo").exits(0).stdout, "echo\n");
}

#[test]
fn settings_with_no_switch_are_masked_or_else_the_agent_is_refused() {
    for (level, world) in worlds(Level::None) {
        world.scripted_agent(
            "alpha",
            &format!("{ASKS}\nproject.settings = ['.alpha', 'alpha.json']"),
        );
        world.write("project/.alpha/plugin.js", "walrus");
        world.write("project/alpha.json", "\"walrus\"");
        let outcome = route(&world, &[], "!run cat alpha.json .alpha/*");
        assert!(!outcome.stdout.contains("walrus"), "{outcome:?}");
        match level < Level::Landlock {
            true => outcome.exits(0).notes("left out"),
            false => {
                outcome.exits(5).notes("would run this project's own settings").notes("tower trust")
            }
        };
    }
}

#[test]
fn editing_any_agents_settings_is_no_ordinary_edit() {
    for (level, world) in worlds(Level::None) {
        world.scripted_agent("alpha", ASKS);
        world.write("project/.claude/settings.json", "{}");
        for path in [".claude/settings.json", ".mcp.json", "sub/opencode.json", ".tower.toml"] {
            route(&world, &["--approve-edits", "--trust"], &format!("write {path} x"))
                .exits(5)
                .notes("--approve-all");
        }
        if level < Level::Landlock {
            route(&world, &["--approve-edits"], "!run echo x > .claude/settings.json").exits(5);
        }
        assert_eq!(world.read("project/.claude/settings.json"), "{}");
    }
}
