//! The holder: takes prompts on the socket that is its stdin, until it is idle or asked to leave.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixListener;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::{Reader, Reply, Request, read, socket, write};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::signals::StopSignals;
use crate::base::text::one_line;
use crate::catalog::Registry;
use crate::client::{self, Connection, Input, Job, Line, Report};
use crate::store::Store;

const QUEUE_LIMIT: usize = 1000;
const LAST_WORDS: Duration = Duration::from_secs(2);

struct Waiting {
    job: Job,
    line: Line,
    report: oneshot::Sender<Report>,
    /// Its row in the store, when nobody waits for it.
    queued: Option<i64>,
}

struct Holder<'a> {
    home: &'a Home,
    session: &'a str,
    id: String,
    store: Store,
    queue: VecDeque<Waiting>,
    /// One for each caller.
    talks: JoinSet<()>,
    is_closed: bool,
}

pub async fn hold(home: &Home, session: &str) -> Result<()> {
    rustix::process::setsid().ok();
    std::env::set_current_dir("/").ok();
    let unusable = |cause: io::Error| {
        Error::usage(
            format!("stdin is no socket: {cause}"),
            "use `tower router route --session NAME`",
        )
    };
    let listener = std::os::unix::net::UnixListener::from(
        io::stdin().as_fd().try_clone_to_owned().map_err(unusable)?,
    );
    // So that the socket closes with `listener`, and callers in its backlog try again.
    rustix::stdio::dup2_stdin(io::stdout()).ok();
    let listener = listener
        .local_addr()
        .and_then(|_| listener.set_nonblocking(true))
        .and_then(|()| UnixListener::from_std(listener));
    let (listener, path) = (listener.map_err(unusable)?, socket(home, session).map_err(unusable)?);

    let (mut services, (asks_to_leave, leave)) =
        (crate::features::mcp::services(home), mpsc::unbounded_channel());
    services.leave = Some(asks_to_leave);
    let config = Config::load(home).unwrap_or_default();
    let (registry, idle_after, id) =
        (Registry::load(home, &config), config.idle_after, services.id());
    let serve = async |mut core: Connection| {
        let opened = async {
            let mut store = Store::open(home)?;
            let cwd = store.find(Path::new(""), session)?.cwd;
            core.initialize().await?;
            core.resume(session, &cwd).await?;
            Ok((
                Holder {
                    home,
                    session,
                    id: id?,
                    store,
                    queue: VecDeque::new(),
                    talks: JoinSet::new(),
                    is_closed: false,
                },
                cwd,
            ))
        };
        match opened.await {
            Ok((mut holder, cwd)) => {
                holder.serve(&mut core, Path::new(&cwd), &listener, &path, idle_after, leave).await;
                std::fs::remove_file(&path).ok();
                drop(listener);
                if holder.is_closed {
                    core.close(session).await;
                }
                holder.dismiss_all().await;
            }
            Err(error) => {
                std::fs::remove_file(&path).ok();
                refuse_all(listener, error).await;
            }
        }
    };
    client::with_core(home, services, config, registry, serve).await;
    Ok(())
}

async fn refuse_all(listener: UnixListener, error: Error) {
    let Ok(listener) = listener.into_std() else { return };
    while let Ok((caller, _)) = listener.accept() {
        let Ok(caller) =
            caller.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(caller))
        else {
            continue;
        };
        if let Ok(Some((_, _, mut caller))) = tokio::time::timeout(LAST_WORDS, hear(caller)).await {
            write(&mut caller, &Reply::Refused(error.clone())).await.ok();
        }
    }
}

async fn hear(caller: tokio::net::UnixStream) -> Option<(Request, Reader, OwnedWriteHalf)> {
    let (inputs, caller) = caller.into_split();
    let mut inputs = BufReader::new(inputs).lines();
    Some((read(&mut inputs).await?, inputs, caller))
}

