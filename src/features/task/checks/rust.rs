//! Telling a Rust file's tests from its code, which may stand before, between and after them.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, Default, PartialEq)]
pub struct Parts {
    pub code: String,
    pub tests: String,
}

pub fn split(mut text: &str) -> Parts {
    static TEST_START: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = concat!(
            r"(?m)^(?:(?:#\[.*\]|///.*)\r?\n)*",
            r"(?:#\[cfg\((?:all\()?test\b.*?\]\s*(?:#\[.*\]\s*)*(?:pub[a-z()]* )?mod [A-Za-z_0-9]+\s*\{",
            r"|#\[(?:[a-z_]+::)?test\b)",
        );
        Regex::new(pattern).expect("a test reads it")
    });
    let mut parts = Parts::default();
    while let Some(found) = TEST_START.find(text) {
        let (code, rest) = text.split_at(found.start());
        let (test, rest) = rest.split_at(item_length(rest));
        parts.code.push_str(code);
        parts.tests.extend(["\n", test]);
        text = rest;
    }
    parts.code.push_str(text);
    parts
}

/// Up to the brace that closes the first one. Those in comments, strings and characters do not count.
fn item_length(text: &str) -> usize {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = concat!(
            r"(?s)[{}]|//[^\n]*|/\*.*?\*/|'(?:\\.|[^\\'])'|",
            r####"r###".*?"###|r##".*?"##|r#".*?"#|r"[^"]*"|"(?:\\.|[^\\"])*""####,
        );
        Regex::new(pattern).expect("a test reads it")
    });
    let mut depth = 0;
    for token in TOKEN.find_iter(text) {
        match token.as_str() {
            "{" => depth += 1,
            "}" if depth <= 1 => return token.end(),
            "}" => depth -= 1,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_follows_tests_is_code() {
        let module = "#[cfg(test)]\r\nmod tests {\n fn a<'a>() { ['}', '\"']; \"\\\"}\"; r#\"\n}\"\"#; /* } */ } // }\n}";
        let single = "/// It panics.\n#[should_panic]\n#[tokio::test]\nasync fn b() {}";
        let expected = Parts {
            code: "fn one() {}\n\nfn two() {}\n\nfn three() {}\n".into(),
            tests: format!("\n{module}\n{single}"),
        };
        let text = format!("fn one() {{}}\n{module}\nfn two() {{}}\n{single}\nfn three() {{}}\n");
        assert_eq!(split(&text), expected);
    }
}
