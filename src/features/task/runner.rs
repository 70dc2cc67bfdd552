//! A task from its baseline to its landing. Each run starts from the user's files as they are
//! then, and skips the work that an earlier run finished.

use std::cell::RefCell;
use std::future::pending;
use std::time::Instant;

use super::attempts::{self, Run};
use super::log::Log;
use super::progress::{Event, Progress};
use super::race::race;
use super::record::{Outcome, Review, State, Step, Task, Verdict};
use super::review::review;
use super::worker::{self, Prompt, able};
use super::workspace::{Side, Watch, Workspace};
use super::{Context, branch, landing, plan, steps, verdict};
use crate::base::changes::{Activity, Changes, Conflicts, listed};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::text::one_line;
use crate::features::memory::Memory;
use crate::host::socket::CancelSocket;

/// Fails only when the task came to no verdict. It can then be resumed.
pub async fn run(home: &Home, task: &mut Task, progress: Progress) -> Result<()> {
    let mut agents = able(home, task, &task.task)?;
    if agents.len() < task.options.race {
        let message = format!(
            "a race of {} needs as many able agents, and there are {}",
            task.options.race,
            agents.len()
        );
        return Err(Error::new(Kind::NotFound, message, "see `tower router discover`"));
    }
    // The agent that has the conversation goes on with it.
    agents.sort_by_key(|own| {
        task.outcome.said.is_empty() && task.follows.is_none()
            || Some(own) != task.outcome.agent.as_ref()
    });
    let (_lock, (own, stopper)) = (task.lock(home)?, progress.detached());
    let mut context = Context::new(home, task, own.logged_to(Log::of(home, task)))?;
    context.may_mount &= !worker::has_pane(home, &context.config, &agents[..task.options.race]);

    let mut socket = CancelSocket::listen(home, &task.socket_name())?;
    let pass_on_a_stop = async {
        tokio::select! { () = progress.stopped() => {}, () = socket.cancelled() => {} }
        stopper.send_replace(true);
        pending().await
    };
    tokio::select! {
        outcome = to_the_end(&context, task, &agents) => outcome,
        () = pass_on_a_stop => Ok(()),
    }
}

impl<'a> Context<'a> {
    fn new(home: &'a Home, task: &Task, progress: Progress) -> Result<Self> {
        let config = Config::load(home)?;
        let support = crate::catalog::confine::support(home, &config, false);
        Ok(Self {
            home,
            may_mount: support.has_overlays,
            objects: task.objects(home),
            config,
            support,
            progress,
        })
    }
}

/// Keeps what an in-place turn had done when its process was killed. None of it is known to be the agent's.
pub fn recover_turn(home: &Home, task: &mut Task) -> Result<()> {
    let Some(watch) = Watch::left_in(&task.folder_in(home)) else { return Ok(()) };
    let context = Context::new(home, task, Progress::open(crate::client::Asks::Nobody).0)?;
    let harvest = watch.harvest(&context.objects, &Activity::default(), &task.changes(home)?);
    attempts::keep(&context, &harvest, &mut task.outcome)?;
    task.save(home).map(|()| watch.remove())
}

async fn to_the_end(context: &Context<'_>, task: &mut Task, agents: &[String]) -> Result<()> {
    let (home, started, earlier) = (context.home, Instant::now(), task.outcome.seconds);
    let _writer =
        task.options.in_place.then(|| landing::lock_checkout(home, &task.root)).transpose()?;
    let head = super::head::Head::of(&task.root);
    head.check_is_on(&task.head)?;
    recover_turn(home, task)?;
    (task.state, task.pid, task.head, task.untouched) =
        (State::Running, std::process::id(), head, false);
    task.save(home)?;
    context.progress.note(&format!("task {}", task.id));

    let outcome = work_and_land(context, task, agents).await;
    task.outcome.seconds = earlier + started.elapsed().as_secs_f64();
    if let Err(error) = &outcome {
        (task.state, task.outcome.verdict, task.outcome.cause) =
            (State::Interrupted, None, Some(error.clone()));
        Log::of(home, task).add(&error.message);
    } else {
        Log::of(home, task).add(&task.headline());
    }
    let saved = task.save(home);
    outcome.map_err(|error| match error.kind {
        Kind::Config if task.outcome.agent.is_none() => error,
        _ => Error {
            hint: format!("{}; `tower task resume {}` goes on", error.hint, task.id),
            ..error
        },
    })?;
    if let Err(error) =
        Memory::open(home, &task.root).and_then(|mut memory| memory.add(task.note()))
    {
        context.progress.note(&format!("its outcome is not in memory: {error}"));
    }
    saved
}

