//! Handoffs. Each change is stored with its event, or not at all.

use std::path::Path;

use clap::ValueEnum;
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use super::{Fault, Store, events, from_json, notes, now};
use crate::base::error::{Error, Kind, Result};
use crate::base::repository::scope;
use crate::base::text::{one_line, word};
use crate::store::records::handoff::{Event, Filter, Finding, Handoff, Status, refusal};
use crate::store::records::note::Draft;

const SHORTEST_ID: usize = 4;
/// The patrol lets other writers in between.
const REMINDERS_AT_ONCE: usize = 500;

/// In Unix milliseconds.
pub struct Neglect {
    pub open_before: i64,
    pub changed_before: i64,
    pub only_new: bool,
}

pub(super) fn find(db: &Connection, wanted: &str) -> Result<(i64, Handoff), Fault> {
    let digits = wanted.trim().to_lowercase();
    let digits = digits.trim_start_matches("hnd-");
    let mut query = db.prepare_cached(
        "SELECT key, record FROM handoffs WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2",
    )?;
    let found =
        query.query_map([format!("HND-{digits}")], |row| Ok((row.get(0)?, from_json(row, 1)?)))?;
    let mut found = found.collect::<Result<Vec<_>, _>>()?;
    match found.pop().filter(|_| digits.len() >= SHORTEST_ID) {
        Some(only) if found.is_empty() => Ok(only),
        Some(_) => {
            Err(Error::usage(format!("several ids start with `{wanted}`"), "give more of it")
                .into())
        }
        None => {
            let message = format!("there is no handoff `{}`", one_line(wanted, 80));
            Err(Error::new(Kind::NotFound, message, "see `tower handoff list`").into())
        }
    }
}

fn by_key(db: &Connection, key: i64) -> rusqlite::Result<Handoff> {
    db.prepare_cached("SELECT record FROM handoffs WHERE key = ?")?
        .query_row([key], |row| from_json(row, 0))
}

fn json(handoff: &Handoff) -> Result<String, Fault> {
    Ok(serde_json::to_string(handoff).map_err(std::io::Error::other)?)
}

fn outcome_note(db: &Connection, handoff: &Handoff) -> Result<(), Fault> {
    let (request, outcome) = (&handoff.request, handoff.outcome.as_deref().unwrap_or_default());
    // Notes go ahead of the owner's prompts, so none may hold what came with a party's token.
    let mut tokens =
        db.prepare_cached("SELECT 1 FROM tokens WHERE holder ->> 'agent' IN (?, ?)")?;
    if handoff.terms.permissions.is_party || tokens.exists([&request.sender, &request.recipient])? {
        return Ok(());
    }
    let parties = format!("{} to {}:", request.sender, request.recipient);
    let draft =
        Draft::outcome("handoff", &["Handoff from", &parties, &request.subject, "-", outcome]);
    notes::add(db, &draft.prepare(scope(&handoff.terms.cwd), handoff.terms.permissions.policy)?)
        .map(drop)
}

impl Store {
    /// Or returns the one that has its idempotency key.
    pub fn add_handoff(&mut self, new: &Handoff, key: Option<&str>) -> Result<Handoff> {
        let request = &new.request;
        let key = key.map(|key| Sha256::digest(format!("{}\0{key}", request.sender)).to_vec());
        self.change(|db, _| {
            let mut earlier = db.prepare_cached("SELECT record FROM handoffs WHERE idempotency = ?")?;
            match earlier.query_row([&key], |row| from_json::<Handoff>(row, 0)).optional()? {
                Some(earlier) if earlier.request == *request && scope(&earlier.terms.cwd) == scope(&new.terms.cwd) => return Ok(earlier),
                Some(earlier) => {
                    let message = format!("that idempotency key was used for another request or project, {}", earlier.id);
                    return Err(refusal("idempotency_conflict", message, "use a new key").into());
                }
                None => {}
            }
            let mut insert = db.prepare_cached(
                "INSERT INTO handoffs (id, idempotency, sender, recipient, status, dispatch, revision, updated, due, record)
                 VALUES (?, ?, ?, ?, 'open', ?, 0, ?, ?, ?)",
            )?;
            let (dispatch, due) = (new.dispatch.map(word), request.due().map(|due| due.as_millisecond()));
            let row = insert.insert(params![new.id, key, request.sender, request.recipient, dispatch, now(), due, json(new)?])?;
            events::add(db, row, &new.event("created", &request.sender))?;
            Ok(new.clone())
        })
    }

