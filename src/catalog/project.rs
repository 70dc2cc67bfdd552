//! A project's `.tower.toml`. A cloned repository is not trusted: the file can only narrow the
//! choice of agents, and nothing here runs a command from it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};

use crate::base::config::{Config, names};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::repository::is_repository;
use crate::catalog::{Agent, Source};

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
    /// The only agents that may see the project, beside the built-in ones.
    #[serde(deserialize_with = "some_names")]
    allow: Option<Vec<String>>,
    #[serde(deserialize_with = "names")]
    exclude: Vec<String>,
}

fn some_names<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Vec<String>>, D::Error> {
    names(source).map(Some)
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

    /// Every agent that it names.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.allow.iter().flatten().chain(&self.exclude).chain(&self.prefer)
    }

    pub fn permits(&self, agent: &Agent) -> bool {
        !agent.is_among(&self.exclude)
            && (self.allow.as_ref().is_none_or(|allowed| agent.is_among(allowed))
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
