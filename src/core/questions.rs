//! Requests from agents to the editor: permissions, files, terminals, elicitations, extensions.

use serde_json::json;

use super::binding::Phase;
use super::editor::update_line;
use super::process::Purpose;
use super::updates::map_tool_ids;
use super::{BindingKey, Core, ProcessKey};
use crate::journal::Entry;
use crate::text::one_line;
use crate::wire::{Body, Message, Object, Outbox, Raw, Splice, Update, code};

const OPEN_QUESTION_LIMIT: usize = 10_000;

pub struct Question {
    pub process: ProcessKey,
    pub binding: Option<BindingKey>,
    /// The agent's id for it, as JSON. `None` once the agent no longer waits.
    id: Option<String>,
    topic: Topic,
    /// It is from a tool of the tower's, and the agent knows nothing of it.
    is_for_tool: bool,
    /// A dialog in a line, for `tower status`.
    pub about: String,
}

enum Topic {
    /// With the kind of the tool call, and the JSON of the options.
    Permission {
        tool: String,
        options: String,
    },
    Elicitation,
    /// With the editor's id for the session, as JSON.
    NewTerminal(String),
    Other,
}

impl Question {
    pub fn for_tool(
        process: ProcessKey,
        binding: BindingKey,
        call: &Object<'_>,
        options: String,
    ) -> Self {
        let topic =
            Topic::Permission { tool: call.text("kind").unwrap_or("other".into()).into(), options };
        let about = one_line(&call.text("title").unwrap_or_default(), 120);
        Self {
            process,
            binding: Some(binding),
            id: Some(String::new()),
            topic,
            is_for_tool: true,
            about,
        }
    }

    pub fn is_dialog(&self) -> bool {
        matches!(self.topic, Topic::Permission { .. } | Topic::Elicitation)
    }

    pub fn is_open(&self) -> bool {
        self.id.is_some()
    }
}

impl Topic {
    fn dismiss(&self, id: &str, agent: &mut Outbox) {
        match self {
            Self::Permission { .. } => {
                agent.result(id, json!({"outcome": {"outcome": "cancelled"}}))
            }
            Self::Elicitation => agent.result(id, json!({"action": "cancel"})),
            _ => agent.refuse(id, code::CANCELLED, "the turn was cancelled"),
        }
    }
}

impl Core {
    pub(super) fn on_question(
        &mut self,
        key: ProcessKey,
        line: &str,
        id: Raw<'_>,
        method: &str,
        params: &Object<'_>,
    ) {
        let process = &self.processes[key];
        // An agent that never reads its answers gets no more of them.
        if process.check_room().is_err() {
            return;
        }
        let checked = if !self.editor.takes_request(method, params) {
            Err((code::METHOD_NOT_FOUND, "the client does not offer this method"))
        } else if process.questions >= OPEN_QUESTION_LIMIT {
            Err((code::INTERNAL, "too many requests are open"))
        } else {
            self.subject(key, method, params)
        };
        let subject = match checked {
            Ok(subject) => subject,
            Err((code, cause)) => return self.processes[key].out.refuse(id.json(), code, cause),
        };
        let session = match &subject {
            Subject::Session(_, session) => session.as_str(),
            _ => "null",
        };
        let topic = match method {
            "session/request_permission" => Topic::Permission {
                tool: params
                    .get("toolCall")
                    .and_then(|call| call.get("kind")?.text())
                    .unwrap_or("other".into())
                    .into(),
                options: params.get("options").map_or("[]", Raw::json).into(),
            },
            "elicitation/create" => Topic::Elicitation,
            "terminal/create" => Topic::NewTerminal(session.into()),
            _ => Topic::Other,
        };
        let binding = subject.binding();
        if let Some(key_of_binding) = binding {
            let acts = !matches!(topic, Topic::Other) || method == "fs/write_text_file";
            if self.note_question(key_of_binding, method, params) && acts {
                return topic.dismiss(id.json(), &mut self.processes[key].out);
            }
        }

        let number = self.next_serial();
        let process = &self.processes[key];
        let prefix = binding.map_or("", |binding| &self.bindings[binding].prefix);
        let mut splice = Splice::new(line);
        splice.replace(id, number.to_string());
        match (&subject, params.get("sessionId"), params.get("requestId")) {
            (Subject::Session(..), Some(own), _) => {
                splice.replace(own, session);
            }
            (Subject::Request(request, _), _, Some(own)) => {
                splice.replace(own, request);
            }
            // It is about a request that the editor never saw, so it moves to the session.
            (Subject::Session(..), None, Some(own)) => {
                let field =
                    params.iter().find(|(_, value)| value.json().as_ptr() == own.json().as_ptr());
                splice.replace(field.map(|(name, _)| name), "\"sessionId\"").replace(own, session);
            }
            _ => {}
        }
        match method {
            "session/request_permission" => {
                map_tool_ids(
                    &mut splice,
                    &params.get("toolCall").map(Raw::fields).unwrap_or_default(),
                    process,
                    prefix,
                );
            }
            "elicitation/create" => {
                splice
                    .prefix(params.get("toolCallId"), prefix)
                    .prefix(params.get("elicitationId"), &process.prefix);
            }
            "mcp/message" => {
                splice
                    .prefix(params.get("toolCallId"), prefix)
                    .prefix(params.get("requestId"), &process.prefix);
            }
            _ => {}
        }
        self.editor.out.relay(&splice);
        let title =
            params.get("toolCall").and_then(|call| call.get("title")).or(params.get("message"));
        let about = one_line(&title.and_then(Raw::text).unwrap_or("a tool call".into()), 120);
        self.editor.questions.insert(
            number,
            Question {
                process: key,
                binding,
                id: Some(id.json().into()),
                topic,
                is_for_tool: false,
                about,
            },
        );
        self.processes[key].questions += 1;
    }

