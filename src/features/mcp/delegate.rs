//! One agent gives another a prompt. Each delegate is a fresh session in a host of its own, and a
//! limit refuses and never waits, so no cycle can deadlock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{Semaphore, watch};

use super::call::Call;
use crate::acp::{Raw, quote};
use crate::base::clip::clip;
use crate::base::config::AUTO;
use crate::base::error::{Error, Kind, Result};
use crate::base::secrets::hide;
use crate::client::{self, Asks, Job, Report};

/// MCP clients give up on a call after a minute.
const PATIENCE: Duration = Duration::from_secs(45);
const PER_TURN: usize = 4;
const IN_ALL: usize = 16;
const ANSWER_LIMIT: usize = 100 << 10;

/// Delegates of delegates run in this process too.
static PLACES: Semaphore = Semaphore::const_new(IN_ALL);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// It sees the project's files, and nothing of your conversation
    prompt: Option<String>,
    /// By default the tower chooses
    agent: Option<String>,
    /// Instead of a prompt: go on waiting for the delegate of this number
    wait: Option<u64>,
}

#[derive(Clone)]
struct Running {
    call: Call,
    answer: watch::Receiver<Option<Result<String>>>,
    stop: watch::Sender<bool>,
}

/// Those of one connection whose answer has not been taken.
#[derive(Default)]
pub struct Delegates {
    last_number: AtomicU64,
    running: dashmap::DashMap<u64, Running>,
}

/// A client that gives up on the call gives up on the delegate.
struct StopUnlessKept(Option<watch::Sender<bool>>);

impl Drop for StopUnlessKept {
    fn drop(&mut self) {
        self.0.take().map(|stop| stop.send_replace(true));
    }
}

impl Delegates {
    pub async fn call(self: &Arc<Self>, call: Call, arguments: Arguments) -> Result<String> {
        let turn = call.caller.turn;
        let number = match (arguments.wait, arguments.prompt.filter(|text| !text.trim().is_empty()))
        {
            (None, Some(prompt)) => self.start(call, prompt, arguments.agent)?,
            (Some(number), None) => number,
            _ => {
                return Err(Error::usage(
                    "give either `prompt` or `wait`",
                    "correct the arguments",
                ));
            }
        };
        let running = self
            .running
            .view(&number, |_, running| running.clone())
            .filter(|own| own.call.caller.turn == turn);
        let unknown = || {
            Error::new(
                Kind::NotFound,
                format!("this turn has no delegate {number}"),
                "give a prompt",
            )
        };
        let Running { mut answer, stop, .. } = running.ok_or_else(unknown)?;
        let mut guard = StopUnlessKept(Some(stop));
        let Ok(answer) = tokio::time::timeout(PATIENCE, answer.wait_for(Option::is_some)).await
        else {
            guard.0 = None;
            return Ok(format!(
                "It is still working. Call delegate with wait={number} for its answer; it is cancelled when your turn ends."
            ));
        };
        self.running.remove(&number);
        answer.ok().and_then(|answer| answer.clone()).unwrap_or_else(|| Err(client::cancelled()))
    }

    fn start(&self, call: Call, prompt: String, agent: Option<String>) -> Result<u64> {
        let depth = call.deeper()?;
        let is_working = |running: &Running| running.answer.has_changed().is_ok();
        self.running.retain(|_, own| is_working(own) || !own.call.is_over());
        let siblings = self
            .running
            .iter()
            .filter(|own| own.call.caller.turn == call.caller.turn && is_working(own));
        let place =
            PLACES.try_acquire().ok().filter(|_| siblings.count() < PER_TURN).ok_or_else(|| {
                let message = format!(
                    "only {PER_TURN} delegates of one turn, and {IN_ALL} in all, run at once"
                );
                Error::new(Kind::Refused, message, "wait for one to end, or do it yourself")
            })?;
        let ((answered, answer), (stop, stopped)) = (watch::channel(None), watch::channel(false));
        let running = Running { call: call.clone(), answer, stop };
        let work = move || {
            let agent = agent.filter(|name| !name.trim().is_empty() && name != AUTO);
            let outcome =
                crate::base::runtime::block_on(carry_out(&call, &prompt, agent, depth, stopped));
            drop(place);
            answered.send_replace(Some(outcome.flatten()));
        };
        std::thread::Builder::new()
            .spawn(work)
            .map_err(|cause| Error::system("start a delegate", cause))?;
        let number = self.last_number.fetch_add(1, Ordering::Relaxed) + 1;
        self.running.insert(number, running);
        Ok(number)
    }

    /// Returns when none of their agents is left.
    pub async fn stop_all(&self) {
        let all: Vec<_> = self.running.iter().map(|entry| entry.clone()).collect();
        self.running.clear();
        for own in &all {
            own.stop.send_replace(true);
        }
        for mut own in all {
            own.answer.wait_for(Option::is_some).await.ok();
        }
    }
}

async fn carry_out(
    call: &Call,
    prompt: &str,
    agent: Option<String>,
    depth: u32,
    mut stopped: watch::Receiver<bool>,
) -> Result<String> {
    let caller = &call.caller;
    agent.iter().try_for_each(|name| super::check_callable(&call.home, &caller.cwd, name))?;
    let asks = if caller.may_ask && caller.is_attended { Asks::Caller } else { Asks::Nobody };
    let job = Job {
        target: agent,
        depth,
        // A task keeps its own record of what happens in it.
        witness: caller
            .permissions
            .task
            .is_none()
            .then_some(crate::features::turns::delegates_witness),
        ..Job::new(caller.permissions.clone().for_delegate(), prompt, asks)
    };
    let stop = async {
        tokio::select! { () = call.ended() => {}, _ = stopped.wait_for(|stop| *stop) => {} }
        client::cancelled()
    };
    let name = std::cell::RefCell::new(String::new());
    let show = |print| {
        if let client::Print::Sent { agent, .. } = print {
            name.replace(agent);
        }
    };
    let ask = |_, tool: String| {
        let tool = Raw::trusted(&tool).fields();
        let title = format!(
            "{}, for {}: {}",
            name.borrow(),
            caller.agent,
            tool.text("title").unwrap_or_default()
        );
        call.ask(tool.with(&[("title", Some(&quote(&title)))]))
    };
    let turn = async |line| {
        client::alone(&call.home, super::services(&call.home), &caller.cwd, None, job, line).await
    };
    let Report { agent, text, error, .. } = client::oversee(turn, stop, show, ask).await;
    let (agent, text) = (agent.unwrap_or_default(), clip(&hide(text.trim()), ANSWER_LIMIT));
    if let Some(denied) = error.as_ref().filter(|error| error.kind == Kind::PermissionDenied) {
        call.report_denial(Error {
            message: format!("in the delegate {agent}, {}", denied.message),
            ..denied.clone()
        })
        .await;
    }
    match error {
        None => Ok(format!("{agent} answered:\n{text}")),
        Some(error) if text.is_empty() => Err(error),
        Some(error) => Err(Error {
            message: format!("{}. Before that, {agent} said: {text}", error.message),
            ..error
        }),
    }
}
