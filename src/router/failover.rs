//! When an agent fails in a turn: letting it rest, and going on with the next one.

use super::extension::Attempt;
use super::members::{Audience, Tone};
use super::routing::Decision;
use super::turn::Turn;
use super::{Router, SessionKey};
use crate::base::error::{Error, Kind};
use crate::catalog::{Rest, failure};

/// All that decides what follows a failed attempt.
#[derive(Clone, Copy, Default)]
struct Facts {
    /// The setting of that name.
    failover: bool,
    was_sent: bool,
    was_named: bool,
    /// It has begun something that no other agent may repeat.
    is_final: bool,
    is_command: bool,
    names_a_model: bool,
}

#[derive(Debug, PartialEq)]
struct Course {
    /// Another agent may well succeed where this one failed, so it rests.
    is_the_agents_trouble: bool,
    next: Next,
}

#[derive(Debug, PartialEq)]
enum Next {
    Nobody,
    /// The best of the agents that have not had the prompt.
    AnyAble,
    /// The same agent through its TUI, if it has one.
    StandIn,
}

impl Facts {
    /// A slash command and a model belong to one agent.
    fn may_move(self) -> bool {
        self.failover
            && !self.was_named
            && !self.is_final
            && !self.is_command
            && !self.names_a_model
    }

    fn course_after(self, kind: Kind) -> Course {
        use Kind::*;
        let is_the_agents_trouble = kind.is_limit()
            || matches!(kind, SignIn | Crashed | StartFailed | EmptyTurn | Stalled | Timeout)
            || (kind == Failed && !self.was_sent);
        // It found nothing, took nothing, or has no mode that is strict enough.
        let was_unfit = (matches!(kind, NotFound | NotDelivered) && !self.is_final)
            || (kind == PermissionDenied && !self.was_sent);
        let does_not_start = is_the_agents_trouble && !self.was_sent && kind != SignIn;
        let next = match self.was_named {
            true if does_not_start && !self.names_a_model => Next::StandIn,
            false if was_unfit || (is_the_agents_trouble && self.may_move()) => Next::AnyAble,
            _ => Next::Nobody,
        };
        Course { is_the_agents_trouble, next }
    }
}

impl Router {
    /// The limit that the turn's agent has reported on stderr past the byte `from`.
    pub(super) fn limit_on_stderr(&self, turn: &Turn, from: u64) -> Option<Error> {
        let process = self.processes.get(turn.sent.as_ref()?.process)?;
        failure::of_stderr(
            &process.agent.name,
            process.agent.signs(),
            &process.stderr.since(from),
            self.unix_time,
        )
    }

    fn facts(&self, turn: &Turn) -> Facts {
        Facts {
            failover: self.config.failover,
            was_sent: turn.sent.is_some(),
            was_named: turn.decision.named,
            is_final: turn.decision.agent.manifest.never_repeat && turn.evidence.has_acted,
            is_command: turn.prompt.is_command,
            names_a_model: turn.prompt.terms.model.is_some(),
        }
    }

    /// Whether a failure now would move the turn to another agent.
    pub(super) fn could_fail_over(&self, key: SessionKey, turn: &Turn) -> bool {
        self.facts(turn).may_move()
            && self.choose(key, None, &turn.prompt.blocks, &turn.tried()).is_ok()
    }

    /// The next agent for the turn, or the error to end it with.
    fn successor(
        &self,
        key: SessionKey,
        turn: &Turn,
        course: &Course,
        error: &Error,
    ) -> Result<Decision, Error> {
        let stand_in = self.registry.stand_in(&turn.decision.agent.name);
        let stand_in = stand_in
            .filter(|stand_in| course.next == Next::StandIn && !stand_in.manifest.by_name_only);
        let stand_in = stand_in.map(|stand_in| (stand_in.name.as_str(), "it stands in"));
        let (moves, error) = (course.next == Next::AnyAble, error.clone());
        match self.choose(key, stand_in, &turn.prompt.blocks, &turn.tried()) {
            Ok(decision) if moves || stand_in.is_some() => Ok(decision),
            Ok(_) if course.is_the_agents_trouble => {
                Err(self.with_alternatives(key, turn, self.with_attempts(turn, error)))
            }
            Err(none)
                if moves && error.kind == Kind::NotFound && turn.prompt.attempts.is_empty() =>
            {
                Err(Error { message: format!("{}; {}", error.message, none.message), ..none })
            }
            _ if moves => Err(self.with_attempts(turn, error)),
            _ => Err(error),
        }
    }

