//! A task's change as a commit: that change alone, and nothing of the user's uncommitted work.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::git::{self, Git};
use super::head::Head;
use super::record::{State, Task};
use crate::base::changes::{Changes, Objects, listed};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::text::one_line;

struct Tree {
    id: String,
    /// Where the change builds on work that is not committed.
    entangled: Vec<PathBuf>,
    /// Ignored, or inside a submodule.
    outside: Vec<PathBuf>,
}

/// Builds trees on a commit, with an index of its own.
struct Builder<'a> {
    root: &'a Path,
    objects: Objects,
    parent: Option<&'a str>,
    scratch: tempfile::TempDir,
    git: Git,
}

impl<'a> Builder<'a> {
    fn new(home: &Home, task: &'a Task, parent: Option<&'a str>) -> Result<Self> {
        let folder = task.folder_in(home);
        let scratch = tempfile::tempdir_in(&folder)
            .map_err(|cause| Error::file("write in", &folder, cause))?;
        let git = Git::at(&task.root).with("GIT_INDEX_FILE", scratch.path().join("index"));
        Ok(Self { root: &task.root, objects: task.objects(home), parent, scratch, git })
    }

    fn read(&self, tree: Option<&str>) -> Result<()> {
        self.git
            .run(&["-c", "index.sparse=false", "read-tree", tree.unwrap_or("--empty")])
            .map(drop)
    }

    /// The parent's tree, with the files as they are after the changes. They pass the user's
    /// filters, so that what git-crypt encrypts is encrypted.
    fn tree_after(&self, changes: &Changes) -> Result<String> {
        let top = self.scratch.path().join("files");
        let write = || -> io::Result<()> {
            crate::base::files::remove_tree(&top).and_then(|()| fs::create_dir(&top))?;
            let mut folders = BTreeSet::new();
            for (path, entry) in changes.iter().filter_map(|(path, own)| {
                Some((path, own.after.as_ref().filter(|after| !after.is_folder())?))
            }) {
                folders.extend(path.ancestors().skip(1));
                path.parent().map_or(Ok(()), |folder| fs::create_dir_all(top.join(folder)))?;
                self.objects.create(entry, &top.join(path))?;
            }
            for file in folders
                .iter()
                .map(|folder| folder.join(".gitattributes"))
                .filter(|own| changes.get(own).is_none())
            {
                fs::copy(self.root.join(&file), top.join(file)).ok();
            }
            Ok(())
        };
        write().map_err(|cause| Error::file("write in", &top, cause))?;
        self.read(self.parent)?;
        let (kept, gone): (Vec<_>, Vec<_>) = changes
            .files()
            .partition(|(_, own)| own.after.as_ref().is_some_and(|after| !after.is_folder()));
        for (how, files) in [("--force-remove", gone), ("--add", kept)]
            .into_iter()
            .filter(|(_, files)| !files.is_empty())
        {
            let args =
                ["-c", "index.sparse=false", "update-index", how, "--replace", "-z", "--stdin"];
            self.git
                .on_files_in(&top)
                .bytes(&args, &git::path_list(files.iter().map(|(path, _)| path)))?;
        }
        self.git.run(&["write-tree"])
    }

    fn tree(&self, changes: &Changes) -> Result<Tree> {
        let listing = self
            .parent
            .map(|parent| self.git.bytes(&["ls-tree", "-r", "-z", "--name-only", parent], b""))
            .transpose()?;
        let tracked: BTreeSet<_> = git::paths(&listing.unwrap_or_default()).collect();
        let untracked: Vec<_> =
            changes.files().map(|(path, _)| path).filter(|path| !tracked.contains(*path)).collect();
        let ignored = self.git.ignores(self.root, &untracked);
        let is_submodule = |path: &Path| tracked.contains(path) && changes.get(path).is_none();
        let is_outside =
            |path: &Path| ignored.contains(path) || path.ancestors().skip(1).any(is_submodule);
        let outside =
            untracked.into_iter().filter(|path| is_outside(path)).map(PathBuf::from).collect();
        let (mut changes, mut entangled) =
            (changes.filtered(|path, _| !is_outside(path)), Vec::new());
        loop {
            let (before, after) =
                (self.tree_after(&changes.reversed())?, self.tree_after(&changes)?);
            let ours = self.tree_after(&Changes::default())?;
            let (id, conflicts) = if before == ours {
                (after, Vec::new())
            } else {
                self.merge(&before, &ours, &after)?
            };
            let count = changes.iter().count();
            changes = changes
                .filtered(|path, _| !conflicts.iter().any(|conflict| path.starts_with(conflict)));
            if conflicts.is_empty() {
                return Ok(Tree { id, entangled, outside });
            } else if changes.iter().count() == count {
                return Err(uncommitted_work_in(&conflicts));
            }
            entangled.extend(conflicts);
        }
    }

    /// The tree with both sides' changes, and the paths where they conflict.
    fn merge(&self, base: &str, ours: &str, theirs: &str) -> Result<(String, Vec<PathBuf>)> {
        let base = self.git.commit(base, None, "base")?;
        let (ours, theirs) = (
            self.git.commit(ours, Some(&base), "ours")?,
            self.git.commit(theirs, Some(&base), "theirs")?,
        );
        let args =
            ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, &theirs];
        let output = self.git.output(&args, b"")?;
        let stdout = if matches!(output.status.code(), Some(0 | 1)) {
            output.stdout
        } else {
            self.git.bytes(&args, b"")?
        };
        let mut fields = git::paths(&stdout);
        Ok((fields.next().unwrap_or_default().to_string_lossy().into(), fields.collect()))
    }
}

fn uncommitted_work_in(paths: &[PathBuf]) -> Error {
    let message =
        format!("the task's change builds on work that is not committed, in {}", listed(paths));
    Error::new(Kind::Conflict, message, "commit it together with that work, with git")
}

