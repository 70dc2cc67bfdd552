//! The connected clients, and answering their requests.

use std::fmt::Display;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use slotmap::SlotMap;

use super::extension::Reached;
use super::{ClientKey, SessionKey};
use crate::acp::{Offer, Outbox, RequestId, error_json, plain_error_json};
use crate::base::error::Error;

/// With this much unsent to a session's sender, its agent is not read, and so is slowed.
pub const CONGESTED: usize = 128 << 10;
/// A client that keeps asking and never reads is not read either, once it is owed this much.
const BACKLOG_LIMIT: usize = 4 << 20;
/// What a client only watches does not wait once it has come to this much.
const WORTH_A_WRITE: usize = 96 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientKind {
    /// `target` is the agent that its new sessions start with.
    Editor { target: Option<String> },
    /// The tower's own, which speaks the [`super::extension`]. It `follows` if it wants the updates
    /// of others' turns, and `answers` if a person there can take their questions.
    Own { follows: bool, answers: bool },
    /// The conversation in a terminal. It does both, and shows options and commands as an editor does.
    Chat,
}

impl ClientKind {
    pub const SCRIPT: Self = Self::Own { follows: false, answers: false };

    pub fn is_own(&self) -> bool {
        !matches!(self, Self::Editor { .. })
    }

    pub fn follows(&self) -> bool {
        !matches!(self, Self::Own { follows: false, .. })
    }

    pub fn shows_controls(&self) -> bool {
        !matches!(self, Self::Own { .. })
    }

    pub fn answers(&self) -> bool {
        !matches!(self, Self::Own { answers: false, .. })
    }
}

/// What is known of a client, apart from its outbox.
pub struct About {
    pub kind: ClientKind,
    /// It came through the socket, from another process.
    pub is_guest: bool,
    /// Empty until it has sent `initialize`.
    pub offer: Offer,
}

struct Client {
    about: About,
    out: Outbox,
    /// Bytes that its own messages have added since it last caught up.
    backlog: usize,
    /// The latest run of its stream that only shows the turns of others.
    watched: Range<u64>,
    visit: Option<Visit>,
}

/// The one session for which an editor's tower or a terminal has connected.
pub struct Visit {
    pub session: SessionKey,
    /// How far it was last told that it is, and where in its stream.
    pub told: Option<(Reached, u64)>,
}

#[derive(Clone, Debug)]
pub struct ClientRequest {
    pub client: ClientKey,
    pub id: RequestId,
    /// It is a setting, for whose answer this session's queue waits.
    pub holds: Option<SessionKey>,
}

impl PartialEq for ClientRequest {
    fn eq(&self, other: &Self) -> bool {
        (self.client, &self.id) == (other.client, &other.id)
    }
}

/// The JSON of a result, or of an error.
pub type Answer = Result<String, String>;

/// What is sent to a client that has left goes nowhere.
#[derive(Default)]
pub struct Clients {
    all: SlotMap<ClientKey, Client>,
    answered_settings: Vec<(SessionKey, bool)>,
}

impl Clients {
    pub fn add(&mut self, kind: ClientKind, is_guest: bool) -> ClientKey {
        let about = About { kind, is_guest, offer: Offer::default() };
        self.all.insert(Client {
            about,
            out: Outbox::default(),
            backlog: 0,
            watched: 0..0,
            visit: None,
        })
    }

    pub fn remove(&mut self, key: ClientKey) {
        self.all.remove(key);
    }

    pub fn about(&self, key: ClientKey) -> Option<&About> {
        self.all.get(key).map(|client| &client.about)
    }

    pub fn offers(&self, key: ClientKey, capability: &str) -> bool {
        self.about(key).is_some_and(|about| about.offer.has(capability))
    }

    pub fn is_own(&self, key: ClientKey) -> bool {
        self.about(key).is_some_and(|about| about.kind.is_own())
    }

    pub fn is_guest(&self, key: ClientKey) -> bool {
        self.about(key).is_some_and(|about| about.is_guest)
    }

    /// The one that the host was started for.
    pub fn first(&self) -> Option<&About> {
        self.all.values().map(|client| &client.about).find(|about| !about.is_guest)
    }

    pub fn initialize(&mut self, key: ClientKey, offer: Offer) {
        if let Some(client) = self.all.get_mut(key) {
            client.about.offer = offer;
        }
    }

    pub fn outbox(&mut self, key: ClientKey) -> Option<&mut Outbox> {
        self.all.get_mut(key).map(|client| &mut client.out)
    }

