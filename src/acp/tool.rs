//! A tool call as a whole.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::acp::{Object, Raw, field};
use crate::base::secrets::hide;
use crate::base::text::one_line;

/// Agents list the files of a patch one or two levels down in `rawInput`.
const INPUT_DEPTH: usize = 4;

const FOLDER_KEYS: [&str; 4] = ["cwd", "workdir", "dir_path", "directory"];

/// Those of `tower mcp`.
const TOWER_TOOLS: [&str; 9] = [
    "conversation",
    "memory_search",
    "memory_add",
    "list_agents",
    "delegate",
    "handoff_create",
    "handoff_update",
    "handoff_list",
    "pane",
];

/// How an agent's call of one of those is recognised. `{tool}` stands for the tool's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TowerTools {
    Title(String),
    IdStartsWith(String),
}

impl TowerTools {
    /// For ids that the router has put `prefix` ahead of.
    pub fn behind(&self, prefix: &str) -> Self {
        match self {
            Self::IdStartsWith(start) => Self::IdStartsWith([prefix, start].concat()),
            title => title.clone(),
        }
    }

    /// The model chooses the title of a command or an edit, so those never fit.
    pub fn fits(&self, id: &str, call: &Tool) -> bool {
        let is_plain = call.command.is_none()
            && call.paths.is_empty()
            && matches!(&*call.kind, "other" | "execute");
        is_plain
            && TOWER_TOOLS.iter().any(|tool| match self {
                Self::Title(title) => call.title == title.replace("{tool}", tool),
                Self::IdStartsWith(start) => id.starts_with(&start.replace("{tool}", tool)),
            })
    }
}

/// The options of the tower's own permission requests.
pub fn once_options() -> serde_json::Value {
    let options = [("allow", "Allow once", "allow_once"), ("reject", "Reject", "reject_once")];
    options
        .iter()
        .map(|(id, name, kind)| serde_json::json!({"optionId": id, "name": name, "kind": kind}))
        .collect()
}

/// A tool call, pieced together from all that the agent has said about it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tool {
    pub title: String,
    pub kind: String,
    pub paths: BTreeSet<String>,
    pub command: Option<String>,
    /// Where the command runs, if the agent names a folder.
    pub folder: Option<String>,
    /// Until it ends: the JSON of its content, if that has diffs. Codex leaves them out of its question.
    pub changes: Option<Arc<str>>,
}

impl Tool {
    pub fn merge(&mut self, update: &Object<'_>) {
        if let Some(title) = update.text("title") {
            self.title = title.into();
        }
        // opencode asks about a file outside the project as "other", having announced a read.
        if let Some(kind) =
            update.text("kind").filter(|kind| kind != "other" || self.kind.is_empty())
        {
            self.kind = kind.into();
        }
        let content = update.items("content");
        for entry in update.items("locations").iter().chain(&content) {
            self.paths.extend(entry.get("path").and_then(Raw::text).map(String::from));
        }
        if matches!(update.text("status").as_deref(), Some("completed" | "failed")) {
            self.changes = None;
        } else if content.iter().any(|part| part.get(field::NEW_TEXT).is_some()) {
            self.changes = update.get("content").map(|content| content.json().into());
        }
        if let Some(input) = update.get("rawInput") {
            self.find_paths(input, false, INPUT_DEPTH);
            if let Some(command) = input.get("command") {
                self.command = Some(command.text().unwrap_or(command.json().into()).into());
            }
            let folder = FOLDER_KEYS.iter().find_map(|key| input.get(key)?.text());
            self.folder = folder.map(String::from).or(self.folder.take());
        }
    }

    /// The target of a move may show only here.
    fn find_paths(&mut self, value: Raw<'_>, is_path: bool, depth: usize) {
        if let Some(path) =
            value.escaped().filter(|path| is_path && !path.is_empty()).and(value.text())
        {
            self.paths.insert(path.into());
        } else if depth > 0 {
            value.items().into_iter().for_each(|item| self.find_paths(item, is_path, depth - 1));
            for (key, field) in value.fields().iter() {
                let key = key.text().unwrap_or_default().to_lowercase();
                let is_path =
                    ["path", "paths", "destination"].iter().any(|ending| key.ends_with(ending));
                self.find_paths(field, is_path, depth - 1);
            }
        }
    }

    pub fn is_edit(&self) -> bool {
        matches!(&*self.kind, "edit" | "delete" | "move")
    }

    /// Its title, with its command or file where the title lacks that.
    pub fn describe(&self) -> String {
        let title = if self.title.is_empty() {
            "a tool call".into()
        } else {
            one_line(&hide(&self.title), 160)
        };
        let is_named = |path: &&String| {
            title
                .rsplit(' ')
                .next()
                .is_some_and(|last| last.contains(['.', '/']) && path.ends_with(last))
        };
        let path = self.paths.first().filter(|path| self.kind != "search" && !is_named(path));
        match self.command.as_ref().or(path).map(|detail| one_line(&hide(detail), 160)) {
            Some(detail) if !title.contains(&detail) => format!("{title} ({detail})"),
            _ => title,
        }
    }
}
