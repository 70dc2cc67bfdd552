//! Telling what an agent has changed in the user's own folder from what the user has, meanwhile.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::harvest::{Harvest, Harvester, Leftovers};
use super::listing;
use super::snapshot::{PACKED_SIZE, Snapshot};
use crate::base::changes::{Activity, Changes, Command, Objects, Writes, without};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;

/// The kernel's clock for files lags, and so does an agent's word that a command has begun.
const SLACK: Duration = Duration::from_millis(250);

/// One turn's snapshot. It is on disk, so that what a killed turn has overwritten is not lost.
pub struct Watch {
    pub snapshot: Snapshot,
    folder: PathBuf,
}

impl Watch {
    /// It is kept below `folder`. Files of more than `limit` bytes together are refused.
    pub fn begin(home: &Home, root: &Path, folder: &Path, limit: u64) -> Result<Self> {
        let (listing, folder) = (listing::list(home, root, false)?, folder.join("turn"));
        if listing.entries.iter().map(|entry| entry.about.len().min(PACKED_SIZE)).sum::<u64>()
            > limit
        {
            let message = format!("{} holds more than {} GiB to copy", root.display(), limit >> 30);
            return Err(Error::new(Kind::Failed, message, "work in a smaller folder"));
        }
        let snapshot = files::create_private_folder(&folder)
            .and_then(|()| Snapshot::take(root, listing, &folder.join("pack"), None));
        let snapshot = snapshot.map_err(|cause| Error::file("write in", &folder, cause))?;
        let listed = serde_json::to_string(&snapshot)
            .map_err(|cause| Error::file("write in", &folder, cause))?;
        files::write_private(&folder.join("files.json"), &listed)?;
        Ok(Self { snapshot, folder })
    }

    /// That of a turn whose process was killed.
    pub fn left_in(folder: &Path) -> Option<Self> {
        let folder = folder.join("turn");
        let snapshot: Snapshot =
            serde_json::from_slice(&std::fs::read(folder.join("files.json")).ok()?).ok()?;
        Some(Self { snapshot: snapshot.indexed(), folder })
    }

    /// Once what it found has been saved.
    pub fn remove(self) {
        files::remove_tree(&self.folder).ok();
    }

    /// The `earlier` changes with this turn's. Each one's `before` is the file without the agent's work.
    pub fn harvest(&self, objects: &Objects, activity: &Activity, earlier: &Changes) -> Harvest {
        let root = &self.snapshot.root;
        let edited = activity.edits.keys().filter_map(|path| path.strip_prefix(root).ok());
        let mut wanted: BTreeSet<PathBuf> = edited.map(PathBuf::from).collect();
        let differences = self.snapshot.differences_now(&wanted);
        let [written, mentioned] = [Writes::Surely, Writes::Perhaps]
            .map(|writes| activity.named_by_commands(root, writes));
        // What differs without having been touched since the snapshot has come with its folder.
        let taken = files::modified(&self.folder.join("files.json"));
        let was_moved = |path: &Path| {
            changed_at(&root.join(path)).zip(taken).is_some_and(|(changed, taken)| changed <= taken)
        };
        let was_replaced = |folder: &Path| {
            let now = root.join(folder).symlink_metadata();
            now.is_ok_and(|now| !now.is_dir() || (taken.is_some() && now.created().ok() > taken))
        };
        let is_named = |path: &Path, patterns: &[glob::Pattern]| {
            let mut names = path.ancestors().filter(|folder| {
                *folder == path
                    || differences.missing.contains(*folder)
                    || was_replaced(folder)
                    || self.snapshot.get(folder).is_none()
                    || was_moved(path)
            });
            names.any(|name| patterns.iter().any(|pattern| pattern.matches_path(name)))
        };
        // An ignored file such as `.env` has no other copy.
        // A renamed one keeps its time, and would be lost when its new name is taken back.
        let new = differences.present.iter().filter(|path| self.snapshot.get(path).is_none());
        let times: BTreeSet<_> = new.filter_map(|path| files::modified(&root.join(path))).collect();
        let is_renamed = |path: &Path| {
            differences.missing.contains(path)
                && self.snapshot.get(path).is_some_and(|own| times.contains(&own.modified))
        };
        let is_kept = |path: &Path| {
            is_named(path, &mentioned) || !super::folders::is_output(path) || is_renamed(path)
        };
        wanted.extend(
            differences
                .present
                .union(&differences.missing)
                .filter(|own| self.snapshot.get(own).is_some() && is_kept(own))
                .cloned(),
        );
        let harvester = Harvester {
            snapshot: &self.snapshot,
            top: root,
            objects,
            leftovers: &Leftovers::default(),
            wanted: &wanted,
        };
        let Harvest { changes: mut found, made_by_tools, .. } = harvester.harvest(&differences);
        // The snapshot has nothing of a large ignored folder, but an edit there was seen.
        for (path, edits) in activity
            .edits
            .iter()
            .filter_map(|(path, own)| Some((path.strip_prefix(root).ok()?, own)))
        {
            if let Some(first) = edits
                .seen
                .first()
                .filter(|_| self.snapshot.shared.iter().any(|(own, _)| path.starts_with(&own.0)))
            {
                found.set(
                    path,
                    first.before.clone(),
                    objects.capture(&root.join(path)).ok().flatten(),
                );
            }
        }
        let mut harvest = Harvest { changes: earlier.clone(), made_by_tools, ..Harvest::default() };
        for (path, change) in found.iter().rev() {
            let holds_change = || harvest.changes.iter().any(|(own, _)| own.parent() == Some(path));
            let time = changed_at(&root.join(path)).filter(|_| !was_moved(path));
            let may_be_commands = may_be_from_a_command(time, activity);
            let is_written = may_be_commands && is_named(path, &written);
            let is_mentioned = || may_be_commands && is_named(path, &mentioned);
            let before = match activity.edits.get(&root.join(path)) {
                Some(edits) if edits.has_unseen || is_written => change.before.clone(),
                Some(edits) => without(objects, change.after.clone(), edits.seen.iter().rev())
                    .filter(|rest| *rest == change.before || !is_mentioned())
                    .unwrap_or_else(|| {
                        harvest.uncertain.insert(path.into());
                        change.before.clone()
                    }),
                None if is_written || (!change.has_content() && holds_change()) => {
                    change.before.clone()
                }
                None if may_be_commands || !activity.has_calls => {
                    harvest.uncertain.insert(path.into());
                    change.before.clone()
                }
                None => continue,
            };
            // The user may have edited the file since the last turn.
            let first =
                without(objects, before.clone(), earlier.get(path).into_iter()).unwrap_or(before);
            harvest.changes.set(path, first, change.after.clone());
        }
        harvest
    }
}

fn changed_at(path: &Path) -> Option<SystemTime> {
    let about = path.symlink_metadata().ok()?;
    Some(UNIX_EPOCH + Duration::new(about.ctime().max(0) as u64, about.ctime_nsec() as u32))
}

/// The time of a deletion or of a folder's move is not known.
fn may_be_from_a_command(changed: Option<SystemTime>, activity: &Activity) -> bool {
    activity.commands.iter().any(|Command { during, .. }| {
        changed.is_none_or(|time| time + SLACK >= *during.start() && time <= *during.end())
    })
}
