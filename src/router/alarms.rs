//! Deadlines. There is one alarm, set to the earliest; when it rings, all are looked at.

use std::time::Instant;

use humantime::format_duration;

use super::binding::Phase;
use super::process::Purpose;
use super::turn::Turn;
use super::{BindingKey, Core, ProcessKey, SessionKey};
use crate::base::error::{Error, Kind};

impl Core {
    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    pub(super) fn wake_at(&mut self, at: Instant) {
        self.alarm = Some(self.alarm.map_or(at, |alarm| alarm.min(at)));
    }

    /// Says whether the deadline has passed, and otherwise sets the alarm for it.
    pub(super) fn passed(&mut self, deadline: Instant) -> bool {
        if deadline > self.now {
            self.wake_at(deadline);
        }
        deadline <= self.now
    }

    pub fn on_alarm(&mut self) {
        self.alarm = None;
        for key in self.processes.keys().collect::<Vec<_>>() {
            self.check_calls(key);
            self.check_idle(key);
        }
        for key in self.bindings.keys().collect::<Vec<_>>() {
            self.check_opening(key);
        }
        for key in self.sessions.keys().collect::<Vec<_>>() {
            if self.sessions[key]
                .greeting
                .as_ref()
                .map(|greeting| greeting.deadline)
                .is_some_and(|at| self.passed(at))
            {
                self.greet(key);
            }
            self.check_turn(key);
        }
        self.settle();
    }

    fn check_calls(&mut self, key: ProcessKey) {
        let Some(process) = self.processes.get(key) else { return };
        let deadlines: Vec<_> =
            process.calls.iter().filter_map(|(id, call)| Some((*id, call.deadline?))).collect();
        for (id, deadline) in deadlines {
            if !self.passed(deadline) {
                continue;
            }
            let paused = self.agents_are_paused();
            let Some(process) = self.processes.get_mut(key) else { return };
            let Some(call) = process.calls.get_mut(&id) else { continue };
            let is_cancel = matches!(call.purpose, Purpose::Relay { .. });
            if paused && !is_cancel {
                let later = *call.deadline.insert(self.now + self.config.start_timeout);
                self.wake_at(later);
                continue;
            }
            let Some(call) = process.calls.remove(&id) else { continue };
            let error = match is_cancel {
                true => Error::new(
                    Kind::Cancelled,
                    "the request was cancelled",
                    "send it again if it is needed",
                ),
                false => self.too_slow(key),
            };
            self.conclude(key, call.purpose, Err(error));
        }
    }

    fn too_slow(&self, key: ProcessKey) -> Error {
        let process = &self.processes[key];
        let what = format!(
            "did not answer within start_timeout ({})",
            format_duration(self.config.start_timeout)
        );
        process.failure(Kind::Timeout, what, &process.start_hint())
    }

    fn check_opening(&mut self, key: BindingKey) {
        let Some((deadline, process)) = self.bindings[key].deadline.zip(self.bindings[key].process)
        else {
            return;
        };
        if !self.passed(deadline) {
            return;
        }
        if self.is_excused(key) {
            self.bindings[key].deadline = None;
            self.enter(key, self.bindings[key].phase);
        } else {
            let error = self.too_slow(process);
            self.learn_failure(&self.bindings[key].agent.name.clone(), &error);
            self.retire(key, &error);
        }
    }

    /// It is silent because it waits for the editor, or because the tower is not reading it.
    pub(super) fn is_excused(&self, key: BindingKey) -> bool {
        let mut questions = self.editor.questions.values();
        self.agents_are_paused()
            || questions.any(|question| question.is_open() && question.binding == Some(key))
    }

    fn check_turn(&mut self, key: SessionKey) {
        let Some(turn) = self.sessions[key].turn.as_ref().filter(|turn| turn.call.is_some()) else {
            return;
        };
        let Some(ending) = &turn.ending else { return self.check_silence(key) };
        let (binding, deadline) = (turn.binding, ending.deadline);
        let editor_is_stuck =
            self.agents_are_paused() && ending.editor_had == self.editor.out.taken;
        if !self.passed(deadline) {
            return;
        }
        let process = &self.processes[self.bindings[binding].place().0];
        if editor_is_stuck {
            // The agent's answer may be waiting in the pipe, and the editor would not read ours.
            let later = self.now + self.config.cancel_grace;
            if let Some(Turn { ending: Some(ending), .. }) = &mut self.sessions[key].turn {
                ending.deadline = later;
            }
            self.wake_at(later);
        } else {
            let error = process.failure(
                Kind::Failed,
                "ignored a cancel",
                "the next prompt starts it again",
            );
            tracing::warn!("{}", error.message);
            self.retire(binding, &error);
        }
    }

    fn check_idle(&mut self, key: ProcessKey) {
        let Some(heard) = self.processes.get(key).map(|process| process.heard) else { return };
        if !self.passed(heard + self.config.idle_after) {
            return;
        }
        let process = &self.processes[key];
        let can_reopen =
            process.abilities.as_ref().is_some_and(|abilities| abilities.reattach.is_some());
        let needs_it = |binding: BindingKey| {
            let binding = &self.bindings[binding];
            binding.phase != Phase::Ready
                || !binding.terminals.is_empty()
                || (binding.prompted && !can_reopen)
        };
        if process.calls.is_empty()
            && process.questions == 0
            && !self.bindings_in(key).into_iter().any(needs_it)
        {
            let error = process.failure(Kind::Failed, "was stopped", "try again");
            self.end_process(key, &error);
        } else {
            self.wake_at(self.now + self.config.idle_after);
        }
    }
}
