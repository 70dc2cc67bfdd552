//! What a headless turn prints, in each style.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Grant;
use super::printer::Print;
use crate::acp::tool::Tool;
use crate::acp::{Raw, Update, field, kind};
use crate::base::json::TextDecoder;
use crate::base::text::{Sanitizer, one_line, reveal, terminal_safe_json};
use crate::catalog::failure::NOTICE_LIMIT;
use crate::router::extension::{Question, Routed};

/// Agents report a limit as a short message and then fail. The start of each message waits this
/// long, so that such a text does not end up in a script's output ahead of the real answer.
const HOLD: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Style {
    /// The answer on stdout, and progress on stderr.
    Text,
    /// The answer alone.
    Quiet,
    /// Nothing until the report.
    Json,
    Events,
    /// Progress, and the answer only in the report.
    Task,
    /// For a terminal: the updates as they came, to be drawn.
    Rich,
}

pub struct View {
    style: Style,
    pub pending: Vec<Print>,
    /// The whole answer, kept only for the styles that report it.
    pub text: String,
    pub closing_at: usize,
    agent: String,
    sanitizer: Sanitizer,
    message_id: Option<String>,
    /// Something came between the text so far and the next.
    new_paragraph: bool,
    last_character: Option<char>,
    decoder: TextDecoder,
    /// Text that is held back, until when, and the last character before it.
    held: Option<(String, Instant, Option<char>)>,
}

