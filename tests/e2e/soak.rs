//! 200 sessions at once, while agents, holders and towers are killed, stalled and made noisy, and
//! other editors come and go.
//! `SOAK_TURNS` and `SOAK_SEED` choose a longer run. It reads `/proc`, so it is for Linux.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal};

use crate::support::*;

const TOWERS: usize = 4;
const SESSIONS: usize = 50;
const AGENTS: [&str; 3] = ["alpha", "beta", "gamma"];

#[derive(Default)]
struct Tally {
    /// By session, the prompts that ended with `end_turn`.
    answered: HashMap<String, Vec<String>>,
    counts: BTreeMap<&'static str, usize>,
    /// The resident KiB and the descriptors of its tower, at each tenth of the run.
    samples: Vec<[usize; 2]>,
}

impl Tally {
    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn sample(pid: u32) -> [usize; 2] {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
    [kib.unwrap(), std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()]
}

/// One tower's editor, which keeps a prompt open in each of its sessions. Its `Peer` fails on a
/// second answer, and on one that does not come.
struct Driver<'a> {
    world: &'a World,
    editor: Editor,
    random: fastrand::Rng,
    sessions: Vec<String>,
    /// By request id: the session and the text.
    open: HashMap<String, (String, String)>,
    sent: usize,
    tally: Tally,
}

impl Driver<'_> {
    fn prompt(&mut self, session: String) {
        let fault = match self.random.u32(..1000) {
            0..3 => "die",
            3 => "deaf",
            4..8 => "limit",
            8..30 => "hang",
            30..80 => "ask",
            80..130 => "noise",
            _ => "plain",
        };
        let mention = if self.random.u8(..5) == 0 {
            String::new()
        } else {
            format!("@{} ", AGENTS[self.random.usize(..3)])
        };
        self.sent += 1;
        let text = format!("change {session} {} {fault}", self.sent);
        let id = self.editor.prompt(&session, &(mention + &text));
        if (["hang", "deaf"].contains(&fault) && self.random.u8(..4) > 0)
            || self.random.u8(..100) == 0
        {
            self.editor.cancel(&session);
        }
        self.tally.count(fault);
        self.open.insert(id.to_string(), (session, text));
    }

    /// Returns the session whose turn has ended.
    fn take(&mut self, message: &Value) -> Option<String> {
        let params = &message["params"];
        let said = params["update"]["content"]["text"]
            .as_str()
            .or(params["toolCall"]["title"].as_str())
            .unwrap_or_default();
        assert!(
            said != "stray"
                && (!said.starts_with("change ")
                    || said.contains(params["sessionId"].as_str().unwrap())),
            "{message}"
        );
        if message["method"] == "session/request_permission" {
            self.editor
                .reply(message, json!({"outcome": {"outcome": "selected", "optionId": "yes"}}));
        }
        let (session, text) = message["method"]
            .is_null()
            .then(|| self.open.remove(&message["id"].to_string()).unwrap())?;
        self.tally.count(match message["result"]["stopReason"].as_str() {
            Some("end_turn") => "= answered",
            Some(_) => "= cancelled",
            None => "= failed",
        });
        if message["result"]["stopReason"] == "end_turn" {
            self.tally.answered.entry(session.clone()).or_default().push(text);
        }
        Some(session)
    }

    fn resume(&mut self, session: &str) {
        let answer = self.editor.call(
            "session/resume",
            json!({"sessionId": session, "cwd": self.world.project, "mcpServers": []}),
        );
        assert!(answer["result"].is_object(), "{answer}");
    }

    fn kill_and_restart(&mut self) {
        self.editor.tower.signal(Signal::KILL);
        self.editor.tower.child().wait().unwrap();
        // What it had answered counts, also if that is still in the pipe.
        let unread =
            std::iter::from_fn(|| self.editor.line().parse::<Value>().ok()).collect::<Vec<_>>();
        let last_words = std::mem::take(&mut self.editor.passed).into_iter().chain(unread);
        last_words
            .filter(|message| message["method"].is_null())
            .for_each(|message| drop(self.take(&message)));
        self.open.drain().for_each(|_| self.tally.count("= cut off by a kill"));
        self.tally.count("towers killed");
        self.editor = self.world.editor();
        self.sessions.clone().iter().for_each(|session| self.resume(session));
        self.sessions.clone().into_iter().for_each(|session| self.prompt(session));
    }

    fn run(mut self, turns: usize, is_killed: bool) -> Tally {
        self.sessions = (0..SESSIONS).map(|_| self.editor.session()).collect();
        self.sessions.clone().into_iter().for_each(|session| self.prompt(session));
        while !self.open.is_empty() {
            let message = self.editor.until(|_| true);
            let Some(session) = self.take(&message).filter(|_| self.sent < turns) else { continue };
            if self.sent >= (self.tally.samples.len() + 1) * turns / 10 {
                self.tally.samples.push(sample(self.editor.tower.child().id()));
            }
            match self.random.usize(..turns.min(2000)) {
                0..3 if is_killed => {
                    self.kill_and_restart();
                    continue;
                }
                3..5 => {
                    self.editor.tower.signal(Signal::STOP);
                    std::thread::park_timeout(std::time::Duration::from_millis(
                        self.random.u64(..300),
                    ));
                    self.editor.tower.signal(Signal::CONT);
                    self.tally.count("towers stalled");
                }
                5..25 => {
                    assert_eq!(
                        self.editor.call("session/close", json!({"sessionId": session}))["result"],
                        json!({})
                    );
                    self.resume(&session);
                }
                _ => {}
            }
            self.prompt(session);
        }
        self.editor.hang_up().exits(0);
        self.tally
    }
}

