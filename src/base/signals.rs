//! The signals that ask a process to stop.

use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::base::error::{Error, Result};

pub struct StopSignals(Vec<Signal>);

impl StopSignals {
    pub fn new() -> Result<Self> {
        let hangup = (!ignores_hangups()).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        let signals = kinds.map(signal).collect::<Result<_, _>>();
        signals.map(Self).map_err(|cause| Error::system("watch for signals", cause))
    }

    pub async fn next(&mut self) {
        std::future::poll_fn(|cx| match self.0.iter_mut().any(|own| own.poll_recv(cx).is_ready()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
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
