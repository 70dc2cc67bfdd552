//! What an agent said about itself the last time it ran, so that the tower can answer for it
//! before it has started.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Agent;
use crate::controls::Controls;
use crate::error::{Error, Kind};
use crate::files;
use crate::home::Home;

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
    pub is_the_tower: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ready,
    /// It has not been started since it was installed or changed.
    Unchecked,
    NeedsSignIn,
    Broken,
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
            Kind::StartFailed | Kind::Crashed | Kind::Timeout | Kind::Failed => Status::Broken,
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

    pub fn fill_from(&mut self, known: Self) {
        if *self == (Self { fingerprint: known.fingerprint, ..Self::default() }) {
            *self = known;
        }
    }

    pub fn save(&self, home: &Home, agent: &str) {
        if let Err(error) =
            files::write_private(&home.profile(agent), &serde_json::json!(self).to_string())
        {
            tracing::warn!("{error}");
        }
    }
}
