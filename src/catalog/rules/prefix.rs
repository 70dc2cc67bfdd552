//! Rules about the first words of a command. The strictest that matches wins, and an allowed
//! command runs with no question.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

const CALL: &str = "prefix_rule(";

static DECISION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"decision *= *["'](\w+)["']"#).expect("the pattern is valid"));

/// `None` when the file allows nothing.
pub fn with_allows_as_questions(text: &str) -> Option<String> {
    let mut calls = text.split(CALL);
    let mut changed = calls.next()?.to_owned();
    for call in calls {
        changed.push_str(CALL);
        match DECISION.captures(call) {
            Some(found) if &found[1] == "allow" => {
                changed.push_str(&DECISION.replace(call, r#"decision="prompt""#))
            }
            Some(_) => changed.push_str(call),
            // A rule with no decision allows.
            None => changed.push_str(&call.replacen("pattern", r#"decision="prompt", pattern"#, 1)),
        }
    }
    (changed != text).then_some(changed)
}

/// The first words of each, every word as its alternatives.
pub fn forbidden_commands(text: &str) -> Vec<Vec<Vec<String>>> {
    let words = |call: &str| {
        let list = &call[call.find("pattern")?..];
        let list = &list[list.find('[')?..];
        let parsed = |(end, _)| {
            jsonc_parser::parse_to_serde_value::<Vec<Value>>(&list[..=end], &Default::default())
                .ok()
        };
        let alternatives = |word: &Value| {
            let all = word.as_array().map_or(std::slice::from_ref(word), Vec::as_slice);
            all.iter().filter_map(|own| own.as_str().map(String::from)).collect()
        };
        Some(list.match_indices(']').take(64).find_map(parsed)?.iter().map(alternatives).collect())
    };
    let forbids =
        |call: &&str| DECISION.captures(call).is_some_and(|found| &found[1] == "forbidden");
    text.split(CALL).skip(1).filter(forbids).filter_map(words).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_become_questions_and_the_forbidden_stay() {
        let forbidden = "prefix_rule(\n  pattern = ['git', [\"push\", \"reset\"],],\n  decision = \"forbidden\",\n)\n";
        let allowed =
            "prefix_rule(pattern=[\"ls\"], decision=\"allow\")\nprefix_rule(pattern=[\"id\"])\n";
        let asking = with_allows_as_questions(&[allowed, forbidden].concat()).unwrap();
        assert_eq!(asking.matches("decision=\"prompt\"").count(), 2, "{asking}");
        assert_eq!(forbidden_commands(&asking), [[vec!["git"], vec!["push", "reset"]]]);
        assert_eq!(with_allows_as_questions(forbidden), None);
    }
}
