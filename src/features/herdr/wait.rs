//! Waiting for a pane's status or output.

use std::time::{Duration, Instant};

use regex::Regex;
use serde::Serialize;

use super::handle::{Pane, Source};
use crate::base::audit;
use crate::base::error::{Error, Kind, Result};
use crate::catalog::tui::State;

/// Herdr has no stream of output, and its own status is no fresher than this.
pub const PACE: Duration = Duration::from_millis(250);

/// What to wait for.
#[derive(Clone, Debug)]
pub enum Until {
    /// Any of Herdr's statuses. `idle` and `done` stand for each other, and where the tower knows
    /// the agent's screens, those outrank Herdr's guess.
    Status(Vec<String>),
    /// A row of the screen that matches, be it an old one or an echo.
    Output(Regex),
}

/// Why a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// What was waited for is there.
    Matched,
    /// The time ran out.
    Timeout,
    /// The pane has gone, or the agent whose status was waited for.
    Gone,
    /// The agent waits for a person.
    Blocked,
    /// Herdr could not be asked.
    Error,
}

/// The end of a wait.
#[derive(Clone, Debug, Serialize)]
pub struct Waited {
    /// Why it ended.
    pub reason: Reason,
    /// Herdr's last word on the agent.
    pub agent_status: String,
    /// The row that matched.
    pub line: Option<String>,
    /// For every reason but [`Reason::Matched`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Pane {
    /// Returns within `timeout`, and the time that Herdr takes to answer once more.
    pub fn wait(&mut self, until: &Until, timeout: Duration) -> Waited {
        let started = Instant::now();
        self.wait_while(until, || timeout.checked_sub(started.elapsed()))
    }

    /// `time_left` gives `None` when the wait is over.
    pub(crate) fn wait_while(
        &mut self,
        until: &Until,
        time_left: impl Fn() -> Option<Duration>,
    ) -> Waited {
        let id = self.info.pane_id.clone();
        // A TUI looks idle for a moment between the steps of a turn.
        let mut idle_since = None;
        let (reason, line, error) = loop {
            let checked = self.check(until);
            let is_idle = matches!(checked, Ok(Some((Reason::Matched, None))))
                && matches!(until, Until::Status(all) if all.iter().all(|one| one == "idle" || one == "done"));
            idle_since = is_idle.then(|| idle_since.unwrap_or_else(Instant::now));
            match checked {
                _ if idle_since.is_some_and(|at| at.elapsed() < PACE) && time_left().is_some() => {
                    std::thread::sleep(PACE)
                }
                Ok(Some((reason, line))) => break (reason, line, None),
                Ok(None) => match time_left() {
                    Some(left) => std::thread::sleep(PACE.min(left)),
                    None => break (Reason::Timeout, None, None),
                },
                Err(error) => {
                    break (
                        if error.kind == Kind::NotFound { Reason::Gone } else { Reason::Error },
                        None,
                        Some(error),
                    );
                }
            }
        };
        let failure = |kind, what: &str| {
            Some(Error::new(kind, format!("{id} {what}"), "look at it with `tower pane read`"))
        };
        let error = error.or_else(|| match reason {
            Reason::Timeout => failure(Kind::Timeout, "did not get there in time"),
            Reason::Gone => failure(Kind::NotFound, "has no agent running"),
            Reason::Blocked => failure(Kind::PermissionDenied, "waits for an answer to a dialog"),
            Reason::Matched | Reason::Error => None,
        });
        audit::record(
            &self.herdr.home,
            audit::Record::new("pane", "pane.wait", &id, &crate::base::text::word(reason)),
        );
        Waited { reason, agent_status: self.info.agent_status.clone(), line, error }
    }

    fn check(&mut self, until: &Until) -> Result<Option<(Reason, Option<String>)>> {
        let look = self.look()?;
        let is_known = self.reader().is_some_and(|reader| reader.knows_screens());
        let status = match (look.view.as_ref().map(|view| &view.state), &*self.info.agent_status) {
            (Some(State::Ready | State::Draft(_)), _) => "idle",
            (Some(State::Working { .. }), _) => "working",
            (Some(State::Dialog(_)), _) => "blocked",
            (Some(State::Unknown), "idle" | "done") if is_known => "unknown",
            (_, "done") => "idle",
            (_, status) => status,
        };
        let matched = match until {
            Until::Status(_) if look.program.is_none() => return Ok(Some((Reason::Gone, None))),
            Until::Status(wanted) => {
                wanted.iter().any(|own| own.replace("done", "idle") == status).then_some(None)
            }
            Until::Output(pattern) => self
                .rows(Source::Visible, None, "text")?
                .lines()
                .find(|row| pattern.is_match(row))
                .map(|row| Some(row.into())),
        };
        Ok(matched
            .map(|line| (Reason::Matched, line))
            .or((status == "blocked").then_some((Reason::Blocked, None))))
    }
}
