//! Plain-word questions: BM25 over a file's parts, then how closely the terms stand together.

use std::path::Path;

use super::findings::{Excerpt, Findings, Place};
use super::paths::Role;
use super::question::Question;
use super::scan::{self, Counts, Line, Scan, Scanned};
use super::terms::{self, Term};
use super::workspace::Workspace;

const MAX_PLACES: usize = 5;
/// How many of the best files have their passages compared.
const SHORTLIST: usize = 60;
/// An answer convinces if its best file has this score, and some passage this share of the question.
const MIN_SCORE: f32 = 0.5;
const MIN_COVER: f32 = 0.35;
/// Files that score less than this share of the best are not cited.
const MIN_SHARE_OF_BEST: f32 = 0.4;

/// BM25's `k1` and `b`. Code repeats its words more than prose does, so `k1` is high.
const SATURATION: f32 = 3.5;
const LENGTH_PENALTY: f32 = 0.7;

// What each kind of evidence adds, where the file's body adds up to 1.
const IN_DEFINITIONS: f32 = 0.45;
const IN_ONE_DEFINITION: f32 = 0.15;
const IN_SUMMARY: f32 = 0.2;
const IN_FILE_NAME: f32 = 0.45;
const IN_FOLDER: f32 = 0.35;
const IN_PHRASE: f32 = 0.15;
const IN_SENTENCE: f32 = 0.3;
const IN_PARAGRAPH: f32 = 0.17;

const SENTENCE_LINES: u32 = 3;
const PARAGRAPH_LINES: u32 = 15;

pub fn run(workspace: &Workspace, question: &Question) -> Option<Findings> {
    let terms = Some(terms::of(&question.text)).filter(|terms| !terms.is_empty())?;
    let literals: Vec<_> = question.names.iter().chain(&question.quote).collect();
    let scan = scan::scan(workspace, &terms, &literals)?;
    let held = scan.files.iter().fold(0, |held, file| held | file.names);
    if (held.trailing_ones() as usize) < question.names.len() {
        return None;
    }
    let weights = Weights::new(&scan, &terms);
    let standing = |file: &Scanned| {
        let role = Role::of(&file.path);
        let weight = if question.roles.contains(&role) { 1.1 } else { role.weight() };
        let is_named = question.files.iter().any(|name| Path::new(&file.path).ends_with(name));
        weight * (1.0 + 0.5 * file.names.count_ones() as f32 + f32::from(is_named))
    };
    let by_score = |a: &(f32, &Scanned), b: &(f32, &Scanned)| {
        b.0.total_cmp(&a.0).then_with(|| a.1.path.cmp(&b.1.path))
    };
    let scored =
        scan.files.iter().map(|file| (weights.score(file, scan.mean_bytes) * standing(file), file));
    let mut ranked: Vec<_> = scored.collect();
    ranked.sort_by(by_score);
    ranked.truncate(SHORTLIST);
    for (score, file) in &mut ranked {
        *score += weights.closeness(file) * standing(file);
    }
    ranked.sort_by(by_score);
    ranked.truncate(MAX_PLACES);
    let best = ranked.first()?.0;
    let cover = ranked.iter().map(|(_, file)| weights.cover(file)).fold(0.0, f32::max);
    // A lone word, as in "hello", is no search unless something is named after it.
    let is_chat = terms.len() == 1
        && !question.asks_where
        && !ranked.iter().any(|(_, file)| file.counts[0].defined + file.counts[0].file_name > 0.5);
    if best < MIN_SCORE || cover < MIN_COVER || is_chat {
        return None;
    }
    let places =
        ranked.iter().filter(|(score, _)| *score > best * MIN_SHARE_OF_BEST).map(|(_, file)| {
            Place {
                path: file.path.clone(),
                lines: vec![weights.best_line(file)],
                excerpt: Excerpt::Passage,
            }
        });
    Some(Findings { heading: "Best matches".into(), places: places.collect(), left_out: 0 })
}

/// Each term's share of the question. Rare terms weigh more, and the shares add up to 1.
struct Weights(Vec<f32>);

