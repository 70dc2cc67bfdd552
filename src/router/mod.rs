//! The router: clients on one side, agents on the other, and sessions between them.
//!
//! Events come in through the `on_*` methods. Bytes go out through outboxes, and all else as
//! [`Effect`]s. `docs/architecture.md` has a glossary, and one prompt's way through here.
//!
//! Whoever removes a request from its table answers it, so each gets exactly one answer.

mod alarms;
mod attach;
mod binding;
mod catch_up;
mod choice;
mod clients;
mod closing;
pub mod commands;
mod confinement;
mod control;
mod dispatch;
mod evidence;
pub mod extension;
mod failover;
mod from_agent;
mod from_client;
pub mod jobs;
pub mod journal;
mod members;
mod memory;
mod modes;
mod offers;
mod opening;
mod picker;
mod process;
mod questions;
mod queue;
pub mod recall;
mod relay;
mod replies;
mod requests;
mod retries;
pub mod routing;
mod saving;
mod session;
mod settings;
mod sign_in;
mod silence;
#[cfg(test)]
mod simulation;
mod state;
mod stderr;
mod stored;
mod tools;
mod trailing;
mod turn;
mod turn_end;
mod updates;
mod usage;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::Instant;

use slotmap::{SlotMap, new_key_type};

use self::binding::Binding;
pub use self::choice::outline;
pub use self::clients::ClientKind;
use self::clients::Clients;
pub use self::control::Activity;
use self::jobs::Job;
use self::process::Process;
use self::relay::Relays;
use self::requests::OpenRequests;
use self::saving::Saving;
use self::session::Session;
pub use self::state::state_for_fork;
pub use self::tools::{Caller, TICKET, ToolServer};
use crate::acp::{Outbox, SessionId, UpdateReader};
use crate::base::audit;
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::presence::HostId;
use crate::catalog::confine::Confiner;
use crate::catalog::project::Project;
use crate::catalog::{Health, Profile, Registry};
use crate::process::Launch;

new_key_type! {
    /// A restarted agent gets a new key, so nothing from its old process can be mistaken for it.
    pub struct ProcessKey;
    pub struct ClientKey;
    /// A connection to another host, for one client's session there.
    pub struct RelayKey;
    struct SessionKey;
    struct BindingKey;
}

pub enum Effect {
    Start(ProcessKey, Box<Launch>),
    Stop(ProcessKey),
    Connect(RelayKey, HostId),
    Disconnect(RelayKey),
    /// Once its outbox is empty.
    Dismiss(ClientKey),
    /// An agent's profile as it was, and as it is.
    Remember(String, Box<[Profile; 2]>),
    /// The reply goes to [`Router::on_stored`].
    Store(Job),
    Audit(audit::Record),
    /// The user has allowed or denied the question that a tool asked.
    Decided(u64, bool),
    Closed(SessionId),
}

/// How long a host keeps a session that no client has open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifetime {
    /// Not at all. The host itself ends with the client that started it.
    Foreground,
    /// Until it is idle, so that a script's next prompt finds its agent warm.
    Named,
    /// The same, and an editor's turn goes on without that editor.
    Detached,
}

pub struct Router {
    config: Config,
    registry: Registry,
    /// The router reads this by itself, since it has to be as fresh as the prompt.
    project_of: fn(&Path) -> Result<Project>,
    lifetime: Lifetime,
    tool_server: Option<ToolServer>,
    /// For prompts that come with permissions. An editor decides by itself what agents may do.
    confiner: Option<Confiner>,
    reader: UpdateReader,
    clients: Clients,
    requests: OpenRequests,
    relays: Relays,
    saving: Saving,
    processes: SlotMap<ProcessKey, Process>,
    sessions: SlotMap<SessionKey, Session>,
    session_keys: HashMap<SessionId, SessionKey>,
    bindings: SlotMap<BindingKey, Binding>,
    /// Sessions that may be able to go on. They wait until the event at hand is fully applied.
    due: VecDeque<SessionKey>,
    /// Those with a member that is catching up.
    behind: Vec<SessionKey>,
    effects: VecDeque<Effect>,
    now: Instant,
    /// In Unix seconds. Unlike `now`, it runs on while the machine sleeps.
    unix_time: i64,
    alarm: Option<Instant>,
    serial: u64,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Serving,
    /// A host in the background has nothing left to do.
    Finished,
    Stopping,
}

