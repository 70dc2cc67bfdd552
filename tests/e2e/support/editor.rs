//! A test's editor, connected to `tower router start`.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Outcome, Peer, Running, World};

pub struct Editor {
    peer: Peer,
    pub tower: Running,
    pub project: PathBuf,
    /// The answer to `initialize`.
    pub greeting: Value,
}

/// An answer, and the updates that came before it.
#[derive(Debug)]
pub struct Turn {
    pub answer: Value,
    pub updates: Vec<Value>,
}

impl Turn {
    pub fn of_kind(&self, kind: &str) -> Vec<&Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self) -> String {
        let chunks = self.of_kind("agent_message_chunk");
        chunks.iter().filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }

    pub fn notices(&self) -> String {
        self.of_kind("notice").iter().map(|notice| format!("{}\n", notice["title"])).collect()
    }

    #[track_caller]
    pub fn stop(&self) -> &str {
        self.answer["result"]["stopReason"].as_str().unwrap_or_else(|| panic!("{self:?}"))
    }

    #[track_caller]
    pub fn error(&self) -> &str {
        self.answer["error"]["message"].as_str().unwrap_or_else(|| panic!("{self:?}"))
    }
}

impl Editor {
    pub fn start(world: &World, args: &[&str]) -> Self {
        Self::of(world, &mut world.command(&[&["router", "start"], args].concat()))
    }

    pub fn of(world: &World, command: &mut std::process::Command) -> Self {
        let mut tower = Running::of(command.stdin(Stdio::piped()));
        let child = tower.child();
        let peer = Peer::new(child.stdout.take().unwrap(), child.stdin.take().unwrap());
        Self { peer, tower, project: world.project.clone(), greeting: Value::Null }
    }

    pub fn initialize(&mut self, capabilities: Value) {
        let params = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
        self.greeting = self.call("initialize", params)["result"].take();
    }

    /// The result of `session/new`, with `extra` among its params.
    pub fn setup(&mut self, mut extra: Value) -> Value {
        extra["cwd"] = json!(self.project);
        if extra["mcpServers"].is_null() {
            extra["mcpServers"] = json!([]);
        }
        self.call("session/new", extra)["result"].take()
    }

    pub fn session(&mut self) -> String {
        self.setup(json!({}))["sessionId"].as_str().unwrap().into()
    }

    pub fn prompt(&mut self, session: &str, text: &str) -> Value {
        let prompt = json!([{"type": "text", "text": text}]);
        self.request("session/prompt", json!({"sessionId": session, "prompt": prompt}))
    }

    pub fn cancel(&mut self, session: &str) {
        self.notify("session/cancel", json!({"sessionId": session}));
    }

    pub fn set(&mut self, session: &str, option: &str, value: &str) -> Value {
        let params = json!({"sessionId": session, "configId": option, "value": value});
        self.request("session/set_config_option", params)
    }

    #[track_caller]
    pub fn turn(&mut self, id: &Value) -> Turn {
        let answer = self.answer(id);
        let (updates, rest) =
            self.passed.drain(..).partition(|own| own["method"] == "session/update");
        self.passed = rest;
        let updates = updates.into_iter().map(|mut own: Value| own["params"]["update"].take());
        Turn { answer, updates: updates.collect() }
    }

    /// For agents that need no playing.
    #[track_caller]
    pub fn ask(&mut self, session: &str, text: &str) -> Turn {
        let id = self.prompt(session, text);
        self.turn(&id)
    }

    /// The params of the first update of a kind.
    #[track_caller]
    pub fn update(&mut self, kind: &str) -> Value {
        self.until(|message| message["params"]["update"]["sessionUpdate"] == kind)["params"].take()
    }

    pub fn hang_up(mut self) -> Outcome {
        self.peer.output = None;
        while self.peer.try_next().is_some() {}
        self.tower.finish()
    }
}

impl Deref for Editor {
    type Target = Peer;

    fn deref(&self) -> &Peer {
        &self.peer
    }
}

impl DerefMut for Editor {
    fn deref_mut(&mut self) -> &mut Peer {
        &mut self.peer
    }
}
