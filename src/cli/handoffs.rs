//! `tower handoff`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use super::args::{Permissions, timeout};
use super::outbox;
use super::output::{self, Output};
use crate::client::prompt::{self, STDIN};
use crate::error::{Error, Kind, Result};
use crate::handoff::{self, Change, Filter, Handoff, Handoffs, Request, Status, Terms};
use crate::home::Home;
use crate::project::working_folder;
use crate::text::{one_line, word};

const PACE: Duration = Duration::from_millis(50);

/// ID is a handoff's id, or the start of it
#[derive(Subcommand)]
pub enum Command {
    /// Record a handoff, and start its recipient if that is a registered agent
    Create(Box<Create>),
    /// List handoffs, the latest first
    List {
        /// Only those to this party
        #[arg(long, visible_alias = "to", value_name = "AGENT")]
        inbox: Option<String>,
        /// Only those from this party
        #[arg(long, visible_alias = "from", value_name = "AGENT")]
        outbox: Option<String>,
        /// Both of the above
        #[arg(long = "as", value_name = "AGENT", conflicts_with_all = ["inbox", "outbox"])]
        party: Option<String>,
        /// [default: all]
        #[arg(long, value_name = "A,B", value_enum, value_delimiter = ',', ignore_case = true)]
        status: Vec<Status>,
        /// Only those with work left
        #[arg(long, conflicts_with = "status")]
        active: bool,
        /// At most this many [default: 50, and with --json all]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print a handoff and its history
    Show {
        id: String,
        /// Fail unless this is one of its parties
        #[arg(long = "as", value_name = "AGENT")]
        party: Option<String>,
    },
    /// Say that the recipient has it
    Ack(Move),
    /// Say that the recipient works on it
    Start(Move),
    /// Say why the recipient cannot go on
    Block(Move),
    /// End it with an outcome
    Close(Move),
    /// Take it back, with a reason; a running agent is stopped
    Cancel(Move),
    /// Put a closed or cancelled one away
    Archive(Move),
    /// Have the recipient's agent carry out an open or a blocked one
    Run {
        id: String,
        #[command(flatten)]
        permissions: Permissions,
    },
    /// Wait until it is blocked or has ended; only a closed one exits 0
    Wait {
        id: String,
        #[arg(long, value_name = "TIME", value_parser = timeout)]
        timeout: Option<Duration>,
    },
    /// List, send and replay the events that are not delivered
    Outbox(outbox::Outbox),
    /// Find those that nobody attends to, and remind of each once
    Patrol(outbox::Patrol),
    #[command(hide = true)]
    Work { id: String, run: u32 },
    #[command(hide = true)]
    Courier { sink: String },
}

#[derive(Args)]
pub struct Create {
    #[arg(long, value_name = "AGENT")]
    from: String,
    #[arg(long, value_name = "AGENT")]
    to: String,
    #[arg(long, allow_hyphen_values = true)]
    subject: String,
    /// What is to be done; `-` is stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    action: String,
    /// What the recipient needs to know; `-` is stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    context: Option<String>,
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    constraints: Option<String>,
    /// low, medium, high or urgent
    #[arg(long)]
    priority: Option<String>,
    #[arg(long, value_name = "WORD")]
    issue_type: Option<String>,
    /// A date or a time, such as 2027-03-01 or 2027-03-01T17:00
    #[arg(long, value_name = "WHEN")]
    due: Option<String>,
    /// A file that it is about; may be repeated
    #[arg(long)]
    path: Vec<String>,
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// A repeat with the same key gives the first record
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Start no agent
    #[arg(long)]
    record_only: bool,
    /// The folder to work in [default: the current one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    permissions: Permissions,
}

#[derive(Args)]
pub struct Move {
    id: String,
    /// Fail unless this party may make the move [default: the party that may]
    #[arg(long = "as", value_name = "AGENT")]
    actor: Option<String>,
    /// The outcome, or for block and cancel the reason; `-` is stdin
    #[arg(long, visible_alias = "reason", value_name = "TEXT", allow_hyphen_values = true)]
    outcome: Option<String>,
    /// Fail if it has changed since this revision
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
}

fn text(given: Option<String>) -> Result<String> {
    match given.unwrap_or_default() {
        given if given == STDIN => prompt::text(&[], None, true),
        given => Ok(given),
    }
}

pub async fn run(home: &Home, command: Command, output: &mut Output) -> Result<()> {
    let mut handoffs = Handoffs::open(home)?;
    let (status, given) = match command {
        Command::Ack(given) => (Status::Acknowledged, given),
        Command::Start(given) => (Status::InProgress, given),
        Command::Block(given) => (Status::Blocked, given),
        Command::Close(given) => (Status::Closed, given),
        Command::Cancel(given) => (Status::Cancelled, given),
        Command::Archive(given) => (Status::Archived, given),
        Command::Work { id, run } => {
            return handoff::work(home, crate::tools::services, &id, run).await;
        }
        Command::Courier { sink } => return handoff::deliver(home, &sink).await,
        Command::Create(new) => return create(&mut handoffs, *new, output),
        Command::Outbox(outbox) => return outbox.run(&mut handoffs, output).await,
        Command::Patrol(patrol) => return patrol.run(&mut handoffs, output),
        Command::Wait { id, timeout } => return wait(&mut handoffs, &id, timeout, output).await,
        Command::Run { id, permissions } => {
            handoffs.recover()?;
            let handoff = handoffs.run(&id, permissions.given())?;
            return output.result(&handoff, || started(&handoff));
        }
        Command::Show { id, party } => {
            handoffs.recover()?;
            let handoff = handoffs.get(&id)?;
            party.iter().try_for_each(|party| handoff.check_party(&handoff::name(party)?))?;
            return show(&mut handoffs, &handoff, None, output);
        }
        Command::List { inbox, outbox, party, status, active, limit } => {
            handoffs.recover()?;
            let statuses = if active { Status::ACTIVE.into() } else { status };
            let (inbox, outbox) = (inbox.or(party.clone()), outbox.or(party));
            return output.listing(
                limit,
                |limit| handoffs.list(&Filter { inbox, outbox, statuses, limit }),
                table,
            );
        }
    };
    let change = Change {
        actor: given.actor,
        revision: given.revision,
        ..Change::to(status, &text(given.outcome)?)
    };
    if !change.text.is_empty()
        && !matches!(status, Status::Closed | Status::Blocked | Status::Cancelled)
    {
        return Err(Error::usage(
            "only close, block and cancel keep a text",
            "leave out --outcome",
        ));
    }
    let hint = |error: Error| Error {
        hint: error.hint.replace("in `outcome`", "with --outcome"),
        ..error
    };
    let handoff = handoffs.announce(&given.id, &change).map_err(hint)?;
    output.result(&handoff, || {
        format!("{} is {}, at revision {}", handoff.id, word(handoff.status), handoff.revision)
    })
}

fn create(handoffs: &mut Handoffs, new: Create, output: &mut Output) -> Result<()> {
    if new.action == STDIN && new.context.as_deref() == Some(STDIN) {
        return Err(Error::usage(
            "--action and --context cannot both be stdin",
            "give one as an argument",
        ));
    }
    let request = Request {
        minimal_context: text(new.context)?,
        constraints: new.constraints.unwrap_or_default(),
        priority: new.priority.unwrap_or_default(),
        issue_type: new.issue_type.unwrap_or_default(),
        due_at: new.due,
        related_paths: new.path,
        correlation_id: new.correlation_id,
        ..Request::new(&new.from, &new.to, &new.subject, &text(Some(new.action))?)
    };
    if request.due_at.is_some() && request.due().is_none() {
        return Err(Error::usage(
            "--due is no date or time",
            "write it as 2027-03-01 or 2027-03-01T17:00",
        ));
    }
    let terms = Terms::of_user(working_folder(new.cwd)?, new.permissions.policy());
    let handoff =
        handoffs.hand_over(request, new.idempotency_key.as_deref(), terms, new.record_only)?;
    output.result(&handoff, || started(&handoff))
}

fn started(Handoff { id, status, dispatch, request, .. }: &Handoff) -> String {
    match (dispatch, status) {
        (Some(_), _) => format!(
            "{id}\n{} does it in the background: `tower handoff wait {id}` gives the outcome.",
            request.recipient
        ),
        (None, Status::Open) => format!(
            "{id}\nIt is recorded, and no agent was started: it waits for {}.",
            request.recipient
        ),
        (None, status) => format!("{id}\nIt was recorded before, and is {}.", word(status)),
    }
}

async fn wait(
    handoffs: &mut Handoffs,
    id: &str,
    limit: Option<Duration>,
    output: &mut Output,
) -> Result<()> {
    let started = std::time::Instant::now();
    let (handoff, error) = loop {
        handoffs.recover()?;
        let handoff = handoffs.get(id)?;
        let short = |kind, what: String| {
            Some(Error::new(kind, format!("{} {what}", handoff.id), "see `tower handoff show`"))
        };
        let error = match (handoff.dispatch, &handoff.outcome, &handoff.reason) {
            (None, Some(_), _) => None,
            (None, None, Some(reason)) => {
                short(Kind::Failed, format!("is {}: {reason}", word(handoff.status)))
            }
            _ if limit.is_some_and(|limit| started.elapsed() >= limit) => {
                short(Kind::Timeout, "has not ended in time".into())
            }
            _ => {
                tokio::time::sleep(PACE).await;
                continue;
            }
        };
        break (handoff, error);
    };
    match &handoff.outcome {
        Some(outcome) if !output.json => output.result(&(), || outcome.clone())?,
        _ if output.json => show(handoffs, &handoff, error.as_ref(), output)?,
        _ => {}
    }
    error.map_or(Ok(()), Err)
}

fn show(
    handoffs: &mut Handoffs,
    handoff: &Handoff,
    error: Option<&Error>,
    output: &mut Output,
) -> Result<()> {
    let (history, mut document) = (handoffs.store.history(&handoff.id)?, json!(handoff));
    document["history"] = json!(history);
    error.inspect(|error| document["error"] = json!(error));
    output.result(&document, || {
        let (request, or_none) =
            (&handoff.request, |text: &Option<String>| text.clone().unwrap_or_default());
        let doing =
            handoff.dispatch.map(|dispatch| format!(", {}", word(dispatch))).unwrap_or_default();
        let facts = [
            (
                "Status",
                format!("{}{doing}, at revision {}", word(handoff.status), handoff.revision),
            ),
            (
                "From",
                format!(
                    "{} to {}, {} priority",
                    request.sender, request.recipient, request.priority
                ),
            ),
            (
                "Folder",
                format!("{}, with {}", handoff.terms.cwd.display(), handoff.terms.policy.flag()),
            ),
            ("Due", or_none(&request.due_at)),
            ("Action", request.requested_action.clone()),
            ("Context", request.minimal_context.clone()),
            ("Keep to", request.constraints.clone()),
            ("Paths", request.related_paths.join("\n")),
            ("Sent", output::local(&or_none(&handoff.sent_at))),
            ("Session", or_none(&handoff.session)),
            ("Reason", or_none(&handoff.reason)),
            ("Outcome", or_none(&handoff.outcome)),
        ];
        let facts = facts.iter().filter(|(_, text)| !text.is_empty());
        let facts: String = facts
            .map(|(label, text)| format!("{label:8} {}\n", text.replace('\n', "\n         ")))
            .collect();
        let rows = history.iter().map(|entry| {
            let event = &entry.event;
            let text = Some(&*event.resolution_summary)
                .filter(|text| *text != "pending")
                .unwrap_or_default();
            let what = event.event_type.trim_start_matches("handoff_").into();
            [
                event.revision.to_string(),
                output::local(&event.occurred_at),
                what,
                event.actor.clone(),
                one_line(text, 60),
            ]
        });
        format!(
            "{}: {}\n\n{facts}\n{}",
            handoff.id,
            request.subject,
            output::table(["REV", "TIME", "EVENT", "BY", "TEXT"], rows)
        )
    })
}

fn table(handoffs: &[Handoff]) -> String {
    let cells = |own: &Handoff| {
        let Request { sender, recipient, subject, .. } = &own.request;
        [
            own.id.clone(),
            word(own.status),
            sender.clone(),
            recipient.clone(),
            output::local(&own.updated_at),
            one_line(subject, 60),
        ]
    };
    match handoffs {
        [] => "No handoffs".into(),
        _ => output::table(
            ["ID", "STATUS", "FROM", "TO", "UPDATED", "SUBJECT"],
            handoffs.iter().map(cells),
        ),
    }
}
