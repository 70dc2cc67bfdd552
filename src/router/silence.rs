//! A running turn from which nothing arrives.

use std::time::{Duration, Instant};

use humantime::format_duration;

use super::members::{Audience, Tone};
use super::{Router, SessionKey};
use crate::base::error::Kind;

/// An agent that logs a limit may get through on its next try, so it has this long to.
const STDERR_GRACE: Duration = Duration::from_secs(3);

pub struct Silence {
    pub heard: Instant,
    /// How much the agent had written to stderr by then, and when to look at what it has since.
    pub stderr_when_heard: u64,
    stderr_due: Option<Instant>,
    /// The `heard` of the silence that the user was told about.
    told: Option<Instant>,
    /// The last thing heard is that the agent tries again; and when another is to take over.
    pub is_retrying: bool,
    pub retry_due: Option<Instant>,
    /// When a tool call was first seen to be silent, and whether the user has been told of that.
    tool: Option<(Instant, bool)>,
}

impl Silence {
    pub fn since(heard: Instant, stderr_when_heard: u64) -> Self {
        Self {
            heard,
            stderr_when_heard,
            stderr_due: None,
            told: None,
            is_retrying: false,
            retry_due: None,
            tool: None,
        }
    }
}

impl Router {
    pub(super) fn quiet_after(&self) -> Duration {
        self.config.quiet_after.min(self.config.stall_after / 2)
    }

    /// Looks at the agent's stderr, unless the turn has gone on by then.
    pub(super) fn watch_stderr(&mut self, key: SessionKey) {
        let due = self.now + STDERR_GRACE.min(self.quiet_after());
        if let Some(turn) = self.sessions[key].turn_mut().filter(|turn| turn.state.is_with_agent())
        {
            let due = *turn.silence.stderr_due.get_or_insert(due);
            self.wake_at(due);
        }
    }

    pub(super) fn check_silence(&mut self, key: SessionKey) {
        let Some(turn) = self.sessions[key].turn() else { return };
        let (heard, stderr_due, is_told) = (
            turn.silence.heard,
            turn.silence.stderr_due,
            turn.silence.told == Some(turn.silence.heard),
        );
        let waits_for_others = self.is_excused(turn.binding);
        let is_excused = !turn.evidence.open_tools.is_empty() || waits_for_others;
        let patience = self.config.stall_after.min(self.config.quiet_after * 6);
        let looks = stderr_due.is_some_and(|due| self.passed(due));
        let (is_quiet, is_stalled) =
            (self.passed(heard + self.quiet_after()), self.passed(heard + self.config.stall_after));
        let Some(turn) = self.sessions[key].turn_mut() else { return };
        turn.silence.stderr_due.take_if(|_| looks);
        if is_excused {
            turn.silence.heard = self.now;
            let (since, is_told) =
                turn.silence.tool.filter(|_| !waits_for_others).unwrap_or((heard, false));
            let is_due = !waits_for_others && !is_told && self.now >= since + patience;
            turn.silence.tool = (!waits_for_others).then_some((since, is_told || is_due));
            if is_due {
                let text = format!(
                    "A tool call of {} has shown nothing for {}. It may still be at work; cancel to end it.",
                    turn.decision.agent.name,
                    format_duration(patience)
                );
                self.tell(key, Audience::All, Tone::Warning, &text);
            }
            return self.wake_at(self.now + self.quiet_after());
        }
        if !looks && !is_stalled && (is_told || !is_quiet) {
            return;
        }
        turn.silence.told = turn.silence.told.filter(|_| is_told).or(is_quiet.then_some(heard));

        let Some(turn) = self.sessions[key].turn() else { return };
        let process = &self.processes[self.bindings[turn.binding].place().0];
        let limit = self.limit_on_stderr(turn, turn.silence.stderr_when_heard);
        if is_stalled {
            let what = format!("said nothing for {}", format_duration(self.config.stall_after));
            let error = process.failure(
                Kind::Stalled,
                what,
                "try again, or raise stall_after in config.toml",
            );
            self.interrupt(key, Some(error));
        } else if limit.is_some() && self.could_fail_over(key, turn) {
            self.interrupt(key, limit);
        } else if is_quiet && !is_told {
            let cause = limit
                .map_or("It may be thinking, or retrying a rate limit".into(), |limit| {
                    limit.message
                });
            let text = format!(
                "Nothing has come from {} for {}. {}. Cancel to choose another agent; the tower gives up after {}.",
                process.agent.name,
                format_duration(self.quiet_after()),
                cause.trim_end_matches('.'),
                format_duration(self.config.stall_after),
            );
            self.tell(key, Audience::All, Tone::Warning, &text);
        }
    }
}
