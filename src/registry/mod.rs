//! The agents that the tower knows of.

mod agent;
mod catalog;
mod manifest;
mod profile;
mod programs;
mod registered;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use agent::{Agent, Source};
pub use manifest::{Level, Manifest};
pub use profile::Profile;
pub use registered::{register, unregister};

use crate::agents;
use crate::error::{Error, Kind, Result};
use crate::home::Home;

/// The choice that leaves the choosing to the tower.
pub const AUTO: &str = "auto";

#[derive(Default)]
pub struct Registry {
    /// Highest priority first, then by name.
    agents: Vec<Arc<Agent>>,
    profiles: BTreeMap<String, Profile>,
    /// Files that could not be read, by the name of their agent. They spoil nothing else.
    pub problems: BTreeMap<String, Error>,
}

impl Registry {
    pub fn load(home: &Home) -> Self {
        let mut problems = BTreeMap::new();
        let builtin = |(name, text): (&str, &str)| {
            Agent::new(name, Source::Builtin, catalog::compiled_in(text))
        };
        let mut agents = Vec::from(agents::MANIFESTS.map(builtin));
        for (name, path) in registered::files_in(&home.manifests()).unwrap_or_default() {
            match registered::read(&name, &path) {
                Ok(manifest) => agents.push(Agent::new(&name, Source::Registered, manifest)),
                Err(error) => {
                    problems.insert(name, error);
                }
            }
        }
        // A broken manifest must not quietly turn into the catalog's agent of that name.
        let brands = catalog::BRANDS.iter().filter(|(name, _)| !problems.contains_key(**name));
        agents.extend(brands.map(|(name, brand)| Agent::new(name, Source::Catalog, brand.clone())));

        let mut registry = Self { problems, ..Self::of(agents) };
        let profiles =
            registry.installed().map(|agent| (agent.name.clone(), Profile::load(home, agent)));
        registry.profiles = profiles.collect();
        registry
    }

    /// Of agents that share a name, the first counts.
    pub fn of(mut agents: Vec<Agent>) -> Self {
        agents.sort_by(|a, b| a.name.cmp(&b.name));
        agents.dedup_by(|a, b| a.name == b.name);
        agents.sort_by_key(|agent| std::cmp::Reverse(agent.priority()));
        Self { agents: agents.into_iter().map(Arc::new).collect(), ..Self::default() }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.agents.iter()
    }

    pub fn installed(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.all().filter(|agent| agent.program.is_some())
    }

    pub fn knows(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.all().any(|agent| agent.name == name) || self.problems.contains_key(&name)
    }

    /// The agent, if it can be started; otherwise why not.
    pub fn usable(&self, name: &str) -> Result<&Arc<Agent>> {
        let name = name.trim().to_lowercase();
        match self.all().find(|agent| agent.name == name) {
            Some(agent) if agent.program.is_some() => Ok(agent),
            Some(agent) => Err(agent.not_installed()),
            None => Err(self.problems.get(&name).cloned().unwrap_or_else(|| {
                let names: Vec<_> = self.installed().map(|agent| agent.name.as_str()).collect();
                Error::new(
                    Kind::NotFound,
                    format!("there is no agent named `{}`", crate::text::one_line(&name, 80)),
                    format!(
                        "choose one of {}, or add it with `tower router register`",
                        names.join(", ")
                    ),
                )
            })),
        }
    }

    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.profiles.get(name)
    }

    /// Changes a profile, and returns it if it is now different.
    pub fn learn(&mut self, name: &str, change: impl FnOnce(&mut Profile)) -> Option<Profile> {
        let profile = self.profiles.entry(name.into()).or_default();
        let before = profile.clone();
        change(profile);
        (*profile != before).then(|| profile.clone())
    }
}
