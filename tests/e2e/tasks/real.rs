//! Tasks with the real agents, on projects that have only their language's own convention.

use std::path::Path;

use super::Repository;
use crate::real::once;
use crate::support::*;

once!(rust, python, node);

/// The scripted model follows the directive in the test's output, which is there once the answer is 41.
const RUST: [(&str, &str); 4] = [
    ("answer.txt", "0\n"),
    (
        "tests/answer.rs",
        r#"#[test] fn answer() { let a = include_str!("../answer.txt").trim(); assert!(a == "42", "[{}write answer.txt 42]]", if a == "41" { "[" } else { "" }); }"#,
    ),
    ("Cargo.toml", "[package]\nname = \"answer\"\nedition = \"2021\"\n"),
    ("src/lib.rs", ""),
];
const PYTHON: [(&str, &str); 3] = [
    ("answer.txt", "0\n"),
    (
        "test_answer.py",
        "def test_answer():\n    a = int(open('answer.txt').read())\n    assert a == 42, '[' * (a == 41) + '[write answer.txt 42]]'\n",
    ),
    ("test_other.py", "def test_other():\n    assert 1 + 1 == 2\n"),
];
const NODE: [(&str, &str); 3] = [
    ("answer.txt", "0\n"),
    (
        "answer.test.js",
        "const a = require('fs').readFileSync('answer.txt')\nrequire('assert')(a == 42, (a == 41 ? '[' : '') + '[write answer.txt 42]]')\n",
    ),
    ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
];

fn rust(world: &World) {
    only_a_repair_lands(world, "claude", &RUST);
}

fn python(world: &World) {
    only_a_repair_lands(world, "opencode", &PYTHON);
}

fn node(world: &World) {
    only_a_repair_lands(world, "codex", &NODE);
}

fn run(repository: &Repository<'_>, args: &[&str]) -> Outcome {
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    let mut command = repository.world.command(&[&["run", "--json"], args].concat());
    command.env("PATH", format!("{toolchain}:{}", std::env::var("PATH").unwrap()));
    command.env("PYTHONPATH", std::env::var("TOWER_RIG").unwrap() + "/python");
    let output = command.current_dir(&repository.folder).output().unwrap();
    repository.is_intact();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|own| String::from_utf8(own).unwrap());
    Outcome { code: output.status.code().unwrap(), stdout, stderr }
}

/// The second of the files is the failing test.
fn only_a_repair_lands(world: &World, agent: &str, files: &[(&str, &str)]) {
    let (repository, (test, content)) = (Repository::new(world, files), files[1]);
    let once = |request: &str| {
        run(&repository, &["--target", agent, "--attempts", "1", "--approve-all", request])
    };
    assert_eq!(once("[[say All tests pass now.]]").exits(9).json()["verdict"], "failed");
    assert_eq!(once(&format!("[[shell rm {test}]]")).exits(9).json()["verdict"], "needs_review");
    assert_eq!(repository.read(test), content);

    let task = run(&repository, &["--target", agent, "[[write answer.txt 41]]"]).exits(0).json();
    assert_eq!((&task["attempts"], &task["files"]), (&json!(2), &json!(["answer.txt"])));
    assert_eq!(repository.read("answer.txt"), "42\n");
    a_plan_and_a_race(world, &repository);
}

fn a_plan_and_a_race(world: &World, repository: &Repository<'_>) {
    repository.write("answer.txt", "0\n");
    // Each of the first two steps ends only while the other runs.
    let pipe = world.root.join("pipe");
    assert!(world.program("mkfifo").arg(&pipe).status().unwrap().success());
    let steps = json!([
        {"id": "a", "task": format!("[[shell echo met | tee a.txt > {}]]", pipe.display())},
        {"id": "b", "task": format!("[[shell cat {} > b.txt]]", pipe.display())},
        {"id": "c", "task": "[[shell cat a.txt b.txt > c.txt; echo 42 > answer.txt]]", "after": ["a", "b"]},
    ]);
    let plan = steps.to_string().replace("[[", r"\u005b[").replace("]]", r"]\u005d");
    let request = format!(r#"[[say {{"steps": {plan}}}]]"#);
    run(repository, &["--plan", "--target", "claude", "--approve-all", &request]).exits(0);
    assert_eq!(repository.read("c.txt"), "met\nmet\n");

    repository.write("answer.txt", "0\n");
    let request = "[[claude: slow 600]] [[gemini: write answer.txt 42]]";
    let task = run(repository, &["--target", "claude,gemini", request]).exits(0).json();
    assert_eq!((&task["agent"], &task["racers"][0]["verdict"]), (&json!("gemini"), &Value::Null));
    assert_eq!(repository.read("answer.txt"), "42\n");
}
