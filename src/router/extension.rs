//! What the tower's own client and the core say to each other beyond ACP. Editors see none of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::acp::tool::TowerTools;
use crate::base::error::Error;
use crate::base::permissions::{Permissions, Reach};
use crate::catalog::confine::Bounds;

/// The `_meta` of a headless prompt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub target: Option<String>,
    pub model: Option<String>,
    /// What the client allows unasked.
    pub permissions: Option<Permissions>,
    /// Someone can allow more.
    pub can_ask: bool,
    /// For an agent that is not known to ask: what it has asked for in this turn, and was allowed.
    pub shown: Reach,
    /// How many agents stand between the user and this prompt.
    pub depth: u32,
    /// The turn ends once the agent has opened a session, and the prompt is not sent.
    pub probe: bool,
    pub no_memory: bool,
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
    pub reads_by_commands: bool,
    /// The names of its settings in a project.
    pub settings: Vec<String>,
    /// Once it has the prompt. The tower's own agents have none.
    pub bounds: Option<Arc<Bounds>>,
    /// The agents that have failed in this turn.
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub agent: String,
    pub error: Option<Error>,
}

/// Output on the agent's stderr that may tell of a write which the sandbox blocked: `{"text"}`.
pub const BLOCKED: &str = "_tower/blocked";

/// The [`Error`] of a delegate that was denied something.
pub const DENIED: &str = "_tower/denied";

/// The notes that went along with the prompt: `{"notes"}`.
pub const RECALLED: &str = "_tower/recalled";

/// Comes ahead of the answer to a turn that is not in the store, with the [`Error`].
pub const UNSAVED: &str = "_tower/unsaved";
