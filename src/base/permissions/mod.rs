//! What a headless agent may do without a person's consent.

mod pattern;
pub mod reading;
pub mod shell;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::pattern::Pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    DenyAll,
    Reads,
    Edits,
    All,
}

impl Policy {
    /// Outside an editor, a command is allowed only by a pattern or by `full`.
    pub fn for_mode(mode: super::mode::Level) -> Self {
        use super::mode::Level::*;
        match mode {
            Plan | Ask => Self::Reads,
            Edit | Auto => Self::Edits,
            Full => Self::All,
        }
    }

    pub fn flag(self) -> &'static str {
        match self {
            Self::DenyAll => "--deny-all",
            Self::Reads => "--approve-reads",
            Self::Edits => "--approve-edits",
            Self::All => "--approve-all",
        }
    }
}

/// What a sandbox lets an agent write, beside its own state. From least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    #[default]
    Nothing,
    /// What the working folder holds now, less `.git`. Landlock can leave `.git` out in no other way.
    Existing,
    Folder,
    FolderAndGit,
    /// With the rest of the repository, since git would otherwise switch a branch only in part.
    Repository,
    /// All but the tower's own files.
    Everything,
}

/// What one prompt may do. Work that the prompt passes on gets the same, and never more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    /// Reads and edits count as inside when they are below it.
    pub folder: PathBuf,
    pub policy: Policy,
    /// They may be read too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_folders: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Pattern>,
    /// The project's own agent settings apply, whether or not `tower trust` has seen them.
    #[serde(default, skip_serializing_if = "is_false")]
    pub trusts_project: bool,
    /// It plans or reviews, so the commands that `config.toml` allows are not for it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub only_reads: bool,
    /// The prompt came with a party's token, and so is not the user's own.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_party: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskBounds>,
}

/// What the work of a task adds to its permissions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskBounds {
    /// Allowed whatever the policy, if asked for word for word.
    pub checks: Vec<String>,
    /// The user's own checkout, which no flag makes writable. `None` for a task in place.
    pub checkout: Option<PathBuf>,
    /// What a private copy's links lead to.
    #[serde(default)]
    pub readable: Vec<PathBuf>,
    /// Where the checks keep what they build.
    pub builds: Vec<PathBuf>,
    /// `None` removes the variable.
    #[serde(default)]
    pub env: BTreeMap<String, Option<String>>,
    /// The task's copy, when it is shown at the checkout's own path.
    pub mounted: Option<PathBuf>,
    #[serde(default)]
    pub layers: Vec<Layer>,
}

/// A folder that a mounted copy shares with the checkout, with its changes kept apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub path: PathBuf,
    /// What it shows. A file is read-only.
    pub source: PathBuf,
    /// Without this folder they are thrown away.
    pub changes: Option<PathBuf>,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Permissions {
    pub fn new(folder: PathBuf, policy: Policy) -> Self {
        Self {
            folder,
            policy,
            extra_folders: Vec::new(),
            allow: Vec::new(),
            trusts_project: false,
            only_reads: false,
            is_party: false,
            task: None,
        }
    }

    /// The same, for work that plans or reviews.
    pub fn for_reading(self) -> Self {
        let task = self.task.map(|task| TaskBounds { checks: Vec::new(), ..task });
        let policy = self.policy.min(Policy::Reads);
        Self { policy, allow: Vec::new(), only_reads: true, task, ..self }
    }

    /// The same, for a process that runs beside the one that has them. Two cannot share a layer.
    pub fn for_delegate(mut self) -> Self {
        self.task.iter_mut().flat_map(|task| &mut task.layers).for_each(|own| own.changes = None);
        self
    }

    /// The user's own checkout, when the work is on a task's copy of it.
    pub fn checkout(&self) -> Option<&Path> {
        self.task.as_ref()?.checkout.as_deref()
    }

    pub fn mounted_copy(&self) -> Option<&Path> {
        self.task.as_ref()?.mounted.as_deref()
    }

    /// Where the tower finds what the agent sees at this path.
    pub fn outside_the_sandbox(&self, path: &Path) -> PathBuf {
        let mut layers = self.task.iter().flat_map(|task| &task.layers);
        match self.mounted_copy().zip(path.strip_prefix(&self.folder).ok()) {
            Some((copy, below)) if !layers.any(|layer| path.starts_with(&layer.path)) => {
                copy.join(below)
            }
            _ => path.into(),
        }
    }

    /// Adds the patterns of `config.toml`, where the user's standing consent applies.
    pub fn add_configured(&mut self, patterns: &[Pattern]) {
        if self.policy > Policy::DenyAll && !self.only_reads && !self.is_party {
            let new: Vec<_> =
                patterns.iter().filter(|pattern| !self.allow.contains(pattern)).collect();
            self.allow.extend(new.into_iter().cloned());
        }
    }

    /// A party that is denied everything learns nothing of the project.
    pub fn hides_project(&self) -> bool {
        self.is_party && self.policy == Policy::DenyAll
    }

    /// As the user would type them.
    pub fn flags(&self) -> String {
        let patterns = self.allow.iter().flat_map(|own| ["--allow".into(), own.to_string()]);
        let folders = self.extra_folders.iter();
        let folders = folders.flat_map(|folder| ["--add-dir".into(), folder.display().to_string()]);
        let trust = self.trusts_project.then(|| "--trust".into());
        let policy = [self.policy.flag().to_owned()];
        shell_words::join(policy.into_iter().chain(patterns).chain(folders).chain(trust))
    }

    /// What the flag alone lets an agent write.
    pub fn reach_of_flag(&self) -> Reach {
        match self.policy {
            Policy::DenyAll | Policy::Reads => Reach::Nothing,
            Policy::Edits => Reach::Folder,
            Policy::All => Reach::Everything,
        }
    }

    /// The most that can be allowed in a turn.
    pub fn reach(&self, can_ask: bool) -> Reach {
        let most =
            self.allow.iter().map(Pattern::reach).chain(can_ask.then_some(Reach::Everything));
        most.fold(self.reach_of_flag(), Reach::max)
    }
}
