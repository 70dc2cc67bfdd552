//! The editor's conversations: opening, closing, and moving from one agent to another.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::binding::Binding;
use super::from_editor::{Call, too_many};
use super::picker::Shown;
use super::turn::{Prompt, Turn};
use super::{BindingKey, Core, Role, SessionKey};
use crate::controls::Dial;
use crate::error::{Error, Kind, Result};
use crate::registry::{Agent, Level};
use crate::routing::TARGETED;
use crate::wire::{Raw, array, quote};

const SESSION_LIMIT: usize = 10_000;
/// ACP lists modes only in the answer to `session/new`. For an agent that the tower has never
/// met, that answer waits this long to learn them.
const FIRST_SIGHT: Duration = Duration::from_millis(200);

pub struct Session {
    /// As JSON.
    pub id: String,
    pub cwd: PathBuf,
    /// The params of `session/new`.
    pub setup: String,
    /// The `session/new` request, until it is answered.
    pub greeting: Option<(String, Instant)>,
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
    pub shown: Shown,
    /// How many times an agent has opened this session.
    pub openings: u32,
    /// The `session/close` request, which waits for the running turn.
    closing: Option<String>,
}

impl Session {
    pub fn turn_on(&mut self, binding: BindingKey) -> Option<&mut Turn> {
        self.turn.as_mut().filter(|turn| turn.binding == binding)
    }
}

impl Core {
    pub(super) fn new_session(&mut self, call: &Call<'_>) -> Result<()> {
        let cwd = PathBuf::from(call.text("cwd")?);
        if !cwd.is_absolute() {
            return Err(call.invalid("an absolute `cwd`"));
        }
        if call.params.get("systemPrompt").is_some() {
            return Err(Error::usage(
                "not every agent can apply a `systemPrompt`",
                "put it in the first prompt",
            ));
        }
        if self.sessions.len() >= SESSION_LIMIT {
            return Err(too_many("sessions are open"));
        }
        let id = uuid::Uuid::new_v4().to_string();
        let target = match &self.role {
            Role::Editor { target } => target.clone(),
            Role::Headless => None,
        };
        let key = self.sessions.insert(Session {
            id: quote(&id),
            cwd,
            setup: call.params.with(&[]),
            greeting: Some((call.id().into(), self.now + FIRST_SIGHT)),
            pick: target.map(|name| (name, TARGETED)),
            bindings: Vec::new(),
            active: None,
            last_agent: None,
            conversant: None,
            ceiling: None,
            turn: None,
            queue: VecDeque::new(),
            shown: Shown::default(),
            openings: 0,
            closing: None,
        });
        self.session_keys.insert(id, key);

        // A headless prompt follows at once and says better which agent is needed.
        let warmed = if self.role == Role::Headless { None } else { self.warm(key).ok() };
        let name = warmed.map(|binding| &self.bindings[binding].agent.name);
        if name.is_some_and(|name| {
            self.registry.profile(name).is_none_or(|profile| profile.controls.is_none())
        }) {
            self.wake_at(self.now + FIRST_SIGHT);
        } else {
            self.greet(key);
        }
        Ok(())
    }

    /// Answers `session/new`, if that is still owed. Nothing may name the session before.
    pub(super) fn greet(&mut self, key: SessionKey) {
        let Some((request, _)) = self.sessions[key].greeting.take() else { return };
        let options = array(self.options_of(key));
        let session = &mut self.sessions[key];
        let controls = session.active.map(|binding| &self.bindings[binding].controls);
        let modes = controls.and_then(|controls| controls.shown_modes());
        let listed = modes.as_ref().map(Value::to_string);
        let models = controls.and_then(|controls| controls.models.as_ref()).map(Value::to_string);
        let result = Raw::trusted("{}").fields().with(&[
            ("sessionId", Some(&session.id)),
            ("configOptions", Some(&options)),
            ("modes", listed.as_deref()),
            ("models", models.as_deref()),
        ]);
        self.editor.out.result(request, result);
        session.shown = Shown {
            options,
            modes: controls.map(|controls| controls.choices(Dial::Mode)).unwrap_or_default(),
            mode: controls.and_then(|controls| controls.current(Dial::Mode)),
            commands: String::new(),
        };
        self.show_controls(key);
    }

    /// Starts the agent that the next prompt is likely to go to.
    pub(super) fn warm(&mut self, key: SessionKey) -> Result<BindingKey> {
        let agent = self.choose(key, None, "[]", &[])?.agent;
        let binding = self.activate(key, &agent);
        self.prepare(binding);
        Ok(binding)
    }

    /// Makes `agent` the session's active one, with no more freedom than the one before had.
    pub(super) fn activate(&mut self, key: SessionKey, agent: &Arc<Agent>) -> BindingKey {
        let session = &mut self.sessions[key];
        let known = session
            .bindings
            .iter()
            .copied()
            .find(|own| self.bindings[*own].agent.name == agent.name);
        let binding = known.unwrap_or_else(|| {
            let controls =
                self.registry.profile(&agent.name).and_then(|profile| profile.controls.clone());
            let binding = self.bindings.insert(Binding::new(
                key,
                agent.clone(),
                controls.unwrap_or_default(),
            ));
            session.bindings.push(binding);
            binding
        });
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
        match self.session_keys.remove(&call.text("sessionId")?) {
            Some(key) => {
                self.cancel_turns(key);
                self.sessions[key].closing = Some(call.id().into());
                self.due.push_back(key);
            }
            None => self.editor.out.result(call.id(), "{}"),
        }
        Ok(())
    }

    /// Takes the session's next step, if it has one.
    pub(super) fn advance(&mut self, key: SessionKey) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        if session.turn.is_some() {
            return self.dispatch(key);
        }
        self.leave_outdated(key);
        let session = &mut self.sessions[key];
        if let Some(request) = session.closing.take() {
            self.remove_session(key);
            self.editor.out.result(request, "{}");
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

    fn remove_session(&mut self, key: SessionKey) {
        let closed = Error::new(Kind::Cancelled, "the session was closed", "start a new one");
        for binding in std::mem::take(&mut self.sessions[key].bindings) {
            self.release(binding, &closed);
            self.bindings.remove(binding);
        }
        self.sessions.remove(key);
    }
}
