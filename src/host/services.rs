//! What ties a host to the user's other processes, and to the features that build on it.

use std::os::unix::net::UnixListener;
use std::task::{Context, Poll};

use super::socket::{self, Caller, Listener};
use super::store_thread::StoreThread;
use super::tool_calls::{ToolCalls, Tools};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::presence::{self, HostId, Presence};
use crate::catalog::Watch;
use crate::process::Keeper;
use crate::router::{Activity, ToolServer};

/// Shows somewhere else what the tower is doing.
pub trait ActivityDisplay {
    fn set(&mut self, activity: Activity);
}

/// The default has none of it, which suits a probe.
#[derive(Default)]
pub struct Services {
    pub(super) watch: Option<Watch>,
    presence: Option<Result<Presence>>,
    listener: Option<Listener>,
    pub(super) tool_calls: Option<ToolCalls>,
    questions: usize,
    pub display: Option<Box<dyn ActivityDisplay>>,
    /// For the first agent.
    pub(super) keeper: Option<Keeper>,
    pub(super) store: Option<StoreThread>,
}

impl Services {
    /// A tower that cannot write its files still serves, and says that its turns are not saved.
    pub fn live(home: &Home, tools: &'static dyn Tools) -> Self {
        Self::with(home, Presence::announce(home, HostId::random()), None, tools)
    }

    pub(super) fn with(
        home: &Home,
        presence: Result<Presence>,
        socket: Option<UnixListener>,
        tools: &'static dyn Tools,
    ) -> Self {
        let listener =
            presence.as_ref().ok().and_then(|presence| listen(home, &presence.id, socket));
        let tool_calls = listener.as_ref().map(|_| ToolCalls::new(home, tools));
        Self {
            watch: Some(Watch::new(home)),
            presence: Some(presence),
            listener,
            tool_calls,
            ..Self::default()
        }
    }

    /// Where a turn is likely: a keeper loads and the store opens while the agents are looked for.
    pub fn prepare_for_a_turn(&mut self, home: &Home) {
        self.store.insert(StoreThread::new(home, self.id())).open_early();
        self.keeper = Keeper::start().ok();
    }

    pub(super) fn id(&self) -> Result<HostId> {
        let none = || Error::new(Kind::Store, "a probe keeps no journal", "send a prompt instead");
        Ok(self.presence.as_ref().ok_or_else(none)?.as_ref().map_err(Error::clone)?.id.clone())
    }

    pub(super) fn tool_server(&self, home: &Home) -> Option<ToolServer> {
        let socket = presence::socket(home, self.id().ok()?.as_str())
            .ok()
            .filter(|_| self.listener.is_some())?;
        let [program, socket] =
            [crate::process::own_path().ok()?, socket].map(|path| path.to_str().map(String::from));
        Some(ToolServer { program: program?, socket: socket? })
    }

    pub(super) fn poll_caller(&mut self, cx: &mut Context<'_>) -> Poll<Caller> {
        self.listener.as_mut().map_or(Poll::Pending, |listener| listener.poll_caller(cx))
    }

    pub(super) fn show_questions(&mut self, count: usize) {
        if let (true, Some(Ok(presence))) =
            (std::mem::replace(&mut self.questions, count) != count, &self.presence)
        {
            presence.show_questions(count);
        }
    }

    /// Its lock file or its socket has been removed, so no other process can find it.
    pub(super) fn is_lost(&self) -> bool {
        self.listener.is_some()
            && matches!(&self.presence, Some(Ok(presence)) if !presence.is_in_place())
    }

    /// A home that has been removed as a whole is left so, until there is something to store.
    pub(super) fn announce_again(&mut self, home: &Home) {
        if let Some(Ok(presence)) = self
            .presence
            .as_mut()
            .filter(|_| home.running().parent().is_some_and(|parent| parent.exists()))
            && presence.renew().is_ok()
        {
            self.listener = listen(home, &presence.id, None).or(self.listener.take());
            self.questions = 0;
        }
    }
}

fn listen(home: &Home, id: &HostId, socket: Option<UnixListener>) -> Option<Listener> {
    let socket = socket.map_or_else(|| socket::bind(home, id.as_str()), Ok);
    socket
        .and_then(|socket| Listener::new(home, socket))
        .inspect_err(|cause| tracing::warn!("this tower has no socket: {cause}"))
        .ok()
}
