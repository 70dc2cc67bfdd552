//! The user's own manifests: one file each, so concurrent changes cannot lose one another.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::known::BRANDS;
use super::{Channel, Manifest, SearchPath, itself};
use crate::base::config::AUTO;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::files::expand_home;
use crate::base::home::Home;

/// Names are compared in lower case, as people type them either way.
pub fn checked_name(name: &str) -> Result<String> {
    let name = name.to_lowercase();
    let well_formed = name.len() <= 64
        && name.starts_with(|c: char| c.is_alphanumeric())
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if !well_formed {
        return Err(Error::usage(
            format!("`{name}` cannot be an agent's name"),
            "use up to 64 letters, digits, `-`, `_` or `.`, starting with a letter or digit",
        ));
    }
    if name == AUTO || super::known::BUILT_IN.iter().any(|(builtin, _)| *builtin == name) {
        return Err(Error::usage(
            format!("the name `{name}` is the tower's own"),
            "choose another name",
        ));
    }
    Ok(name)
}

/// The manifest files of a folder, in order, each with the name that it gives its agent.
pub fn files_in(folder: &Path) -> std::io::Result<Vec<(String, PathBuf)>> {
    let named = |path: PathBuf| {
        let file = path.file_name()?.to_str()?.to_lowercase();
        Some((file.strip_suffix(".toml").filter(|name| !name.starts_with('.'))?.to_owned(), path))
    };
    let mut found: Vec<_> =
        folder.read_dir()?.flatten().map(|entry| entry.path()).filter_map(named).collect();
    found.sort();
    Ok(found)
}

pub fn read(name: &str, path: &Path) -> Result<Manifest> {
    let mistake = |cause: &str, hint: &str| {
        Error::new(Kind::Config, format!("{}: {cause}", path.display()), hint)
    };
    checked_name(name).map_err(|error| mistake(&error.message, "rename the file"))?;
    let text = files::read_settings(path)?.unwrap_or_default();
    let mut manifest: Manifest = files::parse_toml(&text, path)?;
    for sign in &manifest.signs {
        sign.check().map_err(|cause| mistake(&cause, "correct that entry of `signs`"))?;
    }
    if let Some(like) = manifest.like.as_ref().filter(|like| !BRANDS.contains_key(like.as_str())) {
        let brands = BRANDS.keys().copied().collect::<Vec<_>>().join(", ");
        return Err(mistake(
            &format!("`like` names the unknown agent `{like}`"),
            &format!("use one of {brands}"),
        ));
    }
    if let Some(tui) = &manifest.tui {
        crate::catalog::tui::Reader::new(tui)
            .map_err(|cause| mistake(&cause, "correct that pattern"))?;
    }
    if manifest.channel == Channel::Pane {
        if manifest.pane.is_some() != manifest.terminal.is_some() {
            return Err(mistake(
                "`pane` and `terminal` go together",
                "use `tower router register NAME --pane ID`",
            ));
        }
    } else if manifest.command.is_empty() {
        // A file without a command adjusts the catalog's agent.
        let brand = BRANDS.get(manifest.like.as_deref().unwrap_or(name));
        let brand =
            brand.ok_or_else(|| mistake("it has no `command`", "add `command = \"PROGRAM\"`"))?;
        manifest.command.clone_from(&brand.command);
        manifest.other_commands.clone_from(&brand.other_commands);
        manifest.args.splice(..0, brand.args.iter().cloned());
    }
    if manifest.command.contains('/') {
        let command = path.with_file_name("").join(expand_home(&manifest.command));
        manifest.command = command.to_string_lossy().into();
    }
    for folder in manifest.writes.iter_mut().filter(|write| !write.starts_with(['/', '~', '$'])) {
        *folder = path.with_file_name(&*folder).to_string_lossy().into();
    }
    manifest.capabilities.iter_mut().for_each(|word| *word = word.trim().to_lowercase());
    Ok(manifest)
}

/// Writes the manifest, and returns its file.
pub fn register(home: &Home, name: &str, mut manifest: Manifest) -> Result<PathBuf> {
    let name = checked_name(name)?;
    // The agent will be started in other folders than this one.
    let anchor = |word: &mut String| {
        if let Ok(path) = std::path::absolute(&*word) {
            *word = path.to_string_lossy().into();
        }
    };
    if manifest.command.contains('/') {
        anchor(&mut manifest.command);
    }
    let names_a_file = |arg: &&mut String| arg.contains(['/', '.']) && Path::new(arg).is_file();
    manifest.args.iter_mut().filter(names_a_file).for_each(anchor);
    let program = SearchPath::current().find(&manifest.command);
    if itself::is_started_by(&manifest.command, &manifest.args, program.as_deref()) {
        return Err(itself::refusal(&name));
    }
    if program.is_none() && manifest.channel != Channel::Pane {
        return Err(Error::usage(
            format!("`{}` is not a program on PATH, nor an executable file", manifest.command),
            "install it first, or give its path; its arguments follow as separate words",
        ));
    }
    let path = file_of(home, &name);
    let table =
        toml::Table::try_from(&manifest).map_err(|cause| Error::file("write", &path, cause))?;
    let earlier = files::read_settings(&path).ok().flatten().unwrap_or_default();
    let is_same = toml::from_str(&earlier).is_ok_and(|old| is_same_agent(&old, &manifest));
    let text = if is_same { updated(&earlier, table) } else { table.to_string() };
    files::write_private(&files::real_path(&path).unwrap_or(path.clone()), &text)?;
    Ok(path)
}

fn is_same_agent(old: &Manifest, new: &Manifest) -> bool {
    let program =
        |manifest: &Manifest| Path::new(&manifest.command).file_name().map(OsString::from);
    old.channel == new.channel
        && match new.channel {
            Channel::Pane => old.like == new.like,
            _ => old.command.is_empty() || program(old) == program(new),
        }
}

/// The earlier manifest with what is given now. Its comment lines move to the top.
fn updated(earlier: &str, mut given: toml::Table) -> String {
    let mut kept: toml::Table = earlier.parse().unwrap_or_default();
    kept.retain(|key, _| !["args", "pane", "terminal", "pane_folder"].contains(&key));
    if let Some(toml::Value::Table(old)) = kept.get_mut("env")
        && let Some(toml::Value::Table(new)) = given.remove("env")
    {
        old.extend(new);
    }
    kept.extend(given);
    let comments = earlier.lines().filter(|line| line.trim_start().starts_with('#'));
    comments.flat_map(|line| [line, "\n"]).collect::<String>() + &kept.to_string()
}

pub fn unregister(home: &Home, name: &str) -> Result<()> {
    let path = file_of(home, &name.to_lowercase());
    let unknown = || {
        Error::new(
            Kind::NotFound,
            format!("no agent named `{name}` is registered"),
            "`tower router list` shows each agent's source; only registered ones can be removed",
        )
    };
    if name.contains('/') {
        return Err(unknown());
    }
    std::fs::remove_file(&path).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => unknown(),
        _ => Error::file("remove", &path, cause),
    })
}

fn file_of(home: &Home, name: &str) -> PathBuf {
    let existing =
        files_in(&home.manifests()).unwrap_or_default().into_iter().find(|(own, _)| own == name);
    existing.map_or_else(|| home.manifests().join(format!("{name}.toml")), |(_, path)| path)
}
