//! `tower session`.

use std::path::PathBuf;

use serde_json::json;

use super::args::{Format, Session};
use super::output::{self, Output};
use super::transcript;
use crate::base::config::Config;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::presence;
use crate::base::signals::StopSignals;
use crate::base::text::one_line;
use crate::catalog::Registry;
use crate::client::{self, Connection, Keyboard, Style};
use crate::features::mcp::TowerTools;
use crate::host::{self, background};
use crate::router::{ClientKind, Lifetime, Router};
use crate::store::{Filter, Listed, Store};
use crate::ui::overview::{self, SessionRow as Row};

pub async fn run(home: &Home, command: Session, output: &mut Output) -> Result<()> {
    match command {
        Session::Host { id, detached } => return serve_in_background(home, id, detached).await,
        Session::Send { session } => return client::queued::send(home, &session).await,
        _ => {}
    }
    let mut store = Store::open(home)?;
    let project = crate::base::repository::root(&std::env::current_dir().unwrap_or_default());
    let mut find = |wanted: &str| store.find(&project, wanted);
    match command {
        Session::List { cwd, limit } => list(home, &mut store, cwd, limit, output),
        Session::Show { session } => {
            let session = find(&session)?;
            transcript::print(home, &mut store, session, output)
        }
        Session::Follow { session, events } => {
            let session = find(&session)?;
            follow(home, &mut store, session, events, output).await
        }
        Session::Export { session, format } => {
            let session = find(&session)?;
            output.json |= matches!(format, Format::Json);
            transcript::print(home, &mut store, session, output)
        }
        Session::Cancel { session } => {
            let session = find(&session)?;
            let (cancelled, id) = (overview::cancel_turn(home, &session)?, session.id);
            let text = if cancelled { "Cancelled its turn" } else { "It has no turn running" };
            output.result(&json!({"id": id, "cancelled": cancelled}), || text.into())
        }
        Session::Close { session } => {
            let id = find(&session)?.id;
            background::dismiss(home, &mut store, &id, true)?;
            output.result(&json!({"id": id, "closed": true}), || {
                "Closed; the conversation is kept".into()
            })
        }
        Session::Delete { session } => {
            let id = find(&session)?.id;
            background::dismiss(home, &mut store, &id, false)?;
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
        Session::Host { .. } | Session::Send { .. } => Ok(()),
    }
}

async fn serve_in_background(home: &Home, id: String, is_detached: bool) -> Result<()> {
    let (services, mut signals) =
        (background::take_over(home, id.into(), &TowerTools)?, StopSignals::new()?);
    let config = Config::load(home).unwrap_or_default();
    let (registry, lifetime) = (
        Registry::load(home, &config),
        if is_detached { Lifetime::Detached } else { Lifetime::Named },
    );
    host::serve_in_background(
        Router::new(config, registry, lifetime),
        home,
        services,
        signals.next(),
    )
    .await;
    Ok(())
}

async fn follow(
    home: &Home,
    store: &mut Store,
    session: Listed,
    events: bool,
    output: &mut Output,
) -> Result<()> {
    if output.json {
        return Err(Error::usage(
            "a live conversation is no single document",
            "use --events, or `tower session show --json`",
        ));
    }
    let keyboard = Keyboard::find(false);
    let kind = ClientKind::Own { follows: true, answers: keyboard.is_some() };
    // A session at rest needs a host only for as long as it takes to read it.
    let local = async |line| {
        let config = Config::load(home)?;
        let follow = async |host| client::follow(host, &session, style(events), line).await;
        client::with_host(
            home,
            crate::features::mcp::services(home),
            config,
            Registry::default(),
            kind.clone(),
            follow,
        )
        .await
        .0
    };
    let host = store
        .host(&session.id)?
        .map(|host| Connection::to(home, &host, kind.clone()))
        .transpose()?
        .flatten();
    let watch = async |line| match host {
        Some(host) => client::follow(host, &session, style(events), line).await,
        None => local(line).await,
    };
    client::attend(None, keyboard, None, watch).await?.error.map_or(Ok(()), Err)
}

fn style(events: bool) -> Style {
    if events { Style::Events } else { Style::Text }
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
