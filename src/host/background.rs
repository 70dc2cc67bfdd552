//! Hosts in the background: starting one for a session, and having one let go of it.
//!
//! The starter makes the host's lock and socket, claims the session in its name, and hands both
//! over. So there is nothing to wait for, and of starters that race only one starts a process.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use super::{Services, Tools, socket};
use crate::acp::field;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::presence::{self, HostId, Presence};
use crate::process::background;
use crate::router::Lifetime;
use crate::router::extension::CLOSE;
use crate::store::Store;

/// The session's host, which is started if it has none but `leaving`.
pub fn host_for(
    home: &Home,
    store: &mut Store,
    session: &str,
    leaving: Option<&HostId>,
    lifetime: Lifetime,
) -> Result<HostId> {
    if let Some(host) = store.host(session)?.filter(|own| Some(own) != leaving) {
        return Ok(host);
    }
    let failed = |cause| Error::file("start a background tower in", &home.running(), cause);
    let presence = Presence::announce(home, HostId::random())?;
    let (id, listener) =
        (presence.id.clone(), socket::bind(home, presence.id.as_str()).map_err(failed)?);
    if let Some(other) = store.claim(session, &id, leaving)? {
        return Ok(other);
    }
    let mut args = vec!["session", "host", id.as_str()];
    args.extend((lifetime == Lifetime::Detached).then_some("--detached"));
    presence
        .hand_over(|lock| background::start(&args, OwnedFd::from(listener).into(), lock.into()))
        .map_err(failed)?;
    Ok(id)
}

/// In the process that [`host_for`] has started.
pub fn take_over(home: &Home, id: HostId, tools: &'static dyn Tools) -> Result<Services> {
    let inherit = || {
        let (socket, lock) =
            (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
        let socket = std::os::unix::net::UnixListener::from(socket);
        socket.local_addr()?;
        // Both have to close when the host lets go of them.
        rustix::stdio::dup2_stdin(io::stderr())?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        Ok::<_, io::Error>((socket, lock))
    };
    let (socket, lock) = inherit().map_err(|cause| {
        Error::usage(
            format!("stdin is no socket: {cause}"),
            "use `tower router route --session NAME`",
        )
    })?;
    background::let_go_of_starter();
    Ok(Services::with(home, Ok(Presence::inherit(home, id, lock.into())), Some(socket), tools))
}

/// Returns once the session has no host. Only one in the background lets go on request, and of a
/// session in use only by force.
pub fn dismiss(home: &Home, store: &mut Store, session: &str, by_force: bool) -> Result<()> {
    let Some(host) = store.host(session)? else { return Ok(()) };
    let params = serde_json::json!({field::SESSION_ID: session, "by_force": by_force});
    match socket::call::<serde_json::Value>(home, host.as_str(), CLOSE, params) {
        Ok(answer) => drop(answer?),
        Err(cause)
            if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) =>
        {
            return Err(presence::in_use());
        }
        // One of this release is on its way out already.
        Err(_) => presence::check_release(home, &host)?,
    }
    presence::wait_for_end(home, &host)
}
