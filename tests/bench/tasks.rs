//! The tower's own share of a task: the agent writes one file at once, and the check is `true`.

use std::process::Command;

use crate::{Bench, TOWER, is_wanted, milliseconds, row};

pub fn run(bench: &Bench) {
    println!(
        "\n| Tasks | tower | `git worktree` add and remove | tower to git |\n|---|---|---|---|"
    );
    for (files, title) in
        [(1000, "a task on 1,000 files, ms"), (50_000, "a task on 50,000 files, ms")]
    {
        if !is_wanted(title) {
            continue;
        }
        let project = bench.home.path().join(format!("project-{files}"));
        for number in 0..files {
            let folder = project.join((number / 100).to_string());
            std::fs::create_dir_all(&folder).unwrap();
            let content = format!("line of file {number}\n").repeat(50);
            std::fs::write(folder.join(format!("{number}.txt")), content).unwrap();
        }
        let there = |mut command: Command| {
            command.current_dir(&project).env("PATH", std::env::var_os("PATH").unwrap());
            command
        };
        let shell = |script: &str| there(bench.command("/bin/sh", &["-ec", script]));
        milliseconds(&mut shell(
            "git init; git add .; git -c gc.auto=0 -c user.name=b -c user.email=b@b commit -qm first",
        ));
        let task = ["run", "--target", "instant", "--check", "true", "write a file"];
        let git = "git worktree add --detach ../worktree; git worktree remove ../worktree";
        row(title, [Some(there(bench.command(TOWER, &task))), Some(shell(git))], milliseconds);
    }
}
