//! An editor's sessions that another tower hosts. Each has a connection of its own to that host,
//! so the editor's request ids pass as they are. When the host goes, the session is opened again.

use std::collections::{HashMap, HashSet};

use slotmap::SlotMap;

use super::binding::has_room;
use super::clients::ClientRequest;
use super::extension::{REACHED, Reached};
use super::from_client::{Call, Deferred, too_many};
use super::members::{Tone, write_notice};
use super::opening::Opening;
use super::{ClientKey, Effect, RelayKey, Router};
use crate::acp::messages::cancel_request;
use crate::acp::{
    Body, Frame, Incoming, Message, Outbox, Raw, RequestId, SessionId, Splice, field, method,
};
use crate::base::error::{Error, Kind, Result};
use crate::base::presence::HostId;

/// A host may be leaving just as it is called.
const TRIES: u32 = 5;
const HANDSHAKE: &str = "\"tower-initialize\"";
const OPEN: &str = "\"tower-open\"";

/// A client's wish to have a session open, until that is granted here or by another host.
#[derive(Clone)]
pub struct Joining {
    pub client: ClientKey,
    pub session: SessionId,
    pub opening: Opening,
    /// `None` when the tower opens it again by itself.
    pub request: Option<ClientRequest>,
    pub replays: bool,
    /// What the client has had from a host that is gone.
    pub seen: Option<Reached>,
    pub tries: u32,
}

struct Relay {
    joining: Joining,
    state: State,
    out: Outbox,
    /// Updates, until the host has said how far they reach. If it goes first, the next sends them again.
    unconfirmed: Outbox,
    /// The client's requests that the host has not answered.
    sent: HashSet<RequestId>,
    /// The host's ids of its own requests, by the number that the client got for each.
    received: HashMap<u64, RequestId>,
}

enum State {
    /// It has no host yet, so the client's messages wait.
    Seeking(Vec<Deferred>),
    /// The host has been asked for the session.
    Opening(Vec<Deferred>),
    Open,
    Closing(RequestId),
}

#[derive(Default)]
pub struct Relays(SlotMap<RelayKey, Relay>);

impl Relays {
    pub fn find(&self, client: ClientKey, session: &str) -> Option<RelayKey> {
        let session = session.split('/').next()?;
        self.0
            .iter()
            .find(|(_, own)| {
                own.joining.client == client && own.joining.session.as_str() == session
            })
            .map(|(key, _)| key)
    }

    pub fn that_has_sent(&self, request: &ClientRequest) -> Option<RelayKey> {
        self.0
            .iter()
            .find(|(_, own)| own.joining.client == request.client && own.sent.contains(&request.id))
            .map(|(key, _)| key)
    }

    /// Holds the client's messages for this session from now on.
    pub fn seek(&mut self, joining: &Joining) -> RelayKey {
        self.find(joining.client, joining.session.as_str()).unwrap_or_else(|| {
            let (sent, received) = Default::default();
            self.0.insert(Relay {
                joining: joining.clone(),
                state: State::Seeking(Vec::new()),
                out: Outbox::default(),
                unconfirmed: Outbox::default(),
                sent,
                received,
            })
        })
    }

    /// Returns the messages that were held.
    pub fn stop_seeking(&mut self, client: ClientKey, session: &SessionId) -> Vec<Deferred> {
        match self
            .find(client, session.as_str())
            .and_then(|key| self.0.remove(key))
            .map(|own| own.state)
        {
            Some(State::Seeking(held)) => held,
            _ => Vec::new(),
        }
    }

    pub fn pass_down(&mut self, key: RelayKey, call: &Call<'_>) -> Result<()> {
        let relay = &mut self.0[key];
        match &mut relay.state {
            State::Seeking(held) | State::Opening(held)
                if has_room(held.iter().map(|own| &own.line), call.line) =>
            {
                held.push(call.deferred())
            }
            State::Open | State::Closing(_)
                if relay.out.pending().len() < 2 * crate::acp::MESSAGE_LIMIT =>
            {
                relay.sent.extend(call.id.map(RequestId::of));
                relay.out.line(call.line);
                if let Some(id) =
                    call.id.filter(|_| matches!(call.method, method::CLOSE | method::DELETE))
                {
                    relay.state = State::Closing(RequestId::of(id));
                }
            }
            _ => return Err(too_many("messages wait for the tower that has this session")),
        }
        Ok(())
    }

