//! The file of `--mcp-config`, in the form that Claude Code and acpx read, or in ACP's own.

use std::path::Path;

use serde_json::{Value, json};

use crate::acp::field;
use crate::base::error::{Error, Result};
use crate::base::files;

/// As `session/new` takes them.
pub fn read(file: &Path) -> Result<Vec<Value>> {
    let unfit = |cause: &str| {
        let hint = r#"write it as {"mcpServers": {"NAME": {"command": "...", "args": []}}}"#;
        Error::usage(format!("cannot use {}: {cause}", file.display()), hint)
    };
    let text = files::read_settings(file)?.ok_or_else(|| unfit("there is no such file"))?;
    let settings: Value = serde_json::from_str(&text)
        .map_err(|cause| unfit(&format!("line {} is not JSON", cause.line())))?;
    let named: Vec<(Value, &Value)> = match &settings[field::MCP_SERVERS] {
        Value::Object(servers) => {
            servers.iter().map(|(name, server)| (json!(name), server)).collect()
        }
        Value::Array(servers) => {
            servers.iter().map(|server| (server["name"].clone(), server)).collect()
        }
        _ => return Err(unfit("it lists no `mcpServers`")),
    };
    let server = |(name, server): (Value, &Value)| match (&server["command"], &server["url"]) {
        (command @ Value::String(_), _) if name.is_string() => {
            let args = server["args"].as_array().cloned().unwrap_or_default();
            Ok(
                json!({"name": name, "command": command, "args": args, "env": pairs(&server["env"])}),
            )
        }
        (_, url @ Value::String(_)) if name.is_string() => {
            let kind = if server["type"] == "sse" { "sse" } else { "http" };
            Ok(
                json!({"type": kind, "name": name, "url": url, "headers": pairs(&server["headers"])}),
            )
        }
        _ => Err(unfit("each server needs a name, and a `command` or a `url`")),
    };
    named.into_iter().map(server).collect()
}

fn pairs(given: &Value) -> Value {
    match given {
        Value::Object(map) => {
            map.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
        }
        Value::Array(_) => given.clone(),
        _ => json!([]),
    }
}
