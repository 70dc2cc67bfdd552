//! A task's copy of the project. It is shown at the checkout's own path where the sandbox can do that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::folders::{self, Kind};
use super::private::{self, Mirror, Relocation};
use super::slot::Slot;
use super::snapshot::{Content, Destination, Differences, Snapshot};
use super::{Side, environment, listing};
use crate::base::changes::{self, Changes, Conflicts, Entry, Plan};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::permissions::{Layer, TaskBounds};
use crate::features::task::Context;
use crate::features::task::record::Task;

/// Each mount takes time, and bubblewrap limits its arguments.
const MOST_LAYERS: usize = 200;
const MOST_CARGO_PROJECTS: usize = 16;

pub struct WorkingCopy {
    pub snapshot: Snapshot,
    pub top: PathBuf,
    /// From the checkout to the copy. `None` when the copy is mounted.
    pub relocation: Option<Relocation>,
    /// Mounted over empty places in the copy.
    layers: Vec<(PathBuf, Kind)>,
    /// Made in the copy, once for each side.
    mirrors: Vec<(PathBuf, Kind)>,
    may_link: bool,
    side: Option<Side>,
    /// Tools' folders that wait outside the copy.
    aside: BTreeSet<(Side, PathBuf)>,
    differences: Differences,
    /// Nothing has run in it since those were found.
    is_compared: bool,
    /// What the two sides have in common.
    bounds: TaskBounds,
    work_folders: [PathBuf; 2],
    slot: Slot,
}

impl WorkingCopy {
    pub fn make(context: &Context<'_>, task: &Task) -> Result<Self> {
        let (root, listed_at) = (&task.root, SystemTime::now());
        let mut slot = Slot::lease(context.home, root)?;
        let scratch = slot.scratch();
        let is_mounted = context.may_mount && holds_overlays(&scratch);
        let listing = listing::list(context.home, root, !is_mounted)?;
        let manifests = listing
            .entries
            .iter()
            .filter(|entry| entry.path.ends_with("Cargo.toml") && !entry.is_ignored);
        let crates: BTreeSet<PathBuf> =
            manifests.filter_map(|manifest| manifest.path.parent().map(PathBuf::from)).collect();
        if !crates.is_empty() {
            slot.begin_builds(&listing.entries, listed_at)?;
        }
        let make = || -> io::Result<Self> {
            let top = match is_mounted {
                true => fs::create_dir(scratch.join("tree")).map(|()| scratch.join("tree"))?,
                false => private::place_among_neighbours(root, &scratch.join("tree"))?,
            };
            let relocation = (!is_mounted).then(|| Relocation::new(root, &top));
            let destination = Destination {
                top: &top,
                time_for: &|own| slot.time_for(&own.path),
                link_to: &|target| {
                    relocation.as_ref().map_or(target.into(), |own| own.path(target))
                },
            };
            let snapshot =
                Snapshot::take(root, listing, &scratch.join("pack"), Some(&destination))?;
            crate::base::repository::add_copy(&top, root);
            let mut copy = Self {
                bounds: TaskBounds {
                    checkout: Some(root.clone()),
                    mounted: is_mounted.then(|| top.clone()),
                    ..TaskBounds::default()
                },
                may_link: !is_mounted && context.support.level.confines(),
                work_folders: [task.folder.clone(), task.check_folder.clone()],
                layers: Vec::new(),
                mirrors: Vec::new(),
                side: None,
                aside: BTreeSet::new(),
                differences: Differences::default(),
                is_compared: true,
                snapshot,
                top,
                relocation,
                slot,
            };
            copy.share_folders()?;
            copy.keep_builds(&crates)?;
            Ok(copy)
        };
        make().map_err(|cause| Error::file("copy the project to", &scratch, cause))
    }

    /// Where the agent and the checks see it.
    pub fn seen_at(&self) -> &Path {
        if self.relocation.is_some() { &self.top } else { &self.snapshot.root }
    }

