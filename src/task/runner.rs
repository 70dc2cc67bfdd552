//! A task from its baseline to its verdict. Each stage is skipped if an earlier run finished it.

use std::cell::RefCell;
use std::time::Instant;

use super::attempts::Run;
use super::checkout::Checkout;
use super::progress::{Event, Progress};
use super::race::race;
use super::record::{Outcome, State, Step, Task, Verdict};
use super::review::review;
use super::worker::{able, with_worker};
use super::worktree::{self, Worktree};
use super::{checks, plan, steps};
use crate::error::{Error, Kind, Result};
use crate::home::Home;
use crate::memory::Memory;
use crate::store::Store;

/// Fails only when the task came to no verdict. It can then be resumed.
pub async fn run(home: &Home, task: &mut Task, progress: Progress) -> Result<()> {
    let agents = able(home, task, &task.task)?;
    if agents.len() < task.options.race {
        return Err(Error::new(
            Kind::NotFound,
            format!(
                "a race of {} needs as many able agents, and there are {}",
                task.options.race,
                agents.len()
            ),
            "see `tower router discover`",
        ));
    }
    let (_lock, checkout, started) = (task.lock(home)?, Checkout::of(home, task)?, Instant::now());
    let writer = task.options.in_place.then(|| checkout.lock()).transpose()?;
    remove_worktrees(&checkout);
    if task.base.is_empty() {
        task.base = checkout.picture()?;
        task.outcome.tree = checkout.git.tree_of(&task.base)?;
    }
    (task.state, task.pid) = (State::Running, std::process::id());
    checkpoint(home, &checkout, task)?;
    progress.note(&format!("task {}", task.id));

    let earlier = task.outcome.seconds;
    let worked = work(home, &checkout, task, &agents, &progress).await;
    task.outcome.seconds = earlier + started.elapsed().as_secs_f64();
    if task.options.in_place && worked.is_err() {
        task.outcome.tree = Worktree::make(&checkout, task, "")?.work(task)?;
    }
    drop(writer);
    task.state = if worked.is_ok() { State::Kept } else { State::Interrupted };
    // Saved before the user's files are touched, so that the result cannot be lost in between.
    checkpoint(home, &checkout, task)?;
    worked.map_err(|error| Error {
        hint: format!("{}; `tower task resume {}` goes on", error.hint, task.id),
        ..error
    })?;
    land(&checkout, task)?;
    task.save(home)?;
    if let Err(error) =
        Memory::open(home, &task.root).and_then(|mut memory| memory.add(task.note()))
    {
        progress.note(&format!("its outcome is not in memory: {error}"));
    }
    Ok(())
}

pub fn checkpoint(home: &Home, checkout: &Checkout, task: &Task) -> Result<()> {
    checkout.keep(task, &format!("refs/tower/{}", task.id))?;
    task.save(home)
}

