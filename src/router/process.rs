//! Agent processes as the router sees them: the handshake, open requests, and the end.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::clients::ClientRequest;
use super::from_client::{Deferred, too_many};
use super::members::{Audience, Sender};
use super::settings::Change;
use super::stderr::Stderr;
use super::{BindingKey, ClientKey, Effect, ProcessKey, Router, SessionKey, Stage};
use crate::acp::controls::Setting;
use crate::acp::messages::{OwnUpdate, update_line};
use crate::acp::{Abilities, MESSAGE_LIMIT, Outbox, Raw, SessionId, field, method};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::confine::{Confinement, Start};
use crate::catalog::{Agent, itself};
use crate::process::{Ending, Launch};

const OPEN_REQUEST_LIMIT: usize = 20_000;
const UNREAD_LIMIT: usize = 2 * MESSAGE_LIMIT;

pub struct Process {
    pub agent: Arc<Agent>,
    asking: bool,
    confinement: Option<Arc<Confinement>>,
    /// The params of its `initialize`, and the client that it was started for.
    pub handshake: Arc<str>,
    pub client: ClientKey,
    pub start: Start,
    /// Of its sandbox, at the handshake.
    pub anchors: Vec<Option<crate::process::sandbox::Anchor>>,
    pub readiness: Readiness,
    company: Company,
    pub standing: Standing,
    pub out: Outbox,
    pub calls: HashMap<u64, OpenCall>,
    last_id: u64,
    /// By the agent's session id.
    pub routes: BTreeMap<String, Route>,
    /// Keeps its connection-wide ids apart from those of other processes.
    pub prefix: String,
    /// Notifications for a session whose `session/new` is not answered yet.
    pub early: Vec<String>,
    pub early_bytes: usize,
    pub stderr: Stderr,
    pub heard: Instant,
    pub signing_in: bool,
    /// How many of its requests wait for a client.
    pub questions: usize,
}

/// Two that start at once may collide, as opencode does over making its database.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Company {
    Alone,
    /// Another process of its agent was starting too.
    Shared,
    /// It stands in for one that may have collided, and gets no further try.
    SecondTry,
}

pub enum Readiness {
    /// With the clients' messages that wait for the handshake.
    Starting(Vec<Deferred>),
    Ready(Abilities),
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Standing {
    InUse,
    /// It gets no new sessions, and is stopped when its last one leaves.
    Retired,
    /// Its agent was changed or removed, so each session also leaves it after its turn.
    Outdated,
}

pub struct Route {
    pub binding: BindingKey,
    pub id: SessionId,
    pub is_child: bool,
    /// A child that has not said that it is idle.
    pub is_at_work: bool,
}

pub struct OpenCall {
    pub purpose: Purpose,
    pub deadline: Option<Instant>,
}

/// What to do with the answer to a request that an agent was sent.
pub enum Purpose {
    Handshake,
    Open(BindingKey),
    Adjust {
        binding: BindingKey,
        setting: Setting,
        required: bool,
    },
    Prompt(SessionKey),
    Change(Change),
    /// With the JSON of the client's id for the session.
    Relay {
        request: ClientRequest,
        session: Option<String>,
    },
    Ignore,
}

impl Purpose {
    /// The client's request that has no other owner than this call.
    pub fn request(&self) -> Option<&ClientRequest> {
        match self {
            Self::Relay { request, .. } | Self::Change(Change { request, .. }) => Some(request),
            _ => None,
        }
    }
}

impl Process {
    pub fn abilities(&self) -> Option<&Abilities> {
        if let Readiness::Ready(abilities) = &self.readiness { Some(abilities) } else { None }
    }

    /// Returns the id to send the request under.
    pub fn expect(&mut self, purpose: Purpose) -> u64 {
        self.last_id += 1;
        if !matches!(purpose, Purpose::Ignore) {
            self.calls.insert(self.last_id, OpenCall { purpose, deadline: None });
        }
        self.last_id
    }

    pub fn request(&mut self, method: &str, params: impl Display, purpose: Purpose) -> u64 {
        let id = self.expect(purpose);
        self.out.request(id, method, params);
        id
    }

