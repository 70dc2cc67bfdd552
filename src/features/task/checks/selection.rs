//! Which packages' checks a task needs, in a project of several.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::find::{conventions, nearest_with_checks, text};
use super::workspace;
use crate::features::task::git::Git;

/// With more packages than this to test beside its own, the workspace's own checks are quicker.
const MOST_DEPENDENTS: usize = 4;
/// The checks of more changed packages than this are not added.
const MOST_CHANGED: usize = 8;

pub struct Selection<'a> {
    root: &'a Path,
    /// Where the commands start.
    start: &'a Path,
    checks: Vec<(PathBuf, String)>,
}

/// What a change calls for, beyond the checks that its task began with.
#[derive(Debug, Default, PartialEq)]
pub struct Further {
    /// They have to run first.
    pub builds: Vec<String>,
    pub tests: Vec<String>,
}

impl<'a> Selection<'a> {
    /// The checks of that package, and of those that build on it.
    pub fn starting_in(root: &'a Path, start: &'a Path) -> Self {
        let mut selection = Self { root, start, checks: Vec::new() };
        selection.add_with_dependents(start);
        selection
    }

    pub fn commands(&self) -> Vec<String> {
        self.checks.iter().map(|(folder, check)| self.in_folder(folder, check)).collect()
    }

    /// `changed` are the folders in which code has changed.
    pub fn further(mut self, changed: &BTreeSet<PathBuf>) -> Further {
        let (root, known) = (self.root, self.checks.len());
        let packages: BTreeSet<_> =
            changed.iter().filter_map(|folder| nearest_with_checks(root, folder)).collect();
        for package in packages.into_iter().take(MOST_CHANGED) {
            self.add_with_dependents(package);
        }
        let mut built: Vec<_> = workspace::npm_packages(root, changed).collect();
        built.retain(|package| is_used_as_built(root, package));
        // A package has more dependents than any of those has.
        built.sort_by_cached_key(|package| {
            std::cmp::Reverse(workspace::dependents(root, package).map(|(_, users)| users.len()))
        });
        Further {
            builds: built.iter().map(|package| self.in_folder(package, "npm run build")).collect(),
            tests: self.commands().split_off(known),
        }
    }

    fn add_with_dependents(&mut self, package: &Path) {
        self.add(package);
        let Some((top, dependents)) = workspace::dependents(self.root, package) else { return };
        let runs_all = || conventions(&top).iter().any(|check| runs_members(&top, check));
        if dependents.contains(&top) || (dependents.len() > MOST_DEPENDENTS && runs_all()) {
            self.add(&top);
        }
        dependents.iter().for_each(|dependent| self.add(dependent));
    }

    fn add(&mut self, folder: &Path) {
        for check in conventions(folder) {
            let includes_it = |(other, its_check): &(PathBuf, String)| match other == folder {
                true => *its_check == check,
                false => {
                    folder.starts_with(other)
                        && runs_members(other, its_check)
                        && check == member_check(its_check)
                }
            };
            if !self.checks.iter().any(includes_it) {
                self.checks.push((folder.into(), check));
            }
        }
    }

    fn in_folder(&self, folder: &Path, check: &str) -> String {
        let shared = self.start.iter().zip(folder).take_while(|(own, other)| own == other).count();
        let up = self.start.iter().skip(shared).map(|_| "..".as_ref());
        let way: PathBuf = up.chain(folder.iter().skip(shared)).collect();
        match &*way.to_string_lossy() {
            "" => check.into(),
            way => format!("cd {} && {check}", shell_words::quote(way)),
        }
    }
}

/// Whether this check of a workspace is known to run the tests of all its members.
fn runs_members(top: &Path, check: &str) -> bool {
    const FOR_EACH: [&str; 7] =
        ["--workspaces", "-ws", "-r", "--recursive", "foreach", "turbo", "lerna"];
    if !["npm", "pnpm", "yarn", "bun"].iter().any(|manager| check.starts_with(manager)) {
        return check == "cargo test --workspace";
    }
    let package: Value = text(&top.join("package.json")).parse().unwrap_or_default();
    let script = package["scripts"]["test"].as_str().unwrap_or_default();
    let has_word = |words: &[&str]| script.split([' ', '=']).any(|word| words.contains(&word));
    // These two take `-r` for a file to load.
    has_word(&FOR_EACH) && !has_word(&["--filter", "-F", "--scope", "--include", "node", "mocha"])
}

/// A member has no lock file of its own, which would name another package manager.
fn member_check(workspace_check: &str) -> &'static str {
    if workspace_check.starts_with("cargo") { "cargo test" } else { "npm test" }
}

