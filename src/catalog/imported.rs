//! The agents that the user has listed in other tools. Only the user's own files are read,
//! never a project's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde::Deserialize;

use super::{Manifest, Source};
use crate::base::error::{Error, Result};
use crate::base::files::{self, expand_home};

/// Below the catalog's tested agents: the user chose these for another tool.
const PRIORITY: i32 = -5;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: Option<String>,
    description: Option<String>,
    command: Option<String>,
    argv: Option<Vec<String>>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    capabilities: Option<Vec<String>>,
}

/// In order of precedence.
pub fn files() -> Vec<(Source, PathBuf)> {
    let Some(home) = std::env::home_dir().filter(|home| home.is_absolute()) else {
        return Vec::new();
    };
    let xdg = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    let config = xdg.unwrap_or_else(|| home.join(".config"));
    let zed = super::zed::settings_files().into_iter().map(|file| (Source::Zed, file));
    zed.chain([
        (Source::Jetbrains, home.join(".jetbrains/acp.json")),
        (Source::Acpx, home.join(".acpx/config.json")),
        (Source::HerdrBridge, config.join("herdr/acp-registry.json")),
    ])
    .collect()
}

/// A broken entry is one error among the agents, and a broken file is the only one.
pub fn read(source: Source, path: &Path) -> Vec<Result<(String, Manifest)>> {
    let text = match files::read_settings(path) {
        Ok(text) => text.unwrap_or_default(),
        Err(error) => return vec![Err(error)],
    };
    let root = match jsonc_parser::parse_to_ast(&text, &Default::default(), &Default::default()) {
        Ok(parsed) => parsed.value,
        Err(cause) => return vec![Err(syntax_error(path, &cause))],
    };
    let mistake = |at: usize, cause: &str| files::mistake(path, files::line_at(&text, at), cause);
    let list = match (source, root) {
        (Source::HerdrBridge, root) => root,
        (_, Some(ast::Value::Object(mut root))) => {
            let key = if source == Source::Acpx { "agents" } else { "agent_servers" };
            root.take(key).map(|list| list.value)
        }
        (_, root) => {
            return root
                .iter()
                .map(|root| Err(mistake(root.start(), "expected an object")))
                .collect();
        }
    };
    let entries: Vec<_> = match list {
        Some(ast::Value::Object(list)) => list
            .properties
            .into_iter()
            .map(|entry| (Some(entry.name.into_string()), entry.value))
            .collect(),
        Some(ast::Value::Array(list)) => {
            list.elements.into_iter().map(|entry| (None, entry)).collect()
        }
        None | Some(ast::Value::NullKeyword(_)) => Vec::new(),
        Some(other) => return vec![Err(mistake(other.start(), "expected a list of agents"))],
    };
    let agent = |(name, value): (Option<String>, ast::Value<'_>)| {
        let at = value.start();
        // Not serde's words: they quote the value, which may be a key.
        let shape = "`command` is text, `args` a list of text, and `env` holds text";
        let entry = serde_json::from_value::<Entry>(value.into()).map_err(|_| shape);
        entry
            .and_then(|entry| entry.into_agent(name, source))
            .map_err(|cause| mistake(at, cause))
            .transpose()
    };
    entries.into_iter().filter_map(agent).collect()
}

pub fn syntax_error(path: &Path, cause: &jsonc_parser::errors::ParseError) -> Error {
    files::mistake(path, cause.line_display(), &cause.kind().to_string())
}

impl Entry {
    /// `None` for an entry without a command, unless Zed has installed it.
    fn into_agent(
        self,
        name: Option<String>,
        source: Source,
    ) -> Result<Option<(String, Manifest)>, &'static str> {
        let mut words = match (self.argv, self.command) {
            (Some(argv), _) => argv,
            // acpx once took a whole command line.
            (None, Some(line)) if source == Source::Acpx && !expand_home(&line).is_file() => {
                shell_words::split(&line).map_err(|_| "the command has an open quote")?
            }
            (None, command) => command.into_iter().collect(),
        };
        if words.first().is_none_or(String::is_empty) {
            let installed =
                name.filter(|_| source == Source::Zed).and_then(|id| super::zed::installed(&id));
            return Ok(installed.map(|(name, mut manifest)| {
                manifest.env.extend(self.env.unwrap_or_default());
                manifest.priority = manifest.like.is_none().then_some(PRIORITY);
                (name, manifest)
            }));
        }
        let title = name.or(self.name).unwrap_or_default().to_lowercase();
        let parts: Vec<_> = title
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|part| !part.is_empty())
            .collect();
        if parts.is_empty() {
            return Err("this agent has no name");
        }
        let manifest = Manifest {
            command: expand_home(&words.remove(0)).to_string_lossy().into(),
            args: [words, self.args.unwrap_or_default()].concat(),
            env: self.env.unwrap_or_default(),
            description: self.description.unwrap_or_default(),
            capabilities: self
                .capabilities
                .iter()
                .flatten()
                .map(|word| word.to_lowercase())
                .collect(),
            priority: Some(PRIORITY),
            ..Manifest::default()
        };
        Ok(Some((parts.join("-"), manifest)))
    }
}
