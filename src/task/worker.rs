//! One conversation with agents in one worktree, through a core of its own.

use std::path::PathBuf;

use tokio::sync::oneshot;

use super::progress::{Event, Progress};
use super::record::{Outcome, Task};
use super::worktree::Worktree;
use crate::client::{self, Asks, Connection, Job, Print, Report};
use crate::config::Config;
use crate::error::Result;
use crate::home::Home;
use crate::policy::Permissions;
use crate::project::Project;
use crate::registry::Registry;
use crate::routing::{self, Request};
use crate::store::Store;

pub struct Worker<'a> {
    core: Connection,
    session: String,
    task: &'a Task,
    top: PathBuf,
    permissions: Permissions,
    progress: &'a Progress,
}

/// Also returns what its agents used. None of them is left when this returns.
pub async fn with_worker<T>(
    home: &Home,
    task: &Task,
    worktree: &Worktree,
    progress: &Progress,
    work: impl AsyncFnOnce(&mut Worker<'_>) -> Result<T>,
) -> (Result<T>, Outcome) {
    let (config, top, mut id) =
        (Config::load(home).unwrap_or_default(), worktree.git.folder.clone(), String::new());
    let registry = Registry::load(home, &config);
    let serve = async |mut core: Connection| {
        core.initialize().await?;
        id = core.new_session(&top.join(&task.folder)).await?;
        let mut worker = Worker {
            core,
            session: id.clone(),
            task,
            top,
            permissions: worktree.permissions(task),
            progress,
        };
        let result = work(&mut worker).await;
        worker.core.close(&worker.session).await;
        result
    };
    let (result, _) =
        client::with_core(home, crate::tools::services(home), config, registry, serve).await;
    progress.finish();
    let summary = Store::open(home)
        .and_then(|mut store| store.find(&task.root, &id))
        .map(|session| session.summary)
        .unwrap_or_default();
    (
        result,
        Outcome {
            tokens: summary.input_tokens + summary.output_tokens,
            cost: summary.cost,
            ..Outcome::default()
        },
    )
}

impl Worker<'_> {
    /// Edits inside the worktree and the checks are allowed, unless it `only_reads`.
    pub async fn ask(
        &mut self,
        target: Option<&str>,
        prompt: &str,
        only_reads: bool,
    ) -> Result<Report> {
        let (progress, permissions) = (self.progress, self.permissions.clone());
        let job = match only_reads {
            true => Job::new(permissions.for_reading(), prompt, Asks::Nobody),
            false => Job::new(permissions, prompt, progress.asks.clone()),
        };
        let job = Job { target: target.map(String::from), ..job };
        let show = |print| match print {
            Print::Status(text) => progress.status(&text),
            Print::Note(text) => progress.note(&text),
            _ => {}
        };
        let ask = |text, _| {
            let (allow, answer) = oneshot::channel();
            progress.send(Event::Question { text, allow });
            async { answer.await.unwrap_or(false) }
        };
        let stop = async {
            progress.stopped().await;
            client::cancelled()
        };
        progress.go_on()?;
        let cwd = self.top.join(&self.task.folder);
        let turn = async |line| client::run(&mut self.core, &self.session, &cwd, job, line).await;
        let mut report = client::oversee(turn, stop, show, ask).await;
        // Its words go into the task's record, and on to other agents.
        report.text = crate::secrets::hide(&report.text);
        progress.go_on().map(|()| report)
    }
}

/// The agents that can change files for this request, the best first.
pub fn able(home: &Home, task: &Task, text: &str) -> Result<Vec<String>> {
    let (config, project) = (Config::load(home)?, Project::load(&task.root.join(&task.folder))?);
    let registry = Registry::load(home, &config);
    let request =
        Request { must_change: true, ..Request::new(&registry, &config, &project, text, &[]) };
    if !task.options.targets.is_empty() {
        let name = |name: &String| {
            routing::choose(&Request { named: Some((name, "")), ..request })
                .map(|own| own.agent.name.clone())
        };
        return task.options.targets.iter().map(name).collect();
    }
    let first = routing::choose(&request)?.agent.name.clone();
    let others =
        routing::rank(&request).into_iter().filter(|own| own.able && own.agent.name != first);
    Ok([first.clone()].into_iter().chain(others.map(|own| own.agent.name.clone())).collect())
}
