//! `tower router list` and `discover`.

use std::sync::Arc;

use super::args::{Discover, List};
use super::output::{self, Output};
use crate::base::config::Config;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::text::{one_line, word};
use crate::catalog::install::{Entry, Index};
use crate::catalog::{Agent, Manifest, Registry, Source, Status};
use crate::client::probe::probe_all;
use crate::features::herdr::Herdr;
use crate::ui::overview::AgentRow as Row;

impl List {
    fn wants(&self, agent: &Agent) -> bool {
        self.capability.as_ref().is_none_or(|word| agent.can(&word.trim().to_lowercase()))
    }
}

/// Only the catalog knows of it.
pub fn is_unknown_here(agent: &Agent) -> bool {
    agent.source == Source::Catalog
        && agent.program.is_none()
        && !agent.is_pane()
        && agent.lacks_only_adapter().is_none()
}

pub fn list(home: &Home, list: &List, output: &mut Output) -> Result<()> {
    let registry = Registry::load(home, &Config::load(home)?);
    registry.problems.iter().for_each(|(_, problem)| output::warn(problem));
    let rows = Row::listed(&registry, |agent| list.wants(agent));
    output.result(&rows, || show(&rows.iter().collect::<Vec<_>>()))
}

pub async fn discover(home: &Home, discover: &Discover, output: &mut Output) -> Result<()> {
    let mut config = Config::load(home)?;
    for folder in &discover.path {
        config.agent_folders.push(
            folder.canonicalize().ok().filter(|folder| folder.is_dir()).ok_or_else(|| {
                Error::usage(
                    format!("{} is not a folder", folder.display()),
                    "give --path a folder of manifests",
                )
            })?,
        );
    }
    let mut registry = Registry::load(home, &config);
    registry.problems.iter().for_each(|(_, problem)| output::warn(problem));
    let index = discover.remote.then(|| Index::fetch(home, &config)).transpose()?;
    index.iter().flat_map(|index| &index.offline).for_each(output::warn);
    // A bad result is never reused: the user asks again because they have mended something.
    probe_all(home, &config, &mut registry, |registry, agent| {
        discover.list.wants(agent)
            && (discover.refresh || registry.health(agent).status != Status::Ready)
    })
    .await;

    let offered: Vec<_> = index
        .iter()
        .flat_map(|index| &index.entries)
        .filter_map(|entry| remote(&registry, entry))
        .collect();
    let known = registry.all().filter(|agent| offered.iter().all(|own| own.name != agent.name));
    // A pane is of no use to someone who has no Herdr.
    let has_herdr = output.json || crate::catalog::SearchPath::current().find("herdr").is_some();
    let known = known.filter(|agent| {
        has_herdr || agent.program.is_some() || agent.manifest.stands_in_for.is_none()
    });
    let agents: Vec<_> = known.chain(&offered).filter(|agent| discover.list.wants(agent)).collect();
    let mut rows: Vec<_> = agents.iter().map(|agent| Row::of(&registry, agent)).collect();
    let live = Herdr::connect().and_then(|herdr| herdr.list()).unwrap_or_default();
    rows.extend(
        live.iter().filter(|_| discover.list.capability.is_none()).filter_map(Row::of_live_pane),
    );
    output.result(&rows, || {
        let (absent, present): (Vec<_>, Vec<_>) = agents.iter().zip(&rows).partition(|(agent, _)| is_unknown_here(agent));
        let mut text = show(&present.iter().map(|(_, row)| *row).chain(&rows[agents.len()..]).collect::<Vec<_>>());
        let names: Vec<_> = absent.iter().map(|(agent, _)| agent.name.as_str()).collect();
        if !names.is_empty() {
            text += &format!("\n\nIn the catalog, and not installed: {}.", names.join(", "));
        }
        if !names.is_empty() || discover.remote {
            text += "\n`tower router register NAME` installs an agent from the official registry.";
        }
        if !discover.path.is_empty() {
            text += "\nTo route to the agents of a --path folder, add it to agent_folders in config.toml.";
        }
        text
    })
}

/// `None` when it is installed already.
fn remote(registry: &Registry, entry: &Entry) -> Option<Arc<Agent>> {
    let mut names = [Some(&*entry.id), entry.brand()].into_iter().flatten();
    let is_listed = |name| {
        registry.all().any(|agent| {
            agent.name == name
                && !is_unknown_here(agent)
                && (agent.program.is_some() || name == entry.id)
        })
    };
    if names.any(is_listed) || entry.sources().is_empty() {
        return None;
    }
    let manifest = Manifest {
        description: one_line(&entry.description, 200),
        install: Some(format!(
            "tower router register {}",
            crate::catalog::checked_name(&entry.id).ok()?
        )),
        version: Some(entry.version.clone()),
        ..Manifest::default()
    };
    Some(Agent::new(&entry.id, Source::Remote, manifest, &Arc::default()).into())
}

pub fn show(rows: &[&Row]) -> String {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| row.source == Source::Builtin);
    let cells = |row: &&Row| {
        let about = if row.source == Source::Remote {
            one_line(&row.description, 60)
        } else {
            row.capabilities.join(" ")
        };
        [row.name.clone(), word(row.status), word(row.source), row.priority.to_string(), about]
    };
    let mut text = output::short_table(
        ["NAME", "STATUS", "SOURCE", "PRIORITY", "GOOD FOR"],
        rows.iter().map(cells),
    );
    for row in rows.iter().filter(|row| row.source != Source::Remote) {
        if let Some((reason, fix)) = row.reason.as_ref().zip(row.fix.as_ref()) {
            text += &format!("\n\n{reason}\n  fix: {fix}");
        }
    }
    text
}
