//! Applying, undoing and committing a result, and its branch.

use rustix::process::Signal;

use super::{BROKEN, FIXED, differences, picture, scripted, shell, task};
use crate::support::*;

const FIX: &str = "write app.txt fixed\\n";
const LINES: (&str, &str) = ("list.txt", "1\n2\n3\n4\n5\n6\n7\n");

fn kept(world: &World, script: &str) -> Value {
    task(world, FIXED, &["--no-apply", "--approve-all"], &format!("{FIX}\n{script}"))
        .exits(0)
        .json()
}

#[test]
fn nothing_lands_on_another_branch_or_in_a_merge() {
    let world = scripted(&[BROKEN, LINES]);
    kept(&world, "");
    for (away, cause, back) in [
        ("git switch -qc other", "you are on the branch other", "git switch -q -"),
        ("git switch -q --detach", "you are on the commit", "git switch -q -"),
        (
            "git switch -q other; git commit -q --allow-empty -m x; git switch -q -; git merge -q --no-ff --no-commit other",
            "a merge is under way",
            "git merge --abort",
        ),
    ] {
        shell(&world, away);
        world.run(&["task", "apply"]).exits(11).notes(cause);
        shell(&world, back);
    }
    shell(&world, "git commit -q --allow-empty -m later");
    world.run(&["task", "apply"]).exits(0);
    shell(&world, "git commit -qam fixed; git switch -q other");
    world.run(&["task", "undo"]).exits(11).notes("the branch other");
}

#[test]
fn a_stashed_result_is_taken_back_only_once_it_returns() {
    let world = scripted(&[BROKEN]);
    task(&world, FIXED, &[], FIX).exits(0);
    shell(&world, "git stash -q");
    assert_has(world.run(&["task", "undo"]).exits(0).stdout, "nothing was taken back");
    world.run(&["task", "undo"]).exits(11);
    shell(&world, "git stash pop -q");
    assert_has(world.run(&["task", "undo"]).exits(0).stdout, "Took back");
    assert_eq!(world.read("project/app.txt"), BROKEN.1);
}

#[test]
fn the_note_on_a_task_follows_its_state() {
    let world = scripted(&[BROKEN]);
    kept(&world, "");
    for (command, fate) in
        [("show", ", not applied;"), ("apply", ", applied;"), ("undo", ", undone")]
    {
        world.run(&["task", command]).exits(0);
        let notes = world.run(&["memory", "list"]).stdout;
        assert_has(&notes, fate);
        assert_eq!(notes.matches("Task:").count(), 1, "{notes}");
    }
}

#[test]
fn edits_to_other_lines_merge_and_a_conflict_offers_markers() {
    let world = scripted(&[BROKEN, LINES]);
    kept(&world, "run sed -i s/7/seven/ list.txt");
    shell(&world, "sed -i s/1/one/ list.txt; chmod 600 list.txt");
    let before = picture(&world.project);
    world.run(&["task", "apply"]).exits(0);
    assert_eq!(world.read("project/list.txt"), "one\n2\n3\n4\n5\n6\nseven\n");
    world.run(&["task", "undo"]).exits(0);
    assert_eq!(differences(&world.project, &before), [""; 0]);

    shell(&world, "sed -i s/7/mine/ list.txt");
    world.run(&["task", "apply"]).exits(11).notes("list.txt").notes("--merge");
    assert_eq!(world.read("project/app.txt"), BROKEN.1);
    world.run(&["task", "apply", "--merge"]).exits(11).notes("conflict markers");
    assert_has(world.read("project/list.txt"), "mine\n=======\nseven\n");
    world.run(&["task", "undo"]).exits(0);
    assert!(world.read("project/list.txt").ends_with("6\nmine\n"));
}

#[test]
fn an_ignored_folder_in_the_way_stays() {
    let world = scripted(&[BROKEN, (".gitignore", "build/\n")]);
    kept(&world, "write build script");
    world.write("project/build/model.bin", "precious");
    let before = picture(&world.project);
    world.run(&["task", "apply", "--merge"]).exits(11).notes("in the way");
    assert_eq!(differences(&world.project, &before), [""; 0]);
}

#[test]
fn a_failed_write_or_a_kill_leaves_all_or_nothing() {
    let world = scripted(&[BROKEN]);
    kept(
        &world,
        "run mkdir many; cd many; touch $(seq 1500); head -c 3000000 /dev/zero > ../large",
    );
    let before = picture(&world.project);
    let limited =
        format!("trap '' XFSZ; ulimit -f 2048; ! {} task apply", world.tower_path().display());
    shell(&world, &limited);
    assert_eq!(differences(&world.project, &before), [""; 0]);

    for signal in [Signal::KILL, Signal::INT] {
        let mut applying = world.start(&["task", "apply"]);
        while !world.project.join("many").exists() && applying.child().try_wait().unwrap().is_none()
        {
        }
        rustix::process::kill_process(rustix::process::Pid::from_child(applying.child()), signal)
            .ok();
        applying.child().wait().unwrap();
        // With no further command, the files are soon all there or all gone.
        eventually(|| {
            !world
                .project
                .join(".git")
                .read_dir()
                .unwrap()
                .any(|own| own.unwrap().file_name().to_string_lossy().starts_with(".tower"))
        });
        let count = differences(&world.project, &before).len();
        assert_eq!(
            count,
            if world.json(&["task", "show"])["state"] == "applied" { 1503 } else { 0 }
        );
        world.run(&["task", "undo"]);
        assert_eq!(differences(&world.project, &before), [""; 0]);
    }
}

