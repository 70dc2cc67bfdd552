//! Agent processes. Each runs under a keeper, which ends the agent's whole family when the
//! tower lets go of it or dies.

mod family;
pub mod keeper;
mod link;
mod run;

use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdout, Command, Stdio};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub use family::die_with_parent;
pub use link::{Keeper, Link, Output};
pub use run::run;

/// How to start a program. It inherits the tower's environment, with `env` laid over it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
}

impl Launch {
    fn write_file(&mut self) -> std::io::Result<Option<NamedTempFile>> {
        let Some(content) = &self.file else { return Ok(None) };
        let file = NamedTempFile::with_suffix(".toml")?;
        std::fs::write(&file, content)?;
        for arg in &mut self.args {
            *arg = arg.replace("{file}", &file.path().to_string_lossy());
        }
        Ok(Some(file))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    NotStarted(String),
    /// The keeper itself was killed, and the agent with it.
    Lost,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Signalled(signal) => write!(f, "was killed by signal {signal}"),
            Self::NotStarted(cause) => write!(f, "could not be started: {cause}"),
            Self::Lost => f.write_str("was killed"),
        }
    }
}

/// Starts `tower` in the background, and returns its stdout if that is a pipe.
pub fn detach(args: &[&str], stdin: Stdio, stdout: Stdio) -> std::io::Result<Option<ChildStdout>> {
    let mut command = Command::new(own_program());
    command.arg0("tower").args(args).stdin(stdin).stdout(stdout).stderr(Stdio::null());
    // It works from the root folder, where a relative home would be another.
    command.envs(
        std::env::var_os("TOWER_HOME")
            .and_then(|home| Some(("TOWER_HOME", std::path::absolute(home).ok()?))),
    );
    let mut child = command.spawn()?;
    let stdout = child.stdout.take();
    // A server that lives long must not collect zombies.
    std::thread::Builder::new().stack_size(64 << 10).spawn(move || child.wait())?;
    Ok(stdout)
}

/// The tower's own program. On Linux the link still works after an upgrade replaced the file.
pub fn own_program() -> PathBuf {
    if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe().unwrap_or_else(|_| "tower".into())
    }
}
