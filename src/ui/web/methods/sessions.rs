//! Sessions: finding and reading them, prompts, and their queue.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Id, Nothing, not_blank, screenful};
use crate::base::config::{AUTO, Config};
use crate::base::error::{Error, Result};
use crate::base::permissions::{Permissions, Policy};
use crate::base::{presence, repository};
use crate::catalog::Registry;
use crate::client::{self, Asks, Job, Report, Style, approvals, named, queued};
use crate::features::conversations;
use crate::store::{Filter, Listed};
use crate::ui::overview::{self, SessionRow};
use crate::ui::web::rpc::Module;
use crate::ui::web::{State, items, markdown};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    query: Option<String>,
    #[serde(default = "screenful")]
    limit: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Transcript {
    id: String,
    before: Option<i64>,
    after: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Prompt {
    text: String,
    cwd: Option<PathBuf>,
    session: Option<String>,
    target: Option<String>,
    policy: Option<Policy>,
    #[serde(default)]
    wait: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Withdraw {
    id: String,
    /// Without it, all that wait.
    prompt: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Dismiss {
    key: i64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Texts {
    texts: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    id: String,
    allow: bool,
}

pub fn register(module: &mut Module) {
    module.add("sessions.list", list);
    module.add("sessions.transcript", transcript);
    module.add("sessions.prompt", prompt);
    module.add("sessions.cancel", |state, Id { id }| {
        Ok(json!({"cancelled": overview::cancel_turn(&state.home, &find(state, &id)?)?}))
    });
    module.add("sessions.queue", queue);
    module.add("sessions.withdraw", |state, Withdraw { id, prompt }| {
        Ok(json!({"withdrawn": overview::withdraw(&state.home, &find(state, &id)?, prompt)?}))
    });
    module.add("sessions.dismiss", |state, Dismiss { key }| {
        state.read(|reader| reader.store.mark_reported(key)).map(|_| json!({}))
    });
    module.add("markdown.parse", |_, Texts { texts }| {
        Ok(Vec::from_iter(texts.iter().map(|text| markdown::parse(text))))
    });

    module.add("approvals.list", |state, _: Nothing| {
        Ok(items::questions(&approvals::list(&state.home)))
    });
    module.add("approvals.answer", |state, Answer { id, allow }| {
        approvals::answer(&state.home, &id, allow, "server")
            .map(|question| json!({"id": question.id, "allowed": allow}))
    });
}

fn find(state: &State, id: &str) -> Result<Listed> {
    state.read(|reader| reader.store.find(&repository::root(&state.cwd), id))
}

/// With a query, each has the line that fits it best.
fn list(state: &State, Which { query, limit }: Which) -> Result<Value> {
    let filter = Filter { limit: Some(limit), ..Filter::default() };
    let Some(query) = query else {
        let all = state.read(|reader| overview::sessions(&state.home, &mut reader.store, &filter));
        return all.map(|all| json!(all));
    };
    let found = state.read(|reader| conversations::search(&mut reader.store, &query, &filter))?;
    let towers = presence::all(&state.home);
    let row = |(session, line): (Listed, String)| {
        let mut row = json!(SessionRow::of(session, &towers));
        row["line"] = json!(line);
        row
    };
    Ok(found.into_iter().map(row).collect())
}

fn transcript(state: &State, Transcript { id, before, after }: Transcript) -> Result<Value> {
    let session = find(state, &id)?;
    let (batches, more) = state.read(|reader| reader.store.batches(session.key, before, after))?;
    let batches: Vec<_> = batches.iter().map(|batch| items::of(&session.id, batch)).collect();
    let context = session.summary.periods.last().and_then(|period| period.context);
    let session = SessionRow::of(session, &presence::all(&state.home));
    Ok(json!({"session": session, "context": context, "batches": batches, "more": more}))
}

/// The prompts that wait, and those that went wrong with nobody waiting for them.
fn queue(state: &State, Id { id }: Id) -> Result<Value> {
    let session = find(state, &id)?;
    let all = state.read(|reader| reader.store.queued(Some(&session.id)))?;
    let failed = all.iter().filter(|queued| queued.error.is_some() && !queued.reported);
    let failed = failed.map(|one| json!({"key": one.key, "text": one.prompt, "error": one.error}));
    let waiting = overview::waiting_prompts(&state.home, &session)?;
    Ok(json!({"waiting": waiting, "failed": Vec::from_iter(failed)}))
}

/// Unless the caller waits for it, it goes on when the server stops.
fn prompt(state: &State, prompt: Prompt) -> Result<Report> {
    let (text, target) = (not_blank(prompt.text)?, prompt.target.filter(|name| name != AUTO));
    let registry = Registry::load(&state.home, &Config::load(&state.home)?);
    target.iter().try_for_each(|name| registry.reachable(name).map(drop))?;
    let fresh = || format!("web-{}", &uuid::Uuid::new_v4().simple().to_string()[..6]);
    let name = prompt.session.as_deref().map_or_else(|| Ok(fresh()), named::session_name);
    let (name, cwd) = (
        name.map_err(|hint| Error::usage("that is no name for a session", hint))?,
        state.folder(prompt.cwd.clone())?,
    );
    let session = state.read(|reader| reader.store.named(&repository::root(&cwd), &name, &cwd))?;
    let folder =
        if prompt.cwd.is_some() { cwd } else { state.folder(Some((&session.cwd).into()))? };
    let job = Job::new(
        Permissions::new(folder, prompt.policy.unwrap_or(Policy::Reads)),
        &text,
        Asks::Approvals("a prompt".into()),
    );
    let job = Job { target, style: Style::Json, ..job };
    let sent =
        if prompt.wait { send(state, &session, job) } else { queued::hand_in(&session.id, job) };
    if sent.is_err() && prompt.session.is_none() {
        discard(state, &session.id).unwrap_or_else(|error| tracing::warn!("{error}"));
    }
    sent
}

fn send(state: &State, session: &Listed, job: Job) -> Result<Report> {
    let mut store = crate::store::Store::open(&state.home)?;
    let turn = async |line| named::send(&state.home, &mut store, session, job, line).await;
    let report = crate::base::runtime::block_on(client::oversee(
        turn,
        std::future::pending(),
        drop,
        |_, _| async { false },
    ))?;
    match report.error {
        Some(error) if report.session.is_none() => Err(error),
        _ => Ok(report),
    }
}

/// Removes a session that was made for a prompt which the tower then refused.
fn discard(state: &State, id: &str) -> Result<()> {
    let session = find(state, id)?;
    if session.summary.turns == 0 {
        state.read(|reader| {
            crate::features::conversations::close(&state.home, &mut reader.store, id, true)?;
            reader.store.delete(&[session.id])
        })?;
    }
    Ok(())
}
