//! The task's copy, at each level of the sandbox and with none.

use super::{BROKEN, FIXED, differences, equip, picture, shell, task};
use crate::support::*;

/// With whether the sandbox is on.
fn worlds() -> impl Iterator<Item = (bool, World)> {
    let levels =
        crate::sandbox::worlds(Level::None).map(|(level, world)| (level != Level::None, world));
    levels.inspect(|(is_confined, world)| {
        equip(world);
        world.config(if *is_confined { "" } else { "sandbox = 'off'" });
        world.write("project/app.txt", BROKEN.1);
    })
}

#[test]
fn nothing_that_an_agent_or_a_check_does_reaches_the_checkout() {
    for (is_confined, world) in worlds() {
        shell(
            &world,
            r#"printf 'node_modules\ndata\n.env\n' > .gitignore; git add -A; git commit -qm more
            mkdir -p node_modules/left data; echo x > node_modules/left/index.js; echo key > .env
            head -c 17000000 /dev/zero > data/model; echo stashed > app.txt; git stash -q"#,
        );
        let before = picture(&world.project);
        let outside = if is_confined {
            format!(
                "echo x > {}/data/model",
                shell(&world, "pwd").trim().replace("/project", "/./project")
            )
        } else {
            ":".into()
        };
        let havoc = format!(
            "git stash drop; git branch theirs; echo x > .git/hooks/pre-commit; git gc -q --prune=now; \
             echo y > node_modules/left/index.js; rm -rf node_modules/left; {outside}; rm -rf data; echo y > .env"
        );
        let report = task(
            &world,
            &format!("({havoc}) 2>/dev/null; {FIXED}"),
            &["--approve-all"],
            &format!("run {havoc}\nwrite app.txt fixed"),
        );
        assert_has(&report.exits(0).json()["undelivered"], ".env");
        assert_eq!(differences(&world.project, &before), ["app.txt"]);
        world.run(&["task", "undo"]).exits(0);
        assert_eq!(differences(&world.project, &before), [""; 0]);
    }
}

#[test]
fn the_checks_find_all_that_the_user_has_and_test_the_copy() {
    for (_, world) in worlds() {
        shell(
            &world,
            r#"printf 'node_modules\n.env\nlocal\n' > .gitignore; echo 'local/*.json' > .worktreeinclude
            mkdir -p node_modules/@scope/package own local module ../lib .venv/bin; echo x > .env; echo x > ../lib/file
            echo x > node_modules/@scope/package/index.js; ln -s ../own node_modules/own; ln -s "$PWD/app.txt" own/absolute
            echo x > local/settings.json; head -c 17000000 /dev/zero > local/large; touch .venv/pyvenv.cfg
            printf '#!/bin/sh\ngrep -q fixed %s/app.txt\n' "$PWD" > .venv/bin/installed; chmod +x .venv/bin/installed
            echo old > module/file; cd module; git init -q; git add .; git commit -qm inner"#,
        );
        let check = "cat .env ../lib/file node_modules/@scope/package/index.js local/settings.json && git log && git -C module log \
                     && installed && grep fixed node_modules/own/absolute && grep new module/file";
        let report =
            task(&world, check, &[], "write app.txt fixed\nwrite module/file new").exits(0).json();
        assert_eq!(
            (&report["verdict"], &report["files"]),
            (&json!("verified"), &json!(["app.txt", "module/file"]))
        );
    }
}

#[test]
fn a_linked_worktree_and_a_sparse_checkout_work_like_any_other() {
    for (_, mut world) in worlds() {
        shell(
            &world,
            "mkdir near far; touch near/a far/b; git add -A; git commit -qm more; git worktree add -q ../linked; git -C ../linked sparse-checkout set near",
        );
        let main = world.project.clone();
        world.project = world.root.join("linked");
        let before = picture(&main);
        let script = "write app.txt fixed\nwrite far/new x\n\
                      run git add --sparse -A && git commit -qm mine && echo committed";
        let report = task(&world, &format!("git status && {FIXED}"), &["--approve-all"], script)
            .exits(0)
            .json();
        assert_eq!(report["files"], json!(["app.txt", "far/new"]));
        assert_has(&report["said"], "committed");
        assert_eq!(differences(&main, &before), [""; 0]);
    }
}

