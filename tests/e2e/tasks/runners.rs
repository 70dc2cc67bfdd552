//! Comparing test by test, with each real test runner, and real package managers' projects.

use std::path::Path;

use super::{differences, picture, shell, task};
use crate::real::once;
use crate::support::*;

once!(
    cargo,
    pytest,
    unittest,
    go,
    node,
    jest,
    vitest,
    mocha,
    tape,
    tape_turns_tests_off,
    a_coverage_threshold,
    a_new_test_that_no_check_runs,
    doctests,
    tests_that_never_pass,
    pnpm_goes_on_after_a_failure,
    uv_editable,
    pnpm_workspace,
    cargo_workspace,
    tests_that_could_not_start,
    a_mock_in_a_setup_file,
    tests_from_a_macro_ahead_of_the_code
);

/// In the templates, `NAME` and `VALUE` are filled in. Each test expects its function to return 1.
struct Language {
    fixed: &'static [(&'static str, &'static str)],
    check: &'static str,
    /// The file, its start, what each entry adds, and its end.
    code: [&'static str; 4],
    tests: [&'static str; 4],
}

fn fill([file, start, entry, end]: [&str; 4], entries: &[(&str, u8)]) -> (String, String) {
    let entries = entries
        .iter()
        .map(|(name, value)| entry.replace("NAME", name).replace("VALUE", &value.to_string()));
    (file.into(), [start, &entries.collect::<String>(), end].concat())
}

/// The real tools, the scripted agent and an empty repository.
pub fn set_up(world: &mut World) {
    let (toolchain, rig) =
        (Path::new(env!("CARGO")).parent().unwrap().display(), std::env::var("TOWER_RIG").unwrap());
    let path = format!(
        "{}/bin:{toolchain}:{rig}/python/bin:{}",
        world.root.display(),
        std::env::var("PATH").unwrap()
    );
    world.set_env("PATH", path);
    world.set_env("PYTHONPATH", format!("{rig}/python"));
    world.scripted_agent("alpha", "ask.by_itself = true\npriority = 100");
    shell(world, "git init -q");
}

fn compare_test_by_test(world: &mut World, language: &Language) {
    set_up(world);
    language
        .fixed
        .iter()
        .for_each(|(path, text)| drop(world.write(&format!("project/{path}"), text)));
    let files = |code: &[(&str, u8)], tests: &str| {
        let tests: Vec<_> = tests.split(' ').map(|name| (name, 1)).collect();
        [fill(language.code, code), fill(language.tests, &tests)]
    };
    let (broken, mended) = (
        [("wanted", 0), ("steady", 1), ("offline", 0)],
        [("wanted", 1), ("steady", 1), ("offline", 0)],
    );
    let (breaking, added) =
        ([("wanted", 1), ("steady", 0), ("offline", 0)], [mended[0], mended[1], ("added", 1)]);
    let tidied = [mended[1], mended[0]];
    for (before, after, verdict, note) in [
        (files(&broken, "wanted steady"), files(&mended, "wanted steady"), "verified", ""),
        (
            files(&broken, "offline wanted steady"),
            files(&mended, "offline wanted steady"),
            "needs_review",
            "offline",
        ),
        (files(&broken, "wanted steady"), files(&breaking, "wanted steady"), "failed", "steady"),
        (files(&broken, "wanted steady"), files(&added, "wanted added"), "needs_review", "steady"),
        (files(&broken, "wanted steady"), files(&broken, "steady"), "needs_review", "wanted"),
        (files(&mended, "wanted"), files(&added, "wanted added"), "verified", ""),
        (files(&mended, "wanted"), files(&tidied, "wanted steady"), "passing", ""),
    ] {
        before.iter().for_each(|(path, text)| drop(world.write(&format!("project/{path}"), text)));
        let script: String = after
            .iter()
            .map(|(path, text)| format!("write {path} {}\n", text.replace('\n', "\\n")))
            .collect();
        // Not in the request, where the names of failing tests would ask for more attempts.
        world.scripted_agent(
            "alpha",
            &format!("ask.by_itself = true\npriority = 100\nargs = [{}]", json!(script)),
        );
        let attempts = if verdict == "failed" { "1" } else { "3" };
        let report =
            task(world, language.check, &["--no-apply", "--attempts", attempts], "change it")
                .json();
        assert_eq!(
            (&report["verdict"], &report["attempts"]),
            (&json!(verdict), &json!(1)),
            "{script}{report}"
        );
        assert_has(&report["notes"], note);
    }
}

fn cargo(world: &mut World) {
    let fixed = &[("Cargo.toml", "[package]\nname = 'demo'\nedition = '2021'\n")];
    let code = ["src/lib.rs", "", "pub fn NAME() -> u8 { VALUE }\n", ""];
    let tests = ["tests/all.rs", "", "#[test]\nfn NAME() { assert_eq!(demo::NAME(), 1) }\n", ""];
    compare_test_by_test(world, &Language { fixed, check: "", code, tests });
}

const PYTHON: [&str; 4] = ["lib.py", "", "def NAME(): return VALUE\n", ""];

fn pytest(world: &mut World) {
    let tests = ["test_lib.py", "import lib\n", "def test_NAME(): assert lib.NAME() == 1\n", ""];
    compare_test_by_test(
        world,
        &Language {
            fixed: &[("pytest.ini", "[pytest]\naddopts = -x\n")],
            check: "",
            code: PYTHON,
            tests,
        },
    );
}

fn unittest(world: &mut World) {
    let start = "import unittest, lib\nclass Test(unittest.TestCase):\n";
    let tests = [
        "test_lib.py",
        start,
        "    def test_NAME(self): print('noise'); assert lib.NAME() == 1\n",
        "",
    ];
    compare_test_by_test(
        world,
        &Language { fixed: &[], check: "python3 -m unittest", code: PYTHON, tests },
    );
}

fn go(world: &mut World) {
    let code = ["lib.go", "package demo\n", "func NAME() int { return VALUE }\n", ""];
    let tests = [
        "lib_test.go",
        "package demo\nimport \"testing\"\n",
        "func Test_NAME(t *testing.T) { if NAME() != 1 { t.Fail() } }\n",
        "",
    ];
    // The sandbox throws away what it adds to a cache, and an empty one takes long to fill.
    world.write("warm/go.mod", "module warm\n");
    world
        .write("warm/a_test.go", "package warm\nimport \"testing\"\nfunc TestA(t *testing.T) {}\n");
    shell(world, "cd ../warm; go test");
    compare_test_by_test(
        world,
        &Language { fixed: &[("go.mod", "module demo\n")], check: "", code, tests },
    );
}

const COMMON_JS: [&str; 4] = ["lib.js", "", "exports.NAME = () => VALUE\n", ""];

fn node(world: &mut World) {
    let start = "const { test } = require('node:test'), assert = require('assert'), lib = require('./lib')\n";
    let tests = ["lib.test.js", start, "test('NAME', () => assert.equal(lib.NAME(), 1))\n", ""];
    let fixed = &[("package.json", r#"{"scripts": {"test": "node --test"}}"#)];
    compare_test_by_test(world, &Language { fixed, check: "", code: COMMON_JS, tests });
}

const IN_A_SUITE: [&str; 4] = [
    "lib.test.js",
    "const lib = require('./lib')\ndescribe('lib', () => {\n",
    "  it('NAME', () => expect(lib.NAME()).toBe(1))\n",
    "})\n",
];

fn jest(world: &mut World) {
    let fixed = &[("package.json", r#"{"scripts": {"test": "jest"}}"#)];
    compare_test_by_test(world, &Language { fixed, check: "", code: COMMON_JS, tests: IN_A_SUITE });
}

/// Behind a shell it keeps its usual reporter, which names few tests.
fn vitest(world: &mut World) {
    let fixed = &[("package.json", r#"{"scripts": {"test": "true && vitest run --globals"}}"#)];
    compare_test_by_test(world, &Language { fixed, check: "", code: COMMON_JS, tests: IN_A_SUITE });
}

fn mocha(world: &mut World) {
    let start = "const lib = require('./lib'), assert = require('assert')\n";
    let tests = ["test.js", start, "it('NAME', () => assert.equal(lib.NAME(), 1))\n", ""];
    let fixed = &[("package.json", r#"{"scripts": {"test": "mocha"}}"#)];
    compare_test_by_test(world, &Language { fixed, check: "", code: COMMON_JS, tests });
}

fn tape(world: &mut World) {
    world.set_env("NODE_PATH", std::env::var("TOWER_RIG").unwrap() + "/node_modules");
    let start = "const test = require('tape'), lib = require('./lib')\n";
    let tests = ["test.js", start, "test('NAME', t => { t.equal(lib.NAME(), 1); t.end() })\n", ""];
    let fixed = &[("package.json", r#"{"scripts": {"test": "tape test.js"}}"#)];
    compare_test_by_test(world, &Language { fixed, check: "", code: COMMON_JS, tests });
}

/// A project whose `one` is tested. The script adds `two`, and these words to the tests.
fn with_tape(world: &mut World) -> impl Fn(&str) -> String + use<> {
    set_up(world);
    world.set_env("NODE_PATH", std::env::var("TOWER_RIG").unwrap() + "/node_modules");
    let tests = "const test = require('tape'), lib = require('./lib')\n\
                 test('one', t => { t.equal(lib.one(), 1); t.end() })\n";
    let code = "exports.one = () => 1\n";
    write_all(world, &[("lib.js", code), ("test.js", tests), (".gitignore", "coverage\n")]);
    |start| {
        format!(
            "run echo 'exports.two = () => 2' >> lib.js\n\
             run echo \"{start}('two', t => {{ t.equal(lib.two(), 2); t.end() }})\" >> test.js"
        )
    }
}

fn tape_turns_tests_off(world: &mut World) {
    let adding = with_tape(world);
    let skipping = adding("test") + "\nrun sed -i \"s/'one',/& { skip: true },/\" test.js";
    assert_verdict(world, "node test.js", &adding("test"), "verified");
    assert_verdict(world, "node test.js", &adding("test.only"), "needs_review");
    assert_verdict(world, "node test.js", &skipping, "needs_review");
}

fn a_coverage_threshold(world: &mut World) {
    let (adding, check) = (with_tape(world), "c8 --check-coverage --functions 100 node test.js");
    assert_verdict(world, check, &adding("test"), "verified");
    let other_answer = adding("test") + "\nrun sed -i s/1/3/ lib.js test.js";
    assert_verdict(world, check, &other_answer, "needs_review");

    world.write("project/Makefile", format!("test:\n\t{check}\n"));
    let beside = adding("test") + "\nrun echo docs: >> Makefile";
    assert_verdict(world, "make test", &beside, "verified");
    let lowering =
        adding("test") + "\nrun echo 'exports.idle = () => 0' >> lib.js; sed -i s/100/9/ Makefile";
    assert_verdict(world, "make test", &lowering, "needs_review");

    shell(world, "echo 'exports.two = () => 2' >> lib.js");
    assert_verdict(world, check, adding("test").lines().last().unwrap(), "verified");
    assert_verdict(world, check, "run sed -i '2i /* c8 ignore next */' lib.js", "needs_review");
}

fn a_new_test_that_no_check_runs(world: &mut World) {
    set_up(world);
    let tests =
        "import unittest\nclass Test(unittest.TestCase):\n    def test_old(self): assert 1\n";
    write_all(world, &[("lib.py", ""), ("test_lib.py", tests)]);
    let script = "write lib.py new = 1\nrun echo 'def test_new(): assert 0' >> test_lib.py";
    let report = task(world, "python3 -m unittest", &["--approve-all"], script).json();
    assert_has(&report["notes"], "No check ran these new tests: test_new.");
}

#[track_caller]
pub fn assert_verdict(world: &World, check: &str, script: &str, verdict: &str) {
    let options = ["--no-apply", "--approve-all", "--attempts", "1"];
    let report = task(world, check, &options, script).json();
    assert_eq!(report["verdict"], verdict, "{script}: {report}");
}

fn doctests(world: &mut World) {
    set_up(world);
    world.write("project/Cargo.toml", "[package]\nname = 'demo'\nedition = '2021'\n");
    let rust = "/// ```\n/// assert_eq!(demo::twice(2), 4);\n/// ```\npub fn twice(a: u8) -> u8 { a * 3 }\n";
    world.write("project/src/lib.rs", rust);
    world.write(
        "project/lib.py",
        "def twice(a):\n    '''\n    >>> twice(2)\n    4\n    '''\n    return a * 3\n",
    );
    for (check, file) in [("cargo test", "src/lib.rs"), ("pytest --doctest-modules", "lib.py")] {
        assert_verdict(world, check, &format!("run sed -i s/4/6/ {file}"), "needs_review");
        assert_verdict(world, check, &format!("run sed -i s/3/2/ {file}"), "verified");
    }
}

fn tests_that_never_pass(world: &mut World) {
    set_up(world);
    world.write("project/lib.py", "");
    world.write("project/test_old.py", "def test_old(): pass\n");
    for (test, verdict) in [
        ("@pytest.mark.xfail\\ndef test_new(): assert new == 2", "passing"),
        ("def check_new(): assert new == 2", "passing"),
        (
            "def test_new(): assert new == 1\\n@pytest.mark.skip\\ndef test_other(): pass",
            "verified",
        ),
    ] {
        let script = format!(
            "write lib.py new = 1\nwrite test_new.py import pytest\\nfrom lib import new\\n{test}"
        );
        assert_verdict(world, "pytest", &script, verdict);
    }
}

fn pnpm_goes_on_after_a_failure(world: &mut World) {
    set_up(world);
    world.write("project/pnpm-workspace.yaml", "packages: [a, b]\n");
    world.write("project/package.json", r#"{"scripts": {"test": "pnpm -r test"}}"#);
    for (name, needs) in [("a", json!({})), ("b", json!({ "a": "workspace:*" }))] {
        let package =
            json!({ "name": name, "scripts": { "test": "node --test" }, "dependencies": needs });
        world.write(&format!("project/{name}/package.json"), package.to_string());
        world.write(&format!("project/{name}/lib.js"), "throw 1\n");
        let test = format!("require('node:test')('loads {name}', () => require('./lib'))\n");
        world.write(&format!("project/{name}/lib.test.js"), &test);
    }
    assert_verdict(world, "", "write a/lib.js 1", "needs_review");
    assert_verdict(world, "", "write a/lib.js 1\nwrite b/lib.js 1", "verified");
}

/// At each level, a real agent's fix is all that reaches the user's tree, and `undo` leaves nothing.
fn only_the_fix_lands(world: &mut World, agent: &str, check: &str, file: &str, content: &str) {
    shell(world, "git add -A; git -c user.name=t -c user.email=t@t commit -qm first");
    let before = picture(&world.project);
    for level in [Level::Mounts, Level::MountsWithoutOverlays, Level::Landlock] {
        world.lower_to(level);
        let request = format!("[[write {} {content}]]", world.project.join(file).display());
        let report = task(world, check, &["--target", agent], &request).json();
        assert_eq!(report["verdict"], "verified", "{level:?}: {report}");
        assert_eq!(differences(&world.project, &before), [file], "{level:?}");
        world.run(&["task", "undo"]).exits(0);
        assert_eq!(differences(&world.project, &before), [""; 0]);
    }
}

pub fn write_all(world: &World, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| drop(world.write(&format!("project/{path}"), text)));
}

fn uv_editable(world: &mut World) {
    set_up(world);
    let project = "[project]\nname = 'demo'\nversion = '1'\n[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n";
    let test = "import demo\ndef test_value(): assert demo.VALUE == 1\n";
    write_all(
        world,
        &[
            ("pyproject.toml", project),
            ("src/demo/__init__.py", "VALUE = 0\n"),
            ("tests/test_value.py", test),
        ],
    );
    shell(world, "uv sync --quiet --offline");
    only_the_fix_lands(
        world,
        "codex",
        "uv run --offline python -m pytest",
        "src/demo/__init__.py",
        "VALUE = 1",
    );
}

fn pnpm_workspace(world: &mut World) {
    set_up(world);
    write_all(
        world,
        &[
            (".gitignore", "node_modules\n"),
            ("package.json", r#"{"scripts": {"test": "pnpm -r test"}}"#),
            ("pnpm-workspace.yaml", "packages: ['packages/*']\n"),
            ("packages/lib/package.json", r#"{"name": "lib"}"#),
            ("packages/lib/index.js", "module.exports = 0\n"),
            (
                "packages/app/package.json",
                r#"{"name": "app", "dependencies": {"lib": "workspace:*"}, "scripts": {"test": "node --test"}}"#,
            ),
            (
                "packages/app/app.test.js",
                "require('node:test')('one', () => require('assert').equal(require('lib'), 1))\n",
            ),
        ],
    );
    shell(world, "pnpm install --offline --silent");
    only_the_fix_lands(world, "opencode", "", "packages/lib/index.js", "module.exports = 1");
}

fn cargo_workspace(world: &mut World) {
    set_up(world);
    let package = |name: &str| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    write_all(
        world,
        &[
            (".gitignore", "target\n"),
            ("Cargo.toml", "[workspace]\nresolver = '2'\nmembers = ['app']\n"),
            (
                "app/Cargo.toml",
                &(package("app") + "[dependencies]\nbeside.path = '../../beside'\n"),
            ),
            ("app/src/lib.rs", "pub const VALUE: u8 = 0;\n"),
            ("app/tests/value.rs", "#[test]\nfn value() { assert_eq!(app::VALUE, beside::ONE) }\n"),
            ("../beside/Cargo.toml", &package("beside")),
            ("../beside/src/lib.rs", "pub const ONE: u8 = 1;\n"),
        ],
    );
    shell(world, "cargo check --quiet");
    only_the_fix_lands(world, "claude", "", "app/src/lib.rs", "pub const VALUE: u8 = 1;");
    // The last build had the fix. A later task must not take that for the user's code, nor build the dependency again.
    for level in [Level::Mounts, Level::Landlock] {
        world.lower_to(level);
        let baseline =
            task(world, "", &["--target", "alpha"], "say nothing").json()["baseline"][0].clone();
        let output = baseline["output"].as_str().unwrap();
        assert!(baseline["passed"] == false && !output.contains("Compiling beside"), "{baseline}");
    }
}

fn tests_from_a_macro_ahead_of_the_code(world: &mut World) {
    set_up(world);
    let code = "macro_rules! case { ($name:ident, $value:expr) => { #[test] fn $name() { assert_eq!(crate::two(), $value) } } }\n\
                #[cfg(test)]\nmod tests {\n    case!(is_two, 2);\n}\npub fn two() -> u8 { 3 }\n";
    write_all(
        world,
        &[("Cargo.toml", "[package]\nname = 'demo'\nedition = '2021'\n"), ("src/lib.rs", code)],
    );
    assert_verdict(world, "", "run sed -i 's/, 2)/, 3)/' src/lib.rs", "needs_review");
    assert_verdict(world, "", "run sed -i 's/{ 3 }/{ 2 }/' src/lib.rs", "verified");
}

fn tests_that_could_not_start(world: &mut World) {
    set_up(world);
    let tests = "from lib import new\ndef test_old(): pass\ndef test_new(): assert new\n";
    write_all(world, &[("lib.py", ""), ("test_lib.py", tests)]);
    let fix = "write lib.py new = 1";
    assert_verdict(world, "pytest", fix, "verified");
    assert_verdict(
        world,
        "pytest",
        &format!("{fix}\nrun sed -i /old/d test_lib.py"),
        "needs_review",
    );
}

fn a_mock_in_a_setup_file(world: &mut World) {
    set_up(world);
    let package = r#"{"scripts": {"test": "jest"}, "jest": {"setupFilesAfterEnv": ["./boot.js"]}}"#;
    let test = "test('one', () => expect(require('./lib')).toBe(1))";
    write_all(
        world,
        &[("package.json", package), ("boot.js", ""), ("lib.js", ""), ("lib.test.js", test)],
    );
    assert_verdict(world, "", "write boot.js jest.mock('./lib', () => 1)", "needs_review");
}
