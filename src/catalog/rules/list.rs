//! Rules as a list. The agent keeps the user's by itself, and loses an untrusted project's.

use serde_json::Value;

use super::Source;

/// Adds to each `deny` list in `meta`.
pub(super) fn add(meta: &mut Value, sources: &[Source]) {
    for (key, member) in meta.as_object_mut().into_iter().flatten() {
        match member.as_array_mut().filter(|_| key == "deny") {
            Some(list) => {
                list.extend(sources.iter().filter(|source| source.only_denies).flat_map(denials))
            }
            None => add(member, sources),
        }
    }
}

fn denials(source: &Source) -> impl Iterator<Item = Value> {
    let rules = source.content["permissions"]["deny"].as_array().into_iter().flatten();
    rules.filter_map(Value::as_str).map(|rule| {
        // One slash counts from the project whose file the rule is in, and two from the root.
        let anchored = ["Read(/", "Edit(/", "Write(/"].iter().find_map(|start| {
            let below = rule.strip_prefix(start).filter(|below| !below.starts_with('/'))?;
            Some(format!("{start}{}/{below}", source.folder.as_ref()?.display()))
        });
        anchored.unwrap_or(rule.into()).into()
    })
}
