//! The tower's end of one agent process.

use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::{Pin, pin};
use std::process::Stdio;
use std::task::{Context, Poll};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::{Ending, Launch, keeper, own_program};
use crate::acp::{Frame, Framer, Outbox};
use crate::base::stdio::widen;

/// All that a pipe holds, so that what an agent has complained of is known before its answer is judged.
const STDERR_READ_SIZE: usize = 64 << 10;
/// Only an agent that is sent this much gets a wide pipe for it, since a user may have only so many.
const LARGE_INPUT: usize = 1 << 20;

pub enum Output<'a> {
    Frame(Frame<'a>),
    Stderr(&'a [u8]),
    /// Comes last, after everything that the agent wrote.
    Ended(Ending),
}

pub struct Link {
    keeper: Child,
    lifeline: UnixStream,
    stdin: Option<pipe::Sender>,
    /// Its stdin has been widened.
    is_wide: bool,
    stdout: Option<pipe::Receiver>,
    stderr: Option<pipe::Receiver>,
    framer: Framer,
    report: Vec<u8>,
    ending: Option<Ending>,
}

/// A keeper that waits to be told what to start. It leaves when this is dropped.
pub struct Keeper {
    process: Child,
    lifeline: std::os::unix::net::UnixStream,
}

impl Keeper {
    pub fn start() -> io::Result<Self> {
        let (lifeline, keepers_end) = std::os::unix::net::UnixStream::pair()?;
        let process = Command::new(own_program())
            .arg0(keeper::NAME)
            .stdin(OwnedFd::from(keepers_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process, lifeline })
    }

    /// Returns once it has left.
    pub async fn dismiss(mut self) {
        drop(self.lifeline);
        self.process.wait().await.ok();
    }
}

impl Link {
    pub fn start(launch: &Launch, mut waiting: Option<Keeper>) -> io::Result<Self> {
        waiting.take_if(|keeper| !matches!(keeper.process.try_wait(), Ok(None)));
        let Keeper { process: keeper, mut lifeline } = waiting.map_or_else(Keeper::start, Ok)?;
        let (agent_in, stdin) = io::pipe()?;
        let (stdout, agent_out) = io::pipe()?;
        let (stderr, agent_err) = io::pipe()?;
        widen(&stdout);
        let pipes = [agent_in.as_fd(), agent_out.as_fd(), agent_err.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&pipes));
        rustix::net::sendmsg(&lifeline, &[IoSlice::new(b" ")], &mut rights, SendFlags::empty())?;
        lifeline.write_all((serde_json::to_string(launch)? + "\n").as_bytes())?;
        lifeline.set_nonblocking(true)?;

        Ok(Self {
            keeper,
            lifeline: UnixStream::from_std(lifeline)?,
            stdin: Some(pipe::Sender::from_owned_fd(stdin.into())?),
            stdout: Some(pipe::Receiver::from_owned_fd(stdout.into())?),
            stderr: Some(pipe::Receiver::from_owned_fd(stderr.into())?),
            is_wide: false,
            framer: Framer::default(),
            report: Vec::new(),
            ending: None,
        })
    }

    pub fn send(&mut self, outbox: &mut Outbox, cx: &mut Context<'_>) {
        if outbox.pending().len() > LARGE_INPUT && !std::mem::replace(&mut self.is_wide, true) {
            self.stdin.iter().for_each(widen);
        }
        match self.stdin.as_mut().map(|stdin| outbox.poll_send(stdin, cx)) {
            Some(Poll::Ready(Err(_))) => self.hang_up(),
            Some(_) => {}
            None => outbox.consume(outbox.pending().len()),
        }
    }

    /// Reads once from each source, and says how many bytes came. `None` means that nothing
    /// happened and a wake-up is due. While `paused`, messages stay in the pipe and slow the agent.
    pub fn receive(
        &mut self,
        paused: bool,
        cx: &mut Context<'_>,
        mut each: impl FnMut(Output<'_>),
    ) -> Option<usize> {
        self.watch_keeper(cx);
        let mut received = self.read_stderr(cx, &mut each);
        if !paused && let Some(count) = self.read_stdout(cx, &mut each) {
            received = Some(count + received.unwrap_or(0));
        }
        if self.stdout.is_none()
            && self.stderr.is_none()
            && let Some(ending) = self.ending.take()
        {
            each(Output::Ended(ending));
            received = Some(0);
        }
        received
    }

    fn read_stderr(
        &mut self,
        cx: &mut Context<'_>,
        each: &mut impl FnMut(Output<'_>),
    ) -> Option<usize> {
        let pipe = Pipe { receiver: self.stderr.as_mut()?, is_dead: self.ending.is_some() };
        // Most agents seldom write there, and need no buffer until they do.
        (pipe.is_dead || pipe.receiver.poll_read_ready(cx).is_ready()).then_some(())?;
        let mut space = Box::new_uninit_slice(STDERR_READ_SIZE);
        let mut part = ReadBuf::uninit(&mut space);
        pin!(pipe).poll_read(cx, &mut part).is_ready().then_some(())?;
        match part.filled() {
            [] => self.stderr = None,
            bytes => each(Output::Stderr(bytes)),
        }
        Some(part.filled().len())
    }

    fn read_stdout(
        &mut self,
        cx: &mut Context<'_>,
        each: &mut impl FnMut(Output<'_>),
    ) -> Option<usize> {
        let mut pipe = Pipe { receiver: self.stdout.as_mut()?, is_dead: self.ending.is_some() };
        let Poll::Ready(read) = self.framer.poll_read(&mut pipe, cx) else { return None };
        let count = read.unwrap_or(0);
        if count > 0 {
            self.framer.take_lines(|frame| each(Output::Frame(frame)));
        } else {
            self.framer.finish(|frame| each(Output::Frame(frame)));
            self.stdout = None;
            self.hang_up();
        }
        Some(count)
    }

    /// Returns when no process of the agent's family is left.
    pub async fn stop(mut self) {
        self.hang_up();
        // An agent blocked on a full pipe could not see that its input has closed.
        (self.stdout, self.stderr) = (None, None);
        self.keeper.wait().await.ok();
    }

    /// An agent that can no longer hear or speak is of no use. Its ending is still reported.
    fn hang_up(&mut self) {
        if self.stdin.take().is_some() {
            rustix::io::write(&self.lifeline, keeper::GOODBYE).ok();
        }
    }

    fn watch_keeper(&mut self, cx: &mut Context<'_>) {
        while self.ending.is_none() {
            let mut space = [MaybeUninit::uninit(); 256];
            let mut part = ReadBuf::uninit(&mut space);
            if Pin::new(&mut self.lifeline).poll_read(cx, &mut part).is_pending() {
                return;
            }
            self.report.extend_from_slice(part.filled());
            if part.filled().is_empty() || self.report.ends_with(b"\n") {
                self.ending = Some(serde_json::from_slice(&self.report).unwrap_or(Ending::Lost));
            }
        }
    }
}

/// An agent's stdout or stderr.
struct Pipe<'a> {
    receiver: &'a mut pipe::Receiver,
    /// Once the agent is dead an empty pipe is a finished one, whoever else still holds it open.
    is_dead: bool,
}

impl AsyncRead for Pipe<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.is_dead {
            return Pin::new(&mut self.receiver).poll_read(cx, buffer);
        }
        let count = rustix::io::read(&*self.receiver, buffer.initialize_unfilled()).unwrap_or(0);
        buffer.advance(count);
        Poll::Ready(Ok(()))
    }
}
