//! An ACP connection to a core in this process.

use std::collections::VecDeque;
use std::fmt::Display;
use std::future::{pending, poll_fn};
use std::path::Path;
use std::pin::Pin;
use std::task::{Poll, ready};

use serde_json::{Value, json};
use tokio::io::{AsyncRead, DuplexStream, ReadBuf};

use crate::acp::{Body, Frame, Framer, Message, Object, Outbox, Raw, code, field, method};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::catalog::Registry;
use crate::host::{self, Services};
use crate::router::{Core, Role};

const BUFFER: usize = 64 << 10;

pub struct Connection {
    stream: DuplexStream,
    pub out: Outbox,
    pub home: Home,
    /// With when its file was last changed.
    config: (Config, Option<std::time::SystemTime>),
    framer: Framer,
    buffer: Vec<u8>,
    lines: VecDeque<String>,
    last_id: u64,
}

/// Runs `client` against a core of its own. No agent is left when this returns.
pub async fn with_core<T>(
    home: &Home,
    services: Services,
    config: Config,
    registry: Registry,
    client: impl AsyncFnOnce(Connection) -> T,
) -> (T, Registry) {
    let (stream, cores_end) = tokio::io::duplex(BUFFER);
    let (input, output) = tokio::io::split(cores_end);
    let connection = Connection {
        stream,
        out: Outbox::default(),
        home: home.clone(),
        config: (config.clone(), crate::base::files::modified(&home.config_file())),
        // The core has applied the limit, and mapped ids may have added a few bytes.
        framer: Framer::with_limit(usize::MAX),
        buffer: vec![0; BUFFER],
        lines: VecDeque::new(),
        last_id: 0,
    };
    let core = Core::new(config, registry, Role::Headless);
    let (outcome, core) = tokio::join!(
        client(connection),
        host::serve(core, home, services, input, output, pending())
    );
    (outcome, core.into_registry())
}

impl Connection {
    /// As it is now, since a named session outlasts many a change to it.
    pub fn config(&mut self) -> Result<&Config> {
        let changed = crate::base::files::modified(&self.home.config_file());
        if changed != self.config.1 {
            self.config = (Config::load(&self.home)?, changed);
        }
        Ok(&self.config.0)
    }

    /// No files or terminals are offered, so agents use their own tools, which ask first.
    pub async fn initialize(&mut self) -> Result<()> {
        let capabilities = json!({"session": {"notices": {}}, "auth": {"terminal": true}});
        let params = json!({field::PROTOCOL_VERSION: 1, field::CLIENT_CAPABILITIES: capabilities});
        self.call(method::INITIALIZE, params, |_, _| {}).await.map(drop)
    }

    /// Returns the session's id.
    pub async fn new_session(&mut self, cwd: &Path) -> Result<String> {
        let params = json!({"cwd": cwd.to_string_lossy(), field::MCP_SERVERS: []});
        let result = self.call(method::NEW, params, |_, _| {}).await?;
        Ok(result[field::SESSION_ID].as_str().unwrap_or_default().into())
    }

    pub async fn resume(&mut self, session: &str, cwd: &str) -> Result<()> {
        let params = json!({field::SESSION_ID: session, "cwd": cwd, field::MCP_SERVERS: []});
        self.call(method::RESUME, params, |_, _| {}).await.map(drop)
    }

    /// Lets the agents free what they hold for the session.
    pub async fn close(&mut self, session: &str) {
        self.call(method::CLOSE, json!({field::SESSION_ID: session}), |_, _| {}).await.ok();
    }

    /// Between turns there is nobody to show anything to, or to ask. It is safe to cancel.
    pub async fn ignore(&mut self) {
        while let Ok(line) = self.next().await {
            if let Ok(Message { id: Some(id), body: Body::Call { .. }, .. }) = Message::parse(&line)
            {
                self.refuse(id);
            }
        }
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
            let broken = matches!(self.out.poll_send(&mut self.stream, cx), Poll::Ready(Err(_)));
            loop {
                if let Some(line) = self.buffered() {
                    return Poll::Ready(Ok(line));
                }
                let mut part = ReadBuf::new(&mut self.buffer);
                if broken
                    || ready!(Pin::new(&mut self.stream).poll_read(cx, &mut part)).is_err()
                    || part.filled().is_empty()
                {
                    return Poll::Ready(Err(Error::new(
                        Kind::Failed,
                        "the tower's core went away",
                        "try again",
                    )));
                }
                self.framer.feed(part.filled(), |frame| {
                    if let Frame::Line(line) = frame {
                        self.lines.extend(str::from_utf8(line).map(String::from));
                    }
                });
            }
        })
        .await
    }

    /// A line that has already arrived.
    pub fn buffered(&mut self) -> Option<String> {
        self.lines.pop_front()
    }
}

/// The core puts its own errors, whole, in `data`.
pub fn outcome(answer: Result<Raw<'_>, Raw<'_>>) -> Result<Value> {
    match answer {
        Ok(result) => Ok(result.parse().unwrap_or_else(
            || json!({field::STOP_REASON: result.get(field::STOP_REASON).and_then(Raw::text)}),
        )),
        Err(error) => Err(error.get("data").and_then(Raw::parse).unwrap_or_else(|| {
            let message = error.get("message").and_then(Raw::text).unwrap_or_default();
            Error::new(
                Kind::Failed,
                crate::base::text::one_line(&message, 600),
                "put that right, then try again",
            )
        })),
    }
}
