//! How a turn ends, and the one answer that its sender gets.

use super::clients::Answer;
use super::journal::{End, Entry};
use super::members::{Audience, Sender, Tone, write_notice};
use super::offers::Offer;
use super::turn::{Turn, TurnState};
use super::{Router, SessionKey};
use crate::acp::messages::{CANCELLED, END_TURN, update_line};
use crate::acp::{Raw, code, field, quote, relayed_error, usage};
use crate::base::error::{Error, Kind};
use crate::catalog::failure::{LastWords, Meaning, Signal, Signs};
use crate::catalog::{Health, Profile};

/// Why an attempt has ended early.
#[derive(Clone)]
pub enum Failure {
    Cancelled,
    /// The user has taken up an offer, after the attempt's error.
    Accepted(Box<(Offer, Error)>),
    /// The user has declined one.
    Final(Error),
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
        let signs = Signs::of(agent, self.unix_time);
        let typed = match fields.get(field::META).and_then(|meta| signs.in_message(meta.json())) {
            Some(Signal::Failure(error)) => Some(error),
            _ => None,
        };
        let notice = || {
            let usage = fields
                .get("usage")
                .map(|usage| usage.parse().and_then(|usage| usage::tokens(&usage)));
            let mut last = LastWords {
                has_no_tokens: usage
                    .is_some_and(|tokens| tokens.is_none_or(|[_, output]| output == 0)),
                ..evidence.last_words()
            };
            // A command's output is the adapter's own, so its shape shows nothing.
            last.chunk.take_if(|_| turn.prompt.is_command);
            let words = last.chunk.as_deref().filter(|chunk| !chunk.trim().is_empty());
            let signalled = evidence
                .trouble
                .clone()
                .map(|error| words.map_or(error, |words| signs.explain(words)));
            signs
                .in_answer(&last)
                .filter(|error| error.kind != Kind::EmptyTurn || signalled.is_none())
                .or(signalled)
        };
        let failure = match fields.text(field::STOP_REASON).as_deref() {
            _ if !turn.is_running() => failed(Kind::Failed, "was stopped"),
            _ if is_inconclusive && !turn.decision.named => failed(Kind::NotFound, "found nothing"),
            _ if typed.is_some() => typed.clone(),
            None => failed(Kind::Failed, "ended the turn without a stop reason"),
            Some("end_turn") if !evidence.produced && !turn.prompt.is_command => evidence
                .trouble
                .clone()
                .or(failed(Kind::EmptyTurn, "ended the turn without an answer")),
            Some("end_turn") => notice(),
            Some("refusal") => notice().filter(|error| error.kind != Kind::EmptyTurn),
            Some(_) => None,
        };
        let answer = Ok(result.json().into());
        if let Some(error) = failure {
            // An editor shows emptiness and a typed failure by itself, and only needs to know whose it is.
            let answer = (error.kind == Kind::EmptyTurn || typed.is_some()).then_some(answer);
            return self.fail_attempt(key, error, answer);
        }
        let (name, binding) = (agent.name.clone(), turn.binding);
        self.bindings[binding].answered = Some(self.now);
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

    pub(super) fn prompt_failed(&mut self, key: SessionKey, raw: Raw<'_>, mut error: Error) {
        let names_a_file =
            raw.get("data").is_some_and(|data| data.get("uri").or(data.get("path")).is_some());
        let is_lost =
            raw.get("code").and_then(Raw::parse) == Some(code::NOT_FOUND) && !names_a_file;
        if is_lost {
            error.code = Meaning::SessionLost.code().map(String::from);
            error.message = error.message.replacen(" failed: ", " has lost its session: ", 1);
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
            let is_vague = error.code.is_none()
                && matches!(error.kind, Kind::Failed | Kind::EmptyTurn | Kind::Stalled);
            let since = turn.sent.as_ref().filter(|_| is_vague).map(|sent| sent.stderr_at_start);
            match since.and_then(|since| self.limit_on_stderr(turn, since)) {
                Some(error) => Failure::Error { error, answer: None },
                None => Failure::Error { error, answer },
            }
        };
        let failure = match &turn.state {
            TurnState::Failed(_) | TurnState::Offering(_) | TurnState::Waiting(_) => return,
            TurnState::Trailing { .. } => return self.stop_trailing(key),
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
        let (first, answer) = match failure {
            Failure::Error { error, answer } => (error, answer),
            Failure::Cancelled => return self.finish_turn(key, Ok(CANCELLED.into()), None),
            Failure::Accepted(accepted) => return self.accept(key, accepted.0, accepted.1),
            Failure::Final(error) => {
                return self.fail_turn(key, error, None);
            }
        };
        let Some(error) = self.fail_over(key, first.clone()) else { return };
        match answer.filter(|_| !self.sessions[key].sender.is_own) {
            Some(answer @ Ok(_)) if error.message == first.message => {
                self.note(key, Audience::All, Tone::Warning, &format!("{error}."));
                self.finish_turn(key, answer, None)
            }
            Some(Err(agents)) if error == first => self.fail_turn(key, error, Some(agents)),
            _ => self.fail_turn(key, error, None),
        }
    }

    fn fail_turn(&mut self, key: SessionKey, error: Error, agents: Option<String>) {
        let answer =
            self.answer_for_failure(key, &self.sessions[key].sender.clone(), &error, agents);
        self.finish_turn(key, answer, Some(error))
    }

    /// `agents` is the JSON of the agent's own error, where that can go on as it is.
    pub(super) fn answer_for_failure(
        &mut self,
        key: SessionKey,
        sender: &Sender,
        error: &Error,
        agents: Option<String>,
    ) -> Answer {
        if !sender.editor.wants_errors_in_the_thread() {
            return Err(agents.unwrap_or_else(|| self.clients.error_for(sender.client, error)));
        }
        let turn = self.sessions[key].turn();
        let message = turn
            .map_or(&*error.message, |turn| turn.evidence.without_what_was_said(&error.message));
        let error = Error::new(error.kind, message, &error.hint);
        // A task's report has said it already.
        if let Some((about, out)) =
            self.clients.parts(sender.client).filter(|_| error.kind != Kind::NotVerified)
        {
            write_notice(about, out, &self.sessions[key].id, Tone::Warning, &error.in_sentences());
        }
        // Only an error makes Zed show the ways to sign in, and it does not show that error's text.
        if error.kind == Kind::SignIn {
            Err(self.clients.error_for(sender.client, &error))
        } else {
            Ok(END_TURN.into())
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
        if sent
            .as_ref()
            .is_some_and(|sent| sent.catches_up && (error.is_none() || sent.handover_size == 0))
        {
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
        let stop_reason =
            result.text(field::STOP_REASON).filter(|_| error.is_none()).map(String::from);
        let usage = result.get("usage").and_then(Raw::parse).unwrap_or_default();
        if sent.is_some() {
            self.count_turn(key, binding, &usage);
        }
        self.record(key, &Entry::End(End { stop_reason, error, usage }));
        self.answer_when_saved(key, prompt.request, answer);
    }
}
