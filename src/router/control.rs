//! The `_tower/*` requests, with which the tower's own clients watch and steer a host.

use serde::de::DeserializeOwned;
use serde_json::json;

use super::clients::ClientRequest;
use super::closing::Fate;
use super::extension::{self, Close, Question, SessionStatus, Status, WaitingPrompt, Withdrawal};
use super::from_client::Call;
use super::members::{Audience, Tone};
use super::session::{Session, Work};
use super::turn::Prompt;
use super::{ClientKind, Lifetime, Router, SessionKey, Stage};
use crate::acp::{Raw, code, field, typed};
use crate::base::error::{Error, Kind, Result};
use crate::base::presence;
use crate::base::text::one_line;

/// What a host is doing, on the whole.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Idle,
    Working,
    Blocked,
}

fn params<T: DeserializeOwned>(call: &Call<'_>) -> Result<T> {
    Raw::trusted(&call.params.with(&[]))
        .parse()
        .ok_or_else(|| call.invalid("other params, or another release of the tower"))
}

impl Router {
    pub(super) fn control(&mut self, call: &Call<'_>) -> Result<()> {
        let session =
            call.params.text(field::SESSION_ID).and_then(|id| self.session_keys.get(&*id).copied());
        let result = match call.method {
            extension::STATUS => json!(self.status()),
            extension::QUESTIONS => json!(self.questions()),
            extension::ANSWER => {
                params(call).and_then(|own| self.answer_question(own)).map(|own| json!(own))?
            }
            extension::ASK => return self.ask_for_client(call, params(call)?),
            extension::READY => {
                let turn = session.and_then(|key| self.sessions[key].turn_mut());
                turn.filter(|turn| turn.prompt.request.client == call.client)
                    .into_iter()
                    .for_each(|turn| turn.waits_for_client = false);
                self.due.extend(session);
                json!({})
            }
            extension::KEEP_PLACE => {
                let session = session.map(|key| &mut self.sessions[key]);
                if let Some(session) =
                    session.filter(|own| own.turn().is_some() && own.sender.client == call.client)
                {
                    session.queue.keep_place(call.client);
                }
                json!({})
            }
            extension::CANCEL => {
                let running =
                    session.and_then(|key| Some(self.sessions[key].turn()?.prompt.request.clone()));
                json!(running.is_some_and(|request| self.cancel_prompt(&request)))
            }
            extension::WAITING => json!(self.waiting(session, None).1),
            extension::WITHDRAW => {
                let (requests, prompts) = self.waiting(session, params::<Withdrawal>(call)?.number);
                for request in &requests {
                    self.cancel_prompt(request);
                }
                json!(prompts)
            }
            extension::CLOSE => self
                .close_from_outside(session, params::<Close>(call)?.by_force)
                .map(|()| json!({}))?,
            _ => {
                self.clients.refuse(
                    &call.request(),
                    code::METHOD_NOT_FOUND,
                    "this tower is of another release; restart it",
                );
                return Ok(());
            }
        };
        self.clients.result(&call.request(), result);
        Ok(())
    }

    /// The prompt with this number, or all.
    fn waiting(
        &self,
        session: Option<SessionKey>,
        number: Option<u64>,
    ) -> (Vec<ClientRequest>, Vec<WaitingPrompt>) {
        let prompts = session.into_iter().flat_map(|key| self.sessions[key].queue.prompts());
        let describe = |prompt: &Prompt| {
            let texts = typed(Raw::trusted(&prompt.blocks));
            let text = texts.filter_map(|block| block.get("text")?.text()).collect();
            (prompt.request.clone(), WaitingPrompt { number: prompt.number, text })
        };
        prompts.filter(|one| number.is_none_or(|number| number == one.number)).map(describe).unzip()
    }

