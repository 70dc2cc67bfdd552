//! `tower setup`: puts the tower into an editor's settings, and leaves the rest as it was.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstObject, CstRootNode};
use jsonc_parser::{ParseOptions, json as cst};
use serde_json::{Value, json};

use super::args::Editor;
use super::output::Output;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::catalog::{SearchPath, Source, imported, itself};

const NEOVIM: &str = include_str!("snippets/neovim.txt");
const EMACS: &str = include_str!("snippets/emacs.txt");

pub fn run(editor: Editor, output: &mut Output) -> Result<()> {
    let program = own_path()?;
    let source = match editor {
        Editor::Zed => Source::Zed,
        Editor::Jetbrains => Source::Jetbrains,
        Editor::Neovim => return snippet(NEOVIM, &program, output),
        Editor::Emacs => return snippet(EMACS, &program, output),
    };
    let mut places: Vec<_> = imported::files()
        .into_iter()
        .filter(|(own, _)| *own == source)
        .map(|(_, file)| file)
        .collect();
    // Zed may be installed as usual, or from Flatpak.
    places.sort_by_key(|file| !file.with_file_name("").is_dir());
    let file = places.into_iter().next();
    let file =
        file.ok_or_else(|| Error::new(Kind::Config, "there is no home folder", "set HOME"))?;
    let before = files::read_settings(&file)?.unwrap_or_default();
    let after = with_tower(&before, &file, &program, source)?;
    let changed = after != before;
    if changed {
        files::rewrite(&file, &after)?;
    }
    output.result(&json!({"file": file, "changed": changed}), || match changed {
        true => format!("Added the tower to {}. Pick it for a new agent thread.", file.display()),
        false => format!("The tower is in {} already.", file.display()),
    })
}

/// A link on PATH lasts through upgrades, where the file behind it may not.
fn own_path() -> Result<String> {
    let own = std::env::current_exe()
        .map_err(|cause| Error::system("find the tower's program", cause))?;
    let is_own = |link: &PathBuf| link.canonicalize().ok() == own.canonicalize().ok();
    Ok(SearchPath::current()
        .find("tower")
        .filter(is_own)
        .unwrap_or(own.clone())
        .display()
        .to_string())
}

fn with_tower(text: &str, file: &Path, program: &str, source: Source) -> Result<String> {
    // Editors forgive comments and a last comma, and no more.
    let as_editors_do = ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_single_quoted_strings: false,
        ..Default::default()
    };
    let root = CstRootNode::parse(text, &as_editors_do)
        .map_err(|cause| imported::syntax_error(file, &cause))?;
    let unfit = |what: &str| {
        Error::new(
            Kind::Config,
            format!("{}: {what}", file.display()),
            "correct it; nothing was changed",
        )
    };
    let settings =
        root.object_value_or_create().ok_or_else(|| unfit("it does not hold an object"))?;
    let properties = settings.properties();
    let names = properties.iter().filter_map(|own| own.name()?.decoded_value().ok());
    if names.filter(|name| name == "agent_servers").count() > 1 {
        return Err(unfit("it has `agent_servers` twice"));
    }
    let servers = settings
        .object_value_or_create("agent_servers")
        .ok_or_else(|| unfit("`agent_servers` is not an object"))?;
    let mut entries = servers.properties().into_iter().filter_map(|entry| entry.object_value());
    if let Some(entry) = entries.find(starts_the_tower) {
        // Its name, arguments and variables are the user's, and so is a wrapper around it.
        let command = entry.get("command");
        let present =
            command.as_ref().and_then(|command| command.to_serde_value()).unwrap_or_default();
        let is_stale = present.as_str().is_some_and(|present| {
            present != program && present.rsplit('/').next() == Some("tower")
        });
        command.filter(|_| is_stale).inspect(|command| command.set_value(cst!(program)));
    } else if servers.get("tower").is_some() {
        return Err(unfit("the agent named \"tower\" there is another program"));
    } else {
        let entry = servers.object_value_or_set("tower");
        if source == Source::Zed {
            entry.append("type", cst!("custom"));
        }
        entry.append("command", cst!(program));
        entry.append("args", cst!(["router", "start"]));
        let env = entry.object_value_or_set("env");
        if let Some(home) =
            std::env::var("TOWER_HOME").ok().and_then(|home| std::path::absolute(home).ok())
        {
            env.append("TOWER_HOME", home.display().to_string().into());
        }
    }
    Ok(root.to_string())
}

fn starts_the_tower(entry: &CstObject) -> bool {
    let mut entry = entry.to_serde_value().unwrap_or_default();
    let args: Vec<String> = serde_json::from_value(entry["args"].take()).unwrap_or_default();
    let command = entry.get("command").and_then(Value::as_str).unwrap_or_default();
    itself::is_started_by(command, &args, SearchPath::current().find(command).as_deref())
}

/// Lua and Emacs Lisp escape a string alike.
fn snippet(template: &str, program: &str, output: &mut Output) -> Result<()> {
    let program = program.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let snippet = template.trim_end().replace("{tower}", &program);
    output.result(&json!({"snippet": snippet}), || snippet.clone())
}