async fn work_and_land(context: &Context<'_>, task: &mut Task, agents: &[String]) -> Result<()> {
    let stored = task.changes(context.home)?;
    let mut workspace = Workspace::make(context, task, &stored)?;
    let changes = workspace.rebase(context, task, &stored)?;
    let baseline = verdict::baseline(context, task, &mut workspace).await?;
    for check in task.baseline.insert(baseline) {
        let result = if check.passed { "passes" } else { &check.ending };
        context.progress.note(&format!("before the change, `{}` {result}", check.command));
    }
    let changes = work(context, task, &mut workspace, changes, agents).await?;
    if task.options.in_place || task.outcome.files.is_empty() {
        task.state = if task.outcome.files.is_empty() { State::Kept } else { State::Applied };
        return Ok(());
    }

    let is_due =
        |task: &Task| task.options.apply && task.outcome.verdict.is_some_and(Verdict::is_applied);
    let _turn = match is_due(task) {
        true => Some(landing::wait_for_turn(context, &task.root).await?),
        false => None,
    };
    let mut edited = workspace.edited_meanwhile(context);
    task.untouched = edited.is_empty() && !workspace.may_leak(context);
    drop(workspace);
    if !edited.is_empty() {
        task.outcome
            .notes
            .push(format!("While it ran, these changed in your folder: {}.", listed(&edited)));
    }
    if !edited.is_empty() && is_due(task) && landing::check_may_apply(task).is_ok() {
        edited = judge_again(context, task, &changes).await?;
    }
    // Saved before the user's files are touched, so that the result cannot be lost in between.
    task.state = State::Kept;
    task.save(context.home)?;
    match is_due(task).then(|| landing::apply(context.home, task, Conflicts::Refuse)) {
        Some(Ok(_)) => {
            task.untouched = false;
            task.outcome.notes.extend((!edited.is_empty()).then(|| {
                format!("The checks have not run with your latest edits to {}.", listed(edited))
            }));
            return Ok(());
        }
        Some(Err(error)) => {
            task.outcome.notes.push(format!("{}: {}.", landing::NOT_APPLIED, error.message));
            task.outcome.cause = Some(error);
        }
        None => {}
    }
    branch::keep(context.home, task);
    Ok(())
}

/// Judges what would land on the user's files as they are now. Returns what has changed again since.
async fn judge_again(
    context: &Context<'_>,
    task: &mut Task,
    changes: &Changes,
) -> Result<Vec<std::path::PathBuf>> {
    context.progress.note("your files have changed meanwhile, so the checks run again on both");
    let mut workspace = Workspace::make(context, task, changes)?;
    // A conflict is for the landing to report.
    let Some(changes) =
        workspace.rebase(context, task, changes).ok().filter(|own| own.files().next().is_some())
    else {
        return Ok(Vec::new());
    };
    task.baseline = Some(verdict::baseline(context, task, &mut workspace).await?);
    let judgement = verdict::Judge {
        context,
        task,
        workspace: &mut workspace,
        changes: &changes,
        may_have_installed: false,
    }
    .judge()
    .await?;
    (task.outcome.verdict, task.outcome.checks) = (Some(judgement.verdict), judgement.checks);
    task.outcome.notes.push("The verdict is of the change together with those edits.".into());
    task.outcome.notes.extend(judgement.notes);
    Ok(workspace.edited_meanwhile(context))
}

