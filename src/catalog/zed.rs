//! Zed's folders, and the agents that it has installed by itself.

use std::path::{Path, PathBuf};

use super::install::index::{self, Way};
use super::{BRANDS, Manifest};
use crate::base::files;

const FLATPAK: &str = ".var/app/dev.zed.Zed";

/// Where Zed's releases keep a program, below its data folder. `{id}` is the agent's in the registry.
const PLACES: [&str; 7] = [
    "external_agents/registry/{id}/*",
    "external_agents/registry/npx/{id}/node_modules/.bin",
    "external_agents/registry/npx/{id}/*/node_modules/.bin",
    "external_agents/*/*/node_modules/.bin",
    "external_agents/*/*",
    "node/cache/_npx/*/node_modules/.bin",
    "node/*/cache/_npx/*/node_modules/.bin",
];

/// Each installation's, the one that has started this tower first. `kind` is `config` or `data`.
fn folders(kind: &str) -> Vec<PathBuf> {
    let Some(home) = std::env::home_dir().filter(|home| home.is_absolute()) else {
        return Vec::new();
    };
    let variable = |prefix: &str| {
        let folder = std::env::var_os(format!("{prefix}XDG_{}_HOME", kind.to_uppercase()));
        folder.map(PathBuf::from).filter(|folder| folder.is_absolute())
    };
    let usual = match (kind, cfg!(target_os = "macos")) {
        ("config", true) => home.join(".config/zed"),
        (_, true) => home.join("Library/Application Support/Zed"),
        ("config", false) => variable("").unwrap_or(home.join(".config")).join("zed"),
        (_, false) => variable("").unwrap_or(home.join(".local/share")).join("zed"),
    };
    let flatpak = home.join(FLATPAK).join(kind).join("zed");
    match variable("FLATPAK_") {
        Some(running) => vec![running.join("zed"), usual],
        None => vec![usual, flatpak],
    }
}

pub fn settings_files() -> Vec<PathBuf> {
    folders("config").into_iter().map(|folder| folder.join("settings.json")).collect()
}

/// The Node that Zed downloads when the user has none.
pub fn node_folders() -> impl Iterator<Item = PathBuf> {
    let with_node = folders("data").into_iter().filter(|data| data.join("node").is_dir());
    with_node.flat_map(|data| files::matching(&data, "node/node-v*/bin"))
}

/// The agent of that id in the official registry, with the tower's name for it, if Zed has fetched it.
pub fn installed(id: &str) -> Option<(String, Manifest)> {
    let brand = BRANDS
        .iter()
        .find(|(name, brand)| **name == id || brand.registry_ids.iter().any(|own| own == id));
    folders("data").iter().find_map(|data| {
        let by_brand = || {
            let (_, brand) = brand?;
            let program = [&brand.command]
                .into_iter()
                .chain(&brand.other_commands)
                .find_map(|command| newest(data, id, command));
            Some((program?, index::Source { args: brand.args.clone(), ..Default::default() }))
        };
        let (program, source) = by_brand().or_else(|| by_index(data, id))?;
        let like = brand.map(|(name, _)| (*name).to_owned());
        let manifest = Manifest {
            command: program.to_string_lossy().into(),
            args: source.args,
            env: source.env,
            like: like.clone(),
            ..Manifest::default()
        };
        Some((like.unwrap_or(id.into()), manifest))
    })
}

/// By Zed's copy of the registry's index.
fn by_index(data: &Path, id: &str) -> Option<(PathBuf, index::Source)> {
    let (_, entries) = std::fs::File::open(data.join("external_agents/registry/registry.json"))
        .and_then(index::read)
        .ok()?;
    entries.iter().find(|entry| entry.id == id)?.sources().into_iter().find_map(|(way, source)| {
        let program = match way {
            Way::Binary => newest(data, id, source.cmd.trim_start_matches("./")),
            Way::Npx => {
                let name = source.package.rsplit_once('@').filter(|(name, _)| !name.is_empty());
                let name = name.map_or(&*source.package, |(name, _)| name);
                let file = newest(data, id, &format!("../{name}/package.json"))?;
                let package: serde_json::Value =
                    serde_json::from_str(&files::read_settings(&file).ok()??).ok()?;
                let first =
                    package["bin"].as_object().and_then(|programs| programs.values().next());
                file.with_file_name(first.unwrap_or(&package["bin"]).as_str()?).canonicalize().ok()
            }
            Way::Uvx => None,
        };
        Some((program?, source))
    })
}

fn newest(data: &Path, id: &str, file: &str) -> Option<PathBuf> {
    PLACES.iter().find_map(|place| {
        let found = files::matching(data, &place.replace("{id}", &glob::Pattern::escape(id)));
        let found = found.into_iter().map(|folder| folder.join(file)).filter(|file| file.is_file());
        found.max_by_key(|file| files::modified(file))
    })
}
