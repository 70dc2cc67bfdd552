//! One tool call: who makes it, for how long, and how its user is asked.

use serde_json::Value;
use tokio::sync::watch;

use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::permissions::Policy;
use crate::client::approvals;
use crate::features::memory::USER;
use crate::host::AgentLine;
use crate::router::Caller;
use crate::router::extension::{Ask, Question};

/// How many agents may stand between the user and a prompt.
const DEPTH_LIMIT: u32 = 3;

#[derive(Clone)]
pub enum Source {
    Tower(AgentLine),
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
            Source::Tower(line) => line.identify(input.clone()).await?,
            Source::Alone(caller, turn) => (Caller::clone(caller), turn.clone()),
        };
        let call = Self { home: home.clone(), caller, source: source.clone(), turn };
        // Under a tower the flag denies the agent's question about the call. Here nobody asks one.
        if matches!(source, Source::Alone(..)) {
            call.refuse_under_deny_all()?;
        }
        Ok(call)
    }

    /// An agent cannot pass for the user or the tower, whatever it is called.
    pub fn author(&self) -> String {
        match &*self.caller.agent {
            name @ (USER | "tower") => format!("agent {name}"),
            name => name.into(),
        }
    }

    /// For what outlasts the turn, such as a note, and for every call of a client with no tower.
    pub fn refuse_under_deny_all(&self) -> Result<()> {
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

    pub async fn report_denial(&self, error: Error) {
        if let Source::Tower(line) = &self.source {
            line.report_denial(self.caller.turn, error).await;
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
            Source::Tower(line) => line.ask(turn, call).await,
            Source::Alone(..) if permissions.policy == Policy::DenyAll => false,
            Source::Alone(..) => {
                let patience =
                    Config::load(&self.home).ok().and_then(|config| config.approval_wait);
                let (Some(_), Ok(call)) =
                    (patience, serde_json::value::RawValue::from_string(call))
                else {
                    return false;
                };
                let question = Ask {
                    id: Question::new_id(),
                    call,
                    origin: "an MCP client".into(),
                    patience,
                    place: Some((session, agent, cwd)),
                };
                let (home, (mut reply, answer)) =
                    (self.home.clone(), tokio::sync::oneshot::channel());
                // A host has a thread to itself.
                std::thread::spawn(move || {
                    let asking = async {
                        approvals::ask(&home, super::services(&home), question, reply.closed())
                            .await
                    };
                    let allowed = crate::base::runtime::block_on(asking);
                    reply.send(allowed.unwrap_or(false))
                });
                answer.await.unwrap_or(false)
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
