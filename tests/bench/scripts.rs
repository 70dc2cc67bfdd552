//! The tower between a script and an agent that answers at once.

use std::process::Command;

use crate::memory::PROPORTIONAL;
use crate::{Bench, is_wanted, milliseconds, print_row, row};

const IDLE_SESSIONS: usize = 100;

fn route(bench: &Bench, args: &[&str]) -> Command {
    bench.command(&bench.tower, &[&["router", "route", "--target", "instant"], args].concat())
}

pub fn run(bench: &Bench) {
    println!("\n| Headless | tower | acpx | baseline | tower to acpx |\n|---|---|---|---|---|");
    let peers = |ours: &[&str], acpx: &[&str]| {
        let baseline = bench.baseline.as_deref().map(|baseline| route(baseline, ours));
        [Some(route(bench, ours)), bench.acpx(acpx), baseline]
    };
    let once = |prompt: &str| peers(&[prompt], &["exec", prompt]);
    row("one prompt, ms", once("hello"), milliseconds);
    let settings = bench.root().join("config.toml");
    std::fs::write(&settings, "sandbox = 'off'").unwrap();
    row("one prompt with no sandbox, ms", once("hello"), milliseconds);
    std::fs::remove_file(settings).unwrap();
    row("an answer of 100,000 chunks, ms", once("flood 100000 20"), milliseconds);
    named_session(bench, peers);

    let title = "100 idle named sessions, MiB";
    if is_wanted(title) {
        let baseline = bench.baseline.as_deref().map_or(f64::NAN, idle_sessions);
        print_row(title, [idle_sessions(bench), f64::NAN, baseline]);
    }
}

fn named_session(bench: &Bench, peers: impl Fn(&[&str], &[&str]) -> [Option<Command>; 3]) {
    let title = "a prompt to a warm named session, ms";
    if !is_wanted(title) {
        return;
    }
    let named = || {
        let prompt = ["--session", "work", "hello"];
        peers(&prompt, &[&["--ttl", "10", "prompt"], &prompt[..]].concat())
    };
    let mut opening = bench.acpx(&["sessions", "new", "--name", "work"]);
    for first in opening.iter_mut().chain(named().iter_mut().flatten()) {
        milliseconds(first);
    }
    row(title, named(), milliseconds);
    for tower in bench.baseline.as_deref().into_iter().chain([bench]) {
        tower.json(&["session", "close", "work"]);
    }
    bench.acpx(&["sessions", "close", "work"]).map(|mut close| close.output());
}

fn idle_sessions(bench: &Bench) -> f64 {
    let names = || (0..IDLE_SESSIONS).map(|number| format!("idle-{number}"));
    for name in names() {
        milliseconds(&mut route(bench, &["--session", &name, "hello"]));
    }
    let status = bench.json(&["status"]);
    std::thread::sleep(std::time::Duration::from_secs(2));
    let hosts = status["towers"].as_array().unwrap();
    assert_eq!(hosts.len(), IDLE_SESSIONS);
    let size =
        |host: &serde_json::Value| PROPORTIONAL.of_family(host["pid"].as_u64().unwrap() as u32);
    let total = hosts.iter().map(size).sum();
    names().for_each(|name| drop(bench.json(&["session", "close", &name])));
    total
}
