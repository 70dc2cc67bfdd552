//! An agent's own retries: showing them, and going on with another agent if one is able.

use std::time::Duration;

use super::members::{Audience, Tone};
use super::{BindingKey, ProcessKey, Router, SessionKey};
use crate::acp::{Raw, Update, kind};
use crate::base::error::Error;
use crate::catalog::failure::{Meaning, Signal, Signs};

/// For the agent's next try to get through. The next agent starts meanwhile.
const GRACE: Duration = Duration::from_secs(1);

impl Router {
    /// Says whether the update was the adapter's own word on a retry, which is no part of the answer.
    pub(super) fn takes_as_signal(&mut self, binding: BindingKey, update: &Update<'_>) -> bool {
        let signs = Signs::of(&self.bindings[binding].agent, self.unix_time);
        match update.kind {
            kind::AGENT_MESSAGE_CHUNK | kind::AGENT_THOUGHT_CHUNK
                if update.message.is_none() && signs.reads_chunks() =>
            {
                let signal = update
                    .text
                    .filter(|text| text.json().len() < 8 << 10)
                    .and_then(Raw::text)
                    .and_then(|text| signs.in_chunk(&text));
                signal.is_some_and(|signal| self.on_signal(binding, signal))
            }
            kind::SESSION_INFO_UPDATE => {
                self.takes_message_as_signal(binding, update.body().json());
                false
            }
            _ => false,
        }
    }

    pub(super) fn takes_message_as_signal(&mut self, binding: BindingKey, json: &str) -> bool {
        let signal = Signs::of(&self.bindings[binding].agent, self.unix_time).in_message(json);
        signal.is_some_and(|signal| self.on_signal(binding, signal))
    }

    /// Only a line that names the agent's session is about its turn.
    pub(super) fn look_for_retries(&mut self, process: ProcessKey, stderr: &str) {
        for key in self.turns_in(process) {
            let Some(binding) = self.sessions[key].turn().map(|turn| turn.binding) else {
                continue;
            };
            let (signs, session) = (
                Signs::of(&self.bindings[binding].agent, self.unix_time),
                self.bindings[binding].place().1,
            );
            let retry = stderr
                .lines()
                .filter(|line| line.contains(&*session.text()))
                .find_map(|line| signs.retry_on_stderr(line));
            retry.map(|error| self.on_signal(binding, Signal::Retry(error)));
        }
    }

    /// Says whether the binding has a turn for it to be about.
    fn on_signal(&mut self, binding: BindingKey, signal: Signal) -> bool {
        let key = self.bindings[binding].session;
        let Some(turn) =
            self.sessions[key].turn_on(binding).filter(|turn| turn.state.is_with_agent())
        else {
            return false;
        };
        turn.silence.heard = self.now;
        let redacted = |error: Error| Error {
            message: self.processes[self.bindings[binding].place().0].stderr.redact(&error.message),
            ..error
        };
        match signal {
            Signal::Remark => {}
            Signal::Failure(error) => {
                (turn.evidence.trouble, turn.silence.is_retrying) = (Some(redacted(error)), false)
            }
            // Some agents make room by themselves.
            Signal::Retry(error) if Meaning::of(&error) == Meaning::ContextFull => {}
            Signal::Retry(error) => {
                let error = redacted(error);
                (turn.evidence.trouble, turn.silence.is_retrying) = (Some(error.clone()), true);
                self.on_retry(key, &error);
            }
        }
        true
    }

    fn on_retry(&mut self, key: SessionKey, error: &Error) {
        let next = self.sessions[key]
            .turn()
            .filter(|turn| turn.is_running())
            .and_then(|turn| self.next_in_line(key, turn));
        let Some(turn) = self.sessions[key].turn_mut() else { return };
        turn.retries += 1;
        if let Some(next) = next {
            let (due, terms) = (
                *turn.silence.retry_due.get_or_insert(self.now + GRACE),
                turn.prompt.terms.clone(),
            );
            self.wake_at(due);
            let binding = self.binding_for(key, &next.agent);
            if self.bindings[binding].process().is_none()
                && self.confine(binding, &next.agent, &terms).is_ok()
            {
                self.prepare(binding);
            }
        } else if turn.retries.is_power_of_two() {
            let text = match turn.retries {
                1 => format!("{}. It tries again by itself.", error.message.trim_end_matches('.')),
                tries => format!(
                    "{} has failed {tries} times, and goes on trying. Cancel to stop it.",
                    turn.decision.agent.name
                ),
            };
            self.tell(key, Audience::All, Tone::Warning, &text);
        }
    }

    /// Stops an attempt whose retry has not got through in time.
    pub(super) fn check_retry(&mut self, key: SessionKey) {
        let Some(due) = self.sessions[key].turn().and_then(|turn| turn.silence.retry_due) else {
            return;
        };
        if let Some(turn) = self.passed(due).then(|| self.sessions[key].turn_mut()).flatten() {
            turn.silence.retry_due = None;
            let trouble = turn.evidence.trouble.clone();
            if trouble.is_some()
                && self.sessions[key].turn().is_some_and(|turn| self.could_fail_over(key, turn))
            {
                self.interrupt(key, trouble);
            }
        }
    }
}
