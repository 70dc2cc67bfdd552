//! Opening a session, and welcoming a client into it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::clients::{ClientKind, ClientRequest};
use super::extension::REACHED;
use super::from_client::{Call, too_many};
use super::members::{Following, Members, Tone, write_notice};
use super::modes::ModeChoice;
use super::picker::Shown;
use super::queue::Queue;
use super::routing::TARGETED;
use super::saving::Log;
use super::stderr::server_values;
use super::stored::tidy;
use super::{ClientKey, Router, SessionKey};
use crate::acp::{Raw, SessionId, array, field};
use crate::base::error::{Error, Kind, Result};

use super::session::{Session, Work};

const SESSION_LIMIT: usize = 10_000;
/// Zed applies its user's saved options only to those in the answer to `session/new`. For an agent that
/// the tower has never met, that answer waits this long to learn them.
const FIRST_SIGHT: Duration = Duration::from_millis(200);

/// What `session/new`, `load` and `resume` have in common.
#[derive(Clone)]
pub struct Opening {
    pub cwd: PathBuf,
    /// The params, less the session's id.
    pub setup: String,
}

impl Opening {
    pub fn in_folder(self, cwd: &Path) -> Self {
        let folder = crate::acp::quote(&cwd.to_string_lossy());
        Self {
            cwd: cwd.into(),
            setup: Raw::trusted(&self.setup).fields().with(&[("cwd", Some(&folder))]),
        }
    }

    pub fn params(&self, session: &SessionId) -> String {
        Raw::trusted(&self.setup).fields().with(&[(field::SESSION_ID, Some(session.json()))])
    }
}

impl Session {
    fn set_up(&mut self, opening: Opening) {
        crate::base::secrets::learn(server_values(&opening.setup));
        self.opening = opening;
    }
}

impl Router {
    pub(super) fn opening(&self, call: &Call<'_>) -> Result<Opening> {
        let cwd = PathBuf::from(tidy(&call.text("cwd")?));
        if !cwd.is_absolute() {
            return Err(call.invalid("an absolute `cwd`"));
        } else if call.params.get(field::SYSTEM_PROMPT).is_some() {
            return Err(Error::usage(
                "not every agent can apply a `systemPrompt`",
                "put it in the first prompt",
            ));
        } else if self.sessions.len() >= SESSION_LIMIT {
            return Err(too_many("sessions are open"));
        }
        Ok(Opening { cwd, setup: call.params.with(&[(field::SESSION_ID, None), (REACHED, None)]) })
    }

    pub(super) fn new_session(&mut self, call: &Call<'_>) -> Result<()> {
        let key = self.add_session(SessionId::random(), self.opening(call)?, call.client);
        self.save_state(key);
        self.welcome(key, call.request(), true);
        Ok(())
    }

    /// The client is not a member yet.
    pub(super) fn add_session(
        &mut self,
        id: SessionId,
        opening: Opening,
        client: ClientKey,
    ) -> SessionKey {
        let pick = match self.clients.about(client).map(|about| &about.kind) {
            Some(ClientKind::Editor { target }) => target.clone().map(|name| (name, TARGETED)),
            _ => None,
        };
        let mut session = Session {
            id: id.clone(),
            opening: opening.clone(),
            members: Members::default(),
            sender: self.sender(client).unwrap_or_default(),
            work: Work::Idle { since: self.now },
            queue: Queue::default(),
            fate: None,
            pick,
            bindings: Vec::new(),
            active: None,
            in_view: None,
            mode: ModeChoice::Unset,
            controls_due: None,
            visitors: Vec::new(),
            unsent_context: Vec::new(),
            last_agent: None,
            current_agent: None,
            ceiling: None,
            openings: 0,
            recalls: None,
            log: Log::default(),
        };
        session.set_up(opening);
        let key = self.sessions.insert(session);
        self.session_keys.insert(id, key);
        key
    }

