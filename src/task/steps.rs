//! Carrying out a plan: independent steps at once, each in a worktree of its own.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::attempts::briefing;
use super::checkout::Checkout;
use super::progress::{Event, Progress};
use super::record::{Outcome, Step, Task};
use super::worker::{able, with_worker};
use super::worktree::Worktree;
use crate::error::{Error, Kind, Result};
use crate::home::Home;

const AT_ONCE: usize = 3;

/// Each step is merged into the task's tree, and saved, as it ends.
pub async fn carry_out(
    home: &Home,
    checkout: &Checkout,
    task: &mut Task,
    progress: &Progress,
) -> Result<()> {
    let (fixed, mut running, mut ids, mut failure) =
        (task.clone(), FuturesUnordered::new(), Vec::new(), None);
    let mut ended = Vec::new();
    loop {
        let steps = task.steps.clone().unwrap_or_default();
        let is_done = |id: &String| steps.iter().any(|step| step.id == *id && step.done);
        for (at, step) in steps.iter().enumerate() {
            if failure.is_none()
                && ids.len() < AT_ONCE
                && !step.done
                && !ids.contains(&step.id)
                && step.after.iter().all(is_done)
            {
                ids.push(step.id.clone());
                let (from, step, task) = (task.outcome.tree.clone(), step.clone(), &fixed);
                running.push(async move {
                    let request = format!("This is one step of the request \"{}\". Others do the rest. Do only this:\n\n{}", task.task, step.task);
                    (at, work(home, checkout, task, &step, &from, &request, progress).await, from)
                });
            }
        }
        progress.send(Event::Steps(steps.clone(), ids.clone()));
        let next = if ended.is_empty() { running.next().await } else { ended.pop() };
        let Some((at, worked, from)) = next else { return failure.map_or(Ok(()), Err) };
        ids.retain(|id| *id != steps[at].id);
        let merged = async {
            let worked: Outcome = worked?;
            task.outcome.add(&worked);
            let (mut tree, conflicts) =
                checkout.git.merge(&from, &task.outcome.tree, &worked.tree)?;
            if !conflicts.is_empty() {
                let request = format!(
                    "Two steps of the request \"{}\" changed the same lines. Resolve the conflicts in {}, keeping what both meant.",
                    task.task,
                    conflicts.join(", ")
                );
                let resolved = {
                    // The other steps go on meanwhile, and are merged afterwards.
                    let mut resolving = std::pin::pin!(work(
                        home, checkout, &fixed, &steps[at], &tree, &request, progress
                    ));
                    loop {
                        tokio::select! {
                            resolved = &mut resolving => break resolved?,
                            Some(other) = running.next() => ended.push(other),
                        }
                    }
                };
                let is_marked = |path: &&String| {
                    checkout
                        .git
                        .file(&resolved.tree, path)
                        .split(|byte| *byte == b'\n')
                        .any(|row| row.starts_with(b"<<<<<<< "))
                };
                if let Some(path) = conflicts.iter().find(is_marked) {
                    return Err(Error::new(
                        Kind::NotVerified,
                        format!("the step {} conflicts with another in {path}", steps[at].id),
                        "resume the task to do that step again",
                    ));
                }
                task.outcome.add(&resolved);
                tree = resolved.tree;
            }
            if let Some(step) = task.steps.as_mut().and_then(|steps| steps.get_mut(at)) {
                (step.done, step.agent) = (true, worked.agent.clone());
            }
            (task.outcome.tree, task.outcome.agent) = (tree, worked.agent);
            super::runner::checkpoint(home, checkout, task)
        };
        failure = failure.or(merged.await.err());
    }
}

async fn work(
    home: &Home,
    checkout: &Checkout,
    task: &Task,
    step: &Step,
    from: &str,
    request: &str,
    progress: &Progress,
) -> Result<Outcome> {
    let (progress, agents) =
        (progress.for_part(&format!("step {}", step.id)), able(home, task, &step.task)?);
    let worktree = Worktree::make(checkout, task, from)?;
    let (agent, spent) = with_worker(home, task, &worktree, &progress, async |worker| {
        let mut last = None;
        for agent in &agents {
            progress.note(&format!("{agent} starts on: {}", step.task));
            match worker.ask(Some(agent), &briefing(task, request), false).await?.error {
                Some(error) if !matches!(error.kind, Kind::PermissionDenied | Kind::EmptyTurn) => {
                    progress.note(&last.insert(error).message)
                }
                _ => return Ok(Some(agent.clone())),
            }
        }
        last.map_or(Ok(None), Err)
    })
    .await;
    let agent = agent?;
    progress.note("done");
    Ok(Outcome { agent, tree: worktree.work(task)?, ..spent })
}
