//! Reading the output of Python's unittest, whose rows make sense only together.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:(?<started>test[^ ]* \([^ ]+\))(?: \.\.\..*)?$|(?:FAIL|ERROR): (?<failed>[^ ]+ \([^ ]+\)))";
    Regex::new(pattern).expect("a test reads it")
});

#[derive(Default)]
pub struct Unittest {
    /// `None` until a run has ended with its summary.
    ran: Option<usize>,
    pub skipped: usize,
    /// Classes, modules and subtests count as skipped, but not as run.
    skipped_parts: usize,
    /// It names a test as that starts, so these include the failures.
    started: Vec<String>,
    /// The last of those has not said how it ended.
    is_open: bool,
    pub failures: BTreeSet<String>,
}

impl Unittest {
    pub fn read(&mut self, row: &str) {
        let is_skip = row.starts_with("skipped '")
            || ["... skipped", "... expected failure"].iter().any(|words| row.contains(words));
        let is_part =
            ["setUpClass (", "setUpModule (", "  test"].iter().any(|start| row.starts_with(start));
        let ran = row
            .strip_prefix("Ran ")
            .and_then(|rest| rest.split_once(" test")?.0.parse::<usize>().ok());
        if let Some(ran) = ran {
            (self.ran, self.is_open) = (Some(self.ran.unwrap_or(0) + ran), false);
        } else if self.ran.is_some() && (row.starts_with("OK (") || row.starts_with("FAILED (")) {
            self.skipped += count(row, "skipped=") + count(row, "expected failures=");
        } else if let Some(names) = NAME.captures(row) {
            let started = names.name("started").filter(|_| !is_skip);
            self.is_open = started.is_some() && !row.ends_with(" ... ok");
            self.started.extend(started.map(|name| name.as_str().into()));
            self.failures.extend(names.name("failed").map(|name| name.as_str().into()));
        } else if is_skip && is_part {
            self.skipped_parts += 1;
        } else if is_skip && std::mem::take(&mut self.is_open) {
            // A docstring or the test's own output stands between the name and this word.
            self.started.pop();
        }
    }

    /// `None` if no run has ended.
    pub fn count_passed(&self) -> Option<usize> {
        let others = self.skipped.saturating_sub(self.skipped_parts) + self.failures.len();
        self.ran.map(|ran| ran.saturating_sub(others))
    }

    pub fn passes(&self) -> impl Iterator<Item = &String> {
        self.started.iter().filter(|name| !self.failures.contains(*name))
    }
}

/// The number behind `name` in a row such as `OK (skipped=2)`.
fn count(row: &str, name: &str) -> usize {
    let number = row.split_once(name).and_then(|(_, rest)| rest.split([',', ')']).next());
    number.and_then(|number| number.parse().ok()).unwrap_or(0)
}
