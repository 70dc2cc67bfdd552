//! The folder that an agent works in, furnished so that the checks run there and test its code.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::checkout::Checkout;
use super::git::{Git, LOCATION_VARIABLES};
use super::record::Task;
use crate::error::{Error, Result};
use crate::files;
use crate::policy::{Permissions, Policy, TaskBounds};
use crate::registry::SearchPath;

/// Ignored files up to this size are settings or generated sources, which the checks may need.
const COPIED_SIZE: u64 = 1 << 20;
const CACHES: [&str; 4] = ["__pycache__", ".pytest_cache", ".mypy_cache", "node_modules"];

pub struct Worktree {
    pub git: Git,
    pub env: BTreeMap<String, Option<String>>,
    /// The user's repository. `None` when this is the user's own folder.
    origin: Option<Git>,
    /// What the tower put there, which is no part of the work.
    furniture: Vec<String>,
    /// Each with its files as they were.
    submodules: Vec<(String, Git, String)>,
    _builds: Option<File>,
}

impl Worktree {
    pub fn make(checkout: &Checkout, task: &Task, tree: &str) -> Result<Self> {
        let env = LOCATION_VARIABLES.map(|name| (name.to_owned(), None)).into();
        let mut worktree = Self {
            git: checkout.git.clone(),
            env,
            origin: None,
            furniture: Vec::new(),
            submodules: Vec::new(),
            _builds: None,
        };
        // Python trusts a cached module whose source has the same size and second.
        worktree.set("PYTHONDONTWRITEBYTECODE", "1");
        worktree.env.insert(
            "PATH".into(),
            SearchPath::current().for_children().or(std::env::var("PATH").ok()),
        );
        if task.options.in_place {
            worktree.git = checkout.indexed()?;
            [".venv", "venv"].iter().for_each(|name| {
                worktree.use_python(&task.root.join(&task.check_folder).join(name), &task.root)
            });
            return Ok(worktree);
        }

        // Leased before the files are written: Cargo goes by their times, so two trees must never share it.
        let lease = |slot: u32| {
            let lock = files::open_private(&checkout.shared.join(format!("{slot}.lock"))).ok()?;
            lock.try_lock().ok().map(|()| (checkout.shared.join(slot.to_string()), lock))
        };
        let name = uuid::Uuid::new_v4().simple().to_string();
        let folder = checkout.scratch.join(format!("tree-{}", &name[..6]));
        let (builds, lock) = (0..64).find_map(lease).unzip();
        worktree.set("CARGO_TARGET_DIR", builds.unwrap_or(folder.join("target")).to_string_lossy());
        let commit = checkout.git.commit(tree, Some(&task.base), "The task so far")?;
        checkout.git.run(&[
            "worktree",
            "add",
            "--quiet",
            "--detach",
            &folder.to_string_lossy(),
            &commit,
        ])?;
        let folder = folder.canonicalize().unwrap_or(folder);
        // Pinned, so that an agent that removes `.git` cannot lead git to another repository.
        let own = Git::at(&folder).run(&["rev-parse", "--absolute-git-dir"])?;
        let git = Git::at(&folder).with("GIT_DIR", own.as_ref()).with("GIT_WORK_TREE", &folder);
        (worktree.git, worktree.origin, worktree._builds) = (git, Some(checkout.git.clone()), lock);
        let furnished = worktree.furnish(&task.root, &checkout.git.ignored()?);
        furnished
            .and_then(|()| fs::create_dir_all(folder.join(&task.folder)))
            .map_err(|cause| Error::file("furnish", &folder, cause))?;
        worktree.copy_submodules(
            &checkout.git,
            tree,
            &checkout.scratch.join(format!("index-{name}")),
            "",
        )?;
        Ok(worktree)
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.insert(name.into(), Some(value.into()));
    }

