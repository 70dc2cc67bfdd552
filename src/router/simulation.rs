//! A seeded editor and seeded agents that do anything in any order, on a clock of their own.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Core, Effect, ProcessKey, Role};
use crate::acp::{Frame, Outbox};
use crate::base::config::Config;
use crate::catalog::{Agent, Manifest, Registry, Source};
use crate::host::writer::{Job, Reply};
use crate::process::Ending;

const AGENTS: [&str; 3] = ["a", "b", "c"];

#[derive(Default)]
struct Played {
    /// The tower's requests that it has not answered.
    inbox: Vec<Value>,
    /// Its own questions that the tower has not answered.
    asked: HashSet<u64>,
    questions: u64,
    sessions: u64,
}

struct Simulation {
    core: Core,
    random: Rng,
    agents: BTreeMap<ProcessKey, Played>,
    sessions: Vec<String>,
    /// The editor's open requests, each with the session that it prompts.
    open: HashMap<u64, Option<String>>,
    requests: u64,
    questions: Vec<Value>,
    ends: HashMap<String, usize>,
    /// What the journal has been given and has not replied to.
    jobs: VecDeque<Job>,
    /// For each session, the turns in the store less those answered as done.
    saved: HashMap<String, usize>,
}

fn drain(outbox: &mut Outbox) -> Vec<Value> {
    let text = String::from_utf8(outbox.pending().to_vec()).unwrap();
    outbox.consume(text.len());
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn take_any(random: &mut Rng, items: &mut Vec<Value>) -> Option<Value> {
    (!items.is_empty()).then(|| items.remove(random.usize(..items.len())))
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
        let role = Role::Editor { target: None };
        let mut simulation = Self {
            core: Core::new(Config::default(), registry(&AGENTS, ""), role),
            random: Rng::with_seed(seed),
            agents: BTreeMap::new(),
            sessions: Vec::new(),
            open: HashMap::new(),
            requests: 0,
            questions: Vec::new(),
            ends: HashMap::new(),
            jobs: VecDeque::new(),
            saved: HashMap::new(),
        };
        simulation.request("initialize", json!({"protocolVersion": 1}));
        simulation
    }

    fn editor_says(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.core.on_editor(Frame::Line(message.to_string().as_bytes()));
    }

    fn agent_says(&mut self, key: ProcessKey, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.core.on_agent(key, Frame::Line(message.to_string().as_bytes()));
    }

    fn request(&mut self, method: &str, params: Value) {
        self.requests += 1;
        let session = params["sessionId"].as_str().filter(|_| method == "session/prompt");
        self.open.insert(self.requests, session.map(String::from));
        self.editor_says(json!({"id": self.requests, "method": method, "params": params}));
    }

    fn editor_acts(&mut self) {
        let session = self.random.choice(&self.sessions).cloned().unwrap_or_default();
        let agent = AGENTS[self.random.usize(..AGENTS.len())];
        // The text names its session, and agents say it back, so a stray chunk shows.
        let prompt = |address: &str| {
            let text = format!("{address}for<{session}>");
            json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
        };
        let option =
            |id: &str, value: &str| json!({"sessionId": session, "configId": id, "value": value});
        match self.random.u8(..24) {
            _ if self.sessions.is_empty() => self.request("session/new", json!({"cwd": "/"})),
            0 => self.request("session/new", json!({"cwd": "/"})),
            1 if self.random.bool() => {
                self.request("session/delete", json!({"sessionId": session}))
            }
            1 => self.request("session/close", json!({"sessionId": session})),
            2 => self.request("session/set_config_option", option("agent", agent)),
            3 => self.request("session/set_config_option", option("agent", "auto")),
            4 => self.request("session/set_config_option", option("mode", "plan")),
            5 => self.request("_extension", json!({"sessionId": session})),
            6 => self.request("authenticate", json!({"methodId": format!("{agent}:key")})),
            7 | 8 => self
                .editor_says(json!({"method": "session/cancel", "params": {"sessionId": session}})),
            9 => {
                let id = self.requests.saturating_sub(self.random.u64(..4));
                self.editor_says(
                    json!({"method": "$/cancel_request", "params": {"requestId": id}}),
                );
            }
            10..=12 => self.request("session/prompt", prompt(&format!("@{agent} "))),
            13..=18 => self.request("session/prompt", prompt("")),
            _ => self.answer_a_question(),
        }
    }

    fn answer_a_question(&mut self) {
        if let Some(question) = take_any(&mut self.random, &mut self.questions) {
            let result = json!({"asker": question["params"]["asker"]});
            self.editor_says(json!({"id": question["id"], "result": result}));
        }
    }

    fn agent_acts(&mut self, key: ProcessKey) {
        let roll = self.random.u8(..40);
        let played = self.agents.get_mut(&key).unwrap();
        if roll == 0 {
            return self.core.on_agent_ended(key, &Ending::Exited(1));
        }
        let Some(request) = take_any(&mut self.random, &mut played.inbox) else { return };
        let (id, session) = (&request["id"], &request["params"]["sessionId"]);
        let update = |update: Value| json!({"method": "session/update", "params": {"sessionId": session, "update": update}});
        let is_prompt = request["method"] == "session/prompt";
        let message = match roll {
            1 => json!({"id": id, "error": {"code": -32603, "message": "broke"}}),
            2 => json!({"id": id, "error": {"code": 429, "message": "limit"}}),
            3..=14 if is_prompt => {
                let content = request["params"]["prompt"].as_array().unwrap().last().unwrap();
                update(json!({"sessionUpdate": "agent_message_chunk", "content": content}))
            }
            15..=18 if is_prompt => {
                update(json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "t"}))
            }
            19..=23 if is_prompt => {
                played.questions += 1;
                played.asked.insert(played.questions);
                let params =
                    json!({"sessionId": session, "asker": format!("{key:?}/{}", played.questions)});
                json!({"id": played.questions, "method": "session/request_permission", "params": params})
            }
            _ => {
                played.sessions += 1;
                let modes =
                    [json!({"id": "default", "name": ""}), json!({"id": "plan", "name": ""})];
                json!({"id": id, "result": {
                    "protocolVersion": 1,
                    "agentCapabilities": {"loadSession": roll.is_multiple_of(2), "sessionCapabilities": {"close": {}}},
                    "authMethods": [{"id": "key", "name": "key"}],
                    "sessionId": played.sessions.to_string(),
                    "modes": {"currentModeId": "default", "availableModes": modes},
                    "stopReason": "end_turn",
                }})
            }
        };
        // One in forty is answered again later.
        if message.get("method").is_some() || roll == 39 {
            played.inbox.push(request.clone());
        }
        self.agent_says(key, message);
    }

    fn wait(&mut self, time: Duration) {
        let until = self.core.now + time;
        while let Some(alarm) = self.core.alarm().filter(|alarm| *alarm <= until) {
            self.core.set_time(alarm.max(self.core.now), self.core.unix_time);
            self.core.on_alarm();
            self.observe();
        }
        self.core.set_time(until, self.core.unix_time + time.as_secs() as i64);
    }

    /// Says whether there was a job.
    fn store_acts(&mut self) -> bool {
        let Some(job) = self.jobs.pop_front() else { return false };
        for save in if let Job::Save(saves) = job { saves } else { Vec::new() } {
            *self.saved.entry(save.id).or_default() +=
                save.entries.matches(r#"end {"stop_reason":"end_turn""#).count();
        }
        self.core.on_stored(Ok(Reply::Done));
        true
    }

    fn store_catches_up(&mut self) {
        self.observe();
        while self.store_acts() {
            self.observe();
        }
    }

    fn observe(&mut self) {
        self.core.save_if_due();
        while let Some(effect) = self.core.next_effect() {
            match effect {
                Effect::Start(key, _) => {
                    assert!(self.agents.insert(key, Played::default()).is_none())
                }
                Effect::Stop(key) => assert!(self.agents.remove(&key).is_some()),
                Effect::Store(job) => self.jobs.push_back(job),
                Effect::Decided(..)
                | Effect::Closed(_)
                | Effect::Remember(..)
                | Effect::Audit(_) => {}
            }
        }
        for (key, played) in &mut self.agents {
            for message in drain(self.core.agent_outbox(*key).unwrap()) {
                match (message["id"].as_u64(), message.get("method")) {
                    (Some(_), Some(_)) => played.inbox.push(message),
                    (Some(id), None) => {
                        assert!(played.asked.remove(&id), "answered twice: {message}");
                        let asker = &message["result"]["asker"];
                        assert!(asker.is_null() || *asker == format!("{key:?}/{id}"), "{message}");
                    }
                    _ => {}
                }
            }
        }
        for message in drain(self.core.editor_outbox()) {
            self.editor_hears(message);
        }
    }

    fn editor_hears(&mut self, message: Value) {
        let session = message["params"]["sessionId"].as_str();
        assert!(session.is_none_or(|id| self.sessions.iter().any(|own| own == id)), "{message}");
        let text = message["params"]["update"]["content"]["text"].as_str();
        if text.is_some_and(|text| text.contains("Going on with")) {
            *self.ends.entry("failover".into()).or_default() += 1;
        }
        if let Some((_, named)) = text.and_then(|text| text.rsplit_once("for<")) {
            assert_eq!(named.strip_suffix('>'), session, "a chunk in the wrong session");
        }
        match (message["id"].as_u64(), message.get("method")) {
            (Some(_), Some(_)) => self.questions.push(message),
            (Some(id), None) => {
                let prompted = self.open.remove(&id).expect("a request is answered once");
                if let Some(session) = prompted {
                    let end = message["result"]["stopReason"].as_str().unwrap_or("error");
                    if end == "end_turn" {
                        let saved = self.saved.entry(session).or_default();
                        *saved = saved
                            .checked_sub(1)
                            .expect("a turn is in the store before it is answered");
                    }
                    *self.ends.entry(end.into()).or_default() += 1;
                } else if message["result"]["configOptions"].is_array()
                    && message["result"].get("stopReason").is_none()
                {
                    self.sessions.extend(message["result"]["sessionId"].as_str().map(String::from));
                }
            }
            _ => {}
        }
    }

    fn step(&mut self) {
        let agent = self.random.choice(self.agents.keys()).copied();
        match (self.random.u8(..60), agent) {
            (0, _) => {
                let seconds = [1, 6, 100, 1000][self.random.usize(..4)];
                self.wait(Duration::from_secs(seconds));
            }
            (1, _) if self.random.u8(..3) == 0 => {
                let names = &AGENTS[self.random.usize(..4) / 3..];
                let argument = ["", "", "changed"][self.random.usize(..3)];
                self.core.reconfigure(Config::default(), registry(names, argument));
            }
            (2, Some(agent)) => self.core.on_agent_stderr(agent, b"429 Too Many Requests\n"),
            (50.., _) => drop(self.store_acts()),
            (15.., Some(agent)) => self.agent_acts(agent),
            _ => self.editor_acts(),
        }
        self.observe();
    }

    /// The editor cancels what it can, and the agents never speak again.
    fn wind_down(&mut self) {
        for _ in 0..3 {
            for id in self.open.keys().copied().collect::<std::collections::BTreeSet<_>>() {
                self.editor_says(
                    json!({"method": "$/cancel_request", "params": {"requestId": id}}),
                );
            }
            self.observe();
            while !self.questions.is_empty() {
                self.answer_a_question();
            }
            self.wait(Duration::from_secs(2000));
            self.store_catches_up();
        }
        self.observe();
    }
}

#[test]
fn every_request_gets_exactly_one_answer_in_its_own_session() {
    let seeds = std::env::var("SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let mut ends = HashMap::<String, usize>::new();
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        (0..400).for_each(|_| simulation.step());
        if seed % 2 == 0 {
            simulation.wind_down();
            assert!(simulation.agents.values().all(|played| played.asked.is_empty()));
        } else {
            simulation.core.shut_down();
            simulation.store_catches_up();
            assert!(simulation.agents.is_empty());
        }
        assert_eq!(simulation.open, HashMap::new());
        simulation.ends.drain().for_each(|(end, count)| *ends.entry(end).or_default() += count);
    }
    for end in ["end_turn", "cancelled", "error", "failover"] {
        assert!(ends[end] > seeds as usize / 4, "the walk is too narrow: {ends:?}");
    }
}
