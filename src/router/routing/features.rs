//! What the intent model sees of a prompt. `build.rs` trains it through this same code.

use super::prose::{Prose, is_chinese};

/// The order of the model's weights.
pub const LABELS: [&str; 8] =
    ["code", "debug", "test", "review", "docs", "research", "search", "general"];
/// A weight is stored in a byte, in steps of one over this.
pub const WEIGHT_STEPS: f32 = 16.0;

/// FNV-1a, which is the same in every build.
pub fn hash(parts: &[&str]) -> u32 {
    let bytes = parts.iter().flat_map(|part| part.bytes().chain([0]));
    bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Each Chinese character counts as a word.
pub fn words(clause: &str) -> impl Iterator<Item = &str> {
    clause.split(' ').flat_map(|run| run.split_inclusive(is_chinese))
}

/// Words, their stems and pairs of words, each once.
pub fn features(prose: &Prose) -> Vec<u32> {
    let facts = [
        ("always", true),
        ("error", prose.has_error),
        ("diff", prose.has_diff),
        ("paste", prose.has_paste),
        ("question", prose.asks),
    ];
    let mut features: Vec<_> =
        facts.iter().filter(|(_, holds)| *holds).map(|(fact, _)| hash(&["#", fact])).collect();
    for (number, clause) in prose.text.lines().enumerate() {
        let mut previous = if number == 0 { "^^" } else { "^" };
        for word in words(clause) {
            features.extend([hash(&[word]), hash(&[previous, word])]);
            features.extend(word.get(..4).map(|stem| hash(&["~", stem])));
            previous = word;
        }
        features.push(hash(&[previous, "$"]));
    }
    features.sort_unstable();
    features.dedup();
    features
}

pub fn softmax(scores: [f32; LABELS.len()]) -> [f32; LABELS.len()] {
    let most = scores.into_iter().fold(f32::MIN, f32::max);
    let powers = scores.map(|score| (score - most).exp());
    let sum: f32 = powers.iter().sum();
    powers.map(|power| power / sum)
}
