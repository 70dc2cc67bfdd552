//! How a turn ends, and the one answer that the editor gets.

use super::editor::{self, Answer, Tone};
use super::evidence::Evidence;
use super::turn::{Prompt, Turn};
use super::{Core, Role, SessionKey};
use crate::acp::{Raw, code, field};
use crate::base::error::{Error, Kind};
use crate::catalog::{Health, Profile, failure};
use crate::router::journal::{End, Entry};

pub const CANCELLED: &str = r#"{"stopReason":"cancelled"}"#;

/// An attempt that has failed, and waits for [`Core::after_failure`].
pub struct Failure {
    error: Error,
    /// What an editor gets if the error stays as it is.
    answer: Option<Answer>,
}

impl Core {
    pub(super) fn prompt_answered(&mut self, key: SessionKey, result: Raw<'_>) {
        let Some(turn) = &self.sessions[key].turn else { return };
        let (agent, evidence, fields) =
            (&self.bindings[turn.binding].agent, &turn.evidence, result.fields());
        if turn.is_cancelled() {
            self.cut_off(key);
            return self.finish_turn(
                key,
                Ok(fields.with(&[(field::STOP_REASON, Some("\"cancelled\""))])),
                None,
            );
        }
        let failed = |kind, what: &str| {
            Some(Error::new(kind, format!("{} {what}", agent.name), "try again"))
        };
        let is_inconclusive =
            fields.get(field::META).and_then(|meta| meta.get("inconclusive")?.parse())
                == Some(true);
        let failure = match fields.text(field::STOP_REASON).as_deref() {
            _ if turn.ending.is_some() => failed(Kind::Failed, "was stopped"),
            _ if is_inconclusive && !turn.decision.named => failed(Kind::NotFound, "found nothing"),
            None => failed(Kind::Failed, "ended the turn without a stop reason"),
            Some("end_turn") if !evidence.produced && !turn.prompt.is_command => {
                failed(Kind::EmptyTurn, "ended the turn without an answer")
            }
            Some("end_turn") => evidence.short_last_message().and_then(|(message, has_id)| {
                failure::of_answer(&agent.name, agent.signs(), &message, has_id, self.unix_time)
            }),
            Some(_) => None,
        };
        let answer = Ok(result.json().into());
        if let Some(error) = failure {
            // In an editor the user sees the emptiness, and only needs to know whose it is.
            let answer = (error.kind == Kind::EmptyTurn).then_some(answer);
            return self.fail_attempt(key, Failure { error, answer });
        }
        let name = agent.name.clone();
        if self
            .registry
            .profile(&name)
            .is_some_and(|own| own.rest.is_some() || own.health != Some(Health::READY))
        {
            self.learn(&name, |profile| {
                (profile.rest, profile.health) = (None, Some(Health::READY))
            });
        }
        self.finish_turn(key, answer, None);
    }

    pub(super) fn prompt_failed(&mut self, key: SessionKey, raw: Raw<'_>, error: Error) {
        let names_a_file =
            raw.get("data").is_some_and(|data| data.get("uri").or(data.get("path")).is_some());
        let is_lost =
            raw.get("code").and_then(Raw::parse) == Some(code::NOT_FOUND) && !names_a_file;
        let is_untouched = |turn: &mut Turn| {
            is_lost && !turn.prompt.was_resent && !turn.evidence.produced && turn.ending.is_none()
        };
        if let Some(turn) = self.sessions[key].turn.take_if(is_untouched) {
            self.start_afresh(turn.binding);
            self.assign(key, Prompt { was_resent: true, ..turn.prompt }, turn.decision);
            return self.due.push_back(key);
        }
        // Some agents open a session for anyone, and want the sign-in only now.
        if let Some(turn) = self.sessions[key].turn.as_ref().filter(|_| error.kind == Kind::SignIn)
        {
            self.learn_failure(&turn.decision.agent.name.clone(), &error);
        }
        let answer = Err(editor::relayed_error(raw, Some(&self.sessions[key].id), &error));
        self.fail_attempt(key, Failure { error, answer: Some(answer) });
    }

