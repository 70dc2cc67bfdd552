//! `tower mcp --via`: what an agent starts to reach the tools of the tower that runs it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::acp::{Body, Message, Outbox, code};
use crate::base::error::{Error, Kind, Result};
use crate::host::socket;
use crate::router::TICKET;

/// Where a pane's tools are now. Its TUI outlives the tower that has started it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub program: PathBuf,
    pub socket: PathBuf,
    pub ticket: String,
}

/// `via` is a tower's socket, or a file that holds an [`Address`].
pub fn relay(via: &Path) -> Result<()> {
    match via.is_file() {
        true => relay_to_latest(via).map_err(|cause| Error::output(&cause)),
        false => relay_to(via),
    }
}

/// Copies bytes between stdio and the tower, until either side ends.
fn relay_to(socket: &Path) -> Result<()> {
    let gone = |cause| {
        let message = format!("the tower has gone, or is of another release: {cause}");
        Error::new(Kind::NotFound, message, "restart the editor, or use `tower mcp` without --via")
    };
    let ticket = std::env::var(TICKET).unwrap_or_default();
    let mut from_tower = socket::connect_to_tools(socket, ticket).map_err(gone)?;
    let mut to_tower = from_tower.try_clone().map_err(gone)?;
    std::thread::spawn(move || {
        copy(&mut io::stdin(), &mut to_tower).ok();
        to_tower.shutdown(std::net::Shutdown::Write)
    });
    copy(&mut from_tower, &mut io::stdout()).map_err(|cause| Error::output(&cause))
}

/// `io::copy` splices, and Linux then keeps a pipe locked while it waits for the socket.
fn copy(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<()> {
    io::copy(from, to).map(drop)
}

/// Each message goes to the tower that the file names at that moment.
fn relay_to_latest(file: &Path) -> io::Result<()> {
    let (mut link, mut handshake) = (None::<(Address, UnixStream)>, String::new());
    for line in io::stdin().lines() {
        let line = line? + "\n";
        let mut send = || {
            let address: Address = serde_json::from_slice(&std::fs::read(file)?)?;
            let stream = match link.take().filter(|(known, _)| *known == address) {
                Some((_, stream)) => stream,
                None => connect(&address, &handshake)?,
            };
            link.insert((address, stream)).1.write_all(line.as_bytes())
        };
        let (sent, message) = (send(), Message::parse(line.trim_end()));
        let Ok(Message { id, body: Body::Call { method, .. }, .. }) = message else { continue };
        if let (Err(_), Some(id)) = (sent, id) {
            let mut answer = Outbox::default();
            answer.refuse(id.json(), code::INTERNAL, "no tower has this conversation open");
            io::stdout().write_all(answer.pending())?;
        } else if matches!(&*method, "initialize" | "notifications/initialized") {
            handshake += &line;
        }
    }
    Ok(())
}

fn connect(address: &Address, handshake: &str) -> io::Result<UnixStream> {
    let mut stream = socket::connect_to_tools(&address.socket, address.ticket.clone())?;
    stream.write_all(handshake.as_bytes())?;
    // The agent has had its answer to `initialize` from an earlier tower.
    let mut lines =
        BufReader::new(stream.try_clone()?).lines().skip(usize::from(!handshake.is_empty()));
    std::thread::spawn(move || lines.try_for_each(|line| writeln!(io::stdout(), "{}", line?)));
    Ok(stream)
}
