//! Carrying out a plan: independent steps at once, each in a copy of its own.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Context;
use super::attempts::{self, Run};
use super::progress::Event;
use super::record::{Outcome, Step, Task};
use super::worker::able;
use super::workspace::{Harvest, Leftovers, Workspace};
use crate::base::changes::{Changes, listed};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;

const AT_ONCE: usize = 3;
const MARKED_SIZE: usize = 8 << 20;

/// Each step is merged into `changes`, and saved, as it ends.
pub async fn carry_out(
    context: &Context<'_>,
    task: &mut Task,
    workspace: &mut Workspace,
    changes: &mut Changes,
) -> Result<()> {
    let (fixed, leftovers) = (task.clone(), workspace.leftovers.clone());
    let (mut running, mut ids, mut failure, mut ended) =
        (FuturesUnordered::new(), Vec::new(), None, Vec::new());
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
                let (from, step, task, leftovers) =
                    (changes.clone(), step.clone(), &fixed, &leftovers);
                running.push(async move {
                    let request = format!("This is one step of the request \"{}\". Others do the rest. Do only this:\n\n{}", task.as_typed(&task.task), step.task);
                    let replies = task.replies.iter().map(|reply| format!("\n\nThe user adds: {}", task.as_typed(reply)));
                    let request = request + &replies.collect::<String>();
                    (at, work(context, task, leftovers, &step, &from, &request).await)
                });
            }
        }
        context.progress.send(Event::Steps(steps.clone(), ids.clone()));
        let next = if ended.is_empty() { running.next().await } else { ended.pop() };
        let Some((at, worked)) = next else { return failure.map_or(Ok(()), Err) };
        ids.retain(|id| *id != steps[at].id);
        let merged = async {
            let (worked, own): (Outcome, Changes) = worked?;
            task.outcome.add(&worked);
            let conflict = |paths: String| {
                let message =
                    format!("the step {} conflicts with another in {paths}", steps[at].id);
                Error::new(Kind::NotVerified, message, "resume the task to do that step again")
            };
            let plan = workspace.merge(context, &fixed, changes, &own)?;
            let mut both = changes.followed_by(&plan.changes);
            if !plan.conflicts.is_empty() {
                return Err(conflict(listed(&plan.conflicts)));
            } else if !plan.marked.is_empty() {
                let request = format!(
                    "Two steps of the request \"{}\" changed the same lines. Resolve the conflicts in {}, keeping what both meant.",
                    task.task,
                    listed(&plan.marked)
                );
                let (spent, resolution) = {
                    // The other steps go on meanwhile, and are merged afterwards.
                    let mut resolving = std::pin::pin!(work(
                        context, &fixed, &leftovers, &steps[at], &both, &request
                    ));
                    loop {
                        tokio::select! {
                            resolved = &mut resolving => break resolved?,
                            Some(other) = running.next() => ended.push(other),
                        }
                    }
                };
                task.outcome.add(&spent);
                both = both.followed_by(&resolution);
                let text = |path| {
                    context
                        .objects
                        .text_of(both.get(path).and_then(|own| own.after.as_ref()), MARKED_SIZE)
                };
                if let Some(path) = plan
                    .marked
                    .iter()
                    .find(|path| text(path).lines().any(|row| row.starts_with("<<<<<<< ")))
                {
                    return Err(conflict(listed([path])));
                }
            }
            if let Some(step) = task.steps.as_mut().and_then(|steps| steps.get_mut(at)) {
                (step.done, step.agent) = (true, worked.agent.clone());
            }
            let undelivered = task
                .outcome
                .undelivered
                .iter()
                .chain(&worked.undelivered)
                .map(Into::into)
                .collect();
            let harvest = Harvest { changes: both, undelivered, ..Harvest::default() };
            attempts::keep(context, &harvest, &mut task.outcome)?;
            (task.outcome.agent, task.outcome.said, *changes) =
                (worked.agent.clone(), worked.said.clone(), harvest.changes);
            task.save(context.home)
        };
        failure = failure.or(merged.await.err());
    }
}

/// Returns what it has changed beyond `from`.
async fn work(
    context: &Context<'_>,
    task: &Task,
    leftovers: &Leftovers,
    step: &Step,
    from: &Changes,
    request: &str,
) -> Result<(Outcome, Changes)> {
    let context = context.with(context.progress.for_part(&format!("step {}", step.id)));
    let mut workspace = Workspace::make(&context, task, from)?;
    workspace.leftovers = leftovers.clone();
    let from = workspace.rebase(&context, task, from)?;
    let (mut run, mut last) = (
        Run::new(&context, task, &mut workspace, Outcome::default(), from.clone(), &|_| Ok(())),
        None,
    );
    for agent in able(context.home, task, &step.task)? {
        context.progress.note(&format!("{agent} starts on: {}", step.task));
        let earlier = run.changes.clone();
        let report = run.turn(&agent, request, None).await?;
        last = attempts::shortfall(&report);
        let is_idle = last.is_none() && run.changes == earlier;
        if let Some(question) = attempts::closing_question(&report).filter(|_| is_idle) {
            let message =
                format!("{agent} asks, in the step {}: {}", step.id, one_line(&question, 600));
            return Err(Error::new(
                Kind::NotVerified,
                message,
                "answer with `tower task reply TEXT`",
            ));
        }
        context.progress.note(last.as_ref().map_or("done", |error| &error.message));
        if last.is_none() {
            break;
        }
    }
    last.map_or_else(|| Ok((run.outcome, from.reversed().followed_by(&run.changes))), Err)
}
