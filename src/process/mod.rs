//! Agent processes. Each runs under a keeper, which ends the agent's whole family when the
//! tower lets go of it or dies.

mod family;
pub mod filter;
pub mod keeper;
mod launch;
mod link;
mod run;
pub mod sandbox;

use std::fmt;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};

use serde::{Deserialize, Serialize};

pub use crate::base::program::{own_path, own_program};
pub use family::die_with_parent;
pub use launch::Launch;
pub use link::{Keeper, Link, Output};
pub use run::run;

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
