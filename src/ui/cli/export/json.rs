//! A session as one JSON document. It has each prompt's blocks and each update as they were.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::Format;
use super::turn::{Step, Text, Turn};
use crate::acp::quote;
use crate::base::text::{terminal_safe_json, time};
use crate::router::journal::{End, Entry};
use crate::store::Queued;
use crate::ui::overview::SessionRow;

#[derive(Default)]
pub struct Json {
    turns: Commas,
    updates: Commas,
}

#[derive(Default)]
struct Commas(bool);

impl Commas {
    fn next(&mut self) -> &'static str {
        if std::mem::replace(&mut self.0, true) { "," } else { "" }
    }
}

/// Without the brackets or quotes around it.
fn inside(json: String) -> String {
    terminal_safe_json(json[1..json.len() - 1].into())
}

fn members(object: Value) -> String {
    inside(object.to_string())
}

fn write_text(out: &mut dyn Write, turn: &Turn, text: &Text) -> io::Result<()> {
    turn.read(text, |piece| out.write_all(inside(quote(piece)).as_bytes()))
}

impl Format for Json {
    fn begin(&mut self, out: &mut dyn Write, session: &SessionRow) -> io::Result<()> {
        write!(out, r#"{{{},"transcript":["#, members(json!(session)))
    }

    fn entry(&mut self, out: &mut dyn Write, entry: &Entry<'_>) -> io::Result<()> {
        if let Entry::Prompt { blocks, .. } = entry {
            self.updates = Commas::default();
            return write!(
                out,
                r#"{}{{"blocks":{},"updates":["#,
                self.turns.next(),
                terminal_safe_json(blocks.json().into())
            );
        }
        entry.update_json().map_or(Ok(()), |update| {
            write!(out, "{}{}", self.updates.next(), terminal_safe_json(update))
        })
    }

    fn end_turn(&mut self, out: &mut dyn Write, turn: &Turn, is_running: bool) -> io::Result<()> {
        let (mut agent, mut texts, mut notes, mut tools) =
            (None, Vec::new(), Vec::new(), Commas::default());
        out.write_all(br#"],"tools":["#)?;
        for step in &turn.steps {
            match step {
                Step::Agent(name) => (agent, texts) = (Some(name), Vec::new()),
                Step::Text(text) => texts.push(text),
                Step::Note(text) => notes.push(text),
                Step::Tool { tool, status, output } => {
                    let about = members(
                        json!({"title": tool.title, "kind": tool.kind, "paths": tool.paths, "status": status}),
                    );
                    write!(out, r#"{}{{{about},"output":""#, tools.next())?;
                    write_text(out, turn, output)?;
                    out.write_all(br#""}"#)?;
                }
            }
        }
        out.write_all(br#"],"text":""#)?;
        for (at, text) in texts.into_iter().enumerate() {
            out.write_all(if at > 0 { br"\n\n" } else { b"" })?;
            write_text(out, turn, text)?;
        }
        let record = &turn.record;
        let End { stop_reason, error, usage } = record.end.clone().unwrap_or_default();
        let rest = json!({
            "started": time(record.time.saturating_mul(1000)), "prompt": record.request, "agent": agent, "notes": notes,
            "stop_reason": stop_reason, "error": error, "cut_off": record.end.is_none() && !is_running, "usage": usage,
        });
        write!(out, r#"",{}}}"#, members(rest))
    }

    fn end(&mut self, out: &mut dyn Write, queued: &[Queued]) -> io::Result<()> {
        writeln!(out, "],{}}}", members(json!({"queued": queued})))
    }
}
