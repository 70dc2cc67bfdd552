//! Reading each test's result from the output of Cargo, pytest, unittest, Go, node, tap, tape, Jest, Vitest and Mocha.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::unittest::Unittest;

/// The names of more failing tests than this are not stored.
const STORED_FAILURES: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tests {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub failing: Vec<String>,
    /// How often each name passed. Names repeat across files, and for a test's parameters.
    #[serde(skip)]
    passes: BTreeMap<String, usize>,
    #[serde(skip)]
    failures: BTreeSet<String>,
}

/// One run beside an earlier one, as names of tests or words for tests without one.
#[derive(Debug, Default, PartialEq)]
pub struct Comparison {
    pub mended: Vec<String>,
    pub broken: Vec<String>,
    pub gone: Vec<String>,
    pub still_failing: Vec<String>,
}

/// Most checks print no tests, and are spared building the patterns.
fn may_hold_tests(output: &str) -> bool {
    ["test", "pass", "fail", "error", "--- ", "ok ", "FAIL"]
        .iter()
        .any(|word| output.contains(word))
}

/// Each has the group `passed` or `failed`, with the test's name.
static RESULTS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        // Cargo
        r"^test (?:(?<passed>.+) \.\.\. ok|(?<failed>.+) \.\.\. FAILED)$|^---- (?<also>.+) stdout ----$",
        // pytest
        r"^(?:PASSED (?<passed>[^ \[]+\.py[^ \[]*)|(?:FAILED|ERROR) (?<failed>[^ \[]+\.py[^ \[]*))",
        // Go
        r"^ *--- (?:PASS: (?<passed>[^ ]+)|FAIL: (?<failed>[^ ]+))|^FAIL\t(?<also>[^ ]+) \[(?:build|setup) failed\]",
        // TAP, as node and tap write it
        r"^ *(?:ok [0-9]+ - (?<passed>.+)|not ok [0-9]+ - (?<failed>.+))$",
        // node, Jest, Vitest and Mocha
        r"^ *(?:[✓✔√] (?<passed>.+)|[✕✖×] (?<failed>.+)|(?:● |FAIL  +[^ ]+ (?:> |\[))(?<also>.+))$",
    ];
    patterns.iter().map(|pattern| Regex::new(pattern).expect("a test reads them")).collect()
});
/// The last of those.
const TICKS: usize = 4;
/// What pnpm and Turborepo put ahead of each row.
static PREFIX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[^ ]+[ :]test(?::[a-z0-9-]+)?: ").expect("a test reads it"));
/// What differs between two runs of one test.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r" \(line [0-9]+\)| # time=.*| \(?[0-9.]+ ?m?s\)?$|^.* [>›] ")
        .expect("a test reads it")
});

/// Whether the row is an assertion that passed or failed in TAP.
fn assertion(row: &str) -> Option<bool> {
    let (passed, rest) = row.strip_prefix("not ").map_or((true, row), |rest| (false, rest));
    rest.strip_prefix("ok ")?.starts_with(|c: char| c.is_ascii_digit()).then_some(passed)
}

pub fn tells_of_a_pass(row: &str, next: &str) -> bool {
    let row = row.trim_start();
    row.ends_with(" ... ok")
        || assertion(if row.starts_with("# ") { next } else { row }) == Some(true)
        || ["PASSED ", "--- PASS", "=== RUN", "✓ ", "✔ "].iter().any(|start| row.starts_with(start))
}

