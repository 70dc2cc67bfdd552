//! Bringing a task's changes into the user's files, and taking them out again.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use super::head::Head;
use super::record::{State, Task};
use super::{Context, workspace};
use crate::base::changes::{self, Changes, Conflicts, listed};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;

/// Starts the note on why a result that passed has stayed out of the files.
pub const NOT_APPLIED: &str = "Not applied";
const LOCK_POLL: Duration = Duration::from_millis(100);

/// One writer of a checkout at a time, across processes.
pub fn lock_checkout(home: &Home, root: &std::path::Path) -> Result<File> {
    let path = workspace::project_folder(home, root).join("writer.lock");
    let lock = files::open_private(&path).map_err(|cause| Error::file("write", &path, cause))?;
    let message = format!("another task is changing {}", root.display());
    files::lock_within(lock, Duration::from_secs(10))
        .ok_or_else(|| Error::new(Kind::Conflict, message, "wait for it: see `tower task list`"))
}

/// Held from the last look at the user's files to the landing. Without it, tasks that end together
/// would each be judged without the others' changes.
pub async fn wait_for_turn(context: &Context<'_>, root: &std::path::Path) -> Result<File> {
    let path = workspace::project_folder(context.home, root).join("landing.lock");
    let lock = files::open_private(&path).map_err(|cause| Error::file("write", &path, cause))?;
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        context.progress.status("waiting for another task's result to land");
        tokio::time::timeout(LOCK_POLL, context.progress.stopped()).await.ok();
        context.progress.go_on()?;
    }
    Ok(lock)
}

const MARKED: &str = "A merge has left conflict markers, which no check has seen, in";

fn refusal(task: &Task, why: &str) -> Error {
    Error::new(
        Kind::Conflict,
        format!("the task {} stays as it is: {why}", task.id),
        "see `tower task show`",
    )
}

pub fn check_has_folder(task: &Task) -> Result<()> {
    if !task.root.is_dir() {
        return Err(Error::new(
            Kind::NotFound,
            format!("the task's folder {} has gone", task.root.display()),
            "move it back, or use `tower task diff`",
        ));
    }
    Ok(())
}

pub fn check_may_apply(task: &Task) -> Result<()> {
    check_has_folder(task)?;
    let head = Head::of(&task.root);
    head.check_is_at_rest().and_then(|()| head.check_is_on(&task.head))
}

/// Returns the files that got conflict markers.
pub fn apply(home: &Home, task: &mut Task, conflicts: Conflicts) -> Result<Vec<PathBuf>> {
    let changes = task.changes(home)?;
    if task.is_in_the_files() {
        return Err(refusal(task, "it is applied already"));
    } else if changes.is_empty() {
        return Err(refusal(task, "it changed nothing"));
    }
    check_may_apply(task)?;
    carry_out(home, task, &changes, State::Applied, conflicts)
}

pub struct Undone {
    /// They may be the user's work, so they are as they were.
    pub left: Vec<PathBuf>,
    pub marked: Vec<PathBuf>,
    /// The files did not have its changes, as after `git stash`. If those come back, it can be undone again.
    pub was_absent: bool,
}

pub fn undo(home: &Home, task: &mut Task, takes_all: bool, conflicts: Conflicts) -> Result<Undone> {
    let takes_the_rest =
        takes_all && task.state == State::Undone && !task.outcome.uncertain.is_empty();
    let done = task.journal(home).last()?.filter(|own| !own.is_undo).map(|own| own.changes);
    let is_there = |changes: &Changes| !is_absent(home, task, changes);
    let has_come_back = || task.state == State::Undone && done.as_ref().is_some_and(is_there);
    if !task.is_in_the_files() && !takes_the_rest && !has_come_back() {
        let error = refusal(task, "it is not applied");
        let earlier = task
            .follows
            .as_ref()
            .map(|id| format!("`tower task undo {id}` takes back the task before it"));
        return Err(Error { hint: earlier.unwrap_or(error.hint), ..error });
    }
    check_has_folder(task)?;
    // `git switch -c` takes uncommitted changes along to the new branch.
    let head = Head::of(&task.root);
    if head.commit.is_none()
        || (&head.commit, &head.operation) != (&task.head.commit, &task.head.operation)
    {
        head.check_is_at_rest()?;
        head.check_is_on(&task.head)
            .map_err(|error| Error { hint: "switch back, then try again".into(), ..error })?;
    }
    let done = done.map_or_else(|| task.changes(home), Ok)?;
    if is_absent(home, task, &done) {
        task.state = State::Undone;
        return Ok(Undone { left: Vec::new(), marked: Vec::new(), was_absent: true });
    }
    let uncertain: Vec<_> = task.outcome.uncertain.iter().map(|own| own.0.clone()).collect();
    let is_taken = |path: &std::path::Path| {
        if uncertain.iter().any(|own| own == path) { takes_all } else { !takes_the_rest }
    };
    let marked = carry_out(
        home,
        task,
        &done.reversed().filtered(|path, _| is_taken(path)),
        State::Undone,
        conflicts,
    )?;
    Ok(Undone { left: if takes_all { Vec::new() } else { uncertain }, marked, was_absent: false })
}

fn is_absent(home: &Home, task: &Task, done: &Changes) -> bool {
    let plan = changes::plan(&task.root, &done.reversed(), &task.objects(home), Conflicts::Refuse);
    done.files().next().is_some()
        && plan.is_ok_and(|plan| plan.conflicts.is_empty() && plan.changes.files().next().is_none())
}

fn carry_out(
    home: &Home,
    task: &mut Task,
    changes: &Changes,
    then: State,
    conflicts: Conflicts,
) -> Result<Vec<PathBuf>> {
    let (_lock, objects) = (lock_checkout(home, &task.root)?, task.objects(home));
    let plan = changes::plan(&task.root, changes, &objects, conflicts)?;
    if !plan.conflicts.is_empty() {
        let can_mark = changes::can_mark(&task.root, changes, &objects)?;
        let hint = match can_mark {
            true => format!(
                "`tower task {} {} --merge` puts both versions into the files, between conflict markers",
                if then == State::Undone { "undo" } else { "apply" },
                task.id
            ),
            false => {
                format!("move yours aside and try again, or see `tower task diff {}`", task.id)
            }
        };
        let message = format!(
            "your own files are in the way, so nothing was changed: {}",
            listed(&plan.conflicts)
        );
        let error = Error::new(Kind::Conflict, message, hint);
        return Err(if can_mark { error.with_code("can_merge") } else { error });
    }
    // Until this is cleared, the journal says which state the task is in.
    task.is_landing = true;
    task.save(home)?;
    let outcome =
        task.journal(home).carry_out(&task.root, plan.changes, then == State::Undone, &objects);
    if outcome.is_ok() {
        (task.state, task.is_landing) = (then, false);
        // What kept it out of the files holds no longer.
        if let Some(at) = task.outcome.notes.iter().position(|note| note.starts_with(NOT_APPLIED)) {
            task.outcome.notes.remove(at);
            task.outcome.cause = None;
        }
        task.outcome.notes.retain(|note| !note.starts_with(MARKED));
        task.outcome.notes.extend(
            (!plan.marked.is_empty()).then(|| format!("{MARKED} {}.", listed(&plan.marked))),
        );
        task.save(home).unwrap_or_else(|error| tracing::warn!("{error}"));
    }
    outcome.map(|()| plan.marked)
}
