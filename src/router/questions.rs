//! Requests from agents to the editor: permissions, files, terminals, elicitations, extensions.

use serde_json::json;

use super::binding::Phase;
use super::editor::update_line;
use super::process::Purpose;
use super::updates::map_tool_ids;
use super::{BindingKey, Core, ProcessKey};
use crate::acp::{Object, Outbox, Raw, Splice, Update, code, field, method};
use crate::base::text::one_line;
use crate::router::journal::Entry;

const OPEN_QUESTION_LIMIT: usize = 10_000;

pub struct Question {
    pub process: ProcessKey,
    pub binding: Option<BindingKey>,
    /// The agent's id for it, as JSON. `None` once the agent no longer waits.
    pub id: Option<String>,
    pub topic: Topic,
    /// It is from a tool of the tower's, and the agent knows nothing of it.
    pub is_for_tool: bool,
    /// A dialog in a line, for `tower status`.
    pub about: String,
}

pub enum Topic {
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
    pub fn dismiss(&self, id: &str, agent: &mut Outbox) {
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
            method::REQUEST_PERMISSION => Topic::Permission {
                tool: params
                    .get(field::TOOL_CALL)
                    .and_then(|call| call.get("kind")?.text())
                    .unwrap_or("other".into())
                    .into(),
                options: params.get("options").map_or("[]", Raw::json).into(),
            },
            method::ELICITATION_CREATE => Topic::Elicitation,
            method::TERMINAL_CREATE => Topic::NewTerminal(session.into()),
            _ => Topic::Other,
        };
        let binding = subject.binding();
        if let Some(key_of_binding) = binding {
            let acts = !matches!(topic, Topic::Other) || method == method::FS_WRITE_TEXT_FILE;
            if self.note_question(key_of_binding, method, params) && acts {
                return topic.dismiss(id.json(), &mut self.processes[key].out);
            }
        }

        let number = self.next_serial();
        let process = &self.processes[key];
        let prefix = binding.map_or("", |binding| &self.bindings[binding].prefix);
        let mut splice = Splice::new(line);
        splice.replace(id, number.to_string());
        match (&subject, params.get(field::SESSION_ID), params.get(field::REQUEST_ID)) {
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
            method::REQUEST_PERMISSION => {
                map_tool_ids(
                    &mut splice,
                    &params.get(field::TOOL_CALL).map(Raw::fields).unwrap_or_default(),
                    process,
                    prefix,
                );
            }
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
        self.editor.out.relay(&splice);
        let title = params
            .get(field::TOOL_CALL)
            .and_then(|call| call.get("title"))
            .or(params.get("message"));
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
        if method == method::TERMINAL_RELEASE {
            let terminal = params.get(field::TERMINAL_ID).map(Raw::json);
            binding.terminals.retain(|(_, own)| Some(own.as_str()) != terminal);
        }
        let Some(turn) = self.sessions[session].turn_on(key).filter(|turn| turn.call.is_some())
        else {
            return binding.muted;
        };
        turn.heard = self.now;
        if method == method::REQUEST_PERMISSION {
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
            Update::of_line(&crate::base::secrets::hide_in_json(&line))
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
        if let Some(session) = params.get(field::SESSION_ID) {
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
        let Some(request) =
            params.get(field::REQUEST_ID).filter(|_| method == method::ELICITATION_CREATE)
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
}

/// The tool call that a request amounts to, if it may change something.
fn deed(method: &str, params: &Object<'_>, prefix: &str) -> Option<String> {
    let (id, text) = (uuid::Uuid::new_v4().to_string(), |key| params.text(key).unwrap_or_default());
    let call = match method {
        method::REQUEST_PERMISSION => {
            let call = params.get(field::TOOL_CALL)?.fields();
            let id = format!("\"{prefix}{}\"", call.get(field::TOOL_CALL_ID)?.escaped()?);
            call.with(&[(field::TOOL_CALL_ID, Some(&id))])
        }
        method::FS_WRITE_TEXT_FILE => json!({field::TOOL_CALL_ID: id, "title": "Write", "kind": "edit", "locations": [{"path": text("path")}]}).to_string(),
        method::TERMINAL_CREATE => {
            let words = [text("command")].into_iter().chain(params.items("args").into_iter().filter_map(Raw::text));
            json!({field::TOOL_CALL_ID: id, "title": words.collect::<Vec<_>>().join(" "), "kind": "execute"}).to_string()
        }
        _ => return None,
    };
    Some(Raw::trusted(&call).fields().with(&[(field::SESSION_UPDATE, Some("\"tool_call\""))]))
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
