//! `--no-wait`: a client in the background sends the prompt, and stays to apply its permissions.

use std::cell::Cell;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::process::Stdio;

use super::{Job, Print, Report, named, oversee, time_out};
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::presence::{HostId, Presence};
use crate::process::background;
use crate::store::Store;

/// Returns once the session's host has the prompt, so that prompts keep their order. With none
/// ahead of it, that is once it has an agent, so that a refusal comes back as the error.
pub fn hand_in(session: &str, job: Job) -> Result<Report> {
    let start = || -> io::Result<Result<usize>> {
        let mut file = tempfile::tempfile()?;
        file.write_all(&serde_json::to_vec(&Job { is_queued: true, ..job })?)
            .and_then(|()| file.rewind())?;
        let answer = background::start(&["session", "send", session], file.into(), Stdio::piped())?;
        Ok(serde_json::from_reader(answer.ok_or(io::ErrorKind::BrokenPipe)?)?)
    };
    let ahead = start().map_err(|cause| Error::system("queue the prompt", cause))??;
    Ok(Report {
        session: Some(session.into()),
        queued: true,
        ahead: Some(ahead),
        ..Report::default()
    })
}

/// In the process that [`hand_in`] has started.
pub async fn send(home: &Home, session: &str, witness: super::MakeWitness) -> Result<()> {
    let is_accepted = Cell::new(false);
    let tell_starter = |answer: Result<usize>| {
        if !is_accepted.replace(true) {
            serde_json::to_writer(io::stdout(), &answer).ok();
            io::stdout().flush().ok();
            background::close_stdout();
        }
    };
    let sent = async {
        let job: Job = serde_json::from_reader(io::stdin().lock()).map_err(|cause| {
            Error::usage(
                format!("stdin has no prompt: {cause}"),
                "use `tower router route --no-wait`",
            )
        })?;
        let job = Job { witness: Some(witness), ..job };
        background::let_go_of_starter();
        let (mut store, mut presence) =
            (Store::open(home)?, Presence::announce(home, HostId::of_a_client())?);
        let (session, mut signals) =
            (store.find(Path::new(""), session)?, crate::base::signals::StopSignals::new()?);
        let (row, timeout) = (store.enqueue(&session.id, job.text(), &presence.id)?, job.timeout);
        let stop = async {
            tokio::select! { error = time_out(timeout) => error, () = signals.next() => super::cancelled(), () = presence.keep_in_place() => super::cancelled() }
        };
        let may_wait = job.waits_for_reset;
        let show = |print| match print {
            Print::Queued { ahead } if ahead > 0 || may_wait => tell_starter(Ok(ahead)),
            Print::Chosen => tell_starter(Ok(0)),
            _ => {}
        };
        let report = oversee(
            async |line| named::send(home, &mut store, &session, job, line).await,
            stop,
            show,
            |_, _| async { false },
        )
        .await;
        // An error that the starter gets needs no row, and neither does what a person has chosen.
        let unseen = report.error.as_ref().filter(|_| is_accepted.get() && !report.is_by_choice);
        store.dequeue(row, unseen.map(Error::to_string).as_deref())?;
        report.error.map_or(Ok(()), Err)
    };
    let outcome = sent.await;
    tell_starter(outcome.clone().map(|()| 0));
    outcome
}
