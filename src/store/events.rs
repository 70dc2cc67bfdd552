//! The events of handoffs, and how far each is delivered.

use std::time::Duration;

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::{Store, from_json, from_word, handoffs, now};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::{one_line, time, word};
use crate::store::records::handoff::Event;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Delivery {
    Pending,
    Retrying,
    Delivered,
    #[value(alias = "dead")]
    DeadLetter,
    Discarded,
}

#[derive(Serialize)]
pub struct Entry {
    #[serde(skip)]
    pub key: i64,
    #[serde(flatten)]
    pub event: Event,
    pub delivery_state: Delivery,
    pub attempts: u32,
    #[serde(skip)]
    pub due: i64,
    pub next_attempt_at: Option<String>,
    pub last_error: Option<String>,
}

pub struct Undelivered {
    pub key: i64,
    pub handoff: i64,
    pub is_dead: bool,
}

pub(super) fn add(db: &Connection, handoff: i64, event: &Event) -> rusqlite::Result<()> {
    let json = serde_json::to_string(event).unwrap_or_default();
    let mut insert =
        db.prepare_cached("INSERT INTO events (handoff, target, event) VALUES (?, ?, ?)")?;
    insert.execute(params![handoff, event.target_agent, json]).map(drop)
}

fn entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let (delivery_state, due) = (from_word(row, 2)?, row.get(4)?);
    Ok(Entry {
        key: row.get(0)?,
        event: from_json(row, 1)?,
        delivery_state,
        attempts: row.get(3)?,
        due,
        next_attempt_at: (delivery_state == Delivery::Retrying).then(|| time(due)),
        last_error: row.get(5)?,
    })
}

pub(super) fn select(
    db: &Connection,
    condition: &str,
    params: impl rusqlite::Params,
) -> rusqlite::Result<Vec<Entry>> {
    let query = format!(
        "SELECT key, event, state, attempts, due, last_error FROM events WHERE {condition}"
    );
    db.prepare_cached(&query)?.query_map(params, entry)?.collect()
}

impl Store {
    pub fn history(&mut self, id: &str) -> Result<Vec<Entry>> {
        self.attempt(|db, _| {
            Ok(select(db, "handoff = ? ORDER BY key", [handoffs::find(db, id)?.0])?)
        })
    }

    /// The latest first.
    pub fn outbox(&mut self, states: &[Delivery], limit: usize) -> Result<Vec<Entry>> {
        self.attempt(|db, _| {
            let mut entries = Vec::new();
            for state in states {
                // Most events are in one of these two, so the latest are found soonest without the index.
                let column = if matches!(state, Delivery::Pending | Delivery::Delivered) {
                    "+state"
                } else {
                    "state"
                };
                if db
                    .prepare_cached("SELECT 1 FROM events WHERE state = ?")?
                    .exists([word(state)])?
                {
                    let condition = format!("{column} = ? ORDER BY key DESC LIMIT ?");
                    entries.extend(select(
                        db,
                        &condition,
                        params![word(state), super::limit(limit)],
                    )?);
                }
            }
            entries.sort_by_key(|entry| std::cmp::Reverse(entry.key));
            entries.truncate(limit);
            Ok(entries)
        })
    }

    pub fn outbox_entry(&mut self, key: i64) -> Result<Entry> {
        self.attempt(|db, _| {
            Ok(select(db, "key = ?", [key])?.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?)
        })
    }

    /// Those of the wanted parties, in order. It steps over the others, however many events they have.
    pub fn undelivered(&mut self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Undelivered>> {
        self.attempt(|db, _| {
            let (db, mut found) = (db.transaction()?, Vec::new());
            let mut next =
                db.prepare_cached("SELECT min(target) FROM events WHERE state = ? AND target > ?")?;
            let mut all = db
                .prepare_cached("SELECT key, handoff FROM events WHERE state = ? AND target = ?")?;
            for state in [Delivery::Pending, Delivery::Retrying, Delivery::DeadLetter] {
                let (is_dead, state, mut party) =
                    (state == Delivery::DeadLetter, word(state), String::new());
                while let Some(later) = next.query_row([&state, &party], |row| row.get(0))? {
                    party = later;
                    if is_wanted(&party) {
                        let rows = all.query_map([&state, &party], |row| {
                            Ok(Undelivered { key: row.get(0)?, handoff: row.get(1)?, is_dead })
                        })?;
                        found.extend(rows.collect::<Result<Vec<_>, _>>()?);
                    }
                }
            }
            found.sort_unstable_by_key(|own| own.key);
            Ok(found)
        })
    }

    pub fn record_attempt(
        &mut self,
        key: i64,
        state: Delivery,
        wait: Duration,
        error: Option<&str>,
    ) -> Result<()> {
        let update = "UPDATE events SET state = ?, attempts = attempts + 1, due = ?, last_error = ? WHERE key = ? AND state != 'discarded'";
        let params = params![word(state), now() + wait.as_millis() as i64, error, key];
        self.attempt(|db, _| Ok(db.prepare_cached(update)?.execute(params).map(drop)?))
    }

    /// Starts the event of that id anew, or without one every event that has failed. Returns how many.
    pub fn reset_events(&mut self, id: Option<&str>, state: Delivery) -> Result<usize> {
        const RESET: &str = "UPDATE events SET state = ?, attempts = 0, due = 0 WHERE";
        self.change(|db, _| {
            let Some(id) = id.map(str::trim) else {
                return Ok(db.execute(
                    &format!("{RESET} state IN ('retrying', 'dead_letter')"),
                    [word(state)],
                )?);
            };
            let handoff =
                handoffs::find(db, id.split('-').nth(1).unwrap_or_default()).map_or(0, |own| own.0);
            let entry = select(db, "handoff = ?", [handoff])?
                .into_iter()
                .find(|own| own.event.event_id.eq_ignore_ascii_case(id));
            let message = format!("there is no event `{}`", one_line(id, 80));
            let entry =
                entry.ok_or(Error::new(Kind::NotFound, message, "see `tower handoff outbox`"))?;
            Ok(db.execute(&format!("{RESET} key = ?"), params![word(state), entry.key])?)
        })
    }
}
