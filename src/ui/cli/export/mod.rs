//! A whole session as Markdown or JSON, for `tower session show` and `export`. It is written as it
//! is read, so a session of any size takes little memory.

mod json;
mod markdown;
mod turn;

use std::io::{self, Write};

use self::turn::Turn;
use super::output::Output;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::presence;
use crate::router::journal::Entry;
use crate::store::{Listed, Queued, Store};
use crate::ui::overview::SessionRow;
use crate::ui::transcript::rows::{self, Row};
use crate::ui::transcript::terminal::Drawing;

trait Format {
    fn begin(&mut self, out: &mut dyn Write, session: &SessionRow) -> io::Result<()>;

    /// Each entry of a turn, as it is read.
    fn entry(&mut self, _out: &mut dyn Write, _entry: &Entry<'_>) -> io::Result<()> {
        Ok(())
    }

    fn end_turn(&mut self, out: &mut dyn Write, turn: &Turn, is_running: bool) -> io::Result<()>;

    fn end(&mut self, out: &mut dyn Write, queued: &[Queued]) -> io::Result<()>;
}

/// On a terminal, as a conversation there shows it.
pub fn draw(home: &Home, store: &mut Store, session: Listed, output: &mut Output) -> Result<()> {
    let (key, queued, mut drawing) =
        (session.key, store.queued(Some(&session.id))?, Drawing::new(rows::terminal_width()));
    let session = SessionRow::of(session, &presence::all(home));
    let [title, facts] = markdown::heading(&session);
    drawing.show([Row::of(rows::BOLD, &title), Row::of(rows::DIM, &facts)].into());
    store.read(key, |batch| {
        Entry::all(batch).for_each(|entry| drawing.entry(&entry));
        output.rows(&drawing.finished())
    })?;
    drawing.end_turn();
    match session.state {
        "running" => drawing.note("This turn is running."),
        "cut_off" => drawing.note("This turn was cut off."),
        _ => {}
    }
    queued.iter().for_each(|queued| {
        drawing.note(&format!("Queued: {}\n{}", queued.prompt, markdown::fate(queued)))
    });
    output.rows(&drawing.finished())
}

pub fn print(home: &Home, store: &mut Store, session: Listed, output: &mut Output) -> Result<()> {
    let (key, queued) = (session.key, store.queued(Some(&session.id))?);
    let session = SessionRow::of(session, &presence::all(home));
    let format: &mut dyn Format =
        if output.json { &mut json::Json::default() } else { &mut markdown::Markdown };
    let (mut out, mut turn, failed) =
        (output.stream(), None::<Turn>, |cause| Error::output(&cause));
    format.begin(&mut out, &session).map_err(failed)?;
    let mut take = |entry: Entry<'_>| {
        if let Entry::Prompt { time, blocks } = entry {
            turn.replace(Turn::begin(time, blocks))
                .map_or(Ok(()), |own| format.end_turn(&mut out, &own, false))?;
        }
        turn.as_mut().map_or(Ok(()), |own| {
            own.take(&session.id, &entry).and_then(|()| format.entry(&mut out, &entry))
        })
    };
    store.read(key, |batch| Entry::all(batch).try_for_each(&mut take).map_err(failed))?;
    if let Some(last) = turn {
        format
            .end_turn(&mut out, &last, last.record.end.is_none() && session.state == "running")
            .map_err(failed)?;
    }
    format.end(&mut out, &queued).and_then(|()| out.flush()).map_err(failed)
}
