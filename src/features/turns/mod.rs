//! What each turn outside an editor has changed, for `tower diff` and `tower undo`.
//!
//! A turn's folder has its record and the contents of the files on both sides.

mod witness;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::witness::{delegates_witness, witness};
use super::task;
use crate::base::changes::{self, AnyPath, Change, Changes, Conflicts, Journal, Objects, listed};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::{files, repository};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangedTurn {
    pub session: String,
    pub turn: u32,
    pub root: PathBuf,
    /// In Unix milliseconds.
    began: i64,
    changes: Changes,
    /// The changed files that may be the user's work.
    uncertain: BTreeSet<AnyPath>,
    /// What has changed with no copy kept: edits outside the project, and whole folders such as `.git`.
    outside: Vec<AnyPath>,
    taken_back: BTreeSet<AnyPath>,
    /// Changes that an undo did not find in the files, as on another branch. They may come back.
    absent: BTreeSet<AnyPath>,
    /// When it was last undone, in Unix milliseconds.
    undone_at: i64,
    #[serde(skip)]
    was_undone_last: bool,
    /// The record of its caller's turn may come to hold its changes, and then replaces it.
    is_delegates: bool,
    #[serde(skip)]
    folder: PathBuf,
}

/// Which turn is meant. What is not given is the latest.
#[derive(Default)]
pub struct Which<'a> {
    pub session: Option<&'a str>,
    pub turn: Option<u32>,
    /// The latest is the one that was undone last.
    pub by_undoing: bool,
}

impl ChangedTurn {
    fn new(home: &Home, session: &str, turn: u32, root: PathBuf) -> Self {
        let folder = home.turns().join(files::name_for(&root)).join(format!("{session}.{turn}"));
        Self {
            session: session.into(),
            turn,
            root,
            began: jiff::Timestamp::now().as_millisecond(),
            folder,
            ..Self::default()
        }
    }

    /// Of those that `fits`, in the project of `cwd` unless a session is named.
    pub fn find(
        home: &Home,
        cwd: &Path,
        which: &Which<'_>,
        fits: impl Fn(&Self) -> bool,
    ) -> Result<Self> {
        let project = if which.session.is_some() {
            "*".into()
        } else {
            files::name_for(&repository::root(cwd))
        };
        let turn = which.turn.map_or("*".into(), |turn| turn.to_string());
        let pattern = format!("{project}/{}.{turn}", which.session.unwrap_or("*"));
        let mut all: Vec<_> =
            files::matching(&home.turns(), &pattern).into_iter().filter_map(Self::read).collect();
        if let Some(last) = all.iter_mut().max_by_key(|turn| turn.undone_at) {
            last.was_undone_last = true;
        }
        all.sort_by_key(|turn| Reverse((which.by_undoing.then_some(turn.undone_at), turn.began)));
        let mut all = all.into_iter().map(witness::recover).filter(Self::has_changes).peekable();
        let message = match (all.peek(), which.turn, which.session) {
            (Some(_), ..) => "there is no such change left",
            (None, Some(_), _) => "no turn of that number has changed a file",
            (None, None, Some(_)) => "no turn of this conversation has changed a file",
            (None, None, None) => {
                "no turn has changed a file in this project, under its present path"
            }
        };
        let hint = "a task's changes are in `tower task diff`, and an editor shows its own";
        all.find(fits).ok_or_else(|| Error::new(Kind::NotFound, message, hint))
    }

    /// The one that `undo --all` would take back, or else the latest.
    pub fn to_show(home: &Home, cwd: &Path, which: &Which<'_>) -> Result<Self> {
        Self::find(home, cwd, which, |turn| turn.can_be_undone(true))
            .or_else(|_| Self::find(home, cwd, which, |_| true))
    }

    fn read(folder: PathBuf) -> Option<Self> {
        let record =
            serde_json::from_slice(&std::fs::read(folder.join("record.json")).ok()?).ok()?;
        Some(Self { folder, ..record })
    }

    fn save(&self) -> Result<()> {
        let record = serde_json::to_string(self)
            .map_err(|cause| Error::file("write in", &self.folder, cause))?;
        files::write_private(&self.folder.join("record.json"), &record)
    }

    fn objects(&self) -> Objects {
        Objects::at(self.folder.join("objects"))
    }

    fn has_changes(&self) -> bool {
        self.changes.files().next().is_some() || !self.outside.is_empty()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.changes.files().map(|(path, _)| path.into()).collect()
    }

    pub fn patch(&self) -> Result<Vec<u8>> {
        task::patch(&self.changes, &self.objects())
    }

    pub fn is_undone(&self) -> bool {
        !self.taken_back.is_empty()
    }

    /// With `all`, the one that was undone last counts too, if its uncertain changes are left.
    pub fn can_be_undone(&self, all: bool) -> bool {
        (!self.is_undone() && self.absent.is_empty())
            || (all && self.was_undone_last && !self.uncertain().is_empty())
            || self.has_come_back()
    }

    fn has_come_back(&self) -> bool {
        let is_absent = |path: &Path, _: &_| self.absent.contains(&AnyPath(path.into()));
        let wanted = self.changes.filtered(is_absent).reversed();
        changes::plan(&self.root, &wanted, &self.objects(), Conflicts::Refuse)
            .is_ok_and(|plan| plan.changes.files().next().is_some())
    }

