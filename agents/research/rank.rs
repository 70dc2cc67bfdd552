//! Plain-word questions: which files to cite, and whether to cite any.

use std::path::Path;

use super::findings::{Excerpt, Findings, Place};
use super::forms::{Form, Kind};
use super::paths::Role;
use super::question::Question;
use super::scan::{Hit, Scanned, Scanner, Scratch};
use super::score::Scorer;
use super::terms;
use super::weights::Weights;
use super::workspace::Workspace;
use super::zones::Zone;

const MAX_PLACES: usize = 5;
/// How many of the best files have their passages compared.
const SHORTLIST: usize = 30;
const MIN_CONVICTION: f32 = 2.4;
/// Files that score less than this share of the best are not cited.
const MIN_SHARE_OF_BEST: f32 = 0.4;

struct Candidate<'a> {
    file: &'a Scanned,
    score: f32,
    /// Empty until it is on the shortlist.
    hits: Vec<Hit>,
}

pub fn run(workspace: &Workspace, question: &Question) -> Option<Findings> {
    let terms = Some(terms::of(&question.text)).filter(|terms| !terms.is_empty())?;
    let forms = terms::forms_of(&question.text, &terms);
    let literals: Vec<_> = question.names.iter().chain(&question.quote).collect();
    let scanner = Scanner::new(workspace, &forms);
    let scan = scanner.scan(&literals)?;
    let held = scan.files.iter().fold(0, |held, file| held | file.names);
    if (held.trailing_ones() as usize) < question.names.len() || workspace.is_cancelled() {
        return None;
    }
    let weights = Weights::new(&scan, &terms, &forms);
    let scorer = Scorer { forms: &forms, weights: &weights, mean_bytes: scan.mean_bytes };
    let candidates = scan.files.iter().map(|file| Candidate {
        file,
        score: scorer.whole(file) * standing(file, question),
        hits: Vec::new(),
    });
    let mut ranked: Vec<_> = candidates.collect();
    keep_best(&mut ranked, SHORTLIST);
    let mut scratch = Scratch::default();
    for own in &mut ranked {
        own.hits = scanner.hits(own.file, &mut scratch);
        own.score += scorer.closeness(&own.hits) * standing(own.file, question);
    }
    keep_best(&mut ranked, MAX_PLACES);
    let best = ranked.first()?.score;
    let cover = ranked.iter().map(|own| scorer.cover(own.file, &own.hits)).fold(0.0, f32::max);
    // Where no code matches, as in a folder of notes, prose is not second best.
    let top_role = scan.files.iter().map(|file| Role::of(&file.path).weight()).fold(0.0, f32::max);
    // A lone word, as in "hello", is no search unless something is named after it.
    let is_chat = terms.len() == 1
        && !question.asks_where
        && !ranked.iter().any(|own| names_a_term(own.file, &forms));
    if conviction(best / top_role, cover, terms.len()) < MIN_CONVICTION || is_chat {
        return None;
    }
    let places =
        ranked.iter().filter(|own| own.score > best * MIN_SHARE_OF_BEST).map(|own| Place {
            path: own.file.path.clone(),
            lines: vec![scorer.best_line(&own.hits)],
            excerpt: Excerpt::Passage,
        });
    Some(Findings { heading: "Best matches".into(), places: places.collect(), left_out: 0 })
}

/// What a file's role, and the names that the question gives, do to its score.
fn standing(file: &Scanned, question: &Question) -> f32 {
    let role = Role::of(&file.path);
    let weight = if question.roles.contains(&role) { 1.1 } else { role.weight() };
    let is_named = question.files.iter().any(|name| Path::new(&file.path).ends_with(name));
    weight * (1.0 + 0.5 * file.names.count_ones() as f32 + f32::from(is_named))
}

fn keep_best(ranked: &mut Vec<Candidate>, count: usize) {
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.file.path.cmp(&b.file.path)));
    ranked.truncate(count);
}

/// Scores are shares of the question, and half of eight terms is less of an accident than half of
/// three. The count is capped, or any long prompt would convince.
fn conviction(best: f32, cover: f32, terms: usize) -> f32 {
    best * (0.5 + cover) * terms.clamp(3, 8) as f32
}

fn names_a_term(file: &Scanned, forms: &[Form]) -> bool {
    let mut own =
        file.tallies.iter().filter(|tally| forms[usize::from(tally.form)].kind <= Kind::Doer);
    own.any(|tally| tally.in_name || tally.zones[Zone::Name as usize] > 0)
}