    pub fn check_room(&self) -> Result<()> {
        if self.calls.len() >= OPEN_REQUEST_LIMIT || self.out.pending().len() > UNREAD_LIMIT {
            return Err(too_many(&format!("messages wait for {}", self.agent.name)));
        }
        Ok(())
    }

    pub fn route(&self, session: Raw<'_>) -> Option<&Route> {
        self.routes.get(&*session.text()?)
    }

    /// Returns the child sessions among them that were at work.
    pub fn remove_routes(&mut self, binding: BindingKey) -> Vec<Route> {
        let removed = self.routes.extract_if(.., |_, route| route.binding == binding);
        removed.map(|(_, route)| route).filter(|route| route.is_at_work).collect()
    }

    /// An error about this process, with the end of its stderr.
    pub fn failure(&self, kind: Kind, what: impl Display, hint: &str) -> Error {
        let (name, tail) = (&self.agent.name, self.stderr.tail());
        let said =
            if tail.is_empty() { String::new() } else { format!("; its stderr ends: {tail}") };
        self.explain_blocked(Error::new(kind, format!("{name} {what}{said}"), hint))
    }

    pub fn start_hint(&self) -> String {
        let manifest = &self.agent.manifest;
        let command = shell_words::join([&manifest.command].into_iter().chain(&manifest.args));
        format!("run `{command}` in a terminal to see why")
    }
}

impl Router {
    /// The running process for an agent, or a new one.
    pub(super) fn process_for(
        &mut self,
        agent: &Arc<Agent>,
        sender: &Sender,
        asking: bool,
        confinement: Option<Arc<Confinement>>,
        cwd: Option<PathBuf>,
    ) -> Result<ProcessKey> {
        let fits = |process: &Process| {
            process.agent.name == agent.name
                && process.asking == asking
                && process.confinement == confinement
                && process.handshake == sender.handshake
                && process.standing == Standing::InUse
                && !process.has_stale_sandbox()
        };
        if let Some((key, process)) = self.processes.iter_mut().find(|(_, process)| fits(process)) {
            process.heard = self.now;
            return Ok(key);
        }
        if self.stage == Stage::Stopping {
            return Err(Error::new(Kind::Cancelled, "the tower is stopping", "start it again"));
        }
        let start = match self.confiner.as_ref().zip(confinement.as_ref()) {
            Some((confiner, confinement)) => confiner.start(agent, asking, confinement)?,
            None => {
                let (launch, meta) = agent.launch_with_rules(asking, &Default::default())?;
                Start { launch: Launch { cwd, ..launch }, meta, ..Start::default() }
            }
        };
        let launch = Box::new(start.launch.clone());
        let mut company = Company::Alone;
        for other in self.processes.values_mut() {
            if other.agent.name == agent.name && other.abilities().is_none() {
                (company, other.company) = (Company::Shared, other.company.max(Company::Shared));
            }
        }
        let mut process = Process {
            agent: agent.clone(),
            asking,
            confinement,
            start,
            anchors: Vec::new(),
            handshake: sender.handshake.clone(),
            client: sender.client,
            readiness: Readiness::Starting(Vec::new()),
            company,
            standing: Standing::InUse,
            out: Outbox::default(),
            calls: HashMap::new(),
            last_id: 0,
            routes: BTreeMap::new(),
            prefix: format!("p{}:", self.next_serial()),
            early: Vec::new(),
            early_bytes: 0,
            stderr: Stderr::default(),
            heard: self.now,
            signing_in: false,
            questions: 0,
        };
        let id = process.request(method::INITIALIZE, &sender.handshake, Purpose::Handshake);
        let deadline = self.now + self.config.start_timeout;
        process.calls.entry(id).and_modify(|call| call.deadline = Some(deadline));
        self.wake_at(deadline.min(self.now + self.config.idle_after));
        let key = self.processes.insert(process);
        self.effects.push_back(Effect::Start(key, launch));
        Ok(key)
    }

