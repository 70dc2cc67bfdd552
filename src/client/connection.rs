//! An ACP connection to a host: one in this process, or another through its socket.

use std::collections::VecDeque;
use std::fmt::Display;
use std::future::{pending, poll_fn};
use std::path::Path;
use std::task::{Poll, ready};

use serde_json::{Value, json};

use crate::acp::{
    Body, Frame, Framer, Incoming, Message, Object, Outbox, Raw, UpdateReader, code, field, method,
    outcome,
};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::presence::HostId;
use crate::catalog::Registry;
use crate::host::{self, Services, Stream};
use crate::router::extension::Reached;
use crate::router::{ClientKind, Lifetime, Router};

const TIME_TO_ANSWER: std::time::Duration = std::time::Duration::from_secs(15);
const BUFFER: usize = 64 << 10;

pub struct Connection {
    stream: Box<dyn Stream>,
    pub out: Outbox,
    pub config: Config,
    /// The MCP servers of the sessions that it opens.
    pub servers: Vec<Value>,
    pub reader: UpdateReader,
    framer: Framer,
    lines: Lines,
    last_id: u64,
    is_lost: bool,
}

#[derive(Default)]
struct Lines {
    ready: VecDeque<String>,
    /// Updates, until the host has said how far they reach. If it goes first, the next sends them again.
    unconfirmed: VecDeque<String>,
    reached: Option<Reached>,
    reader: UpdateReader,
}

impl Lines {
    fn add(&mut self, line: &str) {
        if self.reached.is_some() && matches!(self.reader.read(line), Ok(Incoming::Update(_))) {
            return self.unconfirmed.push_back(line.into());
        }
        self.ready.append(&mut self.unconfirmed);
        match Reached::in_line(line) {
            Some(reached) => self.reached = Some(reached),
            None => self.ready.push_back(line.into()),
        }
    }
}

/// Runs `client` against a host of its own, in this process. No agent is left when this returns.
pub async fn with_host<T>(
    home: &Home,
    services: Services,
    config: Config,
    registry: Registry,
    kind: ClientKind,
    client: impl AsyncFnOnce(Connection) -> T,
) -> (T, Registry) {
    let (stream, hosts_end) = tokio::io::duplex(BUFFER);
    let connection = Connection::over(stream, config.clone());
    let router = Router::new(config, registry, Lifetime::Foreground);
    let (outcome, router) = tokio::join!(
        client(connection),
        host::serve(router, home, services, (kind, hosts_end), pending())
    );
    (outcome, router.into_registry())
}

impl Connection {
    fn over(stream: impl Stream + 'static, config: Config) -> Self {
        Self {
            stream: Box::new(stream),
            out: Outbox::default(),
            config,
            servers: Vec::new(),
            reader: UpdateReader::default(),
            // The host has applied the limit, and mapped ids may have added a few bytes.
            framer: Framer::with_limit(usize::MAX),
            lines: Lines::default(),
            last_id: 0,
            is_lost: false,
        }
    }

    /// `None` when that host does not listen.
    pub fn to(home: &Home, host: &HostId, kind: ClientKind) -> Result<Option<Self>> {
        crate::base::presence::check_release(home, host)?;
        let config = Config::load(home)?;
        Ok(host::socket::connect(home, host.as_str(), kind)
            .ok()
            .map(|stream| Self::over(stream, config)))
    }

    /// How far the session's updates have got, where the host says that.
    pub fn reached(&self) -> Option<Reached> {
        self.lines.reached
    }

    /// The host has hung up, or ended.
    pub fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// No files or terminals are offered, so agents use their own tools, which ask first.
    pub async fn initialize(&mut self) -> Result<()> {
        let capabilities = json!({"session": {"notices": {}}, "auth": {"terminal": true}});
        let params = json!({field::PROTOCOL_VERSION: 1, field::CLIENT_CAPABILITIES: capabilities});
        self.call(method::INITIALIZE, params, |_, _| {}).await.map(drop)
    }

    /// For a host in another process, which may be stopped.
    pub async fn initialize_in_time(&mut self) -> Result<()> {
        tokio::time::timeout(TIME_TO_ANSWER, self.initialize())
            .await
            .map_err(|_| crate::base::presence::not_answering())?
    }

    /// Returns the session's id.
    pub async fn new_session(&mut self, cwd: &Path) -> Result<String> {
        let params = json!({"cwd": cwd.to_string_lossy(), field::MCP_SERVERS: self.servers});
        let result = self.call(method::NEW, params, |_, _| {}).await?;
        Ok(result[field::SESSION_ID].as_str().unwrap_or_default().into())
    }

    pub async fn resume(&mut self, session: &str, cwd: &str) -> Result<()> {
        let params =
            json!({field::SESSION_ID: session, "cwd": cwd, field::MCP_SERVERS: self.servers});
        self.call(method::RESUME, params, |_, _| {}).await.map(drop)
    }

    /// Lets the agents free what they hold for the session.
    pub async fn close(&mut self, session: &str) {
        self.call(method::CLOSE, json!({field::SESSION_ID: session}), |_, _| {}).await.ok();
    }

    pub fn request(&mut self, method: &str, params: impl Display) -> u64 {
        self.last_id += 1;
        self.out.request(self.last_id, method, params);
        self.last_id
    }

    /// Waits for the answer. Requests that come meanwhile are refused.
    pub async fn call(
        &mut self,
        method: &str,
        params: Value,
        mut notified: impl FnMut(&str, &Object<'_>),
    ) -> Result<Value> {
        let id = self.request(method, params);
        loop {
            let line = self.next().await?;
            let Ok(message) = Message::parse(&line) else { continue };
            match (&message.body, message.id) {
                (Body::Answer(answer), _) if message.number() == Some(id) => {
                    return outcome(*answer);
                }
                (Body::Answer(_), _) => {}
                (Body::Call { .. }, Some(id)) => self.refuse(id),
                (Body::Call { method, params }, None) => notified(method, params),
            }
        }
    }

    pub fn refuse(&mut self, id: Raw<'_>) {
        self.out.refuse(id.json(), code::METHOD_NOT_FOUND, "the client does not offer this method");
    }

    /// The next line, sending what is queued meanwhile. It is safe to cancel.
    pub async fn next(&mut self) -> Result<String> {
        poll_fn(|cx| {
            // A host that no longer reads may still have sent its last answers.
            let _ = self.out.poll_send(&mut self.stream, cx);
            loop {
                if let Some(line) = self.buffered() {
                    return Poll::Ready(Ok(line));
                }
                if ready!(self.framer.poll_read(&mut self.stream, cx)).unwrap_or(0) == 0 {
                    self.is_lost = true;
                    return Poll::Ready(Err(Error::new(
                        Kind::Crashed,
                        "the tower that had this session has ended",
                        "`tower session show` has how far it got",
                    )));
                }
                self.framer.take_lines(|frame| {
                    if let Frame::Line(line) = frame {
                        simdutf8::basic::from_utf8(line)
                            .iter()
                            .for_each(|line| self.lines.add(line));
                    }
                });
            }
        })
        .await
    }

    /// A line that has already arrived.
    pub fn buffered(&mut self) -> Option<String> {
        self.lines.ready.pop_front()
    }
}
