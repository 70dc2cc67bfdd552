//! A task as it is stored and reported.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::checks::{self, Check};
use super::head::Head;
use super::log::Log;
use super::released;
use crate::base::changes::{AnyPath, Changes, Digest, Journal, Objects};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::base::permissions::{Pattern, Policy};
use crate::base::repository;
use crate::process::sandbox::Level;
use crate::store::{Store, TaskFilter};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub checks: Vec<String>,
    /// Nobody named them, so the checks of other packages that the agent changes run too.
    pub checks_by_convention: bool,
    pub targets: Vec<String>,
    pub model: Option<String>,
    pub race: usize,
    pub attempts: u32,
    /// `None` leaves it to the wording.
    pub plan: Option<bool>,
    pub review: bool,
    pub in_place: bool,
    pub apply: bool,
    pub policy: Policy,
    pub allow: Vec<Pattern>,
    pub add_dirs: Vec<PathBuf>,
    pub trust: bool,
    pub check_timeout: Duration,
    /// No notes go along with its prompts.
    pub no_memory: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            checks: Vec::new(),
            checks_by_convention: false,
            targets: Vec::new(),
            model: None,
            race: 1,
            attempts: 3,
            plan: None,
            review: false,
            in_place: false,
            apply: true,
            policy: Policy::Reads,
            allow: Vec::new(),
            add_dirs: Vec::new(),
            trust: false,
            check_timeout: Duration::from_secs(900),
            no_memory: false,
        }
    }
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Verified,
    Passing,
    NeedsReview,
    Unverified,
    #[default]
    Failed,
}

impl Verdict {
    pub fn is_applied(self) -> bool {
        self <= Self::Passing
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Running,
    /// It was cancelled, or its process ended, before a verdict.
    Interrupted,
    /// It has a verdict, and its changes are not in the user's tree.
    Kept,
    Applied,
    Undone,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub id: String,
    pub task: String,
    pub after: Vec<String>,
    pub agent: Option<String>,
    /// Its changes are among the task's.
    pub done: bool,
}

/// The work as it stood after an agent's turn, and how it was judged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// `None` until there is one, and for a racer that was cancelled.
    pub verdict: Option<Verdict>,
    pub agent: Option<String>,
    pub said: String,
    /// What ended the agent's turn, if it did not end well.
    pub cause: Option<Error>,
    /// All of the work so far, among the task's objects.
    pub changes: Option<Digest>,
    pub patch: Option<Digest>,
    pub files: Vec<String>,
    pub lines: u64,
    /// What the agent left that is not among the changes.
    pub undelivered: Vec<String>,
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
}

/// What one worker came to. It stands for its latest attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    #[serde(flatten)]
    pub latest: Attempt,
    pub attempts: u32,
    pub history: Vec<Attempt>,
    /// What the agent has asked, and what the user has said that no agent has acted on yet.
    pub question: Option<String>,
    pub reply: Option<String>,
    /// An agent was cut off after it had changed files, and none has finished since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_half_done: bool,
    /// In place: the changed files that may be the user's work.
    pub uncertain: Vec<AnyPath>,
    /// The last is the one that goes on.
    pub sessions: Vec<String>,
    pub sandbox: Option<Level>,
    pub seconds: f64,
    pub tokens: u64,
    pub cost: BTreeMap<String, f64>,
}

impl std::ops::Deref for Outcome {
    type Target = Attempt;

    fn deref(&self) -> &Attempt {
        &self.latest
    }
}

impl std::ops::DerefMut for Outcome {
    fn deref_mut(&mut self) -> &mut Attempt {
        &mut self.latest
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub agent: String,
    pub approves: bool,
    /// What ended the reviewer's turn before it had finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Error>,
    pub said: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub task: String,
    /// The user's latest words, with the keys that the store does not get.
    #[serde(skip)]
    pub unhidden: Option<String>,
    pub replies: Vec<String>,
    /// The applied task whose conversation it goes on with.
    pub follows: Option<String>,
    /// The session in which `/run` started it.
    pub thread: Option<String>,
    pub state: State,
    /// What it is doing or waiting for, while it runs.
    #[serde(skip_deserializing)]
    pub doing: Option<String>,
    pub created: String,
    pub pid: u32,
    /// The top of the checkout; and below it, where the user was and where the checks run.
    pub root: PathBuf,
    pub folder: PathBuf,
    pub check_folder: PathBuf,
    pub options: Options,
    pub head: Head,
    pub baseline: Option<Vec<Check>>,
    /// `None` until it has been planned.
    pub steps: Option<Vec<Step>>,
    pub racers: Vec<Outcome>,
    /// Each reply gets the full number of attempts again.
    pub attempts_before: u32,
    pub review: Option<Review>,
    pub branch: Option<String>,
    pub branch_commit: Option<String>,
    /// From `tower task commit`, with the branch that it has made for that, if any.
    pub commit: Option<String>,
    pub commit_branch: Option<String>,
    /// The user's files were compared with what they had been, and were the same.
    pub untouched: bool,
    pub is_landing: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
    #[serde(flatten)]
    pub released: Released,
}

/// What only the tasks of a tower up to e9232b1 have.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Released {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    litter: Option<Vec<String>>,
}

