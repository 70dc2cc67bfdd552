//! A manifest's `[tui.record]` table: where a TUI keeps its conversations, and what their rows mean.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::base::text::fits_wildcards;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Record {
    /// A path with wildcards. Each file is one conversation in JSON lines, unless there is a `database`.
    pub files: String,
    pub database: Option<Database>,
    /// Points to a row's time, in RFC 3339. A new file may begin with a copy of older turns.
    pub time: Option<String>,
    /// A pattern for what the TUI puts around a prompt.
    pub wrapping: Option<String>,
    /// The names of the tool calls that write the files in their input.
    pub edits: Vec<String>,
    /// Every rule that fits a row counts, in order.
    pub rules: Vec<Rule>,
}

/// The files are SQLite's.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Database {
    /// A query for a number that stands for the present end.
    pub end: String,
    /// A query for all behind that number, in order: a conversation's id, and a row as JSON.
    pub rows: String,
}

/// Values are named by JSON pointers. One that does not start with `/` is within the item of `each`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub is: Meaning,
    /// A list in the row, whose items are tried one by one.
    pub each: Option<String>,
    /// What has to be there. A text may hold `*`.
    pub when: BTreeMap<String, Value>,
    /// What must not be there.
    pub unless: BTreeMap<String, Value>,
    /// A row that comes again with the same id is the same thing, perhaps grown.
    pub id: Option<String>,
    /// The first of these that has any: a text, or a list of parts that have a `text`.
    pub text: Vec<String>,
    /// Of a tool call. `name` may also be a plain word.
    pub name: Option<String>,
    pub input: Option<String>,
    /// A result has failed if any of the first is there, or any of the second is not.
    pub failed: BTreeMap<String, Value>,
    pub succeeded: BTreeMap<String, Value>,
    /// Each list is summed.
    pub input_tokens: Vec<String>,
    pub output_tokens: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    Prompt,
    #[default]
    Text,
    Thought,
    Call,
    Result,
    Usage,
    Error,
    Stopped,
    CutShort,
    End,
}

/// What a row says.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Prompt { id: String, text: String },
    Text { id: String, text: String },
    Thought { id: String, text: String },
    Call { id: String, name: String, input: Value },
    Result { id: String, text: String, has_failed: bool },
    Usage { id: String, tokens: [u64; 2] },
    Error(String),
    Stopped,
    CutShort,
    End,
}

impl Record {
    /// Otherwise only the screen shows when a turn is over.
    pub fn marks_ends(&self) -> bool {
        self.rules.iter().any(|rule| rule.is == Meaning::End)
    }

    pub fn facts(&self, row: &Value) -> Vec<Fact> {
        let mut facts = Vec::new();
        for rule in &self.rules {
            let list = rule.each.as_ref().map(|list| row.pointer(list).and_then(Value::as_array));
            let items =
                list.map_or(std::slice::from_ref(row), |list| list.map_or(&[], Vec::as_slice));
            facts
                .extend(items.iter().enumerate().filter_map(|(at, item)| rule.fact(row, item, at)));
        }
        facts
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        _ => String::new(),
    }
}

impl Rule {
    fn fact(&self, row: &Value, item: &Value, at: usize) -> Option<Fact> {
        let find = |pointer: &String| {
            let found = match pointer.starts_with('/') {
                true => row.pointer(pointer),
                false => item.pointer(&format!("/{pointer}")),
            };
            found.filter(|value| !value.is_null())
        };
        let holds = |(pointer, wanted): (&String, &Value)| match (find(pointer), wanted) {
            (Some(_), Value::String(any)) if any == "*" => true,
            (Some(Value::String(text)), Value::String(pattern)) => fits_wildcards(pattern, text),
            (found, wanted) => found == Some(wanted),
        };
        if !self.when.iter().all(holds) || self.unless.iter().any(holds) {
            return None;
        }
        let word = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
        let id = self.id.as_ref().and_then(find).map(word).unwrap_or_default();
        let text = self.text.iter().filter_map(find).map(text_of).find(|text| !text.is_empty());
        let sum = |all: &[String]| all.iter().filter_map(find).filter_map(Value::as_u64).sum();
        let part = || if id.is_empty() { String::new() } else { format!("{id}.{at}") };
        Some(match self.is {
            Meaning::Prompt => Fact::Prompt { id, text: text? },
            Meaning::Text => Fact::Text { id: part(), text: text? },
            Meaning::Thought => Fact::Thought { id: part(), text: text? },
            Meaning::Call => {
                let name = self.name.as_ref()?;
                let input = self.input.as_ref().and_then(find).cloned().unwrap_or_default();
                Fact::Call { id, name: find(name).map_or(name.clone(), word), input }
            }
            Meaning::Result => {
                let has_failed = self.failed.iter().any(holds) || !self.succeeded.iter().all(holds);
                Fact::Result { id, text: text.unwrap_or_default(), has_failed }
            }
            Meaning::Usage => {
                Fact::Usage { id, tokens: [sum(&self.input_tokens), sum(&self.output_tokens)] }
            }
            Meaning::Error => Fact::Error(text?),
            Meaning::Stopped => Fact::Stopped,
            Meaning::CutShort => Fact::CutShort,
            Meaning::End => Fact::End,
        })
    }
}