    pub fn parts(&mut self, key: ClientKey) -> Option<(&About, &mut Outbox)> {
        self.all.get_mut(key).map(|client| (&client.about, &mut client.out))
    }

    pub fn note_joining(&mut self, key: ClientKey, session: SessionKey) {
        if let Some(Client { about, visit, .. }) = self.all.get_mut(key) {
            *visit = (about.is_guest && about.kind.shows_controls())
                .then_some(Visit { session, told: None });
        }
    }

    pub fn visit(&mut self, key: ClientKey) -> Option<(&mut Visit, &mut Outbox)> {
        let client = self.all.get_mut(key)?;
        Some((client.visit.as_mut()?, &mut client.out))
    }

    /// For what it is shown of another's turn.
    pub fn write_to_watcher(&mut self, key: ClientKey, write: impl FnOnce(&About, &mut Outbox)) {
        let Some(Client { about, out, watched, .. }) = self.all.get_mut(key) else { return };
        let start = if watched.end == out.unsent().end { watched.start } else { out.unsent().end };
        write(about, out);
        *watched = start..out.unsent().end;
    }

    /// All that it is owed shows the turns of others, and is too little to be worth a write.
    pub fn can_wait(&self, key: ClientKey) -> bool {
        self.all.get(key).is_some_and(|Client { out, watched, .. }| {
            (1..WORTH_A_WRITE).contains(&out.pending().len())
                && watched.start <= out.unsent().start
                && watched.end == out.unsent().end
        })
    }

    pub fn unsent(&self, key: ClientKey) -> usize {
        self.all.get(key).map_or(0, |client| client.out.pending().len())
    }

    /// All bytes that it has ever taken.
    pub fn taken(&self, key: ClientKey) -> u64 {
        self.all.get(key).map_or(0, |client| client.out.taken)
    }

    pub fn is_congested(&self, key: ClientKey) -> bool {
        self.unsent(key) >= CONGESTED
    }

    pub fn with_unsent(&self, least: usize) -> impl Iterator<Item = ClientKey> {
        self.all
            .iter()
            .filter(move |(_, client)| client.out.pending().len() >= least)
            .map(|(key, _)| key)
    }

    pub fn is_paused(&self, key: ClientKey) -> bool {
        self.all.get(key).is_some_and(|client| {
            client.out.pending().len() >= CONGESTED && client.backlog > BACKLOG_LIMIT
        })
    }

    /// `before` is what was unsent when one of its messages came.
    pub fn count_backlog(&mut self, key: ClientKey, before: usize) {
        if let Some(client) = self.all.get_mut(key) {
            let earlier = if before < CONGESTED { 0 } else { client.backlog };
            client.backlog = earlier + client.out.pending().len().saturating_sub(before);
        }
    }

    pub fn notify(&mut self, key: ClientKey, method: &str, params: impl Display) {
        if let Some(out) = self.outbox(key) {
            out.notify(method, params);
        }
    }

    /// For what only the tower's own clients understand.
    pub fn notify_own(&mut self, key: ClientKey, method: &str, params: impl Serialize) {
        if self.is_own(key) {
            self.notify(key, method, serde_json::json!(params));
        }
    }

    fn conclude(&mut self, request: &ClientRequest, succeeded: bool) -> Option<&mut Outbox> {
        self.answered_settings.extend(request.holds.map(|session| (session, succeeded)));
        self.outbox(request.client)
    }

    pub fn result(&mut self, request: &ClientRequest, result: impl Display) {
        if let Some(out) = self.conclude(request, true) {
            out.result(&request.id, result);
        }
    }

    pub fn error(&mut self, request: &ClientRequest, error: impl Display) {
        if let Some(out) = self.conclude(request, false) {
            out.error(&request.id, error);
        }
    }

    pub fn fail(&mut self, request: &ClientRequest, error: &Error) {
        self.error(request, self.error_for(request.client, error));
    }

    pub fn error_for(&self, client: ClientKey, error: &Error) -> String {
        if self.is_own(client) { error_json(error) } else { plain_error_json(error) }
    }

    pub fn refuse(&mut self, request: &ClientRequest, code: i64, message: &str) {
        self.error(request, serde_json::json!({"code": code, "message": message}));
    }

    pub fn answer(&mut self, request: &ClientRequest, answer: &Answer) {
        match answer {
            Ok(result) => self.result(request, result),
            Err(error) => self.error(request, error),
        }
    }

    /// A session whose setting has been answered, and whether that took effect.
    pub fn next_answered_setting(&mut self) -> Option<(SessionKey, bool)> {
        self.answered_settings.pop()
    }
}
