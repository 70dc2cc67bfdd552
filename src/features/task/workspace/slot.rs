//! The place in the cache where one copy of a project lies, and where its builds stay for the next.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::listing::Listed;
use crate::base::changes::AnyPath;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::home::Home;

pub struct Slot {
    folder: PathBuf,
    /// `None` while the project keeps no builds here.
    times: Option<BuildTimes>,
    /// The files that have differed from the user's in this copy.
    pub diverged: BTreeSet<PathBuf>,
    _lock: File,
}

/// Cargo takes a file that is older than its last build for unchanged. So a file that was something
/// else when it was last built here gets a later time in each copy that follows.
#[derive(Default, Serialize, Deserialize)]
struct BuildTimes {
    last_copied: Option<SystemTime>,
    /// A copy whose process was killed has left no list, so every file is in doubt.
    is_in_use: bool,
    for_all: Option<SystemTime>,
    #[serde(skip)]
    for_file: BTreeMap<PathBuf, SystemTime>,
    stored: Vec<(AnyPath, SystemTime)>,
}

/// Shared by the tasks of one checkout.
pub fn project_folder(home: &Home, root: &Path) -> PathBuf {
    home.builds().join(files::name_for(root))
}

impl Slot {
    /// The first that is free, so that the same builds are used again.
    pub fn lease(home: &Home, root: &Path) -> Result<Self> {
        let project = project_folder(home, root);
        let failed = |cause| Error::file("write in", &project, cause);
        let mut number = 0;
        loop {
            let lock =
                files::open_private(&project.join(format!("{number}.lock"))).map_err(failed)?;
            match lock.try_lock() {
                Ok(()) => {
                    let folder = project.canonicalize().map_err(failed)?.join(number.to_string());
                    let slot = Self { folder, times: None, diverged: BTreeSet::new(), _lock: lock };
                    files::remove_tree(&slot.scratch())
                        .and_then(|()| files::create_private_folder(&slot.scratch()))
                        .map_err(failed)?;
                    return Ok(slot);
                }
                Err(std::fs::TryLockError::WouldBlock) => number += 1,
                Err(std::fs::TryLockError::Error(cause)) => return Err(failed(cause)),
            }
        }
    }

    /// It goes when the slot is given back.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    /// It stays.
    pub fn builds(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn keeps_builds(&self) -> bool {
        self.times.is_some()
    }

    /// `listed_at` is from before the entries were looked at.
    pub fn begin_builds(&mut self, entries: &[Listed], listed_at: SystemTime) -> Result<()> {
        let stored = std::fs::read(self.times_file()).ok();
        let read = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes)
                .unwrap_or(BuildTimes { is_in_use: true, ..BuildTimes::default() })
        };
        let (mut times, now): (BuildTimes, _) =
            (stored.map(read).unwrap_or_default(), SystemTime::now());
        times.for_file = times.stored.drain(..).map(|(path, time)| (path.0, time)).collect();
        if times.is_in_use {
            (times.for_all, times.for_file) = (Some(now), BTreeMap::new());
        }
        // The kernel's clock for files lags a little.
        let last = times.last_copied.map(|time| time - Duration::from_millis(20));
        let changed_at = |listed: &Listed| {
            UNIX_EPOCH
                + Duration::new(
                    listed.about.ctime().max(0) as u64,
                    listed.about.ctime_nsec() as u32,
                )
        };
        let edited = entries.iter().filter(|entry| {
            entry.about.is_file() && last.is_some_and(|last| changed_at(entry) >= last)
        });
        times.for_file.extend(edited.map(|own| (own.path.clone(), now)));
        (times.last_copied, times.is_in_use) = (Some(listed_at), true);
        self.times = Some(times);
        self.save()
    }

    /// The earliest time that the file may have in the copy.
    pub fn time_for(&self, path: &Path) -> Option<SystemTime> {
        let times = self.times.as_ref()?;
        times.for_file.get(path).copied().or(times.for_all)
    }

    fn times_file(&self) -> PathBuf {
        self.folder.join("times.json")
    }

    fn save(&mut self) -> Result<()> {
        let file = self.times_file();
        let Some(times) = &mut self.times else { return Ok(()) };
        times.stored =
            times.for_file.iter().map(|(path, time)| (AnyPath(path.clone()), *time)).collect();
        files::write_private(&file, &serde_json::json!(times).to_string())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(times) = &mut self.times {
            let now = SystemTime::now();
            times
                .for_file
                .extend(std::mem::take(&mut self.diverged).into_iter().map(|path| (path, now)));
            times.is_in_use = false;
        }
        self.save().unwrap_or_else(|error| tracing::warn!("{error}"));
        files::remove_tree(&self.scratch()).ok();
    }
}