async fn work(
    home: &Home,
    checkout: &Checkout,
    task: &mut Task,
    agents: &[String],
    progress: &Progress,
) -> Result<()> {
    let worktree = Worktree::make(checkout, task, &task.outcome.tree)?;
    if task.baseline.is_none() {
        let baseline = checks::run(home, task, &worktree, progress).await?;
        baseline.iter().for_each(|check| {
            progress.note(&format!(
                "before the change, `{}` {}",
                check.command,
                if check.passed { "passes" } else { &check.ending }
            ))
        });
        let left = worktree.git.changes(&task.base, &worktree.work(task)?)?;
        let added = left.iter().filter(|change| change.status == 'A');
        (task.litter, task.baseline) =
            (added.map(|change| change.path.clone()).collect(), Some(baseline));
        if left.len() > task.litter.len() {
            worktree.reset(task, &task.outcome.tree)?;
        }
        task.save(home)?;
    }
    if task.steps.is_none() {
        task.steps = Some(if task.wants_a_plan() {
            make_plan(home, task, &worktree, &agents[0], progress).await?
        } else {
            Vec::new()
        });
        task.save(home)?;
    }
    if task.steps.iter().flatten().next().is_some() {
        steps::carry_out(home, checkout, task, progress).await?;
        task.outcome.attempts = task.outcome.attempts.max(1);
        worktree.reset(task, &task.outcome.tree)?;
    }
    let whole =
        Step { id: "check".into(), task: "Work until the checks pass".into(), ..Step::default() };
    progress.send(Event::Steps(
        task.steps.iter().flatten().cloned().chain([whole]).collect(),
        vec!["check".into()],
    ));

    if task.options.race > 1 && task.outcome.attempts == 0 {
        race(home, checkout, task, &agents[..task.options.race], progress).await?;
    } else {
        let so_far = RefCell::new(task.clone());
        let save = |outcome: &Outcome| {
            so_far.borrow_mut().outcome = outcome.clone();
            checkpoint(home, checkout, &so_far.borrow())
                .unwrap_or_else(|error| tracing::warn!("{error}"));
        };
        let (mut outcome, result) =
            Run { home, task, worktree: &worktree, progress, agents, save: &save }
                .until_judged(task.outcome.clone())
                .await;
        if result.is_err() {
            // What the agent had done is kept for the next run.
            outcome.tree = worktree.work(task)?;
        }
        task.outcome = outcome;
        result?;
    }
    if task.options.review && task.outcome.verdict != Some(Verdict::Failed) {
        worktree.reset(task, &task.outcome.tree)?;
        review(home, task, &worktree, progress).await?;
    }
    Ok(())
}

async fn make_plan(
    home: &Home,
    task: &mut Task,
    worktree: &Worktree,
    agent: &str,
    progress: &Progress,
) -> Result<Vec<Step>> {
    progress.note(&format!("{agent} plans the work"));
    let (report, spent) = with_worker(home, task, worktree, progress, async |worker| {
        worker.ask(Some(agent), &plan::prompt(&task.task), true).await
    })
    .await;
    task.outcome.add(&spent);
    worktree.reset(task, &task.outcome.tree)?;
    Ok(plan::read(&report?.text)
        .inspect_err(|why| {
            progress.note(&format!("the plan is of no use, since {why}; it goes as one step"))
        })
        .unwrap_or_default())
}

fn land(checkout: &Checkout, task: &mut Task) -> Result<()> {
    if task.outcome.files.is_empty() {
        return Ok(());
    } else if task.options.in_place {
        task.state = State::Applied;
        return Ok(());
    }
    if task.outcome.verdict == Some(Verdict::Verified) && task.options.apply {
        match checkout.apply(task, false) {
            Ok(has_moved) => {
                task.outcome.notes.extend(has_moved.then(|| "You edited files meanwhile. They are kept, and the checks ran without them.".into()));
                return Ok(());
            }
            Err(error) => task.outcome.notes.push(format!("Not applied: {}.", error.message)),
        }
    }
    task.branch = Some(format!("tower/{}", task.id));
    checkout.keep(task, &format!("refs/heads/tower/{}", task.id))
}

/// Those that a killed run left.
fn remove_worktrees(checkout: &Checkout) {
    let entries = checkout.scratch.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"tree-"))
    {
        worktree::remove(&checkout.git, &entry.path());
    }
}

/// Forgets the task, with its branch and whatever else it has left.
pub fn clean(home: &Home, task: &Task) -> Result<()> {
    let (_lock, checkout) = (task.lock(home)?, Checkout::of(home, task)?);
    remove_worktrees(&checkout);
    // A branch that the user has gone on with, or has checked out, is theirs.
    let is_untouched = |branch: &&String| {
        checkout
            .git
            .run(&["rev-parse", &format!("{branch}^")])
            .is_ok_and(|parent| parent == task.base)
    };
    task.branch
        .iter()
        .filter(is_untouched)
        .for_each(|branch| drop(checkout.git.run(&["branch", "-D", branch])));
    checkout.git.run(&["update-ref", "-d", &format!("refs/tower/{}", task.id)]).ok();
    std::fs::remove_dir_all(&checkout.scratch)
        .map_err(|cause| Error::file("remove", &checkout.scratch, cause))?;
    Store::open(home)?.delete_task(&task.id)
}
