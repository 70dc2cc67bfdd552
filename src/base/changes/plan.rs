//! Deciding what a set of changes comes to in a folder as it is now. Nothing is written there.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::{Changes, Combined, Conflicts, Entry, Objects, combine};
use crate::base::error::{Error, Result};

#[derive(Default)]
pub struct Plan {
    /// From what is really there. All that they replace is in the objects.
    pub changes: Changes,
    /// Where something else is in the way. A plan with any of these must not be carried out.
    pub conflicts: BTreeSet<PathBuf>,
    /// The files that would get conflict markers.
    pub marked: Vec<PathBuf>,
}

pub fn plan(
    root: &Path,
    wanted: &Changes,
    objects: &Objects,
    conflicts: Conflicts,
) -> Result<Plan> {
    let mut planner = Planner { root, plan: Plan::default(), folders: BTreeSet::new() };
    for (path, change) in wanted.iter() {
        let mut decide = || -> io::Result<()> {
            let is_there = planner.has_real_parents(path, change.after.is_some())?;
            let current = if is_there { objects.capture(&root.join(path))? } else { None };
            match combine(objects, current.as_ref(), change, conflicts)? {
                Combined::Clean(after) => planner.plan.changes.set(path, current, after),
                Combined::Marked(after) => {
                    planner.plan.changes.set(path, current, Some(after));
                    planner.plan.marked.push(path.into());
                }
                Combined::Conflict => drop(planner.plan.conflicts.insert(path.into())),
            }
            Ok(())
        };
        decide().map_err(|cause| Error::users_file("read", &root.join(path), cause))?;
    }
    planner.keep_folders_in_use().map_err(|cause| Error::users_file("read", root, cause))?;
    Ok(planner.plan)
}

struct Planner<'a> {
    root: &'a Path,
    plan: Plan,
    /// Those that were seen to be real folders.
    folders: BTreeSet<PathBuf>,
}

impl Planner<'_> {
    /// Whether the path can be looked at without passing a link or a file. With `is_needed`, missing
    /// parents join the plan, and anything else in a parent's place is a conflict.
    fn has_real_parents(&mut self, path: &Path, is_needed: bool) -> io::Result<bool> {
        let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) else {
            return Ok(true);
        };
        if self.folders.contains(parent) {
            return Ok(true);
        }
        let is_reachable = self.has_real_parents(parent, is_needed)?;
        let about = self.root.join(parent).symlink_metadata().ok().filter(|_| is_reachable);
        if about.as_ref().is_some_and(|about| about.is_dir()) {
            self.folders.insert(parent.into());
            return Ok(true);
        }
        let is_planned = self
            .plan
            .changes
            .get(parent)
            .is_some_and(|own| own.after.as_ref().is_some_and(Entry::is_folder));
        match about {
            _ if is_planned || !is_needed => {}
            Some(_) => drop(self.plan.conflicts.insert(parent.into())),
            None => self.plan.changes.set(parent, None, Some(Entry::Folder { mode: 0o755 })),
        }
        Ok(false)
    }

    /// A folder goes only with all that it holds, and never from under the user's shell.
    fn keep_folders_in_use(&mut self) -> io::Result<()> {
        let (cwd, changes) = (std::env::current_dir().unwrap_or_default(), &mut self.plan.changes);
        let goes = |before: &Option<Entry>, after: &Option<Entry>| {
            before.as_ref().is_some_and(Entry::is_folder)
                && !after.as_ref().is_some_and(Entry::is_folder)
        };
        let going = changes.filtered(|_, change| goes(&change.before, &change.after));
        for (path, change) in going.iter().rev() {
            let mut is_in_use = cwd.starts_with(self.root.join(path));
            for entry in self.root.join(path).read_dir()? {
                is_in_use |= changes
                    .get(&path.join(entry?.file_name()))
                    .is_none_or(|own| own.after.is_some());
            }
            match (is_in_use, &change.after) {
                (false, _) => {}
                (true, None) => changes.set(path, None, None),
                (true, Some(_)) => drop(self.plan.conflicts.insert(path.into())),
            }
        }
        Ok(())
    }
}

/// Whether every conflict can be written between markers.
pub fn can_mark(root: &Path, wanted: &Changes, objects: &Objects) -> Result<bool> {
    Ok(plan(root, wanted, objects, Conflicts::Mark)?.conflicts.is_empty())
}
