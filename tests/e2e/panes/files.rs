//! What a TUI changes is recorded, and held to the flags, as for any other agent.

use super::settled;
use crate::real::{for_each_agent, once};
use crate::support::*;

for_each_agent!(an_edit_that_was_not_asked_about_can_be_undone);
once!(
    a_pane_of_the_users_is_recorded_whatever_the_flag,
    a_pane_in_another_project_is_judged_and_recorded_there,
    a_named_session_widens_and_closes_its_pane,
    an_allowed_command_is_read_from_the_record
);

fn write(world: &World, name: &str) -> String {
    format!("[[write {} theirs]]", world.project.join(name).display())
}

fn register_a_pane(world: &World, start: &[&str]) {
    let pane = world.run(&[&["pane", "start"], start].concat()).exits(0).stdout;
    world.run(&["router", "register", "mine", "--pane", pane.trim()]).exits(0);
}

fn an_edit_that_was_not_asked_about_can_be_undone(world: &World, kind: &str) {
    let (_herdr, target) = (settled(world), format!("{kind}-tui"));
    world.json(&["ask", "--target", &target, "--approve-all", &write(world, "[new].txt")]);
    assert_eq!(world.json(&["undo"])["files"], json!(["[new].txt"]));
}

fn a_pane_of_the_users_is_recorded_whatever_the_flag(world: &World) {
    let _herdr = settled(world);
    register_a_pane(world, &["codex"]);
    world.write("project/notes.txt", "mine");
    let report = world.json(&["ask", "--target", "mine", "[[shell rm notes.txt]]"]);
    assert_eq!(report["changed"], json!(["notes.txt"]));
    world.run(&["undo"]).exits(0);

    world.config("sandbox = 'off'");
    crate::tasks::git(world, &["init"]);
    let task = ["run", "--target", "mine", "--check", "false", "tidy up [[shell rm notes.txt]]"];
    world.run(&task).exits(4).notes("would work on your own files");
    assert_eq!(world.read("project/notes.txt"), "mine");
}

fn a_pane_in_another_project_is_judged_and_recorded_there(world: &World) {
    let _herdr = settled(world);
    register_a_pane(world, &["claude", "--ask"]);
    world.write("other/file", "");
    let other = world.root.join("other");
    let ask = ["ask", "--cwd", other.to_str().unwrap(), "--target", "mine"];
    world.run(&[&ask[..], &["--approve-edits", &write(world, "a.txt")]].concat()).exits(5);
    world
        .run(&[&ask[..], &["--approve-all", &write(world, "a.txt")]].concat())
        .exits(0)
        .notes("mine works in");
    assert_eq!(world.json(&["undo"])["files"], json!(["a.txt"]));
}

fn a_named_session_widens_and_closes_its_pane(world: &World) {
    let (herdr, ask) = (settled(world), ["ask", "--session", "s", "--target", "codex-tui"]);
    world.json(&[&ask[..], &["[[say Hello.]]"]].concat());
    world.json(&[&ask[..], &["--approve-all", "[[shell touch a.txt]]"]].concat());
    assert!(world.project.join("a.txt").exists());
    assert_eq!(herdr.owned(world).len(), 1);
    world.json(&["session", "close", "s"]);
    assert!(herdr.owned(world).is_empty());
}

fn an_allowed_command_is_read_from_the_record(world: &World) {
    let _herdr = settled(world);
    for target in ["claude-tui", "opencode-tui"] {
        let ask = ["ask", "--target", target, "--allow", "touch *"];
        world.run(&[&ask[..], &["[[shell touch a; mkdir b]]"]].concat()).exits(5);
        world.run(&[&ask[..], &[&format!("[[shell touch {target}]]")]].concat()).exits(0);
        assert!(world.project.join(target).exists() && !world.project.join("b").exists());
    }
}
