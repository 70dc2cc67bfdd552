//! Moves bytes between the peers and the router, and carries out the router's effects.
//!
//! It runs on one thread with no channel in between, so a message costs one read and one write.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep};

use super::exit::Exit;
use super::peer::{Peer, Stream};
use super::services::Services;
use super::socket::{self, Caller};
use super::store_thread::StoreThread;
use crate::acp::Framer;
use crate::base::home::Home;
use crate::base::{audit, heap};
use crate::catalog::Watch;
use crate::catalog::confine::Confiner;
use crate::process::{Ending, Link, Output};
use crate::router::extension::Connect;
use crate::router::{Activity, ClientKey, ClientKind, Effect, ProcessKey, RelayKey, Router};

/// After a round this large, the runtime gets to look for news from the quiet peers.
const BUSY_ROUND: usize = 4 << 10;
const WATCHERS_DELAY: Duration = Duration::from_millis(2);
/// How long the last answers may wait for a client that has stopped reading.
const PARTING_TIME: Duration = Duration::from_secs(1);
/// A host in the background whose starter has not brought it a session by then ends.
const TIME_TO_BE_USED: Duration = Duration::from_secs(5);
/// A killed host's socket may close a moment before its lock is free.
const RECONNECT_DELAY: Duration = Duration::from_millis(100);

/// Serves until `first` hangs up or `stop` names a signal. No agent is left when this returns.
pub async fn serve(
    router: Router,
    home: &Home,
    services: Services,
    first: (ClientKind, impl Stream),
    stop: impl Future<Output = &'static str>,
) -> Router {
    let mut host = Host::new(router, home, services);
    let key = host.router.add_client(first.0, false);
    host.clients.push((key, Peer::new(first.1, Framer::default())));
    host.first = Some(key);
    host.run(stop).await
}

/// Serves until the router has nothing left to do, or `stop` names a signal.
pub async fn serve_in_background(
    router: Router,
    home: &Home,
    services: Services,
    stop: impl Future<Output = &'static str>,
) {
    heap::share_between_threads();
    Host::new(router, home, services).run(stop).await;
}

