//! Opening a binding in its agent, finding it again after a restart, and letting go of it.

use super::binding::{Phase, has_room};
use super::from_client::{Call, too_many};
use super::members::Tone;
use super::process::{OpenCall, Purpose, Route};
use super::{BindingKey, ProcessKey, Router, SessionKey};
use crate::acp::controls::Controls;
use crate::acp::messages::naming;
use crate::acp::{AgentSessionId, Raw, field, method, quote};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::{Health, Level};

impl Router {
    /// That binding, or else the session's active one, if it is ready. Otherwise the call comes round again when it is.
    pub(super) fn ready_or_defer(
        &mut self,
        session: SessionKey,
        binding: Option<BindingKey>,
        call: &Call<'_>,
    ) -> Result<Option<BindingKey>> {
        let key = match binding.or(self.sessions[session].active) {
            Some(key) => key,
            None => self.warm(session)?,
        };
        let binding = &mut self.bindings[key];
        if binding.is_ready() {
            return Ok(Some(key));
        }
        if !has_room(binding.deferred.iter().map(|own| &own.line), call.line) {
            return Err(too_many("messages wait for the agent to start"));
        }
        binding.deferred.push(call.deferred());
        self.prepare(key);
        Ok(None)
    }

    /// Sets the ceiling. An agent that only asks when started to is moved to such a process.
    pub(super) fn limit(&mut self, key: BindingKey, ceiling: Option<Level>) {
        let binding = &mut self.bindings[key];
        (binding.ceiling, binding.rises_to_ceiling) = (ceiling, false);
        let limited = ceiling.is_some_and(|ceiling| ceiling < Level::Auto);
        if limited
            && !binding.asking
            && (self.sessions[binding.session].sender.is_own
                || !binding.agent.manifest.ask.env.is_empty())
        {
            self.vacate(key);
            (self.bindings[key].asking, self.bindings[key].ceiling) = (true, ceiling);
        }
    }

    /// Sets the binding on its way to `Ready`, with whatever it is due to have set.
    pub(super) fn prepare(&mut self, key: BindingKey) {
        match self.bindings[key].phase {
            Phase::Detached => self.attach(key),
            Phase::Ready { .. } => self.adjust(key),
            _ => {}
        }
    }

    fn attach(&mut self, key: BindingKey) {
        let binding = &self.bindings[key];
        let session = &self.sessions[binding.session];
        let (sender, cwd) = (session.sender.clone(), session.opening.cwd.clone());
        let (asking, confinement) = (binding.asking, binding.confinement.clone());
        let agent = self.registry.usable(&binding.agent.name).cloned();
        match agent
            .and_then(|agent| self.process_for(&agent, &sender, asking, confinement, Some(cwd)))
        {
            Ok(process) => {
                self.bindings[key].phase =
                    Phase::Starting { process, deadline: self.deadline_for(key) };
                self.open(key);
            }
            Err(error) => self.release(key, &error),
        }
    }

    /// For getting to `Ready`: the one that the binding has, or a new one.
    pub(super) fn deadline_for(&mut self, key: BindingKey) -> std::time::Instant {
        let deadline = self.bindings[key]
            .phase
            .deadline()
            .map_or(self.now + self.config.start_timeout, |own| *own);
        self.wake_at(deadline);
        deadline
    }

