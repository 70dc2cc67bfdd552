//! `tower session`.

use std::path::PathBuf;

use serde_json::json;

use super::args::{Format, Session};
use super::output::{self, Output};
use super::transcript::Transcript;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::presence;
use crate::base::text::one_line;
use crate::client::holder;
use crate::store::{Filter, Listed, Store};
use crate::ui::overview::{self, SessionRow as Row};

pub async fn run(home: &Home, command: Session, output: &mut Output) -> Result<()> {
    if let Session::Hold { id } = &command {
        return holder::hold(home, id).await;
    }
    let mut store = Store::open(home)?;
    let project = crate::base::repository::root(&std::env::current_dir().unwrap_or_default());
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
            let session = find(&session)?;
            let (cancelled, id) = (overview::cancel_turn(home, &session)?, session.id);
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
        overview::sessions(home, store, &Filter { cwd, limit: Some(limit), ..Filter::default() })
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
