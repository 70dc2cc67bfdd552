//! Watching one turn. An edit costs a copy of its file; only a command costs a snapshot of the project.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::ChangedTurn;
use crate::base::changes::{Activity, AnyPath, Changes};
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::{files, repository};
use crate::client::Witness;
use crate::features::task::{Harvest, Watch};

/// A larger project is not copied for a turn.
const SNAPSHOT_LIMIT: u64 = 2 << 30;

struct Watcher {
    home: Home,
    record: ChangedTurn,
    /// Held from the first write on, so that a turn that was killed can be told from a running one.
    lock: Option<File>,
    snapshot: Option<Watch>,
}

/// It reads and writes nothing until the agent acts.
pub fn witness(session: &str, turn: u32, folder: &Path) -> Option<Box<dyn Witness>> {
    Some(Box::new(Watcher::new(session, turn, folder)?))
}

pub fn delegates_witness(session: &str, turn: u32, folder: &Path) -> Option<Box<dyn Witness>> {
    let mut watcher = Watcher::new(session, turn, folder)?;
    watcher.record.is_delegates = true;
    Some(Box::new(watcher))
}

impl Watcher {
    fn new(session: &str, turn: u32, folder: &Path) -> Option<Self> {
        let home = Home::locate().ok()?;
        let record = ChangedTurn::new(&home, session, turn, repository::root(folder));
        Some(Self { home, record, lock: None, snapshot: None })
    }

    /// Takes the edits that were made while there was no snapshot.
    fn take_edits(&mut self, activity: &mut Activity) -> Result<()> {
        let (objects, record) = (self.record.objects(), &mut self.record);
        for (path, edits) in std::mem::take(&mut activity.edits) {
            let Ok(below) = path.strip_prefix(&record.root) else {
                record.outside.extend((!edits.seen.is_empty()).then(|| AnyPath(path.clone())));
                continue;
            };
            for change in edits.seen {
                if !record.changes.add_later(&objects, below, change) {
                    record.uncertain.insert(AnyPath(below.into()));
                }
            }
        }
        if self.record.has_changes() { self.save() } else { Ok(()) }
    }

    fn save(&mut self) -> Result<()> {
        if self.lock.is_none() {
            let path = self.record.folder.join("lock");
            let lock = files::open_private(&path).and_then(|lock| lock.lock().map(|()| lock));
            self.lock = Some(lock.map_err(|cause| Error::file("write", &path, cause))?);
        }
        self.record.save()
    }
}

impl Witness for Watcher {
    fn activity(&self) -> Activity {
        Activity::new(Some(self.record.objects()))
    }

    fn after_call(&mut self, activity: &mut Activity) -> Result<()> {
        if self.snapshot.is_some() || activity.edits.is_empty() {
            Ok(())
        } else {
            self.take_edits(activity)
        }
    }

    fn before_command(&mut self) -> Result<()> {
        if self.snapshot.is_none() {
            self.save()?;
            let ChangedTurn { root, folder, .. } = &self.record;
            self.snapshot = Some(Watch::begin(&self.home, root, folder, SNAPSHOT_LIMIT)?);
        }
        Ok(())
    }

    fn end(mut self: Box<Self>, mut activity: Activity) -> Result<Vec<PathBuf>> {
        match self.snapshot.take() {
            Some(snapshot) => {
                self.record.harvest(snapshot, &activity)?;
                self.record.take_in_delegates()?;
            }
            None => self.take_edits(&mut activity)?,
        }
        if !self.record.has_changes() {
            files::remove_tree(&self.record.folder).ok();
        }
        Ok(self.record.files())
    }
}

impl ChangedTurn {
    fn harvest(&mut self, snapshot: Watch, activity: &Activity) -> Result<()> {
        let Harvest { changes, uncertain, made_by_tools, .. } =
            snapshot.harvest(&self.objects(), activity, &self.changes);
        self.changes = changes;
        self.uncertain.extend(uncertain.into_iter().map(AnyPath));
        let outside = activity.edits.keys().filter(|path| !path.starts_with(&self.root));
        self.outside.extend(outside.cloned().map(AnyPath));
        self.outside.extend(made_by_tools.into_iter().map(AnyPath));
        let uncopied = snapshot.snapshot.shared.iter().map(|(path, _)| path);
        self.outside.extend(uncopied.filter(|path| !self.root.join(&path.0).exists()).cloned());
        self.save().map(|()| snapshot.remove())
    }

    /// Its snapshot shows what its delegates have changed, but only their records show who did it.
    fn take_in_delegates(&mut self) -> Result<()> {
        let Some(project) = self.folder.parent().filter(|_| !self.uncertain.is_empty()) else {
            return Ok(());
        };
        let is_within = |other: &Self| {
            other.is_delegates
                && other.began >= self.began
                && other.folder != self.folder
                && !other.is_undone()
                && !files::is_locked(&other.folder.join("lock"))
        };
        let others = files::matching(project, "*").into_iter().filter_map(Self::read);
        let mut delegates: Vec<_> = others.filter(is_within).collect();
        delegates.sort_by_key(|own| own.began);
        let theirs =
            delegates.iter().fold(Changes::default(), |all, own| all.followed_by(&own.changes));
        if theirs.is_empty()
            || !theirs.files().all(|(path, change)| self.changes.get(path) == Some(change))
        {
            return Ok(());
        }
        self.uncertain.retain(|path| {
            theirs.get(&path.0).is_none()
                || delegates.iter().any(|own| own.uncertain.contains(path))
        });
        self.outside.extend(delegates.iter().flat_map(|own| &own.outside).cloned());
        self.save()?;
        delegates.iter().for_each(|own| drop(files::remove_tree(&own.folder)));
        Ok(())
    }
}

/// Of a turn that was killed, all that differs from its snapshot may be the user's work.
pub(super) fn recover(mut record: ChangedTurn) -> ChangedTurn {
    let snapshot = (!files::is_locked(&record.folder.join("lock")))
        .then(|| Watch::left_in(&record.folder))
        .flatten();
    if let Some(Err(error)) =
        snapshot.map(|snapshot| record.harvest(snapshot, &Activity::default()))
    {
        tracing::warn!("{error}");
    }
    record
}