    /// Asks the agent for the session that it had, or else for a new one. It waits for the handshake.
    pub(super) fn open(&mut self, key: BindingKey) {
        let has_shaken_hands =
            |process_key: &ProcessKey| self.processes[*process_key].abilities().is_some();
        let Some(place) = self.bindings[key].process().filter(has_shaken_hands) else { return };
        if self.bindings[key].left_behind.is_some() {
            return;
        }
        let (setup, deadline) = (self.setup_for(key), self.deadline_for(key));
        let (binding, process) = (&mut self.bindings[key], &mut self.processes[place]);
        let Some(abilities) = process.abilities() else { return };
        binding.agent = process.agent.clone();
        // An agent that counts its sessions anew in each run may have given the id to another.
        let is_free = |remote: &AgentSessionId| !process.routes.contains_key(&*remote.text());
        let earlier = binding.remote.take().filter(|remote| binding.prompted && is_free(remote));
        binding.remote = earlier.filter(|_| abilities.reattach.is_some());
        let method = abilities.reattach.filter(|_| binding.remote.is_some());

        let session = &self.sessions[binding.session];
        // Its handshake may have shown only now what brand it is.
        let meta = process.start.meta.as_ref().or(binding
            .agent
            .manifest
            .ask
            .meta
            .as_ref()
            .filter(|_| binding.asking));
        binding.instructions.clone_from(&process.start.instructions);
        for note in process.start.notes.iter().filter(|note| binding.told.insert((*note).clone())) {
            binding.notes.push((Tone::Warning, note.clone()));
        }
        let with_signals = binding.agent.manifest.signals.meta.clone().map(|mut all| {
            let others = meta.cloned().or_else(|| Raw::trusted(&setup).get(field::META)?.parse());
            others
                .into_iter()
                .filter(serde_json::Value::is_object)
                .for_each(|others| crate::catalog::merge_json(&mut all, others));
            all
        });
        let (params, left_out) = abilities.fit_setup(
            &setup,
            binding.remote.as_ref().map(AgentSessionId::json),
            with_signals.as_ref().or(meta),
        );
        process.stderr.keep_secret_of_servers(&session.opening.setup);
        if !left_out.is_empty() {
            let note = (
                Tone::Warning,
                format!("{} cannot use {}.", binding.agent.name, left_out.join(", ")),
            );
            binding.notes.retain(|earlier| *earlier != note);
            binding.notes.push(note);
        }
        let call = process.request(method.unwrap_or(method::NEW), params, Purpose::Open(key));
        binding.phase = Phase::Opening { process: place, deadline, call };
        if method.is_some() {
            binding.phase = Phase::Reattaching { process: place, deadline, call };
            self.add_route(key);
        }
    }

    pub(super) fn opened(&mut self, key: BindingKey, answer: Result<Raw<'_>>) {
        let binding = &mut self.bindings[key];
        let Some(process) = binding.process() else { return };
        let (name, session, reattaching) = (
            binding.agent.name.clone(),
            binding.session,
            matches!(binding.phase, Phase::Reattaching { .. }),
        );
        let result = match answer {
            Ok(result) => result.fields(),
            Err(error) if reattaching && error.kind == Kind::Failed => {
                tracing::warn!("{name} could not reopen a session: {}", error.message);
                binding.remote = None;
                self.processes[process].routes.retain(|_, route| route.binding != key);
                return self.open(key);
            }
            Err(error) if error.kind == Kind::Failed && !binding.ticket.is_empty() => {
                (binding.has_refused_tools, binding.ticket) = (true, String::new());
                let note = format!(
                    "{name} runs without the tower's tools, since it did not open a session with them: {}",
                    error.message
                );
                binding.notes.push((Tone::Warning, note));
                return self.open(key);
            }
            Err(error) => return self.fail_to_open(key, &error),
        };
        let controls = Controls::from_setup(&result);
        if reattaching {
            // An agent that lists nothing on reopening is assumed to be at its defaults again.
            let defaults =
                self.registry.profile(&name).and_then(|profile| profile.controls.clone());
            binding.controls =
                defaults.filter(|_| controls == Controls::default()).unwrap_or(controls);
        } else {
            let id = result
                .text(field::SESSION_ID)
                .filter(|id| !self.processes[process].routes.contains_key(&**id));
            if id.is_none() {
                let message =
                    format!("{name} answered session/new without a session id of its own");
                return self.fail_to_open(
                    key,
                    &Error::new(Kind::StartFailed, message, "update the agent"),
                );
            }
            binding.remote = result.get(field::SESSION_ID).map(AgentSessionId::of);
            (binding.controls, binding.seen, binding.cost) = (controls.clone(), 0, 0.0);
            binding.default_mode = controls.current(crate::acp::controls::Dial::Mode);
            binding.recalled.clear();
            if std::mem::take(&mut binding.prompted)
                & !std::mem::take(&mut binding.is_starting_afresh)
            {
                let note = format!(
                    "{name} could not reopen its session, so it is given a record of the conversation."
                );
                binding.notes.push((Tone::Warning, note));
            }
            self.add_route(key);
            self.learn(&name, |profile| {
                (profile.controls, profile.health) = (Some(controls), Some(Health::READY))
            });
        }

        // The first agent's ids pass as they are, so that `_meta` which refers to them stays true.
        let Self { sessions, bindings, .. } = self;
        sessions[session].openings += 1;
        if sessions[session].openings > 1 {
            let tag = &sessions[session].id.as_str()[..4];
            bindings[key].prefix = format!("{tag}.{}:", sessions[session].openings);
        }
        bindings[key].to_restore = bindings[key].kept.iter().cloned().collect();
        self.bindings[key].phase =
            Phase::Adjusting { process, deadline: self.deadline_for(key), call: None };
        self.greet(session);
        self.replay_early(process);
        if matches!(self.bindings[key].phase, Phase::Adjusting { call: None, .. }) {
            self.adjust(key);
        }
    }

