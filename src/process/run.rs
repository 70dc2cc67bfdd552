//! Running a command to its end, under a keeper like any agent.

use std::future::poll_fn;
use std::task::Poll;

use super::{Ending, Launch, Link, Output};
use crate::acp::Frame;

/// How it ended, unless `stop` came first, and about the last `kept` bytes of its output. Nothing that it
/// started is left.
pub async fn run(
    launch: &Launch,
    kept: usize,
    stop: impl Future<Output = ()>,
) -> (Option<Ending>, String) {
    let mut link = match Link::start(launch, None) {
        Ok(link) => link,
        Err(cause) => return (Some(Ending::NotStarted(cause.to_string())), String::new()),
    };
    let mut output = Vec::new();
    let ended = poll_fn(|cx| {
        let mut ending = None;
        let received = link.receive(false, cx, |part| match part {
            Output::Frame(Frame::Line(line)) => output.extend([line, b"\n"].concat()),
            Output::Frame(Frame::Oversized(_)) => {}
            Output::Stderr(bytes) => output.extend(bytes),
            Output::Ended(how) => ending = Some(how),
        });
        if output.len() > 2 * kept {
            output.drain(..output.len() - kept);
        }
        if received.is_some() {
            cx.waker().wake_by_ref();
        }
        ending.map_or(Poll::Pending, Poll::Ready)
    });
    let ending = tokio::select! {
        ending = ended => Some(ending),
        () = stop => None,
    };
    link.stop().await;
    (ending, String::from_utf8_lossy(&output).into())
}