impl View {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            pending: Vec::new(),
            text: String::new(),
            closing_at: 0,
            agent: String::new(),
            sanitizer: Sanitizer::default(),
            message_id: None,
            new_paragraph: false,
            last_character: None,
            decoder: TextDecoder::default(),
            held: None,
        }
    }

    pub fn routed(&mut self, routed: &Routed) {
        self.agent.clone_from(&routed.agent);
        if routed.started {
            self.pending
                .extend((self.style == Style::Rich).then(|| Print::Agent(routed.clone().into())));
            return self.working();
        }
        // What an earlier agent said is no part of the answer.
        if let Some((.., before)) = self.held.take() {
            self.last_character = before;
        }
        self.finish();
        self.pending
            .extend(matches!(self.style, Style::Text | Style::Quiet).then_some(Print::TakeBack));
        (self.text, self.closing_at, self.last_character) = Default::default();
        if let Some(error) = routed.attempts.last().and_then(|attempt| attempt.error.as_ref()) {
            self.event(json!({"type": "failover", "error": error}));
            self.warn(&error.message);
        }
        self.event(json!({"type": "agent", "agent": routed.agent, "reason": routed.reason}));
        if routed.is_news && self.style != Style::Rich {
            self.progress(Print::Note(format!("→ {}: {}", routed.agent, routed.reason)));
        }
        self.progress(Print::Status(format!("starting {}", routed.agent)));
    }

    /// Every update passes here.
    pub fn update(&mut self, update: &Update<'_>) {
        if self.style == Style::Events {
            self.out(&terminal_safe_json(format!(
                "{{\"type\":\"update\",\"update\":{}}}\n",
                update.body().json()
            )));
        }
        match update.kind {
            _ if self.style == Style::Rich => self.pending.push(Print::Update(update.line.into())),
            kind::AGENT_MESSAGE_CHUNK => self.chunk(update),
            "notice" => {
                let body = update.body().fields();
                let words: Vec<_> =
                    ["title", "description"].into_iter().filter_map(|key| body.text(key)).collect();
                self.warn(&one_line(&words.join(": "), 1000));
            }
            _ => {}
        }
    }

    fn chunk(&mut self, update: &Update<'_>) {
        let id = update.message.map(Raw::json);
        if id != self.message_id.as_deref() {
            (self.message_id, self.new_paragraph) = (id.map(String::from), true);
        }
        let Some(escaped) = update.text.and_then(Raw::escaped) else {
            let content = update.body().get("content").map(Raw::fields).unwrap_or_default();
            let source = content.get("resource").map_or(content.clone(), Raw::fields);
            let what = ["text", "uri", field::MIME_TYPE]
                .into_iter()
                .find_map(|key| source.text(key))
                .unwrap_or_default();
            self.new_paragraph = true;
            self.answer(&format!("[{}: {what}]", content.text("type").unwrap_or_default()));
            self.new_paragraph = true;
            return;
        };
        let text = self.decoder.decode(escaped);
        self.answer(&text);
    }

    fn answer(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        if self.new_paragraph || self.last_character.is_none() {
            self.release();
            self.held = Some((String::new(), Instant::now() + HOLD, self.last_character));
        }
        let gap = match (std::mem::take(&mut self.new_paragraph), self.last_character) {
            (true, Some('\n')) => "\n",
            (true, Some(_)) => "\n\n",
            _ => "",
        };
        self.last_character = text.chars().next_back();
        if matches!(self.style, Style::Json | Style::Events | Style::Task) {
            return self.text.extend([gap, text]);
        }
        let mut clean = String::from(gap);
        self.sanitizer.push(text, &mut clean);
        match &mut self.held {
            Some((held, ..)) if held.len() + clean.len() <= NOTICE_LIMIT => held.push_str(&clean),
            _ => {
                self.release();
                self.out(&clean);
            }
        }
    }

    pub fn held_until(&self) -> Option<Instant> {
        self.held.as_ref().map(|(_, until, _)| *until)
    }

    pub fn release(&mut self) {
        if let Some((text, ..)) = self.held.take() {
            self.out(&text);
        }
    }

    pub fn tool(&mut self, tool: &Tool, status: Option<&str>) {
        if self.style == Style::Rich {
            return;
        }
        self.release();
        (self.new_paragraph, self.closing_at) = (true, self.text.len());
        let mark = match status {
            Some("completed") => '✓',
            Some("failed") => '✗',
            _ => return self.progress(Print::Status(tool.describe())),
        };
        self.progress(Print::Note(format!("{mark} {}", tool.describe())));
        self.working();
    }

    pub fn question(&mut self, number: u64, tool: &Tool, call: String, grant: Option<Grant>) {
        let text =
            wording(&self.agent, &tool.kind, &tool.title, tool.command.iter().chain(&tool.paths));
        self.release();
        let question =
            || Question { agent: self.agent.clone(), ..Question::about(&call, tool.clone()) };
        let about = (self.style == Style::Rich).then(|| (question(), grant).into());
        self.pending.push(Print::Question { number, text, call, about });
    }

    pub fn others_question(&mut self, number: u64, question: &Question) {
        let Question { agent, origin, kind, title, command, paths, .. } = question;
        let text = match &**origin {
            Question::FAILED_TURN => format!("{} [y/N] ", reveal(title)),
            _ => {
                wording(&format!("For {origin}, {agent}"), kind, title, command.iter().chain(paths))
            }
        };
        self.release();
        let about = (self.style == Style::Rich).then(|| (question.clone(), None).into());
        self.pending.push(Print::Question { number, text, call: String::new(), about });
    }

    pub fn queued(&mut self, ahead: usize) {
        self.pending.push(Print::Queued { ahead });
        if ahead > 0 && matches!(self.style, Style::Text | Style::Rich) {
            self.pending.push(Print::queued_behind(ahead));
        }
    }

    /// Another client's.
    pub fn prompt(&mut self, text: &str) {
        if self.style == Style::Text {
            self.new_paragraph = true;
            self.answer(&text.lines().map(|line| format!("> {line}\n")).collect::<String>());
            self.new_paragraph = true;
        }
    }

    pub fn question_withdrawn(&mut self) {
        self.pending.push(Print::Withdrawn);
    }

    pub fn milestone(&mut self, print: Print) {
        if self.style == Style::Task {
            self.pending.push(print);
        }
    }

    pub fn decision(&mut self, tool: &Tool, allowed: bool) {
        self.event(json!({"type": "permission", "title": tool.title, "kind": tool.kind, "paths": tool.paths, "allowed": allowed}));
        if !allowed {
            self.progress(Print::Note(format!("denied: {}", tool.describe())));
        }
        self.working();
    }

    /// Shown in every style: it bears on what the answer is worth.
    pub fn warn(&mut self, text: &str) {
        self.pending.push(Print::Note(format!("note: {text}")));
        self.working();
    }

    pub fn finish(&mut self) {
        self.release();
        if matches!(self.style, Style::Text | Style::Quiet)
            && self.last_character.is_some_and(|last| last != '\n')
        {
            self.out("\n");
        }
    }

    fn working(&mut self) {
        let agent = if self.agent.is_empty() { "the agent" } else { &self.agent };
        self.progress(Print::Status(format!("{agent} is working")));
    }

    fn progress(&mut self, print: Print) {
        if matches!(self.style, Style::Text | Style::Task | Style::Rich) {
            self.pending.push(print);
        }
    }

    fn event(&mut self, event: Value) {
        if self.style == Style::Events {
            self.out(&terminal_safe_json(format!("{event}\n")));
        }
    }

    fn out(&mut self, text: &str) {
        match self.pending.last_mut() {
            Some(Print::Out(batch)) => batch.push_str(text),
            _ if text.is_empty() => {}
            _ => self.pending.push(Print::Out(text.into())),
        }
    }
}

fn wording<'a>(
    asker: &str,
    kind: &str,
    title: &str,
    details: impl Iterator<Item = &'a String>,
) -> String {
    let kind = if kind.is_empty() { "act" } else { kind };
    let details: String = details
        .filter(|detail| *detail != title)
        .map(|detail| format!("    {}\n", reveal(detail)))
        .collect();
    format!("{asker} asks to {}: {}\n{details}Allow once? [y/N] ", reveal(kind), reveal(title))
}