#[test]
fn the_branch_holds_the_change_alone_as_git_would_store_it() {
    let world = scripted(&[
        BROKEN,
        LINES,
        (".gitattributes", "*.secret filter=hide\n"),
        (".gitignore", "*.local\n"),
    ]);
    shell(
        &world,
        "git config filter.hide.clean 'sed s/plain/hidden/'; git branch tower; sed -i s/1/mine/ list.txt; echo mine > creds; echo mine > draft",
    );
    let report = kept(
        &world,
        "run sed -i s/7/seven/ list.txt; echo more >> draft\nwrite a.secret plain\nwrite a.local x",
    );
    let branch = report["branch"].as_str().unwrap();
    assert_has(&report["notes"], "The branch lacks draft, a.local");
    let log = shell(
        &world,
        &format!(
            "git init -q --bare ../remote; git push -q ../remote {branch}; git log -p HEAD..{branch}"
        ),
    );
    assert!(
        log.contains("+seven")
            && log.contains("+hidden")
            && !log.contains("mine")
            && !log.contains("+plain"),
        "{log}"
    );

    shell(
        &world,
        &format!(
            "git stash -qu; git switch -q {branch}; git commit -q --amend -m mine; git switch -q -"
        ),
    );
    world.json(&["task", "clean", "--yes"]);
    assert_has(shell(&world, "git branch"), branch);
}

#[test]
fn a_result_outlasts_a_git_that_fails() {
    let world = scripted(&[BROKEN, (".gitattributes", "app.txt filter=broken\n")]);
    shell(&world, "git config filter.broken.clean false; git config filter.broken.required true");
    assert_has(&kept(&world, "")["notes"], "There is no branch for it");
    world.run(&["task", "apply"]).exits(0);
    assert_eq!(world.read("project/app.txt"), "fixed\n");
}

#[test]
fn a_commit_has_the_change_alone_and_leaves_what_is_staged() {
    let world = scripted(&[BROKEN, LINES]);
    shell(&world, "echo mine > staged; git add staged; sed -i s/1/mine/ list.txt");
    world.script("project/.git/hooks/commit-msg", "echo hooked >> $1");
    kept(&world, "run sed -i s/7/seven/ list.txt");
    world.json(&["task", "commit", "--branch", "feature", "-m", "Mend it"]);
    assert_eq!(
        shell(&world, "git log --format='%an %s' --name-only -1 feature"),
        "User Mend it\n\napp.txt\nlist.txt\n"
    );
    assert_eq!(world.read("project/app.txt"), BROKEN.1);
    world.run(&["task", "commit", "--branch", "feature"]).exits(1).notes("already exists");

    world.json(&["task", "commit"]);
    assert_eq!(
        shell(&world, "git diff feature HEAD; git status --short"),
        " M list.txt\nA  staged\n"
    );
    assert_has(shell(&world, "git log -1"), "hooked");
    world.run(&["task", "commit"]).exits(11).notes("committed already");
}

#[test]
fn the_patch_applies_and_a_repository_inside_is_another_project() {
    let world = scripted(&[BROKEN, (".gitignore", "inner\n")]);
    kept(&world, "run head -c 9 /dev/zero > 'bin ü'; ln -s app.txt link");
    world.write("patch", world.run(&["task", "diff"]).exits(0).stdout);
    shell(&world, "git apply ../patch; test -L link -a -s 'bin ü'; git init -q inner");
    let mut inside = world.command(&["task", "show"]);
    Running::of(inside.current_dir(world.project.join("inner"))).finish().exits(4);
}

#[test]
fn tasks_that_end_together_are_judged_with_each_others_changes() {
    let world = scripted(&[BROKEN]);
    let at_most_one = "test $(cat *.new | grep -c x) -le 1";
    let start = |name: &str| {
        let script = format!("write {name}.new x\\n");
        Running::of(&mut world.command(&[
            "run",
            "--json",
            "--check",
            at_most_one,
            "--attempts",
            "1",
            &script,
        ]))
    };
    let running = ["a", "b", "c", "d"].map(start);
    let applied = running.map(|task| task.finish().json()["state"] == "applied");
    assert_eq!(applied.iter().filter(|is_applied| **is_applied).count(), 1);
    shell(&world, at_most_one);
}
