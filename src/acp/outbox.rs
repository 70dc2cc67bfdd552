//! The bytes waiting to be written to one peer. One queue keeps updates ahead of their answer.

use std::fmt::Display;
use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use serde_json::json;
use tokio::io::AsyncWrite;

use crate::base::json::{Splice, quote};

/// A buffer that one huge message grew is not kept.
const KEPT_CAPACITY: usize = 1 << 20;

#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    written: usize,
    /// All bytes that the peer has ever taken.
    pub taken: u64,
}

/// Ids, params and results are given as JSON text.
impl Outbox {
    pub fn request(&mut self, id: impl Display, method: &str, params: impl Display) {
        let method = quote(method);
        self.line(format_args!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":{method},"params":{params}}}"#
        ));
    }

    pub fn notify(&mut self, method: &str, params: impl Display) {
        let method = quote(method);
        self.line(format_args!(r#"{{"jsonrpc":"2.0","method":{method},"params":{params}}}"#));
    }

    pub fn result(&mut self, id: impl Display, result: impl Display) {
        self.line(format_args!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#));
    }

    pub fn error(&mut self, id: impl Display, error: impl Display) {
        self.line(format_args!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#));
    }

    pub fn refuse(&mut self, id: impl Display, code: i64, message: &str) {
        self.error(id, json!({"code": code, "message": message}));
    }

    pub fn relay(&mut self, message: &Splice<'_>) {
        message.write(|piece| self.bytes.extend_from_slice(piece.as_bytes()));
        self.bytes.push(b'\n');
    }

    pub fn relay_as_it_is(&mut self, line: &[u8]) {
        self.bytes.extend_from_slice(line);
        self.bytes.push(b'\n');
    }

    pub fn append(&mut self, other: &Self) {
        self.bytes.extend_from_slice(other.pending());
    }

    pub fn take_from(&mut self, other: &mut Self) {
        self.append(other);
        other.consume(other.pending().len());
    }

    pub fn line(&mut self, message: impl Display) {
        writeln!(self.bytes, "{message}").expect("writing to memory cannot fail");
    }

    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    /// Where the pending bytes stand in all that the peer is ever sent.
    pub fn unsent(&self) -> std::ops::Range<u64> {
        self.taken..self.taken + self.pending().len() as u64
    }

    pub fn consume(&mut self, count: usize) {
        self.written += count;
        self.taken += count as u64;
        // Moving the rest only when it is the smaller half keeps the copying linear.
        if self.written >= self.bytes.len() / 2 {
            self.bytes.drain(..self.written);
            self.written = 0;
            if self.bytes.len() < KEPT_CAPACITY / 2 {
                self.bytes.shrink_to(KEPT_CAPACITY);
            }
        }
    }

    /// Writes as much as `peer` takes.
    pub fn poll_send(
        &mut self,
        peer: &mut (impl AsyncWrite + Unpin),
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while !self.pending().is_empty() {
            match ready!(Pin::new(&mut *peer).poll_write(cx, self.pending()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.consume(count),
            }
        }
        Pin::new(peer).poll_flush(cx)
    }
}
