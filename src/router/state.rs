//! What is stored of a session besides its transcript, so that another tower can go on with it.
//! The params of `session/new` are not: they hold the MCP servers' secrets.

use serde::{Deserialize, Serialize};

use super::session::Opening;
use super::{Core, SessionKey};
use crate::acp::controls::Setting;
use crate::catalog::Level;
use crate::router::journal::Entry;
use crate::store::Loaded;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    pick: Option<String>,
    active: Option<String>,
    conversant: Option<String>,
    ceiling: Option<Level>,
    openings: u32,
    recalls: Option<bool>,
    bindings: Vec<Kept>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Kept {
    agent: String,
    /// The agent's id for the session, as JSON.
    remote: Option<String>,
    seen: u32,
    recalled: std::collections::BTreeSet<i64>,
    settings: Vec<Setting>,
    level: Option<Level>,
    cost: f64,
}

impl Core {
    pub(super) fn state_of(&self, key: SessionKey) -> String {
        let session = &self.sessions[key];
        let bindings = session
            .bindings
            .iter()
            .map(|key| &self.bindings[*key])
            .filter(|binding| binding.is_in_use());
        let bindings = bindings.map(|binding| Kept {
            agent: binding.agent.name.clone(),
            remote: binding.remote.clone().filter(|_| binding.prompted),
            seen: binding.seen,
            recalled: binding.recalled.clone(),
            settings: binding.settings_to_keep(),
            level: binding.level_in_force(),
            cost: binding.cost,
        });
        let active = session.active.map(|key| &self.bindings[key]);
        let state = State {
            pick: session.pick.as_ref().map(|(name, _)| name.clone()),
            active: active.map(|binding| binding.agent.name.clone()),
            conversant: session.conversant.clone(),
            // With the active agent's level in it, it holds even if that agent is gone.
            ceiling: active.and_then(|binding| binding.level_in_force()).or(session.ceiling),
            openings: session.openings,
            recalls: session.recalls,
            bindings: bindings.collect(),
        };
        serde_json::to_string(&state).unwrap_or_default()
    }

    /// No agent is started: each is found again when it is next needed.
    pub(super) fn restore(&mut self, opening: Opening, loaded: &Loaded) -> SessionKey {
        let state: State = serde_json::from_str(&loaded.state).unwrap_or_default();
        // An agent's own session belongs to its folder.
        let has_moved = opening.cwd != std::path::Path::new(&loaded.session.cwd);
        let key = self.add_session(loaded.session.id.clone(), opening);
        let session = &mut self.sessions[key];
        let pick = state.pick.filter(|name| self.registry.can_be_picked(name));
        session.pick = session.pick.take().or(pick.map(|name| (name, "you picked it")));
        (session.conversant, session.ceiling, session.openings) =
            (state.conversant, state.ceiling, state.openings.max(1));
        session.recalls = state.recalls;
        session.last_agent.clone_from(&loaded.session.summary.agent);
        session.own_title = loaded.session.title.clone().filter(|_| loaded.has_own_title);
        (session.log.summary, session.log.is_stored) = (loaded.session.summary.clone(), true);
        session.log.summary.in_turn = false;
        for entry in Entry::all(&loaded.entries) {
            if !matches!(&entry, Entry::Update(update) if update.session.json() != session.id) {
                session.log.history.take(&entry);
            }
        }

        for kept in state.bindings {
            let Ok(agent) = self.registry.usable(&kept.agent).cloned() else { continue };
            let own = self.binding_for(key, &agent);
            let binding = &mut self.bindings[own];
            kept.settings.iter().for_each(|setting| binding.controls.apply(setting));
            (binding.prompted, binding.seen, binding.cost) =
                (kept.remote.is_some(), kept.seen, kept.cost);
            binding.remote = kept.remote.filter(|_| !has_moved);
            binding.recalled = kept.recalled;
            (binding.chosen, binding.kept) = (kept.settings.clone(), kept.settings);
            self.limit(own, kept.level);
            if state.active.as_ref() == Some(&kept.agent) {
                self.sessions[key].active = Some(own);
            }
        }
        key
    }
}
