//! `tower trust`: the user's consent to a project's agent settings, as they were when it was given.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::project_settings;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::base::permissions::{Permissions, Policy};
use crate::catalog::Registry;

/// Agents fill these by themselves, inside their folder of settings.
const GENERATED: [&str; 2] = ["node_modules", "worktrees"];
const FILE_LIMIT: usize = 10_000;
const SIZE_LIMIT: usize = 64 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    project: String,
    /// The digest of each file or folder of settings. Paths inside the repository are relative to
    /// it, so that they hold in its worktrees too.
    settings: BTreeMap<PathBuf, String>,
}

fn record_file(home: &Home, folder: &Path) -> PathBuf {
    home.trusted().join(format!(
        "{}.json",
        files::name_for(Path::new(&crate::base::repository::scope(folder)))
    ))
}

fn load(home: &Home, folder: &Path) -> Option<Record> {
    serde_json::from_slice(&std::fs::read(record_file(home, folder)).ok()?).ok()
}

/// Of names, contents and what links lead to. `None` for one that is too large or unreadable.
fn digest(path: &Path) -> Option<String> {
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| {
        entry.depth() != 1 || !GENERATED.iter().any(|name| entry.file_name() == *name)
    });
    let (mut digest, mut room) = (Sha256::new(), SIZE_LIMIT);
    for (number, entry) in walk.build().flatten().enumerate() {
        if number > FILE_LIMIT {
            return None;
        } else if entry.file_type().is_some_and(|kind| kind.is_file()) {
            let content =
                files::read_bounded(std::fs::File::open(entry.path()).ok()?, room).ok()?;
            room -= content.len();
            digest.update(Sha256::digest(
                entry.path().strip_prefix(path).ok()?.as_os_str().as_encoded_bytes(),
            ));
            digest.update(Sha256::digest(content));
        }
    }
    Some(files::hex(&digest.finalize()))
}

pub(super) fn covers(
    home: &Home,
    cwd: &Path,
    permissions: &Permissions,
    found: &[PathBuf],
) -> bool {
    let Some(record) = load(home, permissions.checkout().unwrap_or(cwd)) else { return false };
    let root = crate::base::repository::root(cwd);
    found.iter().all(|path| {
        let known = record.settings.get(path.strip_prefix(&root).unwrap_or(path));
        known.is_some_and(|known| {
            digest(&permissions.outside_the_sandbox(path)).as_ref() == Some(known)
        })
    })
}

/// Returns what is now trusted for work in that folder.
pub fn grant(home: &Home, registry: &Registry, folder: &Path) -> Result<Vec<PathBuf>> {
    let found = project_settings::find(
        folder,
        registry.all().flat_map(|agent| &agent.manifest.project.settings),
        &Permissions::new(folder.into(), Policy::Reads),
    );
    let mut record = Record {
        project: crate::base::repository::scope(folder),
        ..load(home, folder).unwrap_or_default()
    };
    let (root, mut names) = (crate::base::repository::root(folder), Vec::new());
    for path in &found {
        let digest = digest(path).ok_or_else(|| {
            let message = format!(
                "{} cannot be read, or has over {FILE_LIMIT} files or {} MiB",
                path.display(),
                SIZE_LIMIT >> 20
            );
            Error::new(Kind::Config, message, "put that right, or pass --trust with each prompt")
        })?;
        names.push(path.strip_prefix(&root).unwrap_or(path).to_owned());
        record.settings.extend(names.last().cloned().zip(Some(digest)));
    }
    if !names.is_empty() {
        files::write_private(&record_file(home, folder), &serde_json::json!(record).to_string())?;
    }
    Ok(names)
}

/// Says whether anything was trusted.
pub fn revoke(home: &Home, folder: &Path) -> Result<bool> {
    let file = record_file(home, folder);
    match std::fs::remove_file(&file) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true).map_err(|cause| Error::file("remove", &file, cause)),
    }
}