impl Task {
    /// Changes nothing.
    pub fn new(home: &Home, text: String, cwd: &Path, mut options: Options) -> Result<Self> {
        let root = repository::root(cwd);
        if !options.in_place && !repository::is_repository(&root) {
            let message = format!("{} is not in a git repository", cwd.display());
            return Err(Error::usage(
                message,
                "run `git init` there, or use `tower run --in-place`",
            ));
        } else if home.tasks().starts_with(&root) && options.in_place {
            return Err(Error::usage(
                "the tower's own files are inside this folder",
                "run it in the project's folder",
            ));
        }
        options.race = options.race.max(options.targets.len());
        if options.in_place && (options.race > 1 || options.plan == Some(true)) {
            return Err(Error::usage(
                "a race or a plan needs copies of the project",
                "leave out --in-place",
            ));
        } else if options.race > 1 && options.model.is_some() {
            return Err(Error::usage(
                "a model belongs to one agent, and a race has several",
                "leave out --model",
            ));
        }
        let found = checks::find(&root, cwd, &options.checks)?;
        if found.checks.iter().any(|check| check.trim().is_empty()) {
            return Err(Error::usage(
                "a check is blank, and would pass whatever was done",
                "give a command in --check, or in `checks` of .tower.toml",
            ));
        }
        options.checks = found.checks;
        options.checks_by_convention |= found.by_convention;
        let below = |folder: &Path| folder.strip_prefix(&root).unwrap_or(Path::new("")).to_owned();
        Ok(Self {
            id: uuid::Uuid::new_v4().simple().to_string()[..8].into(),
            task: crate::base::secrets::hide(&text),
            unhidden: Some(text),
            created: format!("{:.0}", jiff::Timestamp::now()),
            folder: below(cwd),
            check_folder: below(&found.folder),
            head: Head::of(&root),
            root,
            options,
            ..Self::default()
        })
    }

    /// The latest first.
    pub fn list(home: &Home, filter: TaskFilter<'_>, limit: u32) -> Result<Vec<Self>> {
        let records = Store::open(home)?.tasks(filter, limit)?;
        let mut tasks: Vec<Self> =
            records.iter().filter_map(|record| serde_json::from_str(record).ok()).collect();
        for task in tasks.iter_mut().filter(|task| task.state == State::Running || task.is_landing)
        {
            if files::is_locked(&task.lock_file(home)) {
                task.doing = Log::of(home, task).doing(home, task);
            } else {
                task.state =
                    if task.state == State::Running { State::Interrupted } else { task.state };
                task.settle(home).unwrap_or_else(|error| tracing::warn!("{error}"));
            }
        }
        Ok(tasks)
    }

    /// After an apply or an undo whose process may have been killed.
    pub(super) fn settle(&mut self, home: &Home) -> Result<()> {
        if self.is_landing {
            let last = self.journal(home).last()?;
            self.state = last
                .map_or(self.state, |own| if own.is_undo { State::Undone } else { State::Applied });
            self.is_landing = false;
        }
        Ok(())
    }

    /// Those of the project that `cwd` is in. A repository inside a task's folder is another project.
    pub fn list_at(home: &Home, cwd: &Path, limit: u32) -> Result<Vec<Self>> {
        let mut roots: Vec<_> = cwd.ancestors().collect();
        let repository = roots.iter().position(|folder| repository::is_repository(folder));
        roots.truncate(repository.map_or(roots.len(), |at| at + 1));
        Self::list(home, TaskFilter::Roots(&roots), limit)
    }