    pub(super) fn shook_hands(&mut self, key: ProcessKey, answer: Result<Raw<'_>>) {
        let process = &mut self.processes[key];
        let result = match answer {
            Ok(result) => result.fields(),
            Err(error) if error.kind == Kind::Failed => {
                let error = Error::new(Kind::StartFailed, error.message, process.start_hint());
                return self.end_process(key, &error);
            }
            Err(error) => return self.end_process(key, &error),
        };
        if result.get(field::PROTOCOL_VERSION).and_then(Raw::parse::<u64>) != Some(1) {
            let error = process.failure(
                Kind::StartFailed,
                "does not speak version 1 of ACP",
                "use a release of it that does",
            );
            return self.end_process(key, &error);
        }
        let identity = result.get(field::AGENT_INFO).and_then(|info| info.get("name")?.text());
        if identity.as_deref() == crate::acp::identity()["name"].as_str() {
            let name = process.agent.name.clone();
            self.learn(&name, |profile| profile.is_the_tower = true);
            return self
                .end_process(key, &Error { kind: Kind::StartFailed, ..itself::refusal(&name) });
        }
        if let Some(agent) =
            identity.as_deref().and_then(|identity| process.agent.recognised(identity))
        {
            let (name, is_confined) = (agent.name.clone(), process.confinement.is_some());
            process.agent = Arc::new(agent);
            self.learn(&name, |profile| profile.identity = identity.map(String::from));
            self.registry.recognise();
            if is_confined {
                return self.start_again_as_recognised(key);
            }
        }
        let process = &mut self.processes[key];
        process.anchors =
            process.start.launch.sandbox.iter().flat_map(|own| own.anchors()).collect();
        let abilities = Abilities::from_handshake(&result);
        let (name, client, accepts) =
            (process.agent.name.clone(), process.client, abilities.accepts());
        let before = std::mem::replace(&mut process.readiness, Readiness::Ready(abilities));
        self.learn(&name, |profile| profile.accepts = Some(accepts));
        self.learn_auth_methods(&name, client, &result);
        if let Readiness::Starting(deferred) = before {
            deferred.iter().for_each(|message| self.take_up(message));
        }
        for binding in self.bindings_in(key) {
            self.open(binding);
        }
    }

    pub fn on_agent_stderr(&mut self, key: ProcessKey, bytes: &[u8]) {
        if let Some(process) = self.processes.get_mut(key) {
            process.stderr.push(bytes);
            let text = String::from_utf8_lossy(bytes);
            self.show_sign_in_output(key, &text);
            self.report_blocked_output(key, &text);
            self.look_for_retries(key, &text);
            self.turns_in(key).into_iter().for_each(|session| self.watch_stderr(session));
        }
    }

    pub fn on_agent_ended(&mut self, key: ProcessKey, ending: &Ending) {
        let Some(process) = self.processes.get(key) else { return };
        let error = match (process.abilities(), ending) {
            (Some(_), _) => {
                process.failure(Kind::Crashed, ending, "the next prompt starts it again")
            }
            (None, Ending::NotStarted(_)) => {
                process.failure(Kind::StartFailed, ending, &process.start_hint())
            }
            (None, _) => process.failure(
                Kind::StartFailed,
                format_args!("{ending} while starting"),
                &process.start_hint(),
            ),
        };
        tracing::warn!("{}", error.message);
        if process.company == Company::Shared
            && matches!(&process.readiness, Readiness::Starting(deferred) if deferred.is_empty())
        {
            return self.start_once_more(key, &error);
        }
        for session in self.turns_in(key) {
            let turn = self.sessions[session].turn();
            if let Some(limit) =
                turn.and_then(|turn| self.limit_on_stderr(turn, turn.silence.stderr_when_heard))
            {
                self.abandon_turn(session, limit);
            }
        }
        self.end_process(key, &error);
        self.settle();
    }

    fn start_once_more(&mut self, key: ProcessKey, error: &Error) {
        let bindings = self.bindings_in(key);
        bindings.iter().for_each(|binding| self.vacate(*binding));
        self.processes.get_mut(key).into_iter().for_each(|own| own.standing = Standing::Retired);
        self.end_process(key, error);
        for binding in bindings {
            self.prepare(binding);
            if let Some(process) = self.bindings.get(binding).and_then(|own| own.process()) {
                self.processes[process].company = Company::SecondTry;
            }
        }
        self.settle();
    }

