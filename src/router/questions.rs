//! Agents' requests to the clients: permissions, files, terminals, elicitations and extensions.
//!
//! Each goes to the sender of the session's prompt. A question for a person also goes to every
//! other member that can answer, and to `tower approve`.

use std::time::Duration;

use serde_json::json;

use super::binding::Phase;
use super::extension::{Ask, QUESTION, Question, Shown};
use super::from_client::Call;
use super::journal::{Entry, Step};
use super::process::Purpose;
use super::replies::dismiss;
use super::requests::{Asker, CallName, OpenRequest, Shared, Topic};
use super::turn::TurnState;
use super::updates::map_tool_ids;
use super::{BindingKey, ClientKey, Lifetime, ProcessKey, Router, SessionKey};
use crate::acp::messages::{permission_request, update_line};
use crate::acp::tool::once_options;
use crate::acp::{Object, Outbox, Raw, RequestId, SessionId, Splice, Update, code, field, method};
use crate::base::error::Result;
use crate::base::text::{one_line, time};

const OPEN_QUESTION_LIMIT: usize = 10_000;
/// A larger question is not kept for others, and only its sender gets it.
const SHARED_SIZE: usize = 8 << 20;

/// What a request is about, under the clients' ids.
enum Subject {
    Session(BindingKey, SessionId),
    Request(ClientKey, RequestId, Option<BindingKey>),
    Connection,
}

impl Router {
    pub(super) fn on_request(
        &mut self,
        key: ProcessKey,
        line: &str,
        id: Raw<'_>,
        name: &str,
        params: &Object<'_>,
    ) {
        let process = &self.processes[key];
        // An agent that never reads its answers gets no more of them.
        if process.check_room().is_err() {
            return;
        }
        let checked = match process.questions < OPEN_QUESTION_LIMIT {
            true => self
                .subject(key, name, params)
                .and_then(|subject| Ok((self.addressee(key, &subject, name, params)?, subject))),
            false => Err((code::INTERNAL, "too many requests are open")),
        };
        let (client, subject) = match checked {
            Ok(checked) => checked,
            Err((code, cause)) => return self.processes[key].out.refuse(id.json(), code, cause),
        };
        let call = params.get(field::TOOL_CALL).map(Raw::fields).unwrap_or_default();
        let binding = match subject {
            Subject::Session(binding, _) => Some(binding),
            Subject::Request(.., binding) => binding,
            Subject::Connection => None,
        };
        let prefix = binding.map_or("", |binding| &self.bindings[binding].prefix);
        let topic = match (name, &subject) {
            (method::REQUEST_PERMISSION, _) => Topic::Permission {
                call: CallName::of(&call, prefix),
                tool: call.text("kind").unwrap_or("other".into()).into(),
                options: params.get("options").map_or("[]", Raw::json).into(),
            },
            (method::ELICITATION_CREATE, _) => Topic::Elicitation {
                about: one_line(&params.text("message").unwrap_or_default(), 120),
            },
            (method::TERMINAL_CREATE, Subject::Session(_, session)) => {
                Topic::NewTerminal(session.clone())
            }
            _ => Topic::Other,
        };
        let acts = !matches!(topic, Topic::Other) || name == method::FS_WRITE_TEXT_FILE;
        if binding.is_some_and(|binding| self.note_request(binding, name, params)) && acts {
            return dismiss(&topic, &RequestId::of(id), &mut self.processes[key].out);
        }

        let number = self.next_serial();
        let (process, session) =
            (&self.processes[key], binding.map(|binding| self.bindings[binding].session));
        let prefix = binding.map_or("", |binding| &self.bindings[binding].prefix);
        let mut splice = Splice::new(line);
        splice.replace(id, number.to_string());
        match (&subject, params.get(field::SESSION_ID), params.get(field::REQUEST_ID)) {
            (Subject::Session(_, session), Some(own), _) => {
                splice.replace(own, session.json());
            }
            (Subject::Request(_, request, _), _, Some(own)) => {
                splice.replace(own, request.json());
            }
            // It is about a request that the client never saw, so it moves to the session.
            (Subject::Session(_, session), None, Some(own)) => {
                let name = params
                    .iter()
                    .find(|(_, value)| value.json().as_ptr() == own.json().as_ptr())
                    .map(|(name, _)| name);
                splice
                    .replace(name, crate::acp::quote(field::SESSION_ID))
                    .replace(own, session.json());
            }
            _ => {}
        }
        match name {
            method::REQUEST_PERMISSION => map_tool_ids(&mut splice, &call, process, prefix),
            method::ELICITATION_CREATE => {
                splice
                    .prefix(params.get(field::TOOL_CALL_ID), prefix)
                    .prefix(params.get(field::ELICITATION_ID), &process.prefix);
            }
            method::MCP_MESSAGE => {
                splice
                    .prefix(params.get(field::TOOL_CALL_ID), prefix)
                    .prefix(params.get(field::REQUEST_ID), &process.prefix);
            }
            _ => {}
        }
        let line = splice.finish();
        let open = OpenRequest {
            asker: Asker::Agent(key, RequestId::of(id)),
            topic,
            session,
            binding,
            shown_to: Vec::new(),
            shared: None,
        };
        self.put(number, open, client, line);
    }

