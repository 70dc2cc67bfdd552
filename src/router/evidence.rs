//! What a turn has shown so far, in bounded memory.

use std::collections::{BTreeSet, VecDeque};

use crate::acp::messages::OwnUpdate;
use crate::acp::{Object, Raw, Update, field};
use crate::base::error::Error;
use crate::catalog::failure::{LastWords, NOTICE_LIMIT};

const OPEN_TOOL_LIMIT: usize = 10_000;
const CHUNK_LIMIT: usize = 8 << 10;
const KEPT_INPUTS: usize = 16;
const INPUT_LIMIT: usize = 512 << 10;

#[derive(Default)]
pub struct Evidence {
    /// It said or did something.
    pub produced: bool,
    /// It has begun something that must not be repeated blindly.
    pub has_acted: bool,
    /// The clients' ids, as JSON, of the tool calls that have not ended.
    pub open_tools: BTreeSet<String>,
    /// The ids and inputs of the latest calls that could be of the tower's tools.
    inputs: VecDeque<(String, String)>,
    /// The latest message, still escaped. It stops growing once it is too long for a notice.
    message: String,
    message_id: Option<String>,
    /// The latest chunk that had no message id, still escaped.
    last_chunk: String,
    /// A failure that the agent has signalled, until it says or does more.
    pub trouble: Option<Error>,
}

impl Evidence {
    pub fn chunk(&mut self, update: &Update<'_>) {
        let id = update.message.map(Raw::json);
        if id != self.message_id.as_deref() {
            self.message.clear();
            self.message_id = id.map(String::from);
        }
        if !self.produced {
            self.produced =
                update.text.and_then(Raw::text).is_none_or(|text| !text.trim().is_empty());
        }
        let text = update.text.and_then(Raw::escaped).unwrap_or_default();
        if id.is_some() {
            self.trouble = None;
        } else if !text.is_empty() {
            self.last_chunk.clear();
            self.last_chunk.push_str(if text.len() <= CHUNK_LIMIT { text } else { "…" });
        }
        if self.message.len() <= NOTICE_LIMIT {
            self.message.push_str(&text[..text.ceil_char_boundary(NOTICE_LIMIT + 1)]);
        }
    }

    pub fn tool(&mut self, tool: &Object<'_>, is_new: bool, prefix: &str) {
        (self.produced, self.has_acted) = (true, true);
        self.message.clear();
        self.last_chunk.clear();
        self.message_id = None;
        self.trouble.take_if(|_| is_new);
        let Some(id) = tool.get(field::TOOL_CALL_ID).and_then(Raw::escaped) else { return };
        let id = format!("\"{prefix}{id}\"");
        let is_plain = |input: &Raw<'_>| {
            input.json().len() <= INPUT_LIMIT
                && tool.get("kind").is_some_and(|kind| kind.is("other"))
        };
        if let Some(input) = tool.get(field::RAW_INPUT).filter(is_plain) {
            self.inputs.retain(|(own, _)| *own != id);
            self.inputs.truncate(KEPT_INPUTS);
            self.inputs.push_front((id.clone(), input.json().into()));
        }
        match tool.text("status").as_deref() {
            Some("completed" | "failed") => {
                self.open_tools.remove(&id);
            }
            status if (is_new || status.is_some()) && self.open_tools.len() < OPEN_TOOL_LIMIT => {
                self.open_tools.insert(id);
            }
            _ => {}
        }
    }

    /// Leaves only whether it has acted.
    pub fn take_open(&mut self) -> Self {
        let message = std::mem::take(&mut self.message);
        std::mem::replace(self, Self { has_acted: self.has_acted, message, ..Self::default() })
    }

    /// Some agents give the cause as text first, and then the thread has it already.
    pub fn without_what_was_said<'a>(&self, failure: &'a str) -> &'a str {
        let said = self.last_words().message.unwrap_or_default();
        let is_said = |(_, cause): &(&str, &str)| said.contains(cause.trim_end_matches('.'));
        failure.split_once(": ").filter(is_said).map_or(failure, |(what, _)| what)
    }

    /// The updates that end its open tool calls.
    pub fn failures(&self) -> impl Iterator<Item = OwnUpdate<'_>> {
        let output = Some("cut off before it ended");
        self.open_tools.iter().map(move |id_json| OwnUpdate::ToolEnded {
            id_json,
            succeeded: false,
            output,
        })
    }

    pub fn has_open_call_with(&self, input: &serde_json::Value) -> bool {
        let mut open = self.inputs.iter().filter(|(id, _)| self.open_tools.contains(id));
        open.any(|(_, own)| Raw::trusted(own).parse().as_ref() == Some(input))
    }

    pub fn last_words(&self) -> LastWords {
        let decode =
            |escaped: &str| Raw::trusted(&format!("\"{escaped}\"")).text().map(String::from);
        LastWords {
            message: (1..=NOTICE_LIMIT)
                .contains(&self.message.len())
                .then(|| decode(&self.message))
                .flatten(),
            chunk: self.message_id.is_none().then(|| decode(&self.last_chunk)).flatten(),
            has_message_id: self.message_id.is_some(),
            has_no_tokens: false,
        }
    }
}
