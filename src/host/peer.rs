//! One ACP connection of a host: to a client, or to another host.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::acp::{Frame, Framer, Outbox};

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub struct Peer<'a> {
    stream: Box<dyn Stream + 'a>,
    framer: Framer,
    state: State,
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
        Self { stream: Box::new(stream), framer, state: State::Open }
    }

    pub fn has_ended(&self) -> bool {
        self.state == State::Ended
    }

    pub fn dismiss(&mut self) {
        if self.state == State::Open {
            self.state = State::Dismissed;
        }
    }

    /// Reads once, and says how many bytes came. `None` means that a wake-up is due.
    pub fn read(&mut self, buffer: &mut [u8], cx: &mut Context<'_>) -> Option<usize> {
        let mut part = ReadBuf::new(buffer);
        let is_ready = self.state == State::Open
            && Pin::new(&mut self.stream).poll_read(cx, &mut part).is_ready();
        is_ready.then(|| part.filled().len())
    }

    /// No bytes mean the end of the stream.
    pub fn feed(&mut self, bytes: &[u8], each: impl FnMut(Frame<'_>)) {
        if bytes.is_empty() {
            self.state = State::Ended;
            self.framer.finish(each);
        } else {
            self.framer.feed(bytes, each);
        }
    }

    /// Ready once the outbox is empty, or can never be.
    pub fn send(&mut self, outbox: Option<&mut Outbox>, cx: &mut Context<'_>) -> Poll<()> {
        let sent = std::task::ready!(
            outbox.map_or(Poll::Ready(Ok(())), |own| own.poll_send(&mut self.stream, cx))
        );
        if sent.is_err() || self.state == State::Dismissed {
            self.state = State::Ended;
        }
        Poll::Ready(())
    }
}
