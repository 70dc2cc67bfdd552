//! The editor's conversations: opening, closing, and moving from one agent to another.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::binding::Binding;
use super::from_editor::{Call, too_many};
use super::picker::Shown;
use super::record::Log;
use super::stderr::server_values;
use super::stored::{Asked, tidy};
use super::turn::{Prompt, Turn};
use super::{BindingKey, Core, Effect, Role, SessionKey};
use crate::acp::controls::Dial;
use crate::acp::{Raw, array, field, quote};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::{Agent, Level};
use crate::host::writer::Job;
use crate::router::routing::TARGETED;

const SESSION_LIMIT: usize = 10_000;
/// ACP lists modes only in the answer to `session/new`. For an agent that the tower has never
/// met, that answer waits this long to learn them.
const FIRST_SIGHT: Duration = Duration::from_millis(200);

/// What `session/new`, `load` and `resume` have in common.
pub struct Opening {
    pub cwd: PathBuf,
    setup: String,
}

/// The request that opened a session, until it is answered.
pub struct Greeting {
    request: String,
    pub deadline: Instant,
    is_new: bool,
}

/// A `session/close` or `session/delete`, which waits for the running turn.
pub struct Closing {
    pub id: String,
    pub delete: bool,
}

#[derive(Default)]
pub struct Session {
    /// As JSON.
    pub id: String,
    pub cwd: PathBuf,
    /// The params of `session/new`.
    pub setup: String,
    pub greeting: Option<Greeting>,
    /// The agent in the picker, and how it got there. `None` is auto.
    pub pick: Option<(String, &'static str)>,
    pub bindings: Vec<BindingKey>,
    /// The binding whose options and commands the editor sees.
    pub active: Option<BindingKey>,
    /// The agent that got the last prompt.
    pub last_agent: Option<String>,
    /// The last one that can carry a conversation, which `echo` and `research` cannot.
    pub conversant: Option<String>,
    /// The most that an agent may do unasked when the conversation moves to it.
    pub ceiling: Option<Level>,
    pub turn: Option<Turn>,
    pub queue: VecDeque<Prompt>,
    /// The ids of prompts that were cancelled while they waited. They are answered after the turn.
    pub cancelled: Vec<String>,
    pub shown: Shown,
    /// How many times an agent has opened this session.
    pub openings: u32,
    pub closing: Option<Closing>,
    /// The title that the user gave it, which an agent's gives way to.
    pub own_title: Option<String>,
    /// What `/recall` set.
    pub recalls: Option<bool>,
    pub log: Log,
}

impl Session {
    fn set_up(&mut self, setup: String) {
        crate::base::secrets::learn(server_values(&setup));
        self.setup = setup;
    }

    pub fn picked(&self) -> Option<(&str, &'static str)> {
        self.pick.as_ref().map(|(name, how)| (name.as_str(), *how))
    }

    pub fn turn_on(&mut self, binding: BindingKey) -> Option<&mut Turn> {
        self.turn.as_mut().filter(|turn| turn.binding == binding)
    }
}

impl Core {
    pub(super) fn opening(&self, call: &Call<'_>) -> Result<Opening> {
        let cwd = PathBuf::from(tidy(&call.text("cwd")?));
        if !cwd.is_absolute() {
            return Err(call.invalid("an absolute `cwd`"));
        }
        if call.params.get(field::SYSTEM_PROMPT).is_some() {
            return Err(Error::usage(
                "not every agent can apply a `systemPrompt`",
                "put it in the first prompt",
            ));
        }
        if self.sessions.len() >= SESSION_LIMIT {
            return Err(too_many("sessions are open"));
        }
        Ok(Opening { cwd, setup: call.params.with(&[(field::SESSION_ID, None)]) })
    }

    pub(super) fn new_session(&mut self, call: &Call<'_>) -> Result<()> {
        let key = self.add_session(uuid::Uuid::new_v4().to_string(), self.opening(call)?);
        self.save_state(key);
        self.welcome(key, call.id(), true);
        Ok(())
    }

