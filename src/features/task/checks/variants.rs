//! Parts of a change, on which the checks run again to show what their result rests on.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::silencing::{gains_only, without_new_suppressions};
use super::{Deciders, MANIFESTS, rust};
use crate::base::changes::{Change, Changes, Entry, Objects};

const READ_SIZE: usize = 4 << 20;
const SOURCES: &str =
    "py pyi rs go js jsx mjs cjs ts tsx mts cts vue svelte java kt rb php c h cc cpp hpp cs swift";
const SETTINGS: &str = "toml cfg ini json jsonc yaml yml xml conf";
const TEST_FOLDERS: [&str; 11] = [
    "test",
    "tests",
    "spec",
    "__tests__",
    "__mocks__",
    "__snapshots__",
    "snapshots",
    "testdata",
    "e2e",
    "golden",
    "expected",
];
/// In a manifest these decide a check, beside the keys that bear a program's name.
const DECIDING_KEYS: [&str; 5] = ["scripts", "lints", "profile", "test", "default-members"];
/// Programs whose settings go by another name.
const OTHER_NAMES: [(&str, &str); 4] = [
    ("tsc", "tsconfig"),
    ("vitest", "vite.config"),
    ("cargo", "rust-toolchain"),
    ("pytest", "conftest"),
];
/// Only a test, or what sets one up, calls these.
const TEST_DOUBLES: [&str; 8] = [
    "jest.mock(",
    "jest.doMock(",
    "jest.spyOn(",
    "vi.mock(",
    "vi.doMock(",
    "vi.spyOn(",
    "vi.stubGlobal(",
    "expect.extend(",
];

#[derive(Default)]
pub struct Variants {
    /// The new code, under the tests, scripts and settings as they were.
    pub old_checks: Changes,
    /// The same, but with the test files that have gained a test or lost no line.
    pub old_checks_and_more_tests: Changes,
    /// What `old_checks` puts back, other than new tests. With none, it need not be tried.
    pub put_back: Vec<PathBuf>,
    /// All of those are new files among the tests.
    pub only_adds: bool,
    /// There is a new test, or a new file among them, and not just an edit of one.
    pub adds_tests: bool,
    /// The old code, under the new tests.
    pub new_tests: Changes,
    /// The same, with the packages that those may need.
    pub new_tests_and_packages: Changes,
    /// Tests that were not defined before.
    pub added_tests: BTreeSet<String>,
    /// Files in which a test is newly marked as the only one to run.
    pub with_only: Vec<PathBuf>,
    /// Tests that are defined no more.
    pub removed_tests: BTreeSet<String>,
    /// Tests that are still defined, and no longer do anything.
    pub emptied_tests: BTreeSet<String>,
    /// A new source file holds tests of its own, which cannot be tried without it.
    pub has_tested_module: bool,
}

pub fn is_source(path: &Path) -> bool {
    has_ending(path, SOURCES)
}

fn has_ending(path: &Path, endings: &str) -> bool {
    path.extension()
        .is_some_and(|ending| endings.split(' ').any(|own| ending.eq_ignore_ascii_case(own)))
}

fn defined_tests(path: &Path, text: &str) -> BTreeSet<String> {
    static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?m)^[ \t]*(?:(?:async )?def (test[A-Za-z0-9_]*)\(|func (Test[A-Za-z0-9_]*)\(|(?:t\.)?(?:it|test)\(['"`](.+?)['"`],|#\[(?:[a-z_]+::)?test[^\]]*\][^{]*?fn ([A-Za-z0-9_]+))"#;
        Regex::new(pattern).expect("a test reads it")
    });
    if !is_source(path) || !(text.contains("test") || text.contains("Test") || text.contains("it("))
    {
        return BTreeSet::new();
    }
    DEFINITION
        .captures_iter(text)
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str().into()))
        .collect()
}

