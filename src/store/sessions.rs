//! Finding, naming and removing sessions.

use std::collections::BTreeMap;
use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};

use super::{Fault, Store, now};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::presence::{self, HostId};
use crate::base::text::one_line;

const COLUMNS: &str =
    "key, id, cwd, name, coalesce(title, topic), created, updated, owner, summary";
const SHORTEST_ID: usize = 4;
/// Where a name may be new, less of an id could be a word.
const SHORTEST_ID_FOR_A_NAME: usize = 6;
/// The first parameter is the project's folder, or null. `0` is the character behind `/`.
pub(super) const IN_PROJECT: &str =
    "(?1 IS NULL OR cwd = ?1 OR (cwd > ?1 || '/' AND cwd < ?1 || '0'))";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// The one that had the last prompt.
    pub agent: Option<String>,
    pub turns: u32,
    /// The last turn has no end: it is running, or was cut off.
    pub in_turn: bool,
    /// It is that of a task's agent or of a delegate.
    pub is_helper: bool,
    /// Its first turns are copies, whose usage counts in the original.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_fork: bool,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// By currency.
    pub cost: BTreeMap<String, f64>,
    pub periods: Vec<super::usage::Period>,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub key: i64,
    pub id: String,
    pub cwd: String,
    pub name: Option<String>,
    pub title: Option<String>,
    /// In Unix milliseconds.
    pub created: i64,
    pub updated: i64,
    pub owner: Option<HostId>,
    pub summary: Summary,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub cwd: Option<String>,
    /// This folder and those below it.
    pub project: Option<String>,
    /// The `updated` and `key` that the listing starts behind.
    pub before: Option<(i64, i64)>,
    pub limit: Option<usize>,
    /// Also those without a prompt, name or title.
    pub with_empty: bool,
    pub without_helpers: bool,
}

fn listed(row: &Row<'_>) -> rusqlite::Result<Listed> {
    Ok(Listed {
        key: row.get(0)?,
        id: row.get(1)?,
        cwd: row.get(2)?,
        name: row.get(3)?,
        title: row.get(4)?,
        created: row.get(5)?,
        updated: row.get(6)?,
        owner: row.get(7)?,
        summary: serde_json::from_str(row.get_ref(8)?.as_str()?).unwrap_or_default(),
    })
}

pub(super) fn select(
    db: &Connection,
    condition: &str,
    params: impl rusqlite::Params,
) -> rusqlite::Result<Vec<Listed>> {
    db.prepare_cached(&format!("SELECT {COLUMNS} FROM sessions WHERE {condition}"))?
        .query_map(params, listed)?
        .collect()
}

pub(super) fn by_id(db: &Connection, id: &str) -> Result<Listed, Fault> {
    Ok(select(db, "id = ?", [id])?.pop().ok_or_else(|| unknown(id))?)
}

fn by_name(db: &Connection, project: &Path, name: &str) -> rusqlite::Result<Option<Listed>> {
    Ok(select(db, "project = ? AND name = ?", [&*project.to_string_lossy(), name])?.pop())
}

fn by_start_of_id(db: &Connection, start: &str) -> Result<Option<Listed>, Fault> {
    let mut found = select(db, "id >= lower(?1) AND id < lower(?1) || '~' LIMIT 2", [start])?;
    if found.len() > 1 {
        return Err(
            Error::usage(format!("several ids start with `{start}`"), "give more of it").into()
        );
    }
    Ok(found.pop())
}

fn unknown(wanted: &str) -> Error {
    Error::new(
        Kind::NotFound,
        format!("there is no session `{}`", one_line(wanted, 80)),
        "see `tower session list`",
    )
}

impl Store {
    /// The latest first.
    pub fn list(&mut self, filter: &Filter) -> Result<Vec<Listed>> {
        let (updated, key) = filter.before.unwrap_or((i64::MAX, 0));
        let limit = filter.limit.map_or(-1, super::limit);
        let condition = &format!(
            "{IN_PROJECT} AND (updated, key) < (?7, ?2) AND (?3 IS NULL OR cwd = ?3)
            AND (?4 OR coalesce(topic, title, name) IS NOT NULL)
            AND NOT (?5 AND summary LIKE '%\"is_helper\":true%')
            ORDER BY updated DESC, key DESC LIMIT ?6"
        );
        let params = params![
            filter.project,
            key,
            filter.cwd,
            filter.with_empty,
            filter.without_helpers,
            limit,
            updated
        ];
        self.attempt(|db, _| Ok(select(db, condition, params)?))
    }

