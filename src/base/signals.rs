//! The signals that ask a process to stop.

use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::base::error::{Error, Result};

pub struct StopSignals(Vec<(&'static str, Signal)>);

impl StopSignals {
    pub fn new() -> Result<Self> {
        let hangup = (!ignores_hangups()).then(|| ("SIGHUP", SignalKind::hangup()));
        let kinds = [("SIGINT", SignalKind::interrupt()), ("SIGTERM", SignalKind::terminate())];
        let watch = |(name, kind)| signal(kind).map(|signal| (name, signal));
        let signals = kinds.into_iter().chain(hangup).map(watch).collect::<Result<_, _>>();
        signals.map(Self).map_err(|cause| Error::system("watch for signals", cause))
    }

    pub async fn next(&mut self) {
        self.next_by_name().await;
    }

    pub async fn next_by_name(&mut self) -> &'static str {
        std::future::poll_fn(|cx| {
            let mut signals = self.0.iter_mut();
            let came =
                signals.find_map(|(name, own)| own.poll_recv(cx).is_ready().then_some(*name));
            came.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// As under `nohup`, which a handler would undo.
#[expect(unsafe_code)]
fn ignores_hangups() -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new one the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