/// The names of tests, and of other functions, that end before they have done anything, or never begin.
fn empty_functions(text: &str) -> BTreeSet<String> {
    static EMPTY: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = concat!(
            r"(?m)def ([A-Za-z0-9_]+)\([^()]*\)[^:\n]*:[ \t\r\n]*(?:pass|return|\.\.\.)[ \t\r]*$",
            r#"|(?:(?:func|fn) ([A-Za-z0-9_]+)|(?:it|test)\(['"`]([^\n]+?)['"`],[ a-z]*)\([^()]*\)[ =>]*\{[ \t\r\n]*(?:return[ \t\r]*[;\n}]|\})"#,
            r#"|(?:it|test)\(['"`]([^\n]+?)['"`], *\{[^{}]*(?:skip|todo): *(?:true|['"`])"#,
        );
        Regex::new(pattern).expect("a test reads it")
    });
    let name =
        |found: regex::Captures<'_>| Some(found.iter().skip(1).flatten().next()?.as_str().into());
    EMPTY.captures_iter(text).filter_map(name).collect()
}

/// By where it is, since data and helpers define no test.
fn is_among_tests(path: &Path) -> bool {
    let path = path.to_string_lossy().to_lowercase();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    folders.split('/').any(|folder| TEST_FOLDERS.contains(&folder))
        || stem.starts_with("test_")
        || (!is_source(Path::new(name))
            && name
                .split(['.', '_', '-'])
                .any(|part| ["expected", "golden", "snap"].contains(&part)))
        || ["test", "tests"].contains(&stem)
        || ["_test", "_tests", ".test", "-test", ".spec", "_spec"]
            .iter()
            .any(|ending| stem.ends_with(ending))
}

/// The new manifest with what decides the checks as it was. `None` if that is the same, or unreadable.
fn with_old_decisions(
    path: &Path,
    old: &str,
    new: &str,
    programs: &BTreeSet<String>,
) -> Option<String> {
    fn put_back(new: &mut Value, old: &Value, decides: &dyn Fn(&str) -> bool) {
        let Some(table) = new.as_object_mut() else { return };
        let keys: BTreeSet<_> = table
            .keys()
            .chain(old.as_object().into_iter().flat_map(|own| own.keys()))
            .cloned()
            .collect();
        for key in keys {
            match old.get(&key) {
                Some(value) if decides(&key) => drop(table.insert(key, value.clone())),
                None if decides(&key) => drop(table.remove(&key)),
                _ if ["tool", "workspace"].contains(&&*key) => put_back(
                    table.entry(&key).or_insert(serde_json::json!({})),
                    &old[&key],
                    decides,
                ),
                _ => {}
            }
        }
    }
    let is_json = has_ending(path, "json");
    let parse = |text: &str| {
        let text = text.trim_start_matches('\u{feff}');
        if is_json { text.parse().ok() } else { toml::from_str::<Value>(text).ok() }
    };
    let (old, mut same) = (parse(old).unwrap_or_default(), parse(new)?);
    let mut changed = same.clone();
    put_back(&mut changed, &old, &|key| {
        DECIDING_KEYS.contains(&key) || programs.iter().any(|program| key.starts_with(program))
    });
    put_back(&mut same, &old, &|_| false);
    (changed != same)
        .then(|| if is_json { Some(changed.to_string()) } else { toml::to_string(&changed).ok() })?
}

