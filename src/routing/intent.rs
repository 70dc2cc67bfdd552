//! What a prompt asks for, from English and Chinese phrasing.

use super::cues::CUES;
use super::prose::Prose;

/// A lower score is a stray word.
const SURE: i32 = 2;
/// A longer question has more to it than a search of the workspace could answer.
const SEARCH_SIZE: usize = 240;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Intent {
    pub capability: &'static str,
    /// Completes "this looks like".
    pub name: &'static str,
}

/// In the order that breaks ties.
const INTENTS: [Intent; 8] = [
    Intent { capability: "debug", name: "debugging" },
    Intent { capability: "test", name: "work on tests" },
    Intent { capability: "docs", name: "work on docs" },
    Intent { capability: "review", name: "a review" },
    Intent { capability: "code", name: "coding" },
    Intent { capability: "research", name: "an open question" },
    Intent { capability: "search", name: "a search of the workspace" },
    Intent { capability: "general", name: "a general request" },
];

#[derive(Debug, Default)]
pub struct Reading {
    /// `None` when unsure.
    pub intent: Option<Intent>,
    /// It plainly asks for files to be changed.
    pub changes: bool,
    prose: String,
}

impl Reading {
    /// With `attached`, the prompt is about something that is not in its text.
    pub fn of(prompt: &str, attached: bool) -> Self {
        // A slash command is for an agent to read.
        if prompt.trim_start().starts_with('/') || prompt.is_empty() {
            return Self::default();
        }
        let prose = Prose::of(prompt);
        let cues = CUES.find(&prose.text);
        let score = |section: &str| -> i32 {
            let pasted = match section {
                "debug" if prose.has_error => 5,
                "review" if prose.has_diff => 3,
                _ => 0,
            };
            pasted
                + cues
                    .iter()
                    .filter(|cue| cue.section == section)
                    .map(|cue| cue.weight)
                    .sum::<i32>()
        };
        let changes = cues.iter().any(|cue| cue.changes);
        let only_asks =
            !changes && !attached && !prose.has_paste && prose.text.len() <= SEARCH_SIZE;
        let possible =
            INTENTS.into_iter().rev().filter(|intent| only_asks || intent.capability != "search");
        let best = possible.max_by_key(|intent| score(intent.capability));
        let is_foreign = score("foreign") + 2 * prose.foreign_letters.min(2) as i32 >= 3;
        let intent = best.filter(|intent| score(intent.capability) >= SURE && !is_foreign);
        Self { intent, changes, prose: prose.text }
    }

    /// Whether the user's own words hold a capability that they made up.
    pub fn mentions(&self, capability: &str) -> bool {
        let is_letter = |c: char| c.is_ascii_alphanumeric();
        let word = capability.replace('-', " ");
        INTENTS.iter().all(|intent| intent.capability != capability)
            && self.prose.match_indices(&word).any(|(at, _)| {
                !self.prose[..at].ends_with(is_letter)
                    && !self.prose[at + word.len()..].starts_with(is_letter)
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn capability(prompt: &str) -> &'static str {
        Reading::of(prompt, false).intent.map_or("code", |intent| intent.capability)
    }

    #[test]
    fn intent_outranks_keywords() {
        let trace = "Traceback (most recent call last):\n  File \"search.py\", line 3, in find\nKeyError: 'x'";
        let buried =
            format!("where is this used?\n{}\nrename it everywhere", "    call(x);\n".repeat(9000));
        for (prompt, wanted) in [
            ("find the old logo and replace it", "code"),
            ("build a review page", "code"),
            (trace, "debug"),
            (&buried, "code"),
            ("where is `remove_all` defined?", "search"),
            ("parse_args 在哪里定义的", "search"),
            ("找到所有的 console.log 然后删掉", "code"),
            ("¿dónde está el test de la base de datos?", "code"),
            ("テストを書いてください", "code"),
        ] {
            assert_eq!(capability(prompt), wanted, "{prompt}");
        }
    }

    /// Prints the figures of docs/routing.md. The misses are shown for the tuning set only.
    #[test]
    fn casual_prompts_reach_a_fitting_capability() {
        for (name, set, floor) in [
            ("tuning", include_str!("../../tests/data/routing-tuning.jsonl"), 0.9),
            ("held-out", include_str!("../../tests/data/routing-held-out.jsonl"), 0.8),
        ] {
            let mut tally = std::collections::BTreeMap::<String, [u32; 2]>::new();
            for case in set.lines().map(|line| line.parse::<Value>().unwrap()) {
                let chosen = capability(case["prompt"].as_str().unwrap());
                let fits = case["fits"].as_array().unwrap().contains(&chosen.into());
                if !fits && name == "tuning" {
                    println!("{chosen} for {} {}", case["fits"], case["prompt"]);
                }
                let mut count = |group: &str, hit: bool| {
                    let [hits, all] = tally.entry(group.into()).or_default();
                    (*hits, *all) = (*hits + u32::from(hit), *all + 1);
                };
                count("all", fits);
                count(case["language"].as_str().unwrap(), fits);
                count("search or not", fits || (chosen != "search" && case["fits"][0] != "search"));
                if case["changes"] == true {
                    count("changes kept from search", chosen != "search");
                }
            }
            println!("{name}: {tally:?}");
            let ([hits, all], [kept, changes]) = (tally["all"], tally["changes kept from search"]);
            assert!(f64::from(hits) / f64::from(all) >= floor && kept == changes, "{name}");
        }
    }
}
