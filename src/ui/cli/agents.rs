//! `tower router register`, `unregister` and `login`.

use serde_json::json;

use super::args::Register;
use super::output::{self, Output};
use crate::base::config::Config;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::catalog::install::{self, Index};
use crate::catalog::{self, Agent, Channel, Manifest, Registry};
use crate::client;
use crate::features::herdr::{Herdr, Pane};
use crate::ui::overview::AgentRow as Row;

pub async fn register(home: &Home, register: Register, output: &mut Output) -> Result<()> {
    let (config, name) = (Config::load(home)?, catalog::checked_name(&register.name)?);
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
    let path = if register.tui.is_some() || register.pane.is_some() {
        catalog::register(home, &name, in_pane(register.tui, register.pane, manifest)?)?
    } else if is_install {
        let index = Index::fetch(home, &config)?;
        index.offline.iter().for_each(output::warn);
        install::install(home, &name, index.find(&name)?, manifest).await?
    } else {
        catalog::register(home, &name, manifest)?
    };
    let registry = Registry::load(home, &config);
    // One in a pane is registered even while Herdr is not running.
    let agent = registry
        .all()
        .find(|agent| agent.name == name)
        .map_or_else(|| registry.usable(&name), Ok)?;
    output.result(&Row::of(&registry, agent), || {
        format!("Registered {} in {}", agent.name, path.display())
    })
}

fn in_pane(kind: Option<String>, pane: Option<String>, manifest: Manifest) -> Result<Manifest> {
    let mut pane = pane.map(|id| Herdr::connect()?.pane(&id)).transpose()?;
    let kind = kind.or(pane.as_mut().map(Pane::kind).transpose()?.flatten());
    let pane = pane.map(|pane| pane.info().clone());
    let tui = Agent::of_tui(&kind.ok_or_else(|| {
        Error::usage("Herdr sees no agent in that pane", "say which it is with --tui KIND")
    })?)?;
    if pane.is_none() {
        tui.tui_launch(false)?;
    }
    let description = pane.as_ref().map_or(tui.manifest.description.clone(), |pane| {
        format!("{} in your pane {}", tui.kind(), pane.pane_id)
    });
    let pane_folder =
        pane.as_ref().and_then(|pane| pane.more.get("cwd")?.as_str().map(String::from));
    let (pane, terminal) = pane.map(|pane| (pane.pane_id, pane.terminal_id)).unzip();
    Ok(Manifest {
        channel: Channel::Pane,
        like: Some(tui.kind().into()),
        description,
        pane,
        terminal,
        pane_folder,
        ..manifest
    })
}

pub fn unregister(home: &Home, name: &str, output: &mut Output) -> Result<()> {
    catalog::unregister(home, name)?;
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
        format!("{name} opens sessions. Only a prompt shows whether its key works: tower ask --target {name} hello")
    })
}
