//! Projects of several packages, whose checks the tower finds by itself.

use super::runners::{assert_verdict, set_up, write_all};
use super::shell;
use crate::real::once;
use crate::support::*;

once!(
    a_changed_dependency,
    a_top_that_does_not_test_its_members,
    an_old_build_is_made_again,
    a_new_package,
    a_worktree_that_uses_the_main_checkouts_packages
);

fn a_changed_dependency(world: &mut World) {
    set_up(world);
    let package = |name: &str| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    write_all(
        world,
        &[
            (".gitignore", "target\n"),
            ("Cargo.toml", "[workspace]\nresolver = '2'\nmembers = ['app', 'base']\n"),
            ("app/Cargo.toml", &(package("app") + "[dependencies]\nbase.path = '../base'\n")),
            ("app/src/lib.rs", "pub fn two() -> u8 { base::two() }\n"),
            ("app/tests/app.rs", "#[test]\nfn is_two() { assert_eq!(app::two(), 2) }\n"),
            ("base/Cargo.toml", &package("base")),
            ("base/src/lib.rs", "pub fn two() -> u8 { 2 }\npub fn six() -> u8 { 6 }\n"),
            ("base/tests/base.rs", "#[test]\nfn is_six() { assert_eq!(base::six(), 6) }\n"),
        ],
    );
    shell(world, "cargo test --quiet");
    assert_verdict(world, "", "run sed -i s/2/3/ base/src/lib.rs app/tests/app.rs", "needs_review");
    world.project.push("app");
    for (script, verdict) in [
        ("run sed -i s/2/3/ ../base/src/lib.rs tests/app.rs", "needs_review"),
        ("run sed -i s/6/7/ ../base/src/lib.rs", "failed"),
        ("run sed -i s/6/7/ ../base/src/lib.rs ../base/tests/base.rs", "needs_review"),
        ("run sed -i s/6/2*3/ ../base/src/lib.rs", "passing"),
    ] {
        assert_verdict(world, "", script, verdict);
    }
}

const EACH_MEMBER: &str = "npm test --workspaces";
const BREAKS_APP: &str = "run sed -i s/six/other/ base/index.js";

/// `app` uses `six` of `base`, whose own test covers only `two`.
fn npm_workspace(world: &mut World, test_at_the_top: Option<&str>, built_into: &str) {
    set_up(world);
    let scripts = json!({"test": "node --test", "build": "mkdir -p dist; cp index.js dist"});
    let test =
        |value: &str| format!("require('node:test')('works', () => require('assert')({value}))");
    let top = json!({"workspaces": ["base", "app", "n*"], "scripts": {"test": test_at_the_top}});
    let base =
        json!({"name": "base", "main": format!("{built_into}/index.js"), "scripts": scripts});
    let app = json!({"name": "app", "dependencies": {"base": "*"}, "scripts": scripts});
    write_all(
        world,
        &[
            (".gitignore", "node_modules\ndist\ninner\n"),
            ("package.json", &top.to_string()),
            ("base/package.json", &base.to_string()),
            ("base/index.js", "exports.two = 2\nexports.six = 6\n"),
            ("base/a.test.js", &test("require('./index.js').two == 2")),
            ("app/package.json", &app.to_string()),
            ("app/a.test.js", &test("require('base').six == 6")),
        ],
    );
    shell(world, "mkdir node_modules; ln -s ../base node_modules/base; cd base; npm run build");
}

fn a_top_that_does_not_test_its_members(world: &mut World) {
    npm_workspace(world, Some("node base/index.js"), ".");
    assert_verdict(world, "", BREAKS_APP, "failed");
    // An older failure in a package that nobody asked about holds nothing back.
    world.write("project/app/a.test.js", "require('node:test')('old', () => { throw 1 })");
    assert_verdict(world, "", BREAKS_APP, "passing");
    world.write("project/package.json", "{}");
    assert_verdict(
        world,
        "",
        "write app/a.test.js require('node:test')('old', () => {})",
        "needs_review",
    );
    world.write("project/base/index.js", "");
    assert_verdict(world, "", "write base/index.js exports.two = 2", "verified");
}

fn an_old_build_is_made_again(world: &mut World) {
    npm_workspace(world, Some(EACH_MEMBER), "dist");
    assert_verdict(world, "", BREAKS_APP, "failed");
    assert_verdict(world, "", "run sed -i s/6/2*3/ base/index.js", "passing");
}

fn a_new_package(world: &mut World) {
    npm_workspace(world, Some(EACH_MEMBER), ".");
    let script = r#"write new/package.json {"name": "new", "scripts": {"test": "node --test"}}
write new/index.js exports.one = 1
write new/a.test.js require('node:test')('new', () => require('assert')(require('./index.js').one))"#;
    assert_verdict(world, "", script, "verified");
}

fn a_worktree_that_uses_the_main_checkouts_packages(world: &mut World) {
    npm_workspace(world, Some(EACH_MEMBER), ".");
    shell(
        world,
        "git add -A; git -c user.name=t -c user.email=t@t commit -qm first; git worktree add -q inner",
    );
    world.project.push("inner");
    assert_verdict(world, "", BREAKS_APP, "needs_review");
}
