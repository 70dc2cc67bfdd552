//! `tower session`.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::args::{Format, Session};
use super::output::{self, Output};
use super::transcript::Transcript;
use crate::error::{Error, Kind, Result};
use crate::home::Home;
use crate::presence::{self, Command};
use crate::store::{Filter, Listed, Store, Summary};
use crate::text::one_line;
use crate::{holder, project};

#[derive(Serialize)]
pub struct Row {
    pub id: String,
    pub name: Option<String>,
    pub title: Option<String>,
    pub cwd: String,
    /// `running`, `open`, `closed` or `cut_off`.
    pub state: &'static str,
    pub created: String,
    pub updated: String,
    agent: Option<String>,
    turns: u32,
    input_tokens: u64,
    output_tokens: u64,
    cost: std::collections::BTreeMap<String, f64>,
}

impl Row {
    pub fn of(session: Listed, towers: &[String]) -> Self {
        let Summary { agent, turns, in_turn, input_tokens, output_tokens, cost } = session.summary;
        let state = match (session.owner.is_some_and(|owner| towers.contains(&owner)), in_turn) {
            (true, true) => "running",
            (true, false) => "open",
            (false, true) => "cut_off",
            (false, false) => "closed",
        };
        let [created, updated] = [session.created, session.updated].map(crate::text::time);
        let Listed { id, name, title, cwd, .. } = session;
        Self {
            id,
            name,
            title,
            cwd,
            state,
            created,
            updated,
            agent,
            turns,
            input_tokens,
            output_tokens,
            cost,
        }
    }

    /// Empty where no agent has reported any.
    pub fn usage(&self) -> String {
        let tokens = self.input_tokens.saturating_add(self.output_tokens);
        let costs = self.cost.iter().map(|(currency, amount)| format!("{amount:.4} {currency}"));
        (tokens > 0)
            .then(|| format!("{tokens} tokens"))
            .into_iter()
            .chain(costs)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

pub async fn run(home: &Home, command: Session, output: &mut Output) -> Result<()> {
    if let Session::Hold { id } = &command {
        return holder::hold(home, id).await;
    }
    let mut store = Store::open(home)?;
    let project = project::root(&std::env::current_dir().unwrap_or_default());
    let mut find = |wanted: &str| store.find(&project, wanted);
    match command {
        Session::List { cwd, limit } => list(home, &mut store, cwd, limit, output),
        Session::Show { session } => {
            let id = find(&session)?.id;
            Transcript::load(home, &mut store, &id)?.print(output)
        }
        Session::Export { session, format } => {
            let id = find(&session)?.id;
            output.json |= matches!(format, Format::Json);
            Transcript::load(home, &mut store, &id)?.print(output)
        }
        Session::Cancel { session } => {
            let Listed { id, owner, .. } = find(&session)?;
            let answer = owner
                .filter(|owner| presence::lives(home, owner))
                .map(|owner| presence::ask(home, &owner, &Command::Cancel(id.clone())));
            let unheard = |cause| {
                Error::new(
                    Kind::Failed,
                    format!("the session's tower does not answer: {cause}"),
                    "see `tower status`",
                )
            };
            let cancelled =
                answer.transpose().map_err(unheard)?.is_some_and(|answer| answer == true);
            let text = if cancelled { "Cancelled its turn" } else { "It has no turn running" };
            output.result(&json!({"id": id, "cancelled": cancelled}), || text.into())
        }
        Session::Close { session } => {
            let Listed { id, owner, .. } = find(&session)?;
            owner.map_or(Ok(()), |owner| presence::dismiss(home, &owner, true))?;
            output.result(&json!({"id": id, "closed": true}), || {
                "Closed; the conversation is kept".into()
            })
        }
        Session::Delete { session } => {
            let Listed { id, owner, .. } = find(&session)?;
            owner.map_or(Ok(()), |owner| presence::dismiss(home, &owner, false))?;
            if store.delete(std::slice::from_ref(&id))? == 0 {
                return Err(presence::in_use());
            }
            output.result(&json!({"id": id, "deleted": true}), || format!("Deleted {id}"))
        }
        Session::Prune { older_than, dry_run } => {
            let before = jiff::Timestamp::now().as_millisecond() - older_than.as_millis() as i64;
            let old = store.list(&Filter {
                before: Some((before, 0)),
                with_empty: true,
                ..Filter::default()
            })?;
            let towers = presence::all(home);
            let unused = old.into_iter().filter(|session| {
                session.owner.as_ref().is_none_or(|owner| !towers.contains(owner))
            });
            let ids: Vec<_> = unused.map(|session| session.id).collect();
            let count = if dry_run { ids.len() } else { store.delete(&ids)? };
            let verb = if dry_run { "Would delete" } else { "Deleted" };
            output.result(&json!({"sessions": count, "dry_run": dry_run}), || {
                format!("{verb} {count} sessions")
            })
        }
        Session::Hold { .. } => Ok(()),
    }
}

fn list(
    home: &Home,
    store: &mut Store,
    cwd: Option<PathBuf>,
    limit: Option<usize>,
    output: &mut Output,
) -> Result<()> {
    let cwd = cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd).to_string_lossy().into());
    let fetch = |limit| {
        let sessions = store.list(&Filter { cwd, limit: Some(limit), ..Filter::default() })?;
        let towers = presence::all(home);
        Ok(sessions.into_iter().map(|session| Row::of(session, &towers)).collect())
    };
    output.listing(limit, fetch, table)
}

fn table(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        let [name, agent, title] = [&row.name, &row.agent, &row.title]
            .map(|text| one_line(text.as_deref().unwrap_or_default(), 50));
        let (id, updated) = (row.id.chars().take(8).collect(), output::local(&row.updated));
        [id, name, row.state.into(), agent, row.turns.to_string(), updated, row.usage(), title]
    };
    let header = ["ID", "NAME", "STATE", "AGENT", "TURNS", "UPDATED", "USAGE", "TITLE"];
    if rows.is_empty() {
        "No sessions".into()
    } else {
        output::table(header, rows.iter().map(cells))
    }
}
