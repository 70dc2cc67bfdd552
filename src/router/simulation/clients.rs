//! Editors and scripts that come, join, ask and leave in any order.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{AGENTS, Simulation, drain, marks, take_any};
use crate::acp::Frame;
use crate::router::{ClientKey, ClientKind};

#[derive(Default)]
pub struct PlayedClient {
    pub is_guest: bool,
    is_script: bool,
    questions: Vec<Value>,
    /// The chunks of each session that it has opened from the start, and has not closed.
    transcripts: BTreeMap<String, Vec<String>>,
    /// It has been told that a turn is not saved.
    is_warned: bool,
}

#[derive(Debug, PartialEq)]
pub struct Request {
    pub client: ClientKey,
    method: String,
    params: Value,
    is_from_script: bool,
    pub answer: Option<Value>,
}

impl Simulation {
    pub(super) fn connect(&mut self, is_guest: bool) {
        let is_script = is_guest && self.random.u8(..3) == 0;
        let key = self.router.add_client(
            if is_script { ClientKind::SCRIPT } else { ClientKind::Editor { target: None } },
            is_guest,
        );
        self.clients.insert(key, PlayedClient { is_guest, is_script, ..PlayedClient::default() });
        self.request(key, "initialize", json!({"protocolVersion": 1}));
    }

    fn says(&mut self, client: ClientKey, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.router.on_client(client, Frame::Line(message.to_string().as_bytes()));
    }

    fn request(&mut self, client: ClientKey, method: &str, params: Value) {
        let (message, is_from_script) = (
            json!({"id": self.requests.len(), "method": method, "params": params}),
            self.clients[&client].is_script,
        );
        self.requests.push(Request {
            client,
            method: method.into(),
            params,
            is_from_script,
            answer: None,
        });
        self.says(client, message);
    }

    pub(super) fn client_acts(&mut self) {
        let key = *self.random.choice(self.clients.keys()).unwrap();
        let (session, agent) = (
            self.random.choice(&self.sessions).cloned().unwrap_or_default(),
            AGENTS[self.random.usize(..AGENTS.len())],
        );
        let number = self.requests.len();
        let prompt = |address: &str| json!({"sessionId": session, "prompt": [{"type": "text", "text": format!("{address}for<{session}> request<{number}>")}]});
        let option =
            |id: &str, value: &str| json!({"sessionId": session, "configId": id, "value": value});
        let opening = json!({"sessionId": session, "cwd": "/"});
        let is_moving = self.is_moving(key, &session);
        let client = self.clients.get_mut(&key).unwrap();
        match self.random.u8(..48) {
            _ if self.sessions.is_empty() && !client.is_script => {
                self.request(key, "session/new", json!({"cwd": "/"}))
            }
            0 if !client.is_script => self.request(key, "session/new", json!({"cwd": "/"})),
            1 => {
                client.transcripts.remove(&session);
                let method =
                    if self.random.u8(..4) == 0 { "session/delete" } else { "session/close" };
                self.request(key, method, json!({"sessionId": session}));
            }
            2 if client.is_guest => {
                self.clients.remove(&key);
                self.router.on_client_left(key);
            }
            3 | 4 if client.is_script => self.request(key, "session/resume", opening),
            3..=24 if !client.transcripts.contains_key(&session) && !is_moving => {
                client.transcripts.insert(session.clone(), Vec::new());
                self.request(key, "session/load", opening);
            }
            5 => self.request(key, "session/set_config_option", option("agent", agent)),
            6 => self.request(key, "session/set_config_option", option("agent", "auto")),
            7 | 8 if !client.is_script => self.request(
                key,
                "session/set_mode",
                json!({"sessionId": session, "modeId": "plan"}),
            ),
            9 => self.request(key, "_extension", json!({"sessionId": session})),
            10 => self.request(key, "authenticate", json!({"methodId": format!("{agent}:key")})),
            11 | 12 => self
                .says(key, json!({"method": "session/cancel", "params": {"sessionId": session}})),
            13 => {
                let id = number.saturating_sub(self.random.usize(..4));
                self.says(key, json!({"method": "$/cancel_request", "params": {"requestId": id}}));
            }
            14..=18 => self.request(key, "session/prompt", prompt(&format!("@{agent} "))),
            19..=32 => self.request(key, "session/prompt", prompt("")),
            _ => self.answer_a_question(key),
        }
    }

    fn is_moving(&self, key: ClientKey, session: &str) -> bool {
        let mut open = self.requests.iter().filter(|request| {
            request.client == key
                && request.answer.is_none()
                && request.params["sessionId"] == session
        });
        open.any(|own| ["session/load", "session/close", "session/delete"].contains(&&*own.method))
    }

    fn answer_a_question(&mut self, key: ClientKey) {
        if let Some(question) =
            take_any(&mut self.random, &mut self.clients.get_mut(&key).unwrap().questions)
        {
            let outcome = if self.random.u8(..4) == 0 {
                json!({"outcome": "cancelled"})
            } else {
                json!({"outcome": "selected", "optionId": "yes"})
            };
            self.says(key, json!({"id": question["id"], "result": {"outcome": outcome, "asker": question["params"]["asker"]}}));
        }
    }

