//! Does ahead of time what the tower would otherwise do at each start.
//!
//! From the prompts in `src/router/routing/examples.tsv` it makes the router's intent model, and a
//! table of how usual each word is. It turns the manifests into JSON, which is read much faster.

#[path = "src/router/routing/features.rs"]
mod features;
#[path = "src/router/routing/prose.rs"]
mod prose;
#[path = "src/store/records/terms.rs"]
mod terms;
#[path = "src/base"]
mod base {
    pub mod words;
}

use std::collections::BTreeMap;

use features::{LABELS, WEIGHT_STEPS};

const EXAMPLES: &str = "src/router/routing/examples.tsv";
const ROUNDS: usize = 12;
const RATE: f32 = 0.25;

fn main() -> std::io::Result<()> {
    // Cargo does not notice by itself when a manifest that is compiled in changes.
    println!("cargo::rerun-if-changed=registry");
    println!("cargo::rerun-if-changed={EXAMPLES}");
    let text = std::fs::read_to_string(EXAMPLES)?;
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default());
    if is_set_to("CARGO_CFG_TARGET_OS", "linux") && is_set_to("CARGO_CFG_TARGET_ENV", "gnu") {
        link_on_linux(&folder)?;
    }
    std::fs::write(folder.join("brands.json"), brands()?)?;
    std::fs::write(folder.join("intent.bin"), intent_model(&text))?;
    std::fs::write(folder.join("usual.bin"), usual_terms(&text))
}

fn is_set_to(variable: &str, value: &str) -> bool {
    std::env::var(variable).is_ok_and(|own| own == value)
}

fn link_on_linux(folder: &std::path::Path) -> std::io::Result<()> {
    // At a fixed address the program's tables need no relocating, so all its processes share
    // them. That saves each one half a megabyte, and most of a millisecond.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    if is_set_to("PROFILE", "release") && is_set_to("DEBUG", "false") {
        // A release aborts on a panic and has no symbols, so its tables for unwinding serve nothing.
        let script = folder.join("no-unwinding.ld");
        std::fs::write(&script, "SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;")?;
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}

/// Each manifest in `registry`, by its name.
fn brands() -> std::io::Result<String> {
    let mut brands = BTreeMap::new();
    for entry in std::fs::read_dir("registry")? {
        let path = entry?.path();
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(name) = file.strip_suffix(".toml") {
            let manifest = toml::from_str::<serde_json::Value>(&std::fs::read_to_string(&path)?);
            let manifest = manifest.unwrap_or_else(|mistake| panic!("registry/{file}: {mistake}"));
            brands.insert(name.to_owned(), manifest);
        }
    }
    Ok(serde_json::to_string(&brands)?)
}

/// In order of hash: its four bytes, then two for the share of the prompts that have the term.
fn usual_terms(text: &str) -> Vec<u8> {
    let (mut counts, prompts) = (BTreeMap::<_, usize>::new(), text.lines().count());
    for (_, prompt) in text.lines().filter_map(|line| line.split_once('\t')) {
        for term in terms::of(&prompt.replace(r"\n", " "), true) {
            *counts.entry(features::hash(&[&term])).or_default() += 1;
        }
    }
    let row = |(hash, count): (u32, usize)| {
        let share = (count * usize::from(u16::MAX) / prompts) as u16;
        hash.to_be_bytes().into_iter().chain(share.to_be_bytes())
    };
    counts.into_iter().filter(|(_, count)| *count > 1).flat_map(row).collect()
}

/// A logistic regression.
fn intent_model(text: &str) -> Vec<u8> {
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
    rows.into_iter().flat_map(row).collect()
}
