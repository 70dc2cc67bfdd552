//! Carrying handoffs out. Each has a background process of its own, with its creator's environment.

use std::cell::RefCell;
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Handoffs;
use super::post::{self, Post};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::base::signals::StopSignals;
use crate::catalog::Source;
use crate::client::{self, Asks, Job, Print, Report};
use crate::host::Services;
use crate::host::socket::CancelSocket;
use crate::store::records::handoff::{Change, Dispatch, Handoff, Status};
use crate::store::records::request::TEXT_LIMIT;

const AT_ONCE: usize = 4;
const PACE: Duration = Duration::from_millis(100);
/// For a store that is full or locked when the answer comes.
const TIME_TO_SETTLE: Duration = Duration::from_secs(600);

/// Locked for as long as this run's worker lives.
fn lock_file(home: &Home, handoff: &Handoff) -> PathBuf {
    home.running().join(format!("{}.{}.work", handoff.id, handoff.runs))
}

pub fn call(home: &Home, handoff: &Handoff) -> Result<()> {
    Post::fill(
        &lock_file(home, handoff),
        &["handoff", "work", &handoff.id, &handoff.runs.to_string()],
    )
}

fn socket_name(id: &str, run: u32) -> String {
    format!("work-{}", crate::base::files::name_for(format!("{id}.{run}").as_ref()))
}

/// For a handoff that is no longer to run. It does nothing if it has no worker.
pub fn call_off(home: &Home, handoff: &Handoff) {
    CancelSocket::cancel(home, &socket_name(&handoff.id, handoff.runs));
}

/// Only the first in line looks for a place, and the others wait for it.
fn wait_for_a_place(home: &Home) -> Result<File> {
    let open = |name: &str| post::open(&home.running().join(format!("workers.{name}")));
    let line = open("line")?;
    line.lock().map_err(|cause| Error::system("wait in line", cause))?;
    let mut places =
        (0..AT_ONCE).map(|number| open(&number.to_string())).collect::<Result<Vec<_>>>()?;
    loop {
        if let Some(free) = places.iter().position(|place| place.try_lock().is_ok()) {
            return Ok(places.swap_remove(free));
        }
        std::thread::sleep(PACE);
    }
}

pub async fn work(home: &Home, services: fn(&Home) -> Services, id: &str, run: u32) -> Result<()> {
    let (_post, _place) = (Post::inherit()?, wait_for_a_place(home)?);
    let (mut signals, mut socket) =
        (StopSignals::new()?, CancelSocket::listen(home, &socket_name(id, run))?);
    let (mut handoffs, mut is_claimed) = (Handoffs::open(home)?, false);
    // It is marked as running before anything is sent, so that no crash can make it run twice.
    let (handoff, _) = handoffs.update(id, |own, _| {
        is_claimed = own.runs == run && own.dispatch == Some(Dispatch::Queued);
        if is_claimed {
            (own.dispatch, own.sent_at, own.session) = (Some(Dispatch::Running), None, None);
        }
        Ok(None)
    })?;
    let (handoff, handoffs) = (Handoff { runs: run, ..handoff }, RefCell::new(handoffs));
    if is_claimed {
        let stop = async {
            tokio::select! { () = signals.next() => {}, () = socket.cancelled() => {} }
            Error::new(
                Kind::Cancelled,
                "its worker was stopped",
                "the agent may have done part of the work",
            )
        };
        let report = carry_out(home, services, &handoffs, &handoff, stop).await;
        let (mut handoffs, ended) = (handoffs.into_inner(), Instant::now());
        while let Err(error) = settle(&mut handoffs, &handoff, &report) {
            if error.kind != Kind::Store
                || ended.elapsed() > TIME_TO_SETTLE
                || !home.store().exists()
            {
                return Err(error);
            }
            tokio::time::sleep(PACE * 10).await;
        }
    }
    std::fs::remove_file(lock_file(home, &handoff)).ok();
    Ok(())
}

fn is_still_running(now: &Handoff, claimed: &Handoff) -> bool {
    now.runs == claimed.runs && now.dispatch == Some(Dispatch::Running)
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
        .is_ok_and(|agent| agent.is_some_and(|agent| agent.source == Source::Builtin));
    let text = if is_builtin { request.requested_action.clone() } else { request.prompt(id) };
    let asks = if terms.may_ask { Asks::Approvals(format!("handoff {id}")) } else { Asks::Nobody };
    let job = Job {
        target: Some(request.recipient.clone()),
        depth: terms.depth,
        witness: Some(crate::features::turns::witness),
        ..Job::new(terms.permissions.clone(), &text, asks)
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
    let turn = async |line| client::alone(home, services(home), &terms.cwd, None, job, line).await;
    client::oversee(turn, stop, show, |_, _| async { false }).await
}

/// The hint after an agent's failure is for a conversation, and would mislead here.
fn reason_to_block(error: &Error, id: &str) -> String {
    match error.kind {
        Kind::Crashed | Kind::Stalled | Kind::EmptyTurn => {
            format!("{} (to try again, run `tower handoff run {id}`)", error.message)
        }
        _ => error.to_string(),
    }
}

/// What the agent has decided meanwhile stands.
fn settle(handoffs: &mut Handoffs, claimed: &Handoff, report: &Report) -> Result<()> {
    let answer = crate::base::secrets::hide(&report.text);
    let text = Some(answer.trim())
        .filter(|text| !text.is_empty())
        .unwrap_or("The agent ended its turn without a word.");
    let change = match &report.error {
        None => Change::to(Status::Closed, &crate::base::clip::clip(text, TEXT_LIMIT - 100)),
        Some(error) => Change::to(Status::Blocked, &reason_to_block(error, &claimed.id)),
    };
    let settle = |own: &mut Handoff, now: &str| {
        if !is_still_running(own, claimed) {
            return Ok(None);
        } else if own.status == Status::Blocked && own.revision != claimed.revision {
            own.dispatch = None;
            return Ok(None);
        }
        own.end_run(&change, now)
    };
    handoffs.update_and_tell(&claimed.id, settle).map(drop)
}

/// Blocks the handoff if its worker has died, or starts one if it died before anything began.
pub fn recover(home: &Home, handoffs: &mut Handoffs, handoff: &Handoff) -> Result<()> {
    let (id, lock) = (&handoff.id, lock_file(home, handoff));
    if handoff.dispatch == Some(Dispatch::Queued) {
        // Its creator may be just about to start one.
        let age = handoff.updated_at.parse().map_or(i64::MAX, |at: jiff::Timestamp| {
            jiff::Timestamp::now().duration_since(at).as_secs()
        });
        return if age > 3 { call(home, handoff) } else { Ok(()) };
    } else if files::is_locked(&lock) {
        return Ok(());
    }
    std::fs::remove_file(&lock).ok();
    let reason = format!(
        "its worker died, and the work may have begun (check what was done; then close it, or run `tower handoff run {id}`)"
    );
    let block = |own: &mut Handoff, now: &str| match is_still_running(own, handoff) {
        true => own.end_run(&Change::to(Status::Blocked, &reason), now),
        false => Ok(None),
    };
    handoffs.update_and_tell(id, block).map(drop)
}
