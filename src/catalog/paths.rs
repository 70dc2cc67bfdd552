//! The paths in a manifest, which may start with `~`, `$NAME` or `${NAME:-DEFAULT}`, and may hold wildcards.

use std::path::{Path, PathBuf};

use crate::base::files;
use crate::process::Launch;

/// The start that stands for a folder, and the rest. `None` when a variable is not set and has no default.
fn split<'a>(path: &'a str, launch: &Launch) -> Option<(PathBuf, &'a str)> {
    let (start, rest) = if let Some(inner) = path.strip_prefix("${") {
        let (inner, rest) = inner.split_once('}')?;
        let (name, default) =
            inner.split_once(":-").map_or((inner, None), |(name, own)| (name, Some(own)));
        let given = launch.variable(name).map(|value| files::expand_home(&value));
        (given.or_else(|| expand(default?, launch))?, rest)
    } else {
        let (start, rest) = path.split_once('/').unwrap_or((path, ""));
        let start = match start {
            "" => "/".into(),
            "~" => launch.variable("HOME").map(PathBuf::from).or_else(std::env::home_dir)?,
            _ => launch.variable(start.strip_prefix('$')?)?.into(),
        };
        (start, rest)
    };
    start.is_absolute().then_some((start, rest.trim_matches('/')))
}

/// By the variables that the launched program will see.
pub fn expand(path: &str, launch: &Launch) -> Option<PathBuf> {
    split(path, launch).map(|(start, rest)| start.join(rest).components().collect())
}

/// Those that exist.
pub fn matching(pattern: &str, launch: &Launch) -> Vec<PathBuf> {
    split(pattern, launch).map(|(start, rest)| files::matching(&start, rest)).unwrap_or_default()
}

/// The files that match one of the patterns, and are not links to anything outside the folder's project.
pub fn inside(folder: &Path, patterns: &[String]) -> Vec<PathBuf> {
    let found: Vec<_> =
        patterns.iter().flat_map(|pattern| files::matching(folder, pattern)).collect();
    let top = crate::base::repository::root(folder);
    let stays = |path: &PathBuf| {
        path.canonicalize().is_ok_and(|real| real.starts_with(&top) && real.is_file())
    };
    found.into_iter().filter(stays).collect()
}
