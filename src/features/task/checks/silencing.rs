//! What a source file can say to turn a check off.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

/// How a comment for a linter, a type checker or a coverage tool begins.
const DIRECTIVES: &str = "noqa|nosec|nolint|lint:ignore|@ts-|pragma: *no |fmt: *(?:off|skip)\
    |(?:type|ty|pyrefly): *ignore|(?:mypy|pyright|ruff|flake8|isort|rubocop):|pylint: *(?:disable|skip)\
    |(?:eslint|oxlint|stylelint)-disable|(?:biome|prettier|deno-lint)-ignore\
    |(?:c8|v8|istanbul) ignore|node:coverage";

static SUPPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    let directive = format!("(?i-u:{DIRECTIVES})");
    let attribute = r"#!?\[[^\]]*(?:allow\(|expect\(|rustfmt::skip)[^\]]*\]";
    Regex::new(&format!(r" *(?:(?:#|//) *{directive}.*|/\*+ *{directive}.*?\*/|{attribute})"))
        .expect("a test reads it")
});

/// `None` if `new` has no more suppressions than `old`.
pub fn without_new_suppressions(old: &str, new: &str) -> Option<String> {
    let count = |text| SUPPRESSION.find_iter(text).count();
    if count(new) <= count(old) {
        return None;
    }
    // A copy of an old suppression may stand on a new line of its own.
    let mut known = HashMap::<&str, usize>::new();
    old.lines().for_each(|line| *known.entry(line).or_default() += 1);
    let clean = |line: &str| match known.get_mut(line).filter(|left| **left > 0) {
        Some(left) => {
            *left -= 1;
            format!("{line}\n")
        }
        None => match SUPPRESSION.replace_all(line, "") {
            rest if rest.is_empty() && !line.is_empty() => String::new(),
            rest => format!("{rest}\n"),
        },
    };
    Some(new.lines().map(clean).collect())
}

/// Whether a JavaScript test has newly been marked as the only one to run.
pub fn gains_only(old: &str, new: &str) -> bool {
    static ONLY: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?m)^[ \t]*(?:[a-z.]+\.only|fit|fdescribe)\(['"`]"#;
        Regex::new(pattern).expect("a test reads it")
    });
    let count = |text| ONLY.find_iter(text).count();
    count(new) > count(old)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_suppression_goes_and_its_code_stays() {
        for (new, clean) in [
            ("a = 1  #NOQA: E501\n", "a = 1\n"),
            ("# mypy: ignore-errors\na = 1\n", "a = 1\n"),
            ("def f():  # pragma: no cover\r\n", "def f():\n"),
            ("/* c8 ignore next */ f()\n", " f()\n"),
            ("  // biome-ignore lint: why\nf()\n", "f()\n"),
            ("#[cfg_attr(test, allow(unused))] fn f() {}\n", " fn f() {}\n"),
        ] {
            assert_eq!(without_new_suppressions("", new).as_deref(), Some(clean));
        }
        let (old, new) = ("#[allow(x)]\na\nb\n", "#[allow(x)]\na\n#[allow(x)]\nb\n");
        assert_eq!(without_new_suppressions(old, new).as_deref(), Some(old));
        assert_eq!(without_new_suppressions("", "user.allow(x) # types\n"), None);
    }
}