    /// Gives the turn to the next agent. Otherwise returns the error to end it with.
    pub(super) fn fail_over(&mut self, key: SessionKey, error: Error) -> Option<Error> {
        let turn = self.sessions[key].turn()?;
        if turn.prompt.terms.probe || self.stage == super::Stage::Stopping {
            return Some(error);
        }
        let (course, name, now) = (
            self.facts(turn).course_after(error.kind),
            turn.decision.agent.name.clone(),
            self.unix_time,
        );
        if course.is_the_agents_trouble {
            self.learn(&name, |profile| {
                profile.rest = Some(Rest::after(&error, profile.rest.as_ref(), now))
            });
        }
        let decision = match self.successor(key, self.sessions[key].turn()?, &course, &error) {
            Ok(next) => {
                Decision { is_news: true, reason: format!("it is next after {name}"), ..next }
            }
            Err(error) => return Some(error),
        };

        let mut turn = self.sessions[key].take_turn(self.now)?;
        self.bindings[turn.binding].is_muted = turn.sent.is_some();
        turn.prompt.is_half_done |=
            turn.evidence.has_acted && !turn.decision.agent.manifest.read_only;
        let told =
            if turn.prompt.is_half_done { ", which is told what was already done" } else { "" };
        let note = format!(
            "{}. Going on with {}{told}.",
            error.message.trim_end_matches('.'),
            decision.agent.name
        );
        turn.prompt.attempts.push(Attempt { agent: name, error: Some(error) });
        self.note(key, Audience::NotScripts, Tone::Warning, &note);
        self.assign(key, turn.prompt, decision);
        self.due.push_back(key);
        None
    }

    fn with_alternatives(&self, key: SessionKey, turn: &Turn, mut error: Error) -> Error {
        let names = self.able_agents(key, &turn.prompt.blocks, &turn.tried());
        if let Some(first) = names.first() {
            let how = if self.sessions[key].sender.is_own { "--target" } else { "/agent" };
            error.hint = format!(
                "{}; {} could take over, as with `{how} {first}`",
                error.hint,
                names.join(", ")
            );
        }
        error
    }

    /// Lists every agent that failed, and those that were not tried because they rest.
    fn with_attempts(&self, turn: &Turn, last: Error) -> Error {
        let tried = turn.tried();
        let resting = self
            .registry
            .installed()
            .filter(|agent| !tried.contains(&agent.name) && !turn.decision.named);
        let resting = resting.filter_map(|agent| {
            Some(self.registry.rest(agent, self.unix_time)?.describe(&agent.name))
        });
        let earlier = turn.prompt.attempts.iter().filter_map(|attempt| attempt.error.clone());
        let all: Vec<_> = earlier.chain([last.clone()]).chain(resting).collect();
        if all.len() == 1 {
            return last;
        }
        let failed = &all[..=turn.prompt.attempts.len()];
        let first = failed.iter().find(|error| error.kind != Kind::NotFound).unwrap_or(&last);
        let main = failed
            .iter()
            .find(|error| matches!(error.kind, Kind::Quota | Kind::RateLimit))
            .unwrap_or(first);
        let list: Vec<_> = all
            .iter()
            .enumerate()
            .map(|(at, error)| format!("({}) {}", at + 1, error.message))
            .collect();
        Error { message: format!("no agent could answer: {}", list.join("; ")), ..main.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_moves_only_where_that_is_safe_and_wanted() {
        let sent = Facts { failover: true, was_sent: true, ..Facts::default() };
        let named = Facts { was_named: true, was_sent: false, ..sent };
        for (facts, kind, rests, next) in [
            (sent, Kind::Quota, true, Next::AnyAble),
            (sent, Kind::Failed, false, Next::Nobody),
            (sent, Kind::PermissionDenied, false, Next::Nobody),
            (Facts { failover: false, ..sent }, Kind::Crashed, true, Next::Nobody),
            (Facts { failover: false, ..sent }, Kind::NotFound, false, Next::AnyAble),
            (Facts { is_final: true, ..sent }, Kind::Crashed, true, Next::Nobody),
            (Facts { is_command: true, ..sent }, Kind::Crashed, true, Next::Nobody),
            (named, Kind::StartFailed, true, Next::StandIn),
            (named, Kind::SignIn, true, Next::Nobody),
            (Facts { names_a_model: true, ..named }, Kind::StartFailed, true, Next::Nobody),
        ] {
            assert_eq!(
                facts.course_after(kind),
                Course { is_the_agents_trouble: rests, next },
                "{kind:?}"
            );
        }
    }
}