fn is_setting(path: &Path, texts: [&str; 2], programs: &BTreeSet<String>) -> bool {
    let (whole, name) = (
        path.to_string_lossy().to_lowercase(),
        path.file_name().unwrap_or_default().to_string_lossy().to_lowercase(),
    );
    let others =
        OTHER_NAMES.iter().filter(|(own, _)| programs.contains(*own)).map(|(_, other)| *other);
    let is_data = has_ending(path, SETTINGS)
        || (name.starts_with('.') && name != ".gitignore" && !name.starts_with(".env"));
    let is_its_own = |program: &str| {
        let is_named = name.trim_start_matches('.').starts_with(program)
            && (is_data
                || name.contains("conf")
                || name.contains("setup")
                || path.extension().is_none());
        is_named
            || name == format!("{program}.py")
            || whole.contains(&format!(".{program}/"))
            || whole == format!("{program}/__main__.py")
    };
    let is_mentioned = |program: &String| {
        is_data && !whole.starts_with(".git") && texts.iter().any(|text| text.contains(program))
    };
    let letters = name.split('.').next().unwrap_or_default().replace(['-', '_'], "");
    let sets_tests_up = ["setuptest", "setuptests", "testsetup", "testssetup"].contains(&&*letters)
        || (has_ending(path, "js jsx mjs cjs ts tsx mts cts")
            && TEST_DOUBLES.iter().any(|call| texts[1].contains(call)));
    // Python runs these before anything else.
    ["sitecustomize.py", "conftest.py", crate::catalog::project::FILE].contains(&&*name)
        || sets_tests_up
        || (!name.contains("lock")
            && (programs.iter().map(String::as_str).chain(others).any(is_its_own)
                || programs.iter().any(is_mentioned)))
}

/// For a script that may be the program under test: whether it belongs to the checks, or has been silenced.
fn is_silenced_or_helper(path: &Path, old: &str, new: &str) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let is_helper = ["test", "check", "assert", "verify", "lint", "ci/", "ci.", "scripts/"]
        .iter()
        .any(|own| name.contains(own));
    let mut added = new
        .lines()
        .map(str::trim)
        .filter(|line| {
            !old.lines().any(|own| own.trim() == *line)
                && !line.starts_with('#')
                && !line.is_empty()
        })
        .peekable();
    let silences = |line: &str| {
        ["exit 0", "exit(0)", "return 0", "|| true", "|| :", "set +e"]
            .iter()
            .any(|own| line.contains(own))
            || ["true", ":"].contains(&line)
    };
    is_helper || added.peek().is_none() || added.any(silences)
}

/// The new folders that have a manifest, other than among tests or in a tool's hidden folder.
fn new_packages(changes: &Changes) -> Vec<&Path> {
    let manifests = changes.files().map(|(path, _)| path).filter(|path| {
        MANIFESTS.iter().any(|name| path.ends_with(name))
            && !is_among_tests(path)
            && !path.as_os_str().as_encoded_bytes().starts_with(b".")
    });
    let is_new = |folder: &&Path| changes.get(folder).is_some_and(|change| change.before.is_none());
    manifests.filter_map(Path::parent).filter(is_new).collect()
}

impl Variants {
    pub fn leaves_tests_alone(&self) -> bool {
        self.put_back.is_empty()
            && self.new_tests.is_empty()
            && self.removed_tests.is_empty()
            && !self.has_tested_module
    }