    pub(super) fn add_session(
        &mut self,
        id: String,
        Opening { cwd, setup }: Opening,
    ) -> SessionKey {
        let mut session = Session { id: quote(&id), cwd, ..Session::default() };
        if let Role::Editor { target: Some(name) } = &self.role {
            session.pick = Some((name.clone(), TARGETED));
        }
        session.set_up(setup);
        let key = self.sessions.insert(session);
        self.session_keys.insert(id, key);
        key
    }

    /// An open session that is loaded with other servers or folders opens again in its agents.
    pub(super) fn reopen(
        &mut self,
        key: SessionKey,
        Opening { cwd, setup }: Opening,
    ) -> Result<()> {
        let parts = |setup| {
            [field::MCP_SERVERS, field::ADDITIONAL_DIRECTORIES]
                .map(|part| Raw::trusted(setup).fields().items(part))
        };
        let session = &mut self.sessions[key];
        let has_moved = session.cwd != cwd;
        if !has_moved && parts(&session.setup) == parts(&setup) {
            return Ok(());
        } else if session.turn.is_some() {
            return Err(Error::new(
                Kind::Conflict,
                "the session has a turn running with another setup",
                "cancel it first",
            ));
        }
        session.cwd = cwd;
        session.set_up(setup);
        let replaced = Error::new(Kind::Cancelled, "the session was loaded again", "try again");
        for binding in session.bindings.clone() {
            self.release(binding, &replaced);
            self.bindings[binding].remote.take_if(|_| has_moved);
        }
        Ok(())
    }

    /// Warms the likely agent, and answers the request that opened the session.
    pub(super) fn welcome(&mut self, key: SessionKey, request: &str, is_new: bool) {
        self.sessions[key].greeting =
            Some(Greeting { request: request.into(), deadline: self.now + FIRST_SIGHT, is_new });
        // A headless prompt follows at once and says better which agent is needed.
        let warms = self.role != Role::Headless && self.sessions[key].turn.is_none();
        let name = warms
            .then(|| self.warm(key).ok())
            .flatten()
            .map(|binding| &self.bindings[binding].agent.name);
        if is_new
            && name.is_some_and(|name| {
                self.registry.profile(name).is_none_or(|profile| profile.controls.is_none())
            })
        {
            self.wake_at(self.now + FIRST_SIGHT);
        } else {
            self.greet(key);
        }
    }

    /// Answers `session/new`, if that is still owed. Nothing may name the session before.
    pub(super) fn greet(&mut self, key: SessionKey) {
        let Some(Greeting { request, is_new, .. }) = self.sessions[key].greeting.take() else {
            return;
        };
        let options = array(self.options_of(key));
        let session = &mut self.sessions[key];
        let controls = session.active.map(|binding| &self.bindings[binding].controls);
        let modes = controls.and_then(|controls| controls.shown_modes());
        let listed = modes.as_ref().map(Value::to_string);
        let models = controls.and_then(|controls| controls.models.as_ref()).map(Value::to_string);
        let result = Raw::trusted("{}").fields().with(&[
            (field::SESSION_ID, is_new.then_some(&*session.id)),
            (field::CONFIG_OPTIONS, Some(&options)),
            ("modes", listed.as_deref()),
            ("models", models.as_deref()),
        ]);
        self.editor.out.result(request, result);
        session.shown = Shown {
            options,
            modes: controls.map(|controls| controls.choices(Dial::Mode)).unwrap_or_default(),
            mode: controls.and_then(|controls| controls.current(Dial::Mode)),
            ..Shown::default()
        };
        self.show_controls(key);
    }

    /// Starts the agent that the next prompt is likely to go to.
    pub(super) fn warm(&mut self, key: SessionKey) -> Result<BindingKey> {
        let agent = self.choose(key, self.sessions[key].picked(), "[]", &[])?.agent;
        let binding = self.activate(key, &agent);
        self.prepare(binding);
        Ok(binding)
    }