    /// Only a host in the background lets go of a session on request, and of one in use only by force.
    fn close_from_outside(&mut self, key: Option<SessionKey>, by_force: bool) -> Result<()> {
        let is_in_use = key.is_some_and(|key| {
            !self.sessions[key].is_idle() || !self.sessions[key].members.is_empty()
        });
        if self.lifetime == Lifetime::Foreground || (is_in_use && !by_force) {
            return Err(presence::in_use());
        }
        match key {
            Some(key) => {
                let closed = Error::new(
                    Kind::Cancelled,
                    "the session was closed before this prompt was sent",
                    "send it again",
                );
                self.sessions[key]
                    .queue
                    .take_prompts(|_| true)
                    .iter()
                    .for_each(|own| self.clients.fail(own, &closed));
                self.seal(key, Fate::Close(None));
            }
            None if self.sessions.is_empty() => self.stage = Stage::Finished,
            None => {}
        }
        Ok(())
    }

    /// When the host stops. A guest's waiting prompt gets no answer, so that it goes to the next host.
    pub(super) fn end_work_for_guests(&mut self, key: SessionKey) {
        let session = &mut self.sessions[key];
        session.queue.take_prompts(|own| self.clients.is_guest(own.client));
        if session.turn().is_some_and(|turn| self.clients.is_guest(turn.prompt.request.client)) {
            let error = Error::new(
                Kind::Failed,
                "the tower that had this session has ended",
                "the conversation is kept, so send it again",
            );
            self.abandon_turn(key, error);
            self.settle();
        } else if session.log.summary.in_turn {
            self.tell(key, Audience::NotSender, Tone::Warning, super::catch_up::CUT_OFF);
        }
    }

    fn questions(&self) -> Vec<&Question> {
        self.requests.iter().filter_map(|(_, open)| Some(&open.shared.as_ref()?.listing)).collect()
    }

    /// How many `tower approve` would list.
    pub fn count_questions(&self) -> usize {
        self.requests.count_shared()
    }

    fn status(&self) -> Status {
        let session = |(key, session): (_, &Session)| {
            let asking = self.requests.iter().filter(|(_, open)| open.session == Some(key));
            let questions: Vec<_> =
                asking.filter_map(|(_, open)| open.about()).map(|own| one_line(own, 120)).collect();
            let state = match session.turn() {
                _ if !questions.is_empty() => "waiting",
                Some(turn) if turn.sent.is_some() => "running",
                Some(_) => "starting",
                None => "idle",
            };
            let record = session.turn().and(session.log.history.latest());
            SessionStatus {
                id: session.id.to_string(),
                cwd: session.opening.cwd.to_string_lossy().into(),
                agent: session.active.map(|binding| self.bindings[binding].agent.name.clone()),
                state: state.into(),
                prompt: record.map(|record| one_line(&record.request, 80)),
                seconds: record
                    .map(|record| self.unix_time.saturating_sub(record.time).max(0) as u64),
                questions,
                clients: session.members.iter().count(),
            }
        };
        let role = match self.clients.first().map(|about| &about.kind) {
            Some(ClientKind::Editor { .. }) => "editor",
            Some(ClientKind::Own { .. }) => "headless",
            Some(ClientKind::Chat) => "terminal",
            None => "holder",
        };
        Status {
            pid: std::process::id(),
            role: role.into(),
            agents: self.processes.values().map(|process| process.agent.name.clone()).collect(),
            sessions: self.sessions.iter().map(session).collect(),
        }
    }

    pub fn activity(&self) -> Activity {
        match self.requests.iter().any(|(_, open)| open.is_dialog()) {
            true => Activity::Blocked,
            false
                if self
                    .sessions
                    .values()
                    .any(|session| !matches!(session.work, Work::Idle { .. })) =>
            {
                Activity::Working
            }
            false => Activity::Idle,
        }
    }

    /// A host in the background ends when nobody has used it for `idle_after`.
    pub(super) fn check_for_idleness(&mut self) {
        let unused_since = |session: &Session| match session.work {
            Work::Idle { since } if session.members.is_empty() && session.queue.is_empty() => {
                Some(since)
            }
            _ => None,
        };
        let last_use = self
            .sessions
            .values()
            .map(unused_since)
            .collect::<Option<Vec<_>>>()
            .and_then(|all| all.into_iter().max());
        if last_use.is_some_and(|since| {
            self.lifetime != Lifetime::Foreground && self.passed(since + self.config.idle_after)
        }) {
            self.stage = Stage::Finished;
        }
    }

    pub fn has_sessions(&self) -> bool {
        !self.sessions.is_empty()
    }
}
