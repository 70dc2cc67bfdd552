//! Finding a set of keys in plain text and in JSON.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::{HIDDEN, SHORTEST};
use crate::base::json::{Raw, quote};

/// A tool's output comes in pieces, so this much of a key at a string's edge is hidden too.
const TELLING_PART: usize = 12;

#[derive(Default)]
pub struct Keys {
    plain: BTreeSet<String>,
    finders: OnceLock<Finders>,
}

struct Finders {
    /// Each key, in each way that agents escape it in JSON.
    escaped: Vec<String>,
    whole: AhoCorasick,
    /// The first and the last bytes of those.
    edges: AhoCorasick,
    is_first_byte: [bool; 256],
    longest: usize,
}

impl Keys {
    pub fn new(keys: impl IntoIterator<Item = String>) -> Self {
        Self { plain: keys.into_iter().flat_map(printed_forms).collect(), finders: OnceLock::new() }
    }

    /// `None` if it has that key already.
    pub fn with(&self, key: &str) -> Option<Self> {
        let all = self.plain.iter().cloned().chain(printed_forms(key.into()));
        (!self.plain.contains(key)).then(|| Self { plain: all.collect(), finders: OnceLock::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.plain.is_empty()
    }

    fn finders(&self) -> &Finders {
        self.finders.get_or_init(|| {
            let escaped: BTreeSet<_> = self.plain.iter().flat_map(|key| spellings(key)).collect();
            let escaped = Vec::from_iter(escaped);
            let finder = |patterns: Vec<&[u8]>| {
                let built =
                    AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
                built.expect("the keys of one process are few")
            };
            let keys = || escaped.iter().map(String::as_bytes);
            let edges = keys().flat_map(|key| [&key[..SHORTEST], &key[key.len() - SHORTEST..]]);
            let mut is_first_byte = [false; 256];
            keys().for_each(|key| is_first_byte[usize::from(key[0])] = true);
            let longest = keys().map(<[u8]>::len).max().unwrap_or(0);
            let (whole, edges) = (finder(keys().collect()), finder(edges.collect()));
            Finders { escaped, whole, edges, is_first_byte, longest }
        })
    }

    pub fn hide(&self, text: &str) -> String {
        // In reverse order a key comes before any shorter one that it starts with.
        self.plain.iter().rev().fold(text.into(), |text, key| text.replace(key, HIDDEN))
    }

    /// `None` when there is nothing to hide. Only strings change, so the JSON stays valid.
    pub fn hide_in_json(&self, json: &str) -> Option<String> {
        if self.is_empty() || !self.finders().edges.is_match(json) {
            return None;
        }
        let is_delimiter = |at: &usize| starts_a_character(json, *at);
        let mut quotes = memchr::memchr_iter(b'"', json.as_bytes()).filter(is_delimiter);
        let (mut hidden, mut copied) = (String::new(), 0);
        while let Some((open, close)) = quotes.next().zip(quotes.next()) {
            let string = &json[open..=close];
            let suspect =
                self.finders().edges.is_match(string).then(|| Raw::trusted(string).text());
            let Some(text) = suspect.flatten() else { continue };
            let clean = self.hide_edges(self.hide(&text));
            if clean != text {
                hidden.extend([&json[copied..open], &quote(&clean)]);
                copied = close + 1;
            }
        }
        (copied > 0).then(|| hidden + &json[copied..])
    }

    fn hide_edges(&self, mut text: String) -> String {
        for key in &self.plain {
            let mut lengths = (TELLING_PART..key.len()).rev();
            let ends_with_start =
                |length: &usize| key.get(..*length).is_some_and(|start| text.ends_with(start));
            if let Some(length) = lengths.clone().find(ends_with_start) {
                text.replace_range(text.len() - length.., HIDDEN);
            }
            let starts_with_end = |length: &usize| {
                key.get(key.len() - length..).is_some_and(|end| text.starts_with(end))
            };
            if let Some(length) = lengths.find(starts_with_end) {
                text.replace_range(..length, HIDDEN);
            }
        }
        text
    }

    /// Where keys stand in the inside of a JSON string.
    pub fn find_escaped(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let found = self.finders().whole.find_iter(text).map(|found| found.range());
        found.filter(|range| starts_a_character(text, range.start))
    }

    /// Where the inside of a JSON string starts to spell a key that it ends before finishing.
    pub fn unfinished(&self, text: &str) -> Option<usize> {
        let Finders { escaped, is_first_byte, longest, .. } = self.finders();
        let bytes = text.as_bytes();
        (bytes.len().saturating_sub(*longest)..bytes.len()).find(|at| {
            is_first_byte[usize::from(bytes[*at])]
                && escaped.iter().any(|key| key.as_bytes().starts_with(&bytes[*at..]))
                && starts_a_character(text, *at)
        })
    }
}

/// The key, the key as a program prints it in JSON, and each line of a key of several.
fn printed_forms(key: String) -> Vec<String> {
    let is_telling = |line: &&str| line.len() >= TELLING_PART && !line.starts_with("-----");
    let lines = key.lines().map(str::trim).filter(is_telling).map(String::from);
    lines.chain(spellings(&key)).chain([key.clone()]).collect()
}

/// False inside an escape such as `\n` or `\u00e9`.
fn starts_a_character(json: &str, at: usize) -> bool {
    let bytes = json.as_bytes();
    let is_escaped =
        |at: usize| bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    !is_escaped(at) && !(at.saturating_sub(4)..at).any(|u| bytes[u] == b'u' && is_escaped(u))
}

/// As JavaScript, Python, Go and PHP write it in JSON.
fn spellings(key: &str) -> [String; 4] {
    let quoted = quote(key);
    let least = &quoted[1..quoted.len() - 1];
    let with_codes = |needs_code: fn(char) -> bool| {
        let spell = |c: char| match needs_code(c) {
            true => {
                c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
            }
            false => c.to_string(),
        };
        least.chars().map(spell).collect()
    };
    [
        least.into(),
        with_codes(|c| !c.is_ascii()),
        with_codes(|c| "<>&".contains(c)),
        least.replace('/', "\\/"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_loses_its_keys_and_stays_valid() {
        let keys = Keys::new(["12345678", "nabc/é\"defghijklmnop"].map(String::from));
        for (json, hidden) in [
            (r#"{"n":12345678,"s":"a 12345678"}"#, Some(r#"{"n":12345678,"s":"a [hidden]"}"#)),
            (r#"["\\","nabc/\u00e9\"defghijklmnop!"]"#, Some(r#"["\\","[hidden]!"]"#)),
            (r#"["is nabc/é\"defghi","efghijklmnop."]"#, Some(r#"["is [hidden]","[hidden]."]"#)),
            (r#"["\nabc/é\"def"]"#, None),
            (r#"["[\"nabc/é\\\"defghijklmnop\"]"]"#, Some(r#"["[\"[hidden]\"]"]"#)),
        ] {
            assert_eq!(keys.hide_in_json(json).as_deref(), hidden, "{json}");
        }
    }
}
