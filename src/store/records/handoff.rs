//! A handoff, and the rules by which it changes. Pure.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::request::{Request, TEXT_LIMIT, name};
use crate::base::error::{Error, Kind, Result};
use crate::base::permissions::Permissions;
use crate::base::text::word;

/// Where a handoff is in its life.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Status {
    /// Recorded
    Open,
    /// The recipient has it
    Acknowledged,
    /// The recipient works on it
    InProgress,
    /// It waits for a decision
    Blocked,
    /// Done, with an outcome
    Closed,
    /// Taken back by its sender
    Cancelled,
    /// Put away for good
    Archived,
}

impl Status {
    /// Those in which there is still work to do.
    pub const ACTIVE: [Self; 4] = [Self::Open, Self::Acknowledged, Self::InProgress, Self::Blocked];

    fn may_become(self, next: Self) -> bool {
        match next {
            Self::Open => false,
            Self::Archived => matches!(self, Self::Closed | Self::Cancelled),
            _ => Self::ACTIVE.contains(&self),
        }
    }
}

/// How far the tower is with carrying a handoff out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dispatch {
    /// Nothing has begun.
    Queued,
    /// The work may have begun.
    Running,
}

/// Where the work is done, and what it may do: no more than its creator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub cwd: PathBuf,
    #[serde(flatten)]
    pub permissions: Permissions,
    pub may_ask: bool,
    pub depth: u32,
}

impl Terms {
    pub fn of_user(permissions: Permissions) -> Self {
        Self { cwd: permissions.folder.clone(), permissions, may_ask: true, depth: 1 }
    }
}

/// Work that one party has passed to another. Times are in RFC 3339.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handoff {
    /// `HND-` and twelve digits in hex.
    pub id: String,
    /// Where it is in its life.
    pub status: Status,
    /// How often it has changed.
    pub revision: u32,
    /// What was asked for.
    #[serde(flatten)]
    pub request: Request,
    /// What came of it, once it is closed.
    pub outcome: Option<String>,
    /// Why it is blocked or was cancelled.
    pub reason: Option<String>,
    /// When it was recorded.
    pub created_at: String,
    /// When it last changed.
    pub updated_at: String,
    /// When the tower gave it to the recipient's agent.
    pub sent_at: Option<String>,
    /// When the recipient was first known to have it.
    pub acknowledged_at: Option<String>,
    /// `auto` or `manual`.
    pub acknowledgment_source: Option<String>,
    /// `None` when the tower is not carrying it out.
    pub dispatch: Option<Dispatch>,
    /// How often the tower has set out to.
    pub runs: u32,
    /// The session in which it was carried out.
    pub session: Option<String>,
    pub(crate) terms: Terms,
}

/// A move to another status.
#[derive(Clone, Debug)]
pub struct Change {
    /// Where to.
    pub status: Status,
    /// The outcome when closing; the reason when blocking or cancelling.
    pub text: String,
    /// By default, whichever party may make the move.
    pub actor: Option<String>,
    /// It fails if the handoff has another revision.
    pub revision: Option<u32>,
    /// No person or agent chose to acknowledge it.
    pub automatic: bool,
    /// The session of the agent that makes it.
    pub session: Option<String>,
}

impl Change {
    /// By the rightful party, at any revision.
    pub fn to(status: Status, text: &str) -> Self {
        Self {
            status,
            text: text.into(),
            actor: None,
            revision: None,
            automatic: false,
            session: None,
        }
    }
}

/// A change as its recipients are told of it. The names are those of Bridge's events.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// The same in every delivery, so that a repeat can be dropped.
    pub event_id: String,
    /// `handoff_created`, `handoff_reminder`, or `handoff_` and a status.
    pub event_type: String,
    /// The handoff's id.
    pub handoff_id: String,
    /// Its revision after the change.
    pub revision: u32,
    /// Its status after the change.
    pub status: Status,
    /// In RFC 3339.
    pub occurred_at: String,
    /// Who made the change.
    pub actor: String,
    /// The party that is told.
    pub target_agent: String,
    /// The handoff's sender.
    pub sender: String,
    /// The handoff's recipient.
    pub recipient: String,
    /// The handoff's subject.
    pub subject: String,
    /// The outcome or the reason, or else `pending`.
    pub resolution_summary: String,
    /// As the sender gave it.
    pub correlation_id: Option<String>,
    /// As the sender gave it.
    pub causation_id: Option<String>,
    /// Always 2.
    pub schema_version: u32,
}

