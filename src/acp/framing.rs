//! Cuts a byte stream into lines, in bounded memory.

use std::io;
use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt};

use super::skeleton::Skeleton;

pub const MESSAGE_LIMIT: usize = 64 << 20;
/// A host reads each peer once in a round, so this also bounds how long a flood can hold up a cancel.
const READ_SIZE: usize = 64 << 10;
/// A buffer that one huge message grew is not kept.
const KEPT_CAPACITY: usize = 1 << 20;

#[derive(Debug, PartialEq)]
pub enum Frame<'a> {
    /// Never blank, and without its line ending or byte order mark.
    Line(&'a [u8]),
    /// The outline of a line over the limit: enough to tell whose it was.
    Oversized(&'a [u8]),
}

pub struct Framer {
    limit: usize,
    /// What has been read and not yet given out. Reading into it spares a long line a copy.
    bytes: Vec<u8>,
    /// This many of them are known to hold no newline.
    searched: usize,
    oversized: Option<Skeleton>,
}

impl Default for Framer {
    fn default() -> Self {
        Self::with_limit(MESSAGE_LIMIT)
    }
}

impl Framer {
    pub fn with_limit(limit: usize) -> Self {
        Self { limit, bytes: Vec::new(), searched: 0, oversized: None }
    }

    /// Reads once, and says how many bytes came. [`Self::take_lines`] has to follow.
    pub fn poll_read(
        &mut self,
        source: &mut (impl AsyncRead + Unpin),
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        self.bytes.reserve(READ_SIZE);
        pin!(source.take(READ_SIZE as u64).read_buf(&mut self.bytes)).poll(cx)
    }

    /// For bytes that were read in another way.
    pub fn feed(&mut self, bytes: &[u8], each: impl FnMut(Frame<'_>)) {
        self.bytes.extend_from_slice(bytes);
        self.take_lines(each);
    }

    /// Gives out each line that is complete.
    pub fn take_lines(&mut self, mut each: impl FnMut(Frame<'_>)) {
        let mut start = 0;
        while let Some(length) = memchr::memchr(b'\n', &self.bytes[self.searched..]) {
            let end = self.searched + length;
            self.end_line(start..end, &mut each);
            (start, self.searched) = (end + 1, end + 1);
        }
        if self.is_oversized(self.bytes.len() - start) {
            self.oversized.get_or_insert_default().feed(&self.bytes[start..]);
            start = self.bytes.len();
        }
        if start > 0 {
            self.bytes.drain(..start);
            self.bytes.shrink_to(KEPT_CAPACITY);
        }
        self.searched = self.bytes.len();
    }

    /// The last line of a stream may lack its newline.
    pub fn finish(&mut self, each: impl FnMut(Frame<'_>)) {
        self.feed(b"\n", each);
    }

    fn is_oversized(&self, length: usize) -> bool {
        length > self.limit || self.oversized.is_some()
    }

    fn end_line(&mut self, line: Range<usize>, each: &mut impl FnMut(Frame<'_>)) {
        if !self.is_oversized(line.len()) {
            return emit(&self.bytes[line], each);
        }
        let mut skeleton = self.oversized.take().unwrap_or_default();
        skeleton.feed(&self.bytes[line]);
        each(Frame::Oversized(skeleton.bytes()));
    }
}

fn emit(line: &[u8], each: &mut impl FnMut(Frame<'_>)) {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    if !line.is_empty() {
        each(Frame::Line(line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_chunking_gives_the_same_frames() {
        const LIMIT: usize = 40;
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut stream, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(1..20) {
                let line: Vec<u8> = (0..random.usize(0..60)).map(|_| random.u8(33..239)).collect();
                let ending: &[u8] = if random.bool() { b"\r\n" } else { b"\n" };
                stream.extend([&line, ending].concat());
                if line.len() + ending.len() - 1 > LIMIT {
                    expected.push(None);
                } else if !line.is_empty() {
                    expected.push(Some(line));
                }
            }
            if random.bool() {
                stream.pop();
            }

            let (mut framer, mut frames) = (Framer::with_limit(LIMIT), Vec::new());
            let mut record = |frame: Frame<'_>| {
                frames.push(match frame {
                    Frame::Line(line) => Some(line.to_vec()),
                    Frame::Oversized(_) => None,
                });
            };
            let mut rest = &stream[..];
            while !rest.is_empty() {
                let (chunk, after) = rest.split_at(random.usize(1..=rest.len().min(90)));
                framer.feed(chunk, &mut record);
                assert!(framer.bytes.len() <= LIMIT);
                rest = after;
            }
            framer.finish(&mut record);
            assert_eq!(frames, expected, "seed {seed}");
        }
    }
}
