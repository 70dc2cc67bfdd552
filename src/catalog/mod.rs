//! The agents that the tower knows of.

mod agent;
pub mod confine;
pub mod failure;
pub mod herdr;
pub mod imported;
pub mod install;
pub mod itself;
mod known;
mod manifest;
mod panes;
pub mod paths;
mod profile;
mod programs;
pub mod project;
mod registered;
pub mod rules;
mod sources;
pub mod tui;
mod watch;
mod zed;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use agent::{Agent, Source, lay_over, merge_json};
pub use known::BRANDS;
pub use manifest::{Channel, Manifest};
pub use panes::PANE_MODES;
pub use profile::{Health, Profile, Quota, Rest, Status};
pub use programs::SearchPath;
pub use registered::{checked_name, register, unregister};
pub use watch::Watch;

use crate::base::error::{Error, Kind, Result};
pub use crate::base::mode::Level;

/// By agent and capability: how many tasks were verified, and of how many.
pub type TrackRecord = BTreeMap<String, BTreeMap<String, [u32; 2]>>;

#[derive(Default)]
pub struct Registry {
    pub track_record: TrackRecord,
    /// Highest priority first, then by name.
    agents: Vec<Arc<Agent>>,
    profiles: BTreeMap<String, Profile>,
    /// What could not be read, with the name of the agent where it stood for one.
    pub problems: Vec<(Option<String>, Error)>,
}

impl Registry {
    pub fn of(mut agents: Vec<Agent>) -> Self {
        agents.sort_by(|a, b| b.priority().cmp(&a.priority()).then(a.name.cmp(&b.name)));
        let mut agents: Vec<_> = agents.into_iter().map(Arc::new).collect();
        agents.shrink_to_fit();
        Self { agents, ..Self::default() }
    }

    /// A registry of one agent, with what is known about it here.
    pub fn only(&self, agent: Agent) -> Self {
        let profile = self.profiles.get_key_value(&agent.name);
        let profiles =
            profile.map(|(name, profile)| (name.clone(), profile.clone())).into_iter().collect();
        Self { profiles, ..Self::of(vec![agent]) }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.agents.iter().filter(|agent| !self.is_the_tower(&agent.name))
    }

    pub fn installed(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.all().filter(|agent| agent.program.is_some())
    }

    /// A pane's agent stays picked while Herdr restarts, or the conversation would move by itself.
    pub fn can_be_picked(&self, name: &str) -> bool {
        self.all().any(|agent| agent.name == name && (agent.program.is_some() || agent.is_pane()))
    }

    pub fn knows(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.all().any(|agent| agent.name == name) || self.problem_of(&name).is_some()
    }

    /// The agent, if it can be started; otherwise why not.
    pub fn usable(&self, name: &str) -> Result<&Arc<Agent>> {
        let name = name.trim().to_lowercase();
        match self.agents.iter().find(|agent| agent.name == name) {
            Some(_) if self.is_the_tower(&name) => Err(itself::refusal(&name)),
            Some(agent) if agent.program.is_some() => Ok(agent),
            Some(agent) => Err(agent.not_installed()),
            None => Err(self.problem_of(&name).cloned().unwrap_or_else(|| {
                let mut agents: Vec<_> = self.installed().collect();
                agents.sort_by_key(|agent| agent.is_builtin());
                let names: Vec<_> = agents.iter().map(|agent| agent.name.as_str()).collect();
                Error::new(
                    Kind::NotFound,
                    format!("there is no agent named `{}`", crate::base::text::one_line(&name, 80)),
                    format!(
                        "choose one of {}, or add it with `tower router register`",
                        names.join(", ")
                    ),
                )
            })),
        }
    }

    /// The agent, or its TUI when only that is there.
    pub fn reachable(&self, name: &str) -> Result<&Arc<Agent>> {
        self.usable(name).or_else(|error| {
            self.stand_in(name).filter(|_| error.kind == Kind::NotFound).ok_or(error)
        })
    }

    pub fn stand_in(&self, name: &str) -> Option<&Arc<Agent>> {
        self.installed().find(|agent| {
            agent
                .manifest
                .stands_in_for
                .as_ref()
                .is_some_and(|stands_in_for| stands_in_for.eq_ignore_ascii_case(name.trim()))
        })
    }

    fn problem_of(&self, name: &str) -> Option<&Error> {
        self.problems.iter().find(|(own, _)| own.as_deref() == Some(name)).map(|(_, error)| error)
    }

    fn is_the_tower(&self, name: &str) -> bool {
        self.profile(name).is_some_and(|profile| profile.is_the_tower)
    }

    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.profiles.get(name)
    }

    /// As last seen. Nothing is started to find out.
    pub fn health(&self, agent: &Agent) -> Health {
        match self.profile(&agent.name).and_then(|profile| profile.health.clone()) {
            _ if agent.program.is_none() => {
                Health::bad(Status::NotInstalled, agent.not_installed())
            }
            Some(health) => health,
            None if agent.source == Source::Builtin => Health::READY,
            None => Health { status: Status::Unchecked, ..Health::READY },
        }
    }

    /// `now` is in Unix seconds.
    pub fn rest(&self, agent: &Agent, now: i64) -> Option<&Rest> {
        self.profile(&agent.name)?.rest.as_ref().filter(|rest| rest.until > now)
    }

    pub fn quota(&self, agent: &Agent, now: i64) -> impl Iterator<Item = &Quota> {
        self.profile(&agent.name)
            .into_iter()
            .flat_map(|profile| &profile.quota)
            .filter(move |limit| limit.is_current(now))
    }

    /// In percent, of the fullest of its main limits.
    pub fn quota_used(&self, agent: &Agent, now: i64) -> Option<f64> {
        self.quota(agent, now)
            .filter(|limit| limit.is_main)
            .map(|limit| limit.used_percent)
            .reduce(f64::max)
    }

    /// Changes a profile. If it is now different, returns it as it was and as it is.
    pub fn learn(&mut self, name: &str, change: impl FnOnce(&mut Profile)) -> Option<[Profile; 2]> {
        let profile = self.profiles.entry(name.into()).or_default();
        let before = profile.clone();
        change(profile);
        (*profile != before).then(|| [before, profile.clone()])
    }

    /// Gives each agent behind a wrapper the knowledge of the brand that its handshake has shown.
    pub fn recognise(&mut self) {
        for agent in &mut self.agents {
            let identity = self.profiles.get(&agent.name).and_then(|own| own.identity.as_deref());
            if let Some(recognised) = identity.and_then(|identity| agent.recognised(identity)) {
                *agent = Arc::new(recognised);
            }
        }
    }

    /// Keeps what `earlier` knew of an unchanged agent and the cache did not.
    pub fn remember(&mut self, earlier: Self) {
        for (name, known) in earlier.profiles {
            self.profiles.entry(name).and_modify(|profile| profile.fill_from(known));
        }
        self.recognise();
    }
}
