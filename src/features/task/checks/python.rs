//! Finding the command that runs a Python project's tests.

use std::path::{Path, PathBuf};

use super::find::text;

/// Where a project may name pytest as its runner.
const SETTINGS: [&str; 3] = ["pyproject.toml", "setup.cfg", "tox.ini"];
/// Where tests usually lie, and the command with which unittest starts to look there.
const PLACES: [(&str, &str); 3] = [
    ("", "python3 -m unittest"),
    ("tests", "python3 -m unittest discover -s tests"),
    ("test", "python3 -m unittest discover -s test"),
];

pub fn check(folder: &Path) -> Option<&'static str> {
    let has = |name: &str| folder.join(name).exists();
    let names_pytest = has("pytest.ini")
        || has("conftest.py")
        || SETTINGS.iter().any(|name| text(&folder.join(name)).contains("pytest"));
    let has_tests = |folder: &Path| {
        PLACES.iter().any(|(below, _)| entries(&folder.join(below)).any(|file| is_test(&file)))
    };
    let is_usual = names_pytest || has_tests(folder);
    let lies_elsewhere = || {
        text(&folder.join("tests.py")).contains("TestCase")
            || entries(folder).any(|below| is_package(&below) && has_tests(&below))
    };
    // In a fresh clone, only uv knows the packages.
    let needs_uv = !has(".venv") && text(&folder.join("uv.lock")).contains("name = \"pytest\"");
    let pytest = if needs_uv { "uv run pytest -q" } else { "python3 -m pytest -q" };
    if names_pytest || (is_usual && (needs_uv || has(".venv/bin/pytest"))) {
        return Some(pytest);
    }
    (is_usual || lies_elsewhere()).then(|| unittest(folder).or(is_usual.then_some(pytest)))?
}

/// It comes with Python. `None` if it would pass over any test that pytest runs.
fn unittest(folder: &Path) -> Option<&'static str> {
    let files = ignore::Walk::new(folder).flatten().map(ignore::DirEntry::into_path);
    let tests: Vec<_> = files.filter(|file| is_test(file) || name(file) == "conftest.py").collect();
    let codes: Vec<_> = tests.iter().map(|file| text(file)).collect();
    let is_for_unittest = |(file, code): (&PathBuf, &String)| {
        name(file).starts_with("test")
            && !code.contains("pytest")
            && !code.lines().any(is_for_pytest)
    };
    let finds_all = |(below, _): &(&str, _)| {
        let start = folder.join(below);
        tests.iter().all(|file| {
            let mut between = file.ancestors().skip(1).take_while(|above| *above != start);
            file.starts_with(&start) && between.all(is_package)
        })
    };
    let has_cases = tests.is_empty() || codes.iter().any(|code| code.contains("unittest"));
    let place = PLACES.into_iter().find(finds_all);
    place
        .filter(|_| has_cases && tests.iter().zip(&codes).all(is_for_unittest))
        .map(|(_, command)| command)
}

/// A test function, or a test class with no base.
fn is_for_pytest(line: &str) -> bool {
    line.trim_start_matches("async ").starts_with("def test")
        || (line.starts_with("class Test")
            && (!line.contains('(') || line.contains("()") || line.contains("(object)")))
}

fn is_test(file: &Path) -> bool {
    let name = name(file);
    name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
}

fn is_package(folder: &Path) -> bool {
    folder.join("__init__.py").exists()
}

fn name(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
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
            (&[("tests.py", CASE)], Some("python3 -m unittest")),
            (
                &[
                    ("app/__init__.py", ""),
                    ("app/test/__init__.py", ""),
                    ("app/test/test_a.py", CASE),
                ],
                Some("python3 -m unittest"),
            ),
            (
                &[
                    ("tests/test_a.py", CASE),
                    ("tests/deep/__init__.py", ""),
                    ("tests/deep/test_b.py", "class TestB(Base): pass"),
                ],
                Some("python3 -m unittest discover -s tests"),
            ),
            (&[("test_a.py", "assert 1 + 1 == 2")], PYTEST),
            (&[("tests/test_a.py", &mixed)], PYTEST),
            (&[("tests/test_a.py", CASE), ("tests/b_test.py", CASE)], PYTEST),
            (&[("tests/test_a.py", CASE), ("tests/deep/test_b.py", CASE)], PYTEST),
            (&[("tests/test_a.py", CASE), ("tests/conftest.py", "")], PYTEST),
            (&[("tests/test_a.py", CASE), ("tox.ini", "[pytest]")], PYTEST),
        ] {
            let folder = tempfile::tempdir().unwrap();
            for (name, content) in files {
                crate::base::files::write_private(&folder.path().join(name), content).unwrap();
            }
            assert_eq!(check(folder.path()), expected, "{files:?}");
        }
    }
}
