//! What the tower's own client and the core say to each other beyond ACP. Editors see none of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::policy::Policy;
use crate::tool::TowerTools;

/// The `_meta` of a headless prompt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub target: Option<String>,
    pub model: Option<String>,
    /// What the client allows unasked, and the folder that it counts as inside.
    pub policy: Option<Policy>,
    pub folder: Option<PathBuf>,
    /// How many agents stand between the user and this prompt.
    pub depth: u32,
    /// The turn ends once the agent has opened a session, and the prompt is not sent.
    pub probe: bool,
    pub no_memory: bool,
}

impl Terms {
    /// The agent must be made to ask before it acts.
    pub fn is_asking(&self) -> bool {
        self.policy.is_some_and(|policy| policy != Policy::All)
    }
}

/// What an agent prints during sign-in, such as an address to visit: `{"text"}`.
pub const PRINTED: &str = "_tower/printed";

/// Sent when an agent has been chosen for a turn, and again when it gets the prompt.
pub const ROUTED: &str = "_tower/routed";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Routed {
    pub agent: String,
    pub reason: String,
    /// The user neither named this agent nor had it last.
    pub is_news: bool,
    pub started: bool,
    pub is_pane: bool,
    pub tower_tools: Option<TowerTools>,
    /// Commands that the agent runs without asking can only read.
    pub reads_unasked: bool,
    /// The agents that have failed in this turn.
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub agent: String,
    pub error: Option<Error>,
}

/// The notes that went along with the prompt: `{"notes"}`.
pub const RECALLED: &str = "_tower/recalled";

/// Comes ahead of the answer to a turn that is not in the store, with the [`Error`].
pub const UNSAVED: &str = "_tower/unsaved";
