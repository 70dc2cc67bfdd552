//! Finding a running Herdr, the terminal multiplexer.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

pub const OLDEST_PROTOCOL: u64 = 20;
pub const OLDEST_RELEASE: &str = "0.8.2";

#[derive(Deserialize)]
pub struct Pong {
    pub version: String,
    pub protocol: u64,
}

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

/// A killed server leaves its socket behind, so only an answer shows that it runs.
pub fn ping(socket: &Path) -> io::Result<Pong> {
    let mut server = UnixStream::connect(socket)?;
    server.set_read_timeout(Some(Duration::from_secs(3)))?;
    server.write_all(b"{\"id\":\"tower\",\"method\":\"ping\",\"params\":{}}\n")?;
    let mut line = String::new();
    BufReader::new(server.take(1 << 20)).read_line(&mut line)?;
    Ok(Pong::deserialize(&line.parse::<Value>()?["result"])?)
}
