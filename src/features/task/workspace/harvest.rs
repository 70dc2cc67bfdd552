//! Turning the files that an agent has left into changes, and naming those that are not delivered.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::folders::{self, Kind};
use super::snapshot::{Differences, Snapshot};
use crate::base::changes::{Changes, Entry, Objects};
use crate::features::task::git::Git;

/// More ignored files than this, from commands, are a tool's output.
const MOST_IGNORED: usize = 200;

#[derive(Default)]
pub struct Harvest {
    pub changes: Changes,
    pub undelivered: BTreeSet<PathBuf>,
    /// Of those, the new `.git` and package folders.
    pub made_by_tools: BTreeSet<PathBuf>,
    /// In the user's own folder: what may be the user's work, and not the agent's.
    pub uncertain: BTreeSet<PathBuf>,
}

/// What a run of the checks leaves behind by itself: new paths, and files as it rewrites them.
#[derive(Clone, Default)]
pub struct Leftovers(BTreeMap<PathBuf, Option<Entry>>);

impl Leftovers {
    pub fn of(snapshot: &Snapshot, top: &Path, found: &Differences, objects: &Objects) -> Self {
        let left = |path: &PathBuf| match snapshot.get(path) {
            Some(original) if original.is_ignored => None,
            Some(_) => Some((path.clone(), Some(objects.capture(&top.join(path)).ok()??))),
            // What a new folder holds need not be listed.
            None => path
                .parent()
                .filter(|parent| parent.as_os_str().is_empty() || snapshot.get(parent).is_some())
                .map(|_| (path.clone(), None)),
        };
        Self(found.present.iter().filter_map(left).collect())
    }

    fn has_made(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.0.get(folder) == Some(&None))
    }
}

pub struct Harvester<'a> {
    pub snapshot: &'a Snapshot,
    pub top: &'a Path,
    pub objects: &'a Objects,
    pub leftovers: &'a Leftovers,
    /// Written on purpose, and so delivered whatever they are.
    pub wanted: &'a BTreeSet<PathBuf>,
}

impl Harvester<'_> {
    pub fn harvest(&self, found: &Differences) -> Harvest {
        let mut harvest = Harvest::default();
        let is_named = |kind: &Kind| matches!(kind, Kind::Git | Kind::Packages);
        let made = found.folders.iter().filter(|(path, kind)| {
            is_named(kind) && !self.snapshot.shared.iter().any(|(own, _)| own.0 == *path)
        });
        harvest.made_by_tools.extend(
            made.map(|(path, _)| path.clone())
                .filter(|path| crate::base::files::has_content(&self.top.join(path))),
        );
        harvest.undelivered.clone_from(&harvest.made_by_tools);

        let is_new =
            |path: &&PathBuf| self.snapshot.get(path).is_none() && !self.wanted.contains(*path);
        let new: Vec<_> = found
            .present
            .iter()
            .filter(is_new)
            .filter(|path| !self.leftovers.has_made(path))
            .collect();
        let ignored = Git::at(&self.snapshot.root).ignores(self.top, &new);
        let is_flood =
            ignored.iter().filter(|path| !folders::is_output(path)).count() > MOST_IGNORED;
        let mut held_back = BTreeSet::new();
        // What a folder holds comes first, since that decides about the folder.
        let mut needed = BTreeSet::<&Path>::new();
        for path in found.present.union(&found.missing).collect::<Vec<_>>().into_iter().rev() {
            let (place, original) = (self.top.join(path), self.snapshot.get(path));
            let is_present = found.present.contains(path);
            let is_wanted = self.wanted.contains(path) || needed.contains(path.as_path());
            let is_folder =
                is_present && place.symlink_metadata().is_ok_and(|about| about.is_dir());
            let is_delivered = match original {
                _ if is_wanted => true,
                Some(original) => !original.is_ignored,
                None if self.leftovers.has_made(path) => false,
                None if is_folder => {
                    !crate::base::files::has_content(&place)
                        && !ignored.contains(path)
                        && !is_hidden(path)
                }
                None => !ignored.contains(path) || !(is_flood || folders::is_output(path)),
            };
            if !is_delivered {
                held_back.extend(
                    (!is_folder || crate::base::files::has_content(&place)).then_some(path),
                );
                continue;
            }
            let after = if is_present { self.objects.capture(&place) } else { Ok(None) };
            let (Ok(before), Ok(after)) = (self.snapshot.entry(path, self.objects), after) else {
                held_back.insert(path);
                continue;
            };
            // A file cannot take the place of a folder in which something stays.
            let replaces_a_folder = before.as_ref().is_some_and(Entry::is_folder)
                && after.as_ref().is_some_and(|after| !after.is_folder());
            let shared = self.snapshot.shared.iter().map(|(shared, _)| &shared.0);
            let mut staying = held_back.iter().copied().chain(shared);
            if replaces_a_folder && staying.any(|inner: &PathBuf| inner.starts_with(path)) {
                held_back.insert(path);
                continue;
            }
            let is_checks_own =
                after.is_some() && !is_wanted && self.leftovers.0.get(path) == Some(&after);
            if !is_checks_own && before != after {
                needed.extend(path.parent().filter(|_| after.is_some()));
                harvest.changes.set(path, before, after);
            }
        }
        let is_outermost = |path: &&&PathBuf| {
            !path.parent().is_some_and(|parent| held_back.contains(&parent.to_owned()))
        };
        harvest
            .undelivered
            .extend(held_back.iter().filter(is_outermost).map(|path| (*path).clone()));
        harvest
    }
}

/// Agents' own sandboxes leave empty folders such as `.codex`.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
