//! A session's state, its agents, and its next step.

use std::sync::Arc;
use std::time::Instant;

use super::binding::Binding;
use super::clients::{About, Answer, ClientRequest};
use super::closing::Fate;
use super::extension::{IDLE, Reached};
use super::members::{Following, Members, Sender};
use super::modes::ModeChoice;
use super::opening::Opening;
use super::queue::Queue;
use super::saving::Log;
use super::turn::{Turn, TurnState};
use super::{BindingKey, ClientKey, Lifetime, Router, SessionKey};
use crate::acp::SessionId;
use crate::acp::messages::CANCELLED;
use crate::base::error::Result;
use crate::catalog::{Agent, Level};

pub enum Work {
    Idle {
        since: Instant,
    },
    Turn(Box<Turn>),
    /// The turn is over. Its sender gets the answer once the batch of that number is in the store.
    Saving {
        request: ClientRequest,
        answer: Answer,
        batch: u64,
    },
}

pub struct Session {
    pub id: SessionId,
    pub opening: Opening,
    pub members: Members,
    pub sender: Sender,
    pub work: Work,
    pub queue: Queue,
    pub fate: Option<Fate>,
    /// The agent in the picker, and how it got there. `None` is auto.
    pub pick: Option<(String, &'static str)>,
    pub bindings: Vec<BindingKey>,
    /// The binding that has the running turn, or else is warm for the next.
    pub active: Option<BindingKey>,
    /// The last active one that is not built in.
    pub in_view: Option<BindingKey>,
    pub mode: ModeChoice,
    /// When the editors' pickers are next to be looked at.
    pub controls_due: Option<Instant>,
    /// Editors that have another project open, and so cannot serve this one's files.
    pub visitors: Vec<ClientKey>,
    /// The JSON of blocks that an editor sent with a command to the tower, for the next prompt.
    pub unsent_context: Vec<String>,
    /// The agent that got the last prompt.
    pub last_agent: Option<String>,
    /// The last one that can carry a conversation, which `echo` and `research` cannot.
    pub current_agent: Option<String>,
    /// The most that an agent may do unasked when the conversation moves to it.
    pub ceiling: Option<Level>,
    /// How many times an agent has opened this session.
    pub openings: u32,
    /// What `/recall` set.
    pub recalls: Option<bool>,
    pub log: Log,
}

impl Session {
    pub fn picked(&self) -> Option<(&str, &'static str)> {
        self.pick.as_ref().map(|(name, how)| (name.as_str(), *how))
    }

    pub fn turn(&self) -> Option<&Turn> {
        if let Work::Turn(turn) = &self.work { Some(turn) } else { None }
    }

    pub fn turn_mut(&mut self) -> Option<&mut Turn> {
        if let Work::Turn(turn) = &mut self.work { Some(turn) } else { None }
    }

    pub fn turn_on(&mut self, binding: BindingKey) -> Option<&mut Turn> {
        self.turn_mut().filter(|turn| turn.binding == binding)
    }

    /// With the turn goes the duty to answer its prompt.
    pub fn take_turn(&mut self, now: Instant) -> Option<Turn> {
        self.turn()?;
        let Work::Turn(turn) = std::mem::replace(&mut self.work, Work::Idle { since: now }) else {
            return None;
        };
        Some(*turn)
    }

    /// By a member that gets the live updates.
    pub fn reached(&self) -> Reached {
        Reached { position: self.log.history.end(), is_running: self.log.summary.in_turn }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.work, Work::Idle { .. }) && self.queue.is_empty()
    }
}

impl Router {
    pub(super) fn sender(&self, client: ClientKey) -> Option<Sender> {
        self.sender_with(client, self.lifetime != Lifetime::Detached)
    }

    pub(super) fn sender_in(&self, key: SessionKey, client: ClientKey) -> Option<Sender> {
        let is_at_hand = !self.sessions[key].visitors.contains(&client);
        self.sender_with(client, is_at_hand && self.lifetime != Lifetime::Detached)
    }

