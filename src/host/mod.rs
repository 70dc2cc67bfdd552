//! The event loop: moves bytes between the pipes and the core, and carries out the core's effects.
//!
//! It runs on one thread with no channel in between, so a message costs one read and one write.

pub mod control;
mod switchboard;
pub mod writer;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use tokio::time::Sleep;

use self::switchboard::Switchboard;
pub use self::switchboard::{Extension, Tools, Work};
use crate::acp::Framer;
use crate::base::audit;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::presence::Presence;
use crate::catalog::Watch;
use crate::catalog::confine::Confiner;
use crate::features::herdr::Reporter;
use crate::host::control::{Command, Control};
use crate::host::writer::Journal;
use crate::process::{Ending, Keeper, Link, Output};
use crate::router::{Core, Effect, ProcessKey, Status, ToolServer};

/// One read per peer and round, so this also bounds how long a flood can hold up a cancel.
const READ_SIZE: usize = 64 << 10;
/// After a round this large, the runtime gets to look for news from the quiet peers.
const BUSY_ROUND: usize = 4 << 10;
/// How long the last answers may wait for an editor that has stopped reading.
const PARTING_TIME: Duration = Duration::from_secs(1);

/// What ties a core to the user's other processes. A probe has none of it.
#[derive(Default)]
pub struct Services {
    watch: Option<Watch>,
    presence: Option<Result<Presence>>,
    control: Option<Control>,
    switchboard: Option<Switchboard>,
    /// Only a holder can be asked to leave.
    /// It gets `true` when the session is closed, and not just wanted elsewhere.
    pub leave: Option<UnboundedSender<bool>>,
    pub reporter: Option<Reporter>,
    /// For the first agent, where one is sure to be needed: it loads while the agent is chosen.
    pub keeper: Option<Keeper>,
}

impl Services {
    /// A tower that cannot write its files still serves, and says that its turns are not saved.
    pub fn live(home: &Home, tools: Tools) -> Self {
        let presence = Presence::announce(home);
        let control = presence.as_ref().ok().and_then(|presence| {
            Control::listen(home, &presence.id)
                .inspect_err(|cause| tracing::warn!("no control socket: {cause}"))
                .ok()
        });
        Self {
            watch: Some(Watch::new(home)),
            presence: Some(presence),
            switchboard: control.as_ref().map(|_| Switchboard::new(home, tools)),
            control,
            leave: None,
            reporter: None,
            keeper: None,
        }
    }

    fn tool_server(&self, home: &Home) -> Option<ToolServer> {
        let socket = crate::base::presence::socket(home, &self.id().ok()?)
            .ok()
            .filter(|_| self.control.is_some())?;
        let [program, socket] =
            [crate::process::own_path().ok()?, socket].map(|path| path.to_str().map(String::from));
        Some(ToolServer { program: program?, socket: socket? })
    }

    pub fn id(&self) -> Result<String> {
        let none = || Error::new(Kind::Store, "a probe keeps no journal", "send a prompt instead");
        Ok(self.presence.as_ref().ok_or_else(none)?.as_ref().map_err(Error::clone)?.id.clone())
    }
}

/// Serves one editor until it hangs up or `stop` fires. No agent is left when this returns.
pub async fn serve(
    mut core: Core,
    home: &Home,
    services: Services,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    stop: impl Future<Output = ()>,
) -> Core {
    let mut confiner = Confiner::new(home);
    if let Some(server) = services.tool_server(home) {
        confiner.tool_socket = Some(server.socket.clone().into());
        core.offer_tools(server);
    }
    core.confine_with(confiner);
    let mut driver = Driver {
        core,
        home,
        journal: Journal::new(home, services.id()),
        services,
        input,
        output,
        framer: Framer::default(),
        buffer: vec![0; READ_SIZE],
        links: Vec::new(),
        stopping: JoinSet::new(),
        audits: Vec::new(),
        alarm: Box::pin(tokio::time::sleep(Duration::ZERO)),
    };
    let mut stop = pin!(stop);
    loop {
        let round = poll_fn(|cx| match stop.as_mut().poll(cx) {
            Poll::Ready(()) => Poll::Ready(None),
            Poll::Pending => driver.round(cx),
        });
        match round.await {
            Some(BUSY_ROUND..) => tokio::task::yield_now().await,
            Some(_) => {}
            None => break,
        }
    }

    driver.core.shut_down();
    driver.run_effects();
    driver.audits.drain(..).for_each(|record| audit::record(home, &record));
    driver.services.control = None;
    while let Some(reply) = poll_fn(|cx| driver.journal.poll_reply(cx)).await {
        driver.core.on_stored(reply);
        driver.run_effects();
    }
    let parting = poll_fn(|cx| driver.core.editor_outbox().poll_send(&mut driver.output, cx));
    tokio::time::timeout(PARTING_TIME, parting).await.ok();
    if let Some(switchboard) = driver.services.switchboard.take() {
        switchboard.close().await;
    }
    driver.stopping.join_all().await;
    driver.core
}

struct Driver<'a, I, O> {
    core: Core,
    home: &'a Home,
    journal: Journal,
    services: Services,
    input: I,
    output: O,
    framer: Framer,
    buffer: Vec<u8>,
    links: Vec<(ProcessKey, Link)>,
    stopping: JoinSet<()>,
    /// They wait until the agents have been sent their part.
    audits: Vec<audit::Record>,
    alarm: Pin<Box<Sleep>>,
}

