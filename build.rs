//! Trains the router's intent model, a logistic regression, on `src/routing/examples.tsv`.
//! Its table is compiled in, so the tower has nothing to load or parse when it starts.

#[path = "src/routing/features.rs"]
mod features;
#[path = "src/routing/prose.rs"]
mod prose;

use std::collections::BTreeMap;

use features::{LABELS, WEIGHT_STEPS};

const EXAMPLES: &str = "src/routing/examples.tsv";
const ROUNDS: usize = 12;
const RATE: f32 = 0.25;

fn main() -> std::io::Result<()> {
    // Cargo does not notice by itself when a manifest that is compiled in changes.
    println!("cargo::rerun-if-changed=registry");
    println!("cargo::rerun-if-changed={EXAMPLES}");
    let text = std::fs::read_to_string(EXAMPLES)?;
    let mut rows = BTreeMap::new();
    let mut examples: Vec<(usize, Vec<usize>)> = Vec::new();
    for line in text.lines() {
        let (label, prompt) =
            line.split_once('\t').expect("an example is a label, a tab and a prompt");
        let label = LABELS.iter().position(|own| *own == label).expect("a label is a capability");
        let mut row_of = |feature| {
            let next = rows.len();
            *rows.entry(feature).or_insert(next)
        };
        let prose = prose::Prose::of(&prompt.replace(r"\n", "\n"));
        examples.push((label, features::features(&prose).into_iter().map(&mut row_of).collect()));
    }

    let mut weights = vec![[0.0f32; LABELS.len()]; rows.len()];
    for round in 0..ROUNDS {
        // A fixed shuffle, so that every build learns the same.
        examples.sort_by_cached_key(|example| features::hash(&[&format!("{round} {example:?}")]));
        for (label, rows) in &examples {
            let scores = std::array::from_fn(|at| rows.iter().map(|row| weights[*row][at]).sum());
            let mut errors = features::softmax(scores);
            errors[*label] -= 1.0;
            for row in rows {
                for at in 0..LABELS.len() {
                    weights[*row][at] -= RATE / (1.0 + round as f32 / 2.0) * errors[at];
                }
            }
        }
    }

    // In order of feature: its four bytes, then a byte for each label.
    let row = |(feature, row): (u32, usize)| {
        feature.to_be_bytes().into_iter().chain(
            weights[row].map(|weight| ((weight * WEIGHT_STEPS).round() as i8).cast_unsigned()),
        )
    };
    let folder = std::env::var_os("OUT_DIR").unwrap_or_default();
    std::fs::write(
        std::path::Path::new(&folder).join("intent.bin"),
        rows.into_iter().flat_map(row).collect::<Vec<_>>(),
    )
}
