//! A question's words.

use super::forms::{self, Form};
use super::vocabulary::{self, CHINESE_FILLERS};
use crate::base::words::{is_cjk, split, stem};

/// A set of terms is the bits of a `u32`.
pub const MAX_TERMS: usize = 24;
const MAX_WORD_BYTES: usize = 64;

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
