//! Keeping the start and the end of a text, and saying how much was left out between them.

use crate::base::json::Raw;

/// The longest escape, less its backslash.
const ESCAPE_BODY: usize = 5;

fn join(head: &str, omitted: usize, tail: &str) -> String {
    format!("{head}\n[… {omitted} bytes left out …]\n{tail}")
}

pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    join(&text[..head], tail - head, &text[tail..])
}

/// Whether a part has been left out of hunks or of JSON, in which no other line starts like this.
pub fn is_clipped(text: &str) -> bool {
    text.contains("\n[… ")
}

/// The same as [`clip`] for a JSON string, of which only the ends are decoded.
pub fn ends_of(string: Raw<'_>, limit: usize) -> String {
    let mut clip = Clip::new(limit);
    clip.push(string.escaped().unwrap_or_default());
    clip.text()
}

/// The same for a stream of escaped JSON text, which is only decoded if it is ever read.
#[derive(Clone, Debug)]
pub struct Clip {
    half: usize,
    head: String,
    tail: String,
    omitted: usize,
}

impl Clip {
    pub fn new(limit: usize) -> Self {
        Self { half: limit / 2, head: String::new(), tail: String::new(), omitted: 0 }
    }

    pub fn push(&mut self, mut text: &str) {
        if self.tail.is_empty() {
            let (head, rest) = text.split_at(text.floor_char_boundary(self.half - self.head.len()));
            self.head.push_str(head);
            text = rest;
        }
        // The tail may grow to twice its size, so that it is moved seldom.
        if (self.tail.len() + text.len()) / 2 > self.half {
            let from = text.ceil_char_boundary(text.len().saturating_sub(self.half));
            let old = self.tail.ceil_char_boundary(
                self.tail.len().saturating_sub(self.half.saturating_sub(text.len())),
            );
            self.tail.drain(..old);
            self.omitted += old + from;
            text = &text[from..];
        }
        self.tail.push_str(text);
    }

    pub fn text(&self) -> String {
        let decode = |parts: [&str; 2]| {
            Raw::trusted(&["\"", parts[0], parts[1], "\""].concat())
                .text()
                .unwrap_or_default()
                .into_owned()
        };
        if self.omitted == 0 {
            return decode([&self.head, &self.tail]);
        }
        let is_between_escapes = |text: &str, at: usize| {
            text.is_char_boundary(at) && !text.as_bytes()[at - ESCAPE_BODY..at].contains(&b'\\')
        };
        let head = (ESCAPE_BODY..=self.head.len())
            .rfind(|at| is_between_escapes(&self.head, *at))
            .unwrap_or(0);
        let tail = (ESCAPE_BODY..self.tail.len())
            .find(|at| is_between_escapes(&self.tail, *at))
            .unwrap_or(self.tail.len());
        let omitted = self.omitted + self.head.len() - head + tail;
        join(&decode([&self.head[..head], ""]), omitted, &decode([&self.tail[tail..], ""]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_survive_any_chunking() {
        let pieces = [
            ("plain words ", "plain words "),
            ("é", "é"),
            (r"\n", "\n"),
            (r"\\", "\\"),
            (r"\u4e2d", "中"),
        ];
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut clip, mut whole) = (Clip::new(200), String::from("START "));
            clip.push("START ");
            for _ in 0..random.usize(..12) {
                let chunk: Vec<_> =
                    (0..random.usize(..60)).map(|_| pieces[random.usize(..pieces.len())]).collect();
                clip.push(&chunk.iter().map(|piece| piece.0).collect::<String>());
                whole.extend(chunk.iter().map(|piece| piece.1));
            }
            clip.push(" THE VERY END");
            whole.push_str(" THE VERY END");
            let text = clip.text();
            let (head, tail) = text.split_once("\n[… ").map_or((&*text, &*text), |(head, rest)| {
                (head, rest.split_once("…]\n").unwrap().1)
            });
            assert!(whole.starts_with(head) && whole.ends_with(tail), "seed {seed}: {text}");
            assert!(
                head.starts_with("START") && tail.ends_with("END") && text.len() < 350,
                "seed {seed}: {text}"
            );
        }
    }
}
