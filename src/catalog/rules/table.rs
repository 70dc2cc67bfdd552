//! Rules in a table whose last match wins. The tower's own come last, so it has to repeat the
//! user's behind them, with each "allow" turned into what the tower's rule for that tool says.

use serde_json::{Map, Value, json};

use super::{ProjectRules, Source};
use crate::base::text::fits_wildcards;
use crate::process::Launch;

const DENY: &str = "deny";

/// A tool, a pattern for its argument, and an action.
type Rule = (String, String, String);

pub(super) fn add(launch: &mut Launch, variable: &str, sources: &[Source], project: &ProjectRules) {
    let Some(Ok(mut settings)) = launch.variable(variable).map(|text| text.parse::<Value>()) else {
        return;
    };
    for (name, role) in settings["agent"].as_object_mut().into_iter().flatten() {
        // The tower's own keys end in a star. Any others are the user's, from the same variable.
        let Some(table) = role["permission"].as_object_mut() else { continue };
        let own: Map<_, _> =
            table.clone().into_iter().filter(|(tool, _)| tool.ends_with('*')).collect();
        table.retain(|tool, _| !own.contains_key(tool));
        for (tool, pattern, action) in merged(&own, &theirs(name, sources), project) {
            // A key that is there already would keep its earlier place, and more stars mean the same.
            let key = (1..)
                .map(|stars| format!("{tool}{}", "*".repeat(stars)))
                .find(|key| !table.contains_key(key));
            table.extend(key.map(|key| (key, json!({pattern: action}))));
        }
    }
    launch.set(variable, settings.to_string());
}

fn rules_in(table: &Value) -> Vec<Rule> {
    let entries = |value: &Value| match value.as_object() {
        Some(members) => members.clone(),
        None => Map::from_iter([("*".into(), value.clone())]),
    };
    let of_tool = |(tool, patterns): (String, Value)| {
        let rule = move |(pattern, action): (String, Value)| {
            Some((tool.clone(), pattern, action.as_str()?.into()))
        };
        entries(&patterns).into_iter().filter_map(rule)
    };
    entries(table).into_iter().flat_map(of_tool).collect()
}

/// The rules for one role, in the order in which the agent applies them.
fn theirs(role: &str, sources: &[Source]) -> Vec<Rule> {
    let of_section = |section: &Value| {
        let switches = section["tools"].as_object().into_iter().flatten();
        let switches = switches.map(|(tool, is_on)| {
            let tool =
                if ["write", "patch", "multiedit"].contains(&&**tool) { "edit" } else { tool };
            (tool.into(), "*".into(), if is_on == false { DENY } else { "allow" }.into())
        });
        switches.chain(rules_in(&section["permission"])).collect::<Vec<Rule>>()
    };
    let (mut general, mut own, mut denials) = (Vec::new(), Vec::new(), Vec::new());
    for Source { path, content, only_denies, .. } in sources {
        let is_role_file = path.extension().is_some_and(|ending| ending == "md");
        let [for_all, for_role] = match is_role_file {
            true if path.file_stem().is_some_and(|stem| stem == role) => {
                [Vec::new(), of_section(content)]
            }
            true => continue,
            // A variable may hold the table alone.
            false if path.to_string_lossy().ends_with("PERMISSION") => {
                [rules_in(content), Vec::new()]
            }
            false => [
                of_section(content),
                ["agent", "mode"].iter().flat_map(|key| of_section(&content[key][role])).collect(),
            ],
        };
        if *only_denies {
            // The agent would put a variable's value or a file's content in the place of a brace.
            let counts = |(tool, pattern, action): &Rule| {
                action == DENY && !tool.contains('{') && !pattern.contains('{')
            };
            denials.extend(for_all.into_iter().chain(for_role).filter(counts));
        } else {
            general.extend(for_all);
            own.extend(for_role);
        }
    }
    [general, own, denials].concat()
}

fn merged(own: &Map<String, Value>, theirs: &[Rule], project: &ProjectRules) -> Vec<Rule> {
    let (gates, exceptions): (Map<_, _>, Map<_, _>) =
        own.clone().into_iter().partition(|(_, action)| action.is_string());
    let gates = rules_in(&gates.into());
    // A question from a role that has none among the tower's rules would reach nobody, and hang.
    let question = if gates.iter().any(|(.., action)| action == "ask") { "ask" } else { DENY };
    let links = project.outward_links.iter().map(|link| link.to_string_lossy());
    let links = links.flat_map(|link| [format!("*{link}"), format!("*{link}/*")]);
    let links: Vec<Rule> =
        links.map(|pattern| ("read".into(), pattern.replace('{', "?"), DENY.into())).collect();

    let mut rules = gates.clone();
    for (tool, pattern, action) in theirs {
        rules.push((
            tool.clone(),
            pattern.clone(),
            if action == "ask" { question } else { action }.into(),
        ));
        for (gated, _, gate) in gates.iter().filter(|_| action != DENY) {
            let narrower =
                match (fits_wildcards(gated, tool), fits_wildcards(&format!("{tool}*"), gated)) {
                    (true, _) => tool,
                    (_, true) => gated,
                    _ => continue,
                };
            rules.push((narrower.clone(), pattern.clone(), gate.clone()));
        }
    }
    let is_denied = |tool: &str, argument: &str| {
        let fits = |(own, pattern, _): &&Rule| {
            fits_wildcards(own, tool.trim_end_matches('*')) && fits_wildcards(pattern, argument)
        };
        theirs.iter().rfind(fits).is_some_and(|(.., action)| action == DENY)
    };
    // What a subagent reads is not reported, so there is none while a link could lead it outside.
    let stands = |(tool, pattern, action): &Rule| {
        action == DENY || (!is_denied(tool, pattern) && links.is_empty())
    };
    rules.extend(rules_in(&exceptions.into()).into_iter().filter(stands));
    rules.extend(links);
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_and_its_exceptions_outlast_the_asking_rules() {
        let users = json!({"*": "allow", "bash": {"*": "deny", "git *": "allow"}, "edit": {"*.lock": "deny"}, "task": {"b": "deny"}});
        let asking = json!({"edit*": "ask", "bash*": "ask", "task*": {"*": "deny", "a": "allow", "b": "allow"}});
        let silent = json!({"edit*": "deny", "bash*": "deny"});
        for (own, tool, argument, expected) in [
            (&asking, "bash", "rm x", "deny"),
            (&asking, "bash", "git log", "ask"),
            (&asking, "edit", "a.lock", "deny"),
            (&asking, "edit", "a.rs", "ask"),
            (&asking, "read", "a.rs", "allow"),
            (&asking, "task", "a", "allow"),
            (&asking, "task", "b", "deny"),
            (&asking, "task", "c", "deny"),
            (&silent, "bash", "git log", "deny"),
            (&silent, "edit", "a.rs", "deny"),
        ] {
            let rules =
                merged(own.as_object().unwrap(), &rules_in(&users), &ProjectRules::default());
            let fits =
                |rule: &&Rule| fits_wildcards(&rule.0, tool) && fits_wildcards(&rule.1, argument);
            assert_eq!(rules.iter().rfind(fits).unwrap().2, expected, "{tool} {argument}");
        }
    }
}
