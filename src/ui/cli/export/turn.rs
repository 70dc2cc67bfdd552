//! One turn's steps, whole. Past a size, their texts wait in a temporary file.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use tempfile::SpooledTempFile;

use crate::acp::tool::Tool;
use crate::acp::{Raw, field, kind};
use crate::base::json::TextDecoder;
use crate::router::journal::{Entry, ToolOutput, TurnRecord, tool_output};

const IN_MEMORY: usize = 4 << 20;

/// Where the pieces of a text are in the turn's file.
#[derive(Default)]
pub struct Text(Vec<Range<u64>>);

pub enum Step {
    Agent(String),
    Text(Text),
    Tool { tool: Tool, status: String, output: Text },
    Note(String),
}

pub struct Turn {
    /// Its prompt and its end, without steps.
    pub record: TurnRecord,
    pub steps: Vec<Step>,
    texts: RefCell<SpooledTempFile>,
    /// The place of each tool call among the steps.
    tools: HashMap<String, usize>,
    message: Option<String>,
    decoder: TextDecoder,
}

impl Turn {
    pub fn begin(time: i64, blocks: Raw<'_>) -> Self {
        let (record, texts) = (
            TurnRecord::begin(0, time, blocks, usize::MAX),
            tempfile::spooled_tempfile(IN_MEMORY).into(),
        );
        Self {
            record,
            steps: Vec::new(),
            texts,
            tools: HashMap::new(),
            message: None,
            decoder: TextDecoder::default(),
        }
    }

    pub fn take(&mut self, session: &str, entry: &Entry<'_>) -> io::Result<()> {
        match entry {
            Entry::Agent { name, .. } => self.steps.push(Step::Agent(name.to_string())),
            Entry::Note(text) => self.steps.push(Step::Note(text.to_string())),
            Entry::End(_) => self.record.take(entry),
            Entry::Text { kind: kind::AGENT_MESSAGE_CHUNK, message, text } => {
                if self.message.as_deref() != *message
                    || !matches!(self.steps.last(), Some(Step::Text(_)))
                {
                    self.message = message.map(String::from);
                    self.steps.push(Step::Text(Text::default()));
                }
                if let Some(Step::Text(own)) = self.steps.last_mut() {
                    own.0.push(keep(self.texts.get_mut(), &self.decoder.decode(text))?);
                }
            }
            Entry::Update(update)
                if update.session.is(session)
                    && matches!(update.kind, kind::TOOL_CALL | kind::TOOL_CALL_UPDATE) =>
            {
                let body = update.body().fields();
                let at = *self
                    .tools
                    .entry(body.text(field::TOOL_CALL_ID).unwrap_or_default().into())
                    .or_insert_with(|| {
                        self.steps.push(Step::Tool {
                            tool: Tool::default(),
                            status: "pending".into(),
                            output: Text::default(),
                        });
                        self.steps.len() - 1
                    });
                if let Step::Tool { tool, status, output } = &mut self.steps[at] {
                    tool.merge(&body);
                    body.text("status").into_iter().for_each(|now| *status = now.into());
                    match tool_output(&body) {
                        Some(ToolOutput::Whole(text)) => {
                            output.0 = vec![keep(self.texts.get_mut(), text.trim())?]
                        }
                        Some(ToolOutput::Streamed(text) | ToolOutput::Data(text)) => {
                            output.0.push(keep(self.texts.get_mut(), &text)?)
                        }
                        None => {}
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn read(
        &self,
        text: &Text,
        mut take: impl FnMut(&str) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut file, mut piece) = (self.texts.borrow_mut(), String::new());
        text.0.iter().try_for_each(|range| {
            piece.clear();
            file.seek(SeekFrom::Start(range.start))?;
            (&mut *file).take(range.end - range.start).read_to_string(&mut piece)?;
            take(&piece)
        })
    }
}

fn keep(file: &mut SpooledTempFile, text: &str) -> io::Result<Range<u64>> {
    let start = file.stream_position()?;
    file.write_all(text.as_bytes()).map(|()| start..start + text.len() as u64)
}
