//! When an agent fails in a turn: letting it rest, and going on with the next one.

use super::extension::Attempt;
use super::members::{Audience, Tone};
use super::offers::Offer;
use super::routing::Decision;
use super::turn::Turn;
use super::{Router, SessionKey};
use crate::base::error::{Error, Kind};
use crate::catalog::failure::{Meaning, Signs};
use crate::catalog::{Rest, Source};

/// A handover that an agent could not take is cut to a quarter, but no further than this.
const SMALLEST_HANDOVER: usize = 2 << 10;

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
    is_builtin: bool,
    /// This agent has had the prompt in a new session already.
    was_resent: bool,
    /// Its context holds more than this prompt.
    has_past: bool,
    /// It said nothing, and its handover could be smaller.
    may_have_choked: bool,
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
    /// The same agent, in a new session with a handover.
    Afresh,
}

impl Facts {
    /// A slash command and a model belong to one agent.
    fn could_move(self) -> bool {
        self.failover && !self.is_final && !self.is_command && !self.names_a_model
    }

    fn may_move(self) -> bool {
        self.could_move() && !self.was_named
    }

    /// A failure is the agent's, unless it is known to be the prompt's or the user's own doing.
    fn course_after(self, meaning: Meaning) -> Course {
        use Kind::*;
        let kind = match meaning {
            Meaning::Failure(kind) => kind,
            Meaning::SessionLost | Meaning::ContextFull => {
                let helps = !self.was_resent
                    && !self.is_final
                    && (meaning == Meaning::SessionLost || (self.has_past && !self.is_command));
                let next = if helps {
                    Next::Afresh
                } else if self.may_move() {
                    Next::AnyAble
                } else {
                    Next::Nobody
                };
                return Course { is_the_agents_trouble: false, next };
            }
            Meaning::BadPrompt | Meaning::Retry | Meaning::Remark => Usage,
        };
        let is_the_agents_trouble = kind.is_limit()
            || matches!(kind, SignIn | Crashed | StartFailed | EmptyTurn | Stalled | Timeout)
            || (kind == Failed && !(self.was_sent && (self.is_builtin || self.is_command)));
        // It found nothing, took nothing, or has no mode that is strict enough.
        let was_unfit = (matches!(kind, NotFound | NotDelivered) && !self.is_final)
            || (kind == PermissionDenied && !self.was_sent);
        let does_not_start = is_the_agents_trouble && !self.was_sent && kind != SignIn;
        let next = match self.was_named {
            _ if kind == Crashed && self.may_have_choked && !self.was_resent => Next::Afresh,
            true if does_not_start && !self.names_a_model => Next::StandIn,
            false if was_unfit || (is_the_agents_trouble && self.may_move()) => Next::AnyAble,
            _ => Next::Nobody,
        };
        Course { is_the_agents_trouble: is_the_agents_trouble && next != Next::Afresh, next }
    }
}

impl Router {
    /// The limit that the turn's agent has reported on stderr past the byte `from`.
    pub(super) fn limit_on_stderr(&self, turn: &Turn, from: u64) -> Option<Error> {
        let process = self.processes.get(turn.sent.as_ref()?.process)?;
        Signs::of(&process.agent, self.unix_time).on_stderr(&process.stderr.since(from))
    }

    fn facts(&self, key: SessionKey, turn: &Turn) -> Facts {
        Facts {
            failover: self.config.failover,
            was_sent: turn.sent.is_some(),
            was_named: turn.decision.named,
            is_final: turn.decision.agent.manifest.never_repeat && turn.evidence.has_acted,
            is_command: turn.prompt.is_command,
            names_a_model: turn.prompt.terms.model.is_some(),
            is_builtin: turn.decision.agent.source == Source::Builtin,
            was_resent: turn.prompt.resent > 0,
            has_past: turn.evidence.has_acted || self.sessions[key].log.history.turns() > 1,
            may_have_choked: !turn.evidence.has_acted
                && turn
                    .sent
                    .as_ref()
                    .is_some_and(|sent| sent.handover_size > 4 * SMALLEST_HANDOVER),
        }
    }

    pub(super) fn may_move(&self, key: SessionKey, turn: &Turn) -> bool {
        self.facts(key, turn).may_move()
    }

    /// The agent that a failure now would move the turn to.
    pub(super) fn next_in_line(&self, key: SessionKey, turn: &Turn) -> Option<Decision> {
        self.may_move(key, turn)
            .then(|| self.choose(key, None, turn.prompt.request_blocks(), &turn.tried()).ok())?
    }

