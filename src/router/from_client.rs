//! Clients coming and going, and dispatching what they send.

use super::clients::{ClientKind, ClientRequest};
use super::process::Purpose;
use super::{ClientKey, ProcessKey, Router, SessionKey};
use crate::acp::messages::cancel_request;
use crate::acp::{
    AgentSessionId, Body, Frame, MESSAGE_LIMIT, Message, Object, Offer, Raw, RequestId, Splice,
    code, field, greeting, method,
};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;

/// Methods that name a session and that the tower does not advertise. An agent's answer to one
/// would hold ids that mean nothing to the client.
const UNADVERTISED: [&str; 5] =
    [method::FORK, method::ARCHIVE, method::UNARCHIVE, method::STATUS, method::OPTIONS];

/// A request or notification from a client.
pub struct Call<'a> {
    pub client: ClientKey,
    pub line: &'a str,
    pub id: Option<Raw<'a>>,
    pub method: &'a str,
    pub params: &'a Object<'a>,
    /// It is a setting whose turn has come in this session's queue.
    pub holds: Option<SessionKey>,
}

/// A call that has to wait, and then comes round again.
pub struct Deferred {
    pub client: ClientKey,
    pub line: String,
    pub holds: Option<SessionKey>,
}

impl Call<'_> {
    pub fn request(&self) -> ClientRequest {
        ClientRequest {
            client: self.client,
            id: self.id.map_or_else(RequestId::null, RequestId::of),
            holds: self.holds,
        }
    }

    pub fn deferred(&self) -> Deferred {
        Deferred { client: self.client, line: self.line.into(), holds: self.holds }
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

impl Router {
    pub fn add_client(&mut self, kind: ClientKind, is_guest: bool) -> ClientKey {
        self.clients.add(kind, is_guest)
    }

    pub fn client_is_paused(&self, client: ClientKey) -> bool {
        self.clients.is_paused(client)
    }

    pub fn client_can_wait(&self, client: ClientKey) -> bool {
        self.clients.can_wait(client)
    }

    pub fn on_client_left(&mut self, client: ClientKey) {
        self.clients.remove(client);
        self.end_relays(
            |own| own == client,
            &Error::new(Kind::Cancelled, "the client has left", "connect again"),
        );
        let joined =
            self.sessions.iter().filter(|(_, session)| session.members.get(client).is_some());
        for key in joined.map(|(key, _)| key).collect::<Vec<_>>() {
            self.leave(key, client, None);
        }
        self.take_back_from(client, |_| true);
        self.settle();
    }

    pub fn on_client(&mut self, client: ClientKey, frame: Frame<'_>) {
        let (before, nobody) = (
            self.clients.unsent(client),
            ClientRequest { client, id: RequestId::null(), holds: None },
        );
        match frame {
            Frame::Line(line) => match simdutf8::basic::from_utf8(line) {
                Ok(line) => self.client_line(client, line, None),
                Err(_) => {
                    self.clients.refuse(&nobody, code::PARSE_ERROR, "the message is not UTF-8")
                }
            },
            Frame::Oversized(outline) => {
                self.client_oversized(nobody, &String::from_utf8_lossy(outline))
            }
        }
        self.settle();
        self.clients.count_backlog(client, before);
    }

    pub(super) fn take_up(&mut self, message: &Deferred) {
        self.client_line(message.client, &message.line, message.holds);
    }

    pub(super) fn fail_deferred(
        &mut self,
        Deferred { client, line, holds }: &Deferred,
        error: &Error,
    ) {
        if let Ok(Message { id: Some(id), .. }) = Message::parse(line) {
            self.clients.fail(
                &ClientRequest { client: *client, id: RequestId::of(id), holds: *holds },
                error,
            );
        }
    }

    fn client_line(&mut self, client: ClientKey, line: &str, holds: Option<SessionKey>) {
        let message = match Message::parse(line) {
            Ok(message) => message,
            Err(fault) => {
                let request = ClientRequest {
                    client,
                    id: fault.id.map_or_else(RequestId::null, RequestId::of),
                    holds,
                };
                return self.clients.refuse(&request, fault.code, &fault.cause);
            }
        };
        let Body::Call { method, params } = &message.body else {
            if !self.relays.pass_reply(client, &message) {
                self.on_reply(client, &message);
            }
            return;
        };
        let call = Call { client, line, id: message.id, method, params, holds };
        let relay =
            params.text(field::SESSION_ID).and_then(|session| self.relays.find(client, &session));
        let outcome = match (relay.filter(|_| holds.is_none()), call.id) {
            (Some(relay), _) => self.relays.pass_down(relay, &call),
            (None, Some(_)) => self.client_request(&call),
            (None, None) => self.client_notification(&call),
        };
        // Nobody is there to be told that a notification went nowhere.
        if let Some(error) = outcome.err().filter(|_| call.id.is_some()) {
            self.clients.fail(&call.request(), &error);
        }
    }

    fn client_request(&mut self, call: &Call<'_>) -> Result<()> {
        let name = call.method;
        if name.starts_with(super::extension::PREFIX) && self.clients.is_own(call.client) {
            return self.control(call);
        }
        let is_initialized =
            self.clients.about(call.client).is_some_and(|about| !about.offer.handshake.is_empty());
        if is_initialized == (name == method::INITIALIZE) {
            let cause = if is_initialized {
                "initialize was already called"
            } else {
                "call initialize first"
            };
            self.clients.refuse(&call.request(), code::INVALID_REQUEST, cause);
            return Ok(());
        }
        match name {
            method::INITIALIZE => self.initialize(call),
            method::AUTHENTICATE => self.authenticate(call),
            method::NEW => self.new_session(call),
            method::CLOSE => self.close_session(call),
            method::LIST => self.list_sessions(call),
            method::LOAD | method::RESUME => self.load_session(call),
            method::DELETE => self.delete_session(call),
            method::SET_TITLE => self.set_title(call),
            method::PROMPT => self.in_session(call, Self::queue_prompt),
            method::SET_CONFIG_OPTION | method::SET_MODE | method::SET_MODEL => self.in_session(
                call,
                if call.holds.is_some() { Self::set } else { Self::queue_setting },
            ),
            _ if call.params.get(field::SESSION_ID).is_some() && !UNADVERTISED.contains(&name) => {
                self.pass_down(call)
            }
            _ => {
                let cause = format!("the tower has no method {}", one_line(name, 80));
                self.clients.refuse(&call.request(), code::METHOD_NOT_FOUND, &cause);
                Ok(())
            }
        }
    }

    fn client_notification(&mut self, call: &Call<'_>) -> Result<()> {
        match (call.method, self.session_of(call)) {
            (method::CANCEL_REQUEST, _) => return self.cancel_request(call),
            (method::CANCEL, Some(session)) => self.cancel_turns(session, Some(call.client)),
            (method::MCP_MESSAGE, _) => return self.pass_mcp_notification(call),
            _ => return self.pass_down(call),
        }
        Ok(())
    }

    fn initialize(&mut self, call: &Call<'_>) -> Result<()> {
        let version = call.params.get(field::PROTOCOL_VERSION).and_then(Raw::parse::<u64>);
        version.ok_or_else(|| call.invalid("`protocolVersion`, a number"))?;
        self.clients.initialize(call.client, Offer::of(call.params));
        let is_shown = !self.clients.is_own(call.client) && !self.clients.is_guest(call.client);
        let methods = if is_shown { self.auth_methods(call.client) } else { Vec::new() };
        self.clients.result(&call.request(), greeting(&methods));
        Ok(())
    }

    /// The session that the call names, if its client has that open.
    pub(super) fn session_of(&self, call: &Call<'_>) -> Option<SessionKey> {
        let key = *self.session_keys.get(&*call.params.text(field::SESSION_ID)?)?;
        self.sessions[key].members.get(call.client).map(|_| key)
    }

    fn in_session(
        &mut self,
        call: &Call<'_>,
        handle: fn(&mut Self, SessionKey, &Call<'_>) -> Result<()>,
    ) -> Result<()> {
        let id = call.text(field::SESSION_ID)?;
        match self.session_of(call) {
            Some(session) => return handle(self, session, call),
            None if call.id.is_some() => self.no_such_session(&call.request(), &id),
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
        self.in_session(call, |router, session, call| {
            match router.ready_or_defer(session, None, call)? {
                Some(binding) => {
                    let (process, remote) = router.bindings[binding].place();
                    router.send_down(process, &remote, call)
                }
                None => Ok(()),
            }
        })
    }

    fn send_down(
        &mut self,
        key: ProcessKey,
        remote: &AgentSessionId,
        call: &Call<'_>,
    ) -> Result<()> {
        let mut splice = Splice::new(call.line);
        splice.replace(call.params.get(field::SESSION_ID), remote.json());
        self.relay_down(key, splice, call)
    }

    /// Sends the client's own message on, under an id of the tower's if it is a request.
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
                process.expect(Purpose::Relay { request: call.request(), session }).to_string(),
            );
        }
        process.out.relay(&splice);
        Ok(())
    }

    /// The inner request id says which process asked.
    fn pass_mcp_notification(&mut self, call: &Call<'_>) -> Result<()> {
        let Some(request) = call.params.get(field::REQUEST_ID) else { return Ok(()) };
        let owner = self.processes.iter().find_map(|(key, process)| {
            Some((key, request.escaped()?.strip_prefix(&process.prefix)?))
        });
        let Some((key, own_id)) = owner else { return Ok(()) };
        let mut splice = Splice::new(call.line);
        splice.replace(request, format!("\"{own_id}\""));
        self.relay_down(key, splice, call)
    }

    fn cancel_request(&mut self, call: &Call<'_>) -> Result<()> {
        let id = call.params.get(field::REQUEST_ID).map_or_else(RequestId::null, RequestId::of);
        let request = ClientRequest { client: call.client, id, holds: None };
        if let Some(relay) = self.relays.that_has_sent(&request) {
            return self.relays.pass_down(relay, call);
        } else if self.cancel_prompt(&request) {
            return Ok(());
        }
        self.withdraw(|_, own| own.is_from_client(&request));
        let deadline = self.now + self.config.cancel_grace;
        for process in self.processes.values_mut() {
            if let Some((number, open)) =
                process.calls.iter_mut().find(|(_, open)| open.purpose.request() == Some(&request))
            {
                open.deadline = open.deadline.or(Some(deadline));
                process.out.notify(method::CANCEL_REQUEST, cancel_request(number));
                self.wake_at(deadline);
                break;
            }
        }
        Ok(())
    }

    fn client_oversized(&mut self, nobody: ClientRequest, outline: &str) {
        let cause =
            format!("the message is larger than {} MiB; send less at a time", MESSAGE_LIMIT >> 20);
        match Message::parse(outline) {
            Ok(Message { id: None, .. }) => {}
            Ok(Message { id: Some(id), body: Body::Call { .. }, .. }) => {
                self.clients.refuse(
                    &ClientRequest { id: RequestId::of(id), ..nobody },
                    code::INVALID_REQUEST,
                    &cause,
                );
            }
            Ok(Message { id: Some(id), .. }) => {
                // Its answer counts as an error, wherever the request came from.
                let mut failed = crate::acp::Outbox::default();
                failed.refuse(id.json(), code::INTERNAL, &cause);
                self.client_line(
                    nobody.client,
                    String::from_utf8_lossy(failed.pending()).trim_end(),
                    None,
                );
            }
            Err(_) => self.clients.refuse(&nobody, code::INVALID_REQUEST, &cause),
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