async fn work(
    context: &Context<'_>,
    task: &mut Task,
    workspace: &mut Workspace,
    mut changes: Changes,
    agents: &[String],
) -> Result<Changes> {
    let (home, progress) = (context.home, &context.progress);
    if task.steps.is_none() {
        task.steps = Some(if task.wants_a_plan() {
            make_plan(context, task, workspace, &agents[0]).await?
        } else {
            Vec::new()
        });
    }
    task.save(home)?;
    if task.steps.iter().flatten().any(|step| !step.done) {
        steps::carry_out(context, task, workspace, &mut changes).await?;
    }
    if task.steps.iter().flatten().next().is_some() {
        task.outcome.attempts = task.outcome.attempts.max(1);
    }
    let whole =
        Step { id: "check".into(), task: "Work until the checks pass".into(), ..Step::default() };
    progress.send(Event::Steps(
        task.steps.iter().flatten().cloned().chain([whole]).collect(),
        vec!["check".into()],
    ));

    let is_race = task.options.race > 1 && task.outcome.attempts == 0 && task.replies.is_empty();
    if is_race {
        race(context, task, &agents[..task.options.race], &workspace.leftovers).await?;
        changes = task.changes(home)?;
    }
    let (fixed, so_far) = (task.clone(), RefCell::new(task.clone()));
    let save = |outcome: &Outcome| {
        so_far.borrow_mut().outcome = outcome.clone();
        so_far.borrow().save(home)
    };
    let mut run = Run::new(context, &fixed, workspace, task.outcome.clone(), changes, &save);
    let mut result = if is_race { Ok(()) } else { run.until_judged(agents).await };
    if result.is_ok() && task.options.review {
        result = have_reviewed(context, task, &mut run).await;
    }
    task.outcome = run.outcome;
    result.map(|()| run.changes)
}

/// Anything but a plain approval leaves the work for a person to look at.
async fn have_reviewed(context: &Context<'_>, task: &mut Task, run: &mut Run<'_>) -> Result<()> {
    for is_last in [false, true] {
        if run.outcome.verdict == Some(Verdict::Failed) {
            return Ok(());
        }
        let Some(given) =
            review(context, task, run.workspace, &run.changes, &mut run.outcome).await?
        else {
            break;
        };
        let (objects, said) = (!given.approves && given.cause.is_none(), given.said.clone());
        task.review = Some(given);
        if !objects || is_last || !run.answer(&said).await? {
            break;
        }
    }
    let note = task.review.as_ref().map(|Review { agent, said, cause, .. }| match cause {
        Some(cause) => format!(
            "The review was cut off, since {}. It began: {}",
            cause.message,
            one_line(said, 600)
        ),
        None => format!("{agent} reviewed it: {}", one_line(said, 600)),
    });
    run.outcome.notes.push(note.unwrap_or("No other agent gave a review.".into()));
    if !task.review.as_ref().is_some_and(|review| review.approves) {
        run.outcome.verdict = Some(Verdict::NeedsReview);
    }
    Ok(())
}

async fn make_plan(
    context: &Context<'_>,
    task: &mut Task,
    workspace: &mut Workspace,
    agent: &str,
) -> Result<Vec<Step>> {
    context.progress.note(&format!("{agent} plans the work"));
    let (stage, mut spent) =
        (workspace.stage(context, task, &Changes::default(), Side::Agent)?, Outcome::default());
    let report = worker::ask(
        context,
        task,
        &stage,
        Prompt::for_reading(agent, plan::prompt(&task.task)),
        &mut spent,
    )
    .await;
    spent.sessions.extend(report.session);
    task.outcome.add(&spent);
    context.progress.go_on()?;
    let unusable = |why: &&str| {
        context.progress.note(&format!("the plan is of no use, since {why}; it goes as one step"))
    };
    Ok(plan::read(&report.text).inspect_err(unusable).unwrap_or_default())
}