    /// Says whether it was the answer to a host's request.
    pub fn pass_reply(&mut self, client: ClientKey, reply: &Message<'_>) -> bool {
        let mut own = self.0.values_mut().filter(|own| own.joining.client == client);
        let found = own.find_map(|relay| Some((relay.received.remove(&reply.number()?)?, relay)));
        found
            .map(|(id, relay)| {
                relay.out.relay(Splice::new(reply.line).replace(reply.id, id.json()))
            })
            .is_some()
    }
}

impl Router {
    pub fn relay_outbox(&mut self, key: RelayKey) -> Option<&mut Outbox> {
        self.relays.0.get_mut(key).map(|relay| &mut relay.out)
    }

    pub fn relay_is_paused(&self, key: RelayKey) -> bool {
        self.relays.0.get(key).is_some_and(|relay| self.clients.is_congested(relay.joining.client))
    }

    pub(super) fn join_elsewhere(&mut self, joining: Joining, host: HostId) {
        let Some(handshake) =
            self.clients.about(joining.client).map(|about| about.offer.greeting.clone())
        else {
            return;
        };
        let key = self.relays.seek(&joining);
        let relay = &mut self.relays.0[key];
        let State::Seeking(held) = &mut relay.state else {
            return self.refuse_joining(joining, &super::stored::in_motion());
        };
        relay.state = State::Opening(std::mem::take(held));
        relay.out.request(HANDSHAKE, method::INITIALIZE, handshake);
        let seen = joining.seen.map(|seen| serde_json::json!(seen).to_string());
        let params = joining.opening.params(&joining.session);
        relay.out.request(
            OPEN,
            if joining.replays { method::LOAD } else { method::RESUME },
            Raw::trusted(&params).fields().with(&[(REACHED, seen.as_deref())]),
        );
        relay.joining = joining;
        self.effects.push_back(Effect::Connect(key, host));
    }

    pub fn on_relay(&mut self, key: RelayKey, frame: Frame<'_>) {
        let Frame::Line(line) = frame else { return };
        let (Ok(line), number) = (simdutf8::basic::from_utf8(line), self.next_serial()) else {
            return;
        };
        let Some(relay) = self.relays.0.get_mut(key) else { return };
        let Some(out) = self.clients.outbox(relay.joining.client) else { return };
        let Ok(Incoming::Other(message)) = self.reader.read(line) else {
            return relay.unconfirmed.relay(&Splice::new(line));
        };
        out.take_from(&mut relay.unconfirmed);
        match (&message.body, message.id) {
            (Body::Call { method, .. }, None) if method == REACHED => {
                relay.joining.seen = Reached::in_line(line)
            }
            (Body::Call { .. }, Some(id)) => {
                relay.received.insert(number, RequestId::of(id));
                out.relay(Splice::new(line).replace(id, number.to_string()));
            }
            (Body::Call { method, params }, None) if method == method::CANCEL_REQUEST => {
                let id = params.get(field::REQUEST_ID).map(RequestId::of);
                let number = relay.received.iter().find(|(_, own)| Some(*own) == id.as_ref());
                number
                    .into_iter()
                    .for_each(|(number, _)| out.notify(method, cancel_request(number)));
            }
            (Body::Call { .. }, None) => out.line(line),
            (Body::Answer(answer), Some(id)) if id.json() == OPEN => {
                self.opened_elsewhere(key, *answer)
            }
            (Body::Answer(answer), Some(id)) if relay.sent.remove(&RequestId::of(id)) => {
                out.line(line);
                if matches!(&relay.state, State::Closing(own) if own.json() == id.json()) {
                    relay.state = State::Open;
                    let closed =
                        Error::new(Kind::Cancelled, "the session was closed", "open it again");
                    answer.is_ok().then(|| self.end_relay(key, &closed));
                }
            }
            (Body::Answer(_), _) => {}
        }
        self.settle();
    }