    /// Without an editor's `tools`, its agents use their own for files and terminals.
    fn sender_with(&self, client: ClientKey, tools: bool) -> Option<Sender> {
        let About { kind, offer, .. } = self.clients.about(client)?;
        let handshake = if tools || kind.is_own() {
            offer.handshake.clone()
        } else {
            offer.handshake_without_tools()
        };
        Some(Sender { client, is_own: kind.is_own(), editor: offer.editor, handshake })
    }

    /// Starts the agent that the next prompt is likely to go to.
    pub(super) fn warm(&mut self, key: SessionKey) -> Result<BindingKey> {
        let agent = self.choose(key, self.sessions[key].picked(), "[]", &[])?.agent;
        let binding = self.activate(key, &agent);
        self.suit_editor(binding);
        self.prepare(binding);
        Ok(binding)
    }

    pub(super) fn binding_for(&mut self, key: SessionKey, agent: &Arc<Agent>) -> BindingKey {
        let session = &mut self.sessions[key];
        let known = session
            .bindings
            .iter()
            .copied()
            .find(|binding| self.bindings[*binding].agent.name == agent.name);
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
        let chosen = self.chosen_level(key).filter(|_| !self.sessions[key].sender.is_own);
        let session = &mut self.sessions[key];
        let previous = session.active.replace(binding);
        session.in_view = (!agent.is_builtin()).then_some(binding).or(session.in_view);
        if previous != Some(binding) {
            let previous = previous
                .map(|previous| &self.bindings[previous])
                .filter(|previous| previous.has_modes());
            session.ceiling =
                chosen.or(previous.and_then(Binding::level_in_force)).or(session.ceiling);
            // In an editor, `run` is told the mode with each prompt.
            let is_limited = self.bindings[binding].has_modes()
                || (session.sender.is_own && !agent.manifest.read_only);
            let ceiling = session.ceiling.filter(|_| is_limited);
            self.limit(binding, ceiling);
        }
        binding
    }

    /// Takes the session's next step, if it has one.
    pub(super) fn advance(&mut self, key: SessionKey) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        // A setting may reach a running turn, but must not overtake a prompt that was sent before it.
        // Nor may it change what a script's turn is allowed.
        let has_to_wait =
            session.turn().is_some_and(|turn| !turn.state.is_with_agent() || session.sender.is_own);
        if let Some(setting) = (!has_to_wait).then(|| session.queue.next_setting()).flatten() {
            self.take_up(&setting);
            return self.due.push_back(key);
        }
        match session.turn().map(|turn| &turn.state) {
            Some(TurnState::Failed(failure)) => {
                let failure = failure.clone();
                return self.after_failure(key, failure);
            }
            Some(TurnState::Preparing) => return self.dispatch(key),
            Some(_) => return,
            None if matches!(session.work, Work::Saving { .. }) || session.queue.is_setting() => {
                return;
            }
            None => {}
        }
        self.leave_outdated(key);
        let session = &mut self.sessions[key];
        session
            .queue
            .take_cancelled()
            .iter()
            .for_each(|request| self.clients.result(request, CANCELLED));
        // The answer to a prompt has to come behind all that the sender has missed.
        let members = &session.members;
        let is_up_to_date = |client| {
            members.get(client).is_none_or(|own| !matches!(own.state, Following::CatchingUp(_)))
        };
        if let Some(prompt) = session.queue.next_prompt(is_up_to_date) {
            self.begin_turn(key, prompt);
            self.due.push_back(key);
        } else if session.fate.is_some() {
            self.remove_session(key);
        } else if session.queue.is_empty() && self.stage != super::Stage::Stopping {
            self.rest(key);
        }
    }

    /// The session has nothing to do.
    fn rest(&mut self, key: SessionKey) {
        let session = &self.sessions[key];
        for client in session.members.live() {
            if self.clients.about(client).is_some_and(|about| about.kind.follows()) {
                self.clients.notify_own(client, IDLE, serde_json::json!({}));
            }
        }
        let is_picked = |(pick, _): &(String, _)| {
            session.active.is_some_and(|active| self.bindings[active].agent.name == *pick)
        };
        if let (Work::Idle { since }, true) = (&session.work, session.members.is_empty()) {
            self.wake_at(*since + self.config.idle_after);
        } else if !session.pick.as_ref().is_none_or(is_picked) && !session.sender.is_own {
            self.warm(key).ok();
            self.show_controls(key);
        }
    }
}
