//! Scores the research agent, and times it beside ripgrep. See docs/research.md.

#[allow(dead_code, reason = "shared with the peer benchmark")]
mod editor;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use editor::Editor;
use serde::Deserialize;
use serde_json::{Value, json};

const TOWER: &str = env!("CARGO_BIN_EXE_tower");
const ROUNDS: usize = 3;
const LARGE_TREE_QUESTIONS: usize = 10;

#[derive(Deserialize)]
struct Case {
    #[serde(rename = "crate")]
    tree: String,
    question: String,
    /// Empty if the question has no answer.
    files: Vec<String>,
}

#[derive(Default)]
struct Score {
    answerable: usize,
    first: usize,
    in_five: usize,
    wrongly_declined: usize,
    unanswerable: usize,
    declined: usize,
}

impl Score {
    fn add(&mut self, case: &Case, cited: &[String]) {
        let rank = cited.iter().position(|path| case.files.contains(path));
        if case.files.is_empty() {
            self.unanswerable += 1;
            self.declined += usize::from(cited.is_empty());
        } else {
            self.answerable += 1;
            self.first += usize::from(rank == Some(0));
            self.in_five += usize::from(rank.is_some_and(|rank| rank < 5));
            self.wrongly_declined += usize::from(cited.is_empty());
        }
    }

    fn print(&self, title: &str) {
        let share = |part, all| format!("{part}/{all} ({:.0}%)", 100.0 * part as f64 / all as f64);
        let [first, in_five, wrongly] = [self.first, self.in_five, self.wrongly_declined]
            .map(|part| share(part, self.answerable));
        let declined = share(self.declined, self.unanswerable);
        println!("| {title} | {first} | {in_five} | {wrongly} | {declined} |");
    }
}

struct Bench {
    home: tempfile::TempDir,
}

impl Bench {
    fn tower(&self, tree: &Path, action: &str) -> Command {
        let mut command = Command::new(TOWER);
        command.args(["router", action, "--target", "research"]).current_dir(tree);
        command.env_clear().env("HOME", self.home.path()).stderr(Stdio::null());
        command
    }

    /// The files that the answer cites, in its order.
    fn cited(&self, tree: &Path, question: &str) -> Vec<String> {
        let output = self.tower(tree, "route").args(["--json", question]).output().unwrap();
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        let lines = result["text"].as_str().unwrap().lines();
        let spans = lines.filter_map(|line| line.strip_prefix('`')?.strip_suffix('`'));
        let paths =
            spans.filter(|span| !span.starts_with('`')).filter_map(|span| span.split(':').next());
        let mut paths: Vec<_> = paths.map(String::from).collect();
        paths.dedup();
        paths
    }

    /// Prints the median over the questions. The three take turns, so a busy moment hits all alike.
    fn time(&self, title: &str, tree: &Path, cases: &[Case]) {
        let mut editor = Editor::connect(&mut self.tower(tree, "start"));
        let (_, mut setup) = editor.call("session/new", json!({"cwd": tree, "mcpServers": []}));
        editor.session = setup["sessionId"].take();
        let mut samples = [const { Vec::new() }; 3];
        for case in (0..ROUNDS).flat_map(|_| cases) {
            samples[0].push(milliseconds(|| run(&mut ripgrep(tree, &case.question))));
            samples[1].push(milliseconds(|| {
                editor.prompt(&case.question);
                editor.answer();
            }));
            samples[2].push(milliseconds(|| run(self.tower(tree, "route").arg(&case.question))));
        }
        let [rg, warm, whole] = samples.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        });
        let (warm_ratio, whole_ratio) = (warm / rg, whole / rg);
        println!(
            "| {title} | {rg:.1} | {warm:.1} ({warm_ratio:.1}x) | {whole:.1} ({whole_ratio:.1}x) |"
        );
    }
}

/// What a person would try: the question's three longest words, in any case.
fn ripgrep(tree: &Path, question: &str) -> Command {
    let mut words: Vec<_> = question.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    words.retain(|word| !word.is_empty());
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    words.truncate(3);
    let mut command = Command::new("rg");
    command.args(["--no-config", "-n", "-i", &words.join("|"), "."]).current_dir(tree);
    command
}

fn run(command: &mut Command) {
    let status = command.stdin(Stdio::null()).stdout(Stdio::null()).status().unwrap();
    let found_nothing = command.get_program() == "rg" && status.code() == Some(1);
    assert!(status.success() || found_nothing, "{command:?}: {status}");
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

/// Where cargo unpacks crates: a folder for each registry.
fn registries() -> Vec<PathBuf> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.unwrap_or_else(|| env::home_dir().unwrap().join(".cargo"));
    home.join("registry/src").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The set's questions, by the tree that they are about.
fn load(set: &str) -> BTreeMap<PathBuf, Vec<Case>> {
    let mut folders = registries();
    folders.extend(env::var_os("RESEARCH_TREES").iter().flat_map(env::split_paths));
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for line in std::fs::read_to_string(format!("tests/data/research-{set}.jsonl")).unwrap().lines()
    {
        let case: Case = serde_json::from_str(line).unwrap();
        by_name.entry(case.tree.clone()).or_default().push(case);
    }
    let located = by_name.into_iter().filter_map(|(name, cases)| {
        let tree = folders.iter().map(|folder| folder.join(&name)).find(|tree| tree.is_dir());
        if tree.is_none() {
            println!("Skipped {name}: it is not unpacked.");
        }
        Some((tree?, cases))
    });
    located.collect()
}

fn main() {
    let bench = Bench { home: tempfile::tempdir().unwrap() };
    let words: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    let picked = |all: [&'static str; 2]| {
        let named: Vec<_> =
            all.into_iter().filter(|own| words.iter().any(|word| word == own)).collect();
        if named.is_empty() { all.to_vec() } else { named }
    };
    let tables = picked(["score", "time"]);
    for set in picked(["tuning", "held-out"]) {
        let trees = load(set);
        if tables.contains(&"score") {
            println!("\n| {set} | First | In five | Wrongly declined | Unanswerable, declined |");
            let mut total = Score::default();
            for (tree, cases) in &trees {
                let mut score = Score::default();
                for case in cases {
                    let cited = bench.cited(tree, &case.question);
                    score.add(case, &cited);
                    total.add(case, &cited);
                }
                score.print(&cases[0].tree);
            }
            total.print("all");
        }
        if tables.contains(&"time") {
            println!("\n| {set}, ms | rg | In a session | Whole command |");
            for (tree, cases) in &trees {
                bench.time(&cases[0].tree, tree, cases);
            }
            let firsts = trees.into_values().filter_map(|cases| cases.into_iter().next());
            let firsts: Vec<_> = firsts.take(LARGE_TREE_QUESTIONS).collect();
            if !firsts.is_empty() {
                bench.time("every unpacked crate", &registries()[0], &firsts);
            }
        }
    }
}
