//! One ACP connection of a host: to a client, or to another host.

use std::io;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite};

use crate::acp::{Frame, Framer, Outbox};

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub struct Peer<'a> {
    stream: Box<dyn Stream + 'a>,
    framer: Framer,
    state: State,
    failure: Option<io::ErrorKind>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// It is not read, and ends once it has been sent what it is owed.
    Dismissed,
    Ended,
}

impl<'a> Peer<'a> {
    pub fn new(stream: impl Stream + 'a, framer: Framer) -> Self {
        Self { stream: Box::new(stream), framer, state: State::Open, failure: None }
    }

    pub fn has_ended(&self) -> bool {
        self.state == State::Ended
    }

    /// Why it could not be read or written.
    pub fn failure(&self) -> Option<io::ErrorKind> {
        self.failure
    }

    pub fn dismiss(&mut self) {
        if self.state == State::Open {
            self.state = State::Dismissed;
        }
    }

    /// Reads once, and says how many bytes came. `None` means that a wake-up is due.
    pub fn read(&mut self, cx: &mut Context<'_>) -> Option<usize> {
        let is_open = self.state == State::Open;
        let read = is_open.then(|| self.framer.poll_read(&mut self.stream, cx))?;
        let Poll::Ready(read) = read else { return None };
        self.failure = read.as_ref().err().map(io::Error::kind);
        let count = read.unwrap_or(0);
        if count == 0 {
            self.state = State::Ended;
        }
        Some(count)
    }

    /// Gives out what [`Self::read`] has brought.
    pub fn take_messages(&mut self, each: impl FnMut(Frame<'_>)) {
        if self.has_ended() { self.framer.finish(each) } else { self.framer.take_lines(each) }
    }

    /// Ready once the outbox is empty, or can never be.
    pub fn send(&mut self, outbox: Option<&mut Outbox>, cx: &mut Context<'_>) -> Poll<()> {
        let sent = std::task::ready!(
            outbox.map_or(Poll::Ready(Ok(())), |own| own.poll_send(&mut self.stream, cx))
        );
        self.failure = self.failure.or(sent.as_ref().err().map(io::Error::kind));
        if sent.is_err() || self.state == State::Dismissed {
            self.state = State::Ended;
        }
        Poll::Ready(())
    }
}
