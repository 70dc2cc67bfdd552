//! What the agents have reported of their tokens, cost and quota.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::text::time;
use crate::catalog::Registry;
use crate::store::{Filter, Store, Usage};

#[derive(Default, Serialize)]
pub struct Row {
    /// `None` for sessions of a release that kept only their totals.
    pub agent: Option<String>,
    pub project: PathBuf,
    #[serde(flatten)]
    pub usage: Usage,
    pub tokens_partial: bool,
    pub cost_partial: bool,
    /// Some of it may be from before `--since`.
    pub reaches_back: bool,
    pub context_used: Option<u64>,
    pub context_size: Option<u64>,
}

#[derive(Serialize)]
pub struct QuotaRow {
    pub agent: String,
    pub window: String,
    pub used_percent: f64,
    pub resets_at: Option<String>,
    pub seen: String,
}

pub fn quota(registry: &Registry) -> Vec<QuotaRow> {
    let (now, mut rows) = (jiff::Timestamp::now().as_second(), Vec::new());
    for agent in registry.installed() {
        rows.extend(registry.quota(agent, now).map(|limit| QuotaRow {
            agent: agent.name.clone(),
            window: limit.window.clone(),
            used_percent: limit.used_percent,
            resets_at: limit.resets_at.map(|at| time(at * 1000)),
            seen: time(limit.seen * 1000),
        }));
    }
    rows
}

/// By agent and project. `since` is in Unix seconds.
pub fn rows(home: &Home, since: i64) -> Result<Vec<Row>> {
    let mut rows = BTreeMap::<_, Row>::new();
    let mut projects = BTreeMap::new();
    // The oldest first, so that the latest context stands.
    for session in Store::open(home)?
        .list(&Filter::default())?
        .into_iter()
        .rev()
        .filter(|session| session.updated / 1000 >= since)
    {
        let project = projects
            .entry(session.cwd)
            .or_insert_with_key(|cwd| crate::base::repository::root(cwd.as_ref()));
        let periods = session.summary.periods.iter().filter(|period| period.to >= since);
        let periods = periods.map(|period| {
            (Some(period.agent.clone()), period.from, period.usage.clone(), period.context)
        });
        let earlier = Some(session.summary.unattributed())
            .filter(|usage| usage.turns > 0 || usage.input_tokens > 0 || !usage.cost.is_empty());
        for (agent, from, usage, context) in
            periods.chain(earlier.map(|usage| (None, session.created / 1000, usage, None)))
        {
            let row = rows.entry((agent.clone(), project.clone())).or_insert_with(|| Row {
                agent,
                project: project.clone(),
                ..Row::default()
            });
            row.usage.add(&usage);
            row.reaches_back |= from < since;
            (row.tokens_partial, row.cost_partial) = (
                row.usage.turns_with_tokens < row.usage.turns,
                row.usage.turns_with_cost < row.usage.turns,
            );
            if let Some([used, size]) = context {
                (row.context_used, row.context_size) = (Some(used), Some(size));
            }
        }
    }
    Ok(rows.into_values().collect())
}