struct Host<'a> {
    router: Router,
    home: &'a Home,
    store: StoreThread,
    services: Services,
    /// The client that a host in the foreground ends with.
    first: Option<ClientKey>,
    clients: Vec<(ClientKey, Peer<'a>)>,
    relays: Vec<(RelayKey, Peer<'a>)>,
    unreachable: JoinSet<RelayKey>,
    agents: Vec<(ProcessKey, Link)>,
    stopping: JoinSet<ProcessKey>,
    /// The peers that were not read in this round, and so have no wake-up coming.
    paused: Vec<Source>,
    /// They wait until the agents have been sent their part.
    audits: Vec<audit::Record>,
    audit_log: audit::Log,
    /// For the clients that only watch another's turn.
    watchers_due: Option<Pin<Box<Sleep>>>,
    alarm: Pin<Box<Sleep>>,
    started: Instant,
    is_abandoned: bool,
    /// Since its last client came.
    has_shrunk: bool,
}

#[derive(Clone, Copy)]
enum Source {
    Client(ClientKey),
    Relay(RelayKey),
    Agent(ProcessKey),
}

impl<'a> Host<'a> {
    fn new(mut router: Router, home: &'a Home, mut services: Services) -> Self {
        heap::keep_freed_memory();
        let mut confiner = Confiner::new(home);
        if let Some(server) = services.tool_server(home) {
            confiner.tool_socket = Some(server.socket.clone().into());
            router.offer_tools(server);
        }
        router.confine_with(confiner);
        Self {
            router,
            home,
            store: services.store.take().unwrap_or_else(|| StoreThread::new(home, services.id())),
            services,
            first: None,
            clients: Vec::new(),
            relays: Vec::new(),
            unreachable: JoinSet::new(),
            agents: Vec::new(),
            stopping: JoinSet::new(),
            paused: Vec::new(),
            audits: Vec::new(),
            audit_log: audit::Log::new(home),
            watchers_due: None,
            alarm: Box::pin(sleep(Duration::ZERO)),
            started: Instant::now(),
            is_abandoned: false,
            has_shrunk: false,
        }
    }

    async fn run(mut self, stop: impl Future<Output = &'static str>) -> Router {
        let mut stop = pin!(stop);
        loop {
            let round = poll_fn(|cx| match stop.as_mut().poll(cx) {
                Poll::Ready(signal) => Poll::Ready(Err(Exit::Signal(signal))),
                Poll::Pending => self.round(cx),
            });
            match round.await {
                Ok(BUSY_ROUND..) => tokio::task::yield_now().await,
                Ok(_) => {}
                Err(exit) => return self.shut_down(exit).await,
            }
        }
    }

    async fn shut_down(mut self, exit: Exit) -> Router {
        // A script's own host ends with every prompt, which is no news.
        if let (false, Ok(id)) = (self.router.serves_a_script(), self.services.id()) {
            tracing::info!(
                "the tower {} (process {}) ends: {exit}",
                id.as_str(),
                std::process::id()
            );
        }
        self.router.shut_down();
        self.run_effects();
        self.services.show_questions(0);
        self.audits.drain(..).for_each(|record| self.audit_log.add(record));
        while let Some(reply) = poll_fn(|cx| self.store.poll_reply(cx)).await {
            self.router.on_stored(reply);
            self.run_effects();
        }
        tokio::time::timeout(PARTING_TIME, poll_fn(|cx| self.send_to_clients(|_, _| true, cx)))
            .await
            .ok();
        if let Some(tool_calls) = self.services.tool_calls.take() {
            tool_calls.close().await;
        }
        if let Some(unused) = self.services.keeper.take() {
            unused.dismiss().await;
        }
        self.stopping.join_all().await;
        // A guest takes the session over when its connection ends, so that comes last.
        drop(self.services);
        drop(self.clients);
        self.router
    }

    /// Gives every peer one turn. Returns the most bytes that one sent, or why it is time to end.
    fn round(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, Exit>> {
        self.tell_time();
        self.paused.clear();
        let mut has_news = self.admit_callers(cx);
        let received = self.read_clients(cx).max(self.read_relays(cx)).max(self.read_agents(cx));
        self.check_for_exit()?;
        has_news |= self.look_at_timers(cx);
        while let Poll::Ready(Some(reply)) = self.store.poll_reply(cx) {
            self.router.on_stored(reply);
        }
        self.services
            .tool_calls
            .iter_mut()
            .for_each(|tool_call| tool_call.serve(&mut self.router, cx));
        has_news |= self.run_effects();
        self.services.show_questions(self.router.count_questions());
        has_news |= self.send_and_save(cx);
        if let Some(display) = &mut self.services.display {
            display.set(self.router.activity());
        }
        self.router.on_sent();
        has_news |= self.forget_ended() | self.run_effects();

        // Neither a new alarm nor a peer that may be read again has a wake-up yet.
        has_news |= self.router.alarm().is_some_and(|at| self.alarm.deadline() != at.into());
        has_news |= self.paused.iter().any(|source| !self.is_paused(*source));
        self.check_for_exit()?;
        received.or(has_news.then_some(0)).map_or(Poll::Pending, |count| Poll::Ready(Ok(count)))
    }

    /// Says whether that had any effects.
    fn send_and_save(&mut self, cx: &mut Context<'_>) -> bool {
        let first = self.first;
        let is_guest = |key| Some(key) != first;
        // A guest that has not heard of its turn takes it as not begun, and may send it again.
        let _ =
            self.send_to_clients(|router, key| is_guest(key) && !router.client_can_wait(key), cx);
        // The agents work on what they are sent while the turn is saved.
        self.send_to_agents(cx);
        // So do the guests that watch it.
        let is_saving = self.router.save_if_due();
        if is_saving {
            let _ = self.send_to_clients(|_, key| is_guest(key), cx);
        }
        let has_effects = self.run_effects();
        self.send_to_agents(cx);
        let to_all = is_saving || self.are_watchers_due(cx);
        let _ = self.send_to_clients(|router, key| to_all || !router.client_can_wait(key), cx);
        for (key, peer) in &mut self.relays {
            let _ = peer.send(self.router.relay_outbox(*key), cx);
        }
        has_effects
    }

    /// Until they are, what they are owed gathers, so that they cost a turn's sender little.
    fn are_watchers_due(&mut self, cx: &mut Context<'_>) -> bool {
        if !self.clients.iter().any(|(key, _)| self.router.client_can_wait(*key)) {
            return false;
        }
        let due = self.watchers_due.get_or_insert_with(|| Box::pin(sleep(WATCHERS_DELAY)));
        let is_due = due.as_mut().poll(cx).is_ready();
        self.watchers_due.take_if(|_| is_due).is_some()
    }

    fn check_for_exit(&self) -> Result<(), Exit> {
        let first = self.clients.iter().find(|(key, _)| Some(*key) == self.first);
        match first.filter(|(_, peer)| peer.has_ended()) {
            Some((_, peer)) => Err(peer.failure().map_or(Exit::ClientLeft, Exit::ConnectionFailed)),
            None if self.is_abandoned => Err(Exit::Abandoned),
            None if self.router.is_finished() => Err(Exit::Finished),
            None => Ok(()),
        }
    }

    fn is_paused(&self, source: Source) -> bool {
        match source {
            Source::Client(key) => self.router.client_is_paused(key),
            Source::Relay(key) => self.router.relay_is_paused(key),
            Source::Agent(key) => self.router.agent_is_paused(key),
        }
    }

    /// Says whether it is to be left unread in this round.
    fn pause(&mut self, source: Source) -> bool {
        let is_paused = self.is_paused(source);
        self.paused.extend(is_paused.then_some(source));
        is_paused
    }

    fn admit_callers(&mut self, cx: &mut Context<'_>) -> bool {
        let Poll::Ready(Caller { purpose, stream, unread }) = self.services.poll_caller(cx) else {
            return false;
        };
        match purpose {
            Connect::Client { kind, .. } => {
                match std::mem::take(&mut self.has_shrunk) {
                    true => self.reload(),
                    false => self.take_in_changes(),
                }
                let (key, mut framer) = (self.router.add_client(kind, true), Framer::default());
                framer.feed(&unread, |frame| self.router.on_client(key, frame));
                self.clients.push((key, Peer::new(stream, framer)));
            }
            Connect::Tools { ticket } => {
                if let (Some(tool_calls), Ok(stream)) =
                    (&mut self.services.tool_calls, stream.into_std())
                {
                    tool_calls.connect(ticket, stream);
                }
            }
        }
        true
    }

    fn read_clients(&mut self, cx: &mut Context<'_>) -> Option<usize> {
        let mut most = None;
        for at in 0..self.clients.len() {
            let key = self.clients[at].0;
            if !self.pause(Source::Client(key))
                && let Some(count) = self.clients[at].1.read(cx)
            {
                self.take_in_changes();
                self.clients[at].1.take_messages(|frame| self.router.on_client(key, frame));
                most = most.max(Some(count));
            }
        }
        most
    }

    fn read_relays(&mut self, cx: &mut Context<'_>) -> Option<usize> {
        let mut most = None;
        for at in 0..self.relays.len() {
            let key = self.relays[at].0;
            if !self.pause(Source::Relay(key))
                && let Some(count) = self.relays[at].1.read(cx)
            {
                // A host that was killed may have left half a message.
                if count > 0 {
                    self.relays[at].1.take_messages(|frame| self.router.on_relay(key, frame));
                }
                most = most.max(Some(count));
            }
        }
        most
    }

    fn read_agents(&mut self, cx: &mut Context<'_>) -> Option<usize> {
        let mut most = None;
        for at in 0..self.agents.len() {
            let key = self.agents[at].0;
            let is_paused = self.pause(Source::Agent(key));
            let count = self.agents[at].1.receive(is_paused, cx, |output| match output {
                Output::Frame(frame) => self.router.on_agent(key, frame),
                Output::Stderr(bytes) => self.router.on_agent_stderr(key, bytes),
                Output::Ended(ending) => self.router.on_agent_ended(key, &ending),
            });
            most = most.max(count);
        }
        most
    }

    /// Ready when none of them is owed anything.
    fn send_to_clients(
        &mut self,
        which: impl Fn(&Router, ClientKey) -> bool,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut all = Poll::Ready(());
        for (key, peer) in &mut self.clients {
            if which(&self.router, *key)
                && peer.send(self.router.client_outbox(*key), cx).is_pending()
            {
                all = Poll::Pending;
            }
        }
        all
    }

    fn send_to_agents(&mut self, cx: &mut Context<'_>) {
        for (key, link) in &mut self.agents {
            if let Some(outbox) = self.router.agent_outbox(*key) {
                link.send(outbox, cx);
            }
        }
        self.audits.drain(..).for_each(|record| self.audit_log.add(record));
    }

    /// Says whether there were any.
    fn forget_ended(&mut self) -> bool {
        let before = self.clients.len() + self.relays.len();
        for (key, _) in
            self.clients.extract_if(.., |(key, peer)| peer.has_ended() && Some(*key) != self.first)
        {
            self.router.on_client_left(key);
        }
        for (key, _) in self.relays.extract_if(.., |(_, peer)| peer.has_ended()) {
            self.router.on_relay_ended(key);
        }
        before != self.clients.len() + self.relays.len()
    }

    /// Says whether any has run out.
    fn look_at_timers(&mut self, cx: &mut Context<'_>) -> bool {
        let has_ticked = self.services.watch.as_mut().is_some_and(|watch| watch.ticked(cx));
        if has_ticked {
            // An idle host looks at the settings again when it is called.
            if !(self.has_shrunk && self.is_unused()) {
                self.reload();
            }
            self.stay_reachable();
            self.shrink_when_unused();
        }
        while let Poll::Ready(Some(Ok(key))) = self.unreachable.poll_join_next(cx) {
            self.router.on_relay_ended(key);
        }
        while let Poll::Ready(Some(Ok(key))) = self.stopping.poll_join_next(cx) {
            self.router.on_agent_stopped(key);
        }
        let Some(at) = self.router.alarm() else { return has_ticked };
        if self.alarm.deadline() != at.into() {
            self.alarm.as_mut().reset(at.into());
        }
        let has_rung = self.alarm.as_mut().poll(cx).is_ready();
        if has_rung {
            self.tell_time();
            self.router.on_alarm();
        }
        has_ticked || has_rung
    }

    fn is_unused(&self) -> bool {
        self.clients.is_empty() && self.router.activity() == Activity::Idle
    }

    /// Hosts in the background can be many, and mostly wait.
    fn shrink_when_unused(&mut self) {
        if self.is_unused() && !std::mem::replace(&mut self.has_shrunk, true) {
            self.store.close();
        }
    }

    /// A host in the background that nobody could call, and that has no work, ends instead.
    fn stay_reachable(&mut self) {
        let is_lost = self.services.is_lost();
        self.is_abandoned = self.is_unused()
            && (is_lost
                || (!self.router.has_sessions() && self.started.elapsed() > TIME_TO_BE_USED));
        if is_lost && !self.is_abandoned {
            self.services.announce_again(self.home);
        }
    }

    fn tell_time(&mut self) {
        self.router.set_time(Instant::now(), jiff::Timestamp::now().as_second());
    }

    fn take_in_changes(&mut self) {
        if self.services.watch.as_mut().is_some_and(Watch::has_news) {
            self.reload();
        }
    }

    fn reload(&mut self) {
        if let Some(watch) = &mut self.services.watch
            && let Some((config, registry)) = watch.reload(self.home, self.router.config())
        {
            self.router.reconfigure(config, registry);
        }
    }

    /// Says whether there were any.
    fn run_effects(&mut self) -> bool {
        let mut any = false;
        while let Some(effect) = self.router.next_effect() {
            self.run_effect(effect);
            any = true;
        }
        any
    }

    fn run_effect(&mut self, effect: Effect) {
        match effect {
            Effect::Start(key, launch) => match Link::start(&launch, self.services.keeper.take()) {
                Ok(link) => self.agents.push((key, link)),
                Err(cause) => {
                    self.router.on_agent_ended(key, &Ending::NotStarted(cause.to_string()))
                }
            },
            Effect::Stop(key) => {
                let link = self
                    .agents
                    .iter()
                    .position(|(agent, _)| *agent == key)
                    .map(|at| self.agents.swap_remove(at).1.stop());
                self.stopping.spawn(async move {
                    futures_util::future::OptionFuture::from(link).await;
                    key
                });
            }
            Effect::Connect(key, host) => {
                match socket::connect(self.home, host.as_str(), ClientKind::Editor { target: None })
                {
                    // The other host has applied the limit, and mapped ids may have added a few bytes.
                    Ok(stream) => {
                        self.relays.push((key, Peer::new(stream, Framer::with_limit(usize::MAX))))
                    }
                    Err(_) => {
                        self.unreachable.spawn(async move {
                            sleep(RECONNECT_DELAY).await;
                            key
                        });
                    }
                }
            }
            Effect::Disconnect(key) => self.relays.retain(|(own, _)| *own != key),
            Effect::Dismiss(key) => self
                .clients
                .iter_mut()
                .filter(|(own, _)| *own == key)
                .for_each(|(_, peer)| peer.dismiss()),
            Effect::Remember(agent, change) => change[1].save(&change[0], self.home, &agent),
            Effect::Audit(record) => self.audits.push(record),
            Effect::Decided(question, allowed) => self
                .services
                .tool_calls
                .iter_mut()
                .for_each(|tool_call| tool_call.decided(question, allowed)),
            Effect::Closed(session) => self
                .services
                .tool_calls
                .iter()
                .for_each(|tool_call| tool_call.session_closed(session.as_str())),
            Effect::Store(job) => {
                self.store.submit(job).into_iter().for_each(|reply| self.router.on_stored(reply))
            }
        }
    }
}
