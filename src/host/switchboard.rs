//! Connects the core with the threads that serve its agents' tool calls.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::router::{Caller, Core};

/// A delegate may wait for `cancel_grace`, and then for its agent to end.
const TIME_TO_LEAVE: Duration = Duration::from_secs(8);

/// An agent's word of a tool call may come just after the call.
const TIME_TO_ANNOUNCE: Duration = Duration::from_secs(10);

pub type Work = Box<dyn FnOnce() + Send>;

/// What the tools do for a tower. Each runs on a thread of its own.
#[derive(Clone, Copy)]
pub struct Tools {
    /// Serves one agent's connection, until it closes.
    pub serve: fn(&Home, &UnixStream, Extension),
    /// The work that is left to do for a session that was closed.
    pub leftovers: fn(&Home, &str) -> Option<Work>,
}

struct Unknown {
    ticket: String,
    input: Value,
    reply: oneshot::Sender<Result<(Caller, watch::Receiver<()>)>>,
}

enum Request {
    Identify(Unknown),
    Ask { turn: u64, call: String, reply: oneshot::Sender<bool> },
    Denied { turn: u64, error: Error },
}

/// One agent's line to the core.
#[derive(Clone)]
pub struct Extension {
    requests: mpsc::UnboundedSender<Request>,
    ticket: String,
}

impl Extension {
    /// The channel closes when the caller's turn ends or is called off.
    pub async fn identify(&self, input: Value) -> Result<(Caller, watch::Receiver<()>)> {
        let (reply, answer) = oneshot::channel();
        self.requests
            .send(Request::Identify(Unknown { ticket: self.ticket.clone(), input, reply }))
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
    pub fn report_denial(&self, turn: u64, error: Error) {
        self.requests.send(Request::Denied { turn, error }).ok();
    }

    /// Dropping this takes the question back.
    pub async fn ask(&self, turn: u64, call: String) -> bool {
        let (reply, answer) = oneshot::channel();
        self.requests.send(Request::Ask { turn, call, reply }).ok();
        answer.await.unwrap_or(false)
    }
}

pub struct Switchboard {
    tools: Tools,
    home: Home,
    requests: (mpsc::UnboundedSender<Request>, mpsc::UnboundedReceiver<Request>),
    unknown: Vec<Unknown>,
    turns: HashMap<u64, watch::Sender<()>>,
    questions: HashMap<u64, oneshot::Sender<bool>>,
    streams: Vec<Weak<UnixStream>>,
    /// Each thread holds a sender.
    threads: (mpsc::Sender<()>, mpsc::Receiver<()>),
}

impl Switchboard {
    pub fn new(home: &Home, tools: Tools) -> Self {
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
        let (stream, home, serve) = (Arc::new(stream), self.home.clone(), self.tools.serve);
        self.streams.retain(|stream| stream.strong_count() > 0);
        self.streams.push(Arc::downgrade(&stream));
        let extension = Extension { requests: self.requests.0.clone(), ticket };
        self.spawn(move || serve(&home, &stream, extension));
    }

    pub fn session_closed(&self, session: &str) {
        (self.tools.leftovers)(&self.home, session).into_iter().for_each(|work| self.spawn(work));
    }

    pub fn decided(&mut self, question: u64, allowed: bool) {
        self.questions.remove(&question).map(|reply| reply.send(allowed));
    }

    pub fn serve(&mut self, core: &mut Core, cx: &mut Context<'_>) {
        while let Poll::Ready(Some(request)) = self.requests.1.poll_recv(cx) {
            match request {
                Request::Identify(unknown) => self.unknown.push(unknown),
                Request::Denied { turn, error } => core.report_denial(turn, &error),
                Request::Ask { turn, call, reply } => {
                    self.questions
                        .extend(core.ask_for_tool(turn, &call).map(|number| (number, reply)));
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
            match core.caller(&unknown.ticket, &unknown.input) {
                Some(caller) => drop(unknown.reply.send(caller.map(with_turn))),
                None => self.unknown.push(unknown),
            }
        }
        self.turns.retain(|turn, _| core.turn_is_running(*turn));
        for (number, _) in self.questions.extract_if(|_, reply| reply.poll_closed(cx).is_ready()) {
            core.withdraw_tool_question(number);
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