/// Which handoffs to list. With both an inbox and an outbox, those of either.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only those to this party.
    pub inbox: Option<String>,
    /// Only those from this party.
    pub outbox: Option<String>,
    /// Empty for every status.
    pub statuses: Vec<Status>,
    /// At most this many.
    pub limit: usize,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    pub id: String,
    pub status: Status,
    pub subject: String,
    /// `unacknowledged`, `stuck`, `overdue` or `dead_letter`.
    pub problem: &'static str,
    /// This patrol made the reminder.
    pub reminded: bool,
}

pub(crate) fn refusal(code: &str, message: String, hint: &str) -> Error {
    Error::new(Kind::Conflict, message, hint).with_code(code)
}

impl Handoff {
    pub(crate) fn new(request: Request, terms: Terms, now: &str) -> Self {
        Self {
            id: format!("HND-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]),
            status: Status::Open,
            revision: 0,
            request,
            outcome: None,
            reason: None,
            created_at: now.into(),
            updated_at: now.into(),
            sent_at: None,
            acknowledged_at: None,
            acknowledgment_source: None,
            dispatch: None,
            runs: 0,
            session: None,
            terms,
        }
    }

    pub(crate) fn summary(&self) -> &str {
        self.outcome.as_deref().or(self.reason.as_deref()).unwrap_or("pending")
    }

    pub(crate) fn check_party(&self, agent: &str) -> Result<()> {
        match [&self.request.sender, &self.request.recipient].iter().any(|party| *party == agent) {
            true => Ok(()),
            false => Err(refusal(
                "forbidden",
                format!("{} is not from or to {agent}", self.id),
                "leave it to them",
            )),
        }
    }

    /// The event tells the party that did not act.
    pub(crate) fn event(&self, kind: &str, actor: &str) -> Event {
        let Request { sender, recipient, subject, correlation_id, causation_id, .. } =
            &self.request;
        Event {
            event_id: format!("EVT-{}-{}", &self.id[4..], self.revision),
            event_type: format!("handoff_{kind}"),
            handoff_id: self.id.clone(),
            revision: self.revision,
            status: self.status,
            occurred_at: self.updated_at.clone(),
            actor: actor.into(),
            target_agent: if actor == recipient { sender } else { recipient }.clone(),
            sender: sender.clone(),
            recipient: recipient.clone(),
            subject: subject.clone(),
            resolution_summary: self.summary().into(),
            correlation_id: correlation_id.clone(),
            causation_id: causation_id.clone(),
            schema_version: 2,
        }
    }

    /// It makes an event even when this run has failed just as the last did.
    pub(crate) fn end_run(&mut self, change: &Change, now: &str) -> Result<Option<Event>> {
        self.dispatch = None;
        if !Status::ACTIVE.contains(&self.status) {
            return Ok(None);
        }
        self.reason = None;
        self.apply(change, now)
    }

    /// `None` when the change only repeats how things are, as a client's second try does.
    pub(crate) fn apply(&mut self, change: &Change, now: &str) -> Result<Option<Event>> {
        let (id, from, to, text) = (
            &self.id,
            word(self.status),
            word(change.status),
            crate::base::secrets::hide(change.text.trim()),
        );
        let rightful = if change.status == Status::Cancelled {
            &self.request.sender
        } else {
            &self.request.recipient
        };
        let actor = change.actor.as_deref().map_or(Ok(rightful.clone()), name)?;
        if actor != *rightful {
            self.check_party(&actor)?;
            return Err(refusal(
                "forbidden",
                format!("only {rightful} may make {id} {to}"),
                "leave it to them",
            ));
        }
        let needs_text =
            matches!(change.status, Status::Closed | Status::Blocked | Status::Cancelled);
        if self.status == change.status
            && (text.is_empty() || self.status == Status::Archived || text == self.summary())
        {
            return Ok(None);
        } else if change.revision.is_some_and(|revision| revision != self.revision) {
            let message = format!("{id} has changed: it is {from}, at revision {}", self.revision);
            return Err(refusal("revision_conflict", message, "look at it again"));
        } else if !self.status.may_become(change.status) {
            let message = match from == to {
                true => format!("{id} is {from} already, and what it says is final"),
                false => format!("{id} is {from}, and cannot become {to}"),
            };
            return Err(refusal("move_not_allowed", message, "see `tower handoff show`"));
        } else if needs_text && text.is_empty() {
            let needed = if change.status == Status::Closed { "an outcome" } else { "a reason" };
            return Err(Error::usage(
                format!("to be {to}, a handoff needs {needed}"),
                "give it in `outcome`",
            ));
        } else if text.len() > TEXT_LIMIT {
            return Err(super::request::too_long());
        }

        let text = Some(text.to_owned()).filter(|text| !text.is_empty());
        match change.status {
            Status::Closed => (self.outcome, self.reason) = (text, None),
            Status::Archived => {}
            _ => self.reason = text,
        }
        if change.status == Status::Acknowledged && self.acknowledged_at.is_none() {
            self.acknowledged_at = Some(now.into());
            self.acknowledgment_source =
                Some(if change.automatic { "auto" } else { "manual" }.into());
        }
        // Somebody else has taken it in hand, so it must not run as well.
        let ends_it = needs_text && (change.session.is_none() || change.session != self.session);
        self.dispatch.take_if(|dispatch| *dispatch == Dispatch::Queued || ends_it);
        (self.status, self.revision, self.updated_at) =
            (change.status, self.revision + 1, now.into());
        Ok(Some(self.event(&to, &actor)))
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn any_series_of_changes_keeps_the_life_cycle() {
        use Status::*;
        let mut moves = std::collections::HashSet::new();
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let terms = Terms::of_user(Permissions::new(
                "/".into(),
                crate::base::permissions::Policy::Reads,
            ));
            let mut handoff = Handoff::new(Request::new("a", "b", "s", "do"), terms, "");
            for _ in 0..30 {
                let status = *random.choice(Status::value_variants()).unwrap();
                let actor = *random.choice(&["a", "B", "b", "c"]).unwrap();
                let text = *random.choice(&["", "x", "y"]).unwrap();
                let revision = random.bool().then(|| random.u32(..4));
                let change =
                    Change { actor: Some(actor.into()), revision, ..Change::to(status, text) };
                let before = handoff.clone();
                let Ok(Some(event)) = handoff.apply(&change, "now") else {
                    assert_eq!(format!("{before:?}"), format!("{handoff:?}"), "seed {seed}");
                    continue;
                };
                moves.insert(format!("{:?}", (before.status, status)));
                assert_eq!(event.actor, if status == Cancelled { "a" } else { "b" });
                assert_ne!(event.target_agent, event.actor);
                assert_eq!(
                    (event.revision, revision.unwrap_or(before.revision)),
                    (before.revision + 1, before.revision)
                );
                let was_closed = status == Closed || before.status == Closed;
                assert_eq!(handoff.outcome.is_some(), was_closed, "seed {seed}");
                assert!(handoff.reason.is_some() || !matches!(status, Blocked | Cancelled));
            }
        }
        let onward = [Acknowledged, InProgress, Blocked, Closed, Cancelled];
        let allowed = Status::ACTIVE.into_iter().flat_map(|from| onward.map(|to| (from, to)));
        let allowed = allowed.chain([(Closed, Archived), (Cancelled, Archived)]);
        assert_eq!(moves, allowed.map(|pair| format!("{pair:?}")).collect());
    }
}
