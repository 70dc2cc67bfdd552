//! The bytes waiting to be written to one peer. One queue keeps updates ahead of their answer.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use serde_json::json;
use tokio::io::AsyncWrite;

use crate::base::json::{Raw, Splice, quote};

/// A buffer that one huge message grew is not kept.
const KEPT_CAPACITY: usize = 1 << 20;
/// With this much waiting, the chunks of a flood are joined, up to about that size.
const CROWDED: usize = 16 << 10;
const JOINED_LIMIT: usize = 32 << 10;

/// The same for chunks that differ only in their text.
pub type Likeness = [u64; 2];

struct LastChunk {
    likeness: Likeness,
    /// Where its line stands in the stream, and how many of those bytes follow its text.
    line: Range<u64>,
    tail: usize,
}

#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    written: usize,
    /// All bytes that the peer has ever taken.
    pub taken: u64,
    last_chunk: Option<LastChunk>,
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

    /// In a flood its `text` goes into the chunk before it, as it would if it came from the store.
    pub fn relay_or_join(&mut self, message: &Splice<'_>, text: Raw<'_>, likeness: Likeness) {
        let (end, is_crowded) = (self.unsent().end, self.pending().len() >= CROWDED);
        let last = self.last_chunk.as_mut().filter(|last| {
            let has_room = last.line.end - last.line.start < JOINED_LIMIT as u64;
            is_crowded && has_room && last.likeness == likeness && last.line.end == end
        });
        let Some((last, more)) = last.zip(text.escaped()) else {
            self.relay(message);
            let tail = message.length_behind(text) + "\"\n".len();
            let chunk = LastChunk { likeness, line: end..self.unsent().end, tail };
            return self.last_chunk = Some(chunk).filter(|_| tail < CROWDED);
        };
        let at = self.bytes.len() - last.tail;
        self.bytes.extend_from_slice(more.as_bytes());
        self.bytes.copy_within(at..at + last.tail, at + more.len());
        self.bytes[at..at + more.len()].copy_from_slice(more.as_bytes());
        last.line.end += more.len() as u64;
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
    pub fn unsent(&self) -> Range<u64> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_chunks_keep_every_text_in_its_own_message_and_in_order() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut out, mut sent, mut expected, mut id) =
                (Outbox::default(), Vec::new(), Vec::new(), 0);
            for number in 0..3000 {
                id += u64::from(random.u8(..100) == 0);
                let line = format!(r#"{{"session":"s","text":"{number}\n","id":"{id}"}}"#);
                let (fields, mut splice) = (Raw::trusted(&line).fields(), Splice::new(&line));
                splice.replace(fields.get("session"), r#""longer""#).prefix(fields.get("id"), "2:");
                out.relay_or_join(&splice, fields.get("text").unwrap(), [id, 0]);
                expected.push(format!("2:{id} {number}"));
                let count =
                    if random.u16(..800) == 0 { random.usize(..=out.pending().len()) } else { 0 };
                sent.extend_from_slice(&out.pending()[..count]);
                out.consume(count);
            }
            let sent = String::from_utf8([&sent, out.pending()].concat()).unwrap();
            let mut found = Vec::new();
            for line in sent.lines().map(|line| line.parse::<serde_json::Value>().unwrap()) {
                let [id, text] = ["id", "text"].map(|key| line[key].as_str().unwrap());
                found.extend(text.lines().map(|number| format!("{id} {number}")));
            }
            assert!(found == expected && sent.lines().count() < found.len(), "seed {seed}");
        }
    }
}
