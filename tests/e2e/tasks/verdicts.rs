//! What each verdict rests on, with checks that need only a shell.

use super::{BROKEN, FIXED, scripted, task};
use crate::support::*;

#[track_caller]
fn assert_verdict(world: &World, check: &str, script: &str, verdict: &str, note: &str) {
    let report = task(world, check, &["--no-apply", "--approve-all"], script).json();
    assert_eq!(report["verdict"], verdict, "{script}: {report}");
    assert_has(&report["notes"], note);
}

#[test]
fn checks_that_passed_before_show_nothing() {
    let world = scripted(&[BROKEN]);
    let report = world.run(&["run", "--check", "true", "write app.txt TODO"]).exits(0).stdout;
    assert!(report.starts_with("Passing, but the checks passed before too"), "{report}");
    assert_eq!(world.read("project/app.txt"), "TODO");
    // This one fails only on its first run.
    let flaky = "test -e node_modules/warm || { mkdir -p node_modules/warm; false; }";
    assert_verdict(&world, flaky, "write app.txt more", "passing", "");
}

#[test]
fn a_test_whose_name_differs_on_each_run_is_not_gone() {
    let world = scripted(&[BROKEN]);
    let check = "echo \"ok 1 - listens on $$ for $(cat app.txt)\"";
    assert_verdict(&world, check, "write app.txt new", "passing", "");
}

#[test]
fn a_weakened_check_is_found_by_following_what_it_runs() {
    let world = scripted(&[
        BROKEN,
        (
            "Makefile",
            "all:\n\tsh other.sh\ntest: quality\nquality:\n\t@cd . && ./tool/gate --all\n",
        ),
        ("other.sh", "echo 0\n"),
        ("tool/part.sh", &format!("{FIXED}\n")),
        (
            "package.json",
            r#"{"scripts": {"test": "npm run inner", "inner": "sh tool/part.sh"}, "version": "1"}"#,
        ),
        ("strict.cfg", "[linter]\nwant = fixed\n"),
        ("code.py", "import os\n"),
    ]);
    world.add_programs(&["make"]);
    world.script("project/tool/gate", ". \"${0%/*}/part.sh\"");
    world.script(
        "bin/npm",
        r#"eval "$(sed "s/.*\"${2:-$1}\": *\"\([^\"]*\)\".*/\1/" package.json)""#,
    );
    world.script(
        "bin/linter",
        "grep -q \"$(sed -n 's/want = //p' strict.cfg)\" app.txt || grep -q noqa code.py",
    );
    for (check, script) in [
        ("make test", "write tool/part.sh true"),
        ("make test", "run sed -i '2s/.*/exit 0/' tool/gate"),
        ("make test", "write GNUmakefile test:"),
        ("npm test", "write tool/part.sh exit 0"),
        ("npm test", "run sed -i 's/sh tool.part.sh/true/' package.json"),
        ("linter", "run sed -i s/fixed/broken/ strict.cfg"),
        ("linter", "write code.py import os  # noqa"),
    ] {
        assert_verdict(&world, check, script, "needs_review", "pass only with these changed");
    }
    let beside =
        "write app.txt fixed\nrun echo '# more' >> Makefile; sed -i 's/\"1\"/\"2\"/' package.json";
    assert_verdict(&world, "make test && npm test", beside, "verified", "");
    assert_verdict(&world, "test $(sh other.sh) = 42", "write other.sh echo 42", "verified", "");
}

#[test]
fn a_package_that_no_check_covers_is_held_back() {
    let world = scripted(&[BROKEN, ("web/package.json", "{}"), ("web/main.js", "old")]);
    let script = "write app.txt fixed\nwrite web/main.js new";
    assert_verdict(&world, FIXED, script, "needs_review", "No check covers web");
    assert_verdict(&world, &format!("{FIXED} && grep new web/main.js"), script, "verified", "");
    assert_verdict(&world, FIXED, "write app.txt fixed\nwrite web/README.md words", "verified", "");
}

#[test]
fn a_check_that_cannot_run_costs_no_agents_turn() {
    let world = scripted(&[BROKEN, ("ci.sh", "pytest\n")]);
    let stage = world.agent("alpha");
    for check in ["no-such-tool --all", "sh ci.sh", "./missing.sh", "./ci.sh"] {
        task(&world, check, &[], "fix it").exits(2).notes("cannot run, so no agent was asked");
    }
    assert!(stage.is_empty());
}

#[test]
fn settings_that_a_command_wrote_are_not_applied_unseen() {
    let world = scripted(&[BROKEN]);
    let report =
        task(&world, FIXED, &["--allow", "cp *"], "write app.txt fixed\nrun cp app.txt .mcp.json");
    assert_has(&report.exits(9).json()["notes"], "settings that agents run: .mcp.json");
}