impl Holder<'_> {
    async fn serve(
        &mut self,
        core: &mut Connection,
        cwd: &Path,
        listener: &UnixListener,
        path: &Path,
        idle_after: Duration,
        mut leave: mpsc::UnboundedReceiver<bool>,
    ) {
        let (Ok(mut signals), mut arriving) = (StopSignals::new(), JoinSet::new()) else { return };
        let (session, mut is_leaving) = (self.session, false);
        while !is_leaving {
            let next = self.queue.pop_front();
            let (is_idle, queued) = (next.is_none(), next.as_ref().and_then(|next| next.queued));
            let mut work = pin!(async {
                let Some(Waiting { job, line, report, .. }) = next else {
                    idle(core, path, idle_after).await;
                    return None;
                };
                Some((client::run(core, session, cwd, job, line).await, report))
            });
            loop {
                tokio::select! {
                    Ok((caller, _)) = listener.accept(), if !is_leaving => drop(arriving.spawn(hear(caller))),
                    Some(heard) = arriving.join_next(), if !is_leaving => {
                        if let Ok(Some(heard)) = heard
                            && crate::base::presence::key(self.home).is_ok_and(|key| key == heard.0.key)
                        {
                            self.admit(heard, usize::from(!is_idle));
                        }
                    }
                    Some(is_closed) = leave.recv() => (is_leaving, self.is_closed) = (true, is_closed),
                    () = signals.next() => return,
                    done = &mut work => {
                        match done {
                            Some((report, caller)) => self.conclude(queued, report, caller),
                            None => is_leaving = true,
                        }
                        break;
                    }
                }
                if is_idle && (is_leaving || !self.queue.is_empty()) {
                    break;
                }
            }
        }
    }

    fn admit(
        &mut self,
        (Request { job, waits, .. }, inputs, mut caller): (Request, Reader, OwnedWriteHalf),
        running: usize,
    ) {
        while self.talks.try_join_next().is_some() {}
        let queued = match self.queue.len() {
            QUEUE_LIMIT.. => Err(Error::new(
                Kind::Failed,
                format!("{QUEUE_LIMIT} prompts wait in this session"),
                "wait for some to end",
            )),
            _ => {
                (!waits).then(|| self.store.enqueue(self.session, job.text(), &self.id)).transpose()
            }
        };
        let queued = match queued {
            Ok(queued) => queued,
            Err(error) => {
                return drop(self.talks.spawn(async move {
                    write(&mut caller, &Reply::Refused(error)).await.unwrap_or_default()
                }));
            }
        };
        let accepted =
            Reply::Accepted { ahead: self.queue.len() + running, warnings: self.unreported() };
        let ((line, mut prints, to_turn), (report, reported), timeout) =
            (Line::open(), oneshot::channel(), job.timeout);
        self.queue.push_back(Waiting { job, line, report, queued });
        self.talks.spawn(async move {
            write(&mut caller, &accepted).await.ok();
            let listening = async {
                let mut inputs = inputs;
                while let Some(input) = read(&mut inputs).await {
                    to_turn.send(input).ok();
                }
                // A caller who has gone can no longer answer for what the agent does.
                let stop =
                    if waits { client::cancelled() } else { client::time_out(timeout).await };
                to_turn.send(Input::Stop(stop)).ok();
                std::future::pending().await
            };
            let telling = async {
                while let Some(batch) = prints.recv().await {
                    write(&mut caller, &Reply::Prints(batch)).await.ok();
                }
                if let Ok(report) = reported.await {
                    write(&mut caller, &Reply::Report(Box::new(report))).await.ok();
                }
            };
            tokio::select! {
                () = listening => {}
                () = telling => {}
            }
        });
    }

    /// The prompts that went wrong with nobody waiting, each told once.
    fn unreported(&mut self) -> Vec<String> {
        let all = self.store.queued(Some(self.session)).unwrap_or_default();
        let warning = |queued: crate::store::Queued| {
            let error = queued.error.filter(|_| !queued.reported)?;
            self.store.mark_reported(queued.key).ok();
            Some(format!(
                "the queued prompt \"{}\" did not go through: {error}",
                one_line(&queued.prompt, 80)
            ))
        };
        all.into_iter().filter_map(warning).collect()
    }

    fn conclude(
        &mut self,
        queued: Option<i64>,
        mut report: Report,
        caller: oneshot::Sender<Report>,
    ) {
        // Keeping the conversation is what a named session is for.
        report.error = report.error.or(report.unsaved.take());
        if let Some(key) = queued {
            let error = report.error.as_ref().map(Error::to_string);
            self.store
                .dequeue(key, error.as_deref())
                .inspect_err(|error| tracing::warn!("{error}"))
                .ok();
        }
        caller.send(report).ok();
    }

    async fn dismiss_all(mut self) {
        let closed = Error::new(
            Kind::Cancelled,
            "the session was closed before this prompt was sent",
            "send it again",
        );
        for waiting in std::mem::take(&mut self.queue) {
            self.conclude(waiting.queued, Report::failed(closed.clone()), waiting.report);
        }
        tokio::time::timeout(LAST_WORDS, self.talks.join_all()).await.ok();
    }
}

/// Ends after `limit`, or when the socket is gone and so nobody could call.
async fn idle(core: &mut Connection, socket: &Path, limit: Duration) {
    let unreachable = async {
        while socket.exists() {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    };
    tokio::select! {
        () = core.ignore() => {}
        _ = tokio::time::timeout(limit, unreachable) => {}
    }
}
