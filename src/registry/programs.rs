//! Finding an agent's program.

use std::path::PathBuf;

/// Relative entries of `PATH` are skipped: they would run a program out of a cloned project.
pub fn find(command: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    which::which_in(command, std::env::join_paths(folders).ok(), "/").ok()
}
