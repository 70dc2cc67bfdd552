//! Carrying handoffs out. A few background processes take the queued ones, the oldest first.

use std::cell::RefCell;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use super::Handoffs;
use super::post::Post;
use super::record::{Change, Dispatch, Handoff, Status};
use super::request::TEXT_LIMIT;
use crate::client::{self, Asks, Job, Print, Report};
use crate::driver::Services;
use crate::error::{Error, Kind, Result};
use crate::home::Home;
use crate::registry::Source;
use crate::signals::StopSignals;
use crate::{files, presence};

const WORKERS: usize = 4;
const PACE: Duration = Duration::from_millis(200);

pub fn call(home: &Home) -> Result<()> {
    for number in 0..WORKERS {
        if Post::fill(home, &format!("worker {number}"), &["handoff", "work"])? {
            break;
        }
    }
    Ok(())
}

/// Locked for as long as a worker has the handoff.
pub fn lock_file(home: &Home, id: &str) -> PathBuf {
    home.running().join(format!("{id}.work"))
}

pub async fn work(home: &Home, services: fn(&Home) -> Services) -> Result<()> {
    let (post, handoffs) = (Post::inherit()?, RefCell::new(Handoffs::open(home)?));
    let mut signals =
        StopSignals::new().map_err(|cause| Error::system("watch for signals", cause))?;
    loop {
        let claimed = claim(home, &mut handoffs.borrow_mut())?;
        let Some((handoff, _lock)) = claimed else {
            match post.stays(|| {
                Ok(!handoffs.borrow_mut().store.dispatched(Dispatch::Queued, 1)?.is_empty())
            })? {
                true => continue,
                false => return Ok(()),
            }
        };
        let mut is_leaving = false;
        let stop = async {
            tokio::select! {
                () = signals.next() => is_leaving = true,
                () = called_off(&handoffs, &handoff.id) => {}
            }
            Error::new(
                Kind::Cancelled,
                "its worker was stopped",
                "the agent may have done part of the work",
            )
        };
        let report = carry_out(home, services, &handoffs, &handoff, stop).await;
        settle(&mut handoffs.borrow_mut(), &handoff, report)?;
        std::fs::remove_file(lock_file(home, &handoff.id)).ok();
        if is_leaving {
            return Ok(());
        }
    }
}

/// It is marked as running before anything is sent, so that no crash can make it run twice.
fn claim(home: &Home, handoffs: &mut Handoffs) -> Result<Option<(Handoff, File)>> {
    while let Some(id) = handoffs.store.dispatched(Dispatch::Queued, 1)?.pop() {
        let mut lock = None;
        let handoff = handoffs.update(&id, |handoff, _| {
            if handoff.dispatch == Some(Dispatch::Queued) {
                lock = Some(presence::publish(&lock_file(home, &id), |_| Ok(()))?);
                (handoff.dispatch, handoff.sent_at, handoff.session) =
                    (Some(Dispatch::Running), None, None);
            }
            Ok(None)
        })?;
        if let Some(lock) = lock {
            return Ok(Some((handoff.0, lock)));
        }
    }
    Ok(None)
}

async fn called_off(handoffs: &RefCell<Handoffs>, id: &str) {
    // Archiving can follow a cancel at once, and keeps its reason.
    let is_cancelled =
        |own: Handoff| !Status::ACTIVE.contains(&own.status) && own.outcome.is_none();
    while !handoffs.borrow_mut().get(id).is_ok_and(is_cancelled) {
        tokio::time::sleep(PACE).await;
    }
}

async fn carry_out(
    home: &Home,
    services: fn(&Home) -> Services,
    handoffs: &RefCell<Handoffs>,
    handoff: &Handoff,
    stop: impl Future<Output = Error>,
) -> Report {
    let Handoff { id, request, terms, .. } = handoff;
    if !terms.cwd.is_dir() {
        let message = format!("its folder {} is gone", terms.cwd.display());
        return Report::failed(Error::new(Kind::NotFound, message, "create the handoff again"));
    }
    // The built-in agents take a question, and would search for the words around it.
    let is_builtin = handoffs
        .borrow_mut()
        .agent(&request.recipient)
        .is_ok_and(|agent| agent.is_some_and(|own| own.source == Source::Builtin));
    let text = if is_builtin { request.requested_action.clone() } else { request.prompt(id) };
    let asks = if terms.may_ask { Asks::Approvals(format!("handoff {id}")) } else { Asks::Nobody };
    let job = Job {
        target: Some(request.recipient.clone()),
        depth: terms.depth,
        ..Job::new(terms.folder.clone(), &text, terms.policy, asks)
    };
    let show = |print| {
        let mut handoffs = handoffs.borrow_mut();
        let noted = match print {
            Print::Sent { session, .. } => handoffs.update_and_tell(id, |own, now| {
                (own.sent_at, own.session) = (Some(now.into()), Some(session));
                Ok(None)
            }),
            Print::Delivered => {
                handoffs.update_and_tell(id, |own, now| match own.revision == handoff.revision {
                    true => own.apply(
                        &Change { automatic: true, ..Change::to(Status::Acknowledged, "") },
                        now,
                    ),
                    false => Ok(None),
                })
            }
            _ => return,
        };
        noted.inspect_err(|error| tracing::warn!("{error}")).ok();
    };
    let turn = async |line| client::alone(home, services(home), &terms.cwd, job, line).await;
    client::oversee(turn, stop, show, |_, _| async { false }).await
}

/// What the agent or a person has decided meanwhile stands.
fn settle(handoffs: &mut Handoffs, claimed: &Handoff, report: Report) -> Result<()> {
    let text = Some(report.text.trim())
        .filter(|text| !text.is_empty())
        .unwrap_or("The agent ended its turn without a word.");
    let change = match &report.error {
        None => Change::to(Status::Closed, &crate::journal::clip(text, TEXT_LIMIT - 100)),
        Some(error) => Change::to(Status::Blocked, &error.to_string()),
    };
    let settle = |own: &mut Handoff, now: &str| {
        own.dispatch = None;
        let is_decided = own.status == Status::Blocked && own.revision != claimed.revision;
        if is_decided || !Status::ACTIVE.contains(&own.status) {
            Ok(None)
        } else {
            own.apply(&change, now)
        }
    };
    handoffs.update_and_tell(&claimed.id, settle).map(drop)
}

/// Blocks the handoff if its worker has died.
pub fn recover(home: &Home, handoffs: &mut Handoffs, id: &str) -> Result<()> {
    let lock = lock_file(home, id);
    if files::is_locked(&lock) {
        return Ok(());
    }
    let reason = format!(
        "its worker died, and the work may have begun (check what was done; then close it, or run `tower handoff run {id}`)"
    );
    handoffs.update_and_tell(id, |own, now| {
        if own.dispatch != Some(Dispatch::Running) || files::is_locked(&lock) {
            return Ok(None);
        }
        own.dispatch = None;
        std::fs::remove_file(&lock).ok();
        match Status::ACTIVE.contains(&own.status) {
            true => own.apply(&Change::to(Status::Blocked, &reason), now),
            false => Ok(None),
        }
    })?;
    Ok(())
}
