//! The test's end of the scriptable agent in `tests/puppet`.

use std::fs::File;
use std::io::{BufRead, BufReader, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use serde_json::{Value, json};

use super::world::test_agent;
use super::{PATIENCE, Peer, chunk, wait_readable};

/// Where the processes of one agent report to the test.
pub struct Stage {
    socket: PathBuf,
    listener: UnixListener,
}

pub struct Puppet {
    peer: Peer,
    pub stderr: File,
    orders: BufReader<UnixStream>,
    /// Its `args`, `env` and `cwd`.
    pub launch: Value,
    /// The params of `initialize` and of the latest `session/new`.
    pub greeting: Value,
    pub setup: Value,
}

impl Stage {
    pub fn new(folder: &Path, name: &str) -> Self {
        let socket = folder.join(format!("{name}-socket"));
        Self { listener: UnixListener::bind(&socket).unwrap(), socket }
    }

    pub fn command(&self) -> [String; 2] {
        [test_agent("puppet"), self.socket.clone()].map(|path| path.display().to_string())
    }

    /// Waits for the tower to start the agent.
    pub fn started(&self) -> Puppet {
        wait_readable(&self.listener);
        let (socket, _) = self.listener.accept().unwrap();
        socket.set_read_timeout(PATIENCE.try_into().ok()).unwrap();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let mut byte = [0];
        let mut data = [IoSliceMut::new(&mut byte)];
        // Another test's child must not inherit the pipes.
        #[cfg(target_os = "linux")]
        let flags = RecvFlags::CMSG_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = RecvFlags::empty();
        rustix::net::recvmsg(&socket, &mut data, &mut rights, flags).unwrap();
        let Some(RecvAncillaryMessage::ScmRights(pipes)) = rights.drain().next() else { panic!() };
        let [stdin, stdout, stderr]: [OwnedFd; 3] = pipes.collect::<Vec<_>>().try_into().unwrap();
        let (mut orders, mut line) = (BufReader::new(socket), String::new());
        orders.read_line(&mut line).unwrap();
        Puppet {
            peer: Peer::new(stdin, stdout),
            stderr: stderr.into(),
            orders,
            launch: serde_json::from_str(&line).unwrap(),
            greeting: Value::Null,
            setup: Value::Null,
        }
    }

    pub fn greeted(&self, capabilities: Value) -> Puppet {
        let mut puppet = self.started();
        puppet.greet(json!({"agentCapabilities": capabilities}));
        puppet
    }

    /// Started, greeted, and with the session `s` open.
    pub fn opened(&self) -> Puppet {
        let mut puppet = self.greeted(json!({}));
        puppet.open("s", json!({}));
        puppet
    }

    pub fn is_empty(&self) -> bool {
        self.listener.set_nonblocking(true).unwrap();
        let empty = self.listener.accept().is_err();
        self.listener.set_nonblocking(false).unwrap();
        empty
    }
}

impl Puppet {
    /// Where the test finds what the agent sees at this path, whatever is mounted there.
    #[cfg(target_os = "linux")]
    pub fn sees(&self, path: &str) -> PathBuf {
        let peer = rustix::net::sockopt::socket_peercred(self.orders.get_ref()).unwrap();
        format!("/proc/{}/root{path}", peer.pid.as_raw_nonzero()).into()
    }

    #[cfg(not(target_os = "linux"))]
    pub fn sees(&self, path: &str) -> PathBuf {
        path.into()
    }

    pub fn greet(&mut self, mut result: Value) {
        result["protocolVersion"] = json!(1);
        self.greeting = self.serve("initialize", result);
    }

    pub fn open(&mut self, session: &str, mut result: Value) {
        result["sessionId"] = json!(session);
        self.setup = self.serve("session/new", result);
    }

    #[track_caller]
    pub fn prompt(&mut self) -> Value {
        self.expect("session/prompt")
    }

    pub fn update(&mut self, session: &str, update: Value) {
        self.notify("session/update", json!({"sessionId": session, "update": update}));
    }

    pub fn say(&mut self, text: &str) {
        self.update("s", chunk(text));
    }

    pub fn tool(&mut self, mut call: Value) {
        call["sessionUpdate"] =
            json!(if call["title"].is_null() { "tool_call_update" } else { "tool_call" });
        self.update("s", call);
    }

    pub fn end(&mut self, prompt: &Value, stop_reason: &str) {
        self.reply(prompt, json!({"stopReason": stop_reason}));
    }

    /// Answers the next prompt with `text`, and returns the prompt's blocks.
    #[track_caller]
    pub fn answers(&mut self, text: &str) -> Value {
        let mut prompt = self.prompt();
        self.update(prompt["params"]["sessionId"].as_str().unwrap(), chunk(text));
        self.end(&prompt, "end_turn");
        prompt["params"]["prompt"].take()
    }

    /// Lists "always" first, as Gemini does. Returns the request's id.
    pub fn ask(&mut self, call: Value) -> Value {
        let options = ["allow_always", "allow_once", "reject_always", "reject_once"]
            .map(|kind| json!({"optionId": kind, "name": kind, "kind": kind}));
        let params = json!({"sessionId": "s", "toolCall": call, "options": options});
        self.request("session/request_permission", params)
    }

    pub fn exit(&mut self, status: i32) {
        writeln!(self.orders.get_mut(), "{status}").unwrap();
        self.wait_until_gone();
    }

    /// Starts a grandchild of the tower that leaves the process group and ignores SIGTERM.
    pub fn start_straggler(&mut self) {
        writeln!(self.orders.get_mut(), "straggler").unwrap();
        let mut line = String::new();
        self.orders.read_line(&mut line).unwrap();
        assert_eq!(line, "started\n");
    }

    /// The socket closes when the agent and its stragglers have all ended.
    pub fn wait_until_gone(&mut self) {
        self.orders.get_ref().set_read_timeout(Some(std::time::Duration::from_secs(30))).ok();
        assert_eq!(self.orders.read_line(&mut String::new()).expect("a process is left"), 0);
    }

    pub fn is_gone(&mut self) -> bool {
        self.orders.get_ref().set_nonblocking(true).unwrap();
        self.orders.read_line(&mut String::new()).is_ok()
    }
}

impl Deref for Puppet {
    type Target = Peer;

    fn deref(&self) -> &Peer {
        &self.peer
    }
}

impl DerefMut for Puppet {
    fn deref_mut(&mut self) -> &mut Peer {
        &mut self.peer
    }
}
