//! A regular expression that is compiled only once a text has the words that it needs.
//!
//! Every short answer is held against the signs, and compiling them all takes milliseconds.

use std::sync::{Arc, OnceLock};

use regex::Regex;
use regex_syntax::hir::{Hir, HirKind};
use serde::Deserialize;

/// Its clones share what has been compiled.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Pattern(Arc<Stages>);

#[derive(Debug)]
struct Stages {
    source: String,
    parsed: OnceLock<Option<Hir>>,
    compiled: OnceLock<Option<Regex>>,
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self(Arc::new(Stages { source, parsed: OnceLock::new(), compiled: OnceLock::new() }))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.source == other.0.source
    }
}

impl Pattern {
    pub fn check(&self) -> Result<(), String> {
        let source = &self.0.source;
        Regex::new(source).map(drop).map_err(|_| format!("`{source}` is not a regular expression"))
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.words_in(text).is_some()
    }

    /// Its first group, or else all of the text.
    pub fn words_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        let found = self.regex_for(text, || self.0.source.clone())?.captures(text)?;
        Some(found.get(1).map_or(text, |group| group.as_str()))
    }

    pub fn is_all_of(&self, text: &str) -> bool {
        self.regex_for(text, || format!(r"\A(?:{})\z", self.0.source))
            .is_some_and(|regex| regex.is_match(text))
    }

    fn regex_for(&self, text: &str, source: impl FnOnce() -> String) -> Option<&Regex> {
        let parsed = self.0.parsed.get_or_init(|| regex_syntax::parse(&self.0.source).ok());
        parsed.as_ref().filter(|parsed| has_words_of(text, parsed))?;
        self.0.compiled.get_or_init(|| Regex::new(&source()).ok()).as_ref()
    }
}

fn has_words_of(text: &str, pattern: &Hir) -> bool {
    let has = |part| has_words_of(text, part);
    match pattern.kind() {
        HirKind::Literal(word) => memchr::memmem::find(text.as_bytes(), &word.0).is_some(),
        HirKind::Concat(parts) => parts.iter().all(has),
        HirKind::Alternation(parts) => parts.iter().any(has),
        HirKind::Capture(group) => has(&group.sub),
        HirKind::Repetition(repeated) => repeated.min == 0 || has(&repeated.sub),
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_the_compilation_changes_no_result() {
        let parts = ["a", "ab", "é", "(a|bb)", "b?", "(ab)*", "(é|a)+", "(?i:B)", ".", "|", r"\b"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut pick = |from: &[&str]| -> String {
            (0..random.usize(0..4)).map(|_| *random.choice(from).unwrap()).collect()
        };
        let mut matches = 0;
        for _ in 0..200 {
            let pattern = Pattern::from(pick(&parts));
            let plain = Regex::new(&format!(r"\A(?:{})\z", pattern.0.source)).unwrap();
            for text in [(); 30].map(|()| pick(&["a", "b", "é", "B"])) {
                assert_eq!(pattern.is_all_of(&text), plain.is_match(&text), "{pattern:?} {text}");
                matches += usize::from(plain.is_match(&text));
            }
        }
        assert!(matches > 200);
    }
}
