//! Finding the git repository that a folder is in, without running git.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use dashmap::DashMap;

use crate::base::files;

/// The repository that `folder` is in, or else `folder` itself.
pub fn root(folder: &Path) -> PathBuf {
    folder.ancestors().find(|folder| is_repository(folder)).unwrap_or(folder).components().collect()
}

/// What a project's notes are kept under: the same for a repository and all its worktrees.
pub fn scope(folder: &Path) -> String {
    let root = root(&folder.canonicalize().unwrap_or(folder.into()));
    let root = COPIES.view(&root, |_, checkout| checkout.clone()).unwrap_or(root);
    main_checkout(&root).unwrap_or(root).to_string_lossy().into()
}

/// What a folder keeps when it is renamed. The time tells it from a later one on the same inode.
pub fn identity(folder: &Path) -> Option<String> {
    let about = folder.metadata().ok()?;
    let born =
        about.created().ok()?.duration_since(UNIX_EPOCH).ok().filter(|own| !own.is_zero())?;
    Some(format!("{}:{}", about.ino(), born.as_nanos()))
}

/// From now on, and in this process only, the copy counts as the checkout's project.
pub fn add_copy(copy: &Path, checkout: &Path) {
    COPIES.insert(copy.into(), checkout.into());
}

static COPIES: LazyLock<DashMap<PathBuf, PathBuf>> = LazyLock::new(DashMap::new);

/// The folder that one of git's pointer files names.
fn follow(folder: &Path, file: &str) -> Option<PathBuf> {
    let text = files::read_settings(&folder.join(file)).ok()??;
    folder.join(text.trim_start_matches("gitdir: ").trim_end()).canonicalize().ok()
}

/// Where git keeps the repository that `folder` is in: one folder, and for a linked worktree two.
pub fn git_folders(folder: &Path) -> Vec<PathBuf> {
    let root = root(folder);
    let own = follow(&root, ".git").unwrap_or(root.join(".git"));
    let shared = follow(&own, "commondir");
    [own].into_iter().chain(shared).filter(|own| own.join("HEAD").is_file()).collect()
}

/// The repository has to name the worktree too, or any folder could claim a project's notes.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let own = follow(worktree, ".git")?;
    let shared = follow(&own, "commondir")
        .filter(|_| follow(&own, "gitdir") == Some(worktree.join(".git")))?;
    Some(if shared.ends_with(".git") { shared.parent()?.into() } else { shared })
}

/// In a linked work tree `.git` is a file. Codex's sandbox leaves empty folders of that name.
pub fn is_repository(folder: &Path) -> bool {
    let git = folder.join(".git");
    git.metadata().is_ok_and(|about| about.is_file() || git.join("HEAD").exists())
}
