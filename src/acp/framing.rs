//! Cuts a byte stream into lines, in bounded memory.

use super::skeleton::Skeleton;

pub const MESSAGE_LIMIT: usize = 64 << 20;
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
    partial: Vec<u8>,
    oversized: Option<Skeleton>,
}

impl Default for Framer {
    fn default() -> Self {
        Self::with_limit(MESSAGE_LIMIT)
    }
}

impl Framer {
    pub fn with_limit(limit: usize) -> Self {
        Self { limit, partial: Vec::new(), oversized: None }
    }

    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(Frame<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.partial.is_empty() && self.oversized.is_none() && end <= self.limit {
                emit(&bytes[..end], &mut each);
            } else {
                self.keep(&bytes[..end]);
                self.finish(&mut each);
            }
            bytes = &bytes[end + 1..];
        }
        self.keep(bytes);
    }

    /// Ends the current line. The last one of a stream may lack its newline.
    pub fn finish(&mut self, mut each: impl FnMut(Frame<'_>)) {
        match self.oversized.take() {
            Some(skeleton) => each(Frame::Oversized(skeleton.bytes())),
            None => emit(&self.partial, &mut each),
        }
        self.partial.clear();
        self.partial.shrink_to(KEPT_CAPACITY);
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.oversized.is_none() && self.partial.len() + bytes.len() <= self.limit {
            return self.partial.extend_from_slice(bytes);
        }
        let skeleton = self.oversized.get_or_insert_default();
        skeleton.feed(&std::mem::take(&mut self.partial));
        skeleton.feed(bytes);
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
                assert!(framer.partial.len() <= LIMIT);
                rest = after;
            }
            framer.finish(&mut record);
            assert_eq!(frames, expected, "seed {seed}");
        }
    }
}