    pub(super) fn binding_for(&mut self, key: SessionKey, agent: &Arc<Agent>) -> BindingKey {
        let session = &mut self.sessions[key];
        let known = session
            .bindings
            .iter()
            .copied()
            .find(|own| self.bindings[*own].agent.name == agent.name);
        known.unwrap_or_else(|| {
            let controls =
                self.registry.profile(&agent.name).and_then(|profile| profile.controls.clone());
            let binding = self.bindings.insert(Binding::new(
                key,
                agent.clone(),
                controls.unwrap_or_default(),
            ));
            session.bindings.push(binding);
            binding
        })
    }

    /// Makes `agent` the session's active one, with no more freedom than the one before had.
    pub(super) fn activate(&mut self, key: SessionKey, agent: &Arc<Agent>) -> BindingKey {
        let binding = self.binding_for(key, agent);
        let session = &mut self.sessions[key];
        let previous = session.active.replace(binding);
        if previous != Some(binding) {
            let in_force = previous.and_then(|previous| self.bindings[previous].level_in_force());
            session.ceiling = in_force.or(session.ceiling);
            let ceiling = session.ceiling.filter(|_| !agent.manifest.read_only);
            self.limit(binding, ceiling);
        }
        binding
    }

    pub(super) fn close_session(&mut self, call: &Call<'_>) -> Result<()> {
        call.text(field::SESSION_ID)?;
        match self.session_of(call) {
            Some(key) => self.begin_closing(key, Closing { id: call.id().into(), delete: false }),
            None => self.editor.out.result(call.id(), "{}"),
        }
        Ok(())
    }

    pub(super) fn begin_closing(&mut self, key: SessionKey, closing: Closing) {
        self.session_keys.remove(self.sessions[key].id.trim_matches('"'));
        self.cancel_turns(key);
        self.sessions[key].closing = Some(closing);
        self.due.push_back(key);
    }

    /// Takes the session's next step, if it has one.
    pub(super) fn advance(&mut self, key: SessionKey) {
        let Some(session) = self.sessions.get_mut(key).filter(|session| session.log.held.is_none())
        else {
            return;
        };
        if let Some(turn) = &mut session.turn {
            return match turn.failure.take() {
                Some(failure) => self.after_failure(key, failure),
                None => self.dispatch(key),
            };
        }
        self.leave_outdated(key);
        let session = &mut self.sessions[key];
        session
            .cancelled
            .drain(..)
            .for_each(|id| self.editor.out.result(id, super::verdict::CANCELLED));
        if let Some(closing) = session.closing.take() {
            self.remove_session(key, closing);
        } else if let Some(prompt) = session.queue.pop_front() {
            self.begin_turn(key, prompt);
            self.due.push_back(key);
        } else if let Some((pick, _)) = &session.pick
            && session.active.is_none_or(|active| self.bindings[active].agent.name != *pick)
        {
            self.warm(key).ok();
            self.show_controls(key);
        }
    }

    fn remove_session(&mut self, key: SessionKey, closing: Closing) {
        let closed = Error::new(Kind::Cancelled, "the session was closed", "start a new one");
        let bindings = self.sessions[key].bindings.clone();
        bindings.iter().for_each(|binding| self.release(*binding, &closed));
        self.save(Some(key));
        bindings.iter().for_each(|binding| drop(self.bindings.remove(*binding)));
        let id: String = self
            .sessions
            .remove(key)
            .map(|session| session.id.trim_matches('"').into())
            .unwrap_or_default();
        self.effects.push_back(Effect::Closed(id.clone()));
        // Either way the answer waits for the store, so that another tower can then open it.
        let job = if closing.delete { Job::Delete(id) } else { Job::Save(Vec::new()) };
        self.ask_store(
            &closing.id,
            job,
            if closing.delete { Asked::Nothing } else { Asked::Closed },
        );
    }
}
