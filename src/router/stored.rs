//! Clients' requests that the store answers, whatever the agents support.

use serde_json::{Value, json};

use super::catch_up::CatchUp;
use super::clients::ClientRequest;
use super::closing::Fate;
use super::extension::REACHED;
use super::from_client::Call;
use super::jobs::{Job, Reply};
use super::members::{Audience, Following};
use super::relay::Joining;
use super::saving::Expected;
use super::{Effect, Lifetime, Router, SessionKey, Stage};
use crate::acp::messages::OwnUpdate;
use crate::acp::{Raw, SessionId, code, field, method};
use crate::base::error::{Error, Kind, Result};
use crate::base::presence;
use crate::base::text::one_line;
use crate::store::{Filter, Listed};

const PAGE: usize = 100;

pub fn in_motion() -> Error {
    Error::new(Kind::Conflict, "the session is being opened or closed", "try again")
}

impl Router {
    pub(super) fn list_sessions(&mut self, call: &Call<'_>) -> Result<()> {
        self.saving.check_room()?;
        let cursor = |cursor: std::borrow::Cow<'_, str>| {
            let place = cursor
                .split_once('.')
                .and_then(|(time, key)| time.parse().ok().zip(key.parse().ok()));
            place.ok_or_else(|| call.invalid("a `cursor` from its last answer"))
        };
        let before = call.params.text("cursor").map(cursor).transpose()?;
        let cwd = call.params.text("cwd").map(|cwd| tidy(cwd.as_ref()));
        self.ask_store(
            Job::List(Filter {
                cwd,
                before,
                limit: Some(PAGE + 1),
                without_helpers: true,
                ..Filter::default()
            }),
            Expected::List(call.request()),
        );
        Ok(())
    }

    pub(super) fn delete_session(&mut self, call: &Call<'_>) -> Result<()> {
        let id = call.text(field::SESSION_ID)?;
        self.saving.check_room()?;
        match self.session_keys.get(&*id).copied() {
            Some(key)
                if self.sessions[key].members.iter().any(|member| member.client != call.client) =>
            {
                return Err(presence::in_use());
            }
            Some(key) => self.seal(key, Fate::Delete(call.request())),
            None => self.ask_store(Job::Delete(id), Expected::Nothing(call.request())),
        }
        Ok(())
    }

    pub(super) fn set_title(&mut self, call: &Call<'_>) -> Result<()> {
        let session = call.text(field::SESSION_ID)?;
        self.saving.check_room()?;
        let title = Some(one_line(&crate::base::secrets::hide(&call.text("title")?), 500))
            .filter(|title| !title.is_empty());
        let title = title.ok_or_else(|| call.invalid("a `title` that is not blank"))?;
        self.ask_store(
            Job::SetTitle(session.clone(), title.clone()),
            Expected::Title { request: call.request(), session, title },
        );
        Ok(())
    }

    pub(super) fn load_session(&mut self, call: &Call<'_>) -> Result<()> {
        let (id, opening) = (call.text(field::SESSION_ID)?, self.opening(call)?);
        self.saving.check_room()?;
        let Some(session) = SessionId::parse(&id) else {
            self.no_such_session(&call.request(), &id);
            return Ok(());
        };
        let (request, replays) = (Some(call.request()), call.method == method::LOAD);
        self.open_stored(Joining {
            client: call.client,
            session,
            opening,
            request,
            replays,
            seen: call.params.get(REACHED).and_then(Raw::parse),
            tries: 0,
        });
        Ok(())
    }

    pub(super) fn open_stored(&mut self, joining: Joining) {
        match self.session_keys.get(&joining.session).copied() {
            Some(key) => self.join(key, joining, false),
            None if self.is_closing(&joining.session) => self.refuse_joining(joining, &in_motion()),
            None => self.ask_store(
                Job::Open(joining.session.clone()),
                Expected::Open { joining, is_outdated: false },
            ),
        }
    }

    fn is_closing(&self, id: &SessionId) -> bool {
        self.sessions.values().any(|session| session.fate.is_some() && session.id == *id)
    }

    pub(super) fn on_opened(&mut self, joining: Joining, is_outdated: bool, reply: Result<Reply>) {
        let (client, is_here) = (
            joining.client,
            self.session_keys.contains_key(&joining.session) || self.is_closing(&joining.session),
        );
        match reply {
            Err(error) => self.refuse_joining(joining, &error),
            _ if self.stage == Stage::Stopping => self.refuse_joining(joining, &in_motion()),
            _ if is_here || is_outdated => self.open_stored(joining),
            Ok(Reply::Opened(opened)) => {
                let key = self.restore(joining.clone(), opened.0, opened.1);
                self.join(key, joining, true);
            }
            // It looks for the host again by itself.
            _ if self.clients.is_guest(client) => self.effects.push_back(Effect::Dismiss(client)),
            Ok(Reply::Elsewhere(host)) if !self.clients.is_own(client) => {
                self.join_elsewhere(joining, host)
            }
            Ok(_) => self.refuse_joining(joining, &presence::in_use()),
        }
    }

    fn join(&mut self, key: SessionKey, joining: Joining, is_restored: bool) {
        let (client, session) = (joining.client, &self.sessions[key]);
        // An editor's own tower is the better host, since it has the editor's environment.
        let is_only_warm =
            self.lifetime == Lifetime::Named && session.is_idle() && session.members.is_empty();
        if is_only_warm
            && !is_restored
            && self.clients.about(client).is_some_and(|about| !about.kind.is_own())
        {
            return self.stage = Stage::Finished;
        }
        let is_busy =
            session.members.get(client).is_some_and(|own| !matches!(own.state, Following::Live));
        let set_up = if is_busy {
            Err(in_motion())
        } else {
            self.set_up_again(key, client, joining.opening.clone())
        };
        if let Err(error) = set_up {
            return self.refuse_joining(joining, &error);
        }
        if let Some(sender) = self
            .sender_in(key, client)
            .filter(|_| self.sessions[key].members.is_empty() && self.sessions[key].is_idle())
        {
            self.sessions[key].sender = sender;
        }
        let held = self.relays.stop_seeking(client, &joining.session);
        self.clients.note_joining(client, key);
        let now = self.sessions[key].reached();
        let is_behind =
            joining.seen.is_some_and(|seen| seen.is_running || seen.position < now.position);
        match joining.request {
            request if is_behind || (request.is_some() && joining.replays) => {
                self.sessions[key].members.set(client, CatchUp::begin(request, joining.seen));
                self.note_as_behind(key);
            }
            Some(request) => self.welcome(key, request, false),
            None => {
                self.sessions[key].members.set(client, Following::Live);
                self.bring_up_to_date(key, client);
            }
        }
        held.iter().for_each(|message| self.take_up(message));
        if self.clients.about(client).is_none() {
            self.leave(key, client, None);
        }
    }

    pub(super) fn on_listed(&mut self, request: &ClientRequest, reply: Result<Reply>) {
        match reply {
            Ok(Reply::Listed(sessions)) => self.clients.result(request, page(&sessions)),
            Ok(_) => self.clients.result(request, page(&[])),
            Err(error) => self.clients.fail(request, &error),
        }
    }

    pub(super) fn on_titled(
        &mut self,
        request: &ClientRequest,
        session: &str,
        title: String,
        reply: Result<Reply>,
    ) {
        match reply {
            Err(error) if error.kind == Kind::NotFound => {
                return self.no_such_session(request, session);
            }
            Err(error) => return self.clients.fail(request, &error),
            Ok(_) => self.clients.result(request, json!({"title": title})),
        }
        if let Some(key) = self.session_keys.get(session).copied() {
            self.show(key, Audience::All, OwnUpdate::Title(&title));
            self.sessions[key].log.own_title = Some(title);
        }
    }

    pub(super) fn no_such_session(&mut self, request: &ClientRequest, session: &str) {
        let message = "there is no such session; start a new one";
        self.clients.error(request, json!({"code": code::NOT_FOUND, "message": message, "data": {field::SESSION_ID: session}}));
    }
}

/// So that `/a/b/` finds the sessions of `/a/b`.
pub fn tidy(folder: &str) -> String {
    std::path::Path::new(folder)
        .components()
        .collect::<std::path::PathBuf>()
        .to_string_lossy()
        .into()
}

fn page(sessions: &[Listed]) -> Value {
    let info = |session: &Listed| {
        let updated = jiff::Timestamp::from_millisecond(session.updated).unwrap_or_default();
        json!({field::SESSION_ID: session.id, "cwd": session.cwd, "title": session.title.as_ref().or(session.name.as_ref()), field::UPDATED_AT: updated.to_string()})
    };
    let mut page = json!({"sessions": sessions.iter().take(PAGE).map(info).collect::<Vec<_>>()});
    if sessions.len() > PAGE {
        page[field::NEXT_CURSOR] =
            json!(format!("{}.{}", sessions[PAGE - 1].updated, sessions[PAGE - 1].key));
    }
    page
}