    /// A session that its one editor loads with other servers or further folders opens again in its agents.
    pub(super) fn set_up_again(
        &mut self,
        key: SessionKey,
        client: ClientKey,
        opening: Opening,
    ) -> Result<()> {
        let parts = |setup| {
            [field::MCP_SERVERS, field::ADDITIONAL_DIRECTORIES]
                .map(|part| Raw::trusted(setup).fields().items(part))
        };
        let session = &mut self.sessions[key];
        session.visitors.retain(|visitor| *visitor != client);
        if !session.opening.cwd.starts_with(&opening.cwd) && !self.clients.is_own(client) {
            session.visitors.push(client);
        }
        let opening = opening.in_folder(&session.opening.cwd);
        let is_others = session.members.iter().any(|member| member.client != client)
            || (session.members.is_empty() && session.turn().is_some());
        // A script that gives no servers leaves an editor's in place.
        let gives_servers = self.clients.is_own(client) && !parts(&opening.setup)[0].is_empty();
        let leaves_it = is_others || (self.clients.is_own(client) && !session.sender.is_own);
        if (leaves_it && !gives_servers) || parts(&session.opening.setup) == parts(&opening.setup) {
            return Ok(());
        } else if is_others || session.turn().is_some() {
            return Err(Error::new(
                Kind::Conflict,
                "the session is in use, with other MCP servers or folders",
                "end that use first",
            ));
        }
        session.set_up(opening);
        let replaced = Error::new(Kind::Cancelled, "the session was loaded again", "try again");
        for binding in session.bindings.clone() {
            self.release(binding, &replaced);
        }
        Ok(())
    }

    /// Makes the client a member, warms the likely agent, and answers the request.
    pub(super) fn welcome(&mut self, key: SessionKey, request: ClientRequest, is_new: bool) {
        let (client, deadline) = (request.client, self.now + FIRST_SIGHT);
        self.sessions[key].members.set(
            client,
            if is_new { Following::Greeting(request.clone(), deadline) } else { Following::Live },
        );
        // A script's prompt follows at once, and says better which agent is needed.
        let session = &self.sessions[key];
        let warms = !session.sender.is_own && session.sender.client == client && session.is_idle();
        let name = warms
            .then(|| self.warm(key).ok())
            .flatten()
            .map(|binding| &self.bindings[binding].agent.name);
        let is_unknown = name.is_some_and(|name| {
            self.registry.profile(name).is_none_or(|profile| profile.controls.is_none())
        });
        match is_new {
            true if is_unknown => self.wake_at(deadline),
            true => self.greet(key),
            false => {
                self.say_where(key, client);
                self.answer_opening(key, &request, false)
            }
        }
    }

    fn say_where(&mut self, key: SessionKey, client: ClientKey) {
        let session = &self.sessions[key];
        if let Some((about, out)) =
            self.clients.parts(client).filter(|_| session.visitors.contains(&client))
        {
            let text = format!(
                "This conversation belongs to `{}`, and goes on in that folder.",
                session.opening.cwd.display()
            );
            write_notice(about, out, &session.id, Tone::Warning, &text);
        }
    }

    /// Answers `session/new`, if that is still owed. Nothing may name the session before.
    pub(super) fn greet(&mut self, key: SessionKey) {
        let session = &mut self.sessions[key];
        let waiting = session.members.iter().find_map(|member| {
            if let Following::Greeting(request, _) = &member.state {
                Some(request.clone())
            } else {
                None
            }
        });
        if let Some(request) = waiting {
            session.members.set(request.client, Following::Live);
            self.answer_opening(key, &request, true);
        }
    }

    fn answer_opening(&mut self, key: SessionKey, request: &ClientRequest, is_new: bool) {
        let options = array(self.options_of(key, request.client));
        let (modes, in_view) = (self.shown_modes(key), self.binding_in_view(key));
        let session = &mut self.sessions[key];
        let controls = in_view.map(|binding| self.bindings[binding].editors_controls());
        let models = controls.and_then(|controls| controls.models.as_ref()).map(Value::to_string);
        let result = Raw::trusted("{}").fields().with(&[
            (field::SESSION_ID, is_new.then_some(session.id.json())),
            (field::CONFIG_OPTIONS, Some(&options)),
            ("modes", Some(&modes.as_list().to_string())),
            ("models", models.as_deref()),
        ]);
        self.clients.result(request, result);
        if let Some(member) = session.members.get_mut(request.client) {
            member.shown = Shown {
                options,
                modes: modes.choices.into_iter().map(|[id, ..]| id).collect(),
                mode: modes.current,
                repeats: Shown::repeats_from(self.now),
                ..Shown::default()
            };
        }
        self.bring_up_to_date(key, request.client);
    }

    /// For a member that has just begun to get the live updates.
    pub(super) fn bring_up_to_date(&mut self, key: SessionKey, client: ClientKey) {
        self.show_controls(key);
        self.show_open_questions(key, client);
        self.due.push_back(key);
    }
}