    /// Records that the binding is active, and says whether its turn has been called off.
    fn note_question(&mut self, key: BindingKey, method: &str, params: &Object<'_>) -> bool {
        let session = self.bindings[key].session;
        self.greet(session);
        let binding = &mut self.bindings[key];
        if method == "terminal/release" {
            let terminal = params.get("terminalId").map(Raw::json);
            binding.terminals.retain(|(_, own)| Some(own.as_str()) != terminal);
        }
        let Some(turn) = self.sessions[session].turn_on(key).filter(|turn| turn.call.is_some())
        else {
            return binding.muted;
        };
        turn.heard = self.now;
        if method == "session/request_permission" {
            turn.evidence.produced = true;
        }
        if turn.ending.is_some() {
            return true;
        }
        // An agent may act with no tool call to show for it, and a handover has to know.
        if let Some(call) =
            deed(method, params, &binding.prefix).filter(|_| turn.evidence.open_tools.is_empty())
        {
            (turn.evidence.produced, turn.evidence.has_acted) = (true, true);
            let session = &mut self.sessions[session];
            let line = update_line(&session.id, &call);
            Update::of_line(&line)
                .into_iter()
                .for_each(|update| session.log.history.take(&Entry::Update(update)));
        }
        false
    }

    fn subject(
        &self,
        key: ProcessKey,
        method: &str,
        params: &Object<'_>,
    ) -> Result<Subject, (i64, &'static str)> {
        let process = &self.processes[key];
        let whole = |binding: BindingKey| {
            Subject::Session(binding, self.sessions[self.bindings[binding].session].id.clone())
        };
        if let Some(session) = params.get("sessionId") {
            if let Some(route) = process.route(session) {
                return Ok(Subject::Session(route.binding, route.id.clone()));
            }
            // It cannot be held like a notification: the agent may wait for it before it answers.
            let mut opening = self.bindings_in(key);
            opening.retain(|binding| self.bindings[*binding].phase == Phase::Opening);
            return match opening[..] {
                [binding] => Ok(whole(binding)),
                _ => Err((code::NOT_FOUND, "there is no such session")),
            };
        }
        let Some(request) = params.get("requestId").filter(|_| method == "elicitation/create")
        else {
            return Ok(Subject::Connection);
        };
        let unknown = (code::INVALID_PARAMS, "there is no such open request");
        match &request.parse().and_then(|number| process.calls.get(&number)).ok_or(unknown)?.purpose
        {
            Purpose::Open(binding) | Purpose::Adjust { binding, .. } => Ok(whole(*binding)),
            Purpose::Prompt(session) => {
                let turn = self.sessions[*session].turn.as_ref().ok_or(unknown)?;
                Ok(Subject::Request(turn.prompt.id.clone(), Some(turn.binding)))
            }
            purpose => Ok(Subject::Request(purpose.editor_id().ok_or(unknown)?.into(), None)),
        }
    }