    pub(super) fn could_fail_over(&self, key: SessionKey, turn: &Turn) -> bool {
        self.next_in_line(key, turn).is_some()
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
        match self.choose(key, stand_in, turn.prompt.request_blocks(), &turn.tried()) {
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

    /// The real cause of a failure in a folder that is no longer there. The next agent would do no better.
    pub(super) fn gone_folder(&self, key: SessionKey, failure: &Error) -> Option<Error> {
        let folder = &self.sessions[key].opening.cwd;
        let may_be_why = matches!(
            failure.kind,
            Kind::Failed | Kind::Usage | Kind::StartFailed | Kind::Crashed | Kind::EmptyTurn
        );
        (may_be_why && !folder.is_dir()).then(|| {
            let message = format!("this conversation's folder {} is gone", folder.display());
            Error::new(Kind::NotFound, message, "close the session, and open it from its new place")
        })
    }

    /// Has the turn go on, or wait for the user. Otherwise returns the error to end it with.
    pub(super) fn fail_over(&mut self, key: SessionKey, cause: Error) -> Option<Error> {
        let turn = self.sessions[key].turn()?;
        if turn.prompt.terms.probe || self.stage == super::Stage::Stopping {
            return Some(cause);
        } else if let Some(error) = self.gone_folder(key, &cause) {
            return Some(error);
        }
        let (mut facts, meaning, name, now) = (
            self.facts(key, turn),
            Meaning::of(&cause),
            turn.decision.agent.name.clone(),
            self.unix_time,
        );
        // A pane's agent that reports a limit has stopped, so the work cannot be done twice.
        facts.is_final &= !cause.kind.is_limit();
        let (course, binding, handover_size) = (
            facts.course_after(meaning),
            turn.binding,
            turn.sent.as_ref().map_or(0, |sent| sent.handover_size),
        );
        if meaning == Meaning::ContextFull || (cause.kind == Kind::Crashed && facts.may_have_choked)
        {
            let budget = &mut self.bindings[binding].handover_budget;
            *budget = (if handover_size > 0 { handover_size.min(*budget) } else { *budget } / 4)
                .max(SMALLEST_HANDOVER);
        }
        if course.next == Next::Afresh
            || matches!(meaning, Meaning::ContextFull | Meaning::SessionLost)
        {
            self.start_afresh(binding);
        }
        if course.next == Next::Afresh {
            self.resend(key, &cause);
            return None;
        } else if course.is_the_agents_trouble {
            self.learn(&name, |profile| {
                profile.rest = Some(Rest::after(&cause, profile.rest.as_ref(), now))
            });
        }
        let turn = self.sessions[key].turn()?;
        let mut error = match self.successor(key, turn, &course, &cause) {
            Ok(next) => {
                self.go_on_with(
                    key,
                    Decision { is_news: true, reason: format!("it is next after {name}"), ..next },
                    cause,
                );
                return None;
            }
            Err(error) => error,
        };
        if !course.is_the_agents_trouble || facts.is_builtin || facts.is_final {
            return Some(error);
        }
        // An editor signs in when it gets that error, and the user has asked for this very agent.
        let may_offer = facts.was_named
            && facts.could_move()
            && (cause.kind != Kind::SignIn || self.sessions[key].sender.is_own);
        let other = may_offer
            .then(|| self.choose(key, None, turn.prompt.request_blocks(), &turn.tried()).ok())
            .flatten();
        let first_back = self.first_to_return(key, turn);
        if let Some((next, until)) = &first_back {
            let how = if self.sessions[key].sender.is_own && !turn.prompt.terms.is_from_helper() {
                ", and --wait-for-reset waits for that"
            } else {
                ""
            };
            error.hint = format!(
                "{}; {} is tried again from {}{how}",
                error.hint,
                next.agent.name,
                crate::base::text::local_time(*until)
            );
        }
        let offers = other
            .map(Offer::GoOn)
            .into_iter()
            .chain(first_back.map(|(next, until)| Offer::Wait(next, until)));
        self.offer(key, offers.collect(), &cause, error)
    }

    /// For another attempt at its prompt.
    pub(super) fn take_failed_turn(&mut self, key: SessionKey) -> Option<Turn> {
        let mut turn = self.sessions[key].take_turn(self.now)?;
        self.bindings[turn.binding].is_muted = turn.sent.is_some();
        turn.prompt.is_half_done |=
            turn.evidence.has_acted && !turn.decision.agent.manifest.read_only;
        if turn.sent.is_some() {
            self.count_turn(key, turn.binding, &serde_json::Value::Null);
        }
        Some(turn)
    }

    fn resend(&mut self, key: SessionKey, cause: &Error) {
        // An agent that has lost its session never took the prompt, so that was no turn of its.
        let is_lost = Meaning::of(cause) == Meaning::SessionLost;
        if let Some(turn) =
            self.sessions[key].turn_mut().filter(|turn| is_lost && !turn.evidence.has_acted)
        {
            turn.sent = None;
        }
        let Some(mut turn) = self.take_failed_turn(key) else { return };
        turn.prompt.resent += 1;
        let binding = &mut self.bindings[turn.binding];
        // It stays in use, with its mode, but the note below replaces the one on opening.
        binding.is_starting_afresh = true;
        let note = format!(
            "{}. It goes on in a new session, with a record of the conversation.",
            cause.message.trim_end_matches('.')
        );
        self.note(key, Audience::All, Tone::Warning, &note);
        self.assign(key, turn.prompt, turn.decision);
        self.due.push_back(key);
    }

    pub(super) fn go_on_with(&mut self, key: SessionKey, next: Decision, cause: Error) {
        let Some(mut turn) = self.take_failed_turn(key) else { return };
        let told =
            if turn.prompt.is_half_done { ", which is told what was already done" } else { "" };
        let what = turn.evidence.without_what_was_said(&cause.message);
        let note =
            format!("{}. Going on with {}{told}.", what.trim_end_matches('.'), next.agent.name);
        turn.prompt.resent = 0;
        turn.prompt
            .attempts
            .push(Attempt { agent: turn.decision.agent.name.clone(), error: Some(cause) });
        self.note(key, Audience::NotScripts, Tone::Warning, &note);
        self.assign(key, turn.prompt, next);
        self.due.push_back(key);
    }

    fn with_alternatives(&self, key: SessionKey, turn: &Turn, mut error: Error) -> Error {
        let names = self.able_agents(key, turn.prompt.request_blocks(), &turn.tried());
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
            (sent, Kind::Failed, true, Next::AnyAble),
            (sent, Kind::Refused, false, Next::Nobody),
            (Facts { is_command: true, ..sent }, Kind::Failed, false, Next::Nobody),
            (Facts { may_have_choked: true, ..sent }, Kind::Crashed, false, Next::Afresh),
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
                facts.course_after(Meaning::Failure(kind)),
                Course { is_the_agents_trouble: rests, next },
                "{kind:?}"
            );
        }
    }
}
