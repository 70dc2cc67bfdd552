//! A transcript's items as rows: those that are finished, and those that may still change.

use super::question::{self, near};
use super::rows::{self, ACCENT, BAD, BOLD, DIM, GOOD, NOTICE, PLAIN, Row};
use super::stream::Stream;
use super::{Item, Reader, Status};
use crate::acp::Update;
use crate::base::text::{one_line, sanitize};
use crate::client::{Print, Renderer};
use crate::router::journal::TurnRecord;

const OPEN_TOOLS_SHOWN: usize = 4;
const THOUGHT_KEPT: usize = 400;

/// Rows of one part stand together, and a blank row comes between two parts.
#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    Nothing,
    Prompt,
    Text,
    Steps,
    Other,
}

#[derive(Default)]
pub struct Drawing {
    reader: Reader,
    text: Stream,
    finished: Vec<Row>,
    last: Part,
    agent: String,
    open_tools: Vec<(String, Row)>,
    thought: String,
    plan: Vec<(Status, String)>,
}

impl Drawing {
    pub fn new(width: usize) -> Self {
        let mut drawing = Self::default();
        drawing.resize(width);
        drawing
    }

    pub fn width(&self) -> usize {
        self.text.width
    }

    pub fn resize(&mut self, width: usize) {
        self.text.resize(width);
    }

    pub fn update(&mut self, update: &Update<'_>) {
        self.reader.update(update).into_iter().for_each(|item| self.take(item));
    }

    pub fn entry(&mut self, entry: &crate::router::journal::Entry<'_>) {
        self.reader.entry(entry).into_iter().for_each(|item| self.take(item));
    }

    pub fn take(&mut self, item: Item) {
        let width = self.width();
        match item {
            Item::Text { text, is_start } => {
                if is_start {
                    self.end_text();
                }
                self.thought.clear();
                self.text.push(&text);
            }
            Item::Thought(text) => {
                self.thought += &text;
                self.thought.drain(
                    ..self
                        .thought
                        .floor_char_boundary(self.thought.len().saturating_sub(THOUGHT_KEPT)),
                );
            }
            Item::Prompt { text, is_start } => {
                if is_start {
                    self.end_turn();
                }
                let lead = |at| Row::of(ACCENT, if at == 0 && is_start { "> " } else { "  " });
                let rows = sanitize(&text)
                    .lines()
                    .enumerate()
                    .flat_map(|(at, line)| Row::of(BOLD, line).behind(lead(at), width))
                    .collect();
                self.add(Part::Prompt, rows);
            }
            Item::Agent(name) if name == self.agent => {}
            Item::Agent(name) => {
                self.open_tools.clear();
                self.add(Part::Steps, vec![Row::of(DIM, &format!("{name}:"))]);
                self.agent = name;
            }
            Item::Tool { id, tool, status } => {
                self.end_text();
                self.thought.clear();
                self.open_tools.retain(|(open, _)| *open != id);
                let row = mark(status).and(DIM, &near(&tool.describe())).cut(width);
                match status {
                    Status::Done | Status::Failed if tool.title.is_empty() => {}
                    Status::Done | Status::Failed => self.add(Part::Steps, vec![row]),
                    Status::Pending | Status::Running => self.open_tools.push((id, row)),
                }
            }
            Item::Plan(steps) => {
                // Only a new list is worth the scrollback. Progress shows below.
                let is_new =
                    !steps.iter().map(|(_, text)| text).eq(self.plan.iter().map(|(_, text)| text));
                let rows = steps.iter().filter(|_| is_new).map(|(status, text)| {
                    mark(*status).and(PLAIN, &one_line(text, 200)).cut(width)
                });
                self.add(Part::Steps, rows.collect());
                self.plan = steps;
            }
            Item::Note(text) => self.note(&text),
            Item::Refusal(refusal) => self.note(&refusal.sentence()),
            Item::End(end) => {
                self.end_turn();
                TurnRecord::shortfall_of(Some(&end)).into_iter().for_each(|text| self.note(&text));
            }
        }
    }

    pub fn note(&mut self, text: &str) {
        let rows = sanitize(text)
            .lines()
            .flat_map(|line| Row::of(PLAIN, line).behind(Row::of(NOTICE, "! "), self.width()))
            .collect();
        self.add(Part::Steps, rows);
    }

