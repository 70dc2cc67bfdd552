//! Writing sessions, and reading them back.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use rusqlite::{Connection, OptionalExtension, params};

use super::sessions::by_id;
use super::{Fault, Listed, Store, Summary, now};
use crate::base::error::Result;
use crate::base::files;
use crate::base::home::Home;
use crate::base::presence;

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

#[derive(Debug)]
pub struct Loaded {
    pub session: Listed,
    pub has_own_title: bool,
    pub state: String,
    pub entries: Vec<String>,
}

/// The entries that were saved together.
pub struct Batch {
    pub key: i64,
    pub text: String,
}

impl Store {
    /// All or nothing. A session that `owner` does not hold is left alone.
    pub fn save(&mut self, owner: &str, saves: &[Save]) -> Result<()> {
        self.change(|db, home| saves.iter().try_for_each(|save| write(db, home, owner, save)))
    }

    /// Makes `owner` the session's one writer, asking a holder that is idle to leave.
    pub fn claim(&mut self, id: &str, owner: &str) -> Result<()> {
        self.attempt(|db, home| {
            let before = by_id(db, id)?.owner;
            if let Some(other) = before.as_ref().filter(|other| *other != owner) {
                presence::dismiss(home, other, false)?;
            }
            match db.execute(
                "UPDATE sessions SET owner = ? WHERE id = ? AND owner IS ?",
                params![owner, id, before],
            )? {
                0 => Err(presence::in_use().into()),
                _ => Ok(()),
            }
        })
    }

    pub fn load(&mut self, id: &str) -> Result<Loaded> {
        self.attempt(|db, home| {
            let db = db.transaction()?;
            let session = by_id(&db, id)?;
            let (has_own_title, state) = db.query_row(
                "SELECT title IS NOT NULL, state FROM sessions WHERE key = ?",
                [session.key],
                |row| Ok((row.get(0)?, row.get(1)?)),
            )?;
            let mut entries = Vec::new();
            each_batch(
                &db,
                home,
                "session = ? ORDER BY entries.key",
                [session.key],
                |_, batch| {
                    entries.push(batch.text);
                    true
                },
            )?;
            Ok(Loaded { session, has_own_title, state, entries })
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
        let (mut batches, mut size, mut more) = (Vec::new(), 0, false);
        self.attempt(|db, home| {
            Ok(each_batch(
                db,
                home,
                &condition,
                [session, after.unwrap_or(0), before.unwrap_or(i64::MAX)],
                |_, batch| {
                    more = size >= PAGE;
                    size += batch.text.len();
                    batches.extend((!more).then_some(batch));
                    !more
                },
            )?)
        })?;
        batches.sort_by_key(|batch| batch.key);
        Ok((batches, more))
    }
}

/// `take` gets the session's id too, and says whether to go on.
pub(super) fn each_batch(
    db: &Connection,
    home: &Home,
    condition: &str,
    params: impl rusqlite::Params,
    mut take: impl FnMut(&str, Batch) -> bool,
) -> rusqlite::Result<()> {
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
            break;
        }
    }
    Ok(())
}

fn write(db: &Connection, home: &Home, owner: &str, save: &Save) -> Result<(), Fault> {
    if save.is_new {
        db.prepare_cached(
            "INSERT INTO sessions (id, cwd, owner, created, updated) VALUES (?, ?, ?, ?4, ?4)",
        )?
        .execute(params![save.id, save.cwd, owner, now()])?;
    }
    let mut find = db.prepare_cached("SELECT key FROM sessions WHERE id = ? AND owner = ?")?;
    let Some(key) = find.query_row([&save.id, owner], |row| row.get::<_, i64>(0)).optional()?
    else {
        tracing::warn!("the session {} is no longer this tower's", save.id);
        return Ok(());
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
    Ok(())
}

/// A part that is missing becomes a note, so that the rest of the session still opens.
fn read_overflow(home: &Home, id: &str, offset: i64, length: i64) -> String {
    let (path, mut text) = (home.overflow(id), String::new());
    let read = File::open(&path).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset as u64))?;
        file.take(length as u64).read_to_string(&mut text)
    });
    if read.ok() != Some(length as usize) {
        text.clear();
        let note = format!("A part of this conversation is missing from {}.", path.display());
        crate::router::journal::Entry::Note(note.into()).write(&mut text);
    }
    text
}
