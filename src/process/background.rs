//! The one way in which a tower starts another in the background.

use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};

use super::own_program;

/// Returns its stdout, if that is a pipe.
pub fn start(args: &[&str], stdin: Stdio, stdout: Stdio) -> std::io::Result<Option<ChildStdout>> {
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

/// In the started process, so that it needs neither its starter's terminal nor its folder.
pub fn let_go_of_starter() {
    rustix::process::setsid().ok();
    std::env::set_current_dir("/").ok();
}

/// Ends the pipe on which the starter waits.
pub fn close_stdout() {
    rustix::stdio::dup2_stdout(std::io::stderr()).ok();
}
