//! What any process has added to the store since a given moment.

use std::path::PathBuf;

use rusqlite::Connection;

use super::{Store, events, notes, transcripts};
use crate::base::error::Result;
use crate::base::files;
use crate::base::home::Home;
use crate::store::records::handoff::Event;
use crate::store::records::note::Note;

/// Of each kind, so that a follower which is far behind catches up in bounded steps.
const AT_ONCE: i64 = 50;

/// The last key of entries, events and notes, and the last change of a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor([i64; 4]);

#[derive(Default)]
pub struct News {
    /// With each, its session's id.
    pub batches: Vec<(String, transcripts::Batch)>,
    pub events: Vec<Event>,
    pub notes: Vec<Note>,
    /// Their ids.
    pub tasks: Vec<String>,
    pub has_more: bool,
}

fn end(db: &Connection) -> rusqlite::Result<Cursor> {
    let query = "SELECT (SELECT max(key) FROM entries), (SELECT max(key) FROM events),
                        (SELECT max(id) FROM notes), (SELECT max(change) FROM tasks)";
    let ends = db
        .prepare_cached(query)?
        .query_row([], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))?;
    Ok(Cursor(ends.map(Option::unwrap_or_default)))
}

/// A removal leaves no row to follow, so it changes this file.
fn removals(home: &Home) -> PathBuf {
    home.cache().join("last-removal")
}

impl Store {
    pub(super) fn announce_removal(&self) {
        files::write_private(&removals(&self.home), &uuid::Uuid::new_v4().to_string()).ok();
    }

    /// It changes whenever a session, a note or a task is removed.
    pub fn last_removal(&self) -> Vec<u8> {
        std::fs::read(removals(&self.home)).unwrap_or_default()
    }

    pub fn cursor(&mut self) -> Result<Cursor> {
        self.attempt(|db, _| Ok(end(db)?))
    }

    /// Moves the cursor on. After a deletion it may move back, since keys are then used again.
    pub fn news(&mut self, cursor: &mut Cursor) -> Result<News> {
        self.attempt(|db, home| {
            let db = db.transaction()?;
            let (from, end) = (cursor.0, end(&db)?);
            let to: [i64; 4] = std::array::from_fn(|at| end.0[at].min(from[at] + AT_ONCE));
            let range = |at: usize| [from[at], to[at]];
            let mut tasks = db.prepare_cached(
                "SELECT id FROM tasks WHERE change > ? AND change <= ? ORDER BY change",
            )?;
            let mut news = News {
                events: events::select(&db, "key > ? AND key <= ?", range(1))?
                    .into_iter()
                    .map(|own| own.event)
                    .collect(),
                notes: notes::select(&db, "id > ? AND id <= ?", range(2))?
                    .into_iter()
                    .map(|own| own.note)
                    .collect(),
                tasks: tasks.query_map(range(3), |row| row.get(0))?.collect::<Result<_, _>>()?,
                has_more: Cursor(to) != end,
                ..News::default()
            };
            transcripts::each_batch(
                &db,
                home,
                "entries.key > ? AND entries.key <= ? ORDER BY entries.key",
                range(0),
                |id, batch| {
                    news.batches.push((id.into(), batch));
                    true
                },
            )?;
            *cursor = Cursor(to);
            Ok(news)
        })
    }
}
