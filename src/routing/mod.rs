//! Choosing the agent for a prompt. Pure: no clock, file or process is touched.

mod address;

use std::sync::Arc;

pub use address::Address;

use crate::config::Config;
use crate::error::{Error, Kind, Result};
use crate::registry::{Agent, Registry};

#[derive(Default)]
pub struct Request<'a> {
    /// The agent that the user named, and how.
    pub named: Option<(&'a str, &'static str)>,
    /// The agent of the conversation so far.
    pub current: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub agent: Arc<Agent>,
    pub reason: String,
    pub named: bool,
}

pub fn choose(registry: &Registry, config: &Config, request: &Request<'_>) -> Result<Decision> {
    let decision = |agent: &Arc<Agent>, reason: &str| Decision {
        agent: agent.clone(),
        reason: reason.into(),
        named: request.named.is_some(),
    };
    if let Some((name, how)) = request.named {
        return Ok(decision(registry.usable(name)?, how));
    }
    let mut able = registry.installed().filter(|agent| !agent.manifest.by_name_only);
    if let Some(agent) = request
        .current
        .and_then(|name| registry.usable(name).ok())
        .filter(|agent| !agent.manifest.by_name_only)
    {
        return Ok(decision(agent, "it has this conversation"));
    }
    if let Some(name) = &config.default_agent {
        let agent = registry.usable(name).map_err(|error| Error {
            message: format!("default_agent in config.toml: {}", error.message),
            ..error
        })?;
        return Ok(decision(agent, "it is your default_agent"));
    }
    able.next()
        .map(|agent| decision(agent, "it has the highest priority"))
        .ok_or_else(|| no_agent(registry))
}

fn no_agent(registry: &Registry) -> Error {
    let install = registry.all().find_map(|agent| agent.manifest.install.as_deref());
    let install =
        install.map(|command| format!("install one, as with `{command}`, or ")).unwrap_or_default();
    Error::new(
        Kind::NotFound,
        "no coding agent is installed",
        format!("{install}add your own with `tower router register NAME -- COMMAND`"),
    )
}
