//! Recognising the folders and files that tools make, and that are no part of a project's source.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::text::fits_wildcards;

const CACHES: [&str; 7] = [
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".nyc_output",
    ".parcel-cache",
];
/// These count only where git ignores them.
const OUTPUTS: [&str; 28] = [
    "dist",
    "build",
    "out",
    "target",
    "obj",
    "coverage",
    "htmlcov",
    "tmp",
    "logs",
    ".cache",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".gradle",
    ".tox",
    ".nox",
    ".coverage*",
    ".eslintcache",
    ".DS_Store",
    "*.egg-info",
    "*.log",
    "*.pyc",
    "*.o",
    "*.so",
    "*.class",
    "*.tsbuildinfo",
    "*.tmp",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// A `.git` folder or file.
    Git,
    /// `node_modules`, or a virtual environment.
    Packages,
    /// Cargo's `target`.
    Builds,
    Cache,
    /// Anything else that git ignores, and that is too large to copy.
    Large,
}

pub fn kind_of(path: &Path, is_folder: bool) -> Option<Kind> {
    let name = path.file_name()?.to_str()?;
    Some(match name {
        ".git" => Kind::Git,
        _ if !is_folder => return None,
        _ if CACHES.contains(&name) => Kind::Cache,
        _ if name == "node_modules" || is_virtual_environment(path) => Kind::Packages,
        "target" if path.with_file_name("Cargo.toml").exists() && is_cargos(path) => Kind::Builds,
        _ => return None,
    })
}

pub fn is_virtual_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() && folder.join("bin").is_dir()
}

fn is_cargos(target: &Path) -> bool {
    ["CACHEDIR.TAG", ".rustc_info.json", "debug"].iter().any(|name| target.join(name).exists())
}

/// For a relative path that git ignores: whether a build or a test run would make it.
pub fn is_output(path: &Path) -> bool {
    path.iter()
        .any(|name| OUTPUTS.iter().any(|output| fits_wildcards(output, &name.to_string_lossy())))
}