    /// The editor's answer to a question.
    pub(super) fn on_reply(&mut self, reply: &Message<'_>) {
        let Some((number, question)) = self.take_question(reply.number()) else { return };
        if let (Topic::Permission { tool, options }, Body::Answer(answer), Some(binding)) =
            (&question.topic, &reply.body, question.binding)
        {
            let chosen =
                answer.ok().and_then(|result| result.get("outcome")?.get("optionId")?.text());
            let is_chosen = |option: &Raw<'_>| {
                chosen.is_some() && option.get("optionId").and_then(Raw::text) == chosen
            };
            let kind = Raw::trusted(options)
                .items()
                .into_iter()
                .find(is_chosen)
                .and_then(|option| option.get("kind")?.text());
            let binding = &self.bindings[binding];
            self.audit(
                binding.session,
                "permission",
                &format!("{}: {tool}", binding.agent.name),
                kind.as_deref().unwrap_or("cancelled"),
            );
            if question.is_for_tool {
                return self.close_for_tool(
                    number,
                    &question,
                    kind.as_deref() == Some("allow_once"),
                );
            }
        }
        if let (Topic::NewTerminal(session), Body::Answer(Ok(result))) =
            (&question.topic, &reply.body)
            && let Some(terminal) = result.get("terminalId")
        {
            match question.binding.filter(|_| question.is_open()) {
                Some(binding) => {
                    self.bindings[binding].terminals.push((session.clone(), terminal.json().into()))
                }
                None => self.release_terminal(session, terminal.json()),
            }
        }
        if let Some(id) = &question.id
            && let Some(agent) = self.close_question(&question)
        {
            agent.relay(Splice::new(reply.line).replace(reply.id, id));
        }
    }

    pub(super) fn fail_question(&mut self, number: Option<u64>, cause: &str) {
        let Some((number, question)) = self.take_question(number) else { return };
        if question.is_for_tool {
            self.close_for_tool(number, &question, false);
        } else if let Some(id) = &question.id
            && let Some(agent) = self.close_question(&question)
        {
            agent.refuse(id, code::INTERNAL, cause);
        }
    }

    fn take_question(&mut self, number: Option<u64>) -> Option<(u64, Question)> {
        self.editor.questions.remove_entry(&number?)
    }

    fn close_for_tool(&mut self, number: u64, question: &Question, allowed: bool) {
        self.close_question(question);
        self.tool_question_closed(number, question.binding, allowed);
    }

    /// The wait for the user is over, so the agent's clocks start again.
    fn close_question(&mut self, question: &Question) -> Option<&mut Outbox> {
        if let Some(key) = question.binding
            && let Some(turn) = self.sessions[self.bindings[key].session].turn_on(key)
        {
            turn.heard = self.now;
        }
        let process = self.processes.get_mut(question.process)?;
        (process.questions, process.heard) = (process.questions - 1, self.now);
        Some(&mut process.out)
    }

    pub(super) fn question_cancelled(&mut self, key: ProcessKey, line: &str, params: &Object<'_>) {
        let Some(id) = params.get("requestId") else { return };
        let mut questions = self.editor.questions.iter();
        if let Some((number, _)) = questions.find(|(_, question)| {
            question.process == key && question.id.as_deref() == Some(id.json())
        }) {
            self.editor.out.relay(Splice::new(line).replace(id, number.to_string()));
        }
    }

    /// Takes questions back from the editor, and answers them as cancelled.
    pub(super) fn withdraw(&mut self, which: impl Fn(&Question) -> bool) {
        self.withdraw_numbered(|_, question| which(question));
    }

    pub(super) fn withdraw_numbered(&mut self, which: impl Fn(u64, &Question) -> bool) {
        let withdrawn =
            self.editor.questions.extract_if(|number, own| own.is_open() && which(*number, own));
        for (number, mut question) in withdrawn.collect::<Vec<_>>() {
            self.editor.out.notify("$/cancel_request", json!({"requestId": number}));
            if question.is_for_tool {
                self.close_for_tool(number, &question, false);
            } else if let Some((id, agent)) = question.id.take().zip(self.close_question(&question))
            {
                question.topic.dismiss(&id, agent);
            }
            // The editor may still create the terminal, which then has to be released.
            if matches!(question.topic, Topic::NewTerminal(_)) {
                self.editor.questions.insert(number, question);
            }
        }
    }

    pub(super) fn release_terminals(&mut self, key: BindingKey) {
        for (session, terminal) in std::mem::take(&mut self.bindings[key].terminals) {
            self.release_terminal(&session, &terminal);
        }
    }

    fn release_terminal(&mut self, session: &str, terminal: &str) {
        let number = self.next_serial();
        self.editor.out.request(
            number,
            "terminal/release",
            format_args!(r#"{{"sessionId":{session},"terminalId":{terminal}}}"#),
        );
    }
}

/// The tool call that a request amounts to, if it may change something.
fn deed(method: &str, params: &Object<'_>, prefix: &str) -> Option<String> {
    let (id, text) = (uuid::Uuid::new_v4().to_string(), |key| params.text(key).unwrap_or_default());
    let call = match method {
        "session/request_permission" => {
            let call = params.get("toolCall")?.fields();
            let id = format!("\"{prefix}{}\"", call.get("toolCallId")?.escaped()?);
            call.with(&[("toolCallId", Some(&id))])
        }
        "fs/write_text_file" => json!({"toolCallId": id, "title": "Write", "kind": "edit", "locations": [{"path": text("path")}]}).to_string(),
        "terminal/create" => {
            let words = [text("command")].into_iter().chain(params.items("args").into_iter().filter_map(Raw::text));
            json!({"toolCallId": id, "title": words.collect::<Vec<_>>().join(" "), "kind": "execute"}).to_string()
        }
        _ => return None,
    };
    Some(Raw::trusted(&call).fields().with(&[("sessionUpdate", Some("\"tool_call\""))]))
}

/// What a question is about, under the editor's ids.
enum Subject {
    Session(BindingKey, String),
    Request(String, Option<BindingKey>),
    Connection,
}

impl Subject {
    fn binding(&self) -> Option<BindingKey> {
        match self {
            Self::Session(binding, _) => Some(*binding),
            Self::Request(_, binding) => *binding,
            Self::Connection => None,
        }
    }
}
