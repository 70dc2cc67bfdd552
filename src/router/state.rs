//! What is stored of a session besides its transcript, so that another tower can go on with it.
//! The params of `session/new` are not: they hold the MCP servers' secrets.

use serde::{Deserialize, Serialize};

use super::relay::Joining;
use super::saving::Log;
use super::{Router, SessionKey};
use crate::acp::controls::Setting;
use crate::catalog::Level;
use crate::router::journal::History;
use crate::store::Stored;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    pick: Option<String>,
    active: Option<String>,
    #[serde(rename = "conversant")]
    current_agent: Option<String>,
    mode: super::modes::ModeChoice,
    ceiling: Option<Level>,
    openings: u32,
    recalls: Option<bool>,
    bindings: Vec<Kept>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Kept {
    agent: String,
    remote: Option<crate::acp::AgentSessionId>,
    seen: u32,
    recalled: std::collections::BTreeSet<i64>,
    settings: Vec<Setting>,
    level: Option<Level>,
    cost: f64,
}

/// The agents' own sessions stay with the original. A fork of earlier turns goes on with their `last_agent`.
pub fn state_for_fork(original: &str, last_agent: Option<&str>) -> String {
    let mut state =
        State { bindings: Vec::new(), ..serde_json::from_str(original).unwrap_or_default() };
    if let Some(agent) =
        last_agent.map(String::from).filter(|agent| Some(agent) != state.active.as_ref())
    {
        (state.pick, state.active, state.current_agent) = (None, None, Some(agent));
    }
    serde_json::to_string(&state).unwrap_or_default()
}

impl Router {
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
            current_agent: session.current_agent.clone(),
            // With the active agent's level in it, it holds even if that agent is gone.
            ceiling: active.and_then(|binding| binding.level_in_force()).or(session.ceiling),
            mode: session.mode,
            openings: session.openings,
            recalls: session.recalls,
            bindings: bindings.collect(),
        };
        serde_json::to_string(&state).unwrap_or_default()
    }

    /// No agent is started: each is found again when it is next needed.
    pub(super) fn restore(
        &mut self,
        joining: Joining,
        stored: Stored,
        history: History,
    ) -> SessionKey {
        let state: State = serde_json::from_str(&stored.state).unwrap_or_default();
        // An editor gives its window's folder, whichever thread it opens.
        let folder = std::path::Path::new(&stored.session.cwd);
        let stays = stored.has_folder && !self.clients.is_own(joining.client);
        let opening = if stays { joining.opening.in_folder(folder) } else { joining.opening };
        // An agent's own session belongs to its folder.
        let has_moved = opening.cwd != folder;
        let key = self.add_session(joining.session, opening, joining.client);
        let session = &mut self.sessions[key];
        let pick = state.pick.filter(|name| self.registry.can_be_picked(name));
        session.pick = session.pick.take().or(pick.map(|name| (name, "you picked it")));
        (session.current_agent, session.ceiling, session.openings) =
            (state.current_agent, state.ceiling, state.openings.max(1));
        (session.recalls, session.mode) = (state.recalls, state.mode);
        session.last_agent.clone_from(&stored.session.summary.agent);
        session.log = Log::restored(&stored, history);
        // Until that is saved, the turn that its last host left would pass for running.
        if stored.session.summary.in_turn {
            self.save_state(key);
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
            if self.sessions[key].current_agent.as_ref() == Some(&kept.agent) {
                self.sessions[key].in_view = Some(own);
            }
        }
        key
    }
}