/// The numbers of a runner's last row: passed, failed and skipped.
fn summary(row: &str) -> Option<[usize; 3]> {
    let row = row.trim_matches([' ', '=']);
    if let Some(counts) = row.strip_prefix("# { total: ") {
        let count = |name| counts.split_once(name)?.1.split([',', ' ']).next()?.parse().ok();
        return Some(["pass: ", "fail: ", "skip: "].map(|name| count(name).unwrap_or(0)));
    }
    let single = |words: [&str; 3], word: &str, number: &str| {
        let (number, at) =
            (number.trim().parse().ok()?, words.iter().position(|own| *own == word)?);
        Some([0, 1, 2].map(|own| if own == at { number } else { 0 }))
    };
    let (first, rest) = row.split_once(' ')?;
    if ["#", "ℹ"].contains(&first) {
        let (word, number) = rest.split_once(' ')?;
        return single(["pass", "fail", "skipped"], word, number);
    } else if let Some(counts) =
        single(["passing", "failing", "pending"], rest.split(" (").next()?, first)
    {
        return Some(counts);
    }
    let is_pytest = row.starts_with(|c: char| c.is_ascii_digit()) && row.contains(" in ");
    let is_summary = is_pytest
        || ["test result: ", "Tests: ", "Tests  "].iter().any(|start| row.starts_with(start));
    let words: Vec<_> = row.split([' ', ',', ';']).filter(|_| is_summary).collect();
    let count = |names: &[&str]| {
        words
            .windows(2)
            .filter(|pair| names.contains(&pair[1]))
            .filter_map(|pair| pair[0].parse::<usize>().ok())
            .sum()
    };
    let counts = [
        count(&["passed"]),
        count(&["failed", "error", "errors"]),
        count(&["skipped", "ignored", "deselected", "xfailed"]),
    ];
    (counts != [0; 3]).then_some(counts)
}

impl Tests {
    pub fn read(output: &str) -> Self {
        let (mut tests, mut has_summary, mut marked) = (Self::default(), false, Vec::new());
        let (mut unittest, mut numbered) = (Unittest::default(), Vec::new());
        // tape names a test in a comment, ahead of its assertions.
        let (is_tap, mut heading) = (output.contains("TAP version "), None);
        for row in output.lines().filter(|_| may_hold_tests(output)) {
            let row = &row.trim_end()[PREFIX.find(row.trim_end()).map_or(0, |own| own.end())..];
            if let Some([passed, failed, skipped]) = summary(row) {
                (tests.passed, tests.failed, tests.skipped) =
                    (tests.passed + passed, tests.failed + failed, tests.skipped + skipped);
                has_summary = true;
                // Mocha numbers each failure ahead of this row.
                if row.ends_with(" failing") {
                    let names = std::mem::take(&mut numbered).into_iter().rev().take(failed);
                    names.for_each(|name: &str| tests.add(name.into(), false));
                }
            }
            let name = row.trim_start().split_once(") ");
            numbered.extend(name.filter(|(at, _)| at.parse::<u32>().is_ok()).map(|(_, name)| name));
            unittest.read(row);
            let is_skipped = ["# SKIP", "# TODO"].iter().any(|own| row.contains(own));
            heading = row.strip_prefix("# ").filter(|_| is_tap).or(heading);
            let Some((format, found)) = RESULTS
                .iter()
                .enumerate()
                .find_map(|(at, own)| Some((at, own.captures(row)?)))
                .filter(|_| !is_skipped)
            else {
                if let Some((name, passed)) = heading.zip(assertion(row)).filter(|_| !is_skipped) {
                    tests.add(name.into(), passed);
                }
                continue;
            };
            let Some((group, name)) = ["passed", "failed", "also"]
                .into_iter()
                .find_map(|own| Some((own, found.name(own)?.as_str())))
            else {
                continue;
            };
            let name = VARYING.replace_all(name, "").into_owned();
            match (format, group == "passed") {
                // Other programs print ticks and crosses too, and Vitest prints one for a whole file.
                (TICKS, _)
                    if name.ends_with(':')
                        || name == "Console"
                        || name.contains(" test)")
                        || name.contains(" tests") => {}
                (TICKS, passed) => marked.push((name, passed)),
                (_, passed) => tests.add(name, passed),
            }
        }
        marked
            .into_iter()
            .filter(|_| has_summary)
            .for_each(|(name, passed)| tests.add(name, passed));
        unittest.passes().for_each(|name| tests.add(name.clone(), true));
        unittest.failures.iter().for_each(|name| tests.add(name.clone(), false));
        tests.skipped += unittest.skipped;
        // Go has no summary. Elsewhere a suite may be listed as if it were a test.
        tests.passed = match unittest.count_passed() {
            None if !has_summary => tests.passes.values().sum(),
            counted => tests.passed + counted.unwrap_or(0),
        };
        tests.failed = if has_summary { tests.failed } else { tests.failures.len() };
        tests.failing = tests
            .failures
            .iter()
            .take(STORED_FAILURES)
            .map(|name| crate::base::secrets::hide(name))
            .collect();
        tests
    }

