//! Tasks, and what their verdicts say about each agent.

use rusqlite::params;

use super::{Store, now};
use crate::base::error::Result;
use crate::catalog::TrackRecord;

impl Store {
    pub fn save_task(&mut self, id: &str, record: &str) -> Result<()> {
        let upsert =
            "INSERT INTO tasks VALUES (?, ?, ?3, (SELECT coalesce(max(change), 0) + 1 FROM tasks))
                      ON CONFLICT DO UPDATE SET record = ?3, change = excluded.change";
        self.attempt(|db, _| Ok(db.execute(upsert, params![id, now(), record]).map(drop)?))
    }

    /// The records of those whose id starts with `prefix`, the latest first.
    pub fn tasks(&mut self, prefix: &str, limit: u32) -> Result<Vec<String>> {
        self.attempt(|db, _| {
            let mut query = db.prepare("SELECT record FROM tasks WHERE substr(id, 1, length(?1)) = ?1 ORDER BY created DESC LIMIT ?2")?;
            Ok(query.query_map(params![prefix, limit], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    pub fn delete_task(&mut self, id: &str) -> Result<()> {
        self.attempt(|db, _| Ok(db.execute("DELETE FROM tasks WHERE id = ?", [id]).map(drop)?))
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
