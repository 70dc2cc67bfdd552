//! Seeded clients, agents and a store that do anything in any order, on a clock of their own.
//!
//! Whatever they do, each request gets one answer, each member gets a session's text once and in
//! order, a turn is saved or said not to be, and no prompt runs in a wider mode than was set before it.

mod agents;
mod clients;
mod store;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use self::agents::PlayedAgent;
use self::clients::{PlayedClient, Request};
use self::store::PlayedStore;
use super::{ClientKey, Effect, Lifetime, ProcessKey, Router};
use crate::acp::Outbox;
use crate::base::config::Config;
use crate::catalog::{Agent, Manifest, Registry, Source};

const AGENTS: [&str; 3] = ["a", "b", "c"];

struct Simulation {
    router: Router,
    random: Rng,
    agents: BTreeMap<ProcessKey, PlayedAgent>,
    clients: BTreeMap<ClientKey, PlayedClient>,
    store: PlayedStore,
    sessions: Vec<String>,
    /// Every client's, by their ids.
    requests: Vec<Request>,
    chunks: u64,
    /// How often each thing of interest has happened.
    counts: HashMap<String, usize>,
}

fn drain(outbox: &mut Outbox) -> Vec<Value> {
    let text = String::from_utf8(outbox.pending().to_vec()).unwrap();
    outbox.consume(text.len());
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn take_any(random: &mut Rng, items: &mut Vec<Value>) -> Option<Value> {
    (!items.is_empty()).then(|| items.remove(random.usize(..items.len())))
}

/// What stands in each `NAME<…>` of the text.
fn marks<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    text.split(&format!("{name}<")).skip(1).filter_map(|own| Some(own.split_once('>')?.0)).collect()
}

fn registry(names: &[&str], argument: &str) -> Registry {
    let manifest =
        Manifest { command: "/bin/sh".into(), args: vec![argument.into()], ..Manifest::default() };
    let agent =
        |name: &&str| Agent::new(name, Source::Registered, manifest.clone(), &Default::default());
    Registry::of(names.iter().map(agent).collect())
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let lifetime =
            if seed.is_multiple_of(3) { Lifetime::Detached } else { Lifetime::Foreground };
        let mut simulation = Self {
            router: Router::new(Config::default(), registry(&AGENTS, ""), lifetime),
            random: Rng::with_seed(seed),
            agents: BTreeMap::new(),
            clients: BTreeMap::new(),
            store: PlayedStore::default(),
            sessions: Vec::new(),
            requests: Vec::new(),
            chunks: 0,
            counts: HashMap::new(),
        };
        simulation.connect(false);
        simulation
    }

    fn count(&mut self, what: &str) {
        *self.counts.entry(what.into()).or_default() += 1;
    }

    fn wait(&mut self, time: Duration) {
        let until = self.router.now + time;
        while let Some(alarm) = self.router.alarm().filter(|alarm| *alarm <= until) {
            self.router.set_time(alarm.max(self.router.now), self.router.unix_time);
            self.router.on_alarm();
            self.observe();
        }
        self.router.set_time(until, self.router.unix_time + time.as_secs() as i64);
    }

    fn observe(&mut self) {
        self.router.save_if_due();
        self.clients
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|key| self.client_reads(key));
        self.router.on_sent();
        while let Some(effect) = self.router.next_effect() {
            match effect {
                Effect::Start(key, _) => {
                    assert!(self.agents.insert(key, PlayedAgent::default()).is_none())
                }
                Effect::Stop(key) => {
                    assert!(self.agents.remove(&key).is_some());
                    self.router.on_agent_stopped(key);
                }
                Effect::Store(job) => self.store.jobs.push_back(job),
                _ => {}
            }
        }
        self.agents
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|key| self.agent_reads(key));
    }

    fn step(&mut self) {
        let agent = self.random.choice(self.agents.keys()).copied();
        match (self.random.u8(..64), agent) {
            (0, _) => {
                let seconds = [1, 6, 100, 1000][self.random.usize(..4)];
                self.wait(Duration::from_secs(seconds));
            }
            (1, _) if self.random.u8(..3) == 0 => {
                let names = &AGENTS[self.random.usize(..4) / 3..];
                let argument = ["", "", "changed"][self.random.usize(..3)];
                self.router.reconfigure(Config::default(), registry(names, argument));
            }
            (2, Some(agent)) => self.router.on_agent_stderr(agent, b"429 Too Many Requests\n"),
            (3, _) => self.store.is_failing = self.random.u8(..5) == 0,
            (4, _) if self.clients.len() < 4 => self.connect(true),
            (48.., _) => drop(self.store_acts()),
            (17.., Some(agent)) => self.agent_acts(agent),
            _ => self.client_acts(),
        }
        self.observe();
    }

    /// The clients cancel what they can, and the agents never speak again.
    fn wind_down(&mut self) {
        self.store.is_failing = false;
        for _ in 0..40 {
            self.store_catches_up();
            self.cancel_everything();
            self.wait(Duration::from_secs(2000));
        }
        self.store_catches_up();
    }
}

#[test]
fn the_routers_rules_hold_whatever_clients_agents_and_the_store_do() {
    let seeds = std::env::var("SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    let mut counts = HashMap::<String, usize>::new();
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        (0..600).for_each(|_| simulation.step());
        if seed % 2 == 0 {
            simulation.wind_down();
            assert!(simulation.agents.values().all(|agent| agent.asked.is_empty()));
            simulation.check_transcripts();
        } else {
            // A guest's waiting prompt gets no answer from a host that stops.
            let guests: Vec<_> = simulation
                .clients
                .iter()
                .filter(|(_, own)| own.is_guest)
                .map(|(key, _)| *key)
                .collect();
            simulation.router.shut_down();
            simulation.store_catches_up();
            simulation.clients.retain(|key, _| !guests.contains(key));
            assert!(simulation.agents.is_empty());
        }
        let is_owed = |request: &&Request| {
            request.answer.is_none() && simulation.clients.contains_key(&request.client)
        };
        assert_eq!(simulation.requests.iter().find(is_owed), None);
        simulation
            .counts
            .drain()
            .for_each(|(what, count)| *counts.entry(what).or_default() += count);
    }
    for what in [
        "end_turn",
        "cancelled",
        "error",
        "failover",
        "unsaved",
        "planned",
        "others' text",
        "withdrawn",
    ] {
        assert!(
            counts.get(what).is_some_and(|own| *own > seeds as usize / 8),
            "the walk is too narrow: {counts:?}"
        );
    }
}
