//! `tower mcp`: the tower's tools for agents.
//!
//! Under a tower, the process that an agent starts only copies bytes, and the tools run in that
//! tower: it knows who calls, and has the keys that agents keep from their MCP servers.

mod call;
mod conversation;
mod delegate;
mod handoffs;
mod panes;
mod protocol;
pub mod relay;
mod server;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;

use self::call::Source;
use self::server::Server;
use crate::base::config::Config;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::catalog::Registry;
use crate::catalog::project::Project;
use crate::features::herdr::Room;
use crate::host::{AgentLine, Cleanup, Services, Tools};
use crate::router::Caller;

/// For a tower whose agents get the tools.
pub fn services(home: &Home) -> Services {
    Services::live(home, &TowerTools)
}

fn check_callable(home: &Home, cwd: &Path, name: &str) -> Result<()> {
    let config = Config::load(home)?;
    Project::load(cwd)?
        .check_open_to_agents(Registry::load(home, &config).reachable(name)?, &config)
}

pub struct TowerTools;

impl Tools for TowerTools {
    fn serve(&self, home: &Home, stream: &UnixStream, line: AgentLine) {
        let serving = async {
            let (input, output) =
                tokio::net::UnixStream::from_std(stream.try_clone()?)?.into_split();
            protocol::serve(&Server::new(home, Source::Tower(line)), input, output).await;
            Ok::<_, io::Error>(())
        };
        crate::base::runtime::block_on(serving).ok();
    }

    fn cleanup(&self, home: &Home, session: &str) -> Option<Cleanup> {
        let session = Room::is_used(home, session).then(|| session.to_owned())?;
        Some(Box::new(move || {
            Room::of(&session)
                .and_then(|room| room.close())
                .unwrap_or_else(|error| tracing::warn!("{error}"))
        }))
    }
}

/// For any MCP client, on stdio.
pub async fn serve_alone(home: &Home, caller: Caller) {
    let (session, (lasts, turn)) = (caller.session.clone(), tokio::sync::watch::channel(()));
    let server = Server::new(home, Source::Alone(caller.into(), turn));
    protocol::serve(&server, tokio::io::stdin(), tokio::io::stdout()).await;
    drop(lasts);
    TowerTools.cleanup(home, &session).into_iter().for_each(|work| work());
}
