//! Agents, sessions, tasks and the questions that they ask.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Id, Latest, Nothing};
use crate::base::changes::Conflicts;
use crate::base::config::{AUTO, Config};
use crate::base::error::{Error, Result};
use crate::base::permissions::{Permissions, Policy};
use crate::base::presence;
use crate::catalog::Registry;
use crate::client::{self, Asks, Job, Report, Style, approvals, named, queued};
use crate::features::task::{self, Options, Task};
use crate::store::Filter;
use crate::ui::overview::{self, AgentRow, SessionRow};
use crate::ui::web::rpc::Module;
use crate::ui::web::{State, items};

const DIFF_LIMIT: usize = 1 << 20;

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
struct NewTask {
    text: String,
    cwd: Option<PathBuf>,
    target: Option<String>,
    policy: Option<Policy>,
    #[serde(default)]
    checks: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    id: String,
    allow: bool,
}

pub fn register(module: &mut Module) {
    module.add("status", |state, _: Nothing| {
        Ok(json!({"version": env!("CARGO_PKG_VERSION"), "cwd": state.cwd, "towers": overview::towers(&state.home)}))
    });
    module.add("agents.list", |state, _: Nothing| {
        let registry = Registry::load(&state.home, &Config::load(&state.home)?);
        Ok(AgentRow::listed(&registry, |_| true))
    });
    module.add("sessions.list", |state, Latest { limit }| {
        let filter = Filter { limit: Some(limit), ..Filter::default() };
        state.read(|own| overview::sessions(&state.home, &mut own.store, &filter))
    });
    module.add("sessions.transcript", transcript);
    module.add("sessions.prompt", prompt);
    module.add("sessions.cancel", |state, Id { id }| {
        let session =
            state.read(|own| own.store.find(&crate::base::repository::root(&state.cwd), &id))?;
        Ok(json!({"cancelled": overview::cancel_turn(&state.home, &session)?}))
    });

    module.add("tasks.list", |state, Latest { limit }| {
        Task::list(&state.home, "", limit.try_into().unwrap_or(u32::MAX))
    });
    module.add("tasks.get", |state, Id { id }| find(state, &id));
    module.add("tasks.diff", |state, Id { id }| {
        let diff = find(state, &id)?.patch(&state.home, None)?;
        Ok(json!({"diff": crate::base::clip::clip(&String::from_utf8_lossy(&diff), DIFF_LIMIT)}))
    });
    module.add("tasks.start", start);
    module.add("tasks.cancel", |state, Id { id }| {
        find(state, &id)?.cancel(&state.home).and_then(|_| find(state, &id))
    });
    module.add("tasks.apply", |state, Id { id }| {
        find(state, &id)?.apply(&state.home, Conflicts::Refuse).map(|(task, _)| task)
    });
    module.add("tasks.undo", |state, Id { id }| {
        find(state, &id)?.undo(&state.home, false, Conflicts::Refuse).map(|(task, _)| task)
    });

    module.add("approvals.list", |state, _: Nothing| Ok(approvals::list(&state.home)));
    module.add("approvals.answer", |state, Answer { id, allow }| {
        approvals::answer(&state.home, &id, allow, "server")
            .map(|own| json!({"id": own.id, "allowed": allow}))
    });
}

fn find(state: &State, id: &str) -> Result<Task> {
    Task::find(&state.home, Some(id), &state.cwd)
}

fn not_blank(text: String) -> Result<String> {
    Some(text)
        .filter(|text| !text.trim().is_empty())
        .ok_or(Error::usage("the text is empty", "say what you want"))
}

fn transcript(state: &State, Transcript { id, before, after }: Transcript) -> Result<Value> {
    let (session, (batches, more)) = state.read(|own| {
        let session = own.store.find(&crate::base::repository::root(&state.cwd), &id)?;
        own.store.batches(session.key, before, after).map(|batches| (session, batches))
    })?;
    let batches: Vec<_> = batches.iter().map(|batch| items::of(&session.id, batch)).collect();
    Ok(
        json!({"session": SessionRow::of(session, &presence::all(&state.home)), "batches": batches, "more": more}),
    )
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
    let session =
        state.read(|own| own.store.named(&crate::base::repository::root(&cwd), &name, &cwd))?;
    let folder =
        if prompt.cwd.is_some() { cwd } else { state.folder(Some((&session.cwd).into()))? };
    let job = Job::new(
        Permissions::new(folder, prompt.policy.unwrap_or(Policy::Reads)),
        &text,
        Asks::Approvals("a prompt".into()),
    );
    let job = Job { target, style: Style::Json, ..job };
    if !prompt.wait {
        return queued::hand_in(&session.id, job);
    }
    let mut store = crate::store::Store::open(&state.home)?;
    let turn = async |line| named::send(&state.home, &mut store, &session, job, line).await;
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

fn start(state: &State, new: NewTask) -> Result<Task> {
    let targets = new.target.into_iter().filter(|name| name != AUTO).collect();
    let options = Options {
        checks: new.checks,
        targets,
        policy: new.policy.unwrap_or(Policy::Reads),
        ..Options::default()
    };
    let task = Task::new(&state.home, not_blank(new.text)?, &state.folder(new.cwd)?, options)?;
    task::able(&state.home, &task, &task.task)?;
    task.detach(&state.home)
}
