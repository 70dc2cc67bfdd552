//! The socket on which a running tower takes one-line commands from the user's other processes.

use std::io::{self, Write};
use std::task::{Context, Poll};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use crate::base::home::Home;
use crate::base::presence::{key, socket};

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Status,
    /// The turn of the session with this id. The answer says whether there was one.
    Cancel(String),
    /// The answer says whether it will.
    Leave {
        force: bool,
    },
    /// With an agent's ticket. After one byte in answer, the connection carries MCP.
    Tools(String),
}

pub struct Control {
    listener: UnixListener,
    home: Home,
    /// Reading gives a command, and answering gives nothing.
    talks: JoinSet<Option<(Command, UnixStream)>>,
}

impl Control {
    pub fn listen(home: &Home, id: &str) -> io::Result<Self> {
        Ok(Self {
            listener: UnixListener::bind(socket(home, id)?)?,
            home: home.clone(),
            talks: JoinSet::new(),
        })
    }

    /// Answers the commands that have come.
    pub fn serve(
        &mut self,
        cx: &mut Context<'_>,
        mut obey: impl FnMut(Command) -> Value,
        mut connect: impl FnMut(String, std::os::unix::net::UnixStream),
    ) {
        while let Poll::Ready(Ok((mut caller, _))) = self.listener.poll_accept(cx) {
            let home = self.home.clone();
            self.talks.spawn(async move {
                let mut lines = BufReader::new((&mut caller).take(4096)).lines();
                let mut next =
                    async || tokio::time::timeout(PATIENCE, lines.next_line()).await.ok()?.ok()?;
                let command = serde_json::from_str(&next().await?).ok()?;
                // An agent has its ticket for the tools. All else takes the key, on a second line.
                let is_allowed =
                    matches!(command, Command::Tools(_)) || next().await? == key(&home).ok()?;
                is_allowed.then_some((command, caller))
            });
        }
        while let Poll::Ready(Some(talk)) = self.talks.poll_join_next(cx) {
            let Ok(Some((command, mut caller))) = talk else { continue };
            if let Command::Tools(ticket) = command {
                let greeted = caller
                    .into_std()
                    .and_then(|mut caller| caller.write_all(b"\n").map(|()| caller));
                greeted.map(|caller| connect(ticket, caller)).ok();
                continue;
            }
            let answer = obey(command).to_string();
            self.talks.spawn(async move {
                tokio::time::timeout(PATIENCE, caller.write_all(answer.as_bytes())).await.ok();
                None
            });
        }
    }
}

pub fn ask(home: &Home, id: &str, command: &Command) -> io::Result<Value> {
    let mut tower = std::os::unix::net::UnixStream::connect(socket(home, id)?)?;
    tower.set_read_timeout(Some(PATIENCE))?;
    tower.write_all(format!("{}\n{}\n", json!(command), key(home)?).as_bytes())?;
    Ok(serde_json::from_reader(io::BufReader::new(tower))?)
}
