//! A session's counterpart in one agent. [`super::attach`] opens it and lets go of it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::from_client::Deferred;
use super::members::Tone;
use super::{ClientKey, ProcessKey, SessionKey};
use crate::acp::controls::{Controls, Dial, Setting};
use crate::acp::{AgentSessionId, MESSAGE_LIMIT, SessionId};
use crate::catalog::confine::Confinement;
use crate::catalog::{Agent, Level};

/// Limits on what may wait for one session's agent.
const WAITING_MESSAGES: usize = 1000;
const WAITING_BYTES: usize = 2 * MESSAGE_LIMIT;

/// `deadline` is for getting to `Ready`, and `call` is the request that the phase waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Detached,
    /// Waits for the process's handshake.
    Starting {
        process: ProcessKey,
        deadline: Instant,
    },
    Opening {
        process: ProcessKey,
        deadline: Instant,
        call: u64,
    },
    /// Asks the agent for a session that it had before. The replay is swallowed.
    Reattaching {
        process: ProcessKey,
        deadline: Instant,
        call: u64,
    },
    /// Sets mode, model and options.
    Adjusting {
        process: ProcessKey,
        deadline: Instant,
        call: Option<u64>,
    },
    Ready {
        process: ProcessKey,
    },
}

impl Phase {
    pub fn deadline(&mut self) -> Option<&mut Instant> {
        match self {
            Self::Detached | Self::Ready { .. } => None,
            Self::Starting { deadline, .. }
            | Self::Opening { deadline, .. }
            | Self::Reattaching { deadline, .. }
            | Self::Adjusting { deadline, .. } => Some(deadline),
        }
    }

    pub fn call(self) -> Option<u64> {
        match self {
            Self::Opening { call, .. } | Self::Reattaching { call, .. } => Some(call),
            Self::Adjusting { call, .. } => call,
            Self::Detached | Self::Starting { .. } | Self::Ready { .. } => None,
        }
    }
}

/// What an editor's user had set, which holds again after a script's prompt.
pub struct SetAside {
    pub level: Option<Level>,
    pub mode: Option<Setting>,
    pub controls: Controls,
}

pub struct Binding {
    pub session: SessionKey,
    pub agent: Arc<Agent>,
    pub phase: Phase,
    pub remote: Option<AgentSessionId>,
    /// Its MCP server shows this, to say who calls.
    pub ticket: String,
    /// Keeps its tool call, message and plan ids apart from those of earlier agents and runs.
    pub prefix: String,
    pub controls: Controls,
    /// The JSON of each slash command.
    pub commands: Vec<String>,
    /// What the user set, to be set again after a restart.
    pub chosen: Vec<Setting>,
    /// Those and the mode, as they were when it last left a process.
    pub kept: Vec<Setting>,
    pub to_restore: VecDeque<Setting>,
    /// The last turn up to which it knows the conversation.
    pub seen: u32,
    /// The notes that it has been given.
    pub recalled: BTreeSet<i64>,
    /// What the agent last gave as its session's cost so far.
    pub cost: f64,
    /// The process that it has left and that is still ending. Codex locks a session until then.
    pub left_behind: Option<ProcessKey>,
    /// The user has been told why it gets a new session.
    pub is_starting_afresh: bool,
    /// When its last turn ended well.
    pub answered: Option<Instant>,
    /// In its present turn.
    pub has_given_cost: bool,
    /// It shrinks when a handover turns out to be too much for the agent.
    pub handover_budget: usize,
    /// It opens a session only without the tower's MCP server.
    pub has_refused_tools: bool,
    pub wanted_model: Option<String>,
    /// Options for the next prompt alone, and the values that those of the last one have replaced.
    pub wanted_options: Vec<(String, String)>,
    pub replaced_options: Vec<Setting>,
    /// A plan mode that a script has set does not hold for the next one.
    pub leaves_plan: bool,
    pub plans_for_script: bool,
    /// The level that it must be brought down to before the next prompt.
    pub ceiling: Option<Level>,
    /// The user has chosen that level, so a stricter mode is left for it too.
    pub rises_to_ceiling: bool,
    /// The one that a fresh session of the agent is in.
    pub default_mode: Option<String>,
    /// It is started with the manifest's `ask` settings.
    pub asking: bool,
    /// These two are set while a script's permissions are in force.
    pub set_aside: Option<SetAside>,
    pub confinement: Option<Arc<Confinement>>,
    /// The project's instructions, until they have gone ahead of a prompt.
    pub instructions: Option<String>,
    /// It has had a prompt, so there is a conversation to lose.
    pub prompted: bool,
    /// Its last turn was cut off, so stragglers are dropped.
    pub is_muted: bool,
    /// Clients' messages that wait for `Ready`.
    pub deferred: Vec<Deferred>,
    /// For the user, at the start of the next turn.
    pub notes: Vec<(Tone, String)>,
    /// What the user has been told about its confinement, which is said only once.
    pub told: BTreeSet<String>,
    /// The terminals that it has not released, each with the JSON of its id.
    pub terminals: Vec<(ClientKey, SessionId, String)>,
}

