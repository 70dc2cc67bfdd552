//! The control API's methods. `docs/server.md` lists them.

mod agents;
mod handoffs;
mod notes;
mod panes;
mod sessions;
mod tasks;

use std::path::PathBuf;

use serde::Deserialize;

use super::State;
use super::rpc::Module;
use crate::base::error::{Error, Result};
use crate::catalog::project::working_folder;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Id {
    id: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Latest {
    #[serde(default = "screenful")]
    limit: usize,
}

fn screenful() -> usize {
    50
}

fn not_blank(text: String) -> Result<String> {
    Some(text)
        .filter(|text| !text.trim().is_empty())
        .ok_or(Error::usage("the text is empty", "say what you want"))
}

impl State {
    fn folder(&self, given: Option<PathBuf>) -> Result<PathBuf> {
        let given = given.map(|path| crate::base::files::expand_home(&path.to_string_lossy()));
        let found = working_folder(Some(self.cwd.join(given.unwrap_or_default())));
        found.map_err(|error| Error { hint: "give an existing folder".into(), ..error })
    }
}

pub fn register(module: &mut Module) {
    agents::register(module);
    sessions::register(module);
    tasks::register(module);
    handoffs::register(module);
    notes::register(module);
    panes::register(module);
}
