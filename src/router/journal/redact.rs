//! Takes known keys out of a session's entries before they are stored or handed to another agent.

use std::sync::Arc;

use super::Entry;
use crate::acp::kind;
use crate::base::secrets::{self, HIDDEN, Keys, SHORTEST};

/// An unfinished key that is shorter than this gives nothing away, and is recorded at once.
const HARMLESS: usize = 4;

#[derive(Default)]
pub struct Redactor {
    keys: Arc<Keys>,
    version: usize,
    /// The answer's, and the thoughts'.
    tails: [Tail; 2],
}

/// The end of a stream of text, while it may be the start of a key.
#[derive(Default)]
struct Tail {
    text: String,
    /// How much of it has been recorded. The rest waits for the next chunk.
    recorded: usize,
    kind: String,
    message: Option<String>,
}

impl Redactor {
    /// Calls `record` with what is to be kept in the entry's place.
    pub fn take(&mut self, entry: &Entry<'_>, record: impl FnMut(&Entry<'_>)) {
        if self.version != secrets::version() {
            (self.version, self.keys) = (secrets::version(), secrets::known());
        }
        self.redact(entry, record);
    }

    pub fn holds_text(&self) -> bool {
        self.tails.iter().any(|tail| tail.recorded < tail.text.len())
    }

    fn redact(&mut self, entry: &Entry<'_>, mut record: impl FnMut(&Entry<'_>)) {
        if self.keys.is_empty() {
            return record(entry);
        }
        for tail in &mut self.tails {
            tail.release_before(entry, &mut record);
        }
        let is_clean = |json: &str| self.keys.hide_in_json(json).is_none();
        match entry {
            Entry::Text { kind, message, text } => {
                let tail = &mut self.tails[usize::from(*kind != kind::AGENT_MESSAGE_CHUNK)];
                tail.push(&self.keys, kind, *message, text, record)
            }
            Entry::Update(update) if is_clean(update.line) => record(entry),
            Entry::Prompt { blocks, .. } if is_clean(blocks.json()) => record(entry),
            _ => {
                let mut line = String::new();
                entry.write(&mut line);
                let hidden = self.keys.hide_in_json(&line);
                let hidden = hidden.as_deref().and_then(|line| Entry::parse(line.trim_end()));
                record(hidden.as_ref().unwrap_or(entry))
            }
        }
    }
}

impl Tail {
    /// What waits has to be recorded ahead of anything that does not continue it.
    fn release_before(&mut self, next: &Entry<'_>, record: &mut impl FnMut(&Entry<'_>)) {
        let goes_on = || matches!(next, Entry::Text { kind, message, .. } if *kind == self.kind && *message == self.message.as_deref());
        if self.recorded < self.text.len() && !goes_on() {
            let text =
                if self.text.len() < SHORTEST { &self.text[self.recorded..] } else { HIDDEN };
            record(&Entry::Text { kind: &self.kind, message: self.message.as_deref(), text });
            self.recorded = self.text.len();
        }
    }

    fn push(
        &mut self,
        keys: &Keys,
        kind: &str,
        message: Option<&str>,
        chunk: &str,
        mut record: impl FnMut(&Entry<'_>),
    ) {
        let mut record = |text: &str| record(&Entry::Text { kind, message, text });
        let mut joined = std::mem::take(&mut self.text);
        let text = if joined.is_empty() {
            chunk
        } else {
            joined.push_str(chunk);
            &joined
        };
        let (mut done, mut searched) = (std::mem::take(&mut self.recorded), 0);
        for key in keys.find_escaped(text) {
            record(&[&text[done..key.start.max(done)], HIDDEN].concat());
            (done, searched) = (key.end.max(done), key.end);
        }
        let Some(start) = keys.unfinished(&text[searched..]).map(|at| searched + at) else {
            return record(&text[done..]);
        };
        let end = if text.len() - start < HARMLESS { text.len() } else { start.max(done) };
        record(&text[done..end]);
        (self.text, self.recorded) = (text[start..].into(), end - start);
        if end < text.len() {
            (self.kind, self.message) = (kind.into(), message.map(String::from));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_however_it_is_cut_and_the_rest_is_kept() {
        const KEY: &str = "nkey-0123456789abcdef";
        let pieces = ["plain ", r"\n", "nkey-01.", "é", KEY, "n"];
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let chosen = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]);
            let whole = chosen.collect::<String>() + ".";
            let is_interrupted = random.bool();
            let keys = Arc::new(Keys::new([KEY.into()]));
            let (mut redactor, mut kept) =
                (Redactor { keys, ..Redactor::default() }, String::new());
            let mut keep = |entry: &Entry<'_>| {
                if let Entry::Text { text, .. } = entry {
                    kept.push_str(text);
                }
            };
            let mut rest = whole.as_str();
            while !rest.is_empty() {
                let cut = rest.ceil_char_boundary(random.usize(1..12));
                let (text, later) = rest.split_at(cut + usize::from(rest[..cut].ends_with('\\')));
                let kind = "agent_message_chunk";
                redactor.redact(&Entry::Text { kind, message: None, text }, &mut keep);
                if is_interrupted {
                    redactor.redact(&Entry::Note("between".into()), &mut keep);
                }
                rest = later;
            }
            let mut kept = kept.clone();
            assert!(!kept.contains("0123") && !kept.contains("cdef"), "seed {seed}: {kept}");
            while kept.contains("[hidden][hidden]") {
                kept = kept.replace("[hidden][hidden]", HIDDEN);
            }
            let around: Vec<_> = whole.split(KEY).filter(|part| !part.is_empty()).collect();
            assert!(around.iter().all(|part| kept.contains(part)), "seed {seed}: {kept}");
            assert!(whole.contains(KEY) || kept == whole, "seed {seed}: {kept}");
        }
    }
}
