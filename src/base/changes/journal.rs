//! Carrying a plan out, all or nothing.
//!
//! New files are first written beside the folder, so that a full disk shows before anything has
//! changed. Then the steps are noted as pending, old entries move out and new ones move in, and one
//! rename of the note makes it final. Until then, whoever finds the note moves everything back:
//! this process, a watchdog that outlives it, or the next command.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde::{Deserialize, Serialize};

use super::objects::look_at;
use super::{Change, Changes, Entry, Objects};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;

/// The watchdog's `argv[0]`. It lacks the word "tower" so that `pkill -9 tower` spares it.
pub const WATCHDOG: &str = "acp-watchdog";

/// What was last done to a folder.
#[derive(Serialize, Deserialize)]
pub struct Record {
    root: PathBuf,
    /// On the same file system as `root`.
    staging: PathBuf,
    pub changes: Changes,
    pub is_undo: bool,
}

pub struct Journal {
    folder: PathBuf,
    /// Called before each step that writes. A test has it fail, or stop as if killed.
    pub(super) before_step: Box<dyn Fn() -> io::Result<()>>,
    pub(super) has_watchdog: bool,
}

impl Journal {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), before_step: Box::new(|| Ok(())), has_watchdog: true }
    }

    fn pending(&self) -> PathBuf {
        self.folder.join("pending.json")
    }

    fn done(&self) -> PathBuf {
        self.folder.join("done.json")
    }

    fn lock(&self) -> io::Result<File> {
        files::open_private(&self.folder.join("journal.lock"))
            .and_then(|file| file.lock().map(|()| file))
    }

    /// The last plan that was carried out. One that was left halfway is taken back first.
    pub fn last(&self) -> Result<Option<Record>> {
        let last = || {
            if self.pending().exists() {
                self.lock().and_then(|_lock| self.recover())?;
            }
            read(&self.done())
        };
        last().map_err(|cause| Error::file("use", &self.folder, cause))
    }

    /// Once its changes are no longer the ones that were carried out.
    pub fn forget(&self) {
        fs::remove_file(self.done()).ok();
    }

    /// `changes` come from a [`super::plan`] for `root` that had no conflicts.
    pub fn carry_out(
        &self,
        root: &Path,
        changes: Changes,
        is_undo: bool,
        objects: &Objects,
    ) -> Result<()> {
        let _lock = self.lock().map_err(|cause| Error::file("use", &self.folder, cause))?;
        self.recover().map_err(|cause| Error::users_file("restore", root, cause))?;
        let watchdog = self.has_watchdog.then(|| start_watchdog(&self.folder)).transpose();
        let watchdog = watchdog.map_err(|cause| Error::system("start a process", cause))?;
        let record =
            Record { root: root.into(), staging: self.staging_for(root), changes, is_undo };
        let mut failed_at = root.to_owned();
        let outcome = self.write(&record, objects, &mut failed_at);
        let restored = self.recover();
        drop(_lock);
        watchdog.map(Child::wait_with_output);
        restored.map_err(|cause| {
            let message = format!(
                "some files in {} are changed, and cannot be put back: {cause}",
                root.display()
            );
            Error::new(
                Kind::Failed,
                message,
                format!(
                    "the originals are in {}; the next command tries again",
                    record.staging.display()
                ),
            )
        })?;
        outcome.map_err(|cause| {
            let error = Error::users_file("write", &failed_at, cause);
            Error { message: format!("{}; nothing was changed", error.message), ..error }
        })
    }

    /// A rename works only within one mount, so the only sure place is the folder itself.
    fn staging_for(&self, root: &Path) -> PathBuf {
        let git = Some(root.join(".git"))
            .filter(|own| own.symlink_metadata().is_ok_and(|about| about.is_dir()));
        let name = format!(".tower-{}", self.folder.file_name().unwrap_or_default().display());
        // Across mounts the rename fails before it looks for the file.
        let is_near = |git: &PathBuf| {
            let trial = fs::rename(
                git.join(&name).with_extension("none"),
                root.join(&name).with_extension("none"),
            );
            trial.is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
                && rustix::fs::access(git, rustix::fs::Access::WRITE_OK).is_ok()
        };
        git.filter(is_near).unwrap_or(root.into()).join(name)
    }

    fn write(&self, record: &Record, objects: &Objects, failed_at: &mut PathBuf) -> io::Result<()> {
        let steps = || steps(record);
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&serde_json::to_vec(record)?)?;
        draft.as_file().sync_data()?;
        draft.persist(self.pending())?;
        files::remove_tree(&record.staging)?;
        files::create_private_folder(&record.staging)?;
        for step in steps() {
            let Some(entry) = step.change.after.as_ref().filter(|after| !after.is_folder()) else {
                continue;
            };
            failed_at.clone_from(&step.path);
            (self.before_step)()?;
            objects.create(entry, &step.new)?;
            keep_owner(&step.new, &step.path);
            // After a power cut, a file that has replaced another must not be empty.
            if matches!((entry, &step.change.before), (Entry::File { .. }, Some(_))) {
                File::open(&step.new).map_or(Ok(()), |file| file.sync_data())?;
            }
        }
        // From here on, a step whose new file has left the staging folder has been taken.
        File::create(record.staging.join(STAGED))?;
        for step in steps().rev().filter(|own| !own.keeps_folder()) {
            failed_at.clone_from(&step.path);
            (self.before_step)()?;
            match &step.change.before {
                None => {}
                Some(Entry::Folder { .. }) => fs::remove_dir(&step.path)?,
                before => {
                    fs::rename(&step.path, &step.old)?;
                    if look_at(&step.old)? != *before {
                        return Err(io::Error::other("another program has just changed it"));
                    }
                }
            }
        }
        for step in steps() {
            failed_at.clone_from(&step.path);
            (self.before_step)()?;
            match &step.change.after {
                None => {}
                Some(Entry::Folder { mode }) if step.keeps_folder() => {
                    fs::set_permissions(&step.path, Permissions::from_mode(*mode))?
                }
                Some(folder @ Entry::Folder { .. }) => {
                    objects.create(folder, &step.path)?;
                    keep_owner(&step.path, step.path.parent().unwrap_or(&step.path));
                }
                Some(_) => move_to_free_place(&step.new, &step.path)?,
            }
        }
        (self.before_step)()?;
        fs::rename(self.pending(), self.done())
    }

    /// Takes a pending plan back, and clears away what the last one has left.
    fn recover(&self) -> io::Result<()> {
        let Some(record) = read(&self.pending())? else {
            return read(&self.done())?.map_or(Ok(()), |done| files::remove_tree(&done.staging));
        };
        if record.staging.join(STAGED).exists() {
            take_back(&record)?;
        }
        fs::remove_file(record.staging.join(STAGED)).ok();
        files::remove_tree(&record.staging)?;
        fs::remove_file(self.pending())
    }
}

