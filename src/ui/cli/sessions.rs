//! `tower session`.

use serde_json::json;

use super::args::{Format, Session};
use super::export;
use super::output::{self, Output};
use crate::base::config::Config;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::presence;
use crate::base::signals::StopSignals;
use crate::base::text::{age, counted, one_line};
use crate::catalog::Registry;
use crate::client::{self, Connection, Keyboard, Style};
use crate::features::conversations;
use crate::features::mcp::TowerTools;
use crate::host::{self, background};
use crate::router::{ClientKind, Lifetime, Router};
use crate::store::{Filter, Listed, Store};
use crate::ui::overview::{self, SessionRow as Row};

pub async fn run(home: &Home, command: Session, output: &mut Output) -> Result<()> {
    match command {
        Session::Host { id, detached } => {
            return serve_in_background(home, id, detached)
                .await
                .inspect_err(crate::base::logging::failed_start);
        }
        Session::Send { session } => {
            return client::queued::send(home, &session, crate::features::turns::witness).await;
        }
        _ => {}
    }
    let mut store = Store::open(home)?;
    let here = std::env::current_dir().unwrap_or_default();
    let project = crate::base::repository::root(&here);
    let mut find = |wanted: &str| store.find(&project, wanted);
    match command {
        Session::List { all, cwd, limit } => {
            let filter =
                match cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd).to_string_lossy().into()) {
                    None if !all && !output.json => {
                        Filter { without_helpers: true, ..conversations::in_project_of(&here) }
                    }
                    cwd => Filter { cwd, ..Filter::default() },
                };
            let fetch = |limit| {
                overview::sessions(home, &mut store, &Filter { limit: Some(limit), ..filter })
            };
            output.listing(limit, fetch, |rows| table(rows, all))
        }
        Session::Search { words, all, limit } => {
            let filter = if all { Filter::default() } else { conversations::in_project_of(&here) };
            search(
                home,
                &mut store,
                &words.join(" "),
                &Filter { limit: Some(limit), ..filter },
                output,
            )
        }
        Session::Fork { session, turn } => {
            let session = session
                .map(|session| find(&session))
                .unwrap_or_else(|| conversations::latest(&mut store, &here))?;
            let id = conversations::fork(&mut store, &session, turn)?;
            output.result(&json!({"id": id, "from": session.id}), || format!("Forked. `tower --session {id:.8}` goes on with the copy; your files are as they were."))
        }
        Session::Show { session }
            if !output.json && std::io::IsTerminal::is_terminal(&std::io::stdout()) =>
        {
            let session = find(&session)?;
            export::draw(home, &mut store, session, output)
        }
        Session::Show { session } => {
            let session = find(&session)?;
            export::print(home, &mut store, session, output)
        }
        Session::Follow { session, events } => {
            let session = find(&session)?;
            follow(home, &mut store, session, events, output).await
        }
        Session::Export { session, format } => {
            let session = find(&session)?;
            output.json |= matches!(format, Format::Json);
            export::print(home, &mut store, session, output)
        }
        Session::Cancel { session } => {
            let session = find(&session)?;
            let (cancelled, id) = (overview::cancel_turn(home, &session)?, session.id);
            let text = if cancelled { "Cancelled its turn" } else { "It has no turn running" };
            output.result(&json!({"id": id, "cancelled": cancelled}), || text.into())
        }
        Session::Close { session } => {
            let id = find(&session)?.id;
            conversations::close(home, &mut store, &id, true)?;
            output.result(&json!({"id": id, "closed": true}), || {
                "Closed; the conversation is kept".into()
            })
        }
        Session::Delete { session } => {
            let id = find(&session)?.id;
            conversations::close(home, &mut store, &id, false)?;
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
                format!("{verb} {}", counted(count, "session"))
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
        signals.next_by_name(),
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
    client::attend(None, keyboard, None, None, watch).await?.error.map_or(Ok(()), Err)
}

fn style(events: bool) -> Style {
    if events { Style::Events } else { Style::Text }
}

fn search(
    home: &Home,
    store: &mut Store,
    words: &str,
    filter: &Filter,
    output: &mut Output,
) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Found {
        #[serde(flatten)]
        session: Row,
        line: String,
    }
    let towers = presence::all(home);
    let found = conversations::search(store, words, filter)?.into_iter();
    let found: Vec<_> =
        found.map(|(session, line)| Found { session: Row::of(session, &towers), line }).collect();
    output.result(&found, || match &found[..] {
        [] => "No conversation has all of those words. --all searches every project.".into(),
        _ => output::short_table(
            ["ID", "AGE", "FOUND"],
            found.iter().map(|Found { session, line }| {
                [
                    session.id[..8].into(),
                    age(&session.updated),
                    if line.is_empty() {
                        session.title.clone().unwrap_or_default()
                    } else {
                        line.clone()
                    },
                ]
            }),
        ),
    })
}

fn table(rows: &[Row], with_projects: bool) -> String {
    let cells = |row: &Row| {
        let project = row
            .cwd
            .rsplit('/')
            .next()
            .filter(|_| with_projects)
            .map(|project| format!("[{project}]"));
        let title = [project, row.name.as_ref().map(|name| format!("{name}:")), row.title.clone()];
        let agent = one_line(row.agent.as_deref().unwrap_or_default(), 12);
        [
            row.id[..8].into(),
            row.state.into(),
            agent,
            row.turns.to_string(),
            age(&row.updated),
            Vec::from_iter(title.into_iter().flatten()).join(" "),
        ]
    };
    match rows {
        [] if with_projects => "No sessions".into(),
        [] => "No sessions here; --all lists every project's".into(),
        _ => output::short_table(
            ["ID", "STATE", "AGENT", "TURNS", "AGE", "TITLE"],
            rows.iter().map(cells),
        ),
    }
}
