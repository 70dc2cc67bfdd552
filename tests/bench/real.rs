//! A real agent's first answer, alone and behind the tower, inside the rig.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::editor::Editor;
use crate::{TOWER, argument, is_wanted, median, print_row, time};

pub const INSIDE: &str = "--inside-the-rig";
const TYPING: Duration = Duration::from_secs(5);
const ROUNDS: usize = 7;

pub fn run() {
    let Some(rig) = std::env::var_os("TOWER_RIG") else { return };
    let mut command = Command::new("python3");
    command
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rig/run"), "exec"])
        .arg(rig)
        .arg("--");
    command.arg(std::env::current_exe().unwrap()).arg(INSIDE).args(argument(2));
    assert!(command.status().unwrap().success());
}

/// From the start of the process to the answer to `session/new`, and from the prompt to its answer.
fn first_turn(line: &str) -> [f64; 2] {
    let (mut words, mut editor) = (line.split(' '), None);
    let mut command =
        Command::new(words.next().map(|word| if word == "tower" { TOWER } else { word }).unwrap());
    command.args(words).current_dir(std::env::temp_dir()).stderr(Stdio::null());
    let opened = time(|| editor = Some(Editor::connect(&mut command)));
    std::thread::sleep(TYPING);
    [opened, time(|| editor.as_mut().unwrap().ask("[[say hello]]"))]
}

pub fn inside() {
    println!(
        "\n| A real agent, after 5 s of typing | behind the tower | alone | tower to alone |\n|---|---|---|---|"
    );
    for (name, alone) in [
        ("claude", "claude-agent-acp"),
        ("codex", "codex-acp"),
        ("opencode", "opencode acp"),
        ("gemini", "gemini --acp"),
    ] {
        if !is_wanted(name) {
            continue;
        }
        let lines = [&*format!("tower router start --target {name}"), alone].map(String::from);
        // An agent's first run sets its home up.
        first_turn(&lines[0]);
        let rounds: Vec<_> =
            (0..ROUNDS).map(|_| lines.each_ref().map(|line| first_turn(line))).collect();
        for (at, what) in ["from start to `session/new`", "the first answer"].iter().enumerate() {
            print_row(
                &format!("{name}: {what}, ms"),
                [0, 1].map(|peer| median(rounds.iter().map(|round| round[peer][at]).collect())),
            );
        }
    }
}
