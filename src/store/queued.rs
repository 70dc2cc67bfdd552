//! Prompts sent with `--no-wait`. Nobody sees how they end, so each stays here until it has gone well.

use rusqlite::params;
use serde::Serialize;

use super::Store;
use crate::base::error::Result;
use crate::base::presence::{self, HostId};

#[derive(Serialize)]
pub struct Queued {
    #[serde(skip)]
    pub key: i64,
    pub session: String,
    pub prompt: String,
    /// `None` while it waits or runs.
    pub error: Option<String>,
    #[serde(skip)]
    pub reported: bool,
}

impl Store {
    pub fn enqueue(&mut self, session: &str, prompt: &str, client: &HostId) -> Result<i64> {
        let prompt = crate::base::secrets::hide(prompt);
        self.attempt(|db, _| {
            db.execute(
                "INSERT INTO queued (session, prompt, holder) VALUES (?, ?, ?)",
                params![session, prompt, client],
            )?;
            Ok(db.last_insert_rowid())
        })
    }

    pub fn dequeue(&mut self, key: i64, error: Option<&str>) -> Result<usize> {
        self.attempt(|db, _| match error {
            Some(error) => {
                Ok(db.execute("UPDATE queued SET error = ? WHERE key = ?", params![error, key])?)
            }
            None => Ok(db.execute("DELETE FROM queued WHERE key = ?", [key])?),
        })
    }

    /// Of one session, or of all.
    pub fn queued(&mut self, session: Option<&str>) -> Result<Vec<Queued>> {
        self.attempt(|db, home| {
            let mut query = db.prepare(
                "SELECT key, session, prompt, error, reported, holder FROM queued WHERE ?1 IS NULL OR session = ?1 ORDER BY key",
            )?;
            let rows = query.query_map([session], |row| {
                let (error, client): (Option<String>, HostId) = (row.get(3)?, row.get(5)?);
                let lost = || (!presence::lives_on(home, &client)).then(|| "its process ended before it was done".into());
                Ok(Queued { key: row.get(0)?, session: row.get(1)?, prompt: row.get(2)?, error: error.or_else(lost), reported: row.get(4)? })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    pub fn mark_reported(&mut self, key: i64) -> Result<usize> {
        self.attempt(|db, _| Ok(db.execute("UPDATE queued SET reported = 1 WHERE key = ?", [key])?))
    }
}
