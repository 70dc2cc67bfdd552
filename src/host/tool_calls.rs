//! Connects the router with the threads that serve its agents' tool calls.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::router::{Caller, Router};

/// A delegate may wait for `cancel_grace`, and then for its agent to end.
const TIME_TO_LEAVE: Duration = Duration::from_secs(8);

/// An agent's word of a tool call may come just after the call.
const TIME_TO_ANNOUNCE: Duration = Duration::from_secs(10);

pub type Cleanup = Box<dyn FnOnce() + Send>;

/// The tower's MCP server, which builds on the host. Each call has a thread of its own.
pub trait Tools: Sync {
    /// Serves one agent's connection, until it closes.
    fn serve(&self, home: &Home, stream: &UnixStream, line: AgentLine);

    /// What is left to do for a session that was closed.
    fn cleanup(&self, home: &Home, session: &str) -> Option<Cleanup>;
}

struct Unknown {
    ticket: String,
    input: Value,
    reply: oneshot::Sender<Result<(Caller, watch::Receiver<()>)>>,
}

enum FromTool {
    Identify(Unknown),
    Ask { turn: u64, call: String, reply: oneshot::Sender<bool> },
    Denied { turn: u64, error: Error, told: oneshot::Sender<()> },
}

/// One agent's line to the router.
#[derive(Clone)]
pub struct AgentLine {
    requests: mpsc::UnboundedSender<FromTool>,
    ticket: String,
}

impl AgentLine {
    /// The channel closes when the caller's turn ends or is called off.
    pub async fn identify(&self, input: Value) -> Result<(Caller, watch::Receiver<()>)> {
        let (reply, answer) = oneshot::channel();
        self.requests
            .send(FromTool::Identify(Unknown { ticket: self.ticket.clone(), input, reply }))
            .ok();
        let answer = tokio::time::timeout(TIME_TO_ANNOUNCE, answer).await.ok().and_then(Result::ok);
        answer.unwrap_or_else(|| {
            Err(Error::new(
                Kind::Conflict,
                "the tower cannot tell which session calls",
                "try again",
            ))
        })
    }

    /// Work that the turn passed on was denied something, so the turn is no success either.
    pub async fn report_denial(&self, turn: u64, error: Error) {
        // The turn may end as soon as its agent hears of this.
        let (told, has_told) = oneshot::channel();
        self.requests.send(FromTool::Denied { turn, error, told }).ok();
        has_told.await.ok();
    }

    /// Dropping this takes the question back.
    pub async fn ask(&self, turn: u64, call: String) -> bool {
        let (reply, answer) = oneshot::channel();
        self.requests.send(FromTool::Ask { turn, call, reply }).ok();
        answer.await.unwrap_or(false)
    }
}

pub struct ToolCalls {
    tools: &'static dyn Tools,
    home: Home,
    requests: (mpsc::UnboundedSender<FromTool>, mpsc::UnboundedReceiver<FromTool>),
    unknown: Vec<Unknown>,
    turns: HashMap<u64, watch::Sender<()>>,
    questions: HashMap<u64, oneshot::Sender<bool>>,
    streams: Vec<Weak<UnixStream>>,
    /// Each thread holds a sender.
    threads: (mpsc::Sender<()>, mpsc::Receiver<()>),
}

impl ToolCalls {
    pub fn new(home: &Home, tools: &'static dyn Tools) -> Self {
        Self {
            tools,
            home: home.clone(),
            requests: mpsc::unbounded_channel(),
            unknown: Vec::new(),
            turns: HashMap::new(),
            questions: HashMap::new(),
            streams: Vec::new(),
            threads: mpsc::channel(1),
        }
    }

    fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        let running = self.threads.0.clone();
        let started = std::thread::Builder::new().spawn(move || {
            work();
            drop(running);
        });
        started.inspect_err(|cause| tracing::warn!("no thread for the tools: {cause}")).ok();
    }

    pub fn connect(&mut self, ticket: String, stream: UnixStream) {
        let (stream, home, tools) = (Arc::new(stream), self.home.clone(), self.tools);
        self.streams.retain(|stream| stream.strong_count() > 0);
        self.streams.push(Arc::downgrade(&stream));
        let line = AgentLine { requests: self.requests.0.clone(), ticket };
        self.spawn(move || tools.serve(&home, &stream, line));
    }

    pub fn session_closed(&self, session: &str) {
        self.tools.cleanup(&self.home, session).into_iter().for_each(|work| self.spawn(work));
    }

    pub fn decided(&mut self, question: u64, allowed: bool) {
        self.questions.remove(&question).map(|reply| reply.send(allowed));
    }

    pub fn serve(&mut self, router: &mut Router, cx: &mut Context<'_>) {
        while let Poll::Ready(Some(request)) = self.requests.1.poll_recv(cx) {
            match request {
                FromTool::Identify(unknown) => self.unknown.push(unknown),
                FromTool::Denied { turn, error, told } => {
                    router.report_denial(turn, &error);
                    told.send(()).ok();
                }
                FromTool::Ask { turn, call, reply } => {
                    self.questions
                        .extend(router.ask_for_tool(turn, &call).map(|number| (number, reply)));
                }
            }
        }
        for unknown in
            std::mem::take(&mut self.unknown).into_iter().filter(|own| !own.reply.is_closed())
        {
            let with_turn = |caller: Caller| {
                let turn = self.turns.entry(caller.turn).or_default().subscribe();
                (caller, turn)
            };
            match router.caller(&unknown.ticket, &unknown.input) {
                Some(caller) => drop(unknown.reply.send(caller.map(with_turn))),
                None => self.unknown.push(unknown),
            }
        }
        self.turns.retain(|turn, _| router.turn_is_running(*turn));
        for (number, _) in self.questions.extract_if(|_, reply| reply.poll_closed(cx).is_ready()) {
            router.withdraw_tool_question(number);
        }
    }

    /// Calls off every delegate, and waits for their agents to end.
    pub async fn close(self) {
        let Self {
            requests, unknown, turns, questions, streams, threads: (own, mut running), ..
        } = self;
        drop((requests, unknown, turns, questions, own));
        for stream in streams.iter().filter_map(Weak::upgrade) {
            stream.shutdown(std::net::Shutdown::Both).ok();
        }
        tokio::time::timeout(TIME_TO_LEAVE, running.recv()).await.ok();
    }
}
