//! Ranking notes for a query, and judging which are relevant enough to go with a prompt.
//!
//! FTS5 scores every note that has any term of the query. This reads the rarest terms first and
//! stops at a budget, so that the time does not grow with the store.

mod weights;

use self::weights::{is_filler, share, weight};
use crate::base::error::Result;
use crate::store::records::note::{Note, NoteKind, normal};
use crate::store::records::terms;
use crate::store::{Index, Indexed};

/// Of a longer text, half of this is read at each end.
pub const QUERY_BYTES: usize = 3000;
const RECALL_POSTINGS: usize = 6000;
const SEARCH_POSTINGS: usize = 100_000;
const RECALLED: usize = 8;
/// For the user's notes that go into every session.
const STANDING_BYTES: usize = 8 << 10;
/// In nats, fitted on `tests/data/recall-tuning.jsonl`: the evidence that a note needs, and what
/// it adds that a shared term is a name.
const ENOUGH: f32 = 6.0;
const NAME: f32 = 3.0;

struct Term {
    text: String,
    notes: u32,
    weight: f32,
}

struct Match {
    note: Note,
    /// The terms that it shares with the query, and their weight.
    shared: Vec<String>,
    evidence: f32,
    words: f32,
}

impl Match {
    /// Of two that match alike, the shorter is more about the query.
    fn score(&self) -> f32 {
        self.evidence / (1.0 + self.words / 40.0)
    }
}

fn weigh(index: &mut Index<'_>, texts: Vec<String>) -> Result<Vec<Term>> {
    let notes = index.notes;
    let term = |text: String| {
        let with = index.count(&text)?;
        Ok(Term { weight: weight(&text, with, notes), notes: with, text })
    };
    texts.into_iter().map(term).collect()
}

fn telling(text: &str) -> Vec<String> {
    let mut terms = terms::of(&normal(text), false);
    terms.retain(|term| !is_filler(term));
    terms
}

/// The best `wanted`, and of equals the latest.
fn best(index: &mut Index<'_>, terms: &[Term], wanted: usize, budget: usize) -> Result<Vec<Match>> {
    let mut found: Vec<_> = terms.iter().filter(|term| term.notes > 0).collect();
    found.sort_by_key(|term| term.notes);
    let mut postings = Vec::new();
    for term in &found {
        let notes = index.postings(&term.text, budget.saturating_sub(postings.len()))?;
        postings.extend(notes.into_iter().map(|note| (note, term.weight)));
    }
    postings.sort_unstable_by_key(|(note, _)| std::cmp::Reverse(*note));
    let sum = |run: &[(i64, f32)]| (run[0].0, run.iter().map(|(_, weight)| weight).sum::<f32>());
    let mut sums: Vec<_> = postings.chunk_by(|a, b| a.0 == b.0).map(sum).collect();
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));

    let weights: std::collections::HashMap<_, _> =
        found.iter().map(|term| (&*term.text, term.weight)).collect();
    let mut matches = Vec::new();
    for (id, _) in sums.into_iter().take(wanted.saturating_add(20)) {
        let Indexed { note, terms } = index.note(id)?;
        let mut own = Match { note, evidence: 0.0, shared: Vec::new(), words: 0.0 };
        for term in terms.split(' ') {
            own.words += if is_filler(term) { 0.0 } else { share(term) };
            if let Some(weight) = weights.get(term) {
                own.evidence += weight;
                own.shared.push(term.into());
            }
        }
        matches.push(own);
    }
    matches.sort_by(|a, b| b.score().total_cmp(&a.score()).then(b.note.id.cmp(&a.note.id)));
    matches.truncate(wanted);
    Ok(matches)
}

pub fn search(index: &mut Index<'_>, query: &str, limit: usize) -> Result<Vec<Note>> {
    let query = ends(query);
    let texts = Some(telling(&query)).filter(|terms| !terms.is_empty());
    let terms = weigh(index, texts.unwrap_or_else(|| terms::of(&normal(&query), false)))?;
    Ok(best(index, &terms, limit, SEARCH_POSTINGS)?.into_iter().map(|own| own.note).collect())
}

/// Whether the note writes the term as a name: with a capital within a sentence, a digit or `_`.
fn names(note: &Note, term: &str) -> bool {
    let sentences = note.text.split(". ").map(|sentence| sentence.split_whitespace().enumerate());
    sentences.flatten().any(|(at, word)| {
        let mut marks = word.chars().skip(usize::from(at == 0));
        marks.any(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
            && word
                .split(|c: char| !c.is_ascii_alphanumeric())
                .any(|part| part.to_lowercase().starts_with(term))
    })
}

/// The user's notes, as far as they fit: constraints first, and of each kind the latest. A model
/// judges their relevance better than shared words do.
pub fn standing(index: &mut Index<'_>) -> Result<Vec<Note>> {
    let (mut notes, mut room) = (Vec::new(), STANDING_BYTES);
    for kind in [NoteKind::Constraint, NoteKind::Decision, NoteKind::Fact, NoteKind::Outcome] {
        for note in index.users_notes(kind, room)? {
            if let Some(left) = room.checked_sub(note.text.len()) {
                room = left;
                notes.push(note);
            }
        }
    }
    Ok(notes)
}

/// A long prompt and a large store each make a match by chance more likely.
pub fn relevant(index: &mut Index<'_>, prompt: &str) -> Result<Vec<Note>> {
    let terms = weigh(index, telling(&ends(prompt)))?;
    let words: f32 = terms.iter().map(|term| share(&term.text)).sum();
    let needed = ENOUGH + words.max(1.0).ln() + 0.7 * (index.notes as f32).ln();
    let most: f32 = terms.iter().filter(|term| term.notes > 0).map(|term| term.weight).sum();
    if most + NAME < needed {
        return Ok(Vec::new());
    }
    let matches = best(index, &terms, RECALLED, RECALL_POSTINGS)?;
    let top = matches.first().map_or(0.0, |own| own.evidence);
    let is_relevant = |own: &Match| {
        let is_named = || own.shared.iter().any(|term| term.len() > 1 && names(&own.note, term));
        own.evidence >= top / 2.0
            && (own.evidence >= needed || (own.evidence + NAME >= needed && is_named()))
    };
    Ok(matches.into_iter().filter(is_relevant).map(|own| own.note).collect())
}

/// The request is at the start or the end of a prompt, and what was pasted is between them.
pub fn ends(text: &str) -> String {
    if text.len() <= QUERY_BYTES {
        return text.into();
    }
    let (head, tail) = (QUERY_BYTES / 2, text.len() - QUERY_BYTES / 2);
    format!(
        "{} {}",
        &text[..text.floor_char_boundary(head)],
        &text[text.ceil_char_boundary(tail)..]
    )
}
