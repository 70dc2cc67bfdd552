//! Writing sessions, and reading them back.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use rusqlite::{Connection, OptionalExtension, params};

use super::sessions::by_id;
use super::{Fault, Listed, Store, Summary, now};
use crate::base::error::Result;
use crate::base::files;
use crate::base::home::Home;
use crate::base::presence::{self, HostId};

/// A batch this large goes into a plain file, which takes it several times faster.
const OVERFLOW: usize = 128 << 10;

const PAGE: usize = 64 << 10;

/// What has happened in one session since its last save.
#[derive(Debug, Default)]
pub struct Save {
    pub id: String,
    /// The store does not have it yet.
    pub is_new: bool,
    pub cwd: String,
    pub topic: Option<String>,
    pub summary: Summary,
    pub state: Option<String>,
    pub entries: String,
    /// It is closed, and free for another tower.
    pub release: bool,
}

/// A session, without its transcript.
#[derive(Debug)]
pub struct Stored {
    pub session: Listed,
    pub has_own_title: bool,
    /// Its folder is still there.
    pub has_folder: bool,
    pub state: String,
}

/// How a session was not as its host had left it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// The store did not have it, and has it again from this save on.
    Vanished,
    /// Another host has it, so nothing was saved.
    Taken,
}

/// The entries that were saved together.
pub struct Batch {
    pub key: i64,
    pub text: String,
}

/// Goes through a session's batches, and leaves the store free between two pages.
pub struct Pages {
    session: i64,
    /// `None` behind the last page.
    after: Option<i64>,
}

impl Pages {
    pub fn of(session: i64) -> Self {
        Self { session, after: Some(0) }
    }

    pub fn has_more(&self) -> bool {
        self.after.is_some()
    }

    pub fn next(&mut self, store: &mut Store) -> Result<Vec<Batch>> {
        let Some(after) = self.after else { return Ok(Vec::new()) };
        let (batches, has_more) = store.batches(self.session, None, Some(after))?;
        self.after = batches.last().filter(|_| has_more).map(|last| last.key);
        Ok(batches)
    }
}

impl Store {
    /// All or nothing.
    pub fn save(&mut self, host: &HostId, saves: &[Save]) -> Result<Vec<(String, Mishap)>> {
        self.change(|db, home| {
            let mishap =
                |save: &Save| Ok(write(db, home, host, save)?.map(|own| (save.id.clone(), own)));
            saves.iter().filter_map(|save| mishap(save).transpose()).collect()
        })
    }

    pub fn stored(&mut self, id: &str) -> Result<Stored> {
        self.attempt(|db, _| {
            let session = by_id(db, id)?;
            let (has_own_title, state) = db.query_row(
                "SELECT title IS NOT NULL, state FROM sessions WHERE key = ?",
                [session.key],
                |row| Ok((row.get(0)?, row.get(1)?)),
            )?;
            Ok(Stored {
                has_folder: std::path::Path::new(&session.cwd).is_dir(),
                session,
                has_own_title,
                state,
            })
        })
    }

    /// Each batch of a session, in order. A slow `take` holds no lock, and only a page is in memory.
    pub fn read(&mut self, session: i64, mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut pages = Pages::of(session);
        while pages.has_more() {
            pages.next(self)?.iter().try_for_each(|batch| take(&batch.text))?;
        }
        Ok(())
    }

    /// The key of its latest batch.
    pub fn end_of(&mut self, session: i64) -> Result<i64> {
        self.attempt(|db, _| {
            Ok(db.query_row(
                "SELECT coalesce(max(key), 0) FROM entries WHERE session = ?",
                [session],
                |row| row.get(0),
            )?)
        })
    }

