//! A question's words, and which words of a file count as the same.

use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

use super::vocabulary::{self, CHINESE_FILLERS};

/// A set of terms is the bits of a `u32`.
pub const MAX_TERMS: usize = 24;
const MAX_WORD_BYTES: usize = 64;

/// Each group of related words, as stems.
static RELATED: LazyLock<Vec<Vec<(&str, String)>>> = LazyLock::new(|| {
    vocabulary::related_words()
        .map(|group| group.map(|word| (word, stem(word))).collect())
        .collect()
});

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

/// One way to write a term.
struct Form {
    stem: String,
    /// What all its inflections begin with.
    root: String,
    weight: f32,
}

impl Form {
    fn new(word: &str, weight: f32) -> Self {
        let stem = stem(word);
        let shared = word.chars().zip(stem.chars()).take_while(|(a, b)| a == b);
        let mut root: String = shared.map(|(c, _)| c).collect();
        if root.len() > 3 && root.ends_with(['e', 'i', 'y']) {
            root.pop();
        }
        Self { stem, root, weight }
    }

    fn likeness(&self, word: &str, stem: &str) -> f32 {
        let Some(ending) = word.strip_prefix(&self.root) else { return 0.0 };
        let is_doer = ["er", "ers", "or", "ors"].iter().any(|doer| {
            ending
                .strip_suffix(doer)
                .is_some_and(|link| link.is_empty() || self.root.ends_with(link))
        });
        if stem == self.stem {
            self.weight
        } else if is_doer && self.root.len() > 2 {
            self.weight * 0.7
        } else if self.root.len() > 4 && stem.len() <= self.root.len() + 5 {
            self.weight * 0.4
        } else {
            0.0
        }
    }
}

pub struct Term {
    pub word: String,
    forms: Vec<Form>,
}

impl Term {
    fn new(word: &str) -> Self {
        let own = Form::new(vocabulary::regular(word), 1.0);
        let related =
            RELATED.iter().filter(|group| group.iter().any(|(_, stem)| *stem == own.stem));
        let others = related.flatten().filter(|(_, stem)| *stem != own.stem);
        let mut forms: Vec<_> = others
            .map(|(other, _)| Form::new(other, if word.starts_with(other) { 0.8 } else { 0.4 }))
            .collect();
        let deed = own.stem.strip_suffix("er").filter(|deed| deed.len() > 3);
        forms.extend(deed.map(|deed| Form::new(&format!("{deed}ing"), 0.4)));
        if vocabulary::regular(word) != word {
            forms.push(Form::new(word, 1.0));
        }
        forms.push(own);
        Self { word: word.into(), forms }
    }

    pub fn is_vague(&self) -> bool {
        vocabulary::is_vague(&stem(&self.word))
    }

    pub fn is_cjk(&self) -> bool {
        self.word.starts_with(is_cjk)
    }

    pub fn roots(&self) -> impl Iterator<Item = &str> {
        self.forms.iter().map(|form| &*form.root)
    }

    /// From 0 to 1: how far a file's word, in lower case, stands for this term.
    pub fn likeness(&self, word: &str, stem: &str) -> f32 {
        self.forms.iter().map(|form| form.likeness(word, stem)).fold(0.0, f32::max)
    }

    /// File names are often cut short or run together, as in `conn` and `rwlock`.
    pub fn likeness_in_path(&self, word: &str) -> f32 {
        let is_short = word.len() > 2 && self.word.starts_with(word);
        let mut own = self.forms.iter().filter(|form| form.weight == 1.0 && form.root.len() > 3);
        let is_part = own.any(|form| word.contains(&form.stem));
        let floor = if is_short || is_part || self.is_cjk() && word.contains(&self.word) {
            0.5
        } else {
            0.0
        };
        if self.roots().any(|root| word.starts_with(root)) {
            self.likeness(word, &stem(word)).max(floor)
        } else {
            floor
        }
    }
}

/// The terms of a question, in its order.
pub fn of(question: &str) -> Vec<Term> {
    let words = words(question);
    let mut terms: Vec<Term> = Vec::new();
    let counts =
        |word: &str| (2..=MAX_WORD_BYTES).contains(&word.len()) && !vocabulary::is_filler(word);
    for (at, word) in words.iter().enumerate().filter(|(_, word)| counts(word)) {
        let before = at.checked_sub(1).map_or("", |at| &words[at]);
        // In "which file parses", the file is not what is sought.
        let is_frame = matches!(before, "which" | "what")
            && matches!(&**word, "file" | "files" | "module" | "function" | "part" | "type");
        let is_order = at == 0 && matches!(&**word, "search" | "grep" | "explain");
        if is_frame || is_order || terms.iter().any(|term| stem(&term.word) == stem(word)) {
            continue;
        }
        let mut term = Term::new(word);
        // "Time zone" is also written "timezone", and "shut down" "shutdown".
        if word.is_ascii() {
            let joins = |other: &&str| counts(other) || matches!(*other, "up" | "out" | "off");
            let after = words.get(at + 1).map(String::as_str);
            let joined = [
                Some(before).filter(joins).map(|before| format!("{before}{word}")),
                after.filter(joins).map(|after| format!("{word}{after}")),
            ];
            for joined in joined.iter().flatten().filter(|joined| joined.is_ascii()) {
                term.forms.extend(Term::new(joined).forms);
            }
        }
        terms.push(term);
        if terms.len() == MAX_TERMS {
            break;
        }
    }
    terms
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