    fn add(&mut self, name: String, passed: bool) {
        match passed {
            true => *self.passes.entry(name).or_default() += 1,
            false => drop(self.failures.insert(name)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.passed + self.failed + self.skipped == 0
    }

    pub fn has_passed(&self, name: &str) -> bool {
        self.passes.contains_key(name)
    }

    /// Whether the runner has not named every test that passed.
    pub fn has_unnamed(&self) -> bool {
        self.passed > self.passes.values().sum()
    }

    pub fn compared_with(&self, before: &Self) -> Comparison {
        let count = |tests: &Self, name: &str| tests.passes.get(name).copied().unwrap_or(0);
        let some = |count: usize| {
            (count > 0).then(|| format!("{count} test{}", if count == 1 { "" } else { "s" }))
        };
        let mut result = Comparison::default();
        for name in &self.failures {
            let is_old = before.failures.contains(name) && count(self, name) >= count(before, name);
            if is_old { &mut result.still_failing } else { &mut result.broken }.push(name.clone());
        }
        // A file that failed to load has no name once its tests run.
        let has_as_many = self.passed + self.failed >= before.passed + before.failed;
        for name in before.failures.difference(&self.failures) {
            let passes = count(self, name) > count(before, name)
                || (has_as_many && self.passed > before.passed);
            if passes {
                result.mended.push(name.clone());
            } else if !self.has_unnamed() {
                result.gone.push(name.clone());
            }
        }
        let is_missing = |name: &&String| {
            count(self, name) < count(before, name) && !self.failures.contains(*name)
        };
        result.gone.extend(
            before.passes.keys().filter(|_| !self.has_unnamed()).filter(is_missing).cloned(),
        );

        if self.failures.is_empty() {
            result.broken.extend(some(self.failed.saturating_sub(before.failed)));
            result.still_failing.extend(some(self.failed.min(before.failed)));
        }
        if before.failures.is_empty() && has_as_many {
            result.mended.extend(some(before.failed.saturating_sub(self.failed)));
        }
        if result.gone.is_empty() && result.broken.is_empty() {
            let fewer = (before.passed + before.failed)
                .saturating_sub(self.passed + self.failed)
                .max(before.passed.saturating_sub(self.passed));
            result.gone.extend(some(fewer));
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str =
        "F.\nFAIL: test_add (t.T.test_add)\nRan 2 tests in 0s\n\nFAILED (failures=1)\n";

    #[test]
    fn a_new_class_or_subtest_that_is_skipped_makes_no_old_test_go() {
        let now = Tests::read(
            "test_add (t.T.test_add) ... ok\ntest_mul (t.T.test_mul) ... \n  test_mul (t.T.test_mul) (a=2) ... skipped 'x'\n\
             setUpClass (t.U) ... skipped 'no db'\nRan 2 tests in 0s\n\nOK (skipped=2)\n",
        );
        let mended = vec!["test_add (t.T.test_add)".into()];
        let expected = Comparison { mended, ..Comparison::default() };
        assert_eq!((now.passed, now.compared_with(&Tests::read(BEFORE))), (2, expected));
        assert!(!now.has_unnamed());
    }

    #[test]
    fn a_skipped_test_with_a_docstring_has_not_passed() {
        let now = Tests::read(
            "test_a (t.T.test_a)\nIt adds. ... ok\ntest_b (t.T.test_b)\nIt multiplies. ... skipped 'x'\nRan 2 tests in 0s\nOK (skipped=1)\n",
        );
        assert_eq!(
            ["test_a (t.T.test_a)", "test_b (t.T.test_b)"].map(|name| now.has_passed(name)),
            [true, false]
        );
    }

    #[test]
    fn the_time_that_tap_adds_is_no_part_of_a_name() {
        let run = |time| {
            Tests::read(&format!(
                "    ok 1 - is equal\nok 1 - adds # time={time}ms\n# {{ total: 2, pass: 1, skip: 1 }}\n"
            ))
        };
        assert_eq!(run("0.6").compared_with(&run("9.78")), Comparison::default());
        assert_eq!((run("1").passed, run("1").skipped), (1, 1));
    }

    #[test]
    fn a_test_is_not_named_as_gone_by_a_guess() {
        let now = Tests::read(".\nRan 1 test in 0s\n\nOK\n");
        assert_eq!(now.compared_with(&Tests::read(BEFORE)).gone, ["1 test"]);
    }
}
