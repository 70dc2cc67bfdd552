//! What a headless turn is to do, and what it came to.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::view::Style;
use super::witness::MakeWitness;
use crate::base::changes::Activity;
use crate::base::error::Error;
use crate::base::permissions::Permissions;
use crate::process::sandbox::Level;
use crate::router::ClientKind;
use crate::router::extension::Attempt;
use crate::store::records::note::Note;

/// Who decides what the policy does not cover.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Asks {
    Nobody,
    /// The code at the other end of the turn's line, which puts it to its own user.
    Caller,
    /// The person at the terminal, and also those that [`Self::Approvals`] asks.
    Person(String),
    /// The session's other clients, `tower approve` and the page. They are told this, as the work
    /// that the question comes from.
    Approvals(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub permissions: Permissions,
    pub prompt: Vec<Value>,
    pub target: Option<String>,
    /// An `@NAME` in the prompt does not overrule the target.
    pub is_quoted: bool,
    pub model: Option<String>,
    pub no_memory: bool,
    pub waits_for_reset: bool,
    pub asks: Asks,
    /// How many agents stand between the user and this prompt.
    pub depth: u32,
    pub timeout: Option<Duration>,
    pub style: Style,
    /// Nobody waits for its answer.
    pub is_queued: bool,
    /// Is filled during the turn, and comes back in the report.
    #[serde(skip)]
    pub activity: Option<Activity>,
    /// The agent only plans.
    pub plans: bool,
    /// The agent's config options, for this prompt alone.
    pub options: Vec<(String, String)>,
    /// MCP servers, as `session/new` takes them.
    pub servers: Vec<Value>,
    pub most_tool_calls: Option<usize>,
    #[serde(skip)]
    pub witness: Option<MakeWitness>,
}

impl Job {
    /// For work whose answer is only in the report.
    pub fn new(permissions: Permissions, text: &str, asks: Asks) -> Self {
        Self {
            permissions,
            prompt: vec![json!({"type": "text", "text": text})],
            target: None,
            is_quoted: false,
            model: None,
            no_memory: false,
            waits_for_reset: false,
            asks,
            depth: 0,
            timeout: None,
            style: Style::Task,
            is_queued: false,
            activity: None,
            plans: false,
            options: Vec::new(),
            servers: Vec::new(),
            most_tool_calls: None,
            witness: None,
        }
    }

    pub fn client_kind(&self) -> ClientKind {
        ClientKind::Own { follows: false, answers: matches!(self.asks, Asks::Person(_)) }
    }

    pub fn text(&self) -> &str {
        self.prompt.first().and_then(|block| block["text"].as_str()).unwrap_or_default()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub agent: Option<String>,
    pub reason: Option<String>,
    pub session: Option<String>,
    pub text: String,
    /// Where in the text the words after its last tool call begin.
    #[serde(skip)]
    pub closing_at: usize,
    #[serde(skip)]
    pub activity: Activity,
    pub stop_reason: Option<String>,
    pub attempts: Vec<Attempt>,
    /// Those that went along with the prompt.
    pub notes: Vec<Note>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub usage: Value,
    /// What confined the agent. `None` for the tower's own agents.
    pub sandbox: Option<Level>,
    /// The project's own agent settings that did not apply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<PathBuf>,
    /// The project's files that the turn has changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
    /// The answer is what a pane's TUI drew, and not the agent's own record.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_screen: bool,
    /// It was only handed in, with `--no-wait`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    /// How many prompts were ahead of it, once the host had it.
    #[serde(skip)]
    pub ahead: Option<usize>,
    /// Its error is that a person has cancelled it, or denied what it asked for.
    #[serde(skip)]
    pub is_by_choice: bool,
    /// Why the turn is not in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsaved: Option<Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Report {
    pub fn failed(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}