    /// By its name in the project, or by the start of its id.
    pub fn find(&mut self, project: &Path, wanted: &str) -> Result<Listed> {
        self.attempt(|db, _| {
            if let Some(named) = by_name(db, project, wanted)? {
                return Ok(named);
            }
            let found =
                if wanted.len() >= SHORTEST_ID { by_start_of_id(db, wanted)? } else { None };
            Ok(found.ok_or_else(|| unknown(wanted))?)
        })
    }

    /// The session of that name, made if need be. An id, or its start, stands for its session.
    pub fn named(&mut self, project: &Path, name: &str, cwd: &Path) -> Result<Listed> {
        self.attempt(|db, _| {
            if uuid::Uuid::try_parse(name).is_ok() {
                return by_id(db, &name.to_lowercase());
            }
            if let Some(found) = by_name(db, project, name)? {
                return Ok(found);
            }
            if name.len() >= SHORTEST_ID_FOR_A_NAME && let Some(found) = by_start_of_id(db, name)? {
                return Ok(found);
            }
            db.execute(
                "INSERT INTO sessions (id, cwd, project, name, created, updated) VALUES (?, ?, ?, ?, ?5, ?5)
                 ON CONFLICT DO NOTHING",
                params![uuid::Uuid::new_v4().to_string(), cwd.to_string_lossy(), project.to_string_lossy(), name, now()],
            )?;
            Ok(by_name(db, project, name)?.ok_or_else(|| unknown(name))?)
        })
    }

    /// `None` also when its last one has ended.
    pub fn host(&mut self, id: &str) -> Result<Option<HostId>> {
        self.attempt(|db, home| {
            Ok(by_id(db, id)?.owner.filter(|owner| presence::lives_on(home, owner)))
        })
    }

    /// Makes `host` the session's one writer, unless it has a host other than `leaving`, which is returned.
    pub fn claim(
        &mut self,
        id: &str,
        host: &HostId,
        leaving: Option<&HostId>,
    ) -> Result<Option<HostId>> {
        if let Some(own) = self.host(id)?.filter(|own| Some(own) != leaving) {
            return Ok((own != *host).then_some(own));
        }
        self.change(|db, home| {
            let other = by_id(db, id)?
                .owner
                .filter(|own| Some(own) != leaving && presence::lives(home, own));
            if other.is_none() {
                db.execute("UPDATE sessions SET owner = ? WHERE id = ?", params![host, id])?;
            }
            Ok(other)
        })
    }

    /// It needs no claim: the session's owner never writes this column.
    pub fn set_title(&mut self, id: &str, title: &str) -> Result<()> {
        self.attempt(|db, _| {
            match db.execute("UPDATE sessions SET title = ? WHERE id = ?", [title, id])? {
                0 => Err(unknown(id).into()),
                _ => Ok(()),
            }
        })
    }

    /// Overwrites their text, in the log too. Returns how many went: one that is open stays.
    pub fn delete(&mut self, ids: &[String]) -> Result<usize> {
        let gone = self.change(|db, home| {
            let mut gone = Vec::new();
            for id in ids {
                let mut owner = db.prepare_cached("SELECT owner FROM sessions WHERE id = ?")?;
                let owner: Option<Option<HostId>> =
                    owner.query_row([id], |row| row.get(0)).optional()?;
                if owner
                    .is_some_and(|owner| owner.is_none_or(|owner| !presence::lives(home, &owner)))
                {
                    db.prepare_cached("DELETE FROM sessions WHERE id = ?")?.execute([id])?;
                    gone.push(id);
                }
            }
            Ok(gone)
        })?;
        self.attempt(|_, home| {
            let is_gone = |turn: &std::path::PathBuf| {
                turn.file_stem().is_some_and(|session| gone.iter().any(|id| session == id.as_str()))
            };
            files::matching(&home.turns(), "*/*")
                .into_iter()
                .filter(is_gone)
                .try_for_each(|turn| files::remove_tree(&turn))?;
            gone.iter().try_for_each(|id| match std::fs::remove_file(home.overflow(id)) {
                Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => Err(cause.into()),
                _ => Ok(()),
            })
        })?;
        self.wipe_log("the session").map(|()| gone.len())
    }
}