    pub(super) fn cancel_everything(&mut self) {
        for id in 0..self.requests.len() {
            if let Request { client, answer: None, .. } = self.requests[id]
                && self.clients.contains_key(&client)
            {
                self.says(
                    client,
                    json!({"method": "$/cancel_request", "params": {"requestId": id}}),
                );
            }
        }
        self.observe();
        while let Some(key) =
            self.clients.iter().find(|(_, own)| !own.questions.is_empty()).map(|(key, _)| *key)
        {
            self.answer_a_question(key);
        }
    }

    pub(super) fn client_reads(&mut self, key: ClientKey) {
        for message in drain(self.router.client_outbox(key).unwrap()) {
            let session = message["params"]["sessionId"].as_str();
            assert!(
                session.is_none_or(|id| self.sessions.iter().any(|session| session == id)),
                "{message}"
            );
            let text = message["params"]["update"]["content"]["text"].as_str().unwrap_or_default();
            assert!(
                marks(text, "for").iter().all(|own| Some(*own) == session),
                "a chunk in the wrong session"
            );
            if text.contains("Going on with") {
                self.count("failover");
            }
            let client = self.clients.get_mut(&key).unwrap();
            client.is_warned |=
                text.contains("is not saved") || message["method"] == "_tower/unsaved";
            if let Some(transcript) =
                session.and_then(|session| client.transcripts.get_mut(session))
            {
                transcript.extend(marks(text, "chunk").into_iter().map(String::from));
            }
            match (message["id"].as_u64(), message["method"].as_str()) {
                (Some(_), Some(_)) => client.questions.push(message),
                (Some(id), None) => self.take_answer(id as usize, message),
                (None, Some("$/cancel_request")) => self.count("withdrawn"),
                _ => {}
            }
        }
    }

    fn take_answer(&mut self, id: usize, message: Value) {
        let request = &mut self.requests[id];
        assert_eq!(request.answer.replace(message.clone()), None, "a request is answered once");
        let (client, result) = (self.clients.get_mut(&request.client).unwrap(), &message["result"]);
        let session = request.params["sessionId"]
            .as_str()
            .or(result["sessionId"].as_str())
            .unwrap_or_default()
            .to_owned();
        match &*request.method {
            "session/new" if result.is_object() => {
                client.transcripts.insert(session.clone(), Vec::new());
                self.sessions.push(session);
            }
            "session/load" if result.is_null() => drop(client.transcripts.remove(&session)),
            // A delete that was refused leaves it a member, with a transcript that it no longer keeps.
            "session/delete" if result.is_null() => {
                let client = request.client;
                self.request(client, "session/close", json!({"sessionId": session}));
            }
            "session/prompt" => {
                let (end, is_warned) = (
                    result["stopReason"].as_str().unwrap_or("error"),
                    std::mem::take(&mut client.is_warned),
                );
                if end == "end_turn" {
                    let kept = self.store.sessions.get_mut(&session).unwrap();
                    kept.unanswered = kept
                        .unanswered
                        .checked_sub(1)
                        .expect("a turn is in the store before it is answered");
                    // One that is still loading the session gets no notices.
                    let (key, is_open) =
                        (request.client, client.transcripts.contains_key(&session));
                    let is_member = is_open && !self.is_moving(key, &session);
                    assert!(
                        is_warned || !is_member || !self.store.has_just_failed,
                        "it is not saved, and nobody said so"
                    );
                }
                self.count(end);
                self.count(if is_warned { "unsaved" } else { "saved" });
            }
            _ => {}
        }
    }

    /// The prompt with this id has reached an agent.
    pub(super) fn check_mode(&mut self, prompt: usize, is_planning: bool) {
        let (earlier, Request { params, is_from_script, .. }) =
            (&self.requests[..prompt], &self.requests[prompt]);
        let has_set_plan = |request: &Request| {
            request.method == "session/set_mode"
                && request.params["sessionId"] == params["sessionId"]
                && request.answer.as_ref().is_some_and(|answer| answer.get("result").is_some())
        };
        if !is_from_script && earlier.iter().any(has_set_plan) {
            assert!(is_planning, "prompt {prompt} runs in a wider mode than was set before it");
            self.count("planned");
        }
    }

    pub(super) fn check_transcripts(&mut self) {
        let mut compared = 0;
        for client in self.clients.values().filter(|client| !client.is_script) {
            for (session, seen) in &client.transcripts {
                let stored = self.store.sessions[session].batches.concat();
                assert_eq!(*seen, marks(&stored, "chunk"), "a gap or a repeat in {session}");
                compared += usize::from(client.is_guest && !seen.is_empty());
            }
        }
        (0..compared).for_each(|_| self.count("others' text"));
    }
}
