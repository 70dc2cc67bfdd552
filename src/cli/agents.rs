//! `tower router list`, `register`, `unregister` and `login`.

use serde::Serialize;
use serde_json::json;

use super::args::{List, Register};
use super::output::{self, Output};
use crate::client;
use crate::error::Result;
use crate::home::Home;
use crate::registry::{self, Agent, Manifest, Registry, Source};

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    source: Source,
    channel: &'static str,
    capabilities: &'a [String],
    status: &'static str,
    priority: i32,
    command: Vec<&'a String>,
}

impl<'a> Row<'a> {
    fn of(agent: &'a Agent) -> Self {
        Self {
            name: &agent.name,
            source: agent.source,
            channel: if agent.source == Source::Builtin { "builtin" } else { "process" },
            capabilities: &agent.manifest.capabilities,
            status: if agent.program.is_some() { "installed" } else { "not_installed" },
            priority: agent.priority(),
            command: [&agent.manifest.command].into_iter().chain(&agent.manifest.args).collect(),
        }
    }
}

pub fn list(home: &Home, list: &List, output: &mut Output) -> Result<()> {
    let registry = Registry::load(home);
    registry.problems.values().for_each(output::warn);
    let wanted = list.capability.as_ref().map(|word| word.to_lowercase());
    let rows: Vec<_> = registry
        .all()
        .filter(|agent| agent.program.is_some() || agent.source != Source::Catalog)
        .filter(|agent| {
            wanted.as_ref().is_none_or(|word| agent.manifest.capabilities.contains(word))
        })
        .map(|agent| Row::of(agent))
        .collect();
    output.result(&rows, || {
        let cells = |row: &Row<'_>| {
            let source = json!(row.source).as_str().unwrap_or_default().into();
            [
                row.name.into(),
                row.status.into(),
                source,
                row.priority.to_string(),
                row.capabilities.join(", "),
            ]
        };
        output::table(
            ["NAME", "STATUS", "SOURCE", "PRIORITY", "CAPABILITIES"],
            rows.iter().map(cells),
        )
    })
}

pub fn register(home: &Home, register: Register, output: &mut Output) -> Result<()> {
    let mut words = register.command.into_iter();
    let capabilities = register.capabilities.iter().map(|word| word.trim().to_lowercase());
    let manifest = Manifest {
        command: words.next().unwrap_or_default(),
        args: words.collect(),
        capabilities: capabilities.filter(|word| !word.is_empty()).collect(),
        priority: register.priority,
        env: register.env.into_iter().collect(),
        ..Manifest::default()
    };
    let path = registry::register(home, &register.name, manifest)?;
    let registry = Registry::load(home);
    let agent = registry.usable(&register.name)?;
    output.result(&Row::of(agent), || format!("Registered {} in {}", agent.name, path.display()))
}

pub fn unregister(home: &Home, name: &str, output: &mut Output) -> Result<()> {
    registry::unregister(home, name)?;
    output.result(&json!({"name": name, "removed": true}), || format!("Removed {name}"))
}

pub async fn login(
    home: &Home,
    name: &str,
    method: Option<&str>,
    output: &mut Output,
) -> Result<()> {
    let method = client::login::login(home, name, method).await?;
    output.result(&json!({"name": name, "method": method}), || {
        format!("{name} accepted the sign-in and opens sessions")
    })
}