    /// What its patch does not show, in sentences.
    pub fn caveats(&self) -> Vec<String> {
        let (uncertain, is_undone) =
            (self.uncertain(), self.is_undone().then(|| "This turn has been taken back.".into()));
        let uncertain = (!uncertain.is_empty())
            .then(|| format!("These may be your own work: {}.", listed(uncertain)));
        [is_undone, uncertain, self.outside_caveat()].into_iter().flatten().collect()
    }

    pub fn outside_caveat(&self) -> Option<String> {
        let outside = listed(self.outside.iter().map(|path| &path.0));
        (!outside.is_empty()).then(|| {
            format!("No copy is kept of these, which it made, changed or removed: {outside}.")
        })
    }

    /// Those that may be the user's work, and have not been taken back.
    pub fn uncertain(&self) -> Vec<PathBuf> {
        let is_open = |path: &PathBuf| {
            let path = AnyPath(path.clone());
            self.uncertain.contains(&path)
                && !self.taken_back.contains(&path)
                && !self.absent.contains(&path)
        };
        self.files().into_iter().filter(is_open).collect()
    }

    /// Takes back all or nothing, and returns the files. What the user has edited since is merged.
    pub fn undo(
        &mut self,
        home: &Home,
        with_uncertain: bool,
        conflicts: Conflicts,
    ) -> Result<Vec<PathBuf>> {
        let wanted = self.changes.reversed().filtered(|path, _| {
            let path = AnyPath(path.into());
            let is_meant =
                with_uncertain || !self.uncertain.contains(&path) || self.absent.contains(&path);
            is_meant && !self.taken_back.contains(&path)
        });
        // The next undo goes on to the turn before, also if nothing here can be taken back.
        self.taken_back
            .extend(self.outside.iter().filter(|_| self.changes.files().next().is_none()).cloned());
        self.undone_at = jiff::Timestamp::now().as_millisecond();
        let files = self.carry_out(home, &wanted, true, conflicts)?;
        if let Some(caveat) = self.outside_caveat().filter(|_| self.files().is_empty()) {
            let caveat = caveat.trim_end_matches('.');
            let message = format!("nothing of turn {} can be taken back. {caveat}", self.turn);
            return Err(Error::new(Kind::NotFound, message, "undo again for the turn before it"));
        } else if files.is_empty() && wanted.files().next().is_some() && self.uncertain().is_empty()
        {
            let message = format!(
                "nothing was taken back, since these files do not have the changes of turn {}: {}",
                self.turn,
                listed(wanted.files().map(|(path, _)| path))
            );
            let hint = "if those are in a stash or on another branch, get them first; or undo again for the turn before it";
            return Err(Error::new(Kind::NotFound, message, hint));
        }
        Ok(files)
    }

    pub fn redo(&mut self, home: &Home, conflicts: Conflicts) -> Result<Vec<PathBuf>> {
        let taken_back = std::mem::take(&mut self.taken_back);
        let wanted = self.changes.filtered(|path, _| taken_back.contains(&AnyPath(path.into())));
        (self.absent, self.undone_at) = Default::default();
        self.carry_out(home, &wanted, false, conflicts)
    }

    /// Saves the record, and returns the files that now are as `wanted` has them.
    fn carry_out(
        &mut self,
        home: &Home,
        wanted: &Changes,
        is_undo: bool,
        conflicts: Conflicts,
    ) -> Result<Vec<PathBuf>> {
        if !self.root.is_dir() {
            let message = format!("the folder {} has gone", self.root.display());
            return Err(Error::new(Kind::NotFound, message, "move it back, or use `tower diff`"));
        }
        let (_lock, journal, objects) =
            (task::lock_checkout(home, &self.root)?, Journal::at(&self.folder), self.objects());
        journal.last()?;
        let plan = changes::plan(&self.root, wanted, &objects, conflicts)?;
        if !plan.conflicts.is_empty() {
            let message = format!(
                "{} changes are in the way, so nothing was changed: {}",
                if is_undo { "later" } else { "other" },
                listed(&plan.conflicts)
            );
            let hint = match (changes::can_mark(&self.root, wanted, &objects)?, is_undo) {
                (false, true) => {
                    "undo later turns first, or move these aside, since they cannot be merged"
                }
                (false, false) => "these cannot be merged, so move them aside and try again",
                (true, false) => {
                    "`tower undo --redo --merge` puts both versions between conflict markers"
                }
                (true, true) => {
                    "undo later turns first, or have `tower undo --merge` put both versions between conflict markers"
                }
            };
            return Err(Error::new(Kind::Conflict, message, hint));
        }
        let is_absent = |path: &Path, _: &Change| is_undo && plan.changes.get(path).is_none();
        let done = wanted.filtered(|path, change| !is_absent(path, change));
        if is_undo {
            self.absent =
                wanted.filtered(is_absent).iter().map(|(path, _)| AnyPath(path.into())).collect();
            self.taken_back.extend(done.iter().map(|(path, _)| AnyPath(path.into())));
        }
        journal.carry_out(&self.root, plan.changes, is_undo, &objects)?;
        self.save()?;
        if !plan.marked.is_empty() {
            let message = format!(
                "it is done, but these files now have conflict markers: {}",
                listed(&plan.marked)
            );
            return Err(Error::new(
                Kind::Conflict,
                message,
                "edit them, and keep the version that you want",
            ));
        }
        Ok(done.files().map(|(path, _)| path.into()).collect())
    }
}
