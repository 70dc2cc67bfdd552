//! A task as it is stored and reported.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::checks::{self, Check};
use crate::error::{Error, Kind, Result};
use crate::files;
use crate::home::Home;
use crate::policy::{Pattern, Policy};
use crate::store::Store;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub checks: Vec<String>,
    pub targets: Vec<String>,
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
}

impl Default for Options {
    fn default() -> Self {
        Self {
            checks: Vec::new(),
            targets: Vec::new(),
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
        }
    }
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Verified,
    NeedsReview,
    Unverified,
    #[default]
    Failed,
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
    /// Its changes are in the task's `tree`.
    pub done: bool,
}

/// What one worker came to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// `None` until there is one, and for a racer that was cancelled.
    pub verdict: Option<Verdict>,
    pub agent: Option<String>,
    pub tree: String,
    pub files: Vec<String>,
    pub lines: u64,
    pub checks: Vec<Check>,
    pub attempts: u32,
    pub notes: Vec<String>,
    pub seconds: f64,
    pub tokens: u64,
    pub cost: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub task: String,
    pub state: State,
    pub created: String,
    pub pid: u32,
    /// The top of the checkout; and below it, where the user was and where the checks run.
    pub root: PathBuf,
    pub folder: PathBuf,
    pub check_folder: PathBuf,
    pub options: Options,
    /// The commit of the user's tree as it was.
    pub base: String,
    pub baseline: Option<Vec<Check>>,
    /// The untracked paths that running the checks leaves behind.
    pub litter: Vec<String>,
    /// `None` until it has been planned.
    pub steps: Option<Vec<Step>>,
    pub racers: Vec<Outcome>,
    pub branch: Option<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Task {
    /// Changes nothing.
    pub fn new(home: &Home, text: String, cwd: &Path, mut options: Options) -> Result<Self> {
        let root = Checkout::root_of(cwd, options.in_place)?;
        if home.tasks().starts_with(&root) && options.in_place {
            return Err(Error::usage(
                "the tower's own files are inside this folder",
                "run it in the project's folder",
            ));
        }
        options.race = options.race.max(options.targets.len());
        if options.in_place && (options.race > 1 || options.plan == Some(true)) {
            return Err(Error::usage("a race or a plan needs worktrees", "leave out --in-place"));
        }
        let (check_folder, found) = checks::find(&root, cwd, &options.checks)?;
        if found.iter().any(|check| check.trim().is_empty()) {
            return Err(Error::usage(
                "a check is blank, and would pass whatever was done",
                "give a command in --check, or in `checks` of .tower.toml",
            ));
        }
        options.checks = found;
        let below = |folder: &Path| folder.strip_prefix(&root).unwrap_or(Path::new("")).to_owned();
        Ok(Self {
            id: uuid::Uuid::new_v4().simple().to_string()[..8].into(),
            task: crate::secrets::hide(&text),
            created: format!("{:.0}", jiff::Timestamp::now()),
            folder: below(cwd),
            check_folder: below(&check_folder),
            root,
            options,
            ..Self::default()
        })
    }

    /// The latest first.
    pub fn list(home: &Home, prefix: &str, limit: u32) -> Result<Vec<Self>> {
        let records = Store::open(home)?.tasks(&prefix.to_lowercase(), limit)?;
        let mut tasks: Vec<Self> =
            records.iter().filter_map(|record| serde_json::from_str(record).ok()).collect();
        for task in tasks.iter_mut().filter(|task| task.state == State::Running) {
            if !files::is_locked(&task.lock_file(home)) {
                task.state = State::Interrupted;
            }
        }
        Ok(tasks)
    }

    /// By the start of its id. With none, the latest of the project that `cwd` is in.
    pub fn find(home: &Home, id: Option<&str>, cwd: &Path) -> Result<Self> {
        let mut found = Self::list(home, id.unwrap_or_default(), 1000)?
            .into_iter()
            .filter(|task| id.is_some() || cwd.starts_with(&task.root));
        match (found.next(), id.and(found.next())) {
            (Some(task), None) => Ok(task),
            (Some(_), Some(_)) => {
                Err(Error::usage("several ids start like that", "give more of it"))
            }
            _ => Err(Error::new(Kind::NotFound, "there is no such task", "see `tower task list`")),
        }
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        Store::open(home)?.save_task(&self.id, &serde_json::json!(self).to_string())
    }

    /// The background process closes its stdout once it holds the task, so that it shows as running.
    pub fn detach(&self, home: &Home) -> Result<Self> {
        self.save(home)?;
        let started = crate::process::detach(
            &["task", "resume", "--detached", &self.id],
            Stdio::null(),
            Stdio::piped(),
        );
        let stdout = started.map_err(|cause| Error::system("start the task", cause))?;
        stdout.map(|mut stdout| std::io::copy(&mut stdout, &mut std::io::sink()));
        Self::find(home, Some(&self.id), &self.root)
    }

    /// Brings its changes into the user's files, or with `undo` takes them out.
    pub fn apply(&self, home: &Home, undo: bool) -> Result<Self> {
        let _lock = self.lock(home)?;
        let mut task = Self::find(home, Some(&self.id), &self.root)?;
        Checkout::of(home, &task)?.apply(&mut task, undo)?;
        task.save(home).map(|()| task)
    }

    /// Returns once it has stopped, and says whether it was running.
    pub fn cancel(&self, home: &Home) -> Result<bool> {
        let pid = rustix::process::Pid::from_raw(self.pid as i32)
            .filter(|_| self.state == State::Running);
        pid.map(|pid| rustix::process::kill_process(pid, rustix::process::Signal::TERM));
        let lock = files::open_private(&self.lock_file(home)).ok();
        let ended = lock.and_then(|lock| files::lock_within(lock, Duration::from_secs(30)));
        ended
            .map(|_| pid.is_some())
            .ok_or_else(|| Error::new(Kind::Timeout, "the task has not stopped", "try again"))
    }

    pub fn wants_a_plan(&self) -> bool {
        self.options.race == 1
            && self
                .options
                .plan
                .unwrap_or(!self.options.in_place && super::plan::has_parts(&self.task))
    }

    pub fn folder_in(&self, home: &Home) -> PathBuf {
        home.tasks().join(&self.id)
    }

    pub fn lock_file(&self, home: &Home) -> PathBuf {
        self.folder_in(home).join("lock")
    }

    /// Held by whoever runs or changes it.
    pub fn lock(&self, home: &Home) -> Result<File> {
        let path = self.lock_file(home);
        let lock =
            files::open_private(&path).map_err(|cause| Error::file("write", &path, cause))?;
        let hint = format!("wait for it, or run `tower task cancel {}`", self.id);
        // A listing holds it for a moment too.
        files::lock_within(lock, Duration::from_secs(1))
            .ok_or_else(|| Error::new(Kind::Conflict, "the task is running", hint))
    }
}
