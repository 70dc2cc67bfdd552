//! Handoffs and notes.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::{Id, screenful};
use crate::base::error::Result;
use crate::base::permissions::{Permissions, Policy};
use crate::features::handoff::{Change, Filter, Status};
use crate::features::memory::{Draft, Memory, NoteKind, USER};
use crate::ui::web::State;
use crate::ui::web::rpc::Module;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    inbox: Option<String>,
    outbox: Option<String>,
    #[serde(default)]
    statuses: Vec<Status>,
    #[serde(default = "screenful")]
    limit: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Move {
    id: String,
    status: Status,
    #[serde(default)]
    text: String,
    revision: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    id: String,
    policy: Option<Policy>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    cwd: Option<PathBuf>,
    query: Option<String>,
    #[serde(default = "screenful")]
    limit: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Add {
    cwd: Option<PathBuf>,
    text: String,
    #[serde(default)]
    kind: NoteKind,
    #[serde(default)]
    tags: Vec<String>,
    #[serde(default)]
    global: bool,
    supersedes: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Forget {
    cwd: Option<PathBuf>,
    id: i64,
}

fn memory(state: &State, cwd: Option<PathBuf>) -> Result<Memory> {
    Memory::open(&state.home, &state.folder(cwd)?)
}

pub fn register(module: &mut Module) {
    module.add("handoffs.list", |state, Which { inbox, outbox, statuses, limit }| {
        state.read(|handoffs| handoffs.list(&Filter { inbox, outbox, statuses, limit }))
    });
    module.add("handoffs.get", |state, Id { id }| {
        state.read(|handoffs| {
            let mut document = json!(handoffs.get(&id)?);
            document["history"] = json!(handoffs.store.history(&id)?);
            Ok(document)
        })
    });
    module.add("handoffs.change", |state, Move { id, status, text, revision }| {
        state.write(|handoffs| {
            handoffs.announce(&id, &Change { revision, ..Change::to(status, &text) })
        })
    });
    module.add("handoffs.run", |state, Run { id, policy }| {
        state.write(|handoffs| {
            handoffs.run(&id, |handoff| {
                Ok(Permissions { policy: policy.unwrap_or(handoff.policy), ..handoff })
            })
        })
    });

    module.add("memory.search", |state, Search { cwd, query, limit }| match query {
        Some(query) => memory(state, cwd)?.search(&query, limit),
        None => memory(state, cwd)?.list(limit, false),
    });
    module.add("memory.add", |state, Add { cwd, text, kind, tags, global, supersedes }| {
        memory(state, cwd)?.add(Draft { kind, tags, global, supersedes, ..Draft::new(USER, &text) })
    });
    module.add("memory.forget", |state, Forget { cwd, id }| memory(state, cwd)?.forget(id));
}
