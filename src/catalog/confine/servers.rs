//! The MCP servers that the user has set up in an agent. They run inside its sandbox.

use std::path::Path;

use serde_json::Value;

use crate::base::secrets;
use crate::catalog::{Agent, paths, rules};

const TABLES: [&str; 3] = ["mcpServers", "mcp_servers", "mcp"];

pub struct Server {
    pub name: String,
    /// Its program, its arguments and the values of its variables.
    pub words: Vec<String>,
}

/// Their keys become known on the way. Settings that cannot be read are the agent's to complain of.
pub fn of(agent: &Agent, cwd: &Path) -> Vec<Server> {
    let (mut servers, launch) = (Vec::new(), &agent.launch(false).unwrap_or_default());
    for file in agent.manifest.servers.iter().flat_map(|pattern| paths::matching(pattern, launch)) {
        let settings = rules::read(&file).unwrap_or_default();
        let variables = settings["env"].as_object().into_iter().flatten();
        secrets::learn(variables.filter_map(|(name, value)| Some((name, value.as_str()?))));
        let for_project =
            cwd.ancestors().filter_map(|folder| settings["projects"].get(folder.to_str()?));
        let tables =
            for_project.chain([&settings]).flat_map(|section| TABLES.map(|name| &section[name]));
        for (name, server) in tables.filter_map(Value::as_object).flatten() {
            let values = secrets::values_of_server(server);
            let parts = ["command", "args"].map(|key| &server[key]);
            let words = parts.iter().flat_map(|part| {
                part.as_array().map_or(std::slice::from_ref(*part), Vec::as_slice)
            });
            let words =
                words.filter_map(Value::as_str).chain(values.iter().map(|(_, value)| &**value));
            servers.push(Server {
                name: name.to_lowercase(),
                words: words.map(String::from).collect(),
            });
            secrets::learn(values);
        }
    }
    servers
}