    pub fn update_handoff(
        &mut self,
        id: &str,
        edit: impl FnOnce(&mut Handoff) -> Result<Option<Event>>,
    ) -> Result<(Handoff, Option<Event>)> {
        self.change(|db, _| {
            let (key, mut handoff) = find(db, id)?;
            let event = edit(&mut handoff)?;
            let (status, dispatch, changed) = (word(handoff.status), handoff.dispatch.map(word), event.as_ref().map(|_| now()));
            db.prepare_cached(
                "UPDATE handoffs SET status = ?, dispatch = ?, revision = ?, updated = coalesce(?, updated), record = ? WHERE key = ?",
            )?
            .execute(params![status, dispatch, handoff.revision, changed, json(&handoff)?, key])?;
            if let Some(event) = &event {
                events::add(db, key, event)?;
                if event.status == Status::Closed {
                    outcome_note(db, &handoff)?;
                }
            }
            Ok((handoff, event))
        })
    }

    pub fn handoff(&mut self, id: &str) -> Result<Handoff> {
        self.attempt(|db, _| Ok(find(db, id)?.1))
    }

    /// Each party and status is one range of an index, which is already in order.
    pub fn handoffs(&mut self, filter: &Filter, project: Option<&Path>) -> Result<Vec<Handoff>> {
        // Without git, the folders below are other projects.
        let has_folders = project.is_some_and(crate::base::repository::is_repository);
        let project = project.map(|folder| folder.join("").to_string_lossy().into_owned());
        let statuses =
            if filter.statuses.is_empty() { Status::value_variants() } else { &filter.statuses };
        let sides = [("recipient = ?1", &filter.inbox), ("sender = ?1", &filter.outbox)];
        let mut sides: Vec<_> = sides.into_iter().filter(|(_, party)| party.is_some()).collect();
        sides.extend(sides.is_empty().then_some(("?1 IS NULL", &None)));
        self.attempt(|db, _| {
            let (db, mut keys) = (db.transaction()?, Vec::<i64>::new());
            for (condition, party) in sides {
                let mut query = db.prepare_cached(&format!(
                    "SELECT key FROM handoffs WHERE {condition} AND status = ?2
                     AND (?3 IS NULL OR substr((record ->> '$.terms.cwd') || '/', 1, length(?3) + iif(?4, 0, 1)) = ?3)
                     ORDER BY key DESC"
                ))?;
                for status in statuses {
                    let rows = query.query_map(params![party, word(status), project, has_folders], |row| row.get(0))?;
                    rows.take(filter.limit).try_for_each(|key| key.map(|key| keys.push(key)))?;
                }
            }
            keys.sort_unstable_by_key(|key| std::cmp::Reverse(*key));
            keys.dedup();
            Ok(keys
                .iter()
                .take(filter.limit)
                .map(|key| by_key(&db, *key))
                .collect::<Result<_, _>>()?)
        })
    }

    /// Those that are queued or running.
    pub fn dispatched(&mut self) -> Result<Vec<Handoff>> {
        self.attempt(|db, _| {
            let mut query =
                db.prepare_cached("SELECT record FROM handoffs WHERE dispatch IS NOT NULL")?;
            Ok(query.query_map([], |row| from_json(row, 0))?.collect::<Result<_, _>>()?)
        })
    }

    /// Finds the neglected ones, and adds the reminder of each that has none for its revision.
    pub fn remind(
        &mut self,
        neglect: &Neglect,
        reminder: fn(&Handoff, &str) -> Event,
    ) -> Result<Vec<Finding>> {
        let found: Vec<(i64, u32, bool)> = self.attempt(|db, _| {
            let mut query = db.prepare(
                "SELECT key, revision, coalesce(due < ?3, 0) FROM handoffs
                 WHERE status IN ('open', 'acknowledged', 'in_progress', 'blocked') AND NOT (?4 AND reminded = revision)
                 AND (updated <= iif(status = 'open', ?1, ?2) OR due < ?3) ORDER BY key",
            )?;
            let params = params![neglect.open_before, neglect.changed_before, now(), neglect.only_new];
            Ok(query.query_map(params, |row| row.try_into())?.collect::<Result<_, _>>()?)
        })?;
        let mut findings = Vec::new();
        for batch in found.chunks(REMINDERS_AT_ONCE) {
            self.change(|db, _| {
                let mut mark = db.prepare_cached(
                    "UPDATE handoffs SET reminded = ?2 WHERE key = ?1 AND reminded < ?2",
                )?;
                for &(key, revision, is_overdue) in batch {
                    let Some(handoff) =
                        Some(by_key(db, key)?).filter(|own| own.revision == revision)
                    else {
                        continue;
                    };
                    let reminded = mark.execute(params![key, revision])? == 1;
                    if reminded {
                        events::add(db, key, &reminder(&handoff, &crate::base::text::now()))?;
                    }
                    let problem = match handoff.status {
                        _ if is_overdue => "overdue",
                        Status::Open => "unacknowledged",
                        _ => "stuck",
                    };
                    findings.push(Finding {
                        id: handoff.id,
                        status: handoff.status,
                        subject: handoff.request.subject,
                        problem,
                        reminded,
                    });
                }
                Ok(())
            })?;
        }
        Ok(findings)
    }
}
