//! `tower serve` and `tower token`.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::output::{self, Output};
use super::permissions::PermissionFlags;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::signals::StopSignals;
use crate::catalog::project::working_folder;
use crate::features::handoff::{self, Terms};
use crate::store::{Holder, Store, Token};
use crate::ui::web::Server;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Make a token, and print it this once
    Create {
        /// The party whose handoffs it reaches
        #[arg(required_unless_present = "owner")]
        agent: Option<String>,
        /// Instead, one that may do everything
        #[arg(long, conflicts_with_all = ["agent", "cwd", "PermissionFlags"])]
        owner: bool,
        /// Where the handoffs that it creates are carried out [default: the current folder]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        #[command(flatten)]
        permissions: PermissionFlags,
    },
    /// List the tokens, by id
    List,
    /// End a token, or all of an agent's
    Revoke {
        #[arg(value_name = "ID|AGENT")]
        name: String,
    },
}

pub async fn serve(home: &Home, port: u16, output: &mut Output) -> Result<()> {
    let mut signals = StopSignals::new()?;
    let server = Server::bind(home, working_folder(None)?, port).await?;
    let link = format!("{}/?token={}", server.url, server.token);
    output.result(&json!({"url": server.url, "token": server.token, "link": link}), || {
        format!("Open this link, and keep it to yourself: it signs you in.\n{link}")
    })?;
    tokio::select! {
        () = server.serve() => {}
        signal = signals.next_by_name() => tracing::info!("the server ends: it got {signal}"),
    }
    Ok(())
}

pub fn tokens(home: &Home, command: Command, output: &mut Output) -> Result<()> {
    let mut store = Store::open(home)?;
    match command {
        Command::Create { agent, cwd, permissions, .. } => {
            let holder = match agent {
                Some(agent) => Holder::Agent {
                    agent: handoff::name(&agent)?,
                    terms: Terms::of_user(permissions.for_folder(working_folder(cwd)?)?).into(),
                },
                None => Holder::Owner,
            };
            let (id, token) = store.add_token(&holder, None)?;
            output.result(&json!({"id": id, "token": token}), || token.clone())
        }
        Command::List => {
            let tokens = store.tokens()?;
            let cells = |token: &Token| {
                let (name, reach) = match &token.holder {
                    Holder::Owner | Holder::Link => (
                        if token.expires.is_some() { "owner, by link" } else { "owner" },
                        "everything".into(),
                    ),
                    Holder::Agent { agent, terms } => (
                        &**agent,
                        format!(
                            "handoffs in {}, {}",
                            terms.cwd.display(),
                            terms.permissions.flags()
                        ),
                    ),
                };
                let [created, expires] =
                    [&token.created, token.expires.as_deref().unwrap_or_default()]
                        .map(output::local);
                [token.id.clone(), name.into(), created, expires, reach]
            };
            output.result(&tokens, || match &tokens[..] {
                [] => "No tokens".into(),
                all => output::table(
                    ["ID", "FOR", "MADE", "EXPIRES", "REACHES"],
                    all.iter().map(cells),
                ),
            })
        }
        Command::Revoke { name } => {
            let count = store.revoke(&name)?;
            output.result(&json!({"revoked": count}), || format!("Revoked: {count}"))
        }
    }
}
