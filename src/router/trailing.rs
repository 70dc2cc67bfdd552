//! Chunks that an agent sends just behind its turn's result, which belong to the answer.

use std::time::Duration;

use super::turn::TurnState;
use super::{BindingKey, Router, SessionKey};
use crate::acp::Raw;

/// How long an agent whose chunks trail has to be quiet behind its result.
const TRAIL: Duration = Duration::from_millis(40);
/// The same while it has said nothing, where the turn would otherwise fail.
const TRAIL_OF_NOTHING: Duration = Duration::from_secs(1);
/// A chunk this soon behind a turn shows that they do.
const LATE: Duration = Duration::from_millis(250);

impl Router {
    /// Holds the result back, for an agent that is known to send chunks behind it.
    pub(super) fn waits_for_last_chunks(&mut self, key: SessionKey, result: Raw<'_>) -> bool {
        let Some(turn) = self.sessions[key].turn_mut() else { return false };
        let agent = &self.bindings[turn.binding].agent;
        let trails = agent.manifest.trails
            || self.registry.profile(&agent.name).is_some_and(|profile| profile.trails);
        if let (TurnState::Running { call }, true) = (&turn.state, trails) {
            (turn.state, turn.silence.heard) =
                (TurnState::Trailing { call: *call, result: result.json().into() }, self.now);
            self.wake_at(self.now + TRAIL);
        }
        self.sessions[key]
            .turn()
            .is_some_and(|turn| matches!(turn.state, TurnState::Trailing { .. }))
    }

    pub(super) fn check_trailing(&mut self, key: SessionKey) {
        if self.sessions[key]
            .turn()
            .map(|turn| {
                turn.silence.heard + if turn.evidence.produced { TRAIL } else { TRAIL_OF_NOTHING }
            })
            .is_some_and(|due| self.passed(due))
        {
            self.stop_trailing(key);
        }
    }

    pub(super) fn stop_trailing(&mut self, key: SessionKey) {
        let Some(turn) = self.sessions[key].turn_mut() else { return };
        let TurnState::Trailing { call, result } = &mut turn.state else { return };
        let (call, result) = (*call, std::mem::take(result));
        turn.state = TurnState::Running { call };
        turn.sent
            .as_ref()
            .and_then(|sent| self.processes.get_mut(sent.process)?.calls.remove(&call));
        self.prompt_answered(key, Raw::trusted(&result));
    }

    pub(super) fn note_late_chunk(&mut self, key: BindingKey) {
        let binding = &self.bindings[key];
        if binding.answered.is_some_and(|at| self.now < at + LATE) {
            self.learn(&binding.agent.name.clone(), |profile| profile.trails = true);
        }
    }
}
