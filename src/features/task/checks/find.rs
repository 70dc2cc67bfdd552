//! Finding a project's checks.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::python;
use crate::base::error::Result;
use crate::catalog::project::Project;

/// With the folder that they run in.
pub fn find(root: &Path, cwd: &Path, given: &[String]) -> Result<(PathBuf, Vec<String>)> {
    let project = Project::load(cwd)?;
    let folder = project
        .file
        .as_ref()
        .and_then(|file| file.parent())
        .filter(|folder| folder.starts_with(root));
    Ok(match folder {
        _ if !given.is_empty() => (cwd.into(), given.into()),
        Some(folder) if !project.checks.is_empty() => (folder.into(), project.checks.clone()),
        _ => {
            let mut found = cwd
                .ancestors()
                .take_while(|folder| folder.starts_with(root))
                .map(|folder| (folder.into(), conventions(folder)));
            found.find(|(_, checks)| !checks.is_empty()).unwrap_or((cwd.into(), Vec::new()))
        }
    })
}

/// Empty for a file that cannot be read, which then suggests no check.
pub fn text(file: &Path) -> String {
    crate::base::files::read_settings(file).ok().flatten().unwrap_or_default()
}

fn conventions(folder: &Path) -> Vec<String> {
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
