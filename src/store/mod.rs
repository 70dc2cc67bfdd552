//! The SQLite store, shared by every tower process of one user.

mod events;
mod file;
mod handoffs;
mod news;
mod notes;
mod older;
mod queued;
#[warn(missing_docs)]
pub mod records;
mod search;
mod sessions;
mod tasks;
mod tokens;
mod transcripts;
mod usage;

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, Row};
use serde::de::DeserializeOwned;

pub use self::events::{Delivery, Entry as OutboxEntry};
pub use self::handoffs::Neglect;
pub use self::news::Cursor;
pub use self::notes::{Index, Indexed};
pub use self::queued::Queued;
pub use self::sessions::{Filter, Listed, Summary};
pub use self::tasks::TaskFilter;
pub use self::tokens::{Holder, Token};
pub use self::transcripts::{Batch, Mishap, Pages, Save, Stored, note_line};
pub use self::usage::Usage;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::presence::HostId;

pub const PATIENCE: Duration = Duration::from_secs(5);
/// The next process to open the store reads the whole log, so a longer one is folded in on leaving.
const LOG_TO_LEAVE: u64 = 512 << 10;

pub struct Store {
    db: Connection,
    home: Home,
    /// The file that was opened, which may since have been removed or replaced.
    file: Option<file::Identity>,
}

/// What can go wrong below; [`Store::attempt`] puts it into the user's words.
enum Fault {
    Sql(rusqlite::Error),
    Io(std::io::Error),
    Told(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Sql(cause)
    }
}

impl From<std::io::Error> for Fault {
    fn from(cause: std::io::Error) -> Self {
        Self::Io(cause)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Told(error)
    }
}

impl Fault {
    fn explain(self, file: &Path) -> Error {
        let about = |state: &str, hint: &str| {
            Error::new(Kind::Store, format!("the store {} {state}", file.display()), hint)
        };
        let full = || {
            about(
                "cannot grow: the disk is full",
                "free some space; `tower session prune` can then free more",
            )
        };
        let other = |cause: &dyn std::fmt::Display| Error {
            kind: Kind::Store,
            ..Error::file("use the store", file, cause)
        };
        match self {
            Self::Told(error) => error,
            Self::Io(cause) if cause.kind() == std::io::ErrorKind::StorageFull => full(),
            Self::Io(cause) => other(&cause),
            Self::Sql(cause) => match cause.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => full(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => about(
                    "is damaged, and was left as it is",
                    "restore it from a backup, or move it and its -wal file aside to start an empty one",
                ),
                Some(ErrorCode::DatabaseBusy) => {
                    about("is locked by another program", "end that program, then try again")
                }
                _ => other(&cause),
            },
        }
    }
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        Self::open_within(home, PATIENCE)
    }

    pub fn open_within(home: &Home, patience: Duration) -> Result<Self> {
        let db = file::connect(home, patience).map_err(|fault| fault.explain(&home.store()))?;
        Ok(Self { db, home: home.clone(), file: file::identity(&home.store()) })
    }

    /// If not, what it writes reaches nobody.
    pub fn is_in_place(&self) -> bool {
        self.file.is_some() && self.file == file::identity(&self.home.store())
    }

    fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Connection, &Home) -> Result<T, Fault>,
    ) -> Result<T> {
        work(&mut self.db, &self.home).map_err(|fault| fault.explain(&self.home.store()))
    }

    /// All or nothing.
    fn change<T>(
        &mut self,
        work: impl FnOnce(&Connection, &Home) -> Result<T, Fault>,
    ) -> Result<T> {
        self.attempt(|db, home| in_transaction(db, "BEGIN IMMEDIATE", || work(db, home)))
    }

    /// After a deletion, which the log still has the text of.
    fn wipe_log(&mut self, what: &str) -> Result<()> {
        self.announce_removal();
        self.attempt(|db, _| {
            db.prepare("PRAGMA incremental_vacuum")?.query([])?.mapped(|_| Ok(())).try_for_each(|step| step)?;
            if db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
                let message = format!("{what} is gone, but another program is reading the store, so its text is still on disk");
                let hint = "end that program, then run `tower session prune`";
                return Err(Error::new(Kind::Store, message, hint).into());
            }
            Ok(())
        })
    }

    /// For a connection that calls [`Self::checkpoint`] when that suits it.
    pub fn without_checkpoints(self) -> Self {
        self.db.execute_batch("PRAGMA wal_autocheckpoint = 0").ok();
        self
    }

    /// Changes when another connection has written.
    pub fn version(&mut self) -> Result<i64> {
        self.attempt(|db, _| Ok(version(db)?))
    }

    /// How long to wait for another process's write.
    pub fn set_patience(&self, patience: Duration) {
        self.db.busy_timeout(patience).ok();
    }

    /// Folds the log into the database. It syncs the disk, so it is kept off the relay's thread.
    pub fn checkpoint(&self) {
        // So does the first write after it, which starts the log again. This one changes nothing.
        self.db.execute_batch("PRAGMA wal_checkpoint(PASSIVE); PRAGMA application_id = 0").ok();
    }

    pub fn check(&mut self) -> Result<()> {
        self.attempt(|db, _| {
            match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?.as_str()
            {
                "ok" => Ok(db.execute_batch("BEGIN IMMEDIATE; COMMIT")?),
                _ => Err(rusqlite::Error::SqliteFailure(
                    rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT),
                    None,
                )
                .into()),
            }
        })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self
            .home
            .store()
            .with_extension("db-wal")
            .metadata()
            .is_ok_and(|log| log.len() > LOG_TO_LEAVE)
        {
            self.set_patience(Duration::ZERO);
            self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
        }
    }
}

/// rusqlite's own transactions parse their statements anew each time, and every turn has two.
fn in_transaction<T>(
    db: &Connection,
    begin: &str,
    work: impl FnOnce() -> Result<T, Fault>,
) -> Result<T, Fault> {
    let run = |statement: &str| db.prepare_cached(statement)?.execute([]);
    run(begin)?;
    let outcome = work().and_then(|value| Ok(run("COMMIT").map(|_| value)?));
    if !db.is_autocommit() {
        run("ROLLBACK").ok();
    }
    outcome
}

fn version(db: &Connection) -> rusqlite::Result<i64> {
    db.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// For `LIMIT ?`.
fn limit(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(-1)
}

fn unreadable(column: usize) -> impl Fn(serde_json::Error) -> rusqlite::Error {
    move |cause| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, cause.into())
    }
}

/// A plain enum, which is stored as its word.
fn from_word<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_value(row.get_ref(column)?.as_str()?.into()).map_err(unreadable(column))
}

fn from_json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(unreadable(column))
}

impl rusqlite::types::FromSql for HostId {
    fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
        String::column_result(value).map(Self::from)
    }
}

impl rusqlite::ToSql for HostId {
    fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
        Ok(self.as_str().into())
    }
}
