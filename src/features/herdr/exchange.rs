//! One prompt, and what follows it in the agent's record. Pure.

use std::collections::{HashMap, HashSet};

use regex::Regex;

use super::tail::Conversation;
use crate::catalog::tui::essence;
use crate::catalog::tui::record::{Fact, Record};

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Done,
    /// The agent has said nothing at all.
    Empty,
    Stopped,
    CutShort,
    /// With the agent's own words.
    Failed(String),
    /// Another prompt went to the agent before the turn was over.
    Overtaken,
    /// A second conversation has got the same prompt at the same time.
    Ambiguous,
}

pub struct Exchange {
    prompt: String,
    wrapping: Option<Regex>,
    marks_ends: bool,
    /// Once the prompt has been found: its conversation, and its own id.
    found: Option<(Conversation, String)>,
    /// How much of each text has been passed on, by its id.
    lengths: HashMap<String, usize>,
    /// By id, with whether each has its result.
    calls: HashMap<String, bool>,
    earlier_prompts: HashSet<String>,
    usage: HashMap<String, [u64; 2]>,
    /// The latest thing that the agent did was to say something.
    has_answered: bool,
    /// Until the agent goes on.
    error: Option<String>,
    ending: Option<Ending>,
}

/// What is left of a prompt whatever a TUI does to its blanks and signs.
pub fn gist(prompt: &str) -> String {
    let words = essence(prompt);
    if words.is_empty() { prompt.split_whitespace().collect() } else { words }
}

impl Exchange {
    pub fn new(record: &Record, prompt: &str) -> Self {
        let wrapping = record.wrapping.as_ref().and_then(|pattern| Regex::new(pattern).ok());
        let mut exchange = Self {
            prompt: String::new(),
            wrapping,
            marks_ends: record.marks_ends(),
            found: None,
            lengths: HashMap::new(),
            calls: HashMap::new(),
            earlier_prompts: HashSet::new(),
            usage: HashMap::new(),
            has_answered: false,
            error: None,
            ending: None,
        };
        exchange.prompt = exchange.bare(prompt);
        exchange
    }

    fn bare(&self, prompt: &str) -> String {
        gist(&self.wrapping.as_ref().map_or(prompt.into(), |all| all.replace_all(prompt, "")))
    }

    /// The user may have typed a few keys into it before Enter.
    fn is_ours(&self, text: &str) -> bool {
        let text = self.bare(text);
        text.len() <= self.prompt.len() * 9 / 8 && text.contains(&self.prompt)
    }

    pub fn conversation(&self) -> Option<&Conversation> {
        self.found.as_ref().map(|(conversation, _)| conversation)
    }

    /// Gives what is news in it for the prompt's sender.
    pub fn take(&mut self, conversation: &Conversation, fact: Fact) -> Option<Fact> {
        let is_here = self.conversation() == Some(conversation);
        match fact {
            Fact::Prompt { id, text } if !is_here => match (self.is_ours(&text), &self.found) {
                (true, None) => self.found = Some((conversation.clone(), id)),
                (true, Some(_)) => self.ending = Some(Ending::Ambiguous),
                (false, _) => drop(self.earlier_prompts.insert(id)),
            },
            fact if is_here && self.ending.is_none() => return self.follow(fact),
            _ => {}
        }
        None
    }