    /// By the start of its id. With none, the latest of the project that `cwd` is in.
    pub fn find(home: &Home, id: Option<&str>, cwd: &Path) -> Result<Self> {
        let found = match id {
            Some("") => Err(Error::usage("the task's id is empty", "see `tower task list`")),
            Some(start) => Self::list(home, TaskFilter::IdStart(start), 2),
            None => Self::list_at(home, cwd, 1),
        };
        let mut found = found?.into_iter();
        match (found.next(), found.next()) {
            (Some(task), None) => Ok(task),
            (Some(_), Some(_)) => {
                Err(Error::usage("several ids start like that", "give more of it"))
            }
            _ if id.is_none() => Err(Error::new(
                Kind::NotFound,
                "this project has had no task under its present path",
                "see `tower task list --all`",
            )),
            _ => Err(Error::new(Kind::NotFound, "there is no such task", "see `tower task list`")),
        }
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        Store::open(home)?.save_task(&self.id, &serde_json::json!(self).to_string())
    }

    pub fn wants_a_plan(&self) -> bool {
        self.options.race == 1
            && self
                .options
                .plan
                .unwrap_or(!self.options.in_place && super::plan::has_parts(&self.task))
    }

    /// A stored text of the user's, for an agent.
    pub(super) fn as_typed<'a>(&'a self, stored: &'a str) -> &'a str {
        self.unhidden
            .as_deref()
            .filter(|unhidden| crate::base::secrets::hide(unhidden) == stored)
            .unwrap_or(stored)
    }

    pub(super) fn is_in_the_files(&self) -> bool {
        self.state == State::Applied
            || (self.options.in_place
                && self.state != State::Undone
                && !self.outcome.files.is_empty())
    }

    pub fn folder_in(&self, home: &Home) -> PathBuf {
        home.tasks().join(&self.id)
    }

    pub(super) fn objects(&self, home: &Home) -> Objects {
        Objects::at(self.folder_in(home).join("objects"))
    }

    pub(super) fn journal(&self, home: &Home) -> Journal {
        Journal::at(&self.folder_in(home))
    }

    pub(super) fn changes(&self, home: &Home) -> Result<Changes> {
        let Some(digest) = &self.outcome.changes else { return released::changes(home, self) };
        self.objects(home)
            .read_changes(digest)
            .map_err(|cause| Error::file("read in", &self.folder_in(home), cause))
    }

    /// What was said ahead of `/run`, for each of its agents.
    pub fn keep_conversation(&self, home: &Home, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        files::write_private(
            &self.folder_in(home).join("conversation"),
            &crate::base::secrets::hide(text),
        )
    }

    pub(super) fn conversation(&self, home: &Home) -> Option<String> {
        std::fs::read_to_string(self.folder_in(home).join("conversation")).ok()
    }

    pub fn if_interrupted(self) -> Result<Self> {
        if self.state == State::Interrupted {
            return Ok(self);
        }
        let message =
            format!("the task is {}, not interrupted", crate::base::text::word(self.state));
        Err(Error::new(Kind::Conflict, message, "see `tower task show`"))
    }

    /// The first changed text files, each with its text before, if it was there, and after.
    pub fn versions(
        &self,
        home: &Home,
        most: usize,
    ) -> Result<Vec<(PathBuf, Option<String>, String)>> {
        let (changes, objects) = (self.changes(home)?, self.objects(home));
        let versions = changes.files().filter_map(|(path, change)| {
            let [before, after] = objects.texts(change)?;
            Some((path.to_owned(), before, after.unwrap_or_default()))
        });
        Ok(versions.take(most).collect())
    }

    /// Of the result, or of the attempt with this number.
    pub fn patch(&self, home: &Home, attempt: Option<usize>) -> Result<Vec<u8>> {
        let history = &self.outcome.history;
        let missing = || {
            Error::new(
                Kind::NotFound,
                format!("the task has {} attempts on record", history.len()),
                "see `tower task show`",
            )
        };
        let attempt = attempt
            .map_or(Some(&self.outcome.latest), |number| history.get(number.checked_sub(1)?))
            .ok_or_else(missing)?;
        let (objects, failed) =
            (self.objects(home), |cause| Error::file("read in", &self.folder_in(home), cause));
        match (&attempt.patch, &attempt.changes) {
            (Some(patch), _) => objects.read(patch).map_err(failed),
            (None, Some(changes)) => {
                super::patch::patch(&objects.read_changes(changes).map_err(failed)?, &objects)
            }
            (None, None) => released::patch(home, self),
        }
    }
}
