//! What a prompt asks for, by a small model that `build.rs` trains on English and Chinese examples.

use super::features::{LABELS, WEIGHT_STEPS, features, hash, softmax, words};
use super::prose::{Prose, is_chinese};

static MODEL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/intent.bin"));

/// Below this chance, the prompt is for a general coding agent.
const SURE: f32 = 0.35;
/// A search goes to an agent that can do nothing else, so it has to be surer. A second
/// clause is often a complaint or an order, so with one it has to be surer still.
const SURE_OF_SEARCH: [f32; 2] = [0.6, 0.9];
/// A longer question has more to it than a search of the workspace could answer.
const SEARCH_SIZE: usize = 240;

/// One of these as a command means a change, however much else in the prompt is a question.
const CHANGES: &str = "add adjust bump change clean convert create delete drop edit extract fix get implement inline make merge \
    migrate move nuke patch put refactor remove rename replace reword rewrite rip set split strip swap switch turn update upgrade write";
const LEADS: [&str; 8] = ["and", "then", "please", "pls", "also", "just", "you", "lets"];
const CHINESE_CHANGES: [&str; 16] = [
    "改成",
    "改为",
    "改掉",
    "改一下",
    "都改",
    "删掉",
    "删了",
    "都删",
    "替换成",
    "替换为",
    "换成",
    "换掉",
    "去掉",
    "加上",
    "加个",
    "修一下",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Intent {
    pub capability: &'static str,
    /// Completes "this looks like".
    pub name: &'static str,
}

/// In the order of [`LABELS`].
const NAMES: [&str; LABELS.len()] = [
    "coding",
    "debugging",
    "work on tests",
    "a review",
    "work on docs",
    "an open question",
    "a search of the workspace",
    "a general request",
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
        let mut scores = [0.0; LABELS.len()];
        for weights in features(&prose).into_iter().filter_map(weights) {
            for (score, weight) in scores.iter_mut().zip(weights) {
                *score += f32::from(weight.cast_signed()) / WEIGHT_STEPS;
            }
        }
        let commands_change = commands_change(&prose.text);
        let only_asks =
            !commands_change && !attached && !prose.has_paste && prose.text.len() <= SEARCH_SIZE;
        let chances = softmax(scores).into_iter().zip(LABELS.into_iter().zip(NAMES));
        let best =
            chances.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(chance, (capability, _))| {
                match *capability {
                    "search" => {
                        only_asks
                            && asks_for_a_place(&prose)
                            && *chance
                                >= SURE_OF_SEARCH[usize::from(prose.text.lines().count() > 1)]
                    }
                    _ => *chance >= SURE,
                }
            });
        // A greeting has nothing to go by, and the model then falls back on its commonest label.
        let says_enough = commands_change || attached || prose.has_paste || prose.text.len() > 12;
        let intent = best
            .filter(|(_, (capability, _))| {
                !is_foreign(&prose) && (*capability != "code" || says_enough)
            })
            .map(|(_, (capability, name))| Intent { capability, name });
        let changes = commands_change
            || intent.is_some_and(|intent| {
                matches!(intent.capability, "code" | "debug" | "test" | "docs")
            });
        Self { intent, changes, prose: prose.text }
    }

    pub fn capability(&self) -> &'static str {
        self.intent.map_or("code", |intent| intent.capability)
    }

    /// It asks for something that no search can recognise, such as a bug, or for an explanation.
    pub fn needs_judgement(&self) -> bool {
        const WORDS: &str = "bug bugs buggy broken wrong mistake mistakes problem problems issue issues flaw flaws vulnerability \
            vulnerabilities vulnerable insecure unsafe leak leaks leaking race races deadlock deadlocks bottleneck bottlenecks slow \
            inefficient cause causes causing culprit regression crash crashes crashing fails failing typo typos smell smells dead \
            unused duplicated redundant missing risky suspicious how should could would best better improve improvements explain \
            summarize summarise purpose difference compare overview think";
        const CHINESE: [&str; 12] = [
            "问题",
            "错误",
            "漏洞",
            "泄漏",
            "原因",
            "瓶颈",
            "怎么",
            "如何",
            "为什么",
            "应该",
            "解释",
            "区别",
        ];
        let mut own_words = self.prose.lines().flat_map(words);
        own_words.any(|word| WORDS.split(' ').any(|sign| sign == word))
            || CHINESE.iter().any(|phrase| self.prose.contains(phrase))
    }

    /// Whether the user's own words hold a capability that they made up.
    pub fn mentions(&self, capability: &str) -> bool {
        let is_letter = |c: char| c.is_ascii_alphanumeric();
        let word = capability.replace('-', " ");
        !LABELS.contains(&capability)
            && self.prose.match_indices(&word).any(|(at, _)| {
                !self.prose[..at].ends_with(is_letter)
                    && !self.prose[at + word.len()..].starts_with(is_letter)
            })
    }
}

fn weights(feature: u32) -> Option<&'static [u8]> {
    let (rows, _) = MODEL.as_chunks::<{ 4 + LABELS.len() }>();
    rows.binary_search_by(|row| row[..4].cmp(&feature.to_be_bytes())).ok().map(|at| &rows[at][4..])
}

fn commands_change(prose: &str) -> bool {
    let is_change = |word: &str| CHANGES.split(' ').any(|own| own == word);
    let commands = |clause: &str| {
        let before = ["and"].into_iter().chain(clause.split(' '));
        before
            .zip(clause.split(' '))
            .any(|(before, word)| LEADS.contains(&before) && is_change(word))
    };
    prose.lines().any(commands) || CHINESE_CHANGES.iter().any(|phrase| prose.contains(phrase))
}

/// "Delete all the logs" differs from "list all the logs" by one word, which the model may not know.
fn asks_for_a_place(prose: &Prose) -> bool {
    const SIGNS: &str = "where wheres which who what whats find locate grep rg search look looking list show point any is are do does \
        usages uses callers references definition defined path location file 哪 找 搜 查 谁 没 吗 列 位";
    let asks_for_a_cause =
        ["find out", "where did", "why"].iter().any(|phrase| prose.text.contains(phrase));
    let has_sign =
        || prose.text.lines().flat_map(words).any(|word| SIGNS.split(' ').any(|sign| sign == word));
    !asks_for_a_cause && (prose.asks || has_sign())
}

/// By its letters, or by how few of its words the model has ever seen.
fn is_foreign(prose: &Prose) -> bool {
    let all = || prose.text.lines().flat_map(words);
    let unknown = all()
        .filter(|word| !word.starts_with(is_chinese) && weights(hash(&[word])).is_none())
        .count();
    prose.foreign_letters >= 2 || (unknown >= 3 && unknown * 5 >= all().count() * 2)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn capability(prompt: &str) -> &'static str {
        Reading::of(prompt, false).capability()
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

    /// Prints the figures of docs/routing.md, and never a prompt: the set must stay unseen.
    #[test]
    fn unseen_prompts_reach_a_fitting_capability() {
        let mut tally = std::collections::BTreeMap::<String, [u32; 2]>::new();
        for line in include_str!("../../../tests/data/routing-held-out.jsonl").lines() {
            let case: Value = line.parse().unwrap();
            let chosen = capability(case["prompt"].as_str().unwrap());
            let fits = case["fits"].as_array().unwrap().contains(&chosen.into());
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
        println!("{tally:?}");
        let ([hits, all], [kept, changes]) = (tally["all"], tally["changes kept from search"]);
        assert!(hits * 100 >= all * 87 && kept == changes);
    }
}
