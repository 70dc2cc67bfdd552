//! What each of a question's terms, and each form of them, is worth in this workspace.

use super::forms::{Form, Kind};
use super::scan::Scan;
use super::terms::{MAX_TERMS, Term};

// How far each kind of form stands for its term.
const JOINED: f32 = 0.8;
const DERIVED: f32 = 0.5;
const CUT: f32 = 0.8;
const RELATED: f32 = 0.8;
/// How fast a form loses worth by being commoner than its term.
const COMMON_FORM: f32 = 0.6;

const VAGUE: f32 = 0.8;
const PROPER: f32 = 1.35;

/// From 0 to 1 for each term: how surely it is there.
pub type Presence = [f32; MAX_TERMS];

pub struct Weights {
    /// Each term's share of the question. Rare terms weigh more, and the shares add up to 1.
    pub shares: Vec<f32>,
    /// From 0 to 1 for each form: how far it stands for its term.
    pub strengths: Vec<f32>,
}

fn likeness(kind: Kind) -> f32 {
    match kind {
        Kind::Own | Kind::Listed => 1.0,
        Kind::Joined => JOINED,
        Kind::Doer | Kind::Longer => DERIVED,
        Kind::Cut | Kind::Initials => CUT,
        Kind::Related => RELATED,
    }
}

impl Weights {
    pub fn new(scan: &Scan, terms: &[Term], forms: &[Form]) -> Self {
        // How many files hold each term in its own words, and each form.
        let (mut holders, mut form_holders) = (vec![0; terms.len()], vec![0; forms.len()]);
        for file in &scan.files {
            let mut held = 0;
            for tally in &file.tallies {
                let form = &forms[usize::from(tally.form)];
                form_holders[usize::from(tally.form)] += 1;
                held |= u32::from(form.kind <= Kind::Doer) << form.term;
            }
            for (term, holders) in holders.iter_mut().enumerate() {
                *holders += held >> term & 1;
            }
        }
        let rarity = |holders: u32| ((scan.searched + 1) as f32 / (holders + 2) as f32).ln_1p();
        let weight = |(term, &holders): (&Term, &u32)| {
            let worth = match term {
                // The pair may straddle two words, or the workspace may be all in English.
                _ if term.is_cjk() && holders == 0 => 0.1,
                _ if term.is_vague() => VAGUE,
                _ if term.is_proper => PROPER,
                _ => 1.0,
            };
            rarity(holders) * worth
        };
        let weights: Vec<_> = terms.iter().zip(&holders).map(weight).collect();
        let total: f32 = weights.iter().sum();
        // A common stand-in must not earn what the rare word itself would.
        let strength = |(form, &own): (&Form, &u32)| {
            let rarity = (rarity(own) / rarity(holders[form.term])).min(1.0);
            likeness(form.kind) * rarity.powf(COMMON_FORM)
        };
        Self {
            shares: weights.iter().map(|weight| weight / total).collect(),
            strengths: forms.iter().zip(&form_holders).map(strength).collect(),
        }
    }

    pub fn share(&self, presence: &Presence) -> f32 {
        self.shares.iter().zip(presence).map(|(share, presence)| share * presence).sum()
    }
}
