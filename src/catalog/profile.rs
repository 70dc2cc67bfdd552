//! What an agent said about itself the last time it ran, so that the tower can answer for it
//! before it has started.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Agent;
use crate::acp::controls::Controls;
use crate::base::error::{Error, Kind};
use crate::base::files;
use crate::base::home::Home;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    fingerprint: u64,
    /// `None` before its first handshake.
    pub auth_methods: Option<Vec<Value>>,
    /// The options and modes of a fresh session.
    pub controls: Option<Controls>,
    /// Prompt content beyond text.
    pub accepts: Option<Vec<String>>,
    pub health: Option<Health>,
    pub rest: Option<Rest>,
    pub quota: Vec<Quota>,
    /// A chunk of its has come just behind the end of a turn.
    pub trails: bool,
    pub is_the_tower: bool,
    /// The name in its handshake, where only that shows its brand.
    pub identity: Option<String>,
}

/// One of an agent's limits, as it last reported it. Times are in Unix seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub window: String,
    pub used_percent: f64,
    pub resets_at: Option<i64>,
    pub seen: i64,
    /// It is not just that of one model, or of extra credit.
    pub is_main: bool,
}

impl Quota {
    /// One that names no end is believed for an hour.
    pub fn is_current(&self, now: i64) -> bool {
        now < self.resets_at.unwrap_or(self.seen + 3600)
    }

    pub fn is_all_but_spent(&self) -> bool {
        self.is_main && self.used_percent >= 95.0
    }
}

/// An agent that failed in a turn is passed over for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    /// In Unix seconds.
    pub until: i64,
    /// In a row.
    failures: u32,
    cause: Error,
}

impl Rest {
    /// Until its limit ends, if it said when; otherwise twice as long as the last time.
    pub fn after(cause: &Error, earlier: Option<&Self>, now: i64) -> Self {
        // Turns that fail together are one failure.
        let failures =
            earlier.map_or(1, |earlier| earlier.failures + u32::from(earlier.until <= now));
        let (first, longest) = match cause.kind {
            Kind::Quota => (900, 4 * 3600),
            Kind::RateLimit | Kind::Overloaded | Kind::SignIn => (60, 1800),
            _ => (30, 1800),
        };
        let backoff = now + longest.min(first << (failures - 1).min(10));
        let until =
            cause.resets_at.unwrap_or(backoff.max(earlier.map_or(0, |earlier| earlier.until)));
        Self { until, failures, cause: cause.clone() }
    }

    pub fn is_for_a_limit(&self) -> bool {
        self.cause.kind.is_limit()
    }

    pub fn describe(&self, agent: &str) -> Error {
        let message = format!(
            "{agent} rests until {}, since {}",
            crate::base::text::local_time(self.until),
            self.cause.message
        );
        Error::new(self.cause.kind, message, format!("wait, or try it now with `--target {agent}`"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ready,
    /// It has not been started since it was installed or changed.
    Unchecked,
    NeedsSignIn,
    Broken,
    Resting,
    NotInstalled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub status: Status,
    pub problem: Option<Error>,
    /// When the problem showed, in Unix seconds.
    pub seen: i64,
}

impl Health {
    pub const READY: Self = Self { status: Status::Ready, problem: None, seen: 0 };

    pub fn bad(status: Status, problem: Error) -> Self {
        Self { status, problem: Some(problem), seen: 0 }
    }

    /// What a failure to open a session says about the agent, if anything.
    pub fn after(error: &Error, seen: i64) -> Option<Self> {
        let status = match error.kind {
            Kind::SignIn => Status::NeedsSignIn,
            Kind::StartFailed
            | Kind::Crashed
            | Kind::Timeout
            | Kind::Failed
            | Kind::Config
            | Kind::NotDelivered => Status::Broken,
            _ => return None,
        };
        Some(Self { seen, ..Self::bad(status, error.clone()) })
    }
}

impl Profile {
    /// A profile that is unreadable, or of another version of the program, counts as none.
    pub fn load(home: &Home, agent: &Agent) -> Self {
        let fingerprint = agent.fingerprint();
        let saved = std::fs::read(home.profile(&agent.name)).unwrap_or_default();
        let saved = serde_json::from_slice::<Self>(&saved).ok();
        saved
            .filter(|saved| saved.fingerprint == fingerprint)
            .unwrap_or(Self { fingerprint, ..Self::default() })
    }

    /// The user has signed in or checked the agent, so only a limit still speaks against it.
    pub fn forgive(&mut self) {
        self.rest.take_if(|rest| !rest.cause.kind.is_limit());
        self.health.take_if(|health| health.problem.is_some());
    }

    pub fn fill_from(&mut self, known: Self) {
        if *self == (Self { fingerprint: known.fingerprint, ..Self::default() }) {
            *self = known;
        }
    }

    /// Writes only what differs from `before`: another tower may have learned something else.
    pub fn save(&self, before: &Self, home: &Home, agent: &str) {
        let path = home.profile(agent);
        let saved = serde_json::from_slice::<Self>(&std::fs::read(&path).unwrap_or_default()).ok();
        let mut merged = json!(
            saved.filter(|saved| saved.fingerprint == self.fingerprint).as_ref().unwrap_or(self)
        );
        let (before, after) = (json!(before), json!(self));
        for (field, value) in after
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(field, value)| before[field] != **value)
        {
            merged[field] = value.clone();
        }
        files::write_private(&path, &merged.to_string())
            .unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}
