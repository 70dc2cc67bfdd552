//! Deadlines. There is one alarm, set to the earliest; when it rings, all are looked at.

use std::time::Instant;

use humantime::format_duration;

use super::members::Following;
use super::process::Purpose;
use super::turn::TurnState;
use super::{BindingKey, ProcessKey, Router, SessionKey};
use crate::base::error::{Error, Kind};

impl Router {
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
            let greeting = self.sessions[key].members.iter().find_map(|member| {
                if let Following::Greeting(_, at) = member.state { Some(at) } else { None }
            });
            if greeting.is_some_and(|at| self.passed(at)) {
                self.greet(key);
            }
            if self.sessions[key].controls_due.is_some_and(|at| self.passed(at)) {
                self.show_controls(key);
            }
            self.check_turn(key);
        }
        self.expire_questions();
        self.settle();
        self.check_for_idleness();
    }

    fn check_calls(&mut self, key: ProcessKey) {
        let Some(process) = self.processes.get(key) else { return };
        let deadlines: Vec<_> =
            process.calls.iter().filter_map(|(id, call)| Some((*id, call.deadline?))).collect();
        for (id, deadline) in deadlines {
            if !self.passed(deadline) {
                continue;
            }
            let paused = self.agent_is_paused(key);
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
        let Some((deadline, process)) =
            self.bindings[key].phase.deadline().copied().zip(self.bindings[key].process())
        else {
            return;
        };
        if !self.passed(deadline) {
            return;
        }
        if self.is_excused(key) {
            let later = self.now + self.config.start_timeout;
            self.bindings[key].phase.deadline().into_iter().for_each(|own| *own = later);
            self.wake_at(later);
        } else {
            let error = self.too_slow(process);
            self.learn_failure(&self.bindings[key].agent.name.clone(), &error);
            self.retire(key, &error);
        }
    }

    /// It is silent because it waits for a client, or because the tower is not reading it.
    pub(super) fn is_excused(&self, key: BindingKey) -> bool {
        self.bindings[key].process().is_some_and(|process| self.agent_is_paused(process))
            || self.requests.iter().any(|(_, open)| open.binding == Some(key))
    }

    fn check_turn(&mut self, key: SessionKey) {
        match self.sessions[key].turn().map(|turn| &turn.state) {
            Some(TurnState::Trailing { .. }) => return self.check_trailing(key),
            Some(TurnState::Waiting(_)) => return self.check_wait(key),
            _ => self.check_retry(key),
        }
        let Some(turn) = self.sessions[key].turn().filter(|turn| turn.state.is_with_agent()) else {
            return;
        };
        let TurnState::Stopping { deadline, sender_had, .. } = turn.state else {
            return self.check_silence(key);
        };
        let (binding, place) = (turn.binding, self.bindings[turn.binding].place().0);
        let sender_is_stuck = self.agent_is_paused(place)
            && sender_had == self.clients.taken(turn.prompt.request.client);
        if !self.passed(deadline) {
            return;
        }
        let process = &self.processes[place];
        if sender_is_stuck {
            // The agent's answer may be waiting in the pipe, and the sender would not read ours.
            let later = self.now + self.config.cancel_grace;
            if let Some(TurnState::Stopping { deadline, .. }) =
                self.sessions[key].turn_mut().map(|turn| &mut turn.state)
            {
                *deadline = later;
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
        let can_reopen = process.abilities().is_some_and(|abilities| abilities.reattach.is_some());
        let needs_it = |binding: BindingKey| {
            let binding = &self.bindings[binding];
            !binding.is_ready()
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