impl<I: AsyncRead + Unpin, O: AsyncWrite + Unpin> Driver<'_, I, O> {
    /// Gives every peer one turn. Returns the bytes read, or `None` when the editor has gone.
    fn round(&mut self, cx: &mut Context<'_>) -> Poll<Option<usize>> {
        self.tell_time();
        let paused = (self.core.editor_is_paused(), self.core.agents_are_paused());
        let mut received = None;

        let mut part = ReadBuf::new(&mut self.buffer);
        if !paused.0 && Pin::new(&mut self.input).poll_read(cx, &mut part).is_ready() {
            if part.filled().is_empty() {
                self.framer.finish(|frame| self.core.on_editor(frame));
                return Poll::Ready(None);
            }
            let count = part.filled().len();
            if self.services.watch.as_mut().is_some_and(Watch::has_news) {
                self.reload();
            }
            self.framer.feed(&self.buffer[..count], |frame| self.core.on_editor(frame));
            received = Some(count);
        }
        for (key, link) in &mut self.links {
            let count = link.receive(&mut self.buffer, paused.1, cx, |output| match output {
                Output::Frame(frame) => self.core.on_agent(*key, frame),
                Output::Stderr(bytes) => self.core.on_agent_stderr(*key, bytes),
                Output::Ended(ending) => self.core.on_agent_ended(*key, &ending),
            });
            received = received.max(count);
        }
        if self.services.watch.as_mut().is_some_and(|watch| watch.ticked(cx)) {
            self.reload();
        }
        if self.alarm_rang(cx) {
            self.core.on_alarm();
            received = received.or(Some(0));
        }
        while let Poll::Ready(Some(reply)) = self.journal.poll_reply(cx) {
            self.core.on_stored(reply);
        }
        self.obey(cx);
        let mut has_acted = self.run_effects();
        // The agents work on what they are sent while the turn is saved.
        self.send_to_agents(cx);
        self.core.save_if_due();
        has_acted |= self.run_effects();
        self.send_to_agents(cx);
        if let Some(reporter) = &mut self.services.reporter {
            reporter.set(self.core.activity());
        }
        // Neither a new alarm nor a new job of the journal has a wake-up yet.
        if has_acted || self.core.alarm().is_some_and(|at| self.alarm.deadline() != at.into()) {
            received = received.or(Some(0));
        }
        if let Poll::Ready(Err(_)) = self.core.editor_outbox().poll_send(&mut self.output, cx) {
            return Poll::Ready(None);
        }
        // A peer that was not polled has no wake-up coming.
        if paused != (self.core.editor_is_paused(), self.core.agents_are_paused()) {
            received = received.or(Some(0));
        }
        received.map_or(Poll::Pending, |count| Poll::Ready(Some(count)))
    }

    fn send_to_agents(&mut self, cx: &mut Context<'_>) {
        for (key, link) in &mut self.links {
            if let Some(outbox) = self.core.agent_outbox(*key) {
                link.send(outbox, cx);
            }
        }
        self.audits.drain(..).for_each(|record| audit::record(self.home, &record));
    }

    fn obey(&mut self, cx: &mut Context<'_>) {
        let (core, Services { control: Some(control), switchboard: Some(switchboard), leave, .. }) =
            (&mut self.core, &mut self.services)
        else {
            return;
        };
        let obey = |command| match command {
            Command::Tools(_) => json!(null),
            Command::Status => {
                let status = core.status();
                let role = if leave.is_some() { "holder".into() } else { status.role };
                json!(Status { pid: std::process::id(), role, ..status })
            }
            Command::Cancel(session) => json!(core.cancel_from_outside(Some(&session))),
            Command::Leave { force } => {
                let leave = leave.as_ref().filter(|_| force || !core.is_busy());
                if let Some(leave) = leave {
                    leave.send(force).ok();
                    core.cancel_from_outside(None);
                }
                json!(leave.is_some())
            }
        };
        control.serve(cx, obey, |ticket, stream| switchboard.connect(ticket, stream));
        switchboard.serve(core, cx);
    }

    fn tell_time(&mut self) {
        self.core.set_time(Instant::now(), jiff::Timestamp::now().as_second());
    }

    fn reload(&mut self) {
        if let Some(watch) = &mut self.services.watch
            && let Some((config, registry)) = watch.reload(self.home, self.core.config())
        {
            self.core.reconfigure(config, registry);
        }
    }

    fn alarm_rang(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(at) = self.core.alarm() else { return false };
        if self.alarm.deadline() != at.into() {
            self.alarm.as_mut().reset(at.into());
        }
        let rang = self.alarm.as_mut().poll(cx).is_ready();
        if rang {
            self.tell_time();
        }
        rang
    }

    /// Says whether there were any.
    fn run_effects(&mut self) -> bool {
        let mut any = false;
        while let Some(effect) = self.core.next_effect() {
            any = true;
            match effect {
                Effect::Start(key, launch) => {
                    match Link::start(&launch, self.services.keeper.take()) {
                        Ok(link) => self.links.push((key, link)),
                        Err(cause) => {
                            self.core.on_agent_ended(key, &Ending::NotStarted(cause.to_string()))
                        }
                    }
                }
                Effect::Stop(key) => {
                    while self.stopping.try_join_next().is_some() {}
                    if let Some(at) = self.links.iter().position(|(own, _)| *own == key) {
                        self.stopping.spawn(self.links.swap_remove(at).1.stop());
                    }
                }
                Effect::Remember(agent, change) => change[1].save(&change[0], self.home, &agent),
                Effect::Audit(record) => self.audits.push(record),
                Effect::Decided(question, allowed) => self
                    .services
                    .switchboard
                    .iter_mut()
                    .for_each(|own| own.decided(question, allowed)),
                Effect::Closed(session) => {
                    self.services.switchboard.iter().for_each(|own| own.session_closed(&session))
                }
                Effect::Store(job) => {
                    if let Some(reply) = self.journal.submit(job) {
                        self.core.on_stored(reply);
                    }
                }
            }
        }
        any
    }
}
