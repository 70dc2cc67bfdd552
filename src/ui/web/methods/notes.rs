//! The notes that a project's agents share.

use std::path::PathBuf;

use serde::Deserialize;

use super::screenful;
use crate::base::error::Result;
use crate::features::memory::{Draft, Memory, NoteKind, USER};
use crate::ui::web::State;
use crate::ui::web::rpc::Module;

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
struct Which {
    cwd: Option<PathBuf>,
    id: i64,
}

fn memory(state: &State, cwd: Option<PathBuf>) -> Result<Memory> {
    Memory::open(&state.home, &state.folder(cwd)?)
}

pub fn register(module: &mut Module) {
    module.add("memory.search", |state, Search { cwd, query, limit }| match query {
        Some(query) => memory(state, cwd)?.search(&query, limit),
        None => memory(state, cwd)?.list(limit, false),
    });
    module.add("memory.add", |state, Add { cwd, text, kind, tags, global, supersedes }| {
        memory(state, cwd)?.add(Draft { kind, tags, global, supersedes, ..Draft::new(USER, &text) })
    });
    module.add("memory.confirm", |state, Which { cwd, id }| memory(state, cwd)?.confirm(id));
    module.add("memory.forget", |state, Which { cwd, id }| memory(state, cwd)?.forget(id));
}
