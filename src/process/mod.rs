//! Agent processes. Each runs under a keeper, which ends the agent's whole family when the
//! tower lets go of it or dies.

pub mod background;
mod family;
pub mod filter;
pub mod keeper;
mod launch;
mod link;
mod run;
pub mod sandbox;

use std::fmt;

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