const STAGED: &str = "staged";

struct Step<'a> {
    change: &'a Change,
    path: PathBuf,
    /// Where the old entry waits, and the new one.
    old: PathBuf,
    new: PathBuf,
}

impl Step<'_> {
    fn keeps_folder(&self) -> bool {
        [&self.change.before, &self.change.after]
            .iter()
            .all(|own| own.as_ref().is_some_and(Entry::is_folder))
    }
}

fn steps(record: &Record) -> std::vec::IntoIter<Step<'_>> {
    let step = |(number, (path, change))| {
        let [old, new] = ["old", "new"].map(|side| record.staging.join(format!("{side}-{number}")));
        Step { change, path: record.root.join::<&Path>(path), old, new }
    };
    record.changes.iter().enumerate().map(step).collect::<Vec<_>>().into_iter()
}

/// It needs no free space, and can itself be stopped anywhere and begun again.
fn take_back(record: &Record) -> io::Result<()> {
    let is_there = |path: &Path| path.symlink_metadata().is_ok();
    for step in steps(record).rev().filter(|own| !own.keeps_folder()) {
        match &step.change.after {
            None => {}
            // It stays if someone has put something of their own into it.
            Some(Entry::Folder { .. }) => drop(fs::remove_dir(&step.path)),
            after if !is_there(&step.new) && look_at(&step.path)? == *after => {
                fs::rename(&step.path, &step.new)?
            }
            Some(_) => {}
        }
    }
    for step in steps(record) {
        match &step.change.before {
            Some(Entry::Folder { mode }) => {
                fs::create_dir(&step.path).ok();
                if step
                    .path
                    .symlink_metadata()
                    .is_ok_and(|about| about.is_dir() && about.mode() & 0o7777 != *mode)
                {
                    fs::set_permissions(&step.path, Permissions::from_mode(*mode))?;
                }
            }
            // What was edited since the crash is newer than both versions, and the old one is among the objects.
            Some(_) if is_there(&step.old) && !is_there(&step.path) => {
                fs::rename(&step.old, &step.path)?
            }
            _ => {}
        }
    }
    Ok(())
}

fn move_to_free_place(from: &Path, to: &Path) -> io::Result<()> {
    match to.symlink_metadata() {
        Ok(_) => Err(io::Error::other("another program has just made it")),
        Err(_) => fs::rename(from, to),
    }
}

/// For root, who may be working in another user's folder, and for a folder's own group.
fn keep_owner(new: &Path, like: &Path) {
    let Some((wanted, made)) = like
        .ancestors()
        .find_map(|folder| folder.symlink_metadata().ok())
        .zip(new.symlink_metadata().ok())
    else {
        return;
    };
    if (wanted.uid(), wanted.gid()) != (made.uid(), made.gid()) {
        std::os::unix::fs::lchown(new, Some(wanted.uid()), Some(wanted.gid())).ok();
    }
}

fn read(file: &Path) -> io::Result<Option<Record>> {
    match fs::read(file) {
        Err(cause) if files::is_absent(&cause) => Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    }
}

fn start_watchdog(folder: &Path) -> io::Result<Child> {
    let mut command = Command::new(crate::base::program::own_program());
    command.arg0(WATCHDOG).arg(folder).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// The watchdog: its stdin closes when the process that started it has ended, however it did.
pub fn watch(folder: &Path) -> io::Result<()> {
    io::stdin().read_to_end(&mut Vec::new())?;
    let journal = Journal::at(folder);
    journal.lock().and_then(|_lock| journal.recover())
}