    fn share_folders(&mut self) -> io::Result<()> {
        let (root, mut shared) = (self.snapshot.root.clone(), self.snapshot.shared.clone());
        shared.sort_by_key(|(path, _)| path.0.iter().count());
        for (path, kind) in shared.into_iter().map(|(path, kind)| (path.0, kind)) {
            let can_mount = self.relocation.is_none()
                && self.layers.len() < MOST_LAYERS
                && path.to_str().is_some();
            match kind {
                Kind::Cache | Kind::Builds => {}
                _ if can_mount => self.layers.push((path, kind)),
                Kind::Git | Kind::Packages => {
                    self.bounds.readable.extend(self.may_link.then(|| root.join(&path)));
                    self.mirrors.push((path, kind));
                }
                // A build has to be able to write its output, and makes it anew.
                Kind::Large if self.may_link && !folders::is_output(&path) => {
                    self.snapshot.add_link(&self.top, &path, &root.join(&path))?;
                    self.bounds.readable.push(root.join(path));
                }
                Kind::Large => {}
            }
        }
        self.bounds
            .readable
            .extend(self.relocation.is_some().then(|| self.slot.scratch().join("tree")));
        self.bounds.readable.extend(environment::neighbours_in_tmp(&root));
        self.bounds.readable.retain(|path| path.to_str().is_some());
        Ok(())
    }

    /// Gives each Cargo workspace a `target` that outlasts the task.
    fn keep_builds(&mut self, crates: &BTreeSet<PathBuf>) -> io::Result<()> {
        let root = self.snapshot.root.clone();
        let is_outermost =
            |path: &&PathBuf| !path.ancestors().skip(1).any(|above| crates.contains(above));
        let existing = self
            .snapshot
            .shared
            .iter()
            .filter(|(_, kind)| *kind == Kind::Builds)
            .map(|(path, _)| path.0.clone());
        let targets: BTreeSet<_> = crates
            .iter()
            .filter(is_outermost)
            .map(|own| own.join("target"))
            .chain(existing)
            .collect();
        let mut is_elsewhere = !crates.is_empty() && environment::cargo_builds_elsewhere(&root);
        for target in
            targets.into_iter().filter(|target| target.to_str().is_some()).take(MOST_CARGO_PROJECTS)
        {
            let is_taken = self.layers.iter().any(|(path, _)| *path == target);
            match self.snapshot.get(&target).map(|own| &own.content) {
                Some(Content::Link(_)) => is_elsewhere = true,
                Some(_) => {}
                None if is_taken => {}
                None if self.relocation.is_none() => self.layers.push((target, Kind::Builds)),
                None => {
                    let builds =
                        self.add_builds(&format!("target-{}", files::name_for(&target)))?;
                    self.snapshot.add_link(&self.top, &target, &builds)?;
                }
            }
        }
        if is_elsewhere {
            let builds = self.add_builds("target")?.to_string_lossy().into_owned();
            self.bounds.env.extend(
                ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"]
                    .map(|name| (name.into(), Some(builds.clone()))),
            );
        }
        Ok(())
    }

    fn add_builds(&mut self, name: &str) -> io::Result<PathBuf> {
        let builds = self.slot.builds(name);
        self.bounds.builds.push(builds.clone());
        fs::create_dir_all(&builds).map(|()| builds)
    }

    /// For the side that it was last prepared for. A layer's changes are kept on disk only where
    /// something may need them, since the kernel then writes the whole disk's cache out at its end.
    pub fn bounds(&self, keeps_changes: bool) -> TaskBounds {
        let (root, side) = (&self.snapshot.root, self.side.unwrap_or(Side::Checks));
        let mut layers = Vec::new();
        for (path, kind) in self.layers.iter().filter(|(own, _)| self.top.join(own).exists()) {
            let is_kept = *kind == Kind::Builds || (keeps_changes && *kind != Kind::Git);
            let (changes, place) =
                (is_kept.then(|| self.layer_folder(side, path, *kind)), root.join(path));
            let source =
                if place.exists() { place.clone() } else { self.slot.scratch().join("empty") };
            layers.push(Layer { path: place, source, changes });
        }
        // A linked worktree or a submodule keeps its repository outside.
        let outside = crate::base::repository::git_folders(root)
            .pop()
            .filter(|own| self.relocation.is_none() && !own.starts_with(root));
        layers.extend(outside.map(|path| Layer { changes: None, source: path.clone(), path }));
        TaskBounds { layers, ..self.bounds.clone() }
    }

    fn layer_folder(&self, side: Side, path: &Path, kind: Kind) -> PathBuf {
        match kind {
            Kind::Builds => self.slot.builds(&format!("layer-{}", files::name_for(path))),
            _ => self.side_folder(side, kind).join(files::name_for(path)),
        }
    }

    /// Packages are worth keeping from one run of the checks to the next, and nothing else is safe to.
    fn side_folder(&self, side: Side, kind: Kind) -> PathBuf {
        self.slot.scratch().join(match (side, kind) {
            (Side::Agent, _) => "agent",
            (Side::Checks, Kind::Packages | Kind::Builds) => "checks",
            (Side::Checks, _) => "last-checks",
        })
    }

