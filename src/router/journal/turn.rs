//! One turn, pieced together from its entries.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use super::entry::{End, Entry};
use crate::acp::tool::Tool;
use crate::acp::{Object, Raw, field, kind};
use crate::base::clip::{Clip, clip};

/// The status of a tool call that the user or their flag has refused.
const DENIED: &str = "denied";

pub struct TurnRecord {
    pub number: u32,
    pub time: i64,
    pub request: String,
    pub steps: VecDeque<Step>,
    /// How many steps were dropped from the front.
    pub dropped: usize,
    /// `None` while it runs, and when it was cut off.
    pub end: Option<End>,
    /// For each text; the number of steps and a tool's output are limited in proportion.
    limit: usize,
    /// A tool's output may be as long as a text.
    pub keeps_outputs: bool,
    /// The place of each tool call among the steps, counting the dropped ones.
    tools: HashMap<String, usize>,
    message: Option<String>,
}

pub enum Step {
    Agent(String),
    Text(Clip),
    Tool { id: String, tool: Tool, status: String, output: String },
}

pub enum ToolOutput<'a> {
    Whole(Cow<'a, str>),
    /// It follows what came before, as from a terminal.
    Streamed(Cow<'a, str>),
    /// The JSON of a result that is no text.
    Data(Cow<'a, str>),
}

/// What a tool call or its update has of the tool's output.
pub fn tool_output<'a>(update: &Object<'a>) -> Option<ToolOutput<'a>> {
    let streamed = ["terminal_output", "terminal_output_delta"]
        .into_iter()
        .find_map(|key| update.get(field::META)?.get(key)?.get("data")?.text());
    let texts = update
        .items("content")
        .into_iter()
        .filter_map(|content| content.get("content")?.get("text"));
    let raw = update
        .get(field::RAW_OUTPUT)
        .map(|raw| raw.get("output").or(raw.get("formatted_output")).unwrap_or(raw));
    let whole = texts.rev().chain(raw).find_map(Raw::text).filter(|text| !text.is_empty());
    let written = || {
        update.items("content").into_iter().find_map(|content| content.get(field::NEW_TEXT)?.text())
    };
    let data = || raw.filter(|raw| raw.is_object()).map(|raw| ToolOutput::Data(raw.json().into()));
    streamed
        .map(ToolOutput::Streamed)
        .or(whole.or_else(written).map(ToolOutput::Whole))
        .or_else(data)
}

impl TurnRecord {
    pub fn begin(number: u32, time: i64, blocks: Raw<'_>, limit: usize) -> Self {
        let mut request = Clip::new(limit);
        let (context, typed): (Vec<_>, Vec<_>) =
            blocks.items().into_iter().partition(|block| crate::acp::is_context(*block));
        for (at, block) in typed.iter().chain(&context).enumerate() {
            request.push(if at > 0 { r"\n" } else { "" });
            request.push(if at == typed.len() { r"[added as context]\n" } else { "" });
            let block = block.fields();
            let source = block.get("resource").map_or(block.clone(), Raw::fields);
            let [text, name] = [source.get("text"), source.get("uri").or(block.get("type"))]
                .map(|field| field.and_then(Raw::escaped));
            if block.get("text").is_none() {
                ["[attached: ", name.unwrap_or_default(), r"]\n"]
                    .into_iter()
                    .for_each(|part| request.push(part));
            }
            request.push(text.unwrap_or_default());
        }
        let request = request.text();
        Self {
            number,
            time,
            request,
            steps: VecDeque::new(),
            dropped: 0,
            end: None,
            limit,
            keeps_outputs: false,
            tools: HashMap::new(),
            message: None,
        }
    }

    pub fn take(&mut self, entry: &Entry<'_>) {
        match entry {
            Entry::Agent { name, .. } => self.push(Step::Agent(name.to_string())),
            Entry::Text { kind: kind::AGENT_MESSAGE_CHUNK, message, text } => {
                if self.message.as_deref() != *message
                    || !matches!(self.steps.back(), Some(Step::Text(_)))
                {
                    self.message = message.map(String::from);
                    self.push(Step::Text(Clip::new(self.limit)));
                }
                if let Some(Step::Text(clip)) = self.steps.back_mut() {
                    clip.push(text);
                }
            }
            Entry::Update(update)
                if matches!(update.kind, kind::TOOL_CALL | kind::TOOL_CALL_UPDATE) =>
            {
                self.tool(&update.body().fields())
            }
            Entry::Refusal(refusal) => {
                if let Some(Step::Tool { tool, status, output, .. }) = self.step_of(&refusal.id) {
                    if tool.title.is_empty() {
                        tool.title.clone_from(&refusal.title);
                    }
                    (*status, *output) = (DENIED.into(), String::new());
                }
            }
            Entry::End(end) => {
                self.end = Some(end.clone());
                for step in &mut self.steps {
                    if let Step::Tool { tool, .. } = step {
                        tool.changes = None;
                    }
                }
            }
            _ => {}
        }
    }

    /// The step of a tool call, which is added if it is new.
    fn step_of(&mut self, id: &str) -> Option<&mut Step> {
        if !self.tools.contains_key(id) {
            self.tools.insert(id.into(), self.dropped + self.steps.len());
            self.push(Step::Tool {
                id: id.into(),
                tool: Tool::default(),
                status: "pending".into(),
                output: String::new(),
            });
        }
        self.steps.get_mut(self.tools[id] - self.dropped)
    }

    fn tool(&mut self, update: &Object<'_>) {
        let limit = if self.keeps_outputs { self.limit } else { self.limit / 32 };
        let id = update.text(field::TOOL_CALL_ID).unwrap_or_default();
        let Some(Step::Tool { tool, status, output, .. }) = self.step_of(&id) else { return };
        tool.merge(update);
        match update.text("status") {
            // Agents report a denied call as failed.
            now if status == DENIED && now.as_ref().is_none_or(|now| now == "failed") => return,
            Some(now) => *status = now.into(),
            None => {}
        }
        match tool_output(update) {
            Some(ToolOutput::Whole(text)) => *output = clip(text.trim(), limit),
            Some(ToolOutput::Streamed(text) | ToolOutput::Data(text)) => {
                output.push_str(&text);
                if output.len() > 2 * limit {
                    *output = clip(output, limit);
                }
            }
            None => {}
        }
    }

    fn push(&mut self, step: Step) {
        self.steps.push_back(step);
        if self.steps.len() > self.limit / 64 {
            self.dropped += 1;
            if let Some(Step::Tool { id, .. }) = self.steps.pop_front() {
                self.tools.remove(&id);
            }
        }
    }

    /// The files that its tool calls changed, or may have.
    pub fn files(&self) -> impl Iterator<Item = &String> {
        let edits = self.steps.iter().filter_map(|step| match step {
            Step::Tool { tool, status, .. } if tool.is_edit() && status != DENIED => {
                Some(&tool.paths)
            }
            _ => None,
        });
        edits.flatten()
    }

    /// How it ended, unless it ended well.
    pub fn shortfall(&self) -> Option<String> {
        Self::shortfall_of(self.end.as_ref())
    }

    pub fn shortfall_of(end: Option<&End>) -> Option<String> {
        match end {
            None => Some("This turn was cut off.".into()),
            Some(End { error: Some(error), .. }) => {
                Some(format!("This turn failed: {}", error.message))
            }
            Some(End { stop_reason, .. }) => stop_reason
                .as_ref()
                .filter(|reason| *reason != "end_turn")
                .map(|reason| format!("This turn stopped early: {reason}.")),
        }
    }
}
