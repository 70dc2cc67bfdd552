//! Tasks, and what their verdicts say about each agent.

use std::path::Path;

use rusqlite::params;

use super::{Store, now};
use crate::base::error::Result;
use crate::catalog::TrackRecord;

#[derive(Clone, Copy)]
pub enum TaskFilter<'a> {
    IdStart(&'a str),
    /// Those that were started from this conversation.
    Thread(&'a str),
    /// Those of a project in one of these folders.
    Roots(&'a [&'a Path]),
}

impl TaskFilter<'_> {
    pub const ALL: Self = Self::IdStart("");
}

impl Store {
    pub fn save_task(&mut self, id: &str, record: &str) -> Result<()> {
        let upsert =
            "INSERT INTO tasks VALUES (?, ?, ?3, (SELECT coalesce(max(change), 0) + 1 FROM tasks))
                      ON CONFLICT DO UPDATE SET record = ?3, change = excluded.change";
        self.attempt(|db, _| Ok(db.execute(upsert, params![id, now(), record]).map(drop)?))
    }

    /// Their records, the latest first.
    pub fn tasks(&mut self, filter: TaskFilter<'_>, limit: u32) -> Result<Vec<String>> {
        let (condition, value) = match filter {
            TaskFilter::IdStart(start) => ("substr(id, 1, length(?1)) = ?1", start.to_lowercase()),
            TaskFilter::Thread(thread) => ("record ->> 'thread' = ?1", thread.into()),
            TaskFilter::Roots(roots) => {
                let roots: Vec<_> = roots.iter().filter_map(|root| root.to_str()).collect();
                // A root may be stored with a slash at its end.
                let condition = "rtrim(record ->> 'root', '/') IN (SELECT rtrim(value, '/') FROM json_each(?1))";
                (condition, serde_json::json!(roots).to_string())
            }
        };
        let query =
            format!("SELECT record FROM tasks WHERE {condition} ORDER BY created DESC LIMIT ?2");
        self.attempt(|db, _| {
            let mut query = db.prepare(&query)?;
            let records = query.query_map(params![value, limit], |row| row.get(0))?;
            Ok(records.collect::<Result<_, _>>()?)
        })
    }

    pub fn delete_task(&mut self, id: &str) -> Result<()> {
        self.attempt(|db, _| Ok(db.execute("DELETE FROM tasks WHERE id = ?", [id]).map(drop)?))?;
        self.announce_removal();
        Ok(())
    }

    /// The sums are also written to a file, so that routing need not open the store.
    pub fn count_verdict(&mut self, agent: &str, capability: &str, verified: bool) -> Result<()> {
        self.change(|db, home| {
 db.execute(
                "INSERT INTO track_record VALUES (?, ?, ?3, 1) ON CONFLICT DO UPDATE SET verified = verified + ?3, tried = tried + 1",
                params![agent, capability, verified],
            )?;
            let mut sums = TrackRecord::new();
            for row in db.prepare("SELECT * FROM track_record")?.query_map([], |row| Ok((row.get(0)?, row.get(1)?, [row.get(2)?, row.get(3)?])))? {
                let (agent, capability, counts) = row?;
                sums.entry(agent).or_default().insert(capability, counts);
            }
            crate::base::files::write_private(&home.track_record(), &serde_json::json!(sums).to_string())?;
            Ok(())
        })
    }
}
