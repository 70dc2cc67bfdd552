//! The user's own tree: taking a picture of it, and bringing changes into it.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::git::Git;
use super::record::{State, Task};
use crate::error::{Error, Kind, Result};
use crate::files;
use crate::home::Home;

/// Left out of the pictures of a folder that has no repository to say so.
const CACHES: &str = "node_modules/\n/target/\n.venv/\nvenv/\n__pycache__/\n.pytest_cache/\n";

pub struct Checkout {
    pub git: Git,
    /// The task's own folder.
    pub scratch: PathBuf,
    /// Shared by the tasks of this checkout.
    pub shared: PathBuf,
}

impl Checkout {
    pub(super) fn root_of(cwd: &Path, in_place: bool) -> Result<PathBuf> {
        let root = crate::repository::root(cwd);
        if !in_place && !crate::repository::is_repository(&root) {
            return Err(Error::usage(
                format!("{} is not in a git repository", cwd.display()),
                "run `git init` there, or pass --in-place",
            ));
        }
        Ok(root)
    }

    /// A folder without git gets a repository of the task's own, outside it.
    pub fn of(home: &Home, task: &Task) -> Result<Self> {
        let (scratch, mut git, mut name) =
            (task.folder_in(home), Git::at(&task.root), DefaultHasher::new());
        files::create_private_folder(&scratch)
            .map_err(|cause| Error::file("make", &scratch, cause))?;
        let own = scratch.join("git");
        if own.exists() || (task.options.in_place && !crate::repository::is_repository(&task.root))
        {
            git = git.with("GIT_DIR", &own).with("GIT_WORK_TREE", &task.root);
            if !own.exists() {
                git.run(&["init", "--quiet"])?;
                files::write_private(&own.join("info/exclude"), CACHES)?;
            }
        }
        task.root.hash(&mut name);
        Ok(Self { git, scratch, shared: home.builds().join(format!("{:016x}", name.finish())) })
    }

    /// One writer at a time, across processes.
    pub(super) fn lock(&self) -> Result<File> {
        let path = self.shared.join("writer.lock");
        let lock =
            files::open_private(&path).map_err(|cause| Error::file("write", &path, cause))?;
        let message = format!("another task is changing {}", self.git.folder.display());
        files::lock_within(lock, Duration::from_secs(10)).ok_or_else(|| {
            Error::new(Kind::Conflict, message, "wait for it: see `tower task list`")
        })
    }

    pub(super) fn indexed(&self) -> Result<Git> {
        self.git.on_copy_of_index(&self.scratch.join("index"))
    }

    /// A commit of the files as they are.
    pub(super) fn picture(&self) -> Result<String> {
        let (tree, head) =
            (self.indexed()?.snapshot()?, self.git.run(&["rev-parse", "--verify", "HEAD"]).ok());
        self.git.commit(&tree, head.as_deref(), "Your files when the task began")
    }

    /// Keeps the task's trees from git's garbage collection.
    pub(super) fn keep(&self, task: &Task, reference: &str) -> Result<()> {
        let commit = self.git.commit(
            &task.outcome.tree,
            Some(&task.base),
            &crate::text::one_line(&task.task, 200),
        )?;
        self.git.run(&["update-ref", reference, &commit]).map(drop)
    }

    pub fn diff(&self, task: &Task) -> Result<Vec<u8>> {
        if task.base.is_empty() {
            Ok(Vec::new())
        } else {
            self.git.diff(&task.base, &task.outcome.tree)
        }
    }

    /// With `undo`, takes the task's changes out again. Says whether the user's tree had changed since.
    pub fn apply(&self, task: &mut Task, undo: bool) -> Result<bool> {
        let refusal = match (task.state, undo) {
            (State::Applied, false) => Some("it is applied already"),
            (state, true) if state != State::Applied => Some("it is not applied"),
            _ if task.base.is_empty()
                || self.git.changes(&task.base, &task.outcome.tree)?.is_empty() =>
            {
                Some("it changed nothing")
            }
            _ => None,
        };
        if let Some(why) = refusal {
            return Err(Error::new(
                Kind::Conflict,
                format!("the task {} stays as it is: {why}", task.id),
                "see `tower task show`",
            ));
        }
        let [from, to] =
            if undo { [&task.outcome.tree, &task.base] } else { [&task.base, &task.outcome.tree] };
        let (_lock, mut git) = (self.lock()?, self.indexed()?);
        let now = git.snapshot()?;
        let has_moved = now != git.tree_of(from)?;
        let (merged, mut conflicts) =
            if has_moved { git.merge(from, &now, to)? } else { (to.clone(), Vec::new()) };
        // Git would write over an ignored file.
        let added = git
            .changes(&now, &merged)?
            .into_iter()
            .filter(|change| change.status == 'A')
            .map(|change| change.path);
        conflicts.extend(added.filter(|path| {
            task.root.join(path).symlink_metadata().is_ok_and(|file| !file.is_dir())
        }));
        if !conflicts.is_empty() {
            let message = format!(
                "your own edits are in the way, so nothing was changed: {}",
                conflicts.join(", ")
            );
            return Err(Error::new(
                Kind::Conflict,
                message,
                format!("see `tower task diff {}`", task.id),
            ));
        }
        // Git removes a folder that it empties, unless it runs there, and the user's shell is in it.
        git.folder =
            Some(task.root.join(&task.folder)).filter(|own| own.is_dir()).unwrap_or(git.folder);
        // It checks every file before it writes one, so only a failed write leaves something to take back.
        if let Err(error) = git.run(&["read-tree", "-m", "-u", &now, &merged]) {
            git.folder = task.root.clone();
            self.take_back(&git, &now, &merged).ok();
            return Err(error);
        }
        task.state = if undo { State::Undone } else { State::Applied };
        Ok(has_moved)
    }

    /// Only the files that are now exactly as the task wanted them.
    fn take_back(&self, git: &Git, before: &str, wanted: &str) -> Result<()> {
        let now = git.snapshot()?;
        let (restored, conflicts) = git.merge(wanted, &now, before)?;
        if conflicts.is_empty() {
            git.run(&["read-tree", "-m", "-u", &now, &restored]).map(drop)
        } else {
            Ok(())
        }
    }
}