    pub(super) fn end_probe(&mut self, key: SessionKey, agent: &str) {
        self.learn(agent, Profile::forgive);
        self.finish_turn(key, Ok(r#"{"stopReason":"end_turn"}"#.into()), None);
    }

    /// Ends the attempt in the tower's own words. A cancel or an earlier cause outranks `error`.
    pub(super) fn abandon_turn(&mut self, key: SessionKey, error: Error) {
        self.fail_attempt(key, Failure { error, answer: None });
    }

    /// What follows is decided once the event at hand is fully applied.
    fn fail_attempt(&mut self, key: SessionKey, failure: Failure) {
        let Some(turn) = self.sessions[key].turn.as_ref().filter(|turn| turn.failure.is_none())
        else {
            return;
        };
        let cause = turn.ending.as_ref().and_then(|ending| ending.cause.clone());
        let is_vague = matches!(
            cause.as_ref().unwrap_or(&failure.error).kind,
            Kind::Failed | Kind::EmptyTurn | Kind::Stalled
        );
        let limit = is_vague.then(|| self.limit_on_stderr(turn, turn.stderr_at_start)).flatten();
        let failure = limit.or(cause).map_or(failure, |error| Failure { error, answer: None });
        self.cut_off(key);
        if let Some(turn) = &mut self.sessions[key].turn {
            turn.failure = Some(failure);
        }
        self.due.push_back(key);
    }

    pub(super) fn after_failure(&mut self, key: SessionKey, failure: Failure) {
        if self.sessions[key].turn.as_ref().is_some_and(Turn::is_cancelled) {
            return self.finish_turn(key, Ok(CANCELLED.into()), None);
        }
        let Some(error) = self.fail_over(key, failure.error.clone()) else { return };
        match failure.answer.filter(|_| self.role != Role::Headless) {
            Some(answer @ Ok(_)) if error.message == failure.error.message => {
                self.note(key, Tone::Warning, &format!("{error}."));
                self.finish_turn(key, answer, None)
            }
            Some(answer @ Err(_)) if error == failure.error => {
                self.finish_turn(key, answer, Some(error))
            }
            _ => self.finish_turn(key, Err(editor::error_json(&error)), Some(error)),
        }
    }

    /// Leaves no request to the agent, and no tool call or dialog in the editor, open.
    fn cut_off(&mut self, key: SessionKey) {
        let Some(turn) = &mut self.sessions[key].turn else { return };
        if let Some((call, process)) =
            turn.call.take().zip(turn.process.and_then(|own| self.processes.get_mut(own)))
        {
            process.calls.remove(&call);
            self.bindings[turn.binding].muted = turn.ending.is_some();
        }
        let (binding, evidence) = (turn.binding, std::mem::take(&mut turn.evidence));
        turn.has_acted |= evidence.has_acted;
        self.withdraw_dialogs(binding);
        for line in self.fail_tools(key, &evidence) {
            self.record_update(key, &line);
        }
    }

    /// Returns the lines that it sent.
    pub(super) fn fail_tools(&mut self, key: SessionKey, evidence: &Evidence) -> Vec<String> {
        let session = &self.sessions[key].id;
        let fail = |tool: &String| {
            let update = format!(
                r#"{{"sessionUpdate":"tool_call_update","toolCallId":{tool},"status":"failed","rawOutput":"cut off before it ended"}}"#
            );
            self.editor.update(session, &update);
            editor::update_line(session, &update)
        };
        evidence.open_tools.iter().map(fail).collect()
    }

    /// Takes the turn out of its session, and with it the right to answer.
    fn finish_turn(&mut self, key: SessionKey, answer: Answer, error: Option<Error>) {
        let Some(turn) = self.sessions[key].turn.take() else { return };
        self.due.push_back(key);
        if turn.prompt.terms.probe {
            return self.editor.answer(&turn.prompt.id, &answer);
        }
        let (binding, number) =
            (&mut self.bindings[turn.binding], self.sessions[key].log.history.turns());
        // Some agents forget a prompt that failed, and with it the handover that it carried.
        if turn.was_sent && turn.catches_up && (error.is_none() || !turn.carried_handover) {
            binding.seen = number;
        }
        let result =
            answer.as_ref().map(|result| Raw::trusted(result).fields()).unwrap_or_default();
        let stop_reason = result.text(field::STOP_REASON).map(String::from);
        let usage = result.get("usage").and_then(Raw::parse).unwrap_or_default();
        self.record(key, &Entry::End(End { stop_reason, error, usage }));
        self.answer_when_saved(key, turn.prompt.id, answer);
    }
}
