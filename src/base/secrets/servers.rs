//! The places in an MCP server's settings that may hold a key.

use serde_json::Value;

/// ACP's names for them, and those that agents use in their own settings.
const TABLES: [&str; 4] = ["env", "environment", "headers", "http_headers"];

/// Its variables, its headers, the query of its address and its named options.
pub fn values_of_server(server: &Value) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for table in TABLES.map(|name| &server[name]) {
        let listed = table.as_array().into_iter().flatten();
        pairs.extend(listed.filter_map(|pair| pair["name"].as_str().zip(pair["value"].as_str())));
        let named = table.as_object().into_iter().flatten();
        pairs.extend(named.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))));
    }
    let words = ["command", "args"].into_iter().filter_map(|key| server[key].as_array()).flatten();
    let words: Vec<_> = words.filter_map(Value::as_str).collect();
    let options =
        words.windows(2).filter(|pair| pair[0].starts_with("--") && !pair[1].starts_with('-'));
    let options = options.map(|pair| (pair[0], pair[1]));
    let query = server["url"].as_str().and_then(|url| url.split_once('?'));
    let query = query.into_iter().flat_map(|(_, query)| query.split('&'));
    let joined = words.iter().copied().chain(query).filter_map(|word| word.split_once(['=', ':']));
    let unnamed = options.chain(joined).map(|(name, value)| (name, value.trim()));
    pairs.extend(unnamed.filter(|(name, value)| super::secret_in(name, value).is_some()));
    let pair =
        |(name, value): (&str, &str)| (name.into(), value.trim_start_matches("Bearer ").into());
    pairs.into_iter().map(pair).collect()
}
