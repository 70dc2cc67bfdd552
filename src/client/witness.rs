//! How a turn lets its changes to files be recorded.

use std::path::{Path, PathBuf};

use crate::base::changes::Activity;
use crate::base::error::Result;

/// From the session, the turn's number and the working folder.
pub type MakeWitness = fn(&str, u32, &Path) -> Option<Box<dyn Witness>>;

pub trait Witness: Send {
    /// An empty one, for the turn to fill.
    fn activity(&self) -> Activity;

    /// A tool call has ended.
    fn after_call(&mut self, activity: &mut Activity) -> Result<()>;

    /// The agent is about to be able to change any file.
    fn before_command(&mut self) -> Result<()>;

    /// Returns the changed files.
    fn end(self: Box<Self>, activity: Activity) -> Result<Vec<PathBuf>>;
}
