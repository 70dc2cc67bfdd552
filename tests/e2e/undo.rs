//! `tower diff` and `tower undo` for turns.

use crate::support::*;

fn project() -> World {
    let world =
        crate::tasks::repository(&[("a.txt", "1\n2\n3\n4\n5\n6\n"), ("gone.txt", "kept\n")]);
    world.add_programs(&["sh", "rm", "sed", "mkdir"]);
    world.scripted_agent("worker", "ask.by_itself = true");
    world
}

fn turn(world: &World, lines: &str) -> Value {
    world.json(&["ask", "--target", "worker", "--approve-all", lines])
}

#[test]
fn what_tools_and_commands_changed_is_taken_back_around_later_edits() {
    let world = project();
    let report = turn(&world, "write new.txt made\nrun sed -i s/1/one/ a.txt; rm gone.txt");
    assert_eq!(report["changed"], json!(["a.txt", "gone.txt", "new.txt"]));
    assert_has(world.run(&["diff"]).exits(0).stdout, "-1\n+one\n");
    world.write("project/a.txt", "one\n2\n3\n4\n5\nmine\n");
    world.run(&["undo"]).exits(0);
    assert_eq!(
        [world.read("project/a.txt"), world.read("project/gone.txt")],
        ["1\n2\n3\n4\n5\nmine\n", "kept\n"]
    );
    assert!(!world.project.join("new.txt").exists());
    world.run(&["undo"]).exits(4);
    world.run(&["undo", "--redo"]).exits(0);
    assert_eq!(world.read("project/a.txt"), "one\n2\n3\n4\n5\nmine\n");
}

#[test]
fn redo_brings_back_the_turn_that_was_undone_last() {
    let world = project();
    turn(&world, "write a.txt first");
    turn(&world, "write a.txt second");
    (0..2).for_each(|_| drop(world.run(&["undo"]).exits(0)));
    for expected in ["first", "second"] {
        world.run(&["undo", "--redo"]).exits(0);
        assert_eq!(world.read("project/a.txt").trim_end(), expected);
    }
}

#[test]
fn an_edit_in_the_way_stops_all_of_it() {
    let world = project();
    turn(&world, "write a.txt theirs\nwrite new.txt made");
    world.write("project/a.txt", "mine\n");
    world.run(&["undo"]).exits(11).notes("a.txt");
    assert_eq!(world.read("project/a.txt"), "mine\n");
    assert!(world.project.join("new.txt").exists());
}

#[test]
fn what_the_user_saves_during_a_turn_stays() {
    let world = project();
    let stage = world.agent("alpha");
    let running = world.start(&["ask", "--target", "alpha", "--approve-all", "go"]);
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    let call = json!({"toolCallId": "c", "title": "rm", "kind": "execute", "rawInput": {"command": "wc -l a.txt; python3 -m pytest a.txt && rm gone.txt"}});
    agent.tool(call.clone());
    let question = agent.ask(call);
    agent.answer(&question);
    std::fs::remove_file(world.project.join("gone.txt")).unwrap();
    world.write("project/a.txt", "mine\n");
    agent.tool(json!({"toolCallId": "c", "status": "completed"}));
    agent.end(&prompt, "end_turn");
    running.finish().exits(0);
    assert_has(format!("{:?}", world.run(&["undo"])), "a.txt");
    assert_eq!([world.read("project/a.txt"), world.read("project/gone.txt")], ["mine\n", "kept\n"]);
}

#[test]
fn nothing_is_kept_for_a_turn_that_reads_or_a_session_that_is_removed() {
    let world = project();
    world.json(&["ask", "--target", "worker", "--approve-edits", "read a.txt"]);
    assert!(!world.root.join("tower/turns").exists());
    let report = turn(&world, "write new.txt made");
    world.run(&["session", "delete", report["session"].as_str().unwrap()]).exits(0);
    world.run(&["diff"]).exits(4);
}

#[test]
fn moved_folders_and_a_renamed_ignored_file_go_back() {
    let world = project();
    world.add_programs(&["mv"]);
    let files = [
        ("cur/f", "old"),
        ("next/f", "new"),
        ("data.log", "only copy"),
        (".gitignore", "*.log"),
        ("tidy.sh", "mv data.log data.txt"),
    ];
    for (path, text) in files {
        world.write(&format!("project/{path}"), text);
    }
    turn(&world, "run mv cur last; mv next cur");
    world.run(&["undo"]).exits(0);
    turn(&world, "run sh tidy.sh");
    world.run(&["undo", "--all"]).exits(0);
    files.iter().for_each(|(path, text)| assert_eq!(world.read(&format!("project/{path}")), *text));
    assert!(!world.project.join("last").exists() && !world.project.join("data.txt").exists());
}

#[test]
fn a_folder_that_a_command_replaced_comes_back_whole() {
    let world = project();
    world.write("project/old/é.txt", "kept");
    turn(&world, "run rm -r old; echo x > old");
    assert_has(world.run(&["diff"]).exits(0).stdout, "--- a/old/é.txt");
    world.run(&["undo"]).exits(0);
    assert_eq!(world.read("project/old/é.txt"), "kept");
}

