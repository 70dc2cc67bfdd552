//! Named sessions. Each has a holder: a tower in the background that keeps the session's agent
//! warm, and runs its callers' prompts in order, each under that caller's own policy.
//!
//! They talk in JSON lines on a private socket: a [`Request`] and then [`Input`]s one way,
//! [`Reply`]s the other.
//!
//! [`Input`]: crate::client::Input

mod caller;
mod server;

use std::io;
use std::path::PathBuf;

pub use caller::send;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use server::hold;
use tokio::io::{AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::base::error::Error;
use crate::base::home::Home;
use crate::client::{Job, Print, Report};

#[derive(Serialize, Deserialize)]
struct Request {
    /// See [`crate::base::presence::key`].
    key: String,
    job: Job,
    waits: bool,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// Until this has come, the prompt can safely be sent again.
    Accepted {
        ahead: usize,
        warnings: Vec<String>,
    },
    Refused(Error),
    Prints(Vec<Print>),
    Report(Box<Report>),
}

type Reader = Lines<BufReader<OwnedReadHalf>>;

fn socket(home: &Home, session: &str) -> io::Result<PathBuf> {
    crate::base::presence::socket(
        home,
        &format!("hold-{}", session.replace('-', "").chars().take(20).collect::<String>()),
    )
}

/// `None` when the other side has gone. It is safe to cancel.
async fn read<T: DeserializeOwned>(lines: &mut Reader) -> Option<T> {
    serde_json::from_str(&lines.next_line().await.ok()??).ok()
}

async fn write(peer: &mut OwnedWriteHalf, message: &impl Serialize) -> io::Result<()> {
    peer.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
}

pub fn session_name(text: &str) -> Result<String, String> {
    let is_plain =
        |name: &&str| (1..=100).contains(&name.chars().count()) && !name.contains(char::is_control);
    Some(text.trim())
        .filter(is_plain)
        .map(String::from)
        .ok_or("use 1 to 100 printable characters".into())
}
