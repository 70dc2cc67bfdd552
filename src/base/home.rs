//! Where the tower keeps its files.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::base::error::{Error, Kind, Result};

/// The folders that hold the settings, the store and the logs.
#[derive(Clone, Debug)]
pub struct Home {
    config: PathBuf,
    state: PathBuf,
    data: PathBuf,
    cache: PathBuf,
}

impl Home {
    /// `$TOWER_HOME` when it is set, else the XDG folders.
    pub fn locate() -> Result<Self> {
        let unusable = |cause: String| {
            Error::new(Kind::Config, cause, "set TOWER_HOME to a folder for the tower's files")
        };
        if let Some(root) = std::env::var_os("TOWER_HOME").filter(|root| !root.is_empty()) {
            let root = std::path::absolute(root).map_err(|cause| unusable(cause.to_string()))?;
            return Ok(Self::under(root));
        }
        Self::usual().map_err(|cause| unusable(cause.to_string()))
    }

    /// The XDG folders.
    pub(crate) fn usual() -> Result<Self, etcetera::HomeDirError> {
        let xdg = etcetera::base_strategy::Xdg::new()?;
        Ok(Self {
            config: xdg.config_dir().join("tower"),
            state: xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join("tower"),
            data: xdg.data_dir().join("tower"),
            cache: xdg.cache_dir().join("tower"),
        })
    }

    /// Everything under one folder.
    pub fn under(root: PathBuf) -> Self {
        Self { cache: root.join("cache"), state: root.clone(), data: root.clone(), config: root }
    }

    /// Those that hold what cannot be made again.
    pub(crate) fn folders(&self) -> [&PathBuf; 3] {
        [&self.config, &self.state, &self.data]
    }

    pub(crate) fn cache(&self) -> &PathBuf {
        &self.cache
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub(crate) fn manifests(&self) -> PathBuf {
        self.config.join("agents")
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.data.join("store.db")
    }

    pub(crate) fn overflow(&self, session: &str) -> PathBuf {
        self.data.join("overflow").join(session)
    }

    /// Beside the store, since it says who owns the store's sessions.
    pub(crate) fn running(&self) -> PathBuf {
        self.data.join("run")
    }

    pub(crate) fn tasks(&self) -> PathBuf {
        self.data.join("tasks")
    }

    /// Held by whoever runs or changes that task.
    pub(crate) fn task_lock(&self, id: impl AsRef<Path>) -> PathBuf {
        self.tasks().join(id).join("lock")
    }

    /// What turns have changed: a folder for each project, and in it `SESSION.TURN`.
    pub(crate) fn turns(&self) -> PathBuf {
        self.data.join("turns")
    }

    pub(crate) fn builds(&self) -> PathBuf {
        self.cache.join("builds")
    }

    /// For packages that a sandbox without overlays downloads.
    pub(crate) fn downloads(&self) -> PathBuf {
        self.cache.join("downloads")
    }

    pub(crate) fn sandbox_trial(&self) -> PathBuf {
        self.cache.join("sandbox.json")
    }

    pub(crate) fn trusted(&self) -> PathBuf {
        self.data.join("trusted")
    }

    pub(crate) fn track_record(&self) -> PathBuf {
        self.cache.join("track-record.json")
    }

    pub(crate) fn panes(&self) -> PathBuf {
        self.data.join("panes")
    }

    pub(crate) fn audit_file(&self) -> PathBuf {
        self.state.join("logs/audit.jsonl")
    }

    pub(crate) fn installs(&self) -> PathBuf {
        self.data.join("installed")
    }

    pub(crate) fn registry_index(&self, id: &str) -> PathBuf {
        self.cache.join(format!("registry-{id}.json"))
    }

    pub(crate) fn profiles(&self) -> PathBuf {
        self.cache.join("profiles")
    }

    pub(crate) fn profile(&self, agent: &str) -> PathBuf {
        self.profiles().join(format!("{agent}.json"))
    }

    pub(crate) fn log_file(&self) -> PathBuf {
        self.state.join("logs/tower.log")
    }
}
