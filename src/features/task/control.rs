//! What other commands do to a task: start it in the background, stop it, apply it, forget it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use super::record::{State, Task};
use super::{branch, landing, released, runner};
use crate::base::changes::Conflicts;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::features::memory::{Draft, Memory};
use crate::host::socket::CancelSocket;
use crate::store::Store;

const TIME_TO_STOP: Duration = Duration::from_secs(30);

impl Task {
    pub fn lock_file(&self, home: &Home) -> PathBuf {
        home.task_lock(&self.id)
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

    /// As it is stored now.
    pub fn reloaded(&self, home: &Home) -> Result<Self> {
        Self::find(home, Some(&self.id), &self.root)
    }

    /// Changes it under its lock, and saves it even if that fails halfway.
    fn change<T>(
        &self,
        home: &Home,
        change: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Self, T)> {
        let _lock = self.lock(home)?;
        let mut task = self.reloaded(home)?;
        if task.state == State::Running {
            task.state = State::Interrupted;
        }
        task.settle(home)?;
        runner::recover_turn(home, &mut task)?;
        released::recognise_branch(home, &mut task);
        let before = task.note();
        let outcome = change(&mut task);
        let saved = task.save(home);
        task.revise_note(home, before, Some(task.note()));
        outcome.and_then(|outcome| saved.map(|()| (task, outcome)))
    }

    /// What agents are told of it follows its state.
    fn revise_note(&self, home: &Home, old: Draft, new: Option<Draft>) {
        if new.as_ref().is_none_or(|new| new.text != old.text) {
            Memory::open(home, &self.root)
                .and_then(|mut memory| memory.revise(old, new))
                .unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    /// The background process closes its stdout once it holds the task, so that it shows as running.
    pub fn detach(&self, home: &Home) -> Result<Self> {
        self.save(home)?;
        let start = || -> io::Result<()> {
            // The store has the text without its keys.
            let mut words = tempfile::tempfile()?;
            words
                .write_all(self.unhidden.as_deref().unwrap_or_default().as_bytes())
                .and_then(|()| words.rewind())?;
            let args = ["task", "resume", "--detached", &self.id];
            let stdout = crate::process::background::start(&args, words.into(), Stdio::piped())?;
            stdout.map_or(Ok(0), |mut stdout| io::copy(&mut stdout, &mut io::sink())).map(drop)
        };
        start().map_err(|cause| Error::system("start the task", cause))?;
        self.reloaded(home)
    }

    /// With the files that got conflict markers.
    pub fn apply(&self, home: &Home, conflicts: Conflicts) -> Result<(Self, Vec<PathBuf>)> {
        self.change(home, |task| landing::apply(home, task, conflicts))
    }

    pub fn undo(
        &self,
        home: &Home,
        takes_all: bool,
        conflicts: Conflicts,
    ) -> Result<(Self, landing::Undone)> {
        self.change(home, |task| landing::undo(home, task, takes_all, conflicts))
    }

    /// With the files that git does not take.
    pub fn commit(
        &self,
        home: &Home,
        on: Option<&str>,
        message: Option<String>,
    ) -> Result<(Self, Vec<PathBuf>)> {
        self.change(home, |task| {
            let left = branch::commit(home, task, on, message)?;
            task.commit_branch = on.map(String::from);
            Ok(left)
        })
    }

    /// The task that is to run on these words: this one or, once this one is applied, a new one
    /// in the same conversation.
    pub fn reply(&self, home: &Home, text: String) -> Result<Self> {
        let (mut task, ()) = self.change(home, |_| Ok(()))?;
        if task.state == State::Applied || (task.options.in_place && task.state == State::Undone) {
            let mut next =
                Self::new(home, text, &task.root.join(&task.folder), task.options.clone())?;
            let sessions = task.outcome.sessions.last().cloned().into_iter().collect();
            (next.outcome.agent, next.outcome.sessions) = (task.outcome.agent.clone(), sessions);
            (next.options.race, next.steps) = (1, Some(Vec::new()));
            next.thread.clone_from(&task.thread);
            (next.check_folder, next.follows) = (task.check_folder, Some(task.id));
            return Ok(next);
        }
        let (_lock, hidden) = (task.lock(home)?, crate::base::secrets::hide(&text));
        branch::remove(&mut task);
        task.revise_note(home, task.note(), None);
        task.journal(home).forget();
        // The commit stays, but it no longer holds the task's work.
        (task.commit, task.commit_branch) = (None, None);
        task.replies.push(hidden.clone());
        (task.outcome.reply, task.unhidden, task.outcome.verdict) =
            (Some(hidden), Some(text), None);
        (task.state, task.attempts_before, task.review) = (
            State::Interrupted,
            task.outcome.attempts,
            task.review.take().filter(|review| !review.approves),
        );
        task.save(home).map(|()| task)
    }

    /// The socket on which it can be cancelled. A signal would stop the other tasks of its process too.
    pub(super) fn socket_name(&self) -> String {
        format!("task-{}", self.id)
    }

    /// Returns once it has stopped, and says whether it was running.
    pub fn cancel(&self, home: &Home) -> Result<bool> {
        if self.state != State::Running {
            return Ok(false);
        }
        CancelSocket::cancel(home, &self.socket_name());
        let lock = files::open_private(&self.lock_file(home)).ok();
        let hint = format!("try again, or end its process, {}", self.pid);
        lock.and_then(|lock| files::lock_within(lock, TIME_TO_STOP))
            .map(|_| true)
            .ok_or_else(|| Error::new(Kind::Timeout, "the task has not stopped", hint))
    }

    /// Returns once it is not running.
    pub fn wait(&self, home: &Home, limit: Option<Duration>) -> Result<Self> {
        let lock = files::open_private(&self.lock_file(home))
            .map_err(|cause| Error::file("use", &self.lock_file(home), cause))?;
        let still_runs = || {
            Error::new(
                Kind::Timeout,
                "the task is still running",
                format!("see `tower task show {}`", self.id),
            )
        };
        drop(files::lock_within(lock, limit.unwrap_or(Duration::MAX)).ok_or_else(still_runs)?);
        self.reloaded(home)
    }

    /// Forgets it, with its branch and whatever else it has left.
    pub fn clean(&self, home: &Home) -> Result<()> {
        let (_lock, mut task, folder) = (self.lock(home)?, self.clone(), self.folder_in(home));
        task.journal(home).last()?;
        released::recognise_branch(home, &mut task);
        branch::remove(&mut task);
        files::remove_tree(&folder).map_err(|cause| Error::file("remove", &folder, cause))?;
        released::forget(home, &task);
        Store::open(home)?.delete_task(&task.id)
    }
}