    fn follow(&mut self, fact: Fact) -> Option<Fact> {
        match fact {
            Fact::Prompt { id, .. } => {
                let is_ours = self.found.as_ref().is_some_and(|(_, ours)| *ours == id);
                if id.is_empty() || !(is_ours || self.earlier_prompts.contains(&id)) {
                    self.ending =
                        Some(if self.may_be_over() { self.outcome() } else { Ending::Overtaken });
                }
            }
            Fact::Text { id, text } => {
                let text = self.news_in(&id, text)?;
                (self.has_answered, self.error) = (true, None);
                return Some(Fact::Text { id, text });
            }
            Fact::Thought { id, text } => {
                let text = self.news_in(&format!("thought {id}"), text)?;
                return Some(Fact::Thought { id, text });
            }
            Fact::Call { ref id, .. } if !self.calls.contains_key(id) => {
                self.calls.insert(id.clone(), false);
                (self.has_answered, self.error) = (false, None);
                return Some(fact);
            }
            Fact::Result { ref id, .. } if self.calls.get(id) == Some(&false) => {
                self.calls.insert(id.clone(), true);
                return Some(fact);
            }
            Fact::Call { .. } | Fact::Result { .. } => {}
            Fact::Usage { id, tokens } => drop(self.usage.insert(id, tokens)),
            Fact::Error(words) => self.error = Some(words),
            Fact::Stopped => self.ending = Some(Ending::Stopped),
            Fact::CutShort => self.ending = Some(Ending::CutShort),
            Fact::End => self.ending = Some(self.outcome()),
        }
        None
    }

    fn news_in(&mut self, id: &str, text: String) -> Option<String> {
        let known = if id.is_empty() { None } else { self.lengths.insert(id.into(), text.len()) };
        text.get(known.unwrap_or(0)..).filter(|news| !news.is_empty()).map(String::from)
    }

    pub fn is_answered(&self) -> bool {
        self.has_answered && self.calls.values().all(|has_result| *has_result)
    }

    /// The record gives no reason to expect more, though it does not say that the turn is over.
    pub fn may_be_over(&self) -> bool {
        self.error.is_some() || (self.is_answered() && !self.marks_ends)
    }

    /// Once the record shows that the turn is over.
    pub fn ending(&self) -> Option<Ending> {
        self.ending.clone()
    }

    /// If the turn were over now.
    pub fn outcome(&self) -> Ending {
        match &self.error {
            Some(words) => Ending::Failed(words.clone()),
            None if self.lengths.is_empty() && self.calls.is_empty() && !self.has_answered => {
                Ending::Empty
            }
            None => Ending::Done,
        }
    }

    /// Input and output.
    pub fn tokens(&self) -> Option<[u64; 2]> {
        self.usage.values().copied().reduce(|[a, b], [c, d]| [a + c, b + d])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::BRANDS;

    #[test]
    fn among_other_conversations_and_turns_only_the_prompts_own_words_pass() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let record = BRANDS[["codex", "gemini"][seed as usize % 2]]
                .tui
                .as_ref()
                .unwrap()
                .record
                .clone()
                .unwrap();
            let turn = |prompt: &str, id: &str| {
                let text = |text: &str| Fact::Text { id: id.into(), text: text.into() };
                let facts = [
                    Fact::Prompt { id: id.into(), text: prompt.into() },
                    text(&id[..2]),
                    text(id),
                    text(id),
                ];
                Vec::from_iter(facts.into_iter().chain(record.marks_ends().then_some(Fact::End)))
            };
            let mut streams = [
                [turn("go on", "earlier"), turn("go!", "ours"), turn("go!", "the user's")].concat(),
                [turn("go away", "foreign"), turn("ago", "foreign too")].concat(),
            ]
            .map(Vec::into_iter);
            let (mut exchange, mut heard) = (Exchange::new(&record, "go! "), String::new());
            while streams.iter().any(|stream| stream.len() > 0) {
                let at = random.usize(..2);
                let Some(fact) = streams[at].next() else { continue };
                if let Some(Fact::Text { text, .. }) =
                    exchange.take(&("db".into(), at.to_string()), fact)
                {
                    heard += &text;
                }
            }
            assert_eq!((&*heard, exchange.ending()), ("ours", Some(Ending::Done)), "seed {seed}");
            let twin = Fact::Prompt { id: "twin".into(), text: "go".into() };
            exchange.take(&("other".into(), String::new()), twin);
            assert_eq!(exchange.ending(), Some(Ending::Ambiguous));
        }
    }
}
