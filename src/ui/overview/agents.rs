//! An agent in a listing.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::catalog::{Agent, Health, Registry, Source, Status};
use crate::features::herdr::PaneInfo;

#[derive(Serialize)]
pub struct AgentRow {
    pub name: String,
    pub source: Source,
    pub channel: &'static str,
    pub capabilities: Vec<String>,
    pub status: Status,
    pub reason: Option<String>,
    pub fix: Option<String>,
    pub resting_until: Option<String>,
    pub priority: i32,
    pub description: String,
    pub version: Option<String>,
    /// By capability: how many of its tasks were verified, and of how many.
    pub track_record: BTreeMap<String, [u32; 2]>,
    pub program: Option<String>,
}

impl AgentRow {
    /// Without those that only the catalog knows.
    pub fn listed(registry: &Registry, is_wanted: impl Fn(&Agent) -> bool) -> Vec<Self> {
        let agents = registry
            .all()
            .filter(|agent| agent.program.is_some() || agent.source != Source::Catalog);
        agents.filter(|agent| is_wanted(agent)).map(|agent| Self::of(registry, agent)).collect()
    }

    /// It is the user's own, so prompts go there only once it has been given a name.
    pub fn of_live_pane(pane: &PaneInfo) -> Option<Self> {
        let (kind, id) = (pane.agent.as_ref().filter(|_| !pane.owned)?, &pane.pane_id);
        Some(Self {
            name: id.clone(),
            source: Source::Herdr,
            channel: "pane",
            capabilities: Vec::new(),
            status: Status::Unchecked,
            reason: Some(format!("{kind} runs in your pane {id}, and is {}", pane.agent_status)),
            fix: Some(format!(
                "to send prompts there, run `tower router register NAME --pane {id}`"
            )),
            resting_until: None,
            priority: 0,
            description: kind.clone(),
            version: None,
            track_record: BTreeMap::new(),
            program: None,
        })
    }

    /// Arguments and variables are left out: those from an editor's settings often hold keys.
    pub fn of(registry: &Registry, agent: &Agent) -> Self {
        let mut health = registry.health(agent);
        let rest = registry.rest(agent, jiff::Timestamp::now().as_second());
        if let Some(rest) = rest.filter(|_| health.problem.is_none()) {
            health = Health::bad(Status::Resting, rest.describe(&agent.name));
        }
        let (reason, fix) = health.problem.map(|error| (error.message, error.hint)).unzip();
        let is_builtin = agent.source == Source::Builtin;
        Self {
            name: agent.name.clone(),
            source: agent.source,
            channel: if is_builtin {
                "builtin"
            } else if agent.is_pane() {
                "pane"
            } else {
                "process"
            },
            capabilities: agent.manifest.capabilities.clone(),
            status: health.status,
            reason,
            fix,
            resting_until: rest.map(|rest| crate::base::text::time(rest.until * 1000)),
            priority: agent.priority(),
            description: agent.manifest.description.clone(),
            version: agent.manifest.version.clone(),
            track_record: registry.track_record.get(&agent.name).cloned().unwrap_or_default(),
            program: agent
                .program
                .as_ref()
                .filter(|_| !is_builtin && !agent.is_pane())
                .map(|path| path.display().to_string()),
        }
    }
}
