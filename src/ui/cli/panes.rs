//! `tower pane` and `tower audit`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use serde_json::json;

use super::args::timeout;
use super::output::{self, Output};
use crate::base::audit;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::signals::StopSignals;
use crate::client::prompt::{self};
use crate::features::herdr::{Herdr, PaneInfo, Source, Start, Until};

/// PANE is Herdr's id, such as w1:p2, or an agent's name there
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List Herdr's panes
    List,
    /// Print a pane's text
    Read {
        pane: String,
        #[arg(long, value_enum, default_value = "visible")]
        source: Source,
        /// The last rows, up to 1000
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
        lines: Option<u32>,
    },
    /// Type a prompt into a pane's agent, and confirm that it arrived
    Send {
        pane: String,
        /// `-` adds stdin
        #[arg(required = true)]
        prompt: Vec<String>,
        /// The kind of agent, where Herdr does not see it
        #[arg(long, value_name = "KIND")]
        tui: Option<String>,
        /// Wait for the turn's end, and print the answer
        #[arg(long)]
        wait: bool,
        #[arg(long, value_name = "TIME", default_value = "10m", value_parser = timeout, requires = "wait")]
        timeout: Duration,
        /// Allow /exit in a pane that the tower did not open
        #[arg(long)]
        yes: bool,
    },
    /// Wait for a status, or for text on the screen
    Wait {
        pane: String,
        #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "idle", value_parser = ["idle", "done", "working", "blocked", "unknown"])]
        status: Vec<String>,
        #[arg(long, alias = "match", value_name = "REGEX", conflicts_with = "status")]
        pattern: Option<regex::Regex>,
        #[arg(long, value_name = "TIME", default_value = "10m", value_parser = timeout)]
        timeout: Duration,
    },
    /// Press keys, such as enter, esc or ctrl+c, whatever is on the screen
    Keys {
        pane: String,
        #[arg(required = true)]
        keys: Vec<String>,
        /// Allow ctrl+c and ctrl+d in a pane that the tower did not open
        #[arg(long)]
        yes: bool,
    },
    /// Start an agent's TUI, and wait until it is up
    Start {
        kind: String,
        /// A pane at its shell's prompt [default: a new workspace]
        #[arg(long, value_name = "PANE")]
        pane: Option<String>,
        #[arg(long, value_name = "DIR", default_value = ".")]
        cwd: PathBuf,
        /// Make it ask before it acts
        #[arg(long)]
        ask: bool,
    },
    /// Close a pane that the tower opened, or end the agent in another
    Stop {
        pane: String,
        /// Close the other pane too
        #[arg(long)]
        close: bool,
        /// Needed for what the tower did not start
        #[arg(long)]
        yes: bool,
    },
    /// Keep other towers out of a pane while COMMAND runs, or until Ctrl-C
    Hold {
        pane: String,
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Open a branch's git worktree as a workspace, and make it if need be
    Worktree {
        branch: String,
        /// What a new branch starts from
        #[arg(long, value_name = "REF")]
        base: Option<String>,
        /// A folder of the repository
        #[arg(long, value_name = "DIR", default_value = ".")]
        cwd: PathBuf,
    },
}