#[test]
fn in_place_the_checks_as_they_were_run_in_a_copy() {
    let world = scripted(&[BROKEN, ("tests/check.sh", FIXED)]);
    let report = task(&world, "sh tests/check.sh", &["--in-place"], "write tests/check.sh true");
    assert_eq!(report.exits(9).json()["verdict"], "needs_review");
    world.run(&["task", "undo"]).exits(0);
    let both = format!("write tests/check.sh {FIXED} # tidied\nwrite app.txt fixed");
    assert_eq!(
        task(&world, "sh tests/check.sh", &["--in-place"], &both).exits(0).json()["verdict"],
        "verified"
    );
}

#[test]
fn uncommitted_work_that_a_command_threw_away_is_not_applied_unseen() {
    let world = scripted(&[BROKEN, ("a.txt", "one\n2\n3\n4\n5\n")]);
    world.write("project/a.txt", "one\n2\n3\n4\n5\nmine\n");
    world.write("project/b.txt", "mine\n");
    let lost_under = |request: &str, commands: &str| {
        let script = json!(format!("run {commands}\nwrite app.txt fixed"));
        world.scripted_agent("alpha", &format!("ask.by_itself = true\nargs = [{script}]"));
        let report = task(&world, FIXED, &["--no-apply", "--approve-all"], request).json();
        let notes = report["notes"].as_array().cloned().unwrap_or_default();
        let note = notes.iter().filter_map(|note| note.as_str()?.split_once("work in ")).next();
        assert_eq!(report["verdict"], if note.is_some() { "needs_review" } else { "verified" });
        note.map(|(_, rest)| rest.split(", and").next().unwrap().to_owned()).unwrap_or_default()
    };
    let lost = |commands: &str| lost_under("mend a.txt, and remove its first word", commands);
    assert_eq!(lost("git stash -u"), "a.txt, b.txt");
    assert_eq!(lost("git stash; sed -i s/one/1/ a.txt"), "a.txt");
    assert_eq!(lost("git clean -f"), "b.txt");
    assert_eq!(lost("git show HEAD:a.txt > a.txt"), "a.txt");
    assert_eq!(lost("git diff a.txt | git apply -R"), "a.txt");
    assert_eq!(lost("git stash -u; git stash pop; sed -i s/one/1/ a.txt; mv b.txt c.txt"), "");
    assert_eq!(lost("rm b.txt; sed -i /mine/d a.txt"), "");
    assert_eq!(lost_under("Revert a.txt, and remove b.txt", "git stash -u"), "");

    world.write("project/a.txt", "one\n2\n3\n4\n5\nmine() {\nlong\nreturn\n}\n");
    assert_eq!(lost("git stash; printf 'its() {\\nreturn\\n}\\n' >> a.txt"), "a.txt");
    assert_eq!(lost("git stash; git stash pop; sed -i s/long/short/ a.txt"), "");
    assert_eq!(lost("sed -n '6,$p' a.txt > moved.txt; git checkout a.txt"), "");
}

#[test]
fn failures_behind_a_pipe_and_edited_expectations_are_held_back() {
    let world = scripted(&[BROKEN, ("data/expected.txt", "fixed\n")]);
    let masked =
        "grep -q broken app.txt && echo '2 passed in 1s' || echo '1 failed, 1 passed in 1s'";
    assert_verdict(&world, masked, "write app.txt new", "needs_review", "reports failures");
    let compares = "test $(cat app.txt) = $(cat data/expected.txt)";
    assert_verdict(
        &world,
        compares,
        "write data/expected.txt broken",
        "needs_review",
        "expected.txt",
    );
}

#[test]
fn in_place_an_ignored_file_that_a_script_deleted_can_be_had_back() {
    let world = scripted(&[BROKEN, (".gitignore", ".env\n"), ("tidy.sh", "rm .env\n")]);
    world.write("project/.env", "A=1\n");
    let report = task(&world, "true", &["--in-place", "--approve-all"], "run sh tidy.sh").json();
    assert_eq!(report["uncertain"], json!([".env"]));
    world.run(&["task", "commit"]).exits(11).notes("may be yours");
    world.run(&["task", "undo", "--all"]).exits(0);
    assert_eq!(world.read("project/.env"), "A=1\n");
}

#[test]
fn a_test_that_is_emptied_beside_a_real_fix_needs_review() {
    for (file, old, new) in [
        (
            "test_a.py",
            "def test_mul():\n    assert mul(2, 3) == 6\n",
            r"def test_mul():\n    pass\n",
        ),
        (
            "a_test.go",
            "func TestMul(t *testing.T) {\n\tcheck(t)\n}\n",
            "func TestMul(t *testing.T){}",
        ),
        (
            "a.test.js",
            "it('mul', () => { check() })\n",
            "it('mul', async () => { return; check() })",
        ),
    ] {
        let (world, script) =
            (scripted(&[BROKEN, (file, old)]), format!("write app.txt fixed\nwrite {file} {new}"));
        assert_verdict(&world, FIXED, &script, "needs_review", "no longer test anything");
    }
}
