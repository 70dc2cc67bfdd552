//! Trying agents by a real handshake, without sending them a prompt.

use std::time::Duration;

use futures_util::StreamExt;
use indicatif::ProgressBar;
use serde_json::json;

use super::connection::{Connection, with_host};
use crate::acp::{field, method};
use crate::base::config::Config;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::catalog::{Agent, Registry};
use crate::host::Services;
use crate::router::ClientKind;
use crate::router::extension::Terms;

/// A dozen real agents that start at once on a small machine take a minute; four take seconds.
const AT_ONCE: usize = 4;
const DEADLINE: Duration = Duration::from_secs(30);
/// A runner such as `npx` must not download just because the tower looked.
const OFFLINE: [(&str, &str); 2] = [("npm_config_offline", "true"), ("UV_OFFLINE", "1")];

/// Probes the chosen agents, and records in the registry and its cache what they showed.
pub async fn probe_all(
    home: &Home,
    config: &Config,
    registry: &mut Registry,
    wanted: impl Fn(&Registry, &Agent) -> bool,
) {
    let config = Config { start_timeout: config.start_timeout.min(DEADLINE), ..config.clone() };
    let alone = |agent: &Agent| {
        let mut agent = agent.clone();
        agent.manifest.env.extend(OFFLINE.map(|(name, value)| (name.into(), value.into())));
        (agent.name.clone(), registry.only(agent))
    };
    let jobs: Vec<_> = registry
        .installed()
        .filter(|agent| wanted(registry, agent))
        .map(|agent| alone(agent))
        .collect();
    let bar = ProgressBar::new(jobs.len() as u64);
    let mut probes = futures_util::stream::iter(jobs)
        .map(async |(name, alone)| {
            let (_, alone) = with_host(
                home,
                Services::default(),
                config.clone(),
                alone,
                ClientKind::SCRIPT,
                async |host| probe(host, &name).await,
            )
            .await;
            (name, alone)
        })
        .buffer_unordered(AT_ONCE);
    bar.tick();
    while let Some((name, alone)) = probes.next().await {
        registry
            .learn(&name, |profile| *profile = alone.profile(&name).cloned().unwrap_or_default());
        bar.inc(1);
    }
    bar.finish_and_clear();
}

pub async fn probe(mut connection: Connection, agent: &str) -> Result<()> {
    connection.initialize().await?;
    open_session(&mut connection, agent).await
}

/// The session is opened in an empty folder, so that no project's settings are run.
pub async fn open_session(connection: &mut Connection, agent: &str) -> Result<()> {
    let folder =
        tempfile::tempdir().map_err(|cause| Error::file("use", &std::env::temp_dir(), cause))?;
    let session = connection.new_session(folder.path()).await?;
    let terms = Terms { target: Some(agent.into()), probe: true, ..Terms::default() };
    let params = json!({field::SESSION_ID: session, "prompt": [], field::META: terms});
    connection.call(method::PROMPT, params, |_, _| {}).await.map(drop)
}