    /// The shared folders, other than a tool's own, in which the agent has changed something.
    pub fn changed_layers(&self) -> impl Iterator<Item = &PathBuf> {
        let is_changed = |path: &Path| {
            files::has_content(&self.layer_folder(Side::Agent, path, Kind::Large).join("upper"))
        };
        self.layers
            .iter()
            .filter(move |(path, kind)| *kind == Kind::Large && is_changed(path))
            .map(|(path, _)| path)
    }

    pub fn is_shared(&self, path: &Path) -> bool {
        self.layers.iter().chain(&self.mirrors).any(|(own, _)| path.starts_with(own))
    }

    pub fn compared(&self) -> &Differences {
        &self.differences
    }

    /// Finds out what has happened in it since it was prepared.
    pub fn compare(&mut self, wanted: &BTreeSet<PathBuf>) {
        let wanted = wanted.iter().filter(|path| !self.is_shared(path)).cloned().collect();
        let shared: BTreeMap<_, _> = self
            .layers
            .iter()
            .chain(&self.mirrors)
            .map(|(path, kind)| (path.as_path(), *kind))
            .collect();
        let met = std::cell::RefCell::new(Vec::new());
        let skips = |path: &Path| {
            shared.get(path).map(|kind| met.borrow_mut().push((path.to_owned(), *kind))).is_some()
        };
        let mut found = self.snapshot.compare(&self.top, true, &wanted, &skips);
        found.folders.extend(met.into_inner());
        let differing = found.present.iter().chain(&found.missing);
        self.slot
            .diverged
            .extend(differing.filter(|own| self.snapshot.get(own).is_some()).cloned());
        (self.differences, self.is_compared) = (found, true);
    }

    /// Makes it the snapshot with these changes, and nothing else. Returns what they came to there.
    pub fn prepare(
        &mut self,
        context: &Context<'_>,
        wanted: &Changes,
        side: Side,
        conflicts: Conflicts,
    ) -> Result<Plan> {
        let failed = |top: &Path, cause| Error::file("prepare the task's copy in", top, cause);
        self.reset().map_err(|cause| failed(&self.top, cause))?;
        let plan = changes::plan(
            &self.top,
            &self.with_links(wanted, self.relocation.as_ref()),
            &context.objects,
            conflicts,
        )?;
        self.side = Some(side);
        self.write(context, &plan.changes)
            .and_then(|()| self.bring_in_folders(side))
            .map_err(|cause| failed(&self.top, cause))?;
        Ok(Plan { changes: self.for_the_checkout(&plan.changes), ..plan })
    }

    /// With links into the copy turned into links into the checkout.
    pub fn for_the_checkout(&self, changes: &Changes) -> Changes {
        let has_links = changes.iter().any(|(_, own)| {
            [&own.before, &own.after].into_iter().any(|own| matches!(own, Some(Entry::Link { .. })))
        });
        let back = (has_links && self.relocation.is_some())
            .then(|| Relocation::new(&self.top, &self.snapshot.root));
        self.with_links(changes, back.as_ref())
    }

    fn with_links(&self, changes: &Changes, relocation: Option<&Relocation>) -> Changes {
        let moved = |entry: &Option<Entry>| match entry.as_ref().zip(relocation) {
            Some((Entry::Link { target }, relocation)) => {
                Some(Entry::Link { target: changes::AnyPath(relocation.path(&target.0)) })
            }
            _ => entry.clone(),
        };
        let mut all = Changes::default();
        changes.iter().for_each(|(path, own)| all.set(path, moved(&own.before), moved(&own.after)));
        all
    }

    /// Only what was seen is removed, so no link that the agent has left is followed.
    fn reset(&mut self) -> io::Result<()> {
        if !self.is_compared {
            self.compare(&BTreeSet::new());
        }
        self.is_compared = false;
        let Differences { present, missing, folders } = std::mem::take(&mut self.differences);
        for (path, kind) in folders {
            let is_layer = self.layers.iter().any(|(own, _)| *own == path);
            match self.side.filter(|_| kind != Kind::Cache && !is_layer) {
                Some(side) => {
                    files::create_private_folder(&self.side_folder(side, kind))?;
                    fs::rename(
                        self.top.join(&path),
                        self.side_folder(side, kind).join(files::name_for(&path)),
                    )?;
                    self.aside.insert((side, path));
                }
                None => remove(&self.top.join(path))?,
            }
        }
        files::remove_tree(&self.side_folder(Side::Checks, Kind::Git))?;
        for path in present.iter().rev() {
            let was_folder =
                self.snapshot.get(path).is_some_and(|own| matches!(own.content, Content::Folder));
            if !was_folder || !self.top.join(path).symlink_metadata()?.is_dir() {
                remove(&self.top.join(path))?;
            }
        }
        for path in present.union(&missing) {
            let is_source = self.snapshot.get(path).is_some_and(|own| !own.is_ignored);
            let time = (is_source && self.slot.keeps_builds()).then(SystemTime::now);
            let link_to = |target: &Path| {
                self.relocation.as_ref().map_or(target.into(), |own| own.path(target))
            };
            self.snapshot.restore(&self.top, path, time, link_to)?;
        }
        Ok(())
    }

