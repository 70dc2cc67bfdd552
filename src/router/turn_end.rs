//! How a turn ends, and the one answer that its sender gets.

use super::clients::Answer;
use super::journal::{End, Entry};
use super::members::{Audience, Tone};
use super::turn::{Prompt, Turn, TurnState};
use super::{Router, SessionKey};
use crate::acp::messages::{CANCELLED, END_TURN, update_line};
use crate::acp::{Raw, code, error_json, field, quote, relayed_error};
use crate::base::error::{Error, Kind};
use crate::catalog::{Health, Profile, failure};

/// Why an attempt has ended early.
#[derive(Clone)]
pub enum Failure {
    Cancelled,
    /// An editor gets `answer`, which is the agent's own, if the error stays as it is.
    Error {
        error: Error,
        answer: Option<Answer>,
    },
}

impl Router {
    pub(super) fn prompt_answered(&mut self, key: SessionKey, result: Raw<'_>) {
        let Some(turn) = self.sessions[key].turn() else { return };
        let (agent, evidence, fields) =
            (&self.bindings[turn.binding].agent, &turn.evidence, result.fields());
        if matches!(turn.state, TurnState::Stopping { why: None, .. }) {
            self.cut_off(key);
            return self.finish_turn(
                key,
                Ok(fields.with(&[(field::STOP_REASON, Some(&quote("cancelled")))])),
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
            _ if !turn.is_running() => failed(Kind::Failed, "was stopped"),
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
            return self.fail_attempt(key, error, answer);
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
        let is_untouched =
            |turn: &Turn| !turn.prompt.was_resent && !turn.evidence.produced && turn.is_running();
        let session = &mut self.sessions[key];
        if is_lost
            && session.turn().is_some_and(is_untouched)
            && let Some(turn) = session.take_turn(self.now)
        {
            self.start_afresh(turn.binding);
            self.assign(key, Prompt { was_resent: true, ..turn.prompt }, turn.decision);
            return self.due.push_back(key);
        }
        // Some agents open a session for anyone, and want the sign-in only now.
        if let Some(turn) = self.sessions[key].turn().filter(|_| error.kind == Kind::SignIn) {
            self.learn_failure(&turn.decision.agent.name.clone(), &error);
        }
        let answer = Err(relayed_error(raw, Some(self.sessions[key].id.json()), &error));
        self.fail_attempt(key, error, Some(answer));
    }

    pub(super) fn end_probe(&mut self, key: SessionKey, agent: &str) {
        self.learn(agent, Profile::forgive);
        self.finish_turn(key, Ok(END_TURN.into()), None);
    }

    /// Ends the attempt in the tower's own words. A cancel or an earlier cause outranks `error`.
    pub(super) fn abandon_turn(&mut self, key: SessionKey, error: Error) {
        self.fail_attempt(key, error, None);
    }

    fn fail_attempt(&mut self, key: SessionKey, error: Error, answer: Option<Answer>) {
        let Some(turn) = self.sessions[key].turn() else { return };
        let explained = |error: Error, answer| {
            let is_vague = matches!(error.kind, Kind::Failed | Kind::EmptyTurn | Kind::Stalled);
            let since = turn.sent.as_ref().filter(|_| is_vague).map(|sent| sent.stderr_at_start);
            match since.and_then(|since| self.limit_on_stderr(turn, since)) {
                Some(error) => Failure::Error { error, answer: None },
                None => Failure::Error { error, answer },
            }
        };
        let failure = match &turn.state {
            TurnState::Failed(_) => return,
            TurnState::Stopping { why: None, .. } => Failure::Cancelled,
            TurnState::Stopping { why: Some(cause), .. } => explained(cause.clone(), None),
            TurnState::Preparing | TurnState::Running { .. } => explained(error, answer),
        };
        self.cut_off(key);
        if let Some(turn) = self.sessions[key].turn_mut() {
            turn.state = TurnState::Failed(failure);
        }
        self.due.push_back(key);
    }

    pub(super) fn after_failure(&mut self, key: SessionKey, failure: Failure) {
        let Failure::Error { error: first, answer } = failure else {
            return self.finish_turn(key, Ok(CANCELLED.into()), None);
        };
        let Some(error) = self.fail_over(key, first.clone()) else { return };
        match answer.filter(|_| !self.sessions[key].sender.is_own) {
            Some(answer @ Ok(_)) if error.message == first.message => {
                self.note(key, Audience::All, Tone::Warning, &format!("{error}."));
                self.finish_turn(key, answer, None)
            }
            Some(answer @ Err(_)) if error == first => self.finish_turn(key, answer, Some(error)),
            _ => self.finish_turn(key, Err(error_json(&error)), Some(error)),
        }
    }

    /// Leaves no request to the agent open, and no tool call or dialog in any client.
    fn cut_off(&mut self, key: SessionKey) {
        let Some(turn) = self.sessions[key].turn_mut() else { return };
        let process = turn.sent.as_ref().and_then(|sent| self.processes.get_mut(sent.process));
        if let Some((call, process)) = turn.state.call().zip(process) {
            process.calls.remove(&call);
            self.bindings[turn.binding].is_muted = !turn.is_running();
        }
        let (binding, evidence) = (turn.binding, turn.evidence.take_open());
        self.withdraw_dialogs(binding);
        for update in evidence.failures() {
            self.show(key, Audience::All, &update);
            self.record_update(key, &update_line(&self.sessions[key].id, update));
        }
    }

    /// Takes the turn out of its session, and with it the duty to answer.
    fn finish_turn(&mut self, key: SessionKey, answer: Answer, error: Option<Error>) {
        let Some(Turn { prompt, binding, sent, .. }) = self.sessions[key].take_turn(self.now)
        else {
            return;
        };
        self.due.push_back(key);
        if prompt.terms.probe {
            return self.clients.answer(&prompt.request, &answer);
        }
        // Some agents forget a prompt that failed, and with it the handover that it carried.
        if sent.is_some_and(|sent| sent.catches_up && (error.is_none() || !sent.carried_handover)) {
            self.bindings[binding].seen = self.sessions[key].log.history.turns();
        }
        if let Some(error) = &error {
            self.tell(
                key,
                Audience::NotSender,
                Tone::Warning,
                &format!("This turn failed: {}", error.message),
            );
        }
        let result =
            answer.as_ref().map(|result| Raw::trusted(result).fields()).unwrap_or_default();
        let stop_reason = result.text(field::STOP_REASON).map(String::from);
        let usage = result.get("usage").and_then(Raw::parse).unwrap_or_default();
        self.record(key, &Entry::End(End { stop_reason, error, usage }));
        self.answer_when_saved(key, prompt.request, answer);
    }
}
