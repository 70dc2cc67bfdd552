//! The index of what was said in sessions, and what was typed at a terminal.

use rusqlite::params;

use super::sessions::{IN_PROJECT, select};
use super::{Filter, Listed, Store};
use crate::base::error::Result;

impl Store {
    /// Those that have changed since they were indexed.
    pub fn unindexed(&mut self) -> Result<Vec<Listed>> {
        self.attempt(|db, _| Ok(select(db, "indexed IS NOT updated", [])?))
    }

    /// Each session with its terms, a space apart.
    pub fn index(&mut self, sessions: &[(&Listed, String)]) -> Result<()> {
        self.change(|db, _| {
            for (session, terms) in sessions {
                let mut mark =
                    db.prepare_cached("UPDATE sessions SET indexed = ? WHERE key = ? AND id = ?")?;
                if mark.execute(params![session.updated, session.key, session.id])? > 0 {
                    db.prepare_cached("INSERT OR REPLACE INTO said (rowid, terms) VALUES (?, ?)")?
                        .execute(params![session.key, terms])?;
                }
            }
            Ok(())
        })
    }

    /// The sessions that have all of the terms, the latest first. A term has only letters and digits.
    pub fn with_terms(&mut self, terms: &[String], filter: &Filter) -> Result<Vec<Listed>> {
        let query: Vec<_> = terms.iter().map(|term| format!("\"{term}\"")).collect();
        let condition = format!(
            "key IN (SELECT rowid FROM said WHERE said MATCH ?2) AND {IN_PROJECT} AND (?4 IS NULL OR cwd = ?4) ORDER BY updated DESC LIMIT ?3"
        );
        let params = params![
            filter.project,
            query.join(" "),
            filter.limit.map_or(-1, super::limit),
            filter.cwd
        ];
        self.attempt(|db, _| Ok(select(db, &condition, params)?))
    }

    /// Nothing is kept for a session that has had no prompt.
    pub fn add_to_history(&mut self, session: &str, text: &str) -> Result<()> {
        let insert = "INSERT INTO history (session, text) SELECT key, ? FROM sessions WHERE id = ?";
        self.attempt(|db, _| Ok(db.execute(insert, [text, session]).map(drop)?))
    }

    /// The last thousand, the oldest first.
    pub fn typed_history(&mut self) -> Result<Vec<String>> {
        self.attempt(|db, _| {
            let mut query = db.prepare("SELECT text FROM (SELECT * FROM history ORDER BY key DESC LIMIT 1000) ORDER BY key")?;
            Ok(query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
        })
    }
}
