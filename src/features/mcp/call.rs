//! One tool call: who makes it, for how long, and how its user is asked.

use serde_json::Value;
use tokio::sync::watch;

use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::permissions::Policy;
use crate::client::approvals::{self, Question};
use crate::features::memory::USER;
use crate::host::Extension;
use crate::router::Caller;

/// How many agents may stand between the user and a prompt.
const DEPTH_LIMIT: u32 = 3;

#[derive(Clone)]
pub enum Source {
    Tower(Extension),
    /// A client that no tower started. Its one turn lasts as long as its connection.
    Alone(Box<Caller>, watch::Receiver<()>),
}

#[derive(Clone)]
pub struct Call {
    pub home: Home,
    pub caller: Caller,
    source: Source,
    turn: watch::Receiver<()>,
}

impl Call {
    pub async fn begin(home: &Home, source: &Source, input: &Value) -> Result<Self> {
        let (caller, turn) = match source {
            Source::Tower(extension) => extension.identify(input.clone()).await?,
            Source::Alone(caller, turn) => (Caller::clone(caller), turn.clone()),
        };
        Ok(Self { home: home.clone(), caller, source: source.clone(), turn })
    }

    /// An agent cannot pass for the user or the tower, whatever it is called.
    pub fn author(&self) -> String {
        match &*self.caller.agent {
            name @ (USER | "tower") => format!("agent {name}"),
            name => name.into(),
        }
    }

    /// For what outlasts the turn: a note, a handoff or a pane.
    pub fn may_record(&self) -> Result<()> {
        let denied =
            || Error::new(Kind::PermissionDenied, "the user denies everything", "go on without it");
        (self.caller.permissions.policy > Policy::DenyAll).then_some(()).ok_or_else(denied)
    }

    pub fn may_use_notes(&self, to_write: bool) -> Result<()> {
        let denied = || {
            Error::new(
                Kind::PermissionDenied,
                "work for another party cannot reach the project's notes",
                "go on without it",
            )
        };
        // A note would go ahead of the user's own prompts.
        let permissions = &self.caller.permissions;
        (!(permissions.is_party && to_write || permissions.hides_project()))
            .then_some(())
            .ok_or_else(denied)
    }

    pub fn report_denial(&self, error: Error) {
        if let Source::Tower(extension) = &self.source {
            extension.report_denial(self.caller.turn, error);
        }
    }

    pub fn is_over(&self) -> bool {
        self.turn.has_changed().is_err()
    }

    pub async fn ended(&self) {
        self.turn.clone().changed().await.ok();
    }

    /// The depth of work that the caller passes on.
    pub fn deeper(&self) -> Result<u32> {
        let message = format!("this work has been passed on {DEPTH_LIMIT} times already");
        Some(self.caller.depth + 1).filter(|depth| *depth <= DEPTH_LIMIT).ok_or(Error::new(
            Kind::Refused,
            message,
            "do it yourself",
        ))
    }

    /// `call` is the JSON of an ACP tool call.
    pub async fn ask(&self, call: String) -> bool {
        let Caller { agent, session, cwd, turn, may_ask, permissions, .. } = self.caller.clone();
        match &self.source {
            _ if !may_ask => false,
            Source::Tower(extension) => extension.ask(turn, call).await,
            Source::Alone(..) if permissions.policy == Policy::DenyAll => false,
            Source::Alone(..) => {
                let patience =
                    Config::load(&self.home).ok().and_then(|config| config.approval_wait);
                let question = Question {
                    origin: "an MCP client".into(),
                    agent,
                    session,
                    cwd,
                    ..Question::about(&call)
                };
                match patience.map(|patience| approvals::post(&self.home, question, patience)) {
                    Some(Ok(waiting)) => waiting.decision().await == Some(true),
                    _ => false,
                }
            }
        }
    }

    /// Goes on if the caller's policy is at least `needs`, or its user allows the call.
    pub async fn require(&self, needs: Policy, call: Value) -> Result<()> {
        let message =
            format!("permission was denied: {}", call["title"].as_str().unwrap_or_default());
        match self.caller.permissions.policy >= needs || self.ask(call.to_string()).await {
            true => Ok(()),
            false => Err(Error::new(Kind::PermissionDenied, message, "go on without it")),
        }
    }
}
