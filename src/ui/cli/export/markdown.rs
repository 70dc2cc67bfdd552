//! A session for people to read.

use std::io::{self, Write};

use super::Format;
use super::turn::{Step, Text, Turn};
use crate::base::text::{Sanitizer, one_line, sanitize};
use crate::store::Queued;
use crate::ui::overview::SessionRow;

pub struct Markdown;

fn paragraph(out: &mut dyn Write, text: &str) -> io::Result<()> {
    write!(out, "\n\n{}", sanitize(text))
}

/// Without the line breaks at its ends.
fn long_paragraph(out: &mut dyn Write, turn: &Turn, text: &Text) -> io::Result<()> {
    let (mut sanitizer, mut clean, mut has_begun) = (Sanitizer::default(), String::new(), false);
    out.write_all(b"\n\n")?;
    turn.read(text, |piece| {
        let piece = if has_begun { piece } else { piece.trim_start_matches('\n') };
        has_begun |= !piece.is_empty();
        sanitizer.push(piece, &mut clean);
        let sure = clean.trim_end_matches('\n').len();
        out.write_all(clean.drain(..sure).as_str().as_bytes())
    })
}

/// The title, and a line of facts.
pub fn heading(session: &SessionRow) -> [String; 2] {
    let SessionRow { id, name, title, cwd, created, state, .. } = session;
    let facts = [
        format!("Session {id}"),
        format!("in {cwd}"),
        format!("begun {created}"),
        state.replace('_', " "),
        session.usage(),
    ];
    [
        sanitize(title.as_ref().or(name.as_ref()).unwrap_or(id)),
        facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", "),
    ]
}

pub fn fate(queued: &Queued) -> String {
    queued
        .error
        .as_ref()
        .map_or("It is not done yet.".into(), |error| format!("It did not go through: {error}"))
}

impl Format for Markdown {
    fn begin(&mut self, out: &mut dyn Write, session: &SessionRow) -> io::Result<()> {
        let [title, facts] = heading(session);
        write!(out, "# {title}").and_then(|()| paragraph(out, &facts))
    }

    fn end_turn(&mut self, out: &mut dyn Write, turn: &Turn, is_running: bool) -> io::Result<()> {
        paragraph(out, &format!("## You\n\n{}", turn.record.request.trim_end()))?;
        turn.steps.iter().try_for_each(|step| match step {
            Step::Agent(name) => paragraph(out, &format!("## {name}")),
            Step::Text(text) => long_paragraph(out, turn, text),
            Step::Tool { tool, status, .. } => {
                paragraph(out, &format!("- {} ({})", tool.describe(), one_line(status, 20)))
            }
            Step::Note(text) => paragraph(out, &format!("> Tower: {text}")),
        })?;
        let end =
            if is_running { Some("This turn is running.".into()) } else { turn.record.shortfall() };
        end.map_or(Ok(()), |text| paragraph(out, &format!("> Tower: {text}")))
    }

    fn end(&mut self, out: &mut dyn Write, queued: &[Queued]) -> io::Result<()> {
        for queued in queued {
            paragraph(
                out,
                &format!("## Queued\n\n{}\n\n> Tower: {}", queued.prompt, fate(queued)),
            )?;
        }
        writeln!(out)
    }
}
