//! `tower status`: agents, running turns and waiting questions, across all of the user's towers.

use std::io::IsTerminal;
use std::time::Duration;

use serde_json::{Value, json};

use super::listing;
use super::output::{self, Output};
use crate::base::config::Config;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::signals::StopSignals;
use crate::base::text::one_line;
use crate::catalog::Registry;
use crate::store::Store;
use crate::ui::overview::{self, AgentRow as Row};

pub async fn run(home: &Home, watch: bool, output: &mut Output) -> Result<()> {
    let mut signals = StopSignals::new()?;
    let mut shown = Value::Null;
    loop {
        let (document, text) = look(home)?;
        if document != shown {
            if watch && !output.json && std::io::stdout().is_terminal() {
                output::clear_screen()?;
            }
            output.result(&document, || text)?;
            shown = document;
        }
        if !watch || tokio::time::timeout(Duration::from_millis(500), signals.next()).await.is_ok()
        {
            return Ok(());
        }
    }
}

fn look(home: &Home) -> Result<(Value, String)> {
    let registry = Registry::load(home, &Config::load(home)?);
    let agents: Vec<_> = registry.installed().map(|agent| Row::of(&registry, agent)).collect();
    let (towers, approvals) = (overview::towers(home), crate::client::approvals::list(home));
    let mut queued =
        if home.store().exists() { Store::open(home)?.queued(None)? } else { Vec::new() };
    queued.retain(|queued| !queued.reported);

    let mut parts = vec![listing::show(&agents.iter().collect::<Vec<_>>())];
    let short = |id: &str| id.chars().take(8).collect::<String>();
    let mut rows = Vec::new();
    for tower in &towers {
        let role = if tower.role == "holder" { "background" } else { &tower.role };
        let place = format!("{role} {}", tower.pid);
        if tower.sessions.is_empty() {
            rows.push([
                String::new(),
                place.clone(),
                tower.agents.join(", "),
                String::new(),
                String::new(),
            ]);
        }
        for session in &tower.sessions {
            let state = format!(
                "{}{}",
                session.state,
                session.seconds.map(|seconds| format!(" {seconds}s")).unwrap_or_default()
            );
            let about = session
                .questions
                .first()
                .map(|question| format!("asks: {question}"))
                .or(session.prompt.clone());
            rows.push([
                short(&session.id),
                place.clone(),
                session.agent.clone().unwrap_or_default(),
                state,
                about.unwrap_or(session.cwd.clone()),
            ]);
        }
    }
    parts.push(if rows.is_empty() {
        "No tower is running.".into()
    } else {
        output::table(["SESSION", "TOWER", "AGENT", "STATE", "ABOUT"], rows)
    });
    parts.extend(queued.iter().map(|queued| {
        let fate = queued
            .error
            .as_ref()
            .map(|error| format!(" did not go through: {error}"))
            .unwrap_or_default();
        format!("Queued in {}: \"{}\"{fate}", short(&queued.session), one_line(&queued.prompt, 60))
    }));
    parts.extend(approvals.iter().map(|approval| {
        format!("Waits for `tower approve {}`: {}", approval.id, one_line(&approval.title, 80))
    }));
    Ok((
        json!({"agents": agents, "towers": towers, "queued": queued, "approvals": approvals}),
        parts.join("\n\n"),
    ))
}
