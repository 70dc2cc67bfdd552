//! The other packages of an npm, pnpm, yarn or Cargo workspace that build on one, and that a change to it can break.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::find::text;

const MANIFESTS: [&str; 2] = ["package.json", "Cargo.toml"];
/// How far below the workspace its packages are looked for.
const DEPTH: usize = 4;

struct Package {
    folder: PathBuf,
    name: String,
    needs: BTreeSet<String>,
}

fn read(file: &Path) -> Value {
    let text = text(file);
    text.parse().ok().or_else(|| toml::from_str(&text).ok()).unwrap_or_default()
}

impl Package {
    fn of(file: &Path) -> Option<Self> {
        let manifest = read(file);
        let name = manifest.get("package").unwrap_or(&manifest)["name"].as_str()?.into();
        let lists = manifest
            .as_object()?
            .iter()
            .filter(|(key, _)| key.to_lowercase().ends_with("dependencies"));
        let entries = lists.filter_map(|(_, list)| list.as_object()).flatten();
        // Cargo lets a dependency go by another name.
        let needs =
            entries.map(|(key, entry)| entry["package"].as_str().unwrap_or(key).into()).collect();
        Some(Self { folder: file.parent()?.into(), name, needs })
    }
}

fn is_workspace(folder: &Path, manifest: &str) -> bool {
    let own = read(&folder.join(manifest));
    own.get("workspaces").or(own.get("workspace")).is_some()
        || (manifest == "package.json" && folder.join("pnpm-workspace.yaml").exists())
}

/// The folder of the workspace that `package` is in, and of those that need it, also by way of others.
pub fn dependents(root: &Path, package: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
    MANIFESTS.into_iter().find_map(|manifest| {
        let own = Package::of(&package.join(manifest))?;
        let mut above = package.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
        let top = above.find(|folder| is_workspace(folder, manifest))?;
        let files = ignore::WalkBuilder::new(top)
            .max_depth(Some(DEPTH + 1))
            .filter_entry(|entry| entry.file_name() != "node_modules")
            .sort_by_file_name(Ord::cmp)
            .build();
        let files = files.flatten().filter(|file| file.file_name() == manifest);
        let mut others: Vec<_> = files.filter_map(|file| Package::of(file.path())).collect();
        others.retain(|other| other.folder != package);
        let (mut open, mut found) = (vec![own.name], Vec::new());
        while let Some(name) = open.pop() {
            for user in others.extract_if(.., |other| other.needs.contains(&name)) {
                open.push(user.name);
                found.push(user.folder);
            }
        }
        Some((top.into(), found))
    })
}