    fn write(&mut self, context: &Context<'_>, changes: &Changes) -> io::Result<()> {
        self.slot.diverged.extend(changes.files().map(|(path, _)| path.into()));
        let stays = |entry: &Option<Entry>| entry.as_ref().is_some_and(Entry::is_folder);
        for (path, change) in changes.iter().rev() {
            if change.before.is_some() && !(stays(&change.before) && stays(&change.after)) {
                remove(&self.top.join(path))?;
            }
        }
        for (path, change) in changes.iter() {
            match &change.after {
                Some(Entry::Folder { mode }) if stays(&change.before) => fs::set_permissions(
                    self.top.join(path),
                    std::os::unix::fs::PermissionsExt::from_mode(mode | 0o700),
                )?,
                Some(entry) => context.objects.create(entry, &self.top.join(path))?,
                None => {}
            }
        }
        Ok(())
    }

    fn bring_in_folders(&mut self, side: Side) -> io::Result<()> {
        let (top, root) = (self.top.clone(), self.snapshot.root.clone());
        let is_free = |path: &Path| {
            let (place, is_real) = (top.join(path), |folder: &Path| {
                folder.canonicalize().is_ok_and(|real| real == folder)
            });
            place.parent().is_some_and(is_real) && place.symlink_metadata().is_err()
        };
        for (_, path) in self
            .aside
            .extract_if(.., |(own, path)| *own == side && is_free(path))
            .collect::<Vec<_>>()
        {
            let kept = self.side_folder(side, Kind::Packages).join(files::name_for(&path));
            if kept.symlink_metadata().is_ok() {
                fs::rename(kept, top.join(path))?;
            }
        }
        let mirror = Mirror { relocation: self.relocation.as_ref(), may_link: self.may_link };
        for (path, kind) in self.mirrors.iter().filter(|(path, _)| is_free(path)) {
            mirror.make(*kind, &root.join(path), &top.join(path))?;
        }
        for (path, _) in self.layers.iter().filter(|(path, _)| is_free(path)) {
            if root.join(path).is_file() {
                fs::write(top.join(path), "")?
            } else {
                fs::create_dir(top.join(path))?
            }
        }
        fs::create_dir_all(self.slot.scratch().join("empty"))?;
        // A program whose folder is missing would start in the tower's own.
        for folder in self
            .work_folders
            .iter()
            .flat_map(|work_folder| work_folder.ancestors().collect::<Vec<_>>().into_iter().rev())
        {
            if is_free(folder) {
                fs::create_dir(top.join(folder))?;
            }
        }
        Ok(())
    }

    /// Fills these files with what no language can read, so that a check that uses one fails.
    pub fn spoil(&mut self, changes: &Changes, is_meant: impl Fn(&Path) -> bool) -> io::Result<()> {
        let originals = self
            .snapshot
            .originals
            .iter()
            .filter(|original| !original.is_ignored)
            .map(|original| original.path.0.as_path());
        for path in
            originals.chain(changes.files().map(|(path, _)| path)).filter(|path| is_meant(path))
        {
            let place = self.top.join(path);
            if place.is_file() && place.canonicalize()? == place {
                fs::remove_file(&place)?;
                fs::write(place, ")]} \"spoiled, to see whether a check notices\n")?;
                self.slot.diverged.insert(path.into());
            }
        }
        Ok(())
    }
}

fn remove(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { files::remove_tree(path) } else { fs::remove_file(path) }
}

/// An overlay cannot keep its changes on another overlay, as in a container, or on a network.
#[cfg(target_os = "linux")]
fn holds_overlays(folder: &Path) -> bool {
    const EXT4_XFS_BTRFS_TMPFS_F2FS: [u32; 5] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0xf2f5_2010];
    rustix::fs::statfs(folder)
        .is_ok_and(|about| EXT4_XFS_BTRFS_TMPFS_F2FS.contains(&(about.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn holds_overlays(_: &Path) -> bool {
    false
}