    /// Sends a request for an agent or a tool to `client`. An editor's question is shared at once;
    /// a script's policy has the first word, and the script then shares what that does not cover.
    pub(super) fn put(
        &mut self,
        number: u64,
        mut open: OpenRequest,
        client: ClientKey,
        line: String,
    ) {
        let is_member =
            open.session.is_none_or(|session| self.sessions[session].members.get(client).is_some());
        // No policy answers for the turn itself.
        let is_for_a_person = matches!(open.asker, Asker::Turn);
        if let Some(out) = self.clients.outbox(client).filter(|_| is_member && !is_for_a_person) {
            out.line(&line);
            open.shown_to.push(client);
        }
        open.process().into_iter().for_each(|process| self.processes[process].questions += 1);
        let is_question =
            matches!(open.topic, Topic::Permission { .. }) && line.len() <= SHARED_SIZE;
        if let Some(session) = open.session.filter(|session| {
            is_question && (is_for_a_person || !self.sessions[*session].sender.is_own)
        }) {
            let call = Raw::trusted(&line)
                .get("params")
                .and_then(|own| own.get(field::TOOL_CALL))
                .map_or("{}", Raw::json);
            let listing = self.listing(
                Some(session),
                call,
                if is_for_a_person { Question::FAILED_TURN } else { "an editor's prompt" },
                None,
            );
            open.shared = Some(Box::new(Shared { line, listing, deadline: None }));
        }
        let (session, is_lost) = (open.session, open.shown_to.is_empty() && open.shared.is_none());
        self.requests.insert(number, open);
        session.into_iter().for_each(|own| self.share(own, number, None));
        self.limit_wait(number);
        self.withdraw(|own, _| is_lost && own == number);
    }

    /// `_tower/ask`.
    pub(super) fn ask_for_client(&mut self, call: &Call<'_>, ask: Ask) -> Result<()> {
        let (number, session, options) =
            (self.next_serial(), self.session_of(call), once_options().to_string());
        let mut listing = self.listing(session, ask.call.get(), &ask.origin, ask.patience);
        listing.id = ask.id;
        if let Some(place) = ask.place {
            (listing.session, listing.agent, listing.cwd) = place;
        }
        let mut request = Outbox::default();
        session.iter().for_each(|own| {
            request.request(
                number,
                method::REQUEST_PERMISSION,
                permission_request(&self.sessions[*own].id, ask.call.get(), &options),
            )
        });
        let (line, deadline) = (
            String::from_utf8_lossy(request.pending()).trim_end().into(),
            ask.patience.map(|patience| self.now + patience),
        );
        deadline.into_iter().for_each(|at| self.wake_at(at));
        let name = CallName::of(&Raw::trusted(ask.call.get()).fields(), "");
        let open = OpenRequest {
            asker: Asker::Client(call.request()),
            topic: Topic::Permission { call: name, tool: listing.kind.clone(), options },
            binding: session.and_then(|session| Some(self.sessions[session].turn()?.binding)),
            session,
            shown_to: Vec::new(),
            shared: Some(Box::new(Shared { line, listing, deadline })),
        };
        self.requests.insert(number, open);
        session.into_iter().for_each(|own| self.share(own, number, None));
        Ok(())
    }

