//! The ways in which a file may write a word of the question.

use super::terms::is_telling;
use super::vocabulary::{self, ABBREVIATIONS, THESAURUS};
use crate::base::words::stem;

/// How a form comes from its term. The closest come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The word in any inflection.
    Own,
    /// Run together with its neighbour, as "shut down" in `shutdown`.
    Joined,
    /// A listed abbreviation or spelling.
    Listed,
    /// The doer for the deed, or the reverse: `parser` and "parsing".
    Doer,
    /// A longer word that begins with it, or with a prefix such as "re" and then it.
    Longer,
    /// Its first letters, as `recur` for "recursive".
    Cut,
    /// The initials of it and its neighbours.
    Initials,
    Related,
}

pub struct Form {
    pub term: usize,
    pub kind: Kind,
    /// What every word that fits begins with.
    pub root: String,
    pub stem: String,
}

impl Form {
    fn new(term: usize, kind: Kind, word: &str) -> Self {
        let stem = stem(word);
        let shared = word.chars().zip(stem.chars()).take_while(|(a, b)| a == b);
        let mut root: String = shared.map(|(c, _)| c).collect();
        if root.len() > 3 && root.is_ascii() && root.ends_with(['e', 'i', 'y']) {
            root.pop();
        } else if root.len() < 2 {
            // "Dying" shares one letter with its stem, which is too little to search for.
            root = word.into();
        }
        Self { term, kind, root, stem }
    }

    /// `word` is in lower case, and `stem` is its stem.
    pub fn fits(&self, word: &str, stem: &str) -> bool {
        let Some(ending) = word.strip_prefix(&self.root) else { return false };
        let is_doer = || {
            let mut links =
                ["er", "ers", "or", "ors"].iter().filter_map(|end| ending.strip_suffix(end));
            self.root.len() > 2 && links.any(|link| self.root.ends_with(link))
        };
        match self.kind {
            Kind::Own | Kind::Initials => stem == self.stem,
            Kind::Longer => ending.len() <= 8,
            Kind::Cut => self.stem.starts_with(word.strip_suffix('s').unwrap_or(word)),
            Kind::Joined | Kind::Listed | Kind::Doer | Kind::Related => {
                stem == self.stem || is_doer()
            }
        }
    }
}

/// `places` says which of the question's `words` are its terms. Sorted by term, then by kind.
pub fn of(words: &[String], places: &[usize]) -> Vec<Form> {
    let mut forms = Vec::new();
    for (term, &at) in places.iter().enumerate() {
        forms.extend(spellings(term, &words[at]));
        forms.extend(with_neighbours(term, words, at));
    }
    let plain: Vec<_> = words.iter().map(|word| vocabulary::regular(word)).collect();
    let stems: Vec<_> = plain.iter().map(|word| stem(word)).collect();
    let is_at = |part: &str, at: usize| {
        // Most parts differ at once, which saves stemming them.
        words.get(at).is_some_and(|word| {
            word == part || plain[at].get(..2) == part.get(..2) && stems[at] == stem(part)
        })
    };
    for (list, kind) in [(ABBREVIATIONS, Kind::Listed), (THESAURUS, Kind::Related)] {
        for (leads, suggested) in vocabulary::entries(list) {
            for lead in leads.split(' ') {
                let starts =
                    (0..words.len()).filter(|at| words[*at].as_bytes()[0] == lead.as_bytes()[0]);
                for start in starts {
                    if !lead.split('_').zip(start..).all(|(part, at)| is_at(part, at)) {
                        continue;
                    }
                    let covered = start..start + lead.split('_').count();
                    for term in (0..places.len()).filter(|term| covered.contains(&places[*term])) {
                        let others = suggested.split(' ').map(|other| other.replace('_', ""));
                        forms.extend(others.map(|other| Form::new(term, kind, &other)));
                    }
                }
            }
        }
    }
    forms.sort_by_key(|form| (form.term, form.kind));
    forms
}

fn spellings(term: usize, word: &str) -> Vec<Form> {
    let plain = vocabulary::regular(word);
    let own = Form::new(term, Kind::Own, plain);
    let mut forms = vec![Form::new(term, Kind::Doer, plain)];
    if plain != word {
        forms.push(Form::new(term, Kind::Own, word));
    }
    if let Some(deed) = own.stem.strip_suffix("er").filter(|deed| deed.len() > 3) {
        forms.push(Form::new(term, Kind::Doer, &format!("{deed}ing")));
    }
    if own.root.len() > 3 {
        forms.push(Form::new(term, Kind::Longer, plain));
    }
    if own.root.len() > 3 && word.is_ascii() {
        let prefixed = ["re", "un", "pre", "sub"].map(|prefix| format!("{prefix}{plain}"));
        forms.extend(prefixed.iter().map(|word| Form::new(term, Kind::Longer, word)));
    }
    if word.is_ascii() && word.len() > 5 {
        forms.push(Form { term, kind: Kind::Cut, root: word[..4].into(), stem: word.into() });
    }
    forms.push(own);
    forms
}

fn with_neighbours(term: usize, words: &[String], at: usize) -> Vec<Form> {
    let runs = |length: usize| {
        let starts = at.saturating_sub(length - 1)..=at;
        let runs = starts.filter_map(move |start| words.get(start..start + length));
        runs.filter(|run| run.iter().all(|word| word.is_ascii()))
    };
    let joins = |word: &String| is_telling(word) || matches!(&**word, "up" | "out" | "off" | "in");
    let pairs = runs(2).filter(|pair| pair.iter().all(joins));
    let joined = pairs.map(|pair| Form::new(term, Kind::Joined, &pair.concat()));
    let names = runs(3).filter(|run| run.iter().all(|word| is_telling(word)));
    let initials = names.map(|run| run.iter().map(|word| &word[..1]).collect::<String>());
    let initials = initials.filter(|initials| is_telling(initials));
    joined.chain(initials.map(|initials| Form::new(term, Kind::Initials, &initials))).collect()
}
