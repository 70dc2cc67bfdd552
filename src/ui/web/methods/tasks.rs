//! Tasks: starting them, their changes, and all that `tower task` does with one.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Id, Latest, not_blank};
use crate::base::changes::Conflicts;
use crate::base::config::AUTO;
use crate::base::error::Result;
use crate::base::permissions::Policy;
use crate::features::task::{self, Log, Options, Task};
use crate::store::TaskFilter;
use crate::ui::transcript::content::Change;
use crate::ui::web::State;
use crate::ui::web::rpc::Module;

const DIFF_LIMIT: usize = 1 << 20;
const LOG_LINES: usize = 200;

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
struct Diff {
    id: String,
    attempt: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Land {
    id: String,
    #[serde(default)]
    merge: bool,
    #[serde(default)]
    all: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    id: String,
    text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Commit {
    id: String,
    branch: Option<String>,
    message: Option<String>,
}

pub fn register(module: &mut Module) {
    module.add("tasks.list", |state, Latest { limit }| {
        Task::list(&state.home, TaskFilter::ALL, limit.try_into().unwrap_or(u32::MAX))
    });
    module.add("tasks.get", |state, Id { id }| find(state, &id));
    module.add("tasks.diff", diff);
    module.add("tasks.log", |state, Id { id }| {
        let mut lines = Log::of(&state.home, &find(state, &id)?).lines();
        Ok(lines.split_off(lines.len().saturating_sub(LOG_LINES)))
    });
    module.add("tasks.start", start);
    module.add("tasks.cancel", |state, Id { id }| {
        find(state, &id)?.cancel(&state.home).and_then(|_| find(state, &id))
    });
    module.add("tasks.resume", |state, Id { id }| {
        find(state, &id)?.if_interrupted()?.detach(&state.home)
    });
    module.add("tasks.reply", |state, Reply { id, text }| {
        find(state, &id)?.reply(&state.home, not_blank(text)?)?.detach(&state.home)
    });
    module.add("tasks.apply", |state, Land { id, merge, .. }| {
        let (task, marked) = find(state, &id)?.apply(&state.home, conflicts(merge))?;
        Ok(landed(&task, &marked, &[]))
    });
    module.add("tasks.undo", |state, Land { id, merge, all }| {
        let (task, undone) = find(state, &id)?.undo(&state.home, all, conflicts(merge))?;
        Ok(landed(&task, &undone.marked, &undone.left))
    });
    module.add("tasks.commit", |state, Commit { id, branch, message }| {
        let (task, left) = find(state, &id)?.commit(&state.home, branch.as_deref(), message)?;
        Ok(landed(&task, &[], &left))
    });
}

fn find(state: &State, id: &str) -> Result<Task> {
    Task::find(&state.home, Some(id), &state.cwd)
}

fn conflicts(merge: bool) -> Conflicts {
    if merge { Conflicts::Mark } else { Conflicts::Refuse }
}

/// The task, with the files that have got conflict markers and those that were left out.
fn landed(task: &Task, marked: &[PathBuf], left: &[PathBuf]) -> Value {
    let names = |paths: &[PathBuf]| paths.iter().map(|path| path.to_string_lossy()).collect();
    let mut document = json!(task);
    (document["marked"], document["left"]) = (names(marked), names(left));
    document
}

fn diff(state: &State, Diff { id, attempt }: Diff) -> Result<Value> {
    let patch = find(state, &id)?.patch(&state.home, attempt)?;
    let patch = String::from_utf8_lossy(&patch);
    let mut changes = Change::in_patch(&patch);
    // Each file keeps its name and its share, so that no hunk is shown under another's name.
    if patch.len() > DIFF_LIMIT {
        let share = (DIFF_LIMIT / changes.len().max(1)).max(2 << 10);
        changes
            .iter_mut()
            .for_each(|file| file.hunks = crate::base::clip::clip(&file.hunks, share));
    }
    Ok(json!({"diff": crate::base::clip::clip(&patch, DIFF_LIMIT), "changes": changes}))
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
