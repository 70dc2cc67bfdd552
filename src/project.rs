//! A project's `.tower.toml`. A cloned repository is not trusted: the file can only narrow the
//! choice of agents, and nothing here runs a command from it.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::config::names;
use crate::error::Result;
use crate::files;
use crate::registry::{Agent, Source};

const FILE: &str = ".tower.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    #[serde(skip)]
    pub file: Option<PathBuf>,
    pub checks: Vec<String>,
    /// First among agents that fit equally well.
    #[serde(deserialize_with = "names")]
    pub prefer: Vec<String>,
    /// When not empty, the only agents that may see the project, beside the built-in ones.
    #[serde(deserialize_with = "names")]
    allow: Vec<String>,
    #[serde(deserialize_with = "names")]
    exclude: Vec<String>,
}

/// The repository that `folder` is in, or else `folder` itself.
pub fn root(folder: &Path) -> PathBuf {
    folder.ancestors().find(|folder| is_repository(folder)).unwrap_or(folder).into()
}

/// What a project's notes are kept under: the same for a repository and all its worktrees.
pub fn scope(folder: &Path) -> String {
    let root = root(&folder.canonicalize().unwrap_or(folder.into()));
    main_checkout(&root).unwrap_or(root).to_string_lossy().into()
}

/// The repository has to name the worktree too, or any folder could claim a project's notes.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let follow = |folder: &Path, file: &str| {
        let text = files::read_settings(&folder.join(file)).ok()??;
        folder.join(text.trim_start_matches("gitdir: ").trim_end()).canonicalize().ok()
    };
    let own = follow(worktree, ".git")?;
    let shared = follow(&own, "commondir")
        .filter(|_| follow(&own, "gitdir") == Some(worktree.join(".git")))?;
    Some(if shared.ends_with(".git") { shared.parent()?.into() } else { shared })
}

/// In a linked work tree `.git` is a file. Codex's sandbox leaves empty folders of that name.
pub fn is_repository(folder: &Path) -> bool {
    let git = folder.join(".git");
    git.metadata().is_ok_and(|about| about.is_file() || git.join("HEAD").exists())
}

impl Project {
    /// The nearest file at or above `folder`, within its repository. A mistake in it is an error:
    /// going on could send the project to an agent that it rules out.
    pub fn load(folder: &Path) -> Result<Self> {
        for folder in folder.ancestors() {
            let path = folder.join(FILE);
            if let Some(text) = files::read_settings(&path)? {
                return Ok(Self { file: Some(path.clone()), ..files::parse_toml(&text, &path)? });
            }
            if is_repository(folder) {
                break;
            }
        }
        Ok(Self::default())
    }

    pub fn permits(&self, agent: &Agent) -> bool {
        !agent.is_among(&self.exclude)
            && (self.allow.is_empty()
                || agent.is_among(&self.allow)
                || agent.source == Source::Builtin)
    }
}