    /// A page of the session's batches, in order: the first after a key, or else the last before
    /// one. Says whether there are more in that direction.
    pub fn batches(
        &mut self,
        session: i64,
        before: Option<i64>,
        after: Option<i64>,
    ) -> Result<(Vec<Batch>, bool)> {
        let order = if after.is_some() { "" } else { "DESC" };
        let condition = format!(
            "session = ? AND entries.key > ? AND entries.key < ? ORDER BY entries.key {order}"
        );
        let (mut batches, mut size) = (Vec::new(), 0);
        let more = self.attempt(|db, home| {
            Ok(each_batch(
                db,
                home,
                &condition,
                [session, after.unwrap_or(0), before.unwrap_or(i64::MAX)],
                |_, batch| {
                    size += batch.text.len();
                    batches.push(batch);
                    size < PAGE
                },
            )?)
        })?;
        batches.sort_by_key(|batch| batch.key);
        Ok((batches, more))
    }
}

/// `take` gets the session's id too, and says whether to go on. Returns whether any are left.
pub(super) fn each_batch(
    db: &Connection,
    home: &Home,
    condition: &str,
    params: impl rusqlite::Params,
    mut take: impl FnMut(&str, Batch) -> bool,
) -> rusqlite::Result<bool> {
    let mut query = db.prepare_cached(&format!(
        "SELECT id, entries.key, text, offset, length FROM entries JOIN sessions ON sessions.key = session WHERE {condition}"
    ))?;
    let mut rows = query.query(params)?;
    while let Some(row) = rows.next()? {
        let id = row.get_ref(0)?.as_str()?;
        let text = match row.get(2)? {
            Some(text) => text,
            None => read_overflow(home, id, row.get(3)?, row.get(4)?),
        };
        if !take(id, Batch { key: row.get(1)?, text }) {
            return Ok(rows.next()?.is_some());
        }
    }
    Ok(false)
}

fn write(
    db: &Connection,
    home: &Home,
    owner: &HostId,
    save: &Save,
) -> Result<Option<Mishap>, Fault> {
    let mut find = db.prepare_cached("SELECT key, owner FROM sessions WHERE id = ?")?;
    let found: Option<(i64, Option<HostId>)> =
        find.query_row([&save.id], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
    let (key, mishap) = match found {
        Some((_, Some(other))) if other != *owner && presence::lives(home, &other) => {
            return Ok(Some(Mishap::Taken));
        }
        Some((key, _)) => (key, None),
        None => {
            let mut insert = db.prepare_cached(
                "INSERT INTO sessions (id, cwd, created, updated) VALUES (?, ?, ?3, ?3)",
            )?;
            (
                insert.insert(params![save.id, save.cwd, now()])?,
                (!save.is_new).then_some(Mishap::Vanished),
            )
        }
    };
    let summary = serde_json::to_string(&save.summary).unwrap_or_default();
    db.prepare_cached(
        "UPDATE sessions SET cwd = ?, topic = coalesce(?, topic), summary = ?, state = coalesce(?, state), owner = ?,
         updated = coalesce(?, updated) WHERE key = ?",
    )?
    .execute(params![
        save.cwd,
        save.topic,
        summary,
        save.state,
        (!save.release).then_some(owner),
        (!save.entries.is_empty()).then(now),
        key
    ])?;
    let mut insert = db.prepare_cached(
        "INSERT INTO entries (session, text, offset, length) VALUES (?, ?, ?, ?)",
    )?;
    if save.entries.len() >= OVERFLOW {
        let mut file = files::open_private(&home.overflow(&save.id))?;
        let offset = file.metadata()?.len() as i64;
        file.write_all(save.entries.as_bytes())?;
        insert.execute(params![key, None::<&str>, offset, save.entries.len() as i64])?;
    } else if !save.entries.is_empty() {
        insert.execute(params![key, save.entries, None::<i64>, None::<i64>])?;
    }
    Ok(mishap)
}

/// A part that is missing becomes a note, so that the rest of the session still opens.
fn read_overflow(home: &Home, id: &str, offset: i64, length: i64) -> String {
    let (path, mut text) = (home.overflow(id), String::new());
    let read = File::open(&path).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset as u64))?;
        file.take(length as u64).read_to_string(&mut text)
    });
    if read.ok() != Some(length as usize) {
        return note_line(&format!(
            "A part of this conversation is missing from {}.",
            path.display()
        ));
    }
    text
}

/// The entry that stands in for what could not be written or read.
pub fn note_line(text: &str) -> String {
    format!("note {}\n", serde_json::json!({"text": text}))
}
