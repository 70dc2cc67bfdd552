//! Notes, and the index of their terms.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{Fault, Store, from_word, now};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::repository::identity;
use crate::base::text::{time, word};
use crate::store::records::note::{Added, Draft, NewNote, Note, NoteKind, USER, terms_of};

const GLOBAL: i64 = 0;
const COLUMNS: &str = "id, text, kind, tags, author, created, scope, superseded_by, terms, trust";

pub struct Indexed {
    pub note: Note,
    pub terms: String,
}

/// One project's view of the index, at one moment.
pub struct Index<'a> {
    db: &'a Connection,
    home: &'a Home,
    /// Those that have any notes.
    scopes: Vec<i64>,
    pub notes: u32,
}

fn indexed(row: &Row<'_>) -> rusqlite::Result<Indexed> {
    let note = Note {
        id: row.get(0)?,
        text: row.get(1)?,
        kind: from_word(row, 2)?,
        tags: serde_json::from_str(row.get_ref(3)?.as_str()?).unwrap_or_default(),
        author: row.get(4)?,
        created: time(row.get(5)?),
        global: row.get::<_, i64>(6)? == GLOBAL,
        superseded_by: row.get(7)?,
        trust: from_word(row, 9)?,
    };
    Ok(Indexed { note, terms: row.get(8)? })
}

pub(super) fn select(
    db: &Connection,
    condition: &str,
    params: impl rusqlite::Params,
) -> rusqlite::Result<Vec<Indexed>> {
    let mut query = db.prepare_cached(&format!("SELECT {COLUMNS} FROM notes WHERE {condition}"))?;
    query.query_map(params, indexed)?.collect()
}

/// A project that has never had a note sees only the global ones.
fn scope_of(db: &Connection, project: &str) -> rusqlite::Result<i64> {
    // A program that ran during a move still gives the old path.
    const QUERY: &str = "SELECT coalesce(
        (SELECT scope FROM folders WHERE identity = ?2),
        (SELECT key FROM scopes WHERE project = ?1),
        (SELECT scope FROM folders WHERE ?2 IS NULL AND project = ?1),
        0)";
    db.prepare_cached(QUERY)?
        .query_row(params![project, identity(project.as_ref())], |row| row.get(0))
}

/// Makes the project's scope, or has it follow a move.
fn claim_scope(db: &Connection, project: &str) -> rusqlite::Result<i64> {
    let scope = match scope_of(db, project)? {
        GLOBAL => {
            db.prepare_cached("INSERT INTO scopes (project) VALUES (?)")?.insert([project])?
        }
        known => known,
    };
    if let Some(identity) = identity(project.as_ref()) {
        db.prepare_cached("INSERT OR IGNORE INTO folders VALUES (?, ?, ?)")?
            .execute(params![identity, project, scope])?;
        db.prepare_cached(
            "UPDATE OR IGNORE scopes SET project = ?1 WHERE key = ?2 AND project != ?1",
        )?
        .execute(params![project, scope])?;
    }
    Ok(scope)
}

fn visible(db: &Connection, scope: i64, id: i64) -> Result<Indexed, Fault> {
    let message = format!("there is no note {id} in this project");
    let found = select(db, "id = ? AND scope IN (0, ?)", [id, scope])?.pop();
    Ok(found.ok_or_else(|| Error::new(Kind::NotFound, message, "see `tower memory list --all`"))?)
}

fn count(db: &Connection, scope: i64, term: &str) -> rusqlite::Result<u32> {
    let mut query =
        db.prepare_cached("SELECT notes FROM term_counts WHERE scope = ? AND term = ?")?;
    Ok(query.query_row(params![scope, term], |row| row.get(0)).optional()?.unwrap_or(0))
}

/// Puts the note into the index, or takes it out.
fn index(db: &Connection, scope: i64, own: &Indexed, is_in: bool) -> rusqlite::Result<()> {
    let scope = if own.note.global { GLOBAL } else { scope };
    let mut posting = db.prepare_cached(match is_in {
        true => "INSERT INTO postings VALUES (?, ?, ?)",
        false => "DELETE FROM postings WHERE scope = ? AND term = ? AND note = ?",
    })?;
    let mut tally = db.prepare_cached(
        "INSERT INTO term_counts VALUES (?, ?, ?3) ON CONFLICT DO UPDATE SET notes = notes + ?3",
    )?;
    let mut unused =
        db.prepare_cached("DELETE FROM term_counts WHERE scope = ? AND term = ? AND notes = 0")?;
    for term in own.terms.split_whitespace().chain([""]) {
        if !term.is_empty() {
            posting.execute(params![scope, term, own.note.id])?;
        }
        tally.execute(params![scope, term, if is_in { 1 } else { -1 }])?;
        if !is_in {
            unused.execute(params![scope, term])?;
        }
    }
    Ok(())
}