    /// With what the turn has said earlier of the same tool call.
    fn listing(
        &self,
        session: Option<SessionKey>,
        call: &str,
        origin: &str,
        patience: Option<Duration>,
    ) -> Question {
        let session = session.map(|session| &self.sessions[session]);
        let id = Raw::trusted(call).get(field::TOOL_CALL_ID).and_then(Raw::text);
        let mut steps = session
            .and_then(|session| session.log.history.latest())
            .into_iter()
            .flat_map(|turn| turn.steps.iter().rev());
        let known = steps.find_map(|step| match step {
            Step::Tool { id: own, tool, .. } if Some(own.as_str()) == id.as_deref() => {
                Some(tool.clone())
            }
            _ => None,
        });
        Question {
            id: Question::new_id(),
            origin: origin.into(),
            session: session.map(|session| session.id.to_string()).unwrap_or_default(),
            agent: session
                .and_then(|session| session.active)
                .map(|own| self.bindings[own].agent.name.clone())
                .unwrap_or_default(),
            cwd: session.map(|session| session.opening.cwd.clone()).unwrap_or_default(),
            asked: time(self.unix_time * 1000),
            expires: patience
                .map(|patience| time(self.unix_time * 1000 + patience.as_millis() as i64))
                .unwrap_or_default(),
            ..Question::about(call, known.unwrap_or_default())
        }
    }

    /// Shows a shared question to one member, or to each, that can answer and does not have it.
    fn share(&mut self, key: SessionKey, number: u64, only: Option<ClientKey>) {
        let Some(OpenRequest { asker, shown_to, shared: Some(shared), .. }) =
            self.requests.get_mut(number)
        else {
            return;
        };
        for client in self.sessions[key]
            .members
            .live()
            .into_iter()
            .filter(|own| only.is_none_or(|only| only == *own))
        {
            let is_asker = matches!(asker, Asker::Client(own) if own.client == client);
            if let Some((about, out)) = self.clients.parts(client).filter(|(about, _)| {
                about.kind.answers() && !is_asker && !shown_to.contains(&client)
            }) {
                match about.kind.is_own() {
                    true => out.notify(
                        QUESTION,
                        json!(Shown { request: number, question: shared.listing.clone() }),
                    ),
                    false => out.line(&shared.line),
                }
                shown_to.push(client);
                if !matches!(asker, Asker::Client(_)) {
                    (shared.deadline, shared.listing.expires) = Default::default();
                }
            }
        }
    }

    pub(super) fn show_open_questions(&mut self, key: SessionKey, client: ClientKey) {
        for number in self.requests.numbers(|_, open| open.session == Some(key)) {
            self.share(key, number, Some(client));
        }
    }

    /// Records that the binding is active, and says whether its turn has been called off.
    fn note_request(&mut self, key: BindingKey, name: &str, params: &Object<'_>) -> bool {
        let session = self.bindings[key].session;
        self.greet(session);
        let binding = &mut self.bindings[key];
        if name == method::TERMINAL_RELEASE {
            let terminal = params.get(field::TERMINAL_ID).map(Raw::json);
            binding.terminals.retain(|(.., own)| Some(own.as_str()) != terminal);
        }
        let Some(turn) =
            self.sessions[session].turn_on(key).filter(|turn| turn.state.is_with_agent())
        else {
            return binding.is_muted;
        };
        turn.silence.heard = self.now;
        turn.evidence.produced |= name == method::REQUEST_PERMISSION;
        if matches!(turn.state, TurnState::Stopping { .. }) {
            return true;
        }
        // An agent may act with no tool call to show for it, and a handover has to know.
        if let Some(call) =
            deed(name, params, &binding.prefix).filter(|_| turn.evidence.open_tools.is_empty())
        {
            (turn.evidence.produced, turn.evidence.has_acted) = (true, true);
            let session = &mut self.sessions[session];
            let line = crate::base::secrets::hide_in_json(&update_line(&session.id, &call));
            Update::of_line(&line)
                .into_iter()
                .for_each(|update| session.log.history.take(&Entry::Update(update)));
        }
        false
    }