    fn fail_to_open(&mut self, key: BindingKey, error: &Error) {
        let binding = &mut self.bindings[key];
        // The tools were not the cause.
        if std::mem::take(&mut binding.has_refused_tools) {
            binding.notes.clear();
        }
        let process = self.bindings[key].process().map(|process| &self.processes[process]);
        let error = &process.map_or(error.clone(), |own| own.explain_blocked(error.clone()));
        if self.gone_folder(self.bindings[key].session, error).is_none() {
            self.learn_failure(&self.bindings[key].agent.name.clone(), error);
        }
        self.release(key, error);
    }

    fn add_route(&mut self, key: BindingKey) {
        let binding = &self.bindings[key];
        let (process, remote) = binding.place();
        let route = Route {
            binding: key,
            id: self.sessions[binding.session].id.clone(),
            is_child: false,
            is_at_work: false,
        };
        self.processes[process].routes.insert(remote.text().into(), route);
    }

    pub(super) fn become_ready(&mut self, key: BindingKey) {
        let binding = &mut self.bindings[key];
        let Phase::Adjusting { process, .. } = binding.phase else { return };
        binding.phase = Phase::Ready { process };
        let (session, deferred) = (binding.session, std::mem::take(&mut binding.deferred));
        self.show_controls(session);
        deferred.iter().for_each(|message| self.take_up(message));
        self.due.push_back(session);
    }

    /// Takes the binding out of its process, and fails whatever waited for it.
    pub(super) fn release(&mut self, key: BindingKey, error: &Error) {
        let session = self.bindings[key].session;
        self.greet(session);
        self.vacate(key);
        for message in std::mem::take(&mut self.bindings[key].deferred) {
            self.fail_deferred(&message, error);
        }
        if self.sessions[session].turn_on(key).is_some() {
            self.abandon_turn(session, error.clone());
        }
    }

    /// The agent no longer has the session, so the next one is new, and gets a handover.
    pub(super) fn start_afresh(&mut self, key: BindingKey) {
        self.vacate(key);
        self.bindings[key].remote = None;
    }

    /// Takes the binding out of its process. What waits for it goes on waiting.
    pub(super) fn vacate(&mut self, key: BindingKey) {
        self.withdraw(|_, open| open.binding == Some(key));
        self.release_terminals(key);
        let binding = &mut self.bindings[key];
        binding.kept = binding.settings_to_keep();
        if binding.is_ready() {
            // One that was only warmed has no level of its own to come back to.
            let is_only_warm = !binding.is_in_use() && !binding.agent.manifest.read_only;
            let inherited = self.sessions[binding.session].ceiling.filter(|_| is_only_warm);
            binding.ceiling = binding.ceiling.or(binding.level_in_force()).or(inherited);
        }
        let (place, phase) =
            (binding.process(), std::mem::replace(&mut binding.phase, Phase::Detached));
        (binding.is_muted, binding.ticket) = (false, String::new());
        let prompt = self.sessions[binding.session].turn_on(key).and_then(|turn| turn.state.call());
        let Some((place, process)) =
            place.and_then(|place| Some((place, self.processes.get_mut(place)?)))
        else {
            return;
        };
        for call in [phase.call(), prompt].into_iter().flatten() {
            process.calls.remove(&call);
        }
        // Its next session in the agent would not have such a setting.
        let is_setting = |_: &u64, call: &mut OpenCall| matches!(&call.purpose, Purpose::Change(own) if own.binding == key);
        let unset = Error::new(
            Kind::Failed,
            "the agent was started again before it had taken that",
            "set it again",
        );
        for (_, call) in process.calls.extract_if(is_setting) {
            call.purpose
                .request()
                .into_iter()
                .for_each(|request| self.clients.fail(request, &unset));
        }
        let children = process.remove_routes(key);
        if let (Phase::Adjusting { .. } | Phase::Ready { .. }, Some(remote)) =
            (phase, &binding.remote)
            && process.abilities().is_some_and(|abilities| abilities.close)
        {
            process.request(method::CLOSE, naming(remote), Purpose::Ignore);
        }
        self.orphan(children);
        self.stop_if_spent(place);
    }

    pub(super) fn child_session(&self, id: &str) -> Option<(ProcessKey, AgentSessionId)> {
        self.processes.iter().find_map(|(key, process)| {
            let (remote, _) = process
                .routes
                .iter()
                .find(|(_, route)| route.is_child && route.id.as_str() == id)?;
            Some((key, AgentSessionId::of(Raw::trusted(&quote(remote)))))
        })
    }
}
