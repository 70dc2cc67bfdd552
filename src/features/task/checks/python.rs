//! Finding the command that runs a Python project's tests.

use std::path::{Path, PathBuf};

use crate::base::files;

/// Where a project may name pytest as its runner.
const SETTINGS: [&str; 3] = ["pyproject.toml", "setup.cfg", "tox.ini"];
/// Where tests usually lie, and how unittest finds them there.
const PLACES: [(&str, &str); 3] = [
    (".", "python3 -m unittest"),
    ("tests", "python3 -m unittest discover -s tests"),
    ("test", "python3 -m unittest discover -s test"),
];

pub fn check(folder: &Path) -> Option<&'static str> {
    let has = |name: &str| folder.join(name).exists();
    let names_pytest = has("pytest.ini")
        || has("conftest.py")
        || SETTINGS.iter().any(|name| text(&folder.join(name)).contains("pytest"));
    let has_tests = |(below, _): &(&str, _)| entries(&folder.join(below)).any(|own| is_test(&own));
    let places: Vec<_> = PLACES.into_iter().filter(has_tests).collect();
    match places[..] {
        [] if !names_pytest => None,
        // In a fresh clone, only uv knows the packages.
        _ if !has(".venv") && text(&folder.join("uv.lock")).contains("name = \"pytest\"") => {
            Some("uv run pytest -q")
        }
        [(below, command)] if !names_pytest && unittest_runs_all(folder, below) => {
            // The tests of a package may import each other, which works only from the top.
            Some(if has(&format!("{below}/__init__.py")) && below != "." {
                PLACES[0].1
            } else {
                command
            })
        }
        _ => Some("python3 -m pytest -q"),
    }
}

/// It comes with Python, but passes over some of what pytest would run without a word.
fn unittest_runs_all(folder: &Path, below: &str) -> bool {
    let place = folder.join(below);
    let is_run = |file: &Path| {
        let code = text(file);
        file.parent() == Some(&place)
            && name(file).starts_with("test_")
            && code.contains("unittest")
            && !code.contains("pytest")
            && !code.lines().any(is_for_pytest)
    };
    let files = ignore::Walk::new(folder).flatten().map(ignore::DirEntry::into_path);
    files.filter(|file| is_test(file) || name(file) == "conftest.py").all(|file| is_run(&file))
}

/// A test function, or a test class with no base.
fn is_for_pytest(line: &str) -> bool {
    line.trim_start_matches("async ").starts_with("def test")
        || (line.starts_with("class Test") && !line.contains("TestCase"))
}

fn is_test(file: &Path) -> bool {
    let name = name(file);
    name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
}

fn name(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn text(file: &Path) -> String {
    files::read_settings(file).ok().flatten().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASE: &str =
        "import unittest\r\nclass TestSum(unittest.TestCase):\r\n    def test_a(self): pass\r\n";
    const PYTEST: Option<&str> = Some("python3 -m pytest -q");

    #[test]
    fn unittest_is_chosen_only_where_it_leaves_no_test_out() {
        let mixed = format!("{CASE}def test_b(): pass\n");
        for (files, expected) in [
            (&[("app.py", "")][..], None),
            (&[("test_a.py", CASE)], Some("python3 -m unittest")),
            (&[("tests/test_a.py", CASE)], Some("python3 -m unittest discover -s tests")),
            (&[("tests/test_a.py", CASE), ("tests/__init__.py", "")], Some("python3 -m unittest")),
            (&[("tests/test_a.py", &mixed)], PYTEST),
            (&[("tests/test_a.py", CASE), ("tests/b_test.py", CASE)], PYTEST),
            (&[("tests/test_a.py", CASE), ("tests/deep/test_b.py", CASE)], PYTEST),
            (&[("tests/test_a.py", CASE), ("tests/conftest.py", "")], PYTEST),
            (&[("tests/test_a.py", CASE), ("tox.ini", "[pytest]")], PYTEST),
        ] {
            let folder = tempfile::tempdir().unwrap();
            for (name, content) in files {
                files::write_private(&folder.path().join(name), content).unwrap();
            }
            assert_eq!(check(folder.path()), expected, "{files:?}");
        }
    }
}