impl Weights {
    fn new(scan: &Scan, terms: &[Term]) -> Self {
        let holders = |term: usize| -> f32 {
            scan.files
                .iter()
                .map(|file| (file.counts[term].body + file.counts[term].file_name).min(1.0))
                .sum()
        };
        let rarity = |(at, term): (usize, &Term)| {
            let holders = holders(at);
            let rarity = ((scan.searched as f32 + 1.0) / (holders + 2.0)).ln_1p();
            if term.is_cjk() && holders == 0.0 {
                // The pair may straddle two words, or the workspace may be all in English.
                rarity * 0.1
            } else if term.is_vague() {
                rarity * 0.5
            } else {
                rarity
            }
        };
        let rarities: Vec<_> = terms.iter().enumerate().map(rarity).collect();
        let total: f32 = rarities.iter().sum();
        Self(rarities.iter().map(|rarity| rarity / total).collect())
    }

    fn sum(&self, terms: u32) -> f32 {
        self.0
            .iter()
            .enumerate()
            .filter(|(term, _)| terms >> term & 1 == 1)
            .map(|(_, weight)| weight)
            .sum()
    }

    fn score(&self, file: &Scanned, mean_bytes: f32) -> f32 {
        // A tiny file gains no more than a small one: it seldom does the work.
        let size = (file.bytes as f32 / mean_bytes.max(1.0)).max(0.3);
        let length = 1.0 - LENGTH_PENALTY + LENGTH_PENALTY * size;
        let saturate = |count: f32, half: f32| count / (count + half);
        let term_score = |counts: &Counts| {
            saturate(counts.body, SATURATION * length)
                + IN_DEFINITIONS * saturate(counts.defined, length.sqrt())
                + IN_SUMMARY * counts.summary.min(1.0)
                + (IN_FILE_NAME * counts.file_name).max(IN_FOLDER * counts.folder)
        };
        let terms: f32 = file
            .counts
            .iter()
            .zip(&self.0)
            .map(|(counts, weight)| weight * term_score(counts))
            .sum();
        terms + IN_PHRASE * self.sum(file.phrases | file.phrases << 1)
    }

    fn closeness(&self, file: &Scanned) -> f32 {
        let defined = file.lines.iter().map(|line| self.sum(line.defined)).fold(0.0, f32::max);
        IN_SENTENCE * self.best_passage(file, SENTENCE_LINES, 0)
            + IN_PARAGRAPH * self.best_passage(file, PARAGRAPH_LINES, 0)
            + IN_ONE_DEFINITION * defined
    }

    fn best_passage(&self, file: &Scanned, span: u32, granted: u32) -> f32 {
        let passages =
            (0..file.lines.len()).map(|at| self.passage(&file.lines[at..], span, granted));
        passages.fold(self.sum(granted), f32::max)
    }

    /// The share of the question in the `span` lines that begin with the first of `lines`.
    fn passage(&self, lines: &[Line], span: u32, granted: u32) -> f32 {
        let near = lines.iter().take_while(|line| line.number < lines[0].number + span);
        let (terms, exact) = near.fold((granted, granted), |(terms, exact), line| {
            (terms | line.terms, exact | line.exact)
        });
        (self.sum(terms) + self.sum(exact)) / 2.0
    }

    /// The share of the question that the path and one passage hold between them.
    fn cover(&self, file: &Scanned) -> f32 {
        let in_path = file
            .counts
            .iter()
            .enumerate()
            .filter(|(_, counts)| counts.file_name.max(counts.folder) > 0.5);
        self.best_passage(
            file,
            PARAGRAPH_LINES,
            in_path.fold(0, |terms, (term, _)| terms | 1 << term),
        )
    }

    fn best_line(&self, file: &Scanned) -> u32 {
        let worth = |at: usize| {
            let line = &file.lines[at];
            self.passage(&file.lines[at..], SENTENCE_LINES, 0)
                + self.sum(line.exact)
                + self.sum(line.defined)
        };
        // Reversed, so that the first of equals wins.
        let best = (0..file.lines.len())
            .rev()
            .map(|at| (worth(at), at))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        best.map_or(1, |(_, at)| file.lines[at].number)
    }
}
