//! When an agent fails in a turn: letting it rest, and going on with the next one.

use super::editor::Tone;
use super::extension::Attempt;
use super::turn::Turn;
use super::{Core, Role, SessionKey};
use crate::base::error::{Error, Kind};
use crate::catalog::{Rest, failure};
use crate::router::journal::Entry;
use crate::router::routing::Decision;

/// Another agent may well succeed where one failed in this way.
fn is_the_agents_trouble(error: &Error, turn: &Turn) -> bool {
    use Kind::*;
    error.kind.is_limit()
        || matches!(error.kind, SignIn | Crashed | StartFailed | EmptyTurn | Stalled | Timeout)
        || (error.kind == Failed && !turn.was_sent)
}

impl Core {
    /// The limit that the turn's agent has reported on stderr past the byte `from`.
    pub(super) fn limit_on_stderr(&self, turn: &Turn, from: u64) -> Option<Error> {
        let process = self.processes.get(turn.process?)?;
        failure::of_stderr(
            &process.agent.name,
            process.agent.signs(),
            &process.stderr.since(from),
            self.unix_time,
        )
    }

    /// Whether a failure now would move the turn to another agent.
    pub(super) fn could_fail_over(&self, key: SessionKey, turn: &Turn) -> bool {
        self.may_fail_over(turn)
            && self.choose(key, None, &turn.prompt.blocks, &turn.tried()).is_ok()
    }

    /// A slash command and a model belong to one agent.
    fn may_fail_over(&self, turn: &Turn) -> bool {
        self.config.failover
            && !turn.decision.named
            && !turn.is_final()
            && !turn.prompt.is_command
            && turn.prompt.terms.model.is_none()
    }

    /// Gives the turn to the next agent. Otherwise returns the error to end it with.
    pub(super) fn fail_over(&mut self, key: SessionKey, error: Error) -> Option<Error> {
        let turn = self.sessions[key].turn.as_ref()?;
        if turn.prompt.terms.probe {
            return Some(error);
        }
        let is_trouble = is_the_agents_trouble(&error, turn);
        // It was not fit for the work: it found nothing, took nothing, or has no mode that is strict enough.
        let was_unfit = matches!(error.kind, Kind::NotFound | Kind::NotDelivered)
            && !turn.is_final()
            || (error.kind == Kind::PermissionDenied && !turn.was_sent);
        let moves = (is_trouble && self.may_fail_over(turn)) || (was_unfit && !turn.decision.named);
        let (name, tried) = (turn.decision.agent.name.clone(), turn.tried());
        if is_trouble {
            let now = self.unix_time;
            self.learn(&name, |profile| {
                profile.rest = Some(Rest::after(&error, profile.rest.as_ref(), now))
            });
        }
        let turn = self.sessions[key].turn.as_ref()?;
        // An agent that does not start is still reached through its TUI, even when it was named.
        let is_broken = is_trouble
            && !turn.was_sent
            && error.kind != Kind::SignIn
            && turn.prompt.terms.model.is_none();
        let stand_in = self
            .registry
            .stand_in(&name)
            .filter(|own| is_broken && turn.decision.named && !own.manifest.by_name_only);
        let stand_in = stand_in.map(|own| (own.name.as_str(), "it stands in"));
        let mut decision = match self.choose(key, stand_in, &turn.prompt.blocks, &tried) {
            Ok(decision) if moves || stand_in.is_some() => Decision { is_news: true, ..decision },
            Ok(_) if is_trouble => {
                return Some(self.with_alternatives(key, turn, self.with_attempts(turn, error)));
            }
            Err(none)
                if moves && error.kind == Kind::NotFound && turn.prompt.attempts.is_empty() =>
            {
                return Some(Error {
                    message: format!("{}; {}", error.message, none.message),
                    ..none
                });
            }
            _ if moves => return Some(self.with_attempts(turn, error)),
            _ => return Some(error),
        };

        let mut turn = self.sessions[key].turn.take()?;
        self.bindings[turn.binding].muted = turn.was_sent;
        turn.prompt.is_half_done |= turn.has_acted && !turn.decision.agent.manifest.read_only;
        let told =
            if turn.prompt.is_half_done { ", which is told what was already done" } else { "" };
        let note = format!(
            "{}. Going on with {}{told}.",
            error.message.trim_end_matches('.'),
            decision.agent.name
        );
        decision.reason = format!("it is next after {name}");
        turn.prompt.attempts.push(Attempt { agent: name, error: Some(error) });
        match self.role {
            Role::Headless => self.record(key, &Entry::Note(note.into())),
            Role::Editor { .. } => self.note(key, Tone::Warning, &note),
        }
        self.assign(key, turn.prompt, decision);
        self.due.push_back(key);
        None
    }

    fn with_alternatives(&self, key: SessionKey, turn: &Turn, mut error: Error) -> Error {
        let names = self.able_agents(key, &turn.prompt.blocks, &turn.tried());
        if let Some(first) = names.first() {
            let how = if self.role == Role::Headless { "--target" } else { "/agent" };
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
