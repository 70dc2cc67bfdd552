//! Sessions: opening, joining and leaving them, and taking each one's next step.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::binding::Binding;
use super::clients::{About, Answer, ClientKind, ClientRequest};
use super::extension::IDLE;
use super::from_client::{Call, too_many};
use super::jobs::Job;
use super::members::{Following, Members, Sender, Tone, write_notice};
use super::modes::ModeChoice;
use super::picker::Shown;
use super::queue::Queue;
use super::relay::Joining;
use super::routing::TARGETED;
use super::saving::{Expected, Log};
use super::stderr::server_values;
use super::stored::tidy;
use super::turn::{Turn, TurnState};
use super::{BindingKey, ClientKey, Effect, Lifetime, Router, SessionKey, Stage};
use crate::acp::messages::CANCELLED;
use crate::acp::{Raw, SessionId, array, field};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::{Agent, Level};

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

/// What becomes of a session once its running turn has ended.
pub enum Fate {
    Close(Option<ClientRequest>),
    Delete(ClientRequest),
    Detach(ClientRequest),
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
    fn set_up(&mut self, opening: Opening) {
        crate::base::secrets::learn(server_values(&opening.setup));
        self.opening = opening;
    }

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

    pub fn is_idle(&self) -> bool {
        matches!(self.work, Work::Idle { .. }) && self.queue.is_empty()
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
        Ok(Opening { cwd, setup: call.params.with(&[(field::SESSION_ID, None)]) })
    }

    pub(super) fn new_session(&mut self, call: &Call<'_>) -> Result<()> {
        let key = self.add_session(SessionId::random(), self.opening(call)?, call.client);
        self.save_state(key);
        self.welcome(key, call.request(), true);
        Ok(())
    }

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

    pub(super) fn close_session(&mut self, call: &Call<'_>) -> Result<()> {
        call.text(field::SESSION_ID)?;
        match self.session_of(call) {
            Some(key) => self.leave(key, call.client, Some(call.request())),
            None => self.clients.result(&call.request(), "{}"),
        }
        Ok(())
    }

    /// `request` is answered once the client is out, and the session is free if that closes it.
    pub(super) fn leave(
        &mut self,
        key: SessionKey,
        client: ClientKey,
        request: Option<ClientRequest>,
    ) {
        self.greet(key);
        let session = &mut self.sessions[key];
        let is_last = session.members.iter().all(|member| member.client == client);
        if is_last && self.lifetime == Lifetime::Foreground && session.fate.is_none() {
            return self.seal(key, Fate::Close(request));
        }
        self.dismiss_member(key, client);
        let session = &self.sessions[key];
        // A script's turn cannot go on without it, since the script decides what is allowed.
        let is_script = session.sender.is_own && session.sender.client == client;
        if self.lifetime != Lifetime::Detached || is_script {
            self.cancel_turns(key, Some(client));
        } else {
            self.sessions[key].queue.cancel_scripts_prompts(client);
        }
        if let Work::Idle { since } = &mut self.sessions[key].work {
            *since = self.now;
        }
        request.iter().for_each(|request| self.clients.result(request, "{}"));
        self.due.push_back(key);
    }

    fn dismiss_member(&mut self, key: SessionKey, client: ClientKey) {
        if let Some(Following::CatchingUp(state)) =
            self.sessions[key].members.remove(client).map(|own| own.state)
        {
            state
                .request
                .iter()
                .for_each(|request| self.clients.fail(request, &super::stored::in_motion()));
        }
        self.take_back_from(client, |own| own.session == Some(key));
    }

    /// From now on the session takes no requests, and it meets its fate after its running turn.
    pub(super) fn seal(&mut self, key: SessionKey, fate: Fate) {
        self.greet(key);
        self.session_keys.remove(&self.sessions[key].id);
        self.cancel_turns(key, None);
        self.sessions[key].fate = Some(fate);
    }

    /// `/detach`.
    pub(super) fn detach(&mut self, key: SessionKey, request: ClientRequest) -> Result<()> {
        let session = &self.sessions[key];
        if self.lifetime != Lifetime::Foreground {
            self.lifetime = Lifetime::Detached;
            self.detached(&request, &session.id.clone(), Ok(()));
        } else if self.clients.is_own(request.client) {
            return Err(Error::usage(
                "/detach is for an editor",
                "in a script, use --session NAME --no-wait",
            ));
        } else if !session.queue.is_empty() {
            return Err(Error::new(
                Kind::Conflict,
                "other prompts wait in this session",
                "send /detach after them",
            ));
        } else {
            self.seal(key, Fate::Detach(request));
        }
        Ok(())
    }

    pub(super) fn detached(
        &mut self,
        request: &ClientRequest,
        session: &SessionId,
        outcome: Result<()>,
    ) {
        if let Err(error) = outcome {
            return self.clients.fail(request, &error);
        }
        let text = format!(
            "This conversation now runs in the background, so a turn goes on when you close the editor. \
             Open it again from the history, or with `tower session follow {:.8}`.\n",
            session.as_str()
        );
        self.say(request.client, session, &text);
        self.clients.result(request, crate::acp::messages::END_TURN);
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
        } else if session.queue.is_empty() {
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

    fn remove_session(&mut self, key: SessionKey) {
        let closed = Error::new(Kind::Cancelled, "the session was closed", "start a new one");
        let (bindings, members) =
            (self.sessions[key].bindings.clone(), self.sessions[key].members.clients());
        bindings.iter().for_each(|binding| self.release(*binding, &closed));
        // Its settings are failed above, or find no session here.
        while !self.sessions[key].queue.is_empty() {
            self.sessions[key].queue.setting_ended();
            self.sessions[key]
                .queue
                .next_setting()
                .iter()
                .for_each(|own| self.fail_deferred(own, &closed));
        }
        members.iter().for_each(|client| self.dismiss_member(key, *client));
        self.withdraw(|_, own| own.session == Some(key));
        let is_freed = !matches!(self.sessions[key].fate, Some(Fate::Detach(_)));
        self.save_state(key);
        self.save(is_freed.then_some(key));
        bindings.iter().for_each(|binding| drop(self.bindings.remove(*binding)));
        let Some(Session { id, fate, opening, .. }) = self.sessions.remove(key) else { return };
        self.saving.outdate_openings(&id);
        self.effects.push_back(Effect::Closed(id.clone()));
        // The answer waits for the store, so that another tower can then open the session.
        match fate {
            Some(Fate::Close(Some(request))) => {
                self.ask_store(Job::Save(Vec::new()), Expected::Closed(request))
            }
            Some(Fate::Delete(request)) => {
                self.ask_store(Job::Delete(id.to_string()), Expected::Nothing(request))
            }
            Some(Fate::Detach(request)) => {
                let (guests, own): (Vec<_>, Vec<_>) =
                    members.into_iter().partition(|member| self.clients.is_guest(*member));
                self.ask_store(
                    Job::Detach(id.clone()),
                    Expected::Detached { request, session: id.clone(), guests },
                );
                for client in own {
                    let joining = Joining {
                        client,
                        session: id.clone(),
                        opening: opening.clone(),
                        request: None,
                        replays: false,
                        tries: 0,
                    };
                    self.relays.seek(&joining);
                    self.open_stored(joining);
                }
            }
            Some(Fate::Close(None)) | None => {}
        }
        if self.lifetime != Lifetime::Foreground
            && self.sessions.is_empty()
            && self.stage == Stage::Serving
        {
            self.stage = Stage::Finished;
        }
    }
}