    /// `has_failing_linter` says that a check failed before the change, though no test did.
    pub fn of(
        changes: &Changes,
        objects: &Objects,
        deciders: &Deciders,
        has_failing_linter: bool,
    ) -> io::Result<Self> {
        let mut all = Self { old_checks: changes.clone(), only_adds: true, ..Self::default() };
        let (mut defined, mut were_defined) = (BTreeSet::new(), BTreeSet::new());
        let (mut extended, mut packages) = (Vec::new(), Changes::default());
        let new_packages = new_packages(changes);
        for (path, change) in changes.files() {
            // Nothing in a new package was there to be weakened.
            let stays = new_packages.iter().any(|package| path.starts_with(package));
            let Change { before, after } = change.clone();
            let [old, new] =
                [&before, &after].map(|entry| objects.text_of(entry.as_ref(), READ_SIZE));
            let holding = |text: String| match (&after, &before) {
                (Some(Entry::File { mode, .. }), _) | (_, Some(Entry::File { mode, .. })) => {
                    objects
                        .add(text.as_bytes())
                        .map(|content| Some(Entry::File { content, mode: *mode }))
                }
                _ => Ok(before.clone()),
            };
            let (old_tests, new_tests) = (defined_tests(path, &old), defined_tests(path, &new));
            let (is_rust, name) =
                (has_ending(path, "rs"), path.file_name().unwrap_or_default().to_string_lossy());
            let is_test = is_among_tests(path)
                || (!is_rust
                    && !old_tests.is_empty()
                    && ["unittest", "pytest", "node:test", "vitest"]
                        .iter()
                        .any(|own| old.contains(own)));
            let with_old_examples =
                super::examples::as_they_were(path, &old, &new).filter(|_| !is_test);
            if (is_test || is_rust) && with_old_examples.is_none() {
                let lines: BTreeSet<_> = new.lines().collect();
                let keeps_all = is_test && old.lines().all(|line| lines.contains(line));
                extended.extend(
                    (keeps_all || !new_tests.is_subset(&old_tests)).then_some((path, change)),
                );
            }
            let mut as_it_was = with_old_examples.clone().map(holding).transpose()?;
            if is_test {
                all.new_tests.set(path, before.clone(), after.clone());
                // Rust does not compile without a module that is declared.
                let is_module = is_rust && before.is_none() && path.iter().any(|own| own == "src");
                all.old_checks.set(
                    path,
                    before.clone(),
                    if is_module || stays { after.clone() } else { before.clone() },
                );
                let is_put_back = !stays && (before.is_some() || new_tests.is_empty());
                all.put_back.extend(is_put_back.then(|| path.into()));
                all.only_adds &= before.is_none();
                all.with_only.extend(gains_only(&old, &new).then(|| path.into()));
                all.adds_tests |= before.is_none() || !new_tests.is_subset(&old_tests);
            } else if MANIFESTS.contains(&&*name)
                && has_ending(path, "toml json")
                && after.is_some()
            {
                packages.set(path, before.clone(), after.clone());
                as_it_was = with_old_decisions(path, &old, &new, &deciders.programs)
                    .map(holding)
                    .transpose()?;
            } else if deciders.scripts.contains(path)
                || (deciders.inner_scripts.contains(path)
                    && is_silenced_or_helper(path, &old, &new))
                || is_setting(path, [&old, &new], &deciders.programs)
            {
                as_it_was = Some(before.clone());
            } else if is_rust
                && let [old, new] = [&old, &new].map(|text| rust::split(text))
                && old.tests != new.tests
            {
                all.has_tested_module |= before.is_none();
                all.adds_tests |= !new_tests.is_subset(&old_tests);
                if before.is_some() && after.is_some() {
                    all.new_tests.set(path, before.clone(), holding(old.code + &new.tests)?);
                    let new_code =
                        with_old_examples.as_ref().map_or(new.code, |text| rust::split(text).code);
                    as_it_was = (!old.tests.is_empty() || with_old_examples.is_some())
                        .then(|| holding(new_code + &old.tests))
                        .transpose()?;
                }
            } else if name.contains("lock") || name == "go.mod" || name == "go.sum" {
                packages.set(path, before.clone(), after.clone());
            } else if has_failing_linter && is_source(path) {
                let new = with_old_examples.as_ref().unwrap_or(&new);
                as_it_was =
                    without_new_suppressions(&old, new).map(holding).transpose()?.or(as_it_was);
            }
            if let Some(entry) = as_it_was.filter(|_| !stays) {
                all.old_checks.set(path, before.clone(), entry);
                all.put_back.push(path.into());
                all.only_adds = false;
            }
            if !old_tests.is_empty() {
                let emptied = &empty_functions(&new) - &empty_functions(&old);
                all.emptied_tests.extend(&emptied & &old_tests);
            }
            were_defined.extend(old_tests.iter().cloned());
            all.added_tests.extend(new_tests.iter().filter(|_| is_test || is_rust).cloned());
            all.removed_tests.extend(old_tests.into_iter().filter(|_| is_test || is_rust));
            defined.extend(new_tests);
        }
        all.removed_tests.retain(|name| !defined.contains(name));
        all.added_tests.retain(|name| !were_defined.contains(name));
        all.old_checks_and_more_tests = all.old_checks.clone();
        for (path, change) in extended {
            all.old_checks_and_more_tests.set(path, change.before.clone(), change.after.clone());
        }
        all.new_tests_and_packages = all.new_tests.followed_by(&packages);
        Ok(all)
    }
}
