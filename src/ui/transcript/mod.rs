//! The one view of a transcript: what its entries and updates mean to a reader.
//! [`terminal`] draws that, and the page is sent it.

pub mod content;
mod highlight;
mod markdown;
pub mod question;
pub mod rows;
mod stream;
mod table;
pub mod terminal;

use std::collections::HashMap;

pub use self::highlight::Highlighter;
pub use self::markdown::parser as markdown_parser;
use crate::acp::tool::Tool;
use crate::acp::{Object, Raw, Update, field, kind, typed};
use crate::base::json::TextDecoder;
use crate::router::journal::{End, Entry, Refusal};

pub enum Item {
    /// A part of what the user has said.
    Prompt {
        text: String,
        is_start: bool,
    },
    /// It answers from here on.
    Agent(String),
    /// A piece of Markdown.
    Text {
        text: String,
        is_start: bool,
    },
    Thought(String),
    /// As it stands after an update.
    Tool {
        id: String,
        tool: Tool,
        status: Status,
    },
    Plan(Vec<(Status, String)>),
    /// The tower's own words.
    Note(String),
    Refusal(Refusal),
    End(End),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Pending,
    Running,
    Done,
    Failed,
}

impl Status {
    fn of(word: Option<&str>) -> Self {
        match word {
            Some("completed") => Self::Done,
            Some("failed") => Self::Failed,
            Some("in_progress") => Self::Running,
            _ => Self::Pending,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "in_progress",
            Self::Done => "completed",
            Self::Failed => "failed",
        }
    }
}

#[derive(Default)]
pub struct Reader {
    open_tools: HashMap<String, Tool>,
    /// The kind and id of the message that the last item was a part of.
    message: Option<(String, Option<String>)>,
    decoder: TextDecoder,
}

/// How an attachment is named in a text.
fn attachment(block: &Object<'_>) -> String {
    let source = block.get("resource").map_or(block.clone(), Raw::fields);
    let name = ["uri", field::MIME_TYPE, "type"]
        .into_iter()
        .find_map(|key| source.text(key))
        .unwrap_or_default();
    format!("[{}]", name.trim_start_matches("file://"))
}

impl Reader {
    pub fn entry(&mut self, entry: &Entry<'_>) -> Option<Item> {
        let item = match entry {
            Entry::Text { kind, message, text } => return self.chunk(kind, *message, Ok(text)),
            Entry::Update(update) => return self.update(update),
            Entry::Prompt { blocks, .. } => {
                let typed = typed(*blocks).map(Raw::fields);
                let text = typed
                    .map(|block| {
                        block.text("text").map_or_else(|| attachment(&block), String::from)
                    })
                    .collect();
                Item::Prompt { text, is_start: true }
            }
            Entry::Agent { name, .. } => Item::Agent(name.to_string()),
            Entry::Note(text) => Item::Note(text.to_string()),
            Entry::Refusal(refusal) => Item::Refusal(refusal.clone()),
            Entry::End(end) => Item::End(end.clone()),
        };
        self.message = None;
        Some(item)
    }

    pub fn update(&mut self, update: &Update<'_>) -> Option<Item> {
        if matches!(
            update.kind,
            kind::AGENT_MESSAGE_CHUNK | kind::AGENT_THOUGHT_CHUNK | kind::USER_MESSAGE_CHUNK
        ) {
            let named =
                || attachment(&update.body().get("content").map(Raw::fields).unwrap_or_default());
            return self.chunk(
                update.kind,
                update.message.and_then(Raw::escaped),
                update.text.and_then(Raw::escaped).ok_or_else(named),
            );
        }
        let body = update.body().fields();
        let item = match update.kind {
            kind::TOOL_CALL | kind::TOOL_CALL_UPDATE => {
                let (id, status) = (
                    body.text(field::TOOL_CALL_ID)?.into_owned(),
                    Status::of(body.text("status").as_deref()),
                );
                let mut tool = self.open_tools.remove(&id).unwrap_or_default();
                tool.merge(&body);
                if matches!(status, Status::Pending | Status::Running) {
                    self.open_tools.insert(id.clone(), tool.clone());
                }
                Item::Tool { id, tool, status }
            }
            "plan" => {
                let step = |step: Raw<'_>| {
                    Some((
                        Status::of(step.fields().text("status").as_deref()),
                        step.get("content")?.text()?.into(),
                    ))
                };
                Item::Plan(body.items("entries").into_iter().filter_map(step).collect())
            }
            "notice" => Item::Note(
                ["title", "description"]
                    .into_iter()
                    .filter_map(|key| body.text(key))
                    .collect::<Vec<_>>()
                    .join(": "),
            ),
            _ => return None,
        };
        self.message = None;
        Some(item)
    }

    /// `content` is escaped text, or else the name of an attachment.
    fn chunk(
        &mut self,
        kind: &str,
        id: Option<&str>,
        content: Result<&str, String>,
    ) -> Option<Item> {
        let is_start = self
            .message
            .as_ref()
            .is_none_or(|(last_kind, last_id)| last_kind != kind || last_id.as_deref() != id);
        if is_start {
            self.message = Some((kind.into(), id.map(String::from)));
        }
        let text = content.map_or_else(|name| name, |escaped| self.decoder.decode(escaped));
        Some(match kind {
            kind::USER_MESSAGE_CHUNK => Item::Prompt { text, is_start },
            kind::AGENT_THOUGHT_CHUNK => Item::Thought(text),
            _ => Item::Text { text, is_start },
        })
    }
}
