//! The other packages of an npm, pnpm, yarn, Cargo, Go or uv workspace that build on one, and that a change to it can break.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::find::text;

const MANIFESTS: [&str; 4] = ["package.json", "Cargo.toml", "pyproject.toml", "go.mod"];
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
        let (name, needs) = match file.file_name()?.to_str()? {
            // Modules of a workspace import each other without saying so, so each counts as needing all.
            "go.mod" => file.exists().then(|| ("go".into(), ["go".into()].into()))?,
            "pyproject.toml" => python_names(&read(file))?,
            _ => npm_or_cargo_names(&read(file))?,
        };
        Some(Self { folder: file.parent()?.into(), name, needs })
    }
}

/// The package's own name, and those of its dependencies.
fn npm_or_cargo_names(manifest: &Value) -> Option<(String, BTreeSet<String>)> {
    let name = manifest.get("package").unwrap_or(manifest)["name"].as_str()?.into();
    let lists = manifest
        .as_object()?
        .iter()
        .filter(|(key, _)| key.to_lowercase().ends_with("dependencies"));
    let entries = lists.filter_map(|(_, list)| list.as_object()).flatten();
    // Cargo lets a dependency go by another name.
    let needs = entries.map(|(key, entry)| entry["package"].as_str().unwrap_or(key).into());
    Some((name, needs.collect()))
}

fn python_names(manifest: &Value) -> Option<(String, BTreeSet<String>)> {
    let name_in = |requirement: &Value| {
        let mut parts =
            requirement.as_str()?.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
        Some(parts.next()?.to_lowercase().replace(['_', '.'], "-"))
    };
    let project = &manifest["project"];
    let groups = [&project["optional-dependencies"], &manifest["dependency-groups"]];
    let groups = groups.into_iter().filter_map(Value::as_object).flat_map(|table| table.values());
    let lists = groups.chain([&project["dependencies"]]).filter_map(Value::as_array);
    Some((name_in(&project["name"])?, lists.flatten().filter_map(name_in).collect()))
}

fn is_workspace(folder: &Path, manifest: &str) -> bool {
    let has = |pointer: &str| read(&folder.join(manifest)).pointer(pointer).is_some();
    match manifest {
        "go.mod" => folder.join("go.work").exists(),
        "pyproject.toml" => has("/tool/uv/workspace"),
        "Cargo.toml" => has("/workspace"),
        _ => has("/workspaces") || folder.join("pnpm-workspace.yaml").exists(),
    }
}

/// The folder of the workspace that `package` is in, and of those that need it, also by way of others.
pub fn dependents(root: &Path, package: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
    MANIFESTS.into_iter().find_map(|manifest| {
        let own = Package::of(&package.join(manifest))?;
        let mut above = package.ancestors().take_while(|folder| folder.starts_with(root));
        let top = above.find(|folder| is_workspace(folder, manifest))?;
        let files = ignore::WalkBuilder::new(top)
            .max_depth(Some(DEPTH + 1))
            .filter_entry(|entry| {
                !["node_modules", "testdata"].iter().any(|name| entry.file_name() == *name)
            })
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

/// Each npm package that holds one of these folders, once.
pub fn npm_packages<'a>(
    root: &Path,
    folders: &'a BTreeSet<PathBuf>,
) -> impl Iterator<Item = &'a Path> {
    let package_of = |folder: &'a PathBuf| {
        let mut above = folder.ancestors().take_while(|above| above.starts_with(root));
        above.find(|above| above.join("package.json").exists())
    };
    folders.iter().filter_map(package_of).collect::<BTreeSet<_>>().into_iter()
}

/// Where this npm package's dependents find it, if that is in another checkout. It is so in a
/// worktree that lies inside the main one and has no packages installed.
pub fn found_elsewhere(root: &Path, package: &Path) -> Option<PathBuf> {
    let name = Package::of(&package.join("package.json"))?.name;
    let link = |above: &Path| above.join("node_modules").join(&name).canonicalize().ok();
    let (_, users) = dependents(root, package)?;
    let found = users.iter().filter_map(|user| user.ancestors().find_map(link));
    let is_installed = |place: &Path| place.iter().any(|part| part == "node_modules");
    found.into_iter().find(|place| !place.starts_with(root) && !is_installed(place))
}
