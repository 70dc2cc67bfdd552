//! Finding a project's checks.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{python, workspace};
use crate::base::error::Result;
use crate::catalog::project::Project;

/// With more packages than this to test beside its own, the workspace's own checks are quicker.
const MOST_DEPENDENTS: usize = 4;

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
            let nearest = found.find(|(_, checks)| !checks.is_empty());
            nearest.map_or((cwd.into(), Vec::new()), |(folder, mut checks): (PathBuf, _)| {
                checks.extend(of_dependents(root, &folder));
                (folder, checks)
            })
        }
    })
}

/// The checks of the packages that build on this one, to be run from its folder.
fn of_dependents(root: &Path, package: &Path) -> Vec<String> {
    let Some((top, mut folders)) = workspace::dependents(root, package) else { return Vec::new() };
    if (folders.len() > MOST_DEPENDENTS || folders.contains(&top)) && !conventions(&top).is_empty()
    {
        folders = vec![top];
    }
    let checks_in = |folder: &PathBuf| {
        let shared = package.iter().zip(folder).take_while(|(own, other)| own == other).count();
        let up = package.iter().skip(shared).map(|_| "..".as_ref());
        let way: PathBuf = up.chain(folder.iter().skip(shared)).collect();
        let way = shell_words::quote(&way.to_string_lossy()).into_owned();
        conventions(folder).into_iter().map(move |check| format!("cd {way} && {check}"))
    };
    folders.iter().flat_map(checks_in).collect()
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
        let checks = |folder: &str| find(root, &root.join(folder), &[]).unwrap().1;
        assert_eq!(
            checks("lib/a"),
            ["npm test", "cd ../b && npm test", "cd '../../my apps/c' && npm test"]
        );
        assert_eq!(checks("lib/d"), ["npm test"]);
        assert_eq!(checks("rust/core"), ["cargo test", "cd ../cli && cargo test"]);
    }
}