impl Router {
    pub fn new(config: Config, registry: Registry, lifetime: Lifetime) -> Self {
        Self {
            config,
            registry,
            project_of: Project::load,
            lifetime,
            tool_server: None,
            confiner: None,
            reader: UpdateReader::default(),
            clients: Clients::default(),
            requests: OpenRequests::default(),
            relays: Relays::default(),
            saving: Saving::default(),
            processes: SlotMap::with_key(),
            sessions: SlotMap::with_key(),
            session_keys: HashMap::new(),
            bindings: SlotMap::with_key(),
            due: VecDeque::new(),
            behind: Vec::new(),
            effects: VecDeque::new(),
            now: Instant::now(),
            unix_time: 0,
            alarm: None,
            serial: 0,
            stage: Stage::Serving,
        }
    }

    pub fn set_time(&mut self, now: Instant, unix_time: i64) {
        (self.now, self.unix_time) = (now, unix_time);
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub fn client_outbox(&mut self, key: ClientKey) -> Option<&mut Outbox> {
        self.tell_how_far(key);
        self.clients.outbox(key)
    }

    pub fn agent_outbox(&mut self, key: ProcessKey) -> Option<&mut Outbox> {
        self.processes.get_mut(key).map(|process| &mut process.out)
    }

    /// With all that was learned about the agents.
    pub fn into_registry(self) -> Registry {
        self.registry
    }

    pub fn serves_a_script(&self) -> bool {
        self.clients.first().is_some_and(|about| !about.kind.shows_controls())
    }

    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished
    }

    /// Answers everything that is open, and stops every agent.
    pub fn shut_down(&mut self) {
        self.stage = Stage::Stopping;
        let error = Error::new(Kind::Cancelled, "the tower is stopping", "start it again");
        for key in self.sessions.keys().collect::<Vec<_>>() {
            self.end_work_for_guests(key);
            self.cancel_turns(key, None);
        }
        for key in self.processes.keys().collect::<Vec<_>>() {
            self.end_process(key, &error);
        }
        self.end_relays(|_| true, &error);
        self.withdraw(|_, _| true);
        self.settle();
        self.save(None);
    }

    fn settle(&mut self) {
        loop {
            if let Some((key, succeeded)) = self.clients.next_answered_setting() {
                self.setting_ended(key, succeeded);
            } else if let Some(key) = self.due.pop_front() {
                self.advance(key);
            } else {
                return;
            }
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn audit(&mut self, key: SessionKey, action: &str, target: &str, outcome: &str) {
        let session = &self.sessions[key];
        let actor = if session.sender.is_own { "headless" } else { "editor" };
        let record = audit::Record::new(actor, action, target, outcome);
        self.effects.push_back(Effect::Audit(audit::Record {
            session: Some(session.id.to_string()),
            ..record
        }));
    }

    fn learn_failure(&mut self, agent: &str, error: &Error) {
        if let Some(health) = Health::after(error, self.unix_time) {
            self.learn(agent, |profile| profile.health = Some(health));
        }
    }

    fn learn(&mut self, agent: &str, change: impl FnOnce(&mut Profile)) {
        if let Some(profile) = self.registry.learn(agent, change) {
            let shows = profile[0].rest != profile[1].rest || profile[0].quota != profile[1].quota;
            self.effects.push_back(Effect::Remember(agent.into(), profile.into()));
            // The pickers show both. A session may be in the middle of a step now.
            if shows {
                self.sessions
                    .values_mut()
                    .for_each(|session| session.controls_due = Some(self.now));
                self.wake_at(self.now);
            }
        }
    }
}
