//! Finding a project's checks.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::selection::Selection;
use super::{MANIFESTS, python};
use crate::base::error::Result;
use crate::catalog::project::Project;

pub struct Found {
    /// Where they run.
    pub folder: PathBuf,
    pub checks: Vec<String>,
    /// Neither the user nor the project has named them.
    pub by_convention: bool,
}

pub fn find(root: &Path, cwd: &Path, given: &[String]) -> Result<Found> {
    let project = Project::load(cwd)?;
    let folder = project
        .file
        .as_ref()
        .and_then(|file| file.parent())
        .filter(|folder| folder.starts_with(root));
    let named = |folder: &Path, checks: &[String]| Found {
        folder: folder.into(),
        checks: checks.into(),
        by_convention: false,
    };
    Ok(match folder {
        _ if !given.is_empty() => named(cwd, given),
        Some(folder) if !project.checks.is_empty() => named(folder, &project.checks),
        _ => {
            let folder = nearest_with_checks(root, cwd).unwrap_or(cwd);
            let checks = Selection::starting_in(root, folder).commands();
            Found { folder: folder.into(), checks, by_convention: true }
        }
    })
}

/// Python tests that lie in a plain subfolder run from the top of their package, with its others.
pub fn nearest_with_checks<'a>(root: &Path, folder: &'a Path) -> Option<&'a Path> {
    let above = |folder: &'a Path| folder.ancestors().take_while(|above| above.starts_with(root));
    let nearest = above(folder).find(|folder| !conventions(folder).is_empty())?;
    let is_package = |folder: &&Path| {
        let names = MANIFESTS.iter().chain(&["pytest.ini", "setup.cfg", "requirements.txt"]);
        *folder == root || names.into_iter().any(|name| folder.join(name).exists())
    };
    let package = above(nearest).find(is_package).filter(|package| {
        *package != nearest && [nearest, package].iter().all(|own| python::check(own).is_some())
    });
    Some(package.unwrap_or(nearest))
}

/// Empty for a file that cannot be read, which then suggests no check.
pub fn text(file: &Path) -> String {
    crate::base::files::read_settings(file).ok().flatten().unwrap_or_default()
}

pub fn conventions(folder: &Path) -> Vec<String> {
    let has = |name: &str| folder.join(name).exists();
    let text = |name: &str| text(&folder.join(name));
    let package: Value = text("package.json").parse().unwrap_or_default();
    let has_script = package["scripts"]["test"]
        .as_str()
        .is_some_and(|script| !script.contains("no test specified"));
    let managers = [
        ("pnpm-lock.yaml", "pnpm test"),
        ("yarn.lock", "yarn test"),
        ("bun.lock", "bun run test"),
        ("bun.lockb", "bun run test"),
    ];
    let found = [
        has("Cargo.toml").then_some(if text("Cargo.toml").contains("[workspace]") {
            "cargo test --workspace"
        } else {
            "cargo test"
        }),
        has_script.then(|| {
            managers.iter().find(|(lock, _)| has(lock)).map_or("npm test", |(_, command)| command)
        }),
        python::check(folder),
        has("go.mod").then_some("go test ./..."),
    ];
    let mut found: Vec<String> = found.into_iter().flatten().map(String::from).collect();
    for (file, tool) in
        [("Makefile", "make"), ("makefile", "make"), ("justfile", "just"), ("Justfile", "just")]
    {
        let has_target = |target: &&str| {
            text(file).lines().any(|row| {
                row.split([':', ' ']).next() == Some(target)
                    && row.contains(':')
                    && !row.contains(":=")
            })
        };
        let target = ["test", "check"].into_iter().find(has_target).filter(|_| found.is_empty());
        found.extend(target.map(|target| format!("{tool} {target}")));
    }
    found
}
