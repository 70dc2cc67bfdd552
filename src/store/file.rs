//! Opening the store's file, and bringing it up to date.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite_migration::{M, Migrations};

use super::Fault;
use crate::base::error::{Error, Kind};
use crate::base::files;
use crate::base::home::Home;

/// Released ones never change: a new version adds a file.
const MIGRATIONS: &[M<'_>] = &[
    M::up(include_str!("001-sessions.sql")),
    M::up(include_str!("002-tasks.sql")),
    M::up(include_str!("003-memory.sql")),
    M::up(include_str!("004-handoffs.sql")),
    M::up(include_str!("005-server.sql")),
    M::up(include_str!("006-note-trust.sql")),
    M::up(include_str!("007-search-and-history.sql")),
    M::up(include_str!("008-moved-projects.sql")),
];

#[derive(PartialEq)]
pub struct Identity {
    device: u64,
    inode: u64,
}

pub fn identity(file: &Path) -> Option<Identity> {
    file.metadata().ok().map(|about| Identity { device: about.dev(), inode: about.ino() })
}

pub fn connect(home: &Home, patience: Duration) -> Result<Connection, Fault> {
    let file = &home.store();
    refuse_network(file)?;
    // Closing any descriptor of the database would drop this process's locks on it.
    let setup_lock = || {
        files::open_private(&file.with_extension("lock"))
            .and_then(|lock| lock.lock().map(|()| lock))
    };
    if !file.exists() {
        let _lock = setup_lock()?;
        if !file.exists() {
            // Those of a store that was removed may still be in use, and are not the new one's.
            for ending in ["db-wal", "db-shm"] {
                std::fs::remove_file(file.with_extension(ending)).ok();
            }
            files::open_private(file)?;
        }
    }
    let mut db = Connection::open(file)?;
    db.busy_timeout(patience)?;
    db.set_prepared_statement_cache_capacity(64);
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // Else SQLite plans a cached query again whenever its parameters change.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // NORMAL survives a killed process; a power cut may cost the last turns, never the store.
    db.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
         PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -1000",
    )?;
    let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        let message = format!("the store {} was written by a newer tower", file.display());
        return Err(Error::new(
            Kind::Store,
            message,
            "update the tower, and restart any editor that runs it",
        )
        .into());
    } else if (version as usize) < MIGRATIONS.len() {
        if version > 0 {
            super::older::check_that_all_have_ended(home)?;
        }
        let _lock = setup_lock()?;
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut db).map_err(|cause| match cause {
            rusqlite_migration::Error::RusqliteError { err, .. } => Fault::Sql(err),
            other => Fault::Io(std::io::Error::other(other)),
        })?;
    }
    Ok(db)
}

/// SQLite's log needs memory that all its users share, so two machines would damage the store.
fn refuse_network(file: &Path) -> Result<(), Error> {
    let Some(kind) = crate::base::network_mounts::kind_of(file) else { return Ok(()) };
    let message = format!(
        "the store {} is on a network file system ({kind}), where it could be damaged",
        file.display()
    );
    let hint = "set XDG_DATA_HOME, or TOWER_HOME, to a folder on a local disk, and move the tower's files there";
    Err(Error::new(Kind::Store, message, hint))
}
