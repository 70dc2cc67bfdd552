//! Where Herdr listens, which decides whether the agents in panes can be reached.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

/// In Herdr's own order.
pub fn socket() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    if let Some(path) = variable("HERDR_SOCKET_PATH") {
        return Some(path.into());
    }
    let config = variable("XDG_CONFIG_HOME").map(PathBuf::from);
    let mut folder = config.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("herdr");
    if let Some(session) = variable("HERDR_SESSION").filter(|session| session != "default") {
        folder = folder.join("sessions").join(session);
    }
    Some(folder.join("herdr.sock"))
}

/// Waits for nothing. A killed server leaves its socket behind, but that refuses the connection.
pub fn is_listening() -> bool {
    socket().is_some_and(|socket| UnixStream::connect(socket).is_ok())
}
