//! Handing a prompt to a session's holder, which is started if there is none.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Reply, Request, read, socket, write};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::client::{Input, Job, Line, Print, Report, Style};

/// A holder may be leaving just as it is called.
const TRIES: usize = 4;

pub async fn send(
    home: &Home,
    session: &str,
    job: Job,
    waits: bool,
    mut line: Line,
) -> Result<Report> {
    let key = crate::base::presence::key(home)
        .map_err(|cause| Error::file("write in", &home.running(), cause))?;
    let request = Request { key, job, waits };
    let mut tries = 0;
    let (mut replies, mut holder, ahead, warnings) = loop {
        let stream = connect(home, session)
            .map_err(|cause| Error::file("start a holder in", &home.running(), cause))?;
        let (replies, mut holder) = stream.into_split();
        let mut replies = BufReader::new(replies).lines();
        let greeting = async {
            write(&mut holder, &request).await.ok();
            read(&mut replies).await
        };
        let reply = tokio::select! {
            reply = greeting => reply,
            Some(Input::Stop(error)) = line.inputs.recv() => return Err(error),
        };
        tries += 1;
        match reply {
            Some(Reply::Accepted { ahead, warnings }) => break (replies, holder, ahead, warnings),
            Some(Reply::Refused(error)) => return Err(error),
            _ if tries == TRIES => {
                return Err(gone(
                    "before it took the prompt",
                    "run `tower session close` on it, which keeps the conversation, then try again",
                ));
            }
            _ => {}
        }
    };

    let place = (ahead > 0 && request.job.style == Style::Text)
        .then(|| format!("queued behind {ahead} in this session"));
    let notes = warnings.into_iter().chain(place).map(|text| Print::Note(format!("note: {text}")));
    line.prints.send(notes.collect()).await.ok();
    if !waits {
        return Ok(Report { session: Some(session.into()), queued: true, ..Report::default() });
    }
    let mut has_started = false;
    let (mut pending, prints) = (None, &line.prints);
    loop {
        tokio::select! {
            Some(input) = line.inputs.recv() => match input {
                Input::Stop(error) if !has_started => return Err(error),
                input => write(&mut holder, &input).await.unwrap_or_default(),
            },
            Ok(room) = prints.reserve(), if pending.is_some() => room.send(pending.take().unwrap_or_default()),
            reply = read(&mut replies), if pending.is_none() => match reply {
                Some(Reply::Prints(batch)) => (pending, has_started) = (Some(batch), true),
                Some(Reply::Report(report)) => return Ok(*report),
                _ if has_started => return Err(gone("in this turn", "`tower session show` has how far it got")),
                _ => return Err(gone("while this prompt waited, so it was not sent", "send it again")),
            },
        }
    }
}

fn gone(when: &str, hint: &str) -> Error {
    Error::new(Kind::Crashed, format!("the session's holder ended {when}"), hint)
}

/// The caller makes the socket and hands it to the holder, so there is nothing to wait for, and
/// of callers that race only one starts a holder.
fn connect(home: &Home, session: &str) -> io::Result<tokio::net::UnixStream> {
    let path = socket(home, session)?;
    let stream = UnixStream::connect(&path).or_else(|_| {
        let lock = files::open_private(&home.running().join("holders.lock"))?;
        lock.lock()?;
        UnixStream::connect(&path).or_else(|_| {
            std::fs::remove_file(&path).ok();
            let listener = OwnedFd::from(UnixListener::bind(&path)?);
            let stream = UnixStream::connect(&path)?;
            crate::process::detach(&["session", "hold", session], listener.into(), Stdio::null())?;
            Ok::<_, io::Error>(stream)
        })
    })?;
    stream.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(stream)
}
