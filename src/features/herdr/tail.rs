//! Reading what is added to a TUI's records from a given moment on.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use crate::catalog::paths;
use crate::catalog::tui::record::{Database, Record};
use crate::process::Launch;

/// Tells one conversation from every other: its file, and its id in a database.
pub type Conversation = (PathBuf, String);

pub struct Tail {
    record: Record,
    /// Has the variables that the TUI sees.
    launch: Launch,
    began: jiff::Timestamp,
    /// How far each file has been read: in bytes, or as a database's `end`.
    ends: HashMap<PathBuf, u64>,
    /// With the version of the data that was last read.
    databases: HashMap<PathBuf, (Connection, Option<i64>)>,
    /// A database's rows are read again whenever it changes. These are the hashes of the known ones.
    seen: HashSet<u64>,
    hasher: RandomState,
}

fn open(file: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

impl Tail {
    pub fn from_now(record: &Record, launch: Launch) -> Self {
        let end = |file: &Path| match &record.database {
            Some(database) => open(file)
                .and_then(|db| db.query_row(&database.end, [], |row| row.get::<_, i64>(0)))
                // With no known end, all of an old conversation would count as new.
                .map_or(i64::MAX, |end| end) as u64,
            None => file.metadata().map_or(0, |about| about.len()),
        };
        let files = paths::matching(&record.files, &launch).into_iter();
        Self {
            record: record.clone(),
            began: jiff::Timestamp::now(),
            ends: files.map(|file| (file.clone(), end(&file))).collect(),
            launch,
            databases: HashMap::new(),
            seen: HashSet::new(),
            hasher: RandomState::new(),
        }
    }

    /// Of one file, or of all. What cannot be read now is tried again at the next call.
    pub fn new_rows(&mut self, only: Option<&Path>) -> Vec<(Conversation, Value)> {
        let all = || paths::matching(&self.record.files, &self.launch);
        let mut rows = Vec::new();
        for file in only.map_or_else(all, |file| vec![file.into()]) {
            let read = match self.record.database.clone() {
                Some(database) => self.query(&file, &database).map_err(io::Error::other),
                None => self.read_lines(&file),
            };
            let read = read.inspect_err(|cause| tracing::debug!("{}: {cause}", file.display()));
            for (id, row) in read.unwrap_or_default() {
                let row = serde_json::from_str(&row).ok().filter(|row| !self.is_old(row));
                rows.extend(row.map(|row| ((file.clone(), id), row)));
            }
        }
        rows
    }

    fn is_old(&self, row: &Value) -> bool {
        let time = self.record.time.as_ref().and_then(|time| row.pointer(time)?.as_str());
        let time = time.and_then(|time| time.parse::<jiff::Timestamp>().ok());
        time.is_some_and(|time| time.as_millisecond() < self.began.as_millisecond())
    }

    fn read_lines(&mut self, path: &Path) -> io::Result<Vec<(String, String)>> {
        let (length, end) = (path.metadata()?.len(), self.ends.entry(path.into()).or_default());
        let mut lines = Vec::new();
        if length == *end {
            return Ok(lines);
        }
        // It has been written anew.
        *end = if length < *end { 0 } else { *end };
        let (mut file, mut line) = (BufReader::new(File::open(path)?), Vec::new());
        file.seek(SeekFrom::Start(*end))?;
        // A line without its end is still being written.
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            *end += line.len() as u64;
            lines.push((String::new(), String::from_utf8_lossy(&line).into()));
            line.clear();
        }
        Ok(lines)
    }

    fn query(
        &mut self,
        file: &Path,
        database: &Database,
    ) -> rusqlite::Result<Vec<(String, String)>> {
        let (db, known) =
            self.databases.remove(file).map_or_else(|| open(file).map(|db| (db, None)), Ok)?;
        let version = Some(db.pragma_query_value(None, "data_version", |row| row.get(0))?);
        let mut rows: Vec<(String, String)> = Vec::new();
        if version != known {
            let end = self.ends.get(file).map_or(0, |end| *end as i64);
            let mut query = db.prepare_cached(&database.rows)?;
            rows = query
                .query_map([end], |row| Ok((row.get(0)?, row.get(1)?)))?
                .collect::<Result<_, _>>()?;
            rows.retain(|row| self.seen.insert(self.hasher.hash_one(row)));
        }
        self.databases.insert(file.into(), (db, version));
        Ok(rows)
    }
}
