//! Finds the phrases of `cues.txt`, which describes their notation, in a prompt's prose.
//!
//! Regular expressions would take longer to compile than a headless prompt takes in all.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::prose::is_chinese;

/// How many bytes `..` may skip.
const GAP: usize = 45;

pub static CUES: LazyLock<Cues> = LazyLock::new(|| Cues::parse(include_str!("cues.txt")));

type Phrases = Vec<&'static str>;

pub struct Cue {
    pub section: &'static str,
    pub weight: i32,
    /// What it asks for changes files.
    pub changes: bool,
    opens_clause: bool,
    /// What has to follow its first phrase.
    rest: Vec<Slot>,
}

enum Slot {
    OneOf(Phrases),
    NoneOf(Phrases),
    Gap,
}

pub struct Cues {
    cues: Vec<Cue>,
    /// Each first phrase with its cue, in order of its first bytes.
    index: Vec<(u32, &'static str, usize)>,
    fillers: Phrases,
    joiners: Phrases,
}

fn key(text: &str) -> u32 {
    let letters = text.bytes().take(3).take_while(|byte| !b" \n_*".contains(byte));
    letters.fold(0, |key, byte| key << 8 | u32::from(byte))
}

impl Cues {
    fn parse(source: &'static str) -> Self {
        let (mut sets, mut section) = (HashMap::<&str, Phrases>::new(), "");
        let (mut cues, mut index) = (Vec::new(), Vec::new());
        for line in source.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let mut words = line.split(' ').peekable();
            let head = words.next().unwrap_or_default();
            if head.starts_with('$') {
                sets.entry(head).or_default().extend(words);
                continue;
            } else if head.starts_with('[') {
                section = head.trim_matches(['[', ']']);
                continue;
            }
            let phrases = |slot: &'static str| {
                let mut phrases = Vec::new();
                for phrase in slot.split('|') {
                    phrases.extend(if phrase.starts_with('$') {
                        &sets[phrase][..]
                    } else {
                        std::slice::from_ref(&phrase)
                    });
                }
                phrases
            };
            let opens_clause = words.next_if_eq(&"^").is_some();
            index.extend(
                words
                    .next()
                    .into_iter()
                    .flat_map(phrases)
                    .map(|first| (key(first), first, cues.len())),
            );
            let rest = words.map(|slot| match (slot, slot.strip_prefix('-')) {
                ("..", _) => Slot::Gap,
                (_, Some(barred)) => Slot::NoneOf(phrases(barred)),
                _ => Slot::OneOf(phrases(slot)),
            });
            let weight = head.trim_end_matches('!').parse().expect("a test reads the cues");
            cues.push(Cue {
                section,
                weight,
                changes: head.ends_with('!'),
                opens_clause,
                rest: rest.collect(),
            });
        }
        index.sort_unstable_by_key(|entry| entry.0);
        let [fillers, joiners] =
            ["$filler", "$joiner"].map(|name| sets.remove(name).unwrap_or_default());
        Self { cues, index, fillers, joiners }
    }

    /// Each cue that is in `text`, once.
    pub fn find(&self, text: &str) -> Vec<&Cue> {
        let mut found = vec![false; self.cues.len()];
        for clause in text.lines() {
            // The length of what is left wherever a request may begin.
            let mut openings = vec![clause.len()];
            for here in word_starts(clause) {
                let opens = openings.contains(&here.len());
                let leads = self.joiners.iter().chain(self.fillers.iter().filter(|_| opens));
                openings.extend(leads.filter_map(|phrase| after(here, phrase)).map(str::len));
                let key = key(here);
                let from = self.index.partition_point(|entry| entry.0 < key);
                for (_, first, at) in self.index[from..].iter().take_while(|entry| entry.0 == key) {
                    let cue = &self.cues[*at];
                    found[*at] = found[*at]
                        || ((opens || !cue.opens_clause)
                            && after(here, first).is_some_and(|rest| follows(rest, &cue.rest)));
                }
            }
        }
        self.cues.iter().zip(found).filter_map(|(cue, found)| found.then_some(cue)).collect()
    }
}

fn word_starts(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.char_indices().filter(|&(at, c)| {
        c != ' ' && (at == 0 || is_chinese(c) || text.as_bytes()[at - 1] == b' ')
    });
    starts.map(|(at, _)| &text[at..])
}

/// What is left of `text`, if it starts with the phrase.
fn after<'a>(text: &'a str, phrase: &str) -> Option<&'a str> {
    if phrase == "." {
        return text.is_empty().then_some(text);
    }
    let stem = phrase.trim_end_matches('*');
    let same = |(own, wanted): (u8, u8)| own == wanted || (own, wanted) == (b' ', b'_');
    if text.len() < stem.len() || !text.bytes().zip(stem.bytes()).all(same) {
        return None;
    }
    let rest = &text[stem.len()..];
    let past_word = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    (past_word.len() == rest.len() || phrase.ends_with('*')).then(|| past_word.trim_start())
}

fn follows(text: &str, slots: &[Slot]) -> bool {
    let Some((slot, others)) = slots.split_first() else { return true };
    match slot {
        Slot::OneOf(phrases) => phrases
            .iter()
            .filter_map(|phrase| after(text, phrase))
            .any(|rest| follows(rest, others)),
        Slot::NoneOf(phrases) => {
            phrases.iter().all(|phrase| after(text, phrase).is_none()) && follows(text, others)
        }
        Slot::Gap => word_starts(text)
            .take_while(|rest| text.len() - rest.len() <= GAP)
            .any(|rest| follows(rest, others)),
    }
}
