//! Tasks that a tower up to e9232b1 has stored: their work is two git trees, kept by `refs/tower/ID`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::{self, Git};
use super::record::Task;
use crate::base::changes::{AnyPath, Changes, Entry};
use crate::base::error::{Error, Result};
use crate::base::home::Home;

/// The repository, the commit of the user's files and the result's tree.
fn trees<'a>(home: &Home, task: &'a Task) -> Option<(Git, &'a str, &'a str)> {
    let [base, tree] = [&task.released.base, &task.released.tree]
        .map(|own| own.as_deref().filter(|own| !own.is_empty()));
    // A folder without git had a repository of the task's own.
    let own = task.folder_in(home).join("git");
    let git = if own.exists() {
        Git::at(&task.root).with("GIT_DIR", own).with("GIT_WORK_TREE", &task.root)
    } else {
        Git::at(&task.root)
    };
    Some((git, base?, tree?))
}

pub fn patch(home: &Home, task: &Task) -> Result<Vec<u8>> {
    trees(home, task).map_or(Ok(Vec::new()), |(git, base, tree)| {
        git.bytes(&["diff-tree", "-r", "-p", "--binary", base, tree], b"")
    })
}

pub fn changes(home: &Home, task: &Task) -> Result<Changes> {
    let (mut changes, objects) = (Changes::default(), task.objects(home));
    let Some((git, base, tree)) = trees(home, task) else { return Ok(changes) };
    let entry = |mode: &str, id: &str, path: &Path| -> Result<Option<Entry>> {
        Ok(match mode {
            "040000" => Some(Entry::Folder { mode: 0o755 }),
            "120000" => Some(Entry::Link {
                target: AnyPath(
                    std::ffi::OsStr::from_bytes(&git.bytes(&["cat-file", "blob", id], b"")?).into(),
                ),
            }),
            "100644" | "100755" => {
                let mut named = std::ffi::OsString::from("--path=");
                named.push(path);
                let bytes = git.bytes(
                    &["cat-file".as_ref(), "--filters".as_ref(), &*named, id.as_ref()],
                    b"",
                )?;
                let content = objects
                    .add(&bytes[..])
                    .map_err(|cause| Error::file("write in", &task.folder_in(home), cause))?;
                Some(Entry::File { content, mode: if mode == "100755" { 0o755 } else { 0o644 } })
            }
            _ => None,
        })
    };
    let fields: Vec<PathBuf> =
        git::paths(&git.bytes(&["diff-tree", "-r", "-t", "-z", "--no-renames", base, tree], b"")?)
            .collect();
    for (about, path) in fields.chunks_exact(2).map(|pair| (pair[0].to_string_lossy(), &pair[1])) {
        let [old_mode, new_mode, old, new, ..] =
            about.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        // A file that becomes a folder is listed twice.
        let known = changes.get(path).cloned().map_or((None, None), |own| (own.before, own.after));
        changes.set(
            path,
            entry(old_mode, old, path)?.or(known.0),
            entry(new_mode, new, path)?.or(known.1),
        );
    }
    Ok(changes)
}

/// Notes the commit of its branch, if that is still as it was made.
pub fn recognise_branch(home: &Home, task: &mut Task) {
    let Some(((git, base, tree), branch)) =
        trees(home, task).zip(task.branch.as_ref().filter(|_| task.branch_commit.is_none()))
    else {
        return;
    };
    let about = git
        .run(&["log", "-1", "--format=%P %T %ce %H", &format!("refs/heads/{branch}"), "--"])
        .unwrap_or_default();
    task.branch_commit =
        about.strip_prefix(&format!("{base} {tree} tower@localhost ")).map(String::from);
}

/// After its folder has been removed.
pub fn forget(home: &Home, task: &Task) {
    let Some((git, ..)) = trees(home, task) else { return };
    git.run(&["update-ref", "-d", &format!("refs/tower/{}", task.id)]).ok();
    let listed = git.run(&["worktree", "list", "--porcelain"]).unwrap_or_default();
    for folder in listed
        .lines()
        .filter_map(|row| row.strip_prefix("worktree "))
        .filter(|own| Path::new(own).starts_with(task.folder_in(home)))
    {
        git.run(&["worktree", "remove", "--force", folder]).ok();
    }
}