    /// A terminal belongs to the client that made it, and all else to the sender.
    fn addressee(
        &self,
        key: ProcessKey,
        subject: &Subject,
        name: &str,
        params: &Object<'_>,
    ) -> Result<ClientKey, (i64, &'static str)> {
        let client = match subject {
            Subject::Session(binding, _) => {
                let (binding, terminal) =
                    (&self.bindings[*binding], params.get(field::TERMINAL_ID).map(Raw::json));
                let maker =
                    binding.terminals.iter().find(|(.., own)| Some(own.as_str()) == terminal);
                maker.map_or(self.sessions[binding.session].sender.client, |(client, ..)| *client)
            }
            Subject::Request(client, ..) => *client,
            Subject::Connection => self.processes[key].client,
        };
        match self.clients.about(client) {
            Some(about) if about.offer.takes_request(name, params) => Ok(client),
            None if name == method::REQUEST_PERMISSION => Ok(client),
            None if self.lifetime != Lifetime::Detached => {
                Err((code::CANCELLED, "the client has left"))
            }
            _ => Err((code::METHOD_NOT_FOUND, "the client does not offer this method")),
        }
    }

    fn subject(
        &self,
        key: ProcessKey,
        name: &str,
        params: &Object<'_>,
    ) -> Result<Subject, (i64, &'static str)> {
        let process = &self.processes[key];
        let whole = |binding: BindingKey| {
            Subject::Session(binding, self.sessions[self.bindings[binding].session].id.clone())
        };
        if let Some(session) = params.get(field::SESSION_ID) {
            if let Some(route) = process.route(session) {
                return Ok(Subject::Session(route.binding, route.id.clone()));
            }
            // It cannot be held like a notification: the agent may wait for it before it answers.
            let mut opening = self.bindings_in(key);
            opening
                .retain(|binding| matches!(self.bindings[*binding].phase, Phase::Opening { .. }));
            return match opening[..] {
                [binding] => Ok(whole(binding)),
                _ => Err((code::NOT_FOUND, "there is no such session")),
            };
        }
        let Some(request) =
            params.get(field::REQUEST_ID).filter(|_| name == method::ELICITATION_CREATE)
        else {
            return Ok(Subject::Connection);
        };
        let unknown = (code::INVALID_PARAMS, "there is no such open request");
        match &request.parse().and_then(|number| process.calls.get(&number)).ok_or(unknown)?.purpose
        {
            Purpose::Open(binding) | Purpose::Adjust { binding, .. } => Ok(whole(*binding)),
            Purpose::Prompt(session) => {
                let turn = self.sessions[*session].turn().ok_or(unknown)?;
                Ok(Subject::Request(
                    turn.prompt.request.client,
                    turn.prompt.request.id.clone(),
                    Some(turn.binding),
                ))
            }
            purpose => purpose
                .request()
                .map(|own| Subject::Request(own.client, own.id.clone(), None))
                .ok_or(unknown),
        }
    }
}

/// The tool call that a request amounts to, if it may change something.
fn deed(name: &str, params: &Object<'_>, prefix: &str) -> Option<String> {
    const UNTRACKED: &str = "result not recorded";
    let (id, text) = (uuid::Uuid::new_v4().to_string(), |key| params.text(key).unwrap_or_default());
    let call = match name {
        method::REQUEST_PERMISSION => {
            let call = params.get(field::TOOL_CALL)?.fields();
            let id = format!("\"{prefix}{}\"", call.get(field::TOOL_CALL_ID)?.escaped()?);
            call.with(&[(field::TOOL_CALL_ID, Some(&id))])
        }
        method::FS_WRITE_TEXT_FILE => json!({field::TOOL_CALL_ID: id, "title": "Write", "kind": "edit", "status": UNTRACKED, "locations": [{"path": text("path")}]}).to_string(),
        method::TERMINAL_CREATE => {
            let words = [text("command")].into_iter().chain(params.items("args").into_iter().filter_map(Raw::text));
            json!({field::TOOL_CALL_ID: id, "title": words.collect::<Vec<_>>().join(" "), "kind": "execute", "status": UNTRACKED}).to_string()
        }
        _ => return None,
    };
    Some(
        Raw::trusted(&call).fields().with(&[(
            field::SESSION_UPDATE,
            Some(&crate::acp::quote(crate::acp::kind::TOOL_CALL)),
        )]),
    )
}
