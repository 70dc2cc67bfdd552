//! The one owner of sessions, turns, request tables and id maps. Events come in through the
//! `on_*` methods; bytes go out through outboxes, and the rest as [`Effect`]s. It does no I/O.
//!
//! A *session* is the editor's conversation. A *binding* is its counterpart in one agent, and
//! outlives that agent's *process*. A *turn* is one prompt on its way to an answer.
//!
//! Whoever removes a request from its table answers it, so each gets exactly one answer.

mod alarms;
mod attach;
mod binding;
mod choice;
mod confinement;
mod dispatch;
mod editor;
mod evidence;
pub mod extension;
mod failover;
mod from_agent;
mod from_editor;
pub mod journal;
mod memory;
mod picker;
mod process;
mod questions;
pub mod recall;
mod record;
mod replies;
pub mod routing;
mod session;
mod settings;
mod sign_in;
mod silence;
#[cfg(test)]
mod simulation;
mod state;
mod status;
mod stderr;
mod stored;
mod tools;
mod turn;
mod updates;
mod verdict;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::Instant;

use slotmap::{SlotMap, new_key_type};

use self::binding::Binding;
pub use self::choice::outline;
use self::editor::Editor;
use self::process::Process;
use self::record::Ledger;
use self::session::Session;
pub use self::status::Status;
pub use self::tools::{Caller, TICKET, ToolServer};
use crate::acp::Outbox;
use crate::base::audit;
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::catalog::confine::Confiner;
use crate::catalog::project::Project;
use crate::catalog::{Health, Profile, Registry};
use crate::host::writer::Job;
use crate::process::Launch;

new_key_type! {
    /// A restarted agent gets a new key, so nothing from its old process can be mistaken for it.
    pub struct ProcessKey;
    struct SessionKey;
    struct BindingKey;
}

pub enum Effect {
    Start(ProcessKey, Box<Launch>),
    Stop(ProcessKey),
    /// An agent's profile as it was, and as it is.
    Remember(String, Box<[Profile; 2]>),
    /// The reply goes to [`Core::on_stored`].
    Store(Job),
    Audit(audit::Record),
    /// The user has allowed or denied the question that a tool asked.
    Decided(u64, bool),
    /// The session of this id.
    Closed(String),
}

/// Who is on the editor's side.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// `target` is the agent that new sessions start with.
    Editor { target: Option<String> },
    /// The tower's own client, which speaks the [`extension`].
    Headless,
}

impl Role {
    fn name(&self) -> &'static str {
        if *self == Self::Headless { "headless" } else { "editor" }
    }
}

pub struct Core {
    config: Config,
    registry: Registry,
    /// The one read that the core asks for directly, since it has to be as fresh as the prompt.
    project_of: fn(&Path) -> Result<Project>,
    role: Role,
    tool_server: Option<ToolServer>,
    /// For prompts that come with permissions. An editor decides by itself what agents may do.
    confiner: Option<Confiner>,
    editor: Editor,
    ledger: Ledger,
    processes: SlotMap<ProcessKey, Process>,
    sessions: SlotMap<SessionKey, Session>,
    session_keys: HashMap<String, SessionKey>,
    bindings: SlotMap<BindingKey, Binding>,
    /// Sessions that may be able to go on. They wait until the event at hand is fully applied.
    due: VecDeque<SessionKey>,
    effects: VecDeque<Effect>,
    now: Instant,
    /// In Unix seconds. Unlike `now`, it runs on while the machine sleeps.
    unix_time: i64,
    alarm: Option<Instant>,
    serial: u64,
    is_stopping: bool,
}

impl Core {
    pub fn new(config: Config, registry: Registry, role: Role) -> Self {
        Self {
            config,
            registry,
            project_of: Project::load,
            role,
            tool_server: None,
            confiner: None,
            editor: Editor::default(),
            ledger: Ledger::default(),
            processes: SlotMap::with_key(),
            sessions: SlotMap::with_key(),
            session_keys: HashMap::new(),
            bindings: SlotMap::with_key(),
            due: VecDeque::new(),
            effects: VecDeque::new(),
            now: Instant::now(),
            unix_time: 0,
            alarm: None,
            serial: 0,
            is_stopping: false,
        }
    }

    pub fn set_time(&mut self, now: Instant, unix_time: i64) {
        (self.now, self.unix_time) = (now, unix_time);
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub fn editor_outbox(&mut self) -> &mut Outbox {
        &mut self.editor.out
    }

    pub fn agent_outbox(&mut self, key: ProcessKey) -> Option<&mut Outbox> {
        self.processes.get_mut(key).map(|process| &mut process.out)
    }

    /// With all that was learned about the agents.
    pub fn into_registry(self) -> Registry {
        self.registry
    }

    /// Answers everything that is open, and stops every agent.
    pub fn shut_down(&mut self) {
        self.is_stopping = true;
        for key in self.sessions.keys().collect::<Vec<_>>() {
            self.cancel_turns(key);
        }
        let error = Error::new(Kind::Cancelled, "the tower is stopping", "start it again");
        for key in self.processes.keys().collect::<Vec<_>>() {
            self.end_process(key, &error);
        }
        self.settle();
        self.save(None);
    }

    fn settle(&mut self) {
        while let Some(key) = self.due.pop_front() {
            self.advance(key);
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn audit(&mut self, key: SessionKey, action: &str, target: &str, outcome: &str) {
        let record = audit::Record::new(self.role.name(), action, target, outcome);
        let session = Some(self.sessions[key].id.trim_matches('"').into());
        self.effects.push_back(Effect::Audit(audit::Record { session, ..record }));
    }

    fn learn_failure(&mut self, agent: &str, error: &Error) {
        if let Some(health) = Health::after(error, self.unix_time) {
            self.learn(agent, |profile| profile.health = Some(health));
        }
    }

    fn learn(&mut self, agent: &str, change: impl FnOnce(&mut Profile)) {
        if let Some(profile) = self.registry.learn(agent, change) {
            self.effects.push_back(Effect::Remember(agent.into(), profile.into()));
        }
    }
}