pub async fn run(command: Command, output: &mut Output) -> Result<()> {
    let herdr = Herdr::connect()?;
    let folder = |cwd| crate::catalog::project::working_folder(Some(cwd));
    match command {
        Command::List => {
            let panes = herdr.list()?;
            output.result(&panes, || table(&panes))
        }
        Command::Read { pane, source, lines } => {
            let mut pane = herdr.pane(&pane)?;
            let text = pane.read(source, lines)?;
            output.result(
                &json!({"pane_id": pane.info().pane_id, "source": source, "text": text}),
                || text.trim_end().into(),
            )
        }
        Command::Send { pane, prompt, tui, wait, timeout, yes } => {
            let (text, mut pane) = (prompt::of_words(&prompt)?, herdr.pane(&pane)?);
            tui.inspect(|kind| pane.assume(kind));
            let (mut document, error, text) = if wait {
                let reply = pane.ask(&text, yes, timeout)?;
                if reply.from_screen && !output.json {
                    output::remark(crate::client::SCREEN_NOTE);
                }
                (json!(reply), reply.error, reply.text)
            } else {
                let delivery = pane.send(&text, yes)?;
                (json!(delivery), pane.refusal(&delivery), "delivered".into())
            };
            (document["pane_id"], document["error"]) = (json!(pane.info().pane_id), json!(error));
            conclude(output, &document, error, &text)
        }
        Command::Wait { pane, status, pattern, timeout } => {
            let waited = herdr
                .pane(&pane)?
                .wait(&pattern.map_or(Until::Status(status), Until::Output), timeout);
            conclude(
                output,
                &json!(waited),
                waited.error,
                waited.line.as_deref().unwrap_or("matched"),
            )
        }
        Command::Keys { pane, keys, yes } => {
            let mut pane = herdr.pane(&pane)?;
            pane.keys(&keys, yes)?;
            output.result(pane.info(), || "pressed".into())
        }
        Command::Start { kind, pane, cwd, ask } => {
            let pane = herdr.start(&Start { kind, cwd: folder(cwd)?, pane, asks: ask })?;
            output.result(pane.info(), || pane.info().pane_id.clone())
        }
        Command::Stop { pane, close, yes } => {
            let mut pane = herdr.pane(&pane)?;
            pane.stop(close, yes)?;
            let closed = close || pane.info().owned;
            output.result(&json!({"pane_id": pane.info().pane_id, "closed": closed}), || {
                if closed { "closed" } else { "stopped" }.into()
            })
        }
        Command::Hold { pane, command } => {
            let mut signals = StopSignals::new()?;
            let mut pane = herdr.pane(&pane)?;
            let _hold = pane.hold()?;
            let Some((program, args)) = command.split_first() else {
                output.result(pane.info(), || "holding, until Ctrl-C".into())?;
                signals.next().await;
                return Ok(());
            };
            let mut command = std::process::Command::new(program);
            crate::process::die_with_parent(command.args(args).envs([pane.pass()]));
            let mut command = tokio::process::Command::from(command);
            let status = tokio::select! {
                status = command.kill_on_drop(true).status() => status,
                () = signals.next() => return Err(crate::client::cancelled()),
            };
            match status.map_err(|cause| {
                Error::usage(format!("cannot run {program}: {cause}"), "check its name")
            })? {
                status if status.success() => Ok(()),
                status => Err(Error::new(
                    Kind::Failed,
                    format!("{program} ended with {status}"),
                    "see its output",
                )),
            }
        }
        Command::Worktree { branch, base, cwd } => {
            let worktree = herdr.worktree(&folder(cwd)?, &branch, base.as_deref())?;
            output.result(&worktree, || {
                format!(
                    "{} in the workspace {}, pane {}",
                    worktree.path, worktree.workspace_id, worktree.pane_id
                )
            })
        }
    }
}

/// The document is printed on failure too, since it says how far things got.
fn conclude(
    output: &mut Output,
    document: &serde_json::Value,
    error: Option<Error>,
    text: &str,
) -> Result<()> {
    if output.json || error.is_none() {
        output.result(document, || text.into())?;
    }
    error.map_or(Ok(()), Err)
}

fn table(panes: &[PaneInfo]) -> String {
    let cells = |pane: &PaneInfo| {
        let [name, cwd] = ["name", "cwd"].map(|field| {
            pane.more.get(field).and_then(|text| text.as_str()).unwrap_or_default().into()
        });
        let owner = if pane.owned { "tower" } else { "you" };
        [
            pane.pane_id.clone(),
            pane.agent.clone().unwrap_or_default(),
            name,
            pane.agent_status.clone(),
            owner.into(),
            cwd,
        ]
    };
    output::table(
        ["PANE", "AGENT", "NAME", "STATUS", "OPENED BY", "FOLDER"],
        panes.iter().map(cells),
    )
}

pub fn audit(home: &Home, limit: usize, output: &mut Output) -> Result<()> {
    let records = audit::read(home);
    let records = &records[records.len().saturating_sub(limit)..];
    output.result(&records, || {
        let cells = |record: &audit::Record| {
            let session = record.session.iter().flat_map(|id| id.chars().take(8)).collect();
            [
                record.time.clone(),
                record.actor.clone(),
                session,
                record.action.clone(),
                record.target.clone(),
                record.outcome.clone(),
            ]
        };
        output::table(
            ["TIME", "ACTOR", "SESSION", "ACTION", "TARGET", "OUTCOME"],
            records.iter().map(cells),
        )
    })
}
