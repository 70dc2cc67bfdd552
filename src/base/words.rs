//! Cutting text into words. `build.rs` counts words through this same code.

use rust_stemmers::{Algorithm, Stemmer};

pub fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

pub fn is_cjk(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Whether two words of an identifier or a text meet at `at`, as in `a_b`, `aB`, `ABc` and `a1`.
pub fn is_boundary(text: &[u8], at: usize) -> bool {
    let (Some(before), Some(after)) = (text.get(at.wrapping_sub(1)), text.get(at)) else {
        return true;
    };
    if before.is_ascii_digit() {
        return !after.is_ascii_digit();
    }
    let lower_follows = || text.get(at + 1).is_some_and(u8::is_ascii_lowercase);
    !before.is_ascii_alphabetic()
        || !after.is_ascii_alphabetic()
        || after.is_ascii_uppercase() && (before.is_ascii_lowercase() || lower_follows())
}

/// The words of an identifier or a path, in lower case.
pub fn split(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in text.split(|c: char| !c.is_alphanumeric()) {
        let mut start = 0;
        for (at, c) in part.char_indices().skip(1) {
            if c.is_ascii_uppercase() && is_boundary(part.as_bytes(), at) {
                words.push(part[start..at].to_lowercase());
                start = at;
            }
        }
        words.extend(Some(part[start..].to_lowercase()).filter(|word| !word.is_empty()));
    }
    words
}