fn use_holders(world: &World, mut random: fastrand::Rng, is_over: &AtomicBool) -> Tally {
    let mut tally = Tally::default();
    while !is_over.load(Ordering::Relaxed) {
        let (name, fault) = (
            format!("named-{}", random.u8(..3)),
            ["plain", "plain", "noise", "die"][random.usize(..4)],
        );
        let text = format!("change {name} {} {fault}", random.u64(..));
        let running = world.route(&["--session", &name, "--target", "alpha", "--json", &text]);
        if random.u8(..8) == 0 {
            let status = world.json(&["status"]);
            let holder =
                status["towers"].as_array().unwrap().iter().find(|tower| tower["role"] == "holder");
            holder.and_then(|holder| Pid::from_raw(holder["pid"].as_i64()? as i32)).inspect(
                |pid| {
                    rustix::process::kill_process(*pid, Signal::KILL).ok();
                    tally.count("holders killed");
                },
            );
        }
        let outcome = running.finish();
        tally.count("prompts to holders");
        assert!(outcome.code == 0 || outcome.json()["error"].is_object(), "{outcome:?}");
        if outcome.code == 0 {
            tally.answered.entry(name).or_default().push(text);
        }
    }
    (0..3).for_each(|number| drop(world.run(&["session", "close", &format!("named-{number}")])));
    tally
}

/// Joins sessions wherever they are hosted, and leaves them again in each way.
fn visit(world: &World, mut random: fastrand::Rng, is_over: &AtomicBool) -> Tally {
    let mut tally = Tally::default();
    while !is_over.load(Ordering::Relaxed) {
        let (mut editor, status) = (world.editor(), world.json(&["status"]));
        let towers = status["towers"].as_array().unwrap().iter();
        let sessions: Vec<_> = towers
            .flat_map(|tower| tower["sessions"].as_array().unwrap())
            .map(|own| &own["id"])
            .collect();
        for session in random.choose_multiple(sessions, 4) {
            let load = editor.request(
                "session/load",
                json!({"sessionId": session, "cwd": world.project, "mcpServers": []}),
            );
            let past = editor.turn(&load);
            tally.count(if past.answer["result"].is_object() {
                "sessions joined"
            } else {
                "joins refused"
            });
            if random.bool() {
                editor.call("session/close", json!({"sessionId": session}));
            }
        }
        match random.bool() {
            true => editor.tower.signal(Signal::KILL),
            false => drop(editor.hang_up().exits(0)),
        }
    }
    tally
}

fn processes_of(world: &World) -> usize {
    let mark = format!("TOWER_HOME={}/", world.root.display());
    let environments = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read(entry.path().join("environ")).ok());
    environments.filter(|environment| String::from_utf8_lossy(environment).contains(&mark)).count()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn nothing_is_lost_doubled_misplaced_or_left() {
    let (world, turns, seed) =
        (&World::new(), setting("SOAK_TURNS", 2400), setting("SOAK_SEED", 1) as u64);
    world.config("stall_after = '3s'\ncancel_grace = '300ms'");
    AGENTS.iter().for_each(|name| world.chaos_agent(name));
    let is_over = &AtomicBool::new(false);
    let tallies: Vec<Tally> = std::thread::scope(|threads| {
        let drive = |number: usize| {
            let random = fastrand::Rng::with_seed(seed * 100 + number as u64);
            let driver = Driver {
                world,
                editor: world.editor(),
                random,
                sessions: Vec::new(),
                open: HashMap::new(),
                sent: 0,
                tally: Tally::default(),
            };
            threads.spawn(move || driver.run(turns / TOWERS, number > 0))
        };
        let drivers: Vec<_> = (0..TOWERS).map(drive).collect();
        let holders =
            threads.spawn(move || use_holders(world, fastrand::Rng::with_seed(seed), is_over));
        let visitor = threads.spawn(move || visit(world, fastrand::Rng::with_seed(seed), is_over));
        let drivers: Vec<_> = drivers.into_iter().map(|driver| driver.join()).collect();
        is_over.store(true, Ordering::Relaxed);
        drivers.into_iter().chain([visitor.join(), holders.join()]).map(Result::unwrap).collect()
    });
    eventually(|| processes_of(world) == 0);

    let mut counts = BTreeMap::<_, usize>::new();
    for tally in &tallies {
        tally.counts.iter().for_each(|(what, count)| *counts.entry(*what).or_default() += count);
        for (session, answered) in &tally.answered {
            let stored = world.json(&["session", "export", session])["transcript"].take();
            let ended =
                stored.as_array().unwrap().iter().filter(|turn| turn["stop_reason"] == "end_turn");
            let whole = ended.filter_map(|turn| {
                let prompt = turn["prompt"].as_str()?;
                let prompt = prompt
                    .strip_prefix('@')
                    .map_or(Some(prompt), |named| Some(named.split_once(' ')?.1))?;
                turn["text"].as_str()?.contains(prompt).then_some(prompt)
            });
            let whole: HashSet<_> = whole.collect();
            answered.iter().for_each(|text| assert!(whole.contains(&**text), "lost: {text}"));
        }
    }
    let samples = &tallies[0].samples;
    println!(
        "measured: {counts:?}; KiB and descriptors of the tower that is never killed: {samples:?}"
    );
    assert!(counts["= answered"] > turns / 3 && counts["sessions joined"] > 0);
    // A session keeps up to 64 KiB for a handover, and an agent's process takes five descriptors.
    let ([kib, descriptors], [early_kib, early_descriptors]) =
        (samples[samples.len() - 1], samples[2]);
    assert!(
        kib < early_kib + 64 * SESSIONS + 4096 && descriptors < early_descriptors + 60,
        "{samples:?}"
    );
}
