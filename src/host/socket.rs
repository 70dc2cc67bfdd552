//! A host's private socket, which speaks ACP. The first message says who calls, and why.

use std::io::{self, BufRead, Write};
use std::os::unix::net::{UnixListener as StdListener, UnixStream as StdStream};
use std::path::PathBuf;
use std::task::{Context, Poll};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use crate::acp::{Body, Message, Outbox, Raw, error_json, outcome};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::presence;
use crate::router::ClientKind;
use crate::router::extension::{CANCEL, CONNECT, Connect};

const PATIENCE: Duration = Duration::from_secs(2);
/// For a caller's first message. Its process may be slow to start writing on a busy machine.
const TIME_TO_INTRODUCE: Duration = Duration::from_secs(20);
const INTRODUCTION_LIMIT: usize = 16 << 10;
const CONNECT_ID: &str = "\"tower-connect\"";

pub struct Listener {
    socket: UnixListener,
    home: Home,
    introductions: JoinSet<Option<Caller>>,
}

/// A connection whose first message was in order.
pub struct Caller {
    pub purpose: Connect,
    pub stream: UnixStream,
    /// What has come behind that message.
    pub unread: Vec<u8>,
}

/// Takes the place of any socket of that name.
pub fn bind(home: &Home, name: &str) -> io::Result<StdListener> {
    let path = presence::socket(home, name)?;
    crate::base::files::create_private_folder(&home.running())?;
    std::fs::remove_file(&path).ok();
    StdListener::bind(path)
}

impl Listener {
    pub fn new(home: &Home, socket: StdListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: UnixListener::from_std(socket)?,
            home: home.clone(),
            introductions: JoinSet::new(),
        })
    }

    pub fn poll_caller(&mut self, cx: &mut Context<'_>) -> Poll<Caller> {
        while let Poll::Ready(Ok((stream, _))) = self.socket.poll_accept(cx) {
            let introduction = introduce(self.home.clone(), stream);
            self.introductions
                .spawn(async { tokio::time::timeout(TIME_TO_INTRODUCE, introduction).await.ok()? });
        }
        while let Poll::Ready(Some(done)) = self.introductions.poll_join_next(cx) {
            if let Ok(Some(caller)) = done {
                return Poll::Ready(caller);
            }
        }
        Poll::Pending
    }
}

async fn introduce(home: Home, mut stream: UnixStream) -> Option<Caller> {
    let mut line = Vec::with_capacity(4096);
    let unread = loop {
        if let Some(end) = memchr::memchr(b'\n', &line) {
            break line.split_off(end + 1);
        } else if line.len() > INTRODUCTION_LIMIT || stream.read_buf(&mut line).await.ok()? == 0 {
            return None;
        }
    };
    let message = Message::parse(str::from_utf8(&line).ok()?.trim()).ok()?;
    let Body::Call { method, params } = &message.body else { return None };
    let is_allowed = |purpose: &Connect| match purpose {
        Connect::Client { key, .. } => presence::key(&home).is_ok_and(|own| own == *key),
        Connect::Tools { .. } => true,
    };
    let purpose =
        Raw::trusted(&params.with(&[])).parse().filter(|own| method == CONNECT && is_allowed(own));
    let (mut answer, id) = (Outbox::default(), message.id?.json());
    match purpose {
        Some(_) => answer.result(id, "{}"),
        None => answer.error(
            id,
            error_json(&Error::new(
                Kind::PermissionDenied,
                "only the user's own towers may connect",
                "use the `tower` command",
            )),
        ),
    }
    // A caller that wants no answer may have gone already.
    stream.write_all(answer.pending()).await.ok();
    Some(Caller { purpose: purpose?, stream, unread })
}

fn connect_for(path: &std::path::Path, purpose: &Connect, then: &Outbox) -> io::Result<StdStream> {
    let (mut stream, mut out) = (StdStream::connect(path)?, Outbox::default());
    out.request(CONNECT_ID, CONNECT, json!(purpose));
    out.append(then);
    stream.write_all(out.pending()).map(|()| stream)
}

fn connect_as(home: &Home, name: &str, kind: ClientKind, then: &Outbox) -> io::Result<StdStream> {
    let path = presence::socket(home, name)?;
    path.metadata()?;
    connect_for(&path, &Connect::Client { key: presence::key(home)?, kind }, then)
}

/// The stream starts with the answer to `_tower/connect`, whose id is no number.
pub fn connect(home: &Home, name: &str, kind: ClientKind) -> io::Result<UnixStream> {
    let stream = connect_as(home, name, kind, &Outbox::default())?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

/// The stream carries MCP, to the tools of the agent that has this ticket.
pub fn connect_to_tools(path: &std::path::Path, ticket: String) -> io::Result<StdStream> {
    let stream = connect_for(path, &Connect::Tools { ticket }, &Outbox::default())?;
    match io::BufReader::with_capacity(1, &stream).skip_until(b'\n')? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(stream),
    }
}

/// One request to a host. The outer error means that it gave no answer.
pub fn call<T: DeserializeOwned>(
    home: &Home,
    name: &str,
    method: &str,
    params: impl Serialize,
) -> io::Result<Result<T>> {
    let mut request = Outbox::default();
    request.request(1, method, json!(params));
    let stream = connect_as(home, name, ClientKind::SCRIPT, &request)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    for line in io::BufReader::new(stream).lines() {
        if let Ok(message @ Message { body: Body::Answer(answer), .. }) = Message::parse(&line?)
            && (message.number() == Some(1) || answer.is_err())
        {
            return outcome(answer).map_or_else(
                |error| Ok(Err(error)),
                |result| Ok(Ok(serde_json::from_value(result)?)),
            );
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

/// Where work that outlasts any one host, such as a task, is told to stop.
pub struct CancelSocket {
    listener: Listener,
    path: PathBuf,
}

impl CancelSocket {
    pub fn listen(home: &Home, name: &str) -> Result<Self> {
        let listen = || {
            Ok(Self {
                listener: Listener::new(home, bind(home, name)?)?,
                path: presence::socket(home, name)?,
            })
        };
        listen().map_err(|cause: io::Error| Error::file("make a socket in", &home.running(), cause))
    }

    /// It does not wait, and does nothing if nobody listens.
    pub fn cancel(home: &Home, name: &str) {
        let mut notification = Outbox::default();
        notification.notify(CANCEL, "{}");
        connect_as(home, name, ClientKind::SCRIPT, &notification).ok();
    }

    pub async fn cancelled(&mut self) {
        loop {
            let Caller { purpose, unread, .. } =
                std::future::poll_fn(|cx| self.listener.poll_caller(cx)).await;
            let is_cancel = |message: Message<'_>| matches!(message.body, Body::Call { method, .. } if method == CANCEL);
            if matches!(purpose, Connect::Client { .. })
                && Message::parse(String::from_utf8_lossy(&unread).trim()).is_ok_and(is_cancel)
            {
                return;
            }
        }
    }
}

impl Drop for CancelSocket {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}
