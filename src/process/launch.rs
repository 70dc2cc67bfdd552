//! How to start a program, and the files that it needs while it runs.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::filter::{self, Filter};
use super::sandbox::{Access, Level, Reserved, Sandbox};

/// The program inherits the tower's environment, with `env` laid over it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The content of a file that lasts as long as the program. `{file}` in `args` names it.
    pub file: Option<String>,
    /// `None` removes the variable.
    pub env: BTreeMap<String, Option<String>>,
    pub cwd: Option<PathBuf>,
    /// How long it gets to leave by itself on an orderly stop, if it needs longer than usual.
    pub time_to_leave: Option<std::time::Duration>,
    pub sandbox: Option<Sandbox>,
    pub filter: Option<Filter>,
}

/// What a running program relies on. It is removed when this is dropped.
#[derive(Default)]
pub(super) struct Belongings {
    folder: Option<TempDir>,
    _reserved: Reserved,
}

impl Drop for Belongings {
    fn drop(&mut self) {
        self.folder.iter().for_each(|folder| drop(crate::base::files::remove_tree(folder.path())));
    }
}

impl Launch {
    /// With no sandbox, file or filter.
    pub fn command(&self) -> Command {
        let mut command = self.command_for(&self.program);
        command.args(&self.args);
        command
    }

    pub(super) fn command_for(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| cwd.is_dir()) {
            command.current_dir(cwd);
        }
        command
    }

    /// The value that the program will see.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.env
            .get(name)
            .cloned()
            .unwrap_or_else(|| std::env::var(name).ok())
            .filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        self.env.insert(name.into(), Some(value.as_ref().to_string_lossy().into()));
    }

    /// The process that the keeper starts is then bubblewrap, and the program is below it.
    pub(super) fn is_wrapped(&self) -> bool {
        self.sandbox.as_ref().is_some_and(|sandbox| sandbox.support.level == Level::Mounts)
    }

    pub(super) fn prepare(mut self) -> io::Result<(Command, Belongings)> {
        if self.file.is_none() && self.sandbox.is_none() && self.filter.is_none() {
            return Ok((self.command(), Belongings::default()));
        }
        let folder = tempfile::Builder::new()
            .prefix("acp-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let place = folder.path().to_owned();
        if let Some(content) = &self.file {
            let file = place.join("settings.toml");
            std::fs::write(&file, content)?;
            self.args
                .iter_mut()
                .for_each(|arg| *arg = arg.replace("{file}", &file.to_string_lossy()));
        }
        if let Some(filter) = self.filter.take() {
            std::os::unix::fs::symlink(super::own_path()?, place.join(filter::NAME))?;
            self.set(&filter.variable, place.join(filter::NAME));
            self.set(filter::SETTINGS, serde_json::to_string(&filter)?);
        }
        let (command, _reserved) = match self.sandbox.take() {
            None => (self.command(), Reserved::default()),
            Some(mut sandbox) => {
                if !sandbox.is_open || sandbox.is_sealed_folder(&std::env::temp_dir().join("new")) {
                    std::fs::create_dir(place.join("tmp"))?;
                    self.set("TMPDIR", place.join("tmp"));
                    sandbox.set(&place, Access::Read);
                    sandbox.set(&place.join("tmp"), Access::Write);
                }
                sandbox.command(&self, &place)?
            }
        };
        Ok((command, Belongings { folder: Some(folder), _reserved }))
    }
}
