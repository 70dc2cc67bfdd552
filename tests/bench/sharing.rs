//! Several editors on one session, beside hydra-acp when that is on `PATH`.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::editor::Editor;
use crate::memory::{Measure, PEAK, PROPORTIONAL};
use crate::relay::{one_turn, small_chunks, warm};
use crate::{Bench, ROUNDS, median, print_row, row};

/// A daemon that listens on a port of its own, and asks no other host for anything.
struct Hydra<'a> {
    bench: &'a Bench,
    program: PathBuf,
    home: tempfile::TempDir,
}

impl<'a> Hydra<'a> {
    fn start(bench: &'a Bench) -> Option<Self> {
        let program = which::which("hydra-acp").ok()?;
        let hydra = Self { bench, program, home: tempfile::tempdir().unwrap() };
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let agent = shell_words::split(&bench.agent).unwrap();
        let settings = json!({
            "daemon": {"port": port},
            "registry": {"url": format!("http://127.0.0.1:{port}/none"), "pinned": true},
            "agents": {"instant": {"command": agent[0], "args": agent[1..]}},
            "defaultAgent": "instant",
        });
        std::fs::write(hydra.home.path().join("config.json"), settings.to_string()).unwrap();
        for args in [&["init"][..], &["daemon", "start"]] {
            assert!(hydra.command(args).output().unwrap().status.success(), "hydra-acp {args:?}");
        }
        Some(hydra)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bench.command(&self.program, args);
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HYDRA_ACP_HOME", self.home.path()).env("NO_UPDATE_NOTIFIER", "1");
        command
    }

    fn daemons_memory(&self, measure: Measure) -> f64 {
        let record = std::fs::read_to_string(self.home.path().join("daemon.pid")).unwrap();
        let pid = record.parse::<serde_json::Value>().unwrap()["pid"].as_u64().unwrap();
        measure.of_family(pid as u32)
    }
}

impl Drop for Hydra<'_> {
    fn drop(&mut self) {
        self.command(&["daemon", "stop"]).output().ok();
    }
}

/// One session's editors. Each further one joins by a method.
fn editors(start: impl Fn() -> Command, joins: &[&str]) -> (Editor, Vec<Editor>) {
    let first = warm(&mut start());
    let join = |method: &&str| Editor::connect(&mut start()).follow(method, &first.session);
    let others = joins.iter().map(join).collect();
    (first, others)
}

/// The first editor's turn and chunks, and the memory of all.
fn measure((mut first, others): (Editor, Vec<Editor>)) -> [f64; 4] {
    let (turn, chunks) = (one_turn(&mut first, 300), small_chunks(&mut first));
    let memory = |measure: Measure| {
        others.iter().chain([&first]).map(|editor| measure.of_family(editor.pid())).sum()
    };
    [turn, chunks, memory(PEAK), memory(PROPORTIONAL)]
}

pub fn run(bench: &Bench) {
    // Apart from hydra-acp, whose end keeps the machine busy for a while.
    second_client(bench);
    three_clients(bench);
}

fn second_client(bench: &Bench) {
    println!("\n| The first client's | beside a second | alone | ratio |\n|---|---|---|---|");
    let joins = || [Some(&["session/load"][..]), Some(&[])];
    row("turn, µs", joins(), |joins| {
        let (mut first, _others) = editors(|| bench.relay(), joins);
        one_turn(&mut first, 2000)
    });
    row("small chunks, thousands a second", joins(), |joins| {
        let (mut first, _others) = editors(|| bench.relay(), joins);
        median((0..9).map(|_| small_chunks(&mut first)).collect())
    });
}

fn three_clients(bench: &Bench) {
    println!("\n| Three clients | tower | hydra-acp | tower to hydra-acp |\n|---|---|---|---|");
    let of_hydra = |hydra: Hydra<'_>| {
        let [turn, chunks, peak, shared] =
            measure(editors(|| hydra.command(&["launch", "instant"]), &["session/attach"; 2]));
        [
            turn,
            chunks,
            peak + hydra.daemons_memory(PEAK),
            shared + hydra.daemons_memory(PROPORTIONAL),
        ]
    };
    let round = |_| {
        let ours = measure(editors(|| bench.relay(), &["session/load"; 2]));
        [ours, Hydra::start(bench).map_or([f64::NAN; 4], of_hydra)]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let titles = [
        "one turn, µs",
        "small chunks, thousands a second",
        "sum of each process's peak memory, MiB",
        "memory afterwards (PSS), MiB",
    ];
    for (at, title) in titles.into_iter().enumerate() {
        let of_peer = |peer: usize| median(rounds.iter().map(|round| round[peer][at]).collect());
        print_row(title, [0, 1].map(of_peer));
    }
}
