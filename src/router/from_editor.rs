//! Dispatches what the editor sends.

use serde_json::json;

use super::editor::identity;
use super::process::Purpose;
use super::{Core, ProcessKey, SessionKey};
use crate::acp::{Body, Frame, MESSAGE_LIMIT, Message, Object, Raw, Splice, code, field, method};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;

/// Methods that name a session and that the tower does not advertise. An agent's answer to one
/// would hold ids that mean nothing to the editor.
const UNADVERTISED: [&str; 5] =
    [method::FORK, method::ARCHIVE, method::UNARCHIVE, method::STATUS, method::OPTIONS];

/// A request or notification from the editor.
pub struct Call<'a> {
    pub line: &'a str,
    pub id: Option<Raw<'a>>,
    pub method: &'a str,
    pub params: &'a Object<'a>,
}

impl Call<'_> {
    pub fn id(&self) -> &str {
        self.id.map_or("null", Raw::json)
    }

    pub fn text(&self, key: &str) -> Result<String> {
        self.params
            .text(key)
            .map(String::from)
            .ok_or_else(|| self.invalid(&format!("`{key}`, a string")))
    }

    pub fn invalid(&self, needed: &str) -> Error {
        Error::usage(format!("{} needs {needed}", self.method), "correct the request")
    }
}

impl Core {
    pub fn on_editor(&mut self, frame: Frame<'_>) {
        if !self.agents_are_paused() {
            self.editor.backlog = 0;
        }
        let before = self.editor.out.pending().len();
        match frame {
            Frame::Line(line) => match str::from_utf8(line) {
                Ok(line) => self.editor_line(line),
                Err(_) => {
                    self.editor.out.refuse("null", code::PARSE_ERROR, "the message is not UTF-8")
                }
            },
            Frame::Oversized(outline) => self.editor_oversized(&String::from_utf8_lossy(outline)),
        }
        self.settle();
        self.editor.backlog += self.editor.out.pending().len() - before;
    }

    /// Also takes the lines that had to wait for an agent.
    pub(super) fn editor_line(&mut self, line: &str) {
        let message = match Message::parse(line) {
            Ok(message) => message,
            Err(fault) => {
                return self.editor.out.refuse(
                    fault.id.map_or("null", Raw::json),
                    fault.code,
                    &fault.cause,
                );
            }
        };
        let Body::Call { method, params } = &message.body else {
            return self.on_reply(&message);
        };
        let call = Call { line, id: message.id, method, params };
        if call.id.is_none() {
            self.editor_notification(&call);
        } else if let Err(error) = self.editor_request(&call) {
            self.editor.fail(call.id(), &error);
        }
    }

    fn editor_request(&mut self, call: &Call<'_>) -> Result<()> {
        let (method, initialized) = (call.method, self.editor.handshake.is_some());
        if initialized == (method == method::INITIALIZE) {
            let cause =
                if initialized { "initialize was already called" } else { "call initialize first" };
            self.editor.out.refuse(call.id(), code::INVALID_REQUEST, cause);
            return Ok(());
        }
        match method {
            method::INITIALIZE => self.initialize(call),
            method::AUTHENTICATE => self.authenticate(call),
            method::NEW => self.new_session(call),
            method::CLOSE => self.close_session(call),
            method::LIST | method::LOAD | method::RESUME | method::DELETE | method::SET_TITLE => {
                self.stored_request(call)
            }
            method::PROMPT => self.in_session(call, Self::queue_prompt),
            method::SET_CONFIG_OPTION | method::SET_MODE | method::SET_MODEL => {
                self.in_session(call, Self::set)
            }
            _ if call.params.get(field::SESSION_ID).is_some()
                && !UNADVERTISED.contains(&method) =>
            {
                self.pass_down(call)
            }
            _ => {
                let cause = format!("the tower has no method {}", one_line(method, 80));
                self.editor.out.refuse(call.id(), code::METHOD_NOT_FOUND, &cause);
                Ok(())
            }
        }
    }

    fn editor_notification(&mut self, call: &Call<'_>) {
        match (call.method, self.session_of(call)) {
            (method::CANCEL_REQUEST, _) => {
                self.cancel_request(call.params.get(field::REQUEST_ID).map_or("", Raw::json))
            }
            (method::CANCEL, Some(session)) => self.cancel_turns(session),
            (method::MCP_MESSAGE, _) => self.pass_mcp_notification(call),
            // Nobody is there to be told that a notification went nowhere.
            _ => self.pass_down(call).unwrap_or_default(),
        }
    }

