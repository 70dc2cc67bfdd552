//! The terms by which a note is found. `build.rs` counts them through this same code.

use std::collections::HashSet;

use crate::base::words::{is_cjk, split, stem};

const LONGEST_WORD: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Script {
    Spaced,
    /// Chinese characters, and Korean.
    Han,
    Hiragana,
    Katakana,
}

impl Script {
    pub fn of(c: char) -> Option<Self> {
        match c {
            '・' => None,
            '\u{3040}'..='\u{309f}' => Some(Self::Hiragana),
            '\u{30a0}'..='\u{30ff}' => Some(Self::Katakana),
            _ if is_cjk(c) || c == '々' => Some(Self::Han),
            _ => c.is_alphanumeric().then_some(Self::Spaced),
        }
    }
}

/// Stems, and for scripts without spaces each pair of characters. Each term stands once.
/// With `singles`, each such character is a term too, so that a query of one finds the text.
pub fn of(text: &str, singles: bool) -> Vec<String> {
    let (chars, mut terms) = (text.chars().collect::<Vec<_>>(), Vec::new());
    for run in chars.chunk_by(|a, b| Script::of(*a) == Script::of(*b)) {
        match Script::of(run[0]) {
            None => {}
            Some(Script::Spaced) if run.len() > LONGEST_WORD => {}
            Some(Script::Spaced) => {
                let word = String::from_iter(run);
                terms.push(stem(&word.to_lowercase()));
                let parts = Some(split(&word)).filter(|parts| parts.len() > 1);
                terms.extend(parts.iter().flatten().map(|part| stem(part)));
            }
            Some(_) => {
                terms.extend(run.windows(2).map(String::from_iter));
                if singles || run.len() == 1 {
                    terms.extend(run.iter().map(char::to_string));
                }
            }
        }
    }
    let mut seen = HashSet::new();
    terms.retain(|term| seen.insert(term.clone()));
    terms
}