    /// Rows that stand apart from the others.
    pub fn show(&mut self, rows: Vec<Row>) {
        self.end_text();
        self.last = if self.last == Part::Nothing { Part::Nothing } else { Part::Text };
        self.add(Part::Other, rows);
    }

    fn add(&mut self, part: Part, rows: Vec<Row>) {
        if !rows.is_empty() {
            self.end_text();
            self.append(part, rows);
        }
    }

    fn append(&mut self, part: Part, mut rows: Vec<Row>) {
        if !rows.is_empty() {
            self.finished
                .extend((self.last != part && self.last != Part::Nothing).then(Row::default));
            self.finished.append(&mut rows);
            self.last = part;
        }
    }

    fn end_text(&mut self) {
        let rows = self.text.end();
        self.append(Part::Text, rows);
        self.last = if self.last == Part::Text { Part::Other } else { self.last };
    }

    pub fn end_turn(&mut self) {
        self.end_text();
        (self.open_tools, self.thought, self.plan) = Default::default();
        self.last = if self.last == Part::Prompt { Part::Other } else { self.last };
    }

    pub fn waiting_rows(&self) -> usize {
        self.finished.len()
    }

    pub fn finished(&mut self) -> Vec<Row> {
        let rows = self.text.finished();
        self.append(Part::Text, rows);
        std::mem::take(&mut self.finished)
    }

    pub fn preview(&self) -> Vec<Row> {
        let mut rows = self.text.preview();
        if !rows.is_empty() && self.last != Part::Text {
            rows.insert(0, Row::default());
        }
        let thought = self.thought.lines().rfind(|line| !line.trim().is_empty());
        rows.extend(
            thought.map(|line| Row::of(DIM.italic(), &one_line(line, 200)).cut(self.width())),
        );
        rows.extend(
            self.open_tools.iter().rev().take(OPEN_TOOLS_SHOWN).rev().map(|(_, row)| row.clone()),
        );
        let running = self.plan.iter().position(|(status, _)| *status == Status::Running);
        rows.extend(running.map(|at| {
            Row::of(
                DIM,
                &format!(
                    "Step {} of {}: {}",
                    at + 1,
                    self.plan.len(),
                    one_line(&self.plan[at].1, 200)
                ),
            )
            .cut(self.width())
        }));
        rows
    }
}

fn mark(status: Status) -> Row {
    match status {
        Status::Pending => Row::of(DIM, "○ "),
        Status::Running => Row::of(ACCENT, "● "),
        Status::Done => Row::of(GOOD, "✓ "),
        Status::Failed => Row::of(BAD, "✗ "),
    }
}

/// For one turn on a terminal. What may still change shows in the spinner's line.
impl Renderer for Drawing {
    fn render(&mut self, batch: Option<Vec<Print>>) -> Vec<Print> {
        let (mut prints, mut is_asking) = (Vec::new(), false);
        self.resize_if_needed();
        if batch.is_none() {
            self.end_turn();
        }
        for print in batch.into_iter().flatten() {
            let passed = match print {
                Print::Update(line) => {
                    Update::of_line(&line).into_iter().for_each(|update| self.update(&update));
                    continue;
                }
                Print::Agent(routed) if routed.is_news => {
                    Print::Note(format!("→ {}: {}", routed.agent, routed.reason))
                }
                Print::Question { number, call, about: Some(about), .. } => {
                    let text = rows::painted(&question::rows(&about.0, self.width()))
                        + "Allow once? [y/N] ";
                    Print::Question { number, text, call, about: None }
                }
                other => other,
            };
            is_asking |= matches!(passed, Print::Question { .. });
            if matches!(passed, Print::Note(_) | Print::Question { .. }) {
                self.end_text();
                prints.push(Print::Out(rows::painted(&self.finished())));
            }
            prints.push(passed);
        }
        let finished = self.finished();
        prints.extend((!finished.is_empty()).then(|| Print::Out(rows::painted(&finished))));
        prints.extend(
            self.preview().last().filter(|_| !is_asking).map(|row| Print::Status(row.text())),
        );
        prints
    }
}

impl Drawing {
    fn resize_if_needed(&mut self) {
        let width = rows::terminal_width();
        if width != self.width() {
            self.resize(width);
        }
    }
}