pub(super) fn add(db: &Connection, new: &NewNote) -> Result<Added, Fault> {
    let NewNote { draft, project, digest, trust } = new;
    let scope = claim_scope(db, project)?;
    let own_scope = if draft.global { GLOBAL } else { scope };
    let same = "digest = ? AND scope IN (0, ?) AND superseded_by IS NULL ORDER BY +scope";
    let known = select(db, same, params![digest, own_scope])?.pop();
    let duplicate = known.is_some();

    let mut tags = known.as_ref().map(|known| known.note.tags.clone()).unwrap_or_default();
    let may_tag =
        known.as_ref().is_none_or(|known| draft.author == USER || known.note.author != USER);
    tags.extend(draft.tags.iter().filter(|_| may_tag).cloned());
    tags.sort();
    tags.dedup();
    let terms = terms_of(known.as_ref().map_or(&draft.text, |own| &own.note.text), &tags)?;
    let listed = serde_json::json!(tags).to_string();
    let id = match &known {
        Some(known) => {
            index(db, scope, known, false)?;
            // The user's word makes a note theirs. A note that supersedes itself corrects its spelling.
            let Note { id, text, kind, author, .. } = &known.note;
            let may_change = draft.author == USER || author != USER;
            let text = if may_change && draft.supersedes == Some(*id) { &draft.text } else { text };
            let kind = if may_change && draft.kind != NoteKind::Fact { draft.kind } else { *kind };
            let author = if draft.author == USER { USER } else { author };
            db.prepare_cached(
                "UPDATE notes SET text = ?, kind = ?, author = ?, tags = ?, terms = ?, trust = ? WHERE id = ?",
            )?
            .execute(params![text, word(kind), author, listed, terms, word(known.note.trust.max(*trust)), id])?;
            known.note.id
        }
        None => db
            .prepare_cached(
                "INSERT INTO notes (scope, text, kind, tags, author, created, digest, terms, trust)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?
            .insert(params![
                own_scope,
                draft.text,
                word(draft.kind),
                listed,
                draft.author,
                now(),
                digest,
                terms,
                word(trust)
            ])?,
    };
    let stored = visible(db, scope, id)?;
    index(db, scope, &stored, true)?;
    if let Some(old) = draft.supersedes.filter(|old| *old != id) {
        supersede(db, scope, &visible(db, scope, old)?, id, draft)?;
    }
    Ok(Added { note: stored.note, duplicate })
}

fn supersede(
    db: &Connection,
    scope: i64,
    old: &Indexed,
    by: i64,
    draft: &Draft,
) -> Result<(), Fault> {
    let Note { id, author, global, superseded_by, .. } = &old.note;
    let refuse = |why: String, hint| Err(Error::new(Kind::Conflict, why, hint).into());
    match superseded_by {
        Some(other) if *other == by => return Ok(()),
        Some(other) => {
            return refuse(format!("note {other} has superseded note {id}"), "supersede that one");
        }
        None if author == USER && draft.author != USER => {
            return refuse(
                format!("note {id} is the user's"),
                "tell the user that it is out of date",
            );
        }
        None if *global && !draft.global => {
            return refuse(
                format!("note {id} is global, and other projects would lose it"),
                "pass --global",
            );
        }
        None => {}
    }
    db.execute("UPDATE notes SET superseded_by = ? WHERE id = ?", [by, *id])?;
    Ok(index(db, scope, old, false)?)
}

impl Store {
    pub fn add_note(&mut self, note: &NewNote) -> Result<Added> {
        self.change(|db, _| add(db, note))
    }

    pub fn notes(&mut self, project: &str, limit: usize, superseded: bool) -> Result<Vec<Note>> {
        self.attempt(|db, _| {
            let (mut notes, scope) = (Vec::new(), scope_of(db, project)?);
            for scope in std::collections::BTreeSet::from([GLOBAL, scope]) {
                let condition =
                    "scope = ? AND (? OR superseded_by IS NULL) ORDER BY id DESC LIMIT ?";
                let found = select(db, condition, params![scope, superseded, super::limit(limit)])?;
                notes.extend(found.into_iter().map(|own| own.note));
            }
            notes.sort_by_key(|note| std::cmp::Reverse(note.id));
            notes.truncate(limit);
            Ok(notes)
        })
    }

    pub fn note(&mut self, project: &str, id: i64) -> Result<Note> {
        self.attempt(|db, _| Ok(visible(db, scope_of(db, project)?, id)?.note))
    }

    /// For one of the tower's own notes that no longer holds. Says whether it was there.
    pub fn retract_note(&mut self, note: &NewNote) -> Result<bool> {
        self.change(|db, _| {
            let (scope, same) = (
                scope_of(db, &note.project)?,
                "digest = ? AND scope = ? AND superseded_by IS NULL AND author = ?",
            );
            let Some(found) =
                select(db, same, params![note.digest, scope, note.draft.author])?.pop()
            else {
                return Ok(false);
            };
            index(db, scope, &found, false)?;
            Ok(db.execute("DELETE FROM notes WHERE id = ?", [found.note.id])? == 1)
        })
    }

    pub fn forget_note(&mut self, project: &str, id: i64) -> Result<Note> {
        let note = self.change(|db, _| {
            let scope = scope_of(db, project)?;
            let own = visible(db, scope, id)?;
            if own.note.superseded_by.is_none() {
                index(db, scope, &own, false)?;
            }
            db.execute("DELETE FROM notes WHERE id = ?", [id])?;
            Ok(own.note)
        })?;
        self.wipe_log("the note").map(|()| note)
    }

    /// Where there are no notes, `read` is not called.
    pub fn with_index<T: Default>(
        &mut self,
        project: &str,
        read: impl FnOnce(&mut Index<'_>) -> Result<T>,
    ) -> Result<T> {
        self.attempt(|db, home| {
            super::in_transaction(db, "BEGIN", || {
                let mut index = Index { db, home, scopes: Vec::new(), notes: 0 };
                for scope in std::collections::BTreeSet::from([GLOBAL, scope_of(db, project)?]) {
                    let notes = count(db, scope, "")?;
                    index.notes += notes;
                    index.scopes.extend((notes > 0).then_some(scope));
                }
                Ok(if index.notes == 0 { T::default() } else { read(&mut index)? })
            })
        })
    }
}

impl Index<'_> {
    fn explain(&self, cause: rusqlite::Error) -> Error {
        Fault::Sql(cause).explain(&self.home.store())
    }

    /// See [`Store::version`].
    pub fn version(&self) -> Result<i64> {
        super::version(self.db).map_err(|cause| self.explain(cause))
    }

    /// The user's notes of that kind, the latest first, until they have more than `bytes` of text.
    pub fn users_notes(&self, kind: NoteKind, bytes: usize) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        let read = self.scopes.iter().try_for_each(|scope| {
            let condition = "scope = ? AND kind = ? AND author = 'user' AND superseded_by IS NULL ORDER BY id DESC";
            let mut query = self.db.prepare_cached(&format!("SELECT {COLUMNS} FROM notes WHERE {condition}"))?;
            let (mut rows, mut size) = (query.query(params![scope, word(kind)])?, 0);
            while let Some(row) = rows.next()?.filter(|_| size <= bytes) {
                let note = indexed(row)?.note;
                size += note.text.len();
                notes.push(note);
            }
            Ok(())
        });
        notes.sort_by_key(|note| std::cmp::Reverse(note.id));
        read.map(|()| notes).map_err(|cause| self.explain(cause))
    }

    /// How many notes have the term.
    pub fn count(&self, term: &str) -> Result<u32> {
        let counts = self.scopes.iter().map(|scope| count(self.db, *scope, term));
        counts.sum::<Result<_, _>>().map_err(|cause| self.explain(cause))
    }

    /// The latest notes that have it.
    pub fn postings(&self, term: &str, limit: usize) -> Result<Vec<i64>> {
        let mut notes = Vec::new();
        let read = self.scopes.iter().try_for_each(|scope| {
            let mut query = self.db.prepare_cached(
                "SELECT note FROM postings WHERE scope = ? AND term = ? ORDER BY note DESC",
            )?;
            let rows = query.query_map(params![scope, term], |row| row.get(0))?;
            rows.take(limit - notes.len()).try_for_each(|note| note.map(|note| notes.push(note)))
        });
        read.map(|()| notes).map_err(|cause| self.explain(cause))
    }

    pub fn note(&self, id: i64) -> Result<Indexed> {
        let found = select(self.db, "id = ?", [id]);
        let found =
            found.and_then(|mut found| found.pop().ok_or(rusqlite::Error::QueryReturnedNoRows));
        found.map_err(|cause| self.explain(cause))
    }
}
