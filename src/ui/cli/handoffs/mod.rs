//! `tower handoff`.

mod args;
mod show;

use std::time::Duration;

pub use self::args::Command;
use self::args::Create;
use self::show::{show, table};
use super::output::Output;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::text::word;
use crate::catalog::project::working_folder;
use crate::client::prompt::{self, STDIN};
use crate::features::handoff::{self, Change, Filter, Handoff, Handoffs, Request, Status, Terms};

const PACE: Duration = Duration::from_millis(50);

fn text(given: Option<String>) -> Result<String> {
    match given.unwrap_or_default() {
        given if given == STDIN => prompt::of_words(&[given]),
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
            return handoff::work(home, crate::features::mcp::services, &id, run).await;
        }
        Command::Deliver { sink } => return handoff::deliver(home, &sink).await,
        Command::Create(new) => return create(&mut handoffs, *new, output),
        Command::Outbox(outbox) => return outbox.run(&mut handoffs, output).await,
        Command::Patrol(patrol) => return patrol.run(&mut handoffs, output),
        Command::Wait { id, timeout } => return wait(&mut handoffs, &id, timeout, output).await,
        Command::Run { id, permissions } => {
            handoffs.recover()?;
            let handoff = handoffs.run(&id, |handoff| permissions.laid_over(handoff))?;
            return output.result(&handoff, || started(&handoff));
        }
        Command::Show { id, party } => {
            handoffs.recover()?;
            let handoff = handoffs.get(&id)?;
            party.iter().try_for_each(|party| handoff.check_party(&handoff::name(party)?))?;
            return show(&mut handoffs, &handoff, None, output);
        }
        Command::List { all, inbox, outbox, party, status, active, limit } => {
            handoffs.recover()?;
            let statuses = if active { Status::ACTIVE.into() } else { status };
            let (inbox, outbox) = (inbox.or(party.clone()), outbox.or(party));
            let project = (!all && !output.json).then(|| {
                crate::base::repository::root(&std::env::current_dir().unwrap_or_default())
            });
            let fetch = |limit| {
                handoffs.list_in(project.as_deref(), &Filter { inbox, outbox, statuses, limit })
            };
            return output.listing(limit, fetch, table);
        }
    };
    let change = Change {
        actor: given.actor,
        revision: given.revision,
        ..Change::to(status, &text(given.outcome)?)
    };
    if !change.text.is_empty() && status == Status::Archived {
        return Err(Error::usage("archiving keeps no text", "leave out --outcome"));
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
    let terms = Terms::of_user(new.permissions.for_folder(working_folder(new.cwd)?)?);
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
            (None, None, Some(reason))
                if !matches!(handoff.status, Status::Acknowledged | Status::InProgress) =>
            {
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