/// Whether importing this npm package gives an earlier build's output, which its tests do not renew.
fn is_used_as_built(root: &Path, package: &Path) -> bool {
    fn paths_in(value: &Value) -> Vec<&str> {
        match value {
            Value::Object(table) => table.values().flat_map(paths_in).collect(),
            other => Vec::from_iter(other.as_str()),
        }
    }
    let manifest: Value = text(&package.join("package.json")).parse().unwrap_or_default();
    let scripts = &manifest["scripts"];
    let builds_first = ["pretest", "test"]
        .iter()
        .any(|name| scripts[name].as_str().is_some_and(|script| script.contains("build")));
    let entries = ["main", "module", "exports", "bin"].map(|key| paths_in(&manifest[key])).concat();
    let entries = entries.iter().map(|entry| package.join(entry)).filter(|entry| entry.exists());
    let entries: Vec<PathBuf> =
        entries.filter_map(|entry| Some(entry.strip_prefix(root).ok()?.iter().collect())).collect();
    scripts["build"].is_string()
        && !builds_first
        && !Git::at(root).ignores(root, &entries).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Project(tempfile::TempDir);

    impl Project {
        fn with(files: &[(&str, &str)]) -> Self {
            let project = Self(tempfile::tempdir().unwrap());
            files.iter().for_each(|(path, text)| project.write(path, text));
            project
        }

        fn write(&self, path: &str, text: &str) {
            crate::base::files::write_private(&self.0.path().join(path), text).unwrap()
        }

        fn checks(&self, cwd: &str) -> Vec<String> {
            super::super::find(self.0.path(), &self.0.path().join(cwd), &[]).unwrap().checks
        }

        fn further(&self, start: &str, changed: &str) -> Vec<String> {
            let root = self.0.path();
            let changed = BTreeSet::from([root.join(changed)]);
            Selection::starting_in(root, &root.join(start)).further(&changed).tests
        }
    }

    #[test]
    fn a_changed_npm_package_is_checked_once_with_those_that_build_on_it() {
        let project = Project::with(&[("package.json", r#"{"workspaces": ["*/*"]}"#)]);
        for (folder, needs) in [("lib/a", "x"), ("lib/b", "a"), ("my apps/c", "b"), ("lib/d", "x")]
        {
            let name = folder.rsplit('/').next();
            let package = serde_json::json!({"name": name, "scripts": {"test": "t"}, "devDependencies": {needs: "*"}});
            project.write(&format!("{folder}/package.json"), &package.to_string());
        }
        let users = ["cd ../b && npm test", "cd '../../my apps/c' && npm test"];
        assert_eq!(project.checks("lib/a"), ["npm test", users[0], users[1]]);
        assert_eq!(project.checks("lib/d"), ["npm test"]);
        assert_eq!(project.further("lib/b", "lib/a/src"), ["cd ../a && npm test"]);
        assert_eq!(project.further("lib/d", "lib/b"), users);
        assert!(project.further("lib/a", "lib/b").is_empty());
        for (script, count) in
            [("jest e2e", 1), ("pnpm -r --filter a test", 1), ("pnpm -r test", 0)]
        {
            let top = serde_json::json!({"workspaces": [], "scripts": {"test": script}});
            project.write("package.json", &top.to_string());
            assert_eq!(project.further("", "lib/d").len(), count, "{script}");
        }
    }

    #[test]
    fn cargo_go_and_uv_have_workspaces_too() {
        let project = Project::with(&[
            ("rust/Cargo.toml", "[workspace]"),
            ("rust/core/Cargo.toml", "package.name = 'core'"),
            ("rust/cli/Cargo.toml", "package.name = 'cli'\ndependencies.other.package = 'core'"),
            ("go/go.work", "use (./core ./cli)"),
            ("go/core/go.mod", "module core\r\n"),
            ("go/cli/go.mod", "module cli\r\n"),
            ("uv/pyproject.toml", "[tool.uv.workspace]"),
            ("uv/core/pyproject.toml", "project.name = 'My_Core'\n[tool.pytest]"),
            (
                "uv/cli/pyproject.toml",
                "[project]\nname = 'cli'\ndependencies = ['my-core>=1']\n[tool.pytest]",
            ),
        ]);
        for (folder, check) in
            [("rust", "cargo test"), ("go", "go test ./..."), ("uv", "python3 -m pytest -q")]
        {
            let expected = [check.into(), format!("cd ../cli && {check}")];
            assert_eq!(project.checks(&format!("{folder}/core")), expected);
        }
        assert_eq!(project.checks("uv/cli").len(), 1);
        assert!(project.further("rust", "rust/core/src").is_empty());
    }

    #[test]
    fn python_tests_run_from_the_top_of_their_package() {
        let test = "def test_a(): pass";
        let project = Project::with(&[
            ("tests/test_a.py", test),
            ("app/tests/test_b.py", test),
            ("web/package.json", r#"{"scripts": {"test": "t"}}"#),
        ]);
        let root = project.0.path();
        assert_eq!(nearest_with_checks(root, &root.join("app/tests")), Some(root));
        assert_eq!(project.further("web", "app"), ["cd .. && python3 -m pytest -q"]);
        assert!(project.further("", "tests").is_empty());
    }
}
