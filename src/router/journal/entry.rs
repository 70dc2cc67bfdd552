//! A transcript's lines. Each is a tag, a space and JSON; a reader skips tags that it does not know.

use std::borrow::Cow;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::acp::{Raw, Update, quote};
use crate::base::error::Error;

pub enum Entry<'a> {
    /// Starts a turn. The time is in Unix seconds.
    Prompt {
        time: i64,
        blocks: Raw<'a>,
    },
    /// The agent that got the prompt, and why it was chosen.
    Agent {
        name: Cow<'a, str>,
        reason: Cow<'a, str>,
    },
    /// The tower's own words.
    Note(Cow<'a, str>),
    /// Text chunks of one kind and message, joined. `message` and `text` are still escaped.
    Text {
        kind: &'a str,
        message: Option<&'a str>,
        text: &'a str,
    },
    /// Any other `session/update`, as the clients got it.
    Update(Update<'a>),
    Refusal(Refusal),
    End(End),
}

/// A tool call that the agent asked for and was not allowed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub id: String,
    pub title: String,
    pub why: Refused,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refused {
    Denied,
    /// Nobody answered in time. The denial that this leads to may follow.
    Expired,
}

impl Refusal {
    pub fn sentence(&self) -> String {
        match self.why {
            Refused::Denied => format!("Denied: {}", self.title),
            Refused::Expired => format!("Nobody answered in time: {}", self.title),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    pub stop_reason: Option<String>,
    pub error: Option<Error>,
    pub usage: Value,
}

impl<'a> Entry<'a> {
    pub fn all(batch: &'a str) -> impl Iterator<Item = Self> {
        batch.split('\n').filter_map(Self::parse)
    }

    pub(super) fn parse(line: &'a str) -> Option<Self> {
        let (tag, json) = line.split_once(' ')?;
        if tag == "update" {
            return Update::of_line(json).map(Self::Update);
        }
        let fields = Raw::trusted(json).fields();
        Some(match tag {
            "prompt" => {
                Self::Prompt { time: fields.get("time")?.parse()?, blocks: fields.get("blocks")? }
            }
            "agent" => Self::Agent {
                name: fields.text("name")?,
                reason: fields.text("reason").unwrap_or_default(),
            },
            "note" => Self::Note(fields.text("text")?),
            "text" => Self::Text {
                kind: fields.get("kind")?.escaped()?,
                message: fields.get("message").and_then(Raw::escaped),
                text: fields.get("text")?.escaped()?,
            },
            "refusal" => Self::Refusal(serde_json::from_str(json).ok()?),
            "end" => Self::End(serde_json::from_str(json).ok()?),
            _ => return None,
        })
    }

    /// The `update` object that it stands for, if it does for one.
    pub fn update_json(&self) -> Option<String> {
        match self {
            Self::Text { kind, message, text } => Some(
                crate::acp::messages::OwnUpdate::Chunk { kind, message: *message, text }
                    .to_string(),
            ),
            Self::Update(update) => Some(update.body().json().into()),
            _ => None,
        }
    }

    pub fn write(&self, out: &mut String) {
        let written = match self {
            Self::Prompt { time, blocks } => {
                out.reserve(blocks.json().len() + 1024);
                writeln!(out, r#"prompt {{"time":{time},"blocks":{}}}"#, blocks.json())
            }
            Self::Agent { name, reason } => {
                writeln!(out, r#"agent {{"name":{},"reason":{}}}"#, quote(name), quote(reason))
            }
            Self::Note(text) => writeln!(out, r#"note {{"text":{}}}"#, quote(text)),
            Self::Text { kind, message, text } => {
                let message = message.map(|id| format!(r#""message":"{id}","#)).unwrap_or_default();
                out.reserve(text.len() + 256);
                write!(out, r#"text {{"kind":"{kind}",{message}"text":"{text}{TEXT_END}"#)
            }
            Self::Update(update) => writeln!(out, "update {}", update.line),
            Self::Refusal(refusal) => writeln!(out, "refusal {}", to_json(refusal)),
            Self::End(end) => writeln!(out, "end {}", to_json(end)),
        };
        written.expect("writing to memory cannot fail");
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("an entry has only plain data")
}

const TEXT_END: &str = "\"}\n";

/// The entries that are not saved yet.
#[derive(Default)]
pub struct Recorder {
    lines: String,
    /// The kind and message of the last line, if that is text.
    open: Option<(String, Option<String>)>,
}

impl Recorder {
    /// Returns how many bytes it added.
    pub fn add(&mut self, entry: &Entry<'_>) -> usize {
        let before = self.lines.len();
        match (entry, &self.open) {
            (Entry::Text { kind, message, text }, Some(open))
                if open.0 == *kind && open.1.as_deref() == *message =>
            {
                self.lines.truncate(before - TEXT_END.len());
                self.lines.extend([*text, TEXT_END]);
                return text.len();
            }
            (Entry::Text { kind, message, .. }, _) => {
                self.open = Some(((*kind).into(), message.map(String::from)))
            }
            _ => self.open = None,
        }
        entry.write(&mut self.lines);
        self.lines.len() - before
    }

    pub fn take(&mut self) -> String {
        std::mem::take(self).lines
    }
}