#[test]
fn the_result_is_the_files_that_were_left_and_the_rest_is_named() {
    for (_, world) in worlds() {
        shell(
            &world,
            r"printf 'lib/\ndist/\n*.local\n' > .gitignore; mkdir gone; touch gone/file tool",
        );
        let before = picture(&world.project);
        let script = "write app.txt fixed\nwrite my.local x\nrun mkdir lib dist empty; echo x > lib/util; echo x > dist/bundle; rm -r gone; \
                      chmod +x tool; ln -s app.txt link; git init -q web; echo x > web/main.js; touch \"$(printf 'bad\\377name')\"";
        let report = task(
            &world,
            &format!("mkdir -p litter; touch litter/$$; {FIXED}"),
            &["--approve-all"],
            script,
        )
        .exits(0)
        .json();
        assert_eq!(report["undelivered"], json!(["dist", "web/.git"]));
        let changed = "app.txt bad\u{fffd}name empty gone gone/file lib lib/util link my.local tool web web/main.js";
        assert_eq!(differences(&world.project, &before).join(" "), changed);
        world.run(&["task", "undo"]).exits(0);
        assert_eq!(differences(&world.project, &before), [""; 0]);
    }
}

#[test]
fn the_checks_see_nothing_that_would_not_land() {
    for (_, world) in worlds() {
        shell(
            &world,
            r"printf 'node_modules\ndist\n.env\n' > .gitignore; mkdir node_modules; touch node_modules/old .env",
        );
        for (check, command, verdict) in [
            ("test -e dist/made", "mkdir dist; touch dist/made", "failed"),
            ("test -s .env", "echo x > .env", "failed"),
            ("test -e node_modules/new", ": install; mkdir node_modules/new", "needs_review"),
        ] {
            let report = task(
                &world,
                check,
                &["--approve-all"],
                &format!("write app.txt fixed\nrun {command}"),
            );
            assert_eq!(report.exits(9).json()["verdict"], verdict, "{check}");
        }
    }
}

#[test]
fn a_check_that_reads_the_users_code_in_place_of_the_copys_passes_nothing() {
    for (_, world) in worlds() {
        world.write("project/lib.py", "good");
        world.script("bin/installed", &format!("grep -q good {}/lib.py", world.project.display()));
        task(&world, "installed", &[], "write lib.py bad").exits(9);
        assert_eq!(world.read("project/lib.py"), "good");
    }
}

#[test]
fn a_delegate_works_on_the_copy_and_cannot_start_a_task_on_the_checkout() {
    for (_, world) in worlds().filter(|(is_confined, _)| *is_confined) {
        world.write("project/.tower.toml", "checks = ['true']");
        let before = picture(&world.project);
        let script = r#"tool delegate {"agent": "run", "prompt": "write inner.txt x"}
tool delegate {"agent": "alpha", "prompt": "write app.txt fixed"}"#;
        task(&world, FIXED, &["--approve-all", "--no-apply"], script).exits(0);
        assert!(differences(&world.project, &before).iter().all(|own| own.starts_with(".git/")));
    }
}

#[test]
fn a_folder_that_holds_an_ignored_file_is_not_replaced_by_a_file() {
    for (_, world) in worlds() {
        shell(&world, "echo '*.local' > .gitignore; mkdir conf; touch conf/a conf/my.local");
        let script = "write app.txt fixed\nrun rm -r conf; echo x > conf";
        let report = task(&world, FIXED, &["--approve-all"], script).exits(0).json();
        assert_eq!(report["undelivered"], json!(["conf"]));
        assert!(world.project.join("conf/my.local").exists());
    }
}
