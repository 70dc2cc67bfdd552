//! Having the kernel limit what a program can write and see.
//!
//! A [`Sandbox`] is a list of paths, each with its [`Access`]. The deepest path decides, and of two
//! for one path the later. The keeper turns that into mounts or into Landlock rules.

pub mod blocked;
#[cfg(target_os = "linux")]
mod landlock;
mod mounts;
mod placeholder;
mod support;

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

pub use self::placeholder::{Placeholder, Reserved};
pub use self::support::{Level, Support};
use super::Launch;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    Read,
    Write,
    /// Read-only inside a writable folder. Landlock cannot do that, and leaves it writable.
    Guarded,
    /// Writable, with every change thrown away. Without overlays it stays as its parent is.
    Scratch,
    /// Empty and writable. Under Landlock it is read-only, and its sockets are cut off.
    Private,
    /// A read-only file of this content, in the place of the real one. It needs mounts.
    StandIn(String),
    /// Another file or folder, in the place of the real one. Rules for what it holds apply to that.
    Replaced {
        source: PathBuf,
        is_writable: bool,
    },
    /// It shows `source`, and keeps what is written in `changes`, or nowhere.
    Overlay {
        source: PathBuf,
        changes: Option<PathBuf>,
    },
}

/// A file's inode and time of birth. The inode alone is soon given to another file.
pub type Anchor = (u64, Option<std::time::SystemTime>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    pub support: Support,
    /// What no rule names is writable. Otherwise it is read-only, and other processes are out of reach.
    pub is_open: bool,
    /// By real path, so that a parent comes before all that it holds.
    rules: BTreeMap<PathBuf, Access>,
    /// Made where they are missing, since a rule needs a file to hold on to.
    placeholders: Vec<Placeholder>,
}

impl Sandbox {
    pub fn new(support: Support, is_open: bool) -> Self {
        Self { support, is_open, rules: BTreeMap::new(), placeholders: Vec::new() }
    }

    /// A rule for a path that does not exist has no effect.
    pub fn set(&mut self, path: &Path, access: Access) {
        let path = crate::base::files::real_path(path)
            .filter(|own| own.is_absolute() && own.to_str().is_some());
        self.rules.extend(path.map(|path| (path, access)));
    }

    pub fn reserve(&mut self, placeholder: Placeholder, access: Access) {
        self.set(&placeholder.path, access);
        self.placeholders.push(placeholder);
    }

    /// Hides the folder, whatever other rules say about what it holds.
    pub fn hide_whole(&mut self, folder: &Path) {
        self.rules.retain(|path, _| !path.starts_with(folder));
        self.set(folder, Access::Hidden);
    }

    /// The rule that decides about a real path.
    pub fn access(&self, path: &Path) -> Option<&Access> {
        path.ancestors().find_map(|above| self.rules.get(above))
    }

    /// Where the file that shows at a real path comes from.
    fn source_of(&self, path: &Path) -> PathBuf {
        let source = |above: &Path| match self.rules.get(above)? {
            Access::Replaced { source, .. } | Access::Overlay { source, .. } => {
                Some(source.iter().chain(path.strip_prefix(above).ok()?).collect())
            }
            Access::Write | Access::Scratch => Some(path.into()),
            _ => None,
        };
        path.ancestors().find_map(source).unwrap_or(path.into())
    }

    pub fn lets_write(&self, path: &Path) -> bool {
        let has_mounts = self.support.level == Level::Mounts;
        let verdict = |above: &Path| match self.rules.get(above)? {
            Access::Write | Access::Overlay { .. } => Some(true),
            Access::Replaced { is_writable, .. } => Some(*is_writable),
            Access::Hidden | Access::Read => Some(false),
            Access::Private => Some(has_mounts),
            Access::Scratch => self.support.has_overlays.then_some(true),
            Access::Guarded | Access::StandIn(_) => has_mounts.then_some(false),
        };
        path.ancestors().find_map(verdict).unwrap_or(self.is_open) && !self.is_sealed_folder(path)
    }

    /// Under Landlock nothing new can be made in a folder that has a protected path somewhere below.
    pub fn is_sealed_folder(&self, path: &Path) -> bool {
        let Some(parent) = path.ancestors().skip(1).find(|above| above.exists()) else {
            return false;
        };
        let protects = |(own, access): (&PathBuf, &Access)| {
            matches!(access, Access::Hidden | Access::Read)
                && own != parent
                && own.starts_with(parent)
                && own.exists()
        };
        self.support.level == Level::Landlock && !path.exists() && self.rules.iter().any(protects)
    }

    /// Which files the rules hold on to. A rule does not pass to a file that takes another's place.
    pub fn anchors(&self) -> Vec<Option<Anchor>> {
        let matters = |access: &Access| !matches!(access, Access::Scratch | Access::Private);
        let paths = self.rules.iter().filter(|(_, access)| matters(access));
        paths
            .map(|(path, _)| path.metadata().ok().map(|about| (about.ino(), about.created().ok())))
            .collect()
    }

    /// The command that starts `launch` inside. `folder` lasts as long as the program, and what is
    /// returned with the command has to be kept that long too.
    pub(super) fn command(
        &self,
        launch: &Launch,
        folder: &Path,
    ) -> io::Result<(Command, Reserved)> {
        let reserved = Reserved::make(&self.placeholders);
        let mut rules = self.rules.clone();
        // Without its replacement the real folder would show, so that rule stays and fails.
        rules.retain(|path, access| {
            matches!(access, Access::Replaced { .. }) || self.source_of(path).exists()
        });
        let command = match self.support.level {
            Level::Mounts => mounts::command(self, &rules, launch, folder)?,
            #[cfg(target_os = "linux")]
            Level::Landlock => landlock::command(self.is_open, &rules, launch)?,
            _ => return Err(io::Error::other("this machine has no sandbox")),
        };
        Ok((command, reserved))
    }
}
