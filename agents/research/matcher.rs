//! Finds the words of a text that are forms of the question's terms.

use std::collections::HashMap;
use std::ops::Range;

use super::forms::Form;
use crate::base::words::{self, is_boundary};

const BLOCK: usize = 64;
const KEYS: usize = 1 << 15;

/// The forms that each word fits. Stemming is too slow to repeat.
#[derive(Default)]
pub struct Memo {
    word: Vec<u8>,
    meanings: HashMap<Vec<u8>, Vec<u16>>,
}

/// A table by first letters. With a thesaurus there are too many roots for a regex to stay fast.
pub struct Matcher<'a> {
    forms: &'a [Form],
    /// For each key, its place in `roots`. The first place is empty.
    table: Vec<u16>,
    /// The longest come first.
    roots: Vec<Vec<&'a [u8]>>,
}

/// The same in either case.
fn key(bytes: [u8; 3]) -> usize {
    bytes.iter().fold(0, |key, byte| key << 5 | usize::from(byte & 31))
}

impl<'a> Matcher<'a> {
    pub fn new(forms: &'a [Form]) -> Self {
        let mut all: Vec<_> = forms.iter().map(|form| form.root.as_bytes()).collect();
        all.sort_by_key(|root| (std::cmp::Reverse(root.len()), *root));
        all.dedup();
        let (mut table, mut roots) = (vec![0; KEYS], vec![Vec::new()]);
        for root in all {
            let keys = match *root {
                [a, b, c, ..] => key([a, b, c])..=key([a, b, c]),
                [a, b] => key([a, b, 0])..=key([a, b, 31]),
                _ => continue,
            };
            for place in &mut table[keys] {
                if *place == 0 {
                    *place = roots.len() as u16;
                    roots.push(Vec::new());
                }
                roots[usize::from(*place)].push(root);
            }
        }
        Self { forms, table, roots }
    }

    /// Calls `found` with each such word, and with the closest form of each term that it fits.
    pub fn find(&self, text: &[u8], memo: &mut Memo, mut found: impl FnMut(Range<usize>, &[u16])) {
        for base in (0..text.len()).step_by(BLOCK) {
            // The byte before the block, and two after it.
            let mut block = [b' '; BLOCK + 3];
            let (from, to) = (base.saturating_sub(1), text.len().min(base + BLOCK + 2));
            block[from + 1 - base..to + 1 - base].copy_from_slice(&text[from..to]);
            let mut starts = word_starts(&block);
            while starts != 0 {
                let at = starts.trailing_zeros() as usize % BLOCK;
                starts &= starts - 1;
                let place = self.table[key([block[at + 1], block[at + 2], block[at + 3]])];
                if place == 0 {
                    continue;
                }
                let (start, roots) = (base + at, &self.roots[usize::from(place)]);
                let Some(end) = roots.iter().find_map(|root| word_end(text, start, root)) else {
                    continue;
                };
                let forms = self.meaning(&text[start..end], memo);
                if !forms.is_empty() {
                    found(start..end, forms);
                }
            }
        }
    }

    fn meaning<'m>(&self, written: &[u8], memo: &'m mut Memo) -> &'m [u16] {
        let Memo { word, meanings } = memo;
        word.clear();
        word.extend(written.iter().filter(|byte| **byte != b'_').map(u8::to_ascii_lowercase));
        if !meanings.contains_key(word) {
            let text = String::from_utf8_lossy(word);
            let stem = words::stem(&text);
            let fitting = self.forms.iter().zip(0..).filter(|(form, _)| form.fits(&text, &stem));
            let mut fitting: Vec<_> = fitting.collect();
            fitting.dedup_by_key(|(form, _)| form.term);
            meanings.insert(word.clone(), fitting.iter().map(|(_, at)| *at).collect());
        }
        &meanings[word]
    }
}

/// A bit for each byte of the block that begins a word. It has no branches, so it is vectorised.
fn word_starts(block: &[u8; BLOCK + 3]) -> u64 {
    let mut flags = [0u8; BLOCK];
    for (at, flag) in flags.iter_mut().enumerate() {
        let (before, own, after) = (block[at], block[at + 1], block[at + 2]);
        let is_hump =
            own.is_ascii_uppercase() & (before.is_ascii_lowercase() | after.is_ascii_lowercase());
        let is_word = own.is_ascii_alphabetic() & !before.is_ascii_alphabetic();
        let is_number = own.is_ascii_digit() & !before.is_ascii_digit();
        *flag = u8::from(is_hump | is_word | is_number | (own >= 0xc0));
    }
    // The product gathers the low bits of eight bytes in its top byte.
    let gather =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight))
}

/// Where the word ends, if it begins with `root`. `time_zone` begins with "timezone".
fn word_end(text: &[u8], start: usize, root: &[u8]) -> Option<usize> {
    let mut at = start;
    for byte in root {
        at += usize::from(text.get(at) == Some(&b'_'));
        text.get(at).filter(|own| own.to_ascii_lowercase() == *byte)?;
        at += 1;
    }
    (at..).find(|at| is_boundary(text, *at))
}

#[cfg(test)]
mod tests {
    use super::super::terms;
    use super::*;

    fn found<'a>(question: &str, text: &'a str) -> Vec<&'a str> {
        let forms = terms::forms_of(question, &terms::of(question));
        let mut words = Vec::new();
        Matcher::new(&forms)
            .find(text.as_bytes(), &mut Memo::default(), |word, _| words.push(&text[word]));
        words
    }

    #[test]
    fn a_term_is_found_in_each_of_its_forms() {
        for (question, text, words) in [
            ("parsing", "sparse HTTPParser parsed_at", &["Parser", "parsed"][..]),
            ("timezone", "TimeZone time_zone tz timer", &["TimeZone", "time_zone", "tz"]),
            ("regular expression", "Regex", &["Regex"]),
            ("recursive", "recur recurring record", &["recur"]),
            ("connection", "reconnect", &["reconnect"]),
            ("least recently seen", "LrsCache", &["Lrs"]),
            ("try again", "backoff", &["backoff"]),
            ("utf8 405", "utf16 Utf8 1405 405", &["Utf8", "405"]),
            ("größe dying", "die Größe, dying", &["Größe", "dying"]),
        ] {
            assert_eq!(found(question, text), words, "{question}");
        }
    }

    #[test]
    fn a_word_is_found_wherever_a_block_ends() {
        for padding in 0..2 * BLOCK {
            let text = format!("{}xwalrus myWalrus", " ".repeat(padding));
            assert_eq!(found("walrus", &text), ["Walrus"], "{padding}");
        }
    }
}
