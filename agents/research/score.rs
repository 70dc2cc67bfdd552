//! How well one file answers a question. The weights are fitted to the tuning questions.

use super::forms::Form;
use super::paths;
use super::scan::{Hit, Scanned, Tally};
use super::terms::MAX_TERMS;
use super::weights::{Presence, Weights};
use super::zones::Zone;

/// Code repeats its words, so there one counts for less than in a comment.
const IN_CODE: f32 = 0.7;
/// The count at which a term earns half, in a file of length 1.
const SATURATION: f32 = 13.0;
const NAME_SATURATION: f32 = 3.0;
/// Added to each file's length, so that a tiny file does not win by one word.
const BASE_LENGTH: f32 = 0.2;

// What each kind of evidence adds.
const IN_BODY: f32 = 1.7;
const IN_DEFINITIONS: f32 = 0.2;
const IN_SUMMARY: f32 = 0.2;
const IN_FILE_NAME: f32 = 0.35;
const IN_FOLDER: f32 = 1.0;
const IN_PHRASE: f32 = 0.15;
const IN_ONE_DEFINITION: f32 = 0.18;
const IN_SENTENCE: f32 = 0.27;
const IN_PARAGRAPH: f32 = 0.27;
const IN_SECTION: f32 = 0.22;
/// Code that branches does the work, where other code only declares or forwards it.
const FOR_BRANCHES: f32 = 0.04;
/// A package's front page mentions everything in it.
const FRONT_PAGE: f32 = 0.8;

const SENTENCE_LINES: u32 = 3;
const PARAGRAPH_LINES: u32 = 12;
const SECTION_LINES: u32 = 50;
const NOTHING: Presence = [0.0; MAX_TERMS];

pub struct Scorer<'a> {
    pub forms: &'a [Form],
    pub weights: &'a Weights,
    pub mean_bytes: f32,
}

fn saturate(count: f32, half: f32) -> f32 {
    count / (count + half)
}