    fn initialize(&mut self, call: &Call<'_>) -> Result<()> {
        let version = call.params.get(field::PROTOCOL_VERSION).and_then(Raw::parse::<u64>);
        version.ok_or_else(|| call.invalid("`protocolVersion`, a number"))?;
        self.editor.initialize(call.params);
        let result = json!({
            field::PROTOCOL_VERSION: 1,
            field::AGENT_INFO: identity(),
            field::AGENT_CAPABILITIES: {
                field::PROMPT_CAPABILITIES: {"image": true, "audio": true, field::EMBEDDED_CONTEXT: true},
                field::MCP_CAPABILITIES: {"http": true, "sse": true, "acp": true},
                field::LOAD_SESSION: true,
                field::SESSION_CAPABILITIES: {
                    "list": {}, "resume": {}, "close": {}, "delete": {}, "title": {}, field::ADDITIONAL_DIRECTORIES: {},
                },
            },
            field::AUTH_METHODS: self.auth_methods(),
        });
        self.editor.out.result(call.id(), result);
        Ok(())
    }

    pub(super) fn session_of(&self, call: &Call<'_>) -> Option<SessionKey> {
        self.session_keys.get(&*call.params.text(field::SESSION_ID)?).copied()
    }

    fn in_session(
        &mut self,
        call: &Call<'_>,
        handle: fn(&mut Self, SessionKey, &Call<'_>) -> Result<()>,
    ) -> Result<()> {
        let id = call.text(field::SESSION_ID)?;
        match self.session_of(call) {
            Some(session) => return handle(self, session, call),
            None if call.id.is_some() => self.no_such_session(call.id(), &id),
            None => {}
        }
        Ok(())
    }

    /// Gives a message to the agent that owns the session or child session that it names.
    fn pass_down(&mut self, call: &Call<'_>) -> Result<()> {
        let id = call.text(field::SESSION_ID)?;
        if let Some((process, remote)) = self.child_session(&id) {
            return self.send_down(process, &remote, call);
        }
        self.in_session(call, |core, session, call| match core.ready_or_defer(session, call)? {
            Some(binding) => {
                let (process, remote) = core.bindings[binding].place();
                core.send_down(process, &remote, call)
            }
            None => Ok(()),
        })
    }

    fn send_down(&mut self, key: ProcessKey, remote: &str, call: &Call<'_>) -> Result<()> {
        let mut splice = Splice::new(call.line);
        splice.replace(call.params.get(field::SESSION_ID), remote);
        self.relay_down(key, splice, call)
    }

    /// Sends the editor's own message on, under an id of the tower's if it is a request.
    pub(super) fn relay_down(
        &mut self,
        key: ProcessKey,
        mut splice: Splice<'_>,
        call: &Call<'_>,
    ) -> Result<()> {
        let process = &mut self.processes[key];
        process.check_room()?;
        if let Some(id) = call.id {
            let session = call.params.get(field::SESSION_ID).map(|session| session.json().into());
            splice.replace(
                id,
                process.expect(Purpose::Relay { id: id.json().into(), session }).to_string(),
            );
        }
        process.out.relay(&splice);
        Ok(())
    }

    /// The inner request id says which process asked.
    fn pass_mcp_notification(&mut self, call: &Call<'_>) {
        let Some(request) = call.params.get(field::REQUEST_ID) else { return };
        let owner = self.processes.iter().find_map(|(key, process)| {
            Some((key, request.escaped()?.strip_prefix(&process.prefix)?))
        });
        if let Some((key, own_id)) = owner {
            let mut splice = Splice::new(call.line);
            splice.replace(request, format!("\"{own_id}\""));
            self.relay_down(key, splice, call).ok();
        }
    }

    fn cancel_request(&mut self, id: &str) {
        if self.cancel_prompt(id) {
            return;
        }
        let deadline = self.now + self.config.cancel_grace;
        for process in self.processes.values_mut() {
            if let Some((number, open)) =
                process.calls.iter_mut().find(|(_, open)| open.purpose.editor_id() == Some(id))
            {
                open.deadline = open.deadline.or(Some(deadline));
                process.out.notify(method::CANCEL_REQUEST, json!({field::REQUEST_ID: number}));
                return self.wake_at(deadline);
            }
        }
    }

    fn editor_oversized(&mut self, outline: &str) {
        let cause =
            format!("the message is larger than {} MiB; send less at a time", MESSAGE_LIMIT >> 20);
        match Message::parse(outline) {
            Ok(Message { id: None, .. }) => {}
            Ok(Message { id: Some(id), body: Body::Call { .. }, .. }) => {
                self.editor.out.refuse(id.json(), code::INVALID_REQUEST, &cause);
            }
            Ok(reply) => self.fail_question(reply.number(), &cause),
            Err(_) => self.editor.out.refuse("null", code::INVALID_REQUEST, &cause),
        }
    }
}

pub fn too_many(what: &str) -> Error {
    Error::new(
        Kind::Failed,
        format!("too many {what}"),
        "wait for some of them to end, then try again",
    )
}
