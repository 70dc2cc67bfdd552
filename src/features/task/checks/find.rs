//! Finding a project's checks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{python, workspace};
use crate::base::error::Result;
use crate::catalog::project::Project;

/// With more packages than this to test beside its own, the workspace's own checks are quicker.
const MOST_DEPENDENTS: usize = 4;
/// The checks of more changed packages than this are not added.
const MOST_OTHERS: usize = 8;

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
            let others = dependents(root, folder);
            let others = others.iter().flat_map(|other| seen_from(folder, other));
            let checks = conventions(folder).into_iter().chain(others).collect();
            Found { folder: folder.into(), checks, by_convention: true }
        }
    })
}

/// The further checks that changes in these folders call for, where those of `own` were found by convention.
pub fn for_other_packages(root: &Path, own: &Path, changed: &BTreeSet<PathBuf>) -> Vec<String> {
    let elsewhere = changed.iter().filter(|folder| !folder.starts_with(own));
    let packages: BTreeSet<_> =
        elsewhere.filter_map(|folder| nearest_with_checks(root, folder)).collect();
    if packages.is_empty() {
        return Vec::new();
    }
    let (mut covered, mut checks) = (dependents(root, own), Vec::new());
    covered.push(own.into());
    for package in packages.into_iter().take(MOST_OTHERS) {
        for folder in [package.into()].into_iter().chain(dependents(root, package)) {
            if !covered.iter().any(|above| folder.starts_with(above)) {
                checks.extend(seen_from(own, &folder));
                covered.push(folder);
            }
        }
    }
    checks
}

fn nearest_with_checks<'a>(root: &Path, folder: &'a Path) -> Option<&'a Path> {
    let mut folders = folder.ancestors().take_while(|folder| folder.starts_with(root));
    folders.find(|folder| !conventions(folder).is_empty())
}

/// The folders whose checks test the packages that build on this one.
fn dependents(root: &Path, package: &Path) -> Vec<PathBuf> {
    let Some((top, folders)) = workspace::dependents(root, package) else { return Vec::new() };
    let needs_all = folders.len() > MOST_DEPENDENTS || folders.contains(&top);
    if needs_all && !conventions(&top).is_empty() { vec![top] } else { folders }
}

/// The checks of `folder`, as commands that start in `start`.
fn seen_from(start: &Path, folder: &Path) -> Vec<String> {
    let shared = start.iter().zip(folder).take_while(|(own, other)| own == other).count();
    let up = start.iter().skip(shared).map(|_| "..".as_ref());
    let way: PathBuf = up.chain(folder.iter().skip(shared)).collect();
    let way = shell_words::quote(&way.to_string_lossy()).into_owned();
    conventions(folder).into_iter().map(|check| format!("cd {way} && {check}")).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_packages_that_build_on_a_member_of_a_workspace_are_checked_with_it() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path();
        let write = |path: &str, text: &str| {
            crate::base::files::write_private(&root.join(path), text).unwrap()
        };
        write("package.json", r#"{"workspaces": ["*/*"]}"#);
        for (folder, needs) in [("lib/a", "x"), ("lib/b", "a"), ("my apps/c", "b"), ("lib/d", "x")]
        {
            let name = folder.rsplit('/').next();
            let package = serde_json::json!({"name": name, "scripts": {"test": "t"}, "devDependencies": {needs: "*"}});
            write(&format!("{folder}/package.json"), &package.to_string());
        }
        write("rust/Cargo.toml", "[workspace]");
        write("rust/core/Cargo.toml", "package.name = 'core'");
        write("rust/cli/Cargo.toml", "package.name = 'cli'\ndependencies.other.package = 'core'");
        let checks = |folder: &str| find(root, &root.join(folder), &[]).unwrap().checks;
        assert_eq!(
            checks("lib/a"),
            ["npm test", "cd ../b && npm test", "cd '../../my apps/c' && npm test"]
        );
        assert_eq!(checks("lib/d"), ["npm test"]);
        assert_eq!(checks("rust/core"), ["cargo test", "cd ../cli && cargo test"]);

        let more = |own: &str, changed: &str| {
            for_other_packages(root, &root.join(own), &BTreeSet::from([root.join(changed)]))
        };
        assert_eq!(more("lib/b", "lib/a/src"), ["cd ../a && npm test"]);
        assert_eq!(
            more("lib/d", "lib/b"),
            ["cd ../b && npm test", "cd '../../my apps/c' && npm test"]
        );
        assert_eq!([more("lib/a", "lib/b"), more("lib/a", "lib/a/src")], [[""; 0]; 2]);
    }
}
