//! Rules with priorities. The tower's file outranks all others, so it has to repeat theirs.

use serde_json::{Value, json};

use super::{Source, read};
use crate::base::error::{Error, Kind, Result};
use crate::base::files::expand_home;

const HIGHEST: u64 = 999;
const SHELL: &str = "run_shell_command";

pub(super) fn add(file: &mut String, sources: &[Source]) -> Result<()> {
    let mut rules = Vec::new();
    for source in sources {
        let more = source.content["policyPaths"].as_array().filter(|_| !source.only_denies);
        let more = more.into_iter().flatten().filter_map(Value::as_str).map(expand_home);
        let more = more.flat_map(|path| {
            [vec![path.clone()], super::paths::inside(&path, &["*.toml".into()])].concat()
        });
        let more: Vec<_> =
            more.filter(|path| path.is_file()).map(|path| read(&path)).collect::<Result<_>>()?;
        let listed =
            more.iter().chain([&source.content]).filter_map(|own| own["rule"].as_array()).flatten();
        for mut rule in
            listed.filter(|rule| rule.is_object()).cloned().chain(of_settings(&source.content))
        {
            // The order among them stays, so that an exception to a denial still is one.
            let mut priority = rule["priority"].as_u64().unwrap_or(0).clamp(1, HIGHEST);
            match (rule["decision"] == "deny", source.only_denies) {
                (true, true) => priority = HIGHEST,
                (true, false) => {}
                (false, true) => continue,
                (false, false) => rule["decision"] = json!("ask_user"),
            }
            rule["priority"] = json!(priority);
            rules.push(rule);
        }
    }
    let unusable = |cause| {
        Error::new(
            Kind::Config,
            format!("a deny rule cannot be passed on: {cause}"),
            "correct the agent's policy files",
        )
    };
    if !rules.is_empty() {
        file.push_str(&toml::to_string(&json!({"rule": rules})).map_err(unusable)?);
    }
    Ok(())
}

/// Settings name a tool as `NAME`, or as `NAME(START OF A COMMAND)`.
fn of_settings(settings: &Value) -> Vec<Value> {
    let named = |list: &str| {
        settings["tools"][list].as_array().into_iter().flatten().filter_map(Value::as_str)
    };
    let rule = |name: &str, decision: &str, priority: u64| {
        let mut rule = json!({"toolName": name, "decision": decision, "priority": priority});
        if let Some((_, start)) = name.strip_suffix(')').and_then(|call| call.split_once('(')) {
            (rule["toolName"], rule["commandPrefix"]) = (json!(SHELL), json!(start));
        }
        rule
    };
    // Naming some commands among the core tools denies all others.
    let only = named("core").filter(|name| name.contains('('));
    let only = only.flat_map(|name| [rule(SHELL, "deny", 1), rule(name, "ask_user", 2)]);
    named("exclude").map(|name| rule(name, "deny", HIGHEST)).chain(only).collect()
}