    fn opened_elsewhere(&mut self, key: RelayKey, answer: Result<Raw<'_>, Raw<'_>>) {
        let relay = &mut self.relays.0[key];
        let answer =
            answer.map(|answer| answer.json().to_owned()).map_err(|own| own.json().to_owned());
        relay
            .joining
            .request
            .take()
            .into_iter()
            .for_each(|request| self.clients.answer(&request, &answer));
        if answer.is_err() {
            return self.end_relay(
                key,
                &Error::new(
                    Kind::Failed,
                    "the session could not be opened again",
                    "open it from the history",
                ),
            );
        }
        (relay.joining.replays, relay.joining.tries) = (false, 0);
        if let State::Opening(held) = std::mem::replace(&mut relay.state, State::Open) {
            held.iter().for_each(|message| self.take_up(message));
        }
    }

    pub fn on_relay_ended(&mut self, key: RelayKey) {
        let Some(relay) = self.relays.0.get_mut(key) else { return };
        let (mut joining, is_closing) =
            (relay.joining.clone(), matches!(relay.state, State::Closing(_)));
        let held = if let State::Opening(held) = &mut relay.state {
            std::mem::take(held)
        } else {
            Vec::new()
        };
        relay.joining.request = None;
        let lost = Error::new(
            Kind::Crashed,
            "the tower that had this session has ended",
            "the conversation is kept, so send it again",
        );
        self.end_relay(key, &lost);
        joining.tries += 1;
        if !is_closing {
            let key = self.relays.seek(&joining);
            self.relays.0[key].state = State::Seeking(held);
            match joining.tries < TRIES {
                true => self.open_stored(joining),
                false => self.refuse_joining(joining, &crate::base::presence::not_answering()),
            }
        }
        self.settle();
    }

    pub(super) fn refuse_joining(&mut self, joining: Joining, error: &Error) {
        match (&joining.request, self.clients.parts(joining.client)) {
            (Some(request), _) if error.kind == Kind::NotFound => {
                self.no_such_session(request, joining.session.as_str())
            }
            (Some(request), _) => self.clients.fail(request, error),
            (None, Some((about, out))) => write_notice(
                about,
                out,
                &joining.session,
                Tone::Warning,
                &format!("This session is no longer open: {error}."),
            ),
            (None, None) => {}
        }
        let is_seeking = |key: &RelayKey| matches!(self.relays.0[*key].state, State::Seeking(_));
        if self.relays.find(joining.client, joining.session.as_str()).filter(is_seeking).is_some() {
            self.relays
                .stop_seeking(joining.client, &joining.session)
                .iter()
                .for_each(|own| self.fail_deferred(own, error));
        }
    }

    pub(super) fn end_relays(&mut self, of: impl Fn(ClientKey) -> bool, error: &Error) {
        let ending =
            self.relays.0.iter().filter(|(_, own)| of(own.joining.client)).map(|(key, _)| key);
        ending.collect::<Vec<_>>().into_iter().for_each(|key| self.end_relay(key, error));
    }

    /// Leaves none of its requests open, on either side.
    fn end_relay(&mut self, key: RelayKey, error: &Error) {
        let Some(Relay { joining: Joining { client, request, .. }, state, sent, received, .. }) =
            self.relays.0.remove(key)
        else {
            return;
        };
        self.effects.push_back(Effect::Disconnect(key));
        received.keys().for_each(|number| {
            self.clients.notify(client, method::CANCEL_REQUEST, cancel_request(number))
        });
        for id in sent {
            let is_close = matches!(&state, State::Closing(own) if *own == id);
            let request = ClientRequest { client, id, holds: None };
            if is_close {
                self.clients.result(&request, "{}")
            } else {
                self.clients.fail(&request, error)
            }
        }
        // While it seeks, the store's job has the request.
        request
            .iter()
            .filter(|_| !matches!(state, State::Seeking(_)))
            .for_each(|request| self.clients.fail(request, error));
        if let State::Seeking(held) | State::Opening(held) = state {
            held.iter().for_each(|own| self.fail_deferred(own, error));
        }
    }
}
