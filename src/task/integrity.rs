//! Whether checks that pass would also pass as they were before the agent touched them.

use std::path::Path;

use memchr::memmem;

use super::git::{Change, Git};
use super::record::Task;
use crate::error::{Error, Result};

/// They say what a check does, so even a new one counts.
const CHECK_FILES: &str = ".tower.toml makefile gnumakefile justfile conftest.py pytest.ini pytest.py sitecustomize.py tox.ini noxfile.py .npmrc";
const CHECK_SETTINGS: [&str; 5] =
    ["jest.config.", "vitest.config.", ".mocharc", "playwright.config.", "rust-toolchain"];
/// In a file that is about more than the checks, a row with one of these is about them.
const CHECK_WORDS: [&str; 8] =
    ["test", "harness", "members", "addopts", "ignore", "jest", "mocha", "exclude"];

fn is_test(path: &str) -> bool {
    let path = path.to_lowercase();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    folders.split('/').any(|folder| {
        ["test", "tests", "spec", "__tests__", "__snapshots__", "snapshots", "testdata", "e2e"]
            .contains(&folder)
    }) || stem.starts_with("test_")
        || ["test", "tests"].contains(&stem)
        || ["_test", "_tests", ".test", "-test", ".spec", "_spec"]
            .iter()
            .any(|ending| stem.ends_with(ending))
}

/// Where the tests inside a Rust source file begin.
fn inline_tests(path: &str, source: &[u8]) -> Option<usize> {
    let marks =
        ["#[cfg(test)]\nmod tests {", "#[cfg(test)]\r\nmod tests {", "#[cfg(test)]\nmod test {"]
            .iter();
    let module = marks.filter_map(|mark| memmem::find(source, mark.as_bytes())).min();
    module
        .or_else(|| {
            memmem::find(source, b"#[test]")
                .map(|at| memmem::rfind(&source[..at], b"#[cfg(test)]").unwrap_or(at))
        })
        .filter(|_| path.ends_with(".rs"))
}

pub fn adds_a_test(git: &Git, task: &Task, tree: &str, changes: &[Change]) -> bool {
    let count = |tree: &str, path: &str| memmem::find_iter(&git.file(tree, path), b"test]").count();
    let adds = |change: &Change| {
        is_test(&change.path)
            || (change.path.ends_with(".rs")
                && count(tree, &change.path) > count(&task.base, &change.path))
    };
    changes.iter().filter(|change| change.status != 'D').any(adds)
}

/// Each test or check file that was touched, with its content as it was; `None` if it was not there.
pub fn originals(
    git: &Git,
    task: &Task,
    tree: &str,
    changes: &[Change],
) -> Vec<(String, Option<Vec<u8>>)> {
    let in_commands: Vec<_> = task
        .options
        .checks
        .iter()
        .flat_map(|check| shell_words::split(check).unwrap_or_default())
        .collect();
    let original = |Change { status, path }: &Change| {
        let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
        let is_setting = CHECK_FILES.split(' ').any(|own| own == name)
            || CHECK_SETTINGS.iter().any(|start| name.starts_with(start))
            || path.contains(".cargo/config");
        if *status == 'A' {
            return is_setting.then_some(None);
        }
        // A script that a check runs; not a file that it only looks at, as in `grep done notes.txt`.
        let runs_it = |pair: &[String]| {
            ["sh", "bash", "python", "python3", "node", "ruby", "&&"]
                .contains(&&*pair[0])
                .then(|| pair[1].clone())
        };
        let scripts = in_commands
            .windows(2)
            .filter_map(runs_it)
            .chain(in_commands.iter().filter(|word| word.starts_with("./")).cloned());
        let is_script = scripts.chain(in_commands.first().cloned()).any(|word| {
            task.check_folder
                .join(word)
                .components()
                .filter(|part| part.as_os_str() != ".")
                .eq(Path::new(path).components())
        });
        let is_shared =
            ["package.json", "cargo.toml", "pyproject.toml", "setup.cfg"].contains(&&*name);
        if !(is_test(path) || is_setting || is_script || is_shared || path.ends_with(".rs")) {
            return None;
        }
        let (old, new) = (git.file(&task.base, path), git.file(tree, path));
        if is_test(path) || is_setting || is_script {
            return Some(Some(old));
        } else if is_shared {
            let about_checks = |text: &[u8]| {
                let text = String::from_utf8_lossy(text);
                text.lines()
                    .filter(|row| CHECK_WORDS.iter().any(|word| row.contains(word)))
                    .map(|row| row.trim_end_matches(',').to_owned())
                    .collect::<Vec<_>>()
            };
            return (about_checks(&old) != about_checks(&new)).then_some(Some(old));
        }
        let (tests, (code, new_tests)) = (
            &old[inline_tests(path, &old)?..],
            new.split_at(inline_tests(path, &new).unwrap_or(new.len())),
        );
        (tests != new_tests).then(|| Some([code, tests].concat()))
    };
    changes.iter().filter_map(|change| Some((change.path.clone(), original(change)?))).collect()
}

/// The tree with those files put in. It is made in an index of its own, so no link is followed.
pub fn with_originals(
    git: &Git,
    task: &Task,
    tree: &str,
    originals: &[(String, Option<Vec<u8>>)],
) -> Result<String> {
    let folder =
        tempfile::tempdir().map_err(|cause| Error::file("use", &std::env::temp_dir(), cause))?;
    let git = git.with("GIT_INDEX_FILE", &folder.path().join("index"));
    git.run(&["read-tree", tree])?;
    for (path, content) in originals {
        let Some(content) = content else {
            git.run(&["update-index", "--force-remove", "--", path])?;
            continue;
        };
        let blob = String::from_utf8_lossy(&git.bytes(&["hash-object", "-w", "--stdin"], content)?)
            .trim()
            .to_owned();
        let entry = git.run(&["ls-tree", &task.base, "--", path])?;
        git.run(&[
            "update-index",
            "--add",
            "--replace",
            "--cacheinfo",
            entry.split(' ').next().unwrap_or_default(),
            &blob,
            path,
        ])?;
    }
    git.run(&["write-tree"])
}
