//! `tower router register`, `unregister` and `login`.

use serde_json::json;

use super::args::Register;
use super::listing::Row;
use super::output::{self, Output};
use crate::client;
use crate::config::Config;
use crate::error::Result;
use crate::home::Home;
use crate::install::{self, Index};
use crate::registry::{self, Manifest, Registry};

pub async fn register(home: &Home, register: Register, output: &mut Output) -> Result<()> {
    let (config, name) = (Config::load(home)?, registry::checked_name(&register.name)?);
    let is_install = register.command.is_empty();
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
    let path = if is_install {
        let index = Index::fetch(home, &config)?;
        index.offline.iter().for_each(output::warn);
        install::install(home, &name, index.find(&name)?, manifest).await?
    } else {
        registry::register(home, &name, manifest)?
    };
    let registry = Registry::load(home, &config);
    let agent = registry.usable(&name)?;
    output.result(&Row::of(&registry, agent), || {
        format!("Registered {} in {}", agent.name, path.display())
    })
}

pub fn unregister(home: &Home, name: &str, output: &mut Output) -> Result<()> {
    registry::unregister(home, name)?;
    install::uninstall(home, &name.to_lowercase())?;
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
