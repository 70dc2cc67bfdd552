//! Agents, and the projects in which they have worked.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Nothing;
use crate::base::config::Config;
use crate::base::error::Result;
use crate::base::repository;
use crate::catalog::Registry;
use crate::client::probe::probe_all;
use crate::features::task::Task;
use crate::store::Filter;
use crate::store::TaskFilter;
use crate::ui::overview::{self, AgentRow, usage};
use crate::ui::web::State;
use crate::ui::web::rpc::Module;

/// The projects are those of this many of the latest sessions and tasks.
const LOOKED_AT: u32 = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Name {
    name: String,
}

pub fn register(module: &mut Module) {
    module.add("status", |state, _: Nothing| {
        let towers = overview::towers(&state.home);
        Ok(json!({"version": env!("CARGO_PKG_VERSION"), "cwd": state.cwd, "towers": towers}))
    });
    module.add("projects.list", projects);
    module.add("agents.list", |state, _: Nothing| Ok(AgentRow::listed(&load(state)?.1, |_| true)));
    module.add("agents.problems", |state, _: Nothing| {
        let problems = load(state)?.1.problems.into_iter();
        Ok(Value::from_iter(problems.map(|(name, error)| json!({"name": name, "error": error}))))
    });
    module.add("agents.usage", |state, _: Nothing| {
        let (rows, quota) = (usage::rows(&state.home, i64::MIN)?, usage::quota(&load(state)?.1));
        Ok(json!({"usage": rows, "quota": quota}))
    });
    module.add("agents.check", check);
}

fn load(state: &State) -> Result<(Config, Registry)> {
    let config = Config::load(&state.home)?;
    let registry = Registry::load(&state.home, &config);
    Ok((config, registry))
}

/// A real handshake, with no prompt.
fn check(state: &State, Name { name }: Name) -> Result<AgentRow> {
    let (config, mut registry) = load(state)?;
    let agent = registry.usable(&name)?.clone();
    let probe = probe_all(&state.home, &config, &mut registry, |_, one| one.name == agent.name);
    crate::base::runtime::block_on(probe)?;
    Ok(AgentRow::of(&registry, &agent))
}

/// The server's own folder first, and then the latest.
fn projects(state: &State, _: Nothing) -> Result<Vec<PathBuf>> {
    let filter =
        Filter { limit: Some(LOOKED_AT as usize), without_helpers: true, ..Filter::default() };
    let sessions = state.read(|reader| reader.store.list(&filter))?;
    let tasks =
        Task::list(&state.home, TaskFilter::ALL, LOOKED_AT)?.into_iter().map(|task| task.root);
    let mut seen = std::collections::HashSet::new();
    let folders = sessions.into_iter().map(|session| PathBuf::from(session.cwd)).chain(tasks);
    let folders: Vec<_> = folders.filter(|one| seen.insert(one.clone()) && one.is_dir()).collect();
    seen.clear();
    let roots = folders.iter().map(|folder| repository::root(folder));
    let all = [state.cwd.clone()].into_iter().chain(roots);
    Ok(all.filter(|root| root.to_str().is_some() && seen.insert(root.clone())).collect())
}
