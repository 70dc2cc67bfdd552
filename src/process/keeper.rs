//! The small process between the tower and one agent.
//!
//! Its stdin is a socket to the tower, the lifeline. Over it come the agent's three pipes and the
//! [`Launch`]; back goes the [`Ending`]. The kernel closes the lifeline however the tower dies,
//! which is what makes the clean-up hold after SIGKILL. No message passes through the keeper.

use std::io::{self, BufRead, BufReader, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use rustix::io::FdFlags;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{Pid, Signal, WaitOptions};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, timeout};

use super::family::{self, Family};
use super::{Ending, Launch};
use crate::base::signals::StopSignals;

/// The keeper's `argv[0]`. It lacks the word "tower" so that `pkill -9 tower` spares it.
pub const NAME: &str = "acp-keeper";
/// Sent on an orderly stop, when the agent gets time to leave by itself.
pub const GOODBYE: &[u8] = b".";

const TIME_TO_LEAVE: Duration = Duration::from_millis(300);
const TIME_AFTER_TERM: Duration = Duration::from_millis(500);
/// A process in uninterruptible sleep, or of another user, cannot be waited for.
const TIME_AFTER_KILL: Duration = Duration::from_secs(3);

pub async fn run() -> io::Result<()> {
    // Ctrl-C at the terminal, and a signal to the tower's process group, must not reach us.
    rustix::process::setsid().ok();
    family::adopt_orphans(NAME);
    let lifeline = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let [stdin, stdout, stderr] = receive_pipes(&lifeline)?;
    let mut request = BufReader::new(&lifeline);
    let mut line = String::new();
    request.read_line(&mut line)?;
    let dismissed = !request.buffer().is_empty();
    let launch: Launch = serde_json::from_str(&line)?;

    let mut stop = StopSignals::new().map_err(|error| io::Error::other(error.message))?;
    let deaths = unix::signal(SignalKind::child())?;
    let started = launch.clone().prepare().and_then(|(mut command, belongings)| {
        command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
        family::die_with_parent(&mut command);
        Ok((Pid::from_child(&command.spawn()?), belongings))
    });
    let (agent, _belongings) = match started {
        Ok(started) => started,
        Err(cause) => {
            report(
                &lifeline,
                &Ending::NotStarted(format!("{}: {cause}", launch.program.display())),
            );
            return Ok(());
        }
    };

    lifeline.set_nonblocking(true)?;
    let mut from_tower = tokio::net::UnixStream::from_std(lifeline.try_clone()?)?;
    let is_wrapped = launch.is_wrapped();
    let mut watch =
        Watch { agent: Some(agent), is_wrapped, lifeline, deaths, family: Family::of(agent) };
    let orderly = dismissed
        || tokio::select! {
            () = watch.until_agent_ends() => false,
            () = stop.next() => false,
            word = from_tower.read_u8() => word.is_ok(),
        };
    if orderly {
        timeout(launch.time_to_leave.unwrap_or(TIME_TO_LEAVE), watch.until_agent_ends()).await.ok();
    }
    watch.end_family().await;
    Ok(())
}

struct Watch {
    agent: Option<Pid>,
    /// `agent` is bubblewrap, and the real one is below it.
    is_wrapped: bool,
    lifeline: UnixStream,
    deaths: unix::Signal,
    family: Family,
}

impl Watch {
    async fn until_agent_ends(&mut self) {
        while self.reap() && self.agent.is_some() {
            if family::NEEDS_TRACKING {
                self.family.members(true);
                timeout(Duration::from_secs(1), self.deaths.recv()).await.ok();
            } else {
                self.deaths.recv().await;
            }
        }
    }

    async fn end_family(&mut self) {
        let kill_at = Instant::now() + TIME_AFTER_TERM;
        // When bubblewrap dies it kills all below it, with no time to leave.
        let mut asked = Vec::from_iter(self.agent.filter(|_| self.is_wrapped));
        while Instant::now() < kill_at + TIME_AFTER_KILL {
            let has_children = self.reap();
            let members = self.family.members(has_children);
            if members.is_empty() && !has_children {
                return;
            }
            for member in members {
                if Instant::now() >= kill_at {
                    rustix::process::kill_process(member, Signal::KILL).ok();
                } else if !asked.contains(&member) {
                    rustix::process::kill_process(member, Signal::TERM).ok();
                    asked.push(member);
                }
            }
            timeout(Duration::from_millis(50), self.deaths.recv()).await.ok();
        }
    }

    /// Collects the dead, and says whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if self.agent == Some(pid) => {
                    self.agent = None;
                    let ending = match (status.terminating_signal(), status.exit_status()) {
                        (Some(signal), _) => Ending::Signalled(signal),
                        (_, Some(code @ 129..160)) if self.is_wrapped => {
                            Ending::Signalled(code - 128)
                        }
                        (_, code) => Ending::Exited(code.unwrap_or_default()),
                    };
                    report(&self.lifeline, &ending);
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

fn report(lifeline: &UnixStream, ending: &Ending) {
    // It fails only when the tower is gone, and then nobody wants to know.
    rustix::io::write(lifeline, format!("{}\n", serde_json::json!(ending)).as_bytes()).ok();
}

fn receive_pipes(lifeline: &UnixStream) -> io::Result<[OwnedFd; 3]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(
        lifeline,
        &mut [IoSliceMut::new(&mut [0])],
        &mut rights,
        RecvFlags::empty(),
    )?;
    let pipes: Vec<OwnedFd> = match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(pipes)) => pipes.collect(),
        _ => Vec::new(),
    };
    for pipe in &pipes {
        rustix::io::fcntl_setfd(pipe, FdFlags::CLOEXEC)?;
    }
    pipes.try_into().map_err(|_| io::Error::other("the tower sent no pipes"))
}
