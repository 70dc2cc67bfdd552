//! What an agent said about itself the last time it ran, so that the tower can answer for it
//! before it has started.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Agent;
use crate::controls::Controls;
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

    pub fn save(&self, home: &Home, agent: &str) {
        if let Err(error) =
            files::write_private(&home.profile(agent), &serde_json::json!(self).to_string())
        {
            tracing::warn!("{error}");
        }
    }
}
