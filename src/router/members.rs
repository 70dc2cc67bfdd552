//! The clients that have one session open, and telling them things.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use super::catch_up::CatchUp;
use super::clients::{About, ClientRequest, Clients};
use super::picker::Shown;
use super::{ClientKey, Router, SessionKey};
use crate::acp::messages::{OwnUpdate, update_line};
use crate::acp::{Outbox, SessionId, kind};

pub struct Member {
    pub client: ClientKey,
    pub shown: Shown,
    pub state: Following,
}

pub enum Following {
    /// Its `session/new` waits for the agent's options, at most until then.
    Greeting(ClientRequest, Instant),
    CatchingUp(Box<CatchUp>),
    Live,
}

/// The client whose prompt or setting the session works on, or last did. It may have left.
#[derive(Clone, Default)]
pub struct Sender {
    pub client: ClientKey,
    pub is_own: bool,
    pub editor: crate::acp::Editor,
    /// The params of the `initialize` that its agents need to have had.
    pub handshake: Arc<str>,
}

#[derive(Default)]
pub struct Members(Vec<Member>);

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    /// The picker shows it too, so it is left out where it would be text in the thread.
    Aside,
    Info,
    Warning,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    All,
    /// A script that has sent the prompt learns it in another way.
    NotScripts,
    NotSender,
}

impl Members {
    pub fn set(&mut self, client: ClientKey, state: Following) {
        self.remove(client);
        self.0.push(Member { client, shown: Shown::default(), state });
    }

    pub fn remove(&mut self, client: ClientKey) -> Option<Member> {
        self.0.iter().position(|own| own.client == client).map(|at| self.0.remove(at))
    }

    pub fn get(&self, client: ClientKey) -> Option<&Member> {
        self.0.iter().find(|own| own.client == client)
    }

    pub fn get_mut(&mut self, client: ClientKey) -> Option<&mut Member> {
        self.0.iter_mut().find(|own| own.client == client)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.0.iter()
    }

    pub fn clients(&self) -> Vec<ClientKey> {
        self.0.iter().map(|own| own.client).collect()
    }

    pub fn live(&self) -> Vec<ClientKey> {
        self.0
            .iter()
            .filter(|own| matches!(own.state, Following::Live))
            .map(|own| own.client)
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `write` is called for the sender and for each member that follows, and is told which it is.
    pub fn send(
        &mut self,
        clients: &mut Clients,
        sender: ClientKey,
        mut write: impl FnMut(&About, bool, &mut Outbox),
    ) {
        for member in &mut self.0 {
            let is_sender = member.client == sender;
            let Some((about, out)) =
                clients.parts(member.client).filter(|(about, _)| is_sender || about.kind.follows())
            else {
                continue;
            };
            match &mut member.state {
                Following::CatchingUp(catch_up) => {
                    catch_up.meanwhile().into_iter().for_each(|out| write(about, is_sender, out))
                }
                _ if is_sender => write(about, true, out),
                _ => clients.write_to_watcher(member.client, |about, out| write(about, false, out)),
            }
        }
    }
}

pub fn aside(text: &str) -> String {
    format!("\n\n> **Tower:** {}\n\n", crate::base::markdown::escaped_around_code(text))
}

/// As a notice, where the client shows those.
pub fn write_notice(about: &About, out: &mut Outbox, session: &SessionId, tone: Tone, text: &str) {
    match about.offer.takes_update("notice") {
        true => out.line(update_line(
            session,
            OwnUpdate::Notice { is_warning: tone == Tone::Warning, text },
        )),
        false if tone == Tone::Aside => {}
        false => out.line(update_line(
            session,
            OwnUpdate::Say { kind: kind::AGENT_MESSAGE_CHUNK, text: &aside(text) },
        )),
    }
}

impl Router {
    pub(super) fn send_to(
        &mut self,
        key: SessionKey,
        audience: Audience,
        mut write: impl FnMut(&About, &mut Outbox, &SessionId),
    ) {
        let session = &mut self.sessions[key];
        session.members.send(&mut self.clients, session.sender.client, |about, is_sender, out| {
            let is_spared = is_sender
                && (audience == Audience::NotSender
                    || (audience == Audience::NotScripts && about.kind.is_own()));
            if !is_spared {
                write(about, out, &session.id);
            }
        });
    }

    pub(super) fn show(&mut self, key: SessionKey, audience: Audience, update: impl Display) {
        let line = update_line(&self.sessions[key].id, update);
        self.send_to(key, audience, |_, out, _| out.line(&line));
    }

    pub(super) fn tell(&mut self, key: SessionKey, audience: Audience, tone: Tone, text: &str) {
        self.send_to(key, audience, |about, out, session| {
            write_notice(about, out, session, tone, text)
        });
    }

    /// The tower's own answer to one client's command.
    pub(super) fn say(&mut self, client: ClientKey, session: &SessionId, text: &str) {
        if let Some(out) = self.clients.outbox(client) {
            out.line(update_line(
                session,
                OwnUpdate::Say { kind: kind::AGENT_MESSAGE_CHUNK, text },
            ));
        }
    }
}