fn message_for(task: &Task) -> String {
    let subject = one_line(task.task.trim().lines().next().unwrap_or_default(), 72);
    if subject == task.task.trim() { subject } else { format!("{subject}\n\n{}", task.task.trim()) }
}

/// Puts a result that is not applied on a branch. The task keeps its work whether or not git can.
pub fn keep(home: &Home, task: &mut Task) {
    let make = || {
        let parent = task.head.commit.as_deref();
        let tree = Builder::new(home, task, parent)?.tree(&task.changes(home)?)?;
        let git = Git::at(&task.root);
        let commit = git.commit(&tree.id, parent, &message_for(task))?;
        let create = |name: String| {
            git.run(&["update-ref", &format!("refs/heads/{name}"), &commit, ""]).map(|_| name)
        };
        // A branch named `tower` rules the first out, and one that the user has gone on with the second too.
        let name =
            create(format!("tower/{}", task.id)).or_else(|_| create(format!("tower-{}", task.id)));
        let name =
            name.or_else(|_| create(format!("tower-{}-{}", task.id, task.outcome.attempts)))?;
        Ok::<_, Error>((name, commit, [tree.entangled, tree.outside].concat()))
    };
    match make() {
        Ok((name, commit, lacking)) => {
            (task.branch, task.branch_commit) = (Some(name), Some(commit));
            task.outcome.notes.extend((!lacking.is_empty()).then(|| {
                format!("The branch lacks {}, which git does not track or which hold uncommitted work of yours. `tower task apply` has it all.", listed(lacking))
            }));
        }
        Err(error) => {
            task.outcome.notes.push(format!("There is no branch for it: {}.", error.message))
        }
    }
}

/// A branch that the user has changed, or has checked out, is theirs and stays.
pub fn remove(task: &mut Task) {
    let git = Git::at(&task.root);
    if let Some((branch, commit)) = task.branch.take().zip(task.branch_commit.take())
        && git
            .run(&["rev-parse", "--verify", &format!("refs/heads/{branch}")])
            .is_ok_and(|now| now == commit)
    {
        git.run(&["branch", "-D", "--", &branch]).ok();
    }
}

/// Commits the change under the user's name: on a new branch, or else on the current one, to which
/// it is applied first. Returns the files that it leaves out.
pub fn commit(
    home: &Home,
    task: &mut Task,
    branch: Option<&str>,
    message: Option<String>,
) -> Result<Vec<PathBuf>> {
    super::landing::check_has_folder(task)?;
    let (head, user) = (Head::of(&task.root), Git::at(&task.root).for_the_user());
    if !crate::base::repository::is_repository(&task.root) {
        return Err(Error::usage(
            format!("{} is not in a git repository", task.root.display()),
            "run `git init` there",
        ));
    } else if branch.is_none() {
        head.check_is_at_rest().and_then(|()| head.check_is_on(&task.head))?;
    }
    let is_here = head.operation.is_none() && head.check_is_on(&task.head).is_ok();
    let (parent, changes) =
        (if is_here { head.commit } else { task.head.commit.clone() }, task.changes(home)?);
    let fixed = task.clone();
    let builder = Builder::new(home, &fixed, parent.as_deref())?;
    let tree = builder.tree(
        &changes.filtered(|path, _| !fixed.outcome.uncertain.iter().any(|own| own.0 == path)),
    )?;
    let unchanged = builder.tree_after(&Changes::default())?;
    if !tree.entangled.is_empty() {
        return Err(uncommitted_work_in(&tree.entangled));
    } else if tree.id == unchanged && !fixed.outcome.uncertain.is_empty() {
        let files = listed(fixed.outcome.uncertain.iter().map(|own| &own.0));
        let message = format!(
            "nothing was committed, since these changes may be yours and not the agent's: {files}"
        );
        return Err(Error::new(Kind::Conflict, message, "look at them, and commit them with git"));
    } else if tree.id == unchanged {
        return Err(Error::new(
            Kind::Conflict,
            "the task has nothing that is not committed already",
            "see `tower task show`",
        ));
    }
    let uncertain = fixed.outcome.uncertain.iter().map(|own| own.0.clone());
    let lacking: Vec<_> =
        uncertain.chain(tree.outside).collect::<BTreeSet<_>>().into_iter().collect();
    let message = message.unwrap_or_else(|| message_for(task));
    if let Some(branch) = branch {
        let commit = user.commit(&tree.id, parent.as_deref(), &message)?;
        user.run(&["branch", "--", branch, &commit])?;
        task.commit = Some(commit);
        return Ok(lacking);
    }
    // The index moves along, and keeps whatever else is staged.
    let staged = |extra: &[&str], tree: &str| {
        user.run(&[&["read-tree", "-m", "-i"], extra, &[&unchanged, tree]].concat())
    };
    staged(&["--dry-run"], &tree.id).map_err(|error| {
        let message =
            format!("you have staged changes to a file of the task's ({})", error.message);
        Error::new(Kind::Conflict, message, "commit or unstage those first")
    })?;
    user.run(&["var", "GIT_COMMITTER_IDENT"])?;
    if task.state != State::Applied {
        super::landing::apply(home, task, crate::base::changes::Conflicts::Refuse)?;
    }
    builder.read(Some(&tree.id))?;
    let committed = builder.git.for_the_user().run(&["commit", "--quiet", "--message", &message]);
    committed.map_err(|error| Error {
        hint: format!("the change is in your files, uncommitted; {}", error.hint),
        ..error
    })?;
    task.commit = Some(user.run(&["rev-parse", "HEAD"])?);
    staged(&[], "HEAD").map(|_| lacking)
}
