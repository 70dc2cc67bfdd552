//! A project's `.tower.toml`. A cloned repository is not trusted: the file can only narrow the
//! choice of agents, and nothing here runs a command from it.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::config::{Config, names};
use crate::error::{Error, Kind, Result};
use crate::files;
use crate::registry::{Agent, Source};

pub const FILE: &str = ".tower.toml";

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

/// The folder that one of git's pointer files names.
fn follow(folder: &Path, file: &str) -> Option<PathBuf> {
    let text = files::read_settings(&folder.join(file)).ok()??;
    folder.join(text.trim_start_matches("gitdir: ").trim_end()).canonicalize().ok()
}

/// Where git keeps the repository that `folder` is in: one folder, and for a linked worktree two.
pub fn git_folders(folder: &Path) -> Vec<PathBuf> {
    let root = root(folder);
    let own = follow(&root, ".git").unwrap_or(root.join(".git"));
    let shared = follow(&own, "commondir");
    [own].into_iter().chain(shared).filter(|own| own.join("HEAD").is_file()).collect()
}

/// The repository has to name the worktree too, or any folder could claim a project's notes.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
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

    /// Only the user may name an excluded agent, or their own pane.
    pub fn check_open_to_agents(&self, agent: &Agent, config: &Config) -> Result<()> {
        if self.permits(agent) && !agent.is_among(&config.exclude) && agent.manifest.pane.is_none()
        {
            return Ok(());
        }
        let message = format!("{} takes work only from the user", agent.name);
        Err(Error::new(Kind::NotFound, message, "choose one from list_agents"))
    }

    pub fn permits(&self, agent: &Agent) -> bool {
        !agent.is_among(&self.exclude)
            && (self.allow.is_empty()
                || agent.is_among(&self.allow)
                || agent.source == Source::Builtin)
    }
}

pub fn working_folder(given: Option<PathBuf>) -> Result<PathBuf> {
    let folder = given.unwrap_or_else(|| ".".into());
    let unusable = |cause: &str| {
        Error::usage(
            format!("cannot work in {}: {cause}", folder.display()),
            "give an existing folder with --cwd",
        )
    };
    match folder.canonicalize() {
        Ok(path) if !path.is_dir() => Err(unusable("it is not a folder")),
        Ok(path) if path.to_str().is_none() => {
            Err(unusable("its path is not UTF-8, which ACP needs"))
        }
        found => found.map_err(|cause| unusable(&cause.to_string())),
    }
}