    fn furnish(&mut self, root: &Path, ignored: &[String]) -> io::Result<()> {
        let top = self.git.folder.clone();
        let own_code = [top.join("src"), top.clone()].map(|folder| folder.display().to_string());
        // Ahead of a package that is installed for editing, which points at the user's folder.
        self.set(
            "PYTHONPATH",
            own_code.into_iter().chain(std::env::var("PYTHONPATH")).collect::<Vec<_>>().join(":"),
        );
        for path in ignored.iter().map(|path| path.trim_end_matches('/')) {
            let (theirs, ours) = (root.join(path), top.join(path));
            let Some(about) = theirs
                .metadata()
                .ok()
                .filter(|_| ours.parent().is_some_and(Path::is_dir) && !ours.exists())
            else {
                continue;
            };
            if theirs.ends_with("node_modules") && about.is_dir() {
                link_packages(&theirs, &ours, root, &top)?;
            } else if theirs.join("pyvenv.cfg").exists() {
                symlink(&theirs, &ours)?;
                self.use_python(&theirs, root);
            } else if about.is_file() && about.len() <= COPIED_SIZE {
                fs::copy(&theirs, &ours)?;
            } else {
                continue;
            }
            self.furniture.push(path.into());
        }
        Ok(())
    }

    fn use_python(&mut self, environment: &Path, root: &Path) {
        if !environment.join("pyvenv.cfg").exists() {
            return;
        }
        let children = |folder: PathBuf| {
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let packages = children(environment.join("lib"))
            .flat_map(|python| children(python.join("site-packages")));
        let editable =
            packages.filter(|file| file.extension().is_some_and(|extension| extension == "pth"));
        let lines: Vec<_> = editable
            .flat_map(fs::read_to_string)
            .flat_map(|text| text.lines().map(PathBuf::from).collect::<Vec<_>>())
            .collect();
        let moved = lines
            .iter()
            .filter_map(|folder| Some(self.git.folder.join(folder.strip_prefix(root).ok()?)));
        let ahead =
            moved.map(|folder| ("PYTHONPATH", folder)).chain([("PATH", environment.join("bin"))]);
        for (name, folder) in ahead.collect::<Vec<_>>() {
            let rest = self.env.remove(name).flatten();
            self.set(
                name,
                [folder.display().to_string()]
                    .into_iter()
                    .chain(rest)
                    .collect::<Vec<_>>()
                    .join(":"),
            );
        }
    }

    /// As plain files, with their uncommitted changes, and with no need for their remotes.
    fn copy_submodules(
        &mut self,
        parent: &Git,
        tree: &str,
        index: &Path,
        above: &str,
    ) -> Result<()> {
        let entries = parent.list(&["ls-tree", "-r", "-d", "-z", tree])?;
        for path in entries
            .iter()
            .filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'))
            .map(|(_, path)| path)
        {
            let (theirs, path) = (parent.folder.join(path), format!("{above}{path}"));
            if !crate::repository::is_repository(&theirs) {
                continue;
            }
            let index = index.with_added_extension(self.submodules.len().to_string());
            let git = Git::at(&theirs).on_copy_of_index(&index)?;
            let (files, ours) = (git.snapshot()?, self.git.folder.join(&path));
            git.run(&[
                "checkout-index",
                "--all",
                "--force",
                &format!("--prefix={}/", ours.display()),
            ])?;
            self.submodules.push((path.clone(), git.with("GIT_WORK_TREE", &ours), files.clone()));
            self.copy_submodules(&Git::at(&theirs), &files, &index, &format!("{path}/"))?;
        }
        Ok(())
    }

    /// The tower cannot carry changes inside those over to the user's tree.
    pub fn changed_submodules(&self) -> Vec<&str> {
        let changed = self
            .submodules
            .iter()
            .filter(|(_, git, before)| git.snapshot().is_ok_and(|now| now != *before));
        changed.map(|(path, ..)| path.as_str()).collect()
    }

    /// The work as a tree, without what the checks and the tower have left lying around.
    pub fn work(&self, task: &Task) -> Result<String> {
        let tree = self.git.snapshot()?;
        let is_litter = |path: &str| {
            let path = Path::new(path);
            task.litter.iter().chain(&self.furniture).any(|own| path.starts_with(own))
                || path.iter().any(|part| CACHES.iter().any(|cache| part == *cache))
                || (path.starts_with(task.check_folder.join("target"))
                    && self
                        .git
                        .folder
                        .join(&task.check_folder)
                        .join("target/CACHEDIR.TAG")
                        .exists())
        };
        let changes = self.git.changes(&task.base, &tree)?;
        let litter: String = changes
            .iter()
            .filter(|change| change.status == 'A' && is_litter(&change.path))
            .flat_map(|change| [&*change.path, "\0"])
            .collect();
        if litter.is_empty() {
            return Ok(tree);
        }
        self.git.bytes(&["update-index", "--force-remove", "-z", "--stdin"], litter.as_bytes())?;
        self.git.run(&["write-tree"])
    }

    /// Puts back what a check or a reader has changed. The user's own folder is left as it is.
    pub fn reset(&self, task: &Task, tree: &str) -> Result<()> {
        if self.origin.is_some() && self.work(task)? != tree {
            self.git.run(&["read-tree", "--reset", "-u", tree])?;
        }
        Ok(())
    }

    /// Changes to ignored files would not reach the user, so the checks must not lean on them.
    /// Folders stay, as caches.
    pub fn drop_unkept_changes(&self, task: &Task) -> Result<()> {
        if self.is_in_place() {
            return Ok(());
        }
        for path in self.git.ignored()?.iter().chain(&task.litter) {
            let (theirs, ours) = (task.root.join(path), self.git.folder.join(path));
            if !ours.is_dir() && fs::remove_file(&ours).is_ok() && self.furniture.contains(path) {
                fs::copy(theirs, ours).ok();
            }
        }
        Ok(())
    }

    /// Whatever the flag, an agent may edit this folder and run the checks.
    pub fn permissions(&self, task: &Task) -> Permissions {
        let options = &task.options;
        let bounds = TaskBounds {
            checks: options.checks.clone(),
            checkout: (!self.is_in_place()).then(|| task.root.clone()),
            builds: self
                .env
                .get("CARGO_TARGET_DIR")
                .into_iter()
                .flatten()
                .map(PathBuf::from)
                .collect(),
        };
        Permissions {
            allow: options.allow.clone(),
            extra_folders: options.add_dirs.clone(),
            trusts_project: options.trust,
            task: Some(bounds),
            ..Permissions::new(self.git.folder.clone(), options.policy.max(Policy::Edits))
        }
    }

    pub fn is_in_place(&self) -> bool {
        self.origin.is_none()
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        self.origin.iter().for_each(|origin| remove(origin, &self.git.folder));
    }
}

pub fn remove(origin: &Git, folder: &Path) {
    fs::remove_dir_all(folder).ok();
    origin.run(&["worktree", "remove", "--force", &folder.to_string_lossy()]).ok();
}

/// A link for each package. Those of the repository's own workspace lead to the worktree's code.
fn link_packages(theirs: &Path, ours: &Path, root: &Path, top: &Path) -> io::Result<()> {
    fs::create_dir(ours)?;
    for entry in theirs.read_dir()? {
        let (entry, is_in_packages) =
            (entry?, |path: &Path| path.iter().any(|part| part == "node_modules"));
        let (name, path) = (entry.file_name(), entry.path());
        if entry.file_type()?.is_dir()
            && (name == ".bin" || name.as_encoded_bytes().starts_with(b"@"))
        {
            link_packages(&path, &ours.join(name), root, top)?;
        } else if name != ".cache" && name != ".vite" {
            let real = entry.file_type()?.is_symlink().then(|| path.canonicalize().ok()).flatten();
            let own = real
                .as_ref()
                .and_then(|real| real.strip_prefix(root).ok())
                .filter(|below| !is_in_packages(below));
            symlink(own.map_or(path, |below| top.join(below)), ours.join(name))?;
        }
    }
    Ok(())
}
