//! A question's words.

use rust_stemmers::{Algorithm, Stemmer};

use super::forms::{self, Form};
use super::vocabulary::{self, CHINESE_FILLERS};

/// A set of terms is the bits of a `u32`.
pub const MAX_TERMS: usize = 24;
const MAX_WORD_BYTES: usize = 64;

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

pub struct Term {
    pub word: String,
    /// Written with a capital inside a sentence, as the name of a product or a standard is.
    pub is_proper: bool,
    /// Its place among the question's words.
    at: usize,
}

impl Term {
    pub fn is_vague(&self) -> bool {
        vocabulary::is_vague(&stem(&self.word))
    }

    pub fn is_cjk(&self) -> bool {
        self.word.starts_with(is_cjk)
    }
}

pub fn is_telling(word: &str) -> bool {
    (2..=MAX_WORD_BYTES).contains(&word.len()) && !vocabulary::is_filler(word)
}

/// The terms of a question, in its order.
pub fn of(question: &str) -> Vec<Term> {
    let words = words(question);
    let is_proper = |word: &str| {
        let mut tokens = question.split(|c: char| !c.is_alphanumeric()).skip(1);
        tokens.any(|token| {
            token.starts_with(char::is_uppercase) && split(token).iter().any(|part| part == word)
        })
    };
    let mut terms: Vec<Term> = Vec::new();
    for (at, word) in words.iter().enumerate().filter(|(_, word)| is_telling(word)) {
        let before = at.checked_sub(1).map_or("", |at| &words[at]);
        // In "which file parses", the file is not what is sought.
        let is_frame = matches!(before, "which" | "what")
            && matches!(&**word, "file" | "files" | "module" | "function" | "part" | "type");
        let is_order = at == 0 && matches!(&**word, "search" | "grep" | "explain");
        if is_frame || is_order || terms.iter().any(|term| stem(&term.word) == stem(word)) {
            continue;
        }
        terms.push(Term { word: word.clone(), is_proper: is_proper(word), at });
        if terms.len() == MAX_TERMS {
            break;
        }
    }
    terms
}

/// Every way in which a file may write the terms of this question.
pub fn forms_of(question: &str, terms: &[Term]) -> Vec<Form> {
    forms::of(&words(question), &terms.iter().map(|term| term.at).collect::<Vec<_>>())
}

/// Chinese has no spaces, so its words are stood in for by each pair of characters.
fn words(question: &str) -> Vec<String> {
    let mut words = Vec::new();
    for token in question.split(|c: char| !c.is_alphanumeric() || is_cjk(c)) {
        let parts = split(token);
        // "IPv6" and "SQLite" do not split into words.
        let is_whole = parts.iter().any(|part| part.len() < 2) || token.starts_with("SQL");
        words.extend(if is_whole { vec![token.to_lowercase()] } else { parts });
    }
    let bare = CHINESE_FILLERS
        .split(' ')
        .fold(question.to_string(), |text, filler| text.replace(filler, " "));
    for run in bare.split(|c| !is_cjk(c)) {
        let run: Vec<char> = run.chars().collect();
        words.extend(run.windows(2).map(String::from_iter));
    }
    words
}