#[test]
fn what_has_no_copy_is_named_and_holds_up_no_earlier_turn() {
    let world = project();
    world.write("project/inner/.git/HEAD", "ref: refs/heads/main\n");
    world.write("project/inner/file", "");
    turn(&world, "run rm -r inner");
    turn(&world, &format!("write {}/home/out.txt x", world.root.display()));
    turn(&world, "run mkdir -p node_modules/new");
    world.run(&["undo"]).exits(4).notes("node_modules");
    world.run(&["undo"]).exits(4).notes("out.txt");
    world.run(&["undo"]).exits(0).notes("inner/.git");
    assert!(world.project.join("inner/file").exists());
}

#[test]
fn the_work_of_a_handoff_or_a_delegate_is_taken_back_before_an_earlier_turn() {
    let world = project();
    turn(&world, "write first.txt kept");
    let handoff = ["handoff", "create", "--from", "me", "--to", "worker", "--subject", "s"];
    let made =
        world.json(&[&handoff[..], &["--approve-edits", "--action", "write a.txt x"]].concat());
    world.run(&["handoff", "wait", made["id"].as_str().unwrap()]).exits(0);
    assert_eq!(world.json(&["undo"])["files"], json!(["a.txt"]));

    let call = json!({"agent": "worker", "prompt": "run rm gone.txt"});
    // Behind a command, the caller's snapshot has the delegate's change too.
    for (first, files) in
        [("", &["gone.txt"][..]), ("run mkdir own; : > own/f", &["gone.txt", "own/f"])]
    {
        turn(&world, &format!("{first}\ntool delegate {call}"));
        assert_eq!(world.json(&["undo"])["files"], json!(files));
        assert_eq!(world.read("project/gone.txt"), "kept\n");
    }
    assert_eq!(world.json(&["undo"])["files"], json!(["first.txt"]));
}

#[test]
fn a_file_that_an_unknown_program_names_may_be_the_users_work() {
    let world = project();
    world.write("project/tool", "echo changed > $1");
    turn(&world, "write new.txt made\nrun sh tool a.txt");
    let undone = world.json(&["undo"]);
    assert_eq!([&undone["files"], &undone["left"]], [&json!(["new.txt"]), &json!(["a.txt"])]);
    assert_eq!(world.json(&["undo", "--all"])["files"], json!(["a.txt"]));

    turn(&world, "write a.txt edited\nrun sh tool a.txt");
    world.run(&["undo"]).exits(11).notes("a.txt");
}

#[test]
fn diff_shows_what_undo_all_would_take_back() {
    let world = project();
    world.write("project/tool", "echo changed > $1.txt");
    turn(&world, "run sh tool first");
    turn(&world, "write new.txt made\nrun sh tool second");
    turn(&world, "write third.txt made");
    world.run(&["undo"]).exits(0);
    assert_eq!(world.json(&["undo"])["left"], json!(["second.txt"]));
    assert_eq!(world.json(&["diff"])["uncertain"], json!(["second.txt"]));
    world.run(&["undo"]).exits(11).notes("first.txt");
    assert_eq!(world.json(&["diff"])["files"], json!(["first.txt"]));
    assert_eq!(world.json(&["undo", "--all"])["files"], json!(["first.txt"]));
    assert!(world.project.join("second.txt").exists());
}

#[test]
fn changes_that_are_elsewhere_are_taken_back_only_once_they_return() {
    let world = project();
    turn(&world, "write first.txt kept");
    turn(&world, "write a.txt bad");
    crate::tasks::shell(&world, "git stash -q");
    world.run(&["undo"]).exits(4).notes("do not have the changes");
    crate::tasks::shell(&world, "git stash pop -q");
    assert_eq!(world.json(&["undo"])["files"], json!(["a.txt"]));

    turn(&world, "write a.txt bad\nwrite new.txt made");
    crate::tasks::shell(&world, "git stash -q");
    assert_eq!(world.json(&["undo"])["files"], json!(["new.txt"]));
    crate::tasks::shell(&world, "git stash pop -q");
    assert_eq!(world.json(&["undo"])["files"], json!(["a.txt"]));

    turn(&world, "write a.txt bad");
    crate::tasks::shell(&world, "git checkout -q a.txt");
    world.run(&["undo"]).exits(4);
    assert_eq!(world.json(&["undo"])["files"], json!(["first.txt"]));
}

#[test]
fn brackets_in_a_command_are_a_name_or_a_pattern() {
    let world = project();
    world.write("project/[id]/page.txt", "1\n");
    turn(&world, "run sed -i s/1/one/ '[id]/page.txt' [ab].txt");
    assert_eq!(world.json(&["undo"])["files"], json!(["[id]/page.txt", "a.txt"]));
    assert_eq!(world.read("project/[id]/page.txt"), "1\n");
}