impl Binding {
    pub fn new(session: SessionKey, agent: Arc<Agent>, controls: Controls) -> Self {
        Self {
            session,
            agent,
            phase: Phase::Detached,
            remote: None,
            ticket: String::new(),
            prefix: String::new(),
            default_mode: controls.current(Dial::Mode),
            controls,
            commands: Vec::new(),
            chosen: Vec::new(),
            kept: Vec::new(),
            to_restore: VecDeque::new(),
            seen: 0,
            recalled: BTreeSet::new(),
            cost: 0.0,
            has_given_cost: false,
            answered: None,
            left_behind: None,
            is_starting_afresh: false,
            handover_budget: super::journal::HANDOVER_BUDGET,
            has_refused_tools: false,
            wanted_model: None,
            wanted_options: Vec::new(),
            replaced_options: Vec::new(),
            leaves_plan: false,
            plans_for_script: false,
            ceiling: None,
            rises_to_ceiling: false,
            asking: false,
            set_aside: None,
            confinement: None,
            instructions: None,
            prompted: false,
            is_muted: false,
            deferred: Vec::new(),
            notes: Vec::new(),
            told: BTreeSet::new(),
            terminals: Vec::new(),
        }
    }

    pub fn process(&self) -> Option<ProcessKey> {
        match self.phase {
            Phase::Detached => None,
            Phase::Starting { process, .. }
            | Phase::Opening { process, .. }
            | Phase::Reattaching { process, .. }
            | Phase::Adjusting { process, .. }
            | Phase::Ready { process } => Some(process),
        }
    }

    /// Those that an editor's next prompt will run under, whatever a script has had set meanwhile.
    pub fn editors_controls(&self) -> &Controls {
        self.set_aside.as_ref().map_or(&self.controls, |aside| &aside.controls)
    }

    pub fn want_options(&mut self, options: &[(String, String)]) {
        self.to_restore.extend(self.replaced_options.drain(..));
        self.wanted_options = options.into();
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready { .. })
    }

    /// Its process and the agent's id for it.
    pub fn place(&self) -> (ProcessKey, AgentSessionId) {
        self.process().zip(self.remote.clone()).expect("an open binding has a process and an id")
    }

    /// The mode counts even when the agent itself moved to it, as on leaving a plan.
    pub fn settings_to_keep(&self) -> Vec<Setting> {
        let (all, mode) = match self.is_ready() && self.is_in_use() {
            true => (&self.chosen, self.controls.current(Dial::Mode).map(Setting::Mode)),
            false => (&self.kept, self.kept.iter().find(|own| own.is_mode()).cloned()),
        };
        let editors = self.set_aside.as_ref().and_then(|set_aside| set_aside.mode.clone());
        all.iter().filter(|own| !own.is_mode()).cloned().chain(editors.or(mode)).collect()
    }

    pub fn is_in_use(&self) -> bool {
        self.prompted || !self.chosen.is_empty()
    }

    pub fn level_of(&self, mode: Option<&str>) -> Option<Level> {
        let level = mode.and_then(|mode| self.agent.level(mode));
        if self.asking && !self.agent.manifest.ask.env.is_empty() {
            // A mode that the manifest does not list may have rules of its own.
            return if mode.is_some() {
                level.map(|level| level.min(Level::Ask))
            } else {
                Some(Level::Ask)
            };
        }
        level
    }

    /// The level that the user has been working under. A binding that was only warmed has none.
    pub fn level_in_force(&self) -> Option<Level> {
        let level = self.level().filter(|_| self.is_in_use());
        let editors = self.set_aside.as_ref().and_then(|set_aside| set_aside.level);
        let own = level.into_iter().chain(self.ceiling).min();
        editors
            .or(own.map(|level| if self.plans_for_script { level.max(Level::Ask) } else { level }))
    }
}

pub fn has_room<'a>(waiting: impl ExactSizeIterator<Item = &'a String>, next: &str) -> bool {
    waiting.len() < WAITING_MESSAGES
        && waiting.map(String::len).sum::<usize>() + next.len() <= WAITING_BYTES
}
