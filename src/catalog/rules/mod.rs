//! The deny rules that people give their agents, kept in force while the tower makes an agent ask.
//!
//! Each format is a way in which agents write such rules. A manifest says which, and where the files are.

mod list;
mod policy;
mod prefix;
mod table;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::prefix::{forbidden_commands, with_allows_as_questions};
use super::paths;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::process::Launch;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    pub format: Format,
    /// The user's, from the weakest to the strongest. `$NAME` alone is a variable that holds the text.
    #[serde(default)]
    pub files: Vec<String>,
    /// A project's, relative to each folder down to the working one.
    #[serde(default)]
    pub project_files: Vec<String>,
    /// For `table`: the one of `ask.env` that the rules are added to.
    #[serde(default)]
    pub variable: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// `permissions.deny` lists rules such as `Edit(*.lock)`. They are added to the same list in `ask.meta`.
    List,
    /// `permission` maps tools to patterns to actions, and the last match wins.
    Table,
    /// `[[rule]]` entries with priorities. They are added to `ask.file`.
    Policy,
    /// `prefix_rule(...)` calls about commands.
    Prefix,
}

/// One file of rules, as JSON whatever it was written in.
struct Source {
    path: PathBuf,
    /// The folder that a project's file belongs to.
    folder: Option<PathBuf>,
    content: Value,
    /// It is an untrusted project's, so only its denials count.
    only_denies: bool,
}

/// The project that an agent is started for.
#[derive(Default)]
pub struct ProjectRules {
    /// The outermost first.
    pub folders: Vec<PathBuf>,
    pub is_trusted: bool,
    /// Its links that lead to what may not be read.
    pub outward_links: Vec<PathBuf>,
}

impl Rules {
    pub fn users_files(&self, launch: &Launch) -> Vec<PathBuf> {
        self.files.iter().flat_map(|pattern| paths::matching(pattern, launch)).collect()
    }

    /// Each with its folder. A link out of that is not followed, since the tower reads from outside the sandbox.
    pub fn projects_files<'a>(&self, folders: &'a [PathBuf]) -> Vec<(&'a PathBuf, PathBuf)> {
        let found = |folder: &'a PathBuf| {
            paths::inside(folder, &self.project_files).into_iter().map(move |file| (folder, file))
        };
        folders.iter().flat_map(found).collect()
    }

    /// Adds the rules to the settings that make the agent ask. `unasking` has the user's own variables.
    pub fn keep(
        &self,
        unasking: &Launch,
        launch: &mut Launch,
        meta: &mut Option<Value>,
        project: &ProjectRules,
    ) -> Result<()> {
        if self.format == Format::Prefix {
            return Ok(());
        }
        let mut sources = Vec::new();
        for pattern in &self.files {
            let inline = pattern.strip_prefix('$').filter(|name| !name.contains(['{', '/']));
            if let Some(name) = inline {
                let content = unasking
                    .variable(name)
                    .map(|text| parse(Path::new(name), &text))
                    .transpose()?;
                sources.extend(content.map(|content| Source {
                    path: name.into(),
                    folder: None,
                    content,
                    only_denies: false,
                }));
            }
            for path in paths::matching(pattern, unasking).into_iter().filter(|_| inline.is_none())
            {
                sources.push(Source {
                    content: read(&path)?,
                    path,
                    folder: None,
                    only_denies: false,
                });
            }
        }
        for (folder, path) in self.projects_files(&project.folders) {
            let (folder, only_denies) = (Some(folder.clone()), !project.is_trusted);
            sources.push(Source { content: read(&path)?, path, folder, only_denies });
        }
        match self.format {
            Format::List => meta.iter_mut().for_each(|meta| list::add(meta, &sources)),
            Format::Table => table::add(launch, &self.variable, &sources, project),
            Format::Policy => {
                launch.file.iter_mut().try_for_each(|file| policy::add(file, &sources))?
            }
            Format::Prefix => {}
        }
        Ok(())
    }
}

/// A file that cannot be understood stops the agent, since it may hold a rule that denies something.
pub fn read(path: &Path) -> Result<Value> {
    parse(path, &files::read_settings(path)?.unwrap_or_default())
}

fn parse(path: &Path, text: &str) -> Result<Value> {
    match path.extension().and_then(|ending| ending.to_str()) {
        Some("toml") => files::parse_toml(text, path),
        Some("md") => front_matter(text).map_err(|cause| {
            Error::new(
                Kind::Config,
                format!("{}: {cause}", path.display()),
                "correct the settings at its top",
            )
        }),
        _ => jsonc_parser::parse_to_serde_value(text, &Default::default())
            .map_err(|cause| super::imported::syntax_error(path, &cause)),
    }
}

/// The YAML between the dashes at the top of a Markdown file, if it says anything about tools.
fn front_matter(text: &str) -> Result<Value, yaml_rust2::ScanError> {
    use yaml_rust2::Yaml;
    fn json(yaml: &Yaml) -> Value {
        match yaml {
            Yaml::Hash(members) => {
                members.iter().filter_map(|(key, own)| Some((key.as_str()?, json(own)))).collect()
            }
            Yaml::String(text) => text.as_str().into(),
            Yaml::Boolean(flag) => (*flag).into(),
            _ => Value::Null,
        }
    }
    let rows = text
        .lines()
        .skip(1)
        .take_while(|row| row.trim_end() != "---")
        .filter(|_| text.starts_with("---"));
    // Agents forgive a description that is no valid YAML, so only these two members are parsed.
    let mut is_wanted = false;
    let wanted = rows.filter(|row| {
        if row.starts_with(char::is_alphabetic) {
            is_wanted = row.starts_with("permission:") || row.starts_with("tools:");
        }
        is_wanted
    });
    let documents = yaml_rust2::YamlLoader::load_from_str(&wanted.collect::<Vec<_>>().join("\n"))?;
    Ok(documents.first().map(json).unwrap_or_default())
}