    /// Stops the process, and fails with `error` all that depended on it.
    pub(super) fn end_process(&mut self, key: ProcessKey, error: &Error) {
        let Some(process) = self.processes.remove(key) else { return };
        self.effects.push_back(Effect::Stop(key));
        let is_opening = |call: &OpenCall| matches!(call.purpose, Purpose::Open(_));
        if process.standing == Standing::InUse
            && (process.abilities().is_none() || process.calls.values().any(is_opening))
        {
            self.learn_failure(&process.agent.name, error);
        }
        self.withdraw(|_, open| open.process() == Some(key));
        self.orphan(process.routes.into_values().filter(|route| route.is_at_work).collect());
        for binding in self.bindings_in(key) {
            self.release(binding, error);
        }
        for request in process.calls.values().filter_map(|call| call.purpose.request()) {
            self.clients.fail(request, error);
        }
        if let Readiness::Starting(deferred) = &process.readiness {
            deferred.iter().for_each(|message| self.fail_deferred(message, error));
        }
    }

    /// Its output is not read while the store, or a client whose prompts it serves, is behind.
    pub fn agent_is_paused(&self, key: ProcessKey) -> bool {
        let holds_up = |client: ClientKey| {
            let mut bindings =
                self.bindings.values().filter(|binding| binding.process() == Some(key)).peekable();
            match bindings.peek() {
                Some(_) => {
                    bindings.any(|binding| self.sessions[binding.session].sender.client == client)
                }
                None => self.processes.get(key).is_some_and(|own| own.client == client),
            }
        };
        self.saving.is_behind() || self.clients.with_unsent(super::clients::CONGESTED).any(holds_up)
    }

    /// A process that has stopped obeying keeps only the conversations that would be lost with it.
    pub(super) fn retire(&mut self, binding: BindingKey, error: &Error) {
        let Some(key) = self.bindings[binding].process() else { return };
        self.processes[key].standing = self.processes[key].standing.max(Standing::Retired);
        self.release(binding, error);
    }

    pub(super) fn stop_if_spent(&mut self, key: ProcessKey) {
        let Some(process) =
            self.processes.get(key).filter(|process| process.standing > Standing::InUse)
        else {
            return;
        };
        let needed = |binding_key: BindingKey| {
            let binding = &self.bindings[binding_key];
            (binding.prompted && process.standing != Standing::Outdated)
                || self.sessions[binding.session]
                    .turn()
                    .is_some_and(|turn| turn.binding == binding_key)
        };
        if !self.bindings_in(key).into_iter().any(needed) {
            let error = process.failure(Kind::Failed, "was stopped", "try again");
            self.end_process(key, &error);
        }
    }

    /// Tells the members that child sessions have lost their agent.
    pub(super) fn orphan(&mut self, children: Vec<Route>) {
        for (parent, child) in children.iter().filter_map(|child| Some((child.id.parent()?, child)))
        {
            let line = update_line(&parent, OwnUpdate::ChildCancelled(&child.id));
            self.send_to(self.bindings[child.binding].session, Audience::All, |about, out, _| {
                about.offer.has(crate::acp::capability::SUBAGENTS).then(|| out.line(&line));
            });
        }
    }

    /// The sessions whose prompt that process has.
    pub(super) fn turns_in(&self, key: ProcessKey) -> Vec<SessionKey> {
        let prompted = |call: &OpenCall| {
            if let Purpose::Prompt(session) = call.purpose { Some(session) } else { None }
        };
        self.processes[key].calls.values().filter_map(prompted).collect()
    }

    pub(super) fn bindings_in(&self, key: ProcessKey) -> Vec<BindingKey> {
        self.bindings
            .iter()
            .filter(|(_, binding)| binding.process() == Some(key))
            .map(|(own, _)| own)
            .collect()
    }
}
