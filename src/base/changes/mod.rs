//! Changes to a folder, and bringing them in or taking them back, all or nothing.
//!
//! It knows bytes, modes and links, and nothing of git. [`plan`] decides about every path before
//! anything is written, and [`Journal`] carries a plan out.

mod activity;
mod journal;
mod merge;
mod objects;
mod plan;
#[cfg(test)]
mod properties;
mod written;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::activity::{Activity, Command};
pub use self::journal::{Journal, WATCHDOG, watch};
pub use self::merge::{Combined, Conflicts, combine, without};
pub use self::objects::{Digest, Objects, look_at};
pub use self::plan::{Plan, can_mark, plan};
pub use self::written::{WROTE, Writes};

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    File { content: Digest, mode: u32 },
    Link { target: AnyPath },
    Folder { mode: u32 },
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }
}

/// `None` is a path with nothing at it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Change {
    /// Whether a file or a link is on either side.
    pub fn has_content(&self) -> bool {
        [&self.before, &self.after].into_iter().flatten().any(|entry| !entry.is_folder())
    }
}

/// By relative path, so that a folder comes before all that it holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(AnyPath, Change)>", into = "Vec<(AnyPath, Change)>")]
pub struct Changes(BTreeMap<PathBuf, Change>);

impl Changes {
    /// A change that changes nothing removes the path.
    pub fn set(&mut self, path: &Path, before: Option<Entry>, after: Option<Entry>) {
        if before == after {
            self.0.remove(path);
        } else {
            self.0.insert(path.into(), Change { before, after });
        }
    }

    pub fn get(&self, path: &Path) -> Option<&Change> {
        self.0.get(path)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Path, &Change)> + Clone {
        self.0.iter().map(|(path, change)| (path.as_path(), change))
    }

    /// Without those that only make or remove a folder.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &Change)> + Clone {
        self.iter().filter(|(_, change)| change.has_content())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn filtered(&self, keep: impl Fn(&Path, &Change) -> bool) -> Self {
        Self(
            self.iter()
                .filter(|(path, change)| keep(path, change))
                .map(|(path, change)| (path.into(), change.clone()))
                .collect(),
        )
    }

    pub fn reversed(&self) -> Self {
        let back =
            |change: &Change| Change { before: change.after.clone(), after: change.before.clone() };
        Self(self.iter().map(|(path, change)| (path.into(), back(change))).collect())
    }

    /// Adds a later change of one path. What someone else has changed between the two stays out of it;
    /// if that cannot be, this says no.
    pub fn add_later(&mut self, objects: &Objects, path: &Path, later: Change) -> bool {
        let earlier = self.get(path).cloned();
        let first = without(objects, later.before, earlier.iter());
        let is_clean = first.is_some();
        self.set(
            path,
            first.unwrap_or_else(|| earlier.and_then(|earlier| earlier.before)),
            later.after,
        );
        is_clean
    }

    /// These, and then `later`.
    pub fn followed_by(&self, later: &Self) -> Self {
        let mut both = self.clone();
        for (path, change) in later.iter() {
            both.set(path, self.get(path).unwrap_or(change).before.clone(), change.after.clone());
        }
        both
    }
}

impl From<Vec<(AnyPath, Change)>> for Changes {
    fn from(list: Vec<(AnyPath, Change)>) -> Self {
        Self(list.into_iter().map(|(path, change)| (path.0, change)).collect())
    }
}

impl From<Changes> for Vec<(AnyPath, Change)> {
    fn from(changes: Changes) -> Self {
        changes.0.into_iter().map(|(path, change)| (AnyPath(path), change)).collect()
    }
}

/// A path that need not be UTF-8. In JSON it is text where it can be, and otherwise a list of bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub struct AnyPath(pub PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<Spelling> for AnyPath {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(text) => Self(text.into()),
            Spelling::Bytes(bytes) => Self(OsString::from_vec(bytes).into()),
        }
    }
}

impl From<AnyPath> for Spelling {
    fn from(path: AnyPath) -> Self {
        path.0
            .into_os_string()
            .into_string()
            .map_or_else(|bytes| Self::Bytes(bytes.into_vec()), Self::Text)
    }
}

/// For a message: the first few, and how many more there are.
pub fn listed(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    const SHOWN: usize = 20;
    let on_one_line = |path: &Path| path.to_string_lossy().replace('\n', "\\n");
    let names: Vec<_> = paths.into_iter().map(|path| on_one_line(path.as_ref())).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..SHOWN].join(", ")),
    }
}