impl Scorer<'_> {
    /// The forms of one term add up like chances, so that each term has a ceiling.
    fn presence(&self, file: &Scanned, evidence: impl Fn(&Tally) -> f32) -> Presence {
        let mut presence = NOTHING;
        for tally in &file.tallies {
            let form = usize::from(tally.form);
            let own = &mut presence[self.forms[form].term];
            *own += (1.0 - *own) * self.weights.strengths[form] * evidence(tally);
        }
        presence
    }

    /// What the counts alone say: BM25, with a field for each part of the file and of its path.
    pub fn whole(&self, file: &Scanned) -> f32 {
        let length = BASE_LENGTH + file.bytes as f32 / self.mean_bytes.max(1.0);
        let count = |tally: &Tally, zone: Zone| f32::from(tally.zones[zone as usize]);
        let body = |tally: &Tally| {
            let all: f32 = tally.zones.iter().copied().map(f32::from).sum();
            let code = count(tally, Zone::Code) + count(tally, Zone::Import);
            saturate(all - (1.0 - IN_CODE) * code, SATURATION * length)
        };
        let names =
            |tally: &Tally| saturate(count(tally, Zone::Name), NAME_SATURATION * length.sqrt());
        let share =
            |evidence: &dyn Fn(&Tally) -> f32| self.weights.share(&self.presence(file, evidence));
        let score = IN_BODY * share(&body)
            + IN_DEFINITIONS * share(&names)
            + IN_SUMMARY * share(&|tally| count(tally, Zone::Summary).min(1.0))
            + IN_FILE_NAME * share(&|tally| f32::from(tally.in_name))
            + IN_FOLDER * share(&|tally| f32::from(tally.in_folder && !tally.in_name));
        let page = if paths::is_front_page(&file.path) { FRONT_PAGE } else { 1.0 };
        score * page * (1.0 + FOR_BRANCHES * (file.branches as f32).ln_1p())
    }

    /// What it adds that the terms stand together.
    pub fn closeness(&self, hits: &[Hit]) -> f32 {
        let names: Vec<_> = hits.iter().filter(|hit| hit.zone == Zone::Name).copied().collect();
        IN_SENTENCE * self.best_passage(hits, SENTENCE_LINES, &NOTHING)
            + IN_PARAGRAPH * self.best_passage(hits, PARAGRAPH_LINES, &NOTHING)
            + IN_SECTION * self.best_passage(hits, SECTION_LINES, &NOTHING)
            + IN_ONE_DEFINITION * self.best_passage(&names, 1, &NOTHING)
            + IN_PHRASE * self.phrases(hits)
    }

    /// The share of the question that the path and one passage hold between them.
    pub fn cover(&self, file: &Scanned, hits: &[Hit]) -> f32 {
        let path = self.presence(file, |tally| f32::from(tally.in_name || tally.in_folder));
        self.best_passage(hits, PARAGRAPH_LINES, &path)
    }

    fn weigh(&self, hit: &Hit) -> (usize, f32) {
        let zone = if matches!(hit.zone, Zone::Import | Zone::Aside) { 0.5 } else { 1.0 };
        let form = usize::from(hit.form);
        (self.forms[form].term, self.weights.strengths[form] * zone)
    }

    /// The greatest share of the question near one line. A hit fades to about half in `span` lines.
    fn best_passage(&self, hits: &[Hit], span: u32, granted: &Presence) -> f32 {
        let (mut best, mut presence, mut last) = (self.weights.share(granted), *granted, 0);
        let fade = 1.0 - 0.7 / span as f32;
        for line in hits.chunk_by(|a, b| a.line == b.line) {
            let left = fade.powi((line[0].line - last).min(8 * span) as i32);
            for (own, granted) in presence.iter_mut().zip(granted) {
                // Dropping what has faded away avoids slow subnormal numbers.
                *own = Some(*own * left).filter(|own| *own > granted + 0.01).unwrap_or(*granted);
            }
            for (term, strength) in line.iter().map(|hit| self.weigh(hit)) {
                presence[term] = presence[term].max(strength);
            }
            (best, last) = (best.max(self.weights.share(&presence)), line[0].line);
        }
        best
    }

    /// The share of the question that stands next to a neighbouring term of it.
    fn phrases(&self, hits: &[Hit]) -> f32 {
        let mut presence = NOTHING;
        for pair in hits.windows(2).filter(|pair| pair[1].follows) {
            let ((first, a), (second, b)) = (self.weigh(&pair[0]), self.weigh(&pair[1]));
            if (1..=2).contains(&first.abs_diff(second)) {
                for term in [first, second] {
                    presence[term] = presence[term].max(a * b);
                }
            }
        }
        self.weights.share(&presence)
    }

    /// The line to cite: the start of the few lines that say most.
    pub fn best_line(&self, hits: &[Hit]) -> u32 {
        let within = |from: usize, span: u32, counts: fn(&Hit) -> bool| {
            let mut presence = NOTHING;
            let near = hits[from..].iter().take_while(|hit| hit.line < hits[from].line + span);
            for (term, strength) in near.filter(|hit| counts(hit)).map(|hit| self.weigh(hit)) {
                presence[term] = presence[term].max(strength);
            }
            self.weights.share(&presence)
        };
        let worth = |at| {
            within(at, SENTENCE_LINES, |_| true)
                + within(at, 1, |_| true)
                + within(at, 1, |hit| hit.zone == Zone::Name)
        };
        // Reversed, so that the first of equals wins.
        let firsts =
            (0..hits.len()).rev().filter(|at| *at == 0 || hits[at - 1].line < hits[*at].line);
        let best = firsts.map(|at| (worth(at), hits[at].line)).max_by(|a, b| a.0.total_cmp(&b.0));
        best.map_or(1, |(_, line)| line)
    }
}
