//! The person's side of a turn: their screen, their keyboard, Ctrl-C and the timeout.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::job::Report;
use super::printer::{self, Print, Renderer};
use super::terminal::Keyboard;
use crate::base::error::{Error, Kind, Result};
use crate::base::permissions::{Pattern, Permissions, Policy};
use crate::base::signals::StopSignals;
use crate::host::ActivityDisplay;
use crate::router::Activity;

/// After a cancel or timeout, a reader who has stalled gets this long for the last output.
pub const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub enum Input {
    Stop(Error),
    Answer { question: u64, allowed: bool },
    Grant(Grant),
}

/// What a person allows from now on, beyond the question at hand.
#[derive(Clone, Debug)]
pub enum Grant {
    Edits,
    Commands(Pattern),
}

impl Grant {
    pub fn add_to(self, permissions: &mut Permissions) {
        match self {
            Self::Edits => permissions.policy = permissions.policy.max(Policy::Edits),
            Self::Commands(pattern) => permissions.allow.push(pattern),
        }
    }
}

/// The turn's end of its line to the person.
pub struct Line {
    pub prints: mpsc::Sender<Vec<Print>>,
    pub inputs: mpsc::UnboundedReceiver<Input>,
}

impl Line {
    pub fn open() -> (Self, mpsc::Receiver<Vec<Print>>, mpsc::UnboundedSender<Input>) {
        let ((prints, printed), (input, inputs)) = (mpsc::channel(2), mpsc::unbounded_channel());
        (Self { prints, inputs }, printed, input)
    }
}

pub fn cancelled() -> Error {
    Error::new(Kind::Cancelled, "cancelled", "the agent may have done part of the work")
}

/// Never ends without a limit.
pub async fn time_out(limit: Option<Duration>) -> Error {
    let Some(limit) = limit else { return std::future::pending().await };
    tokio::time::sleep(limit).await;
    let message = format!("the turn did not end within {}", humantime::format_duration(limit));
    Error::new(Kind::Timeout, message, "raise --timeout, or ask for less")
}

pub async fn attend(
    timeout: Option<Duration>,
    mut keyboard: Option<Keyboard>,
    mut display: Option<Box<dyn ActivityDisplay>>,
    renderer: Option<Box<dyn Renderer>>,
    work: impl AsyncFnOnce(Line) -> Result<Report>,
) -> Result<Report> {
    let mut signals = StopSignals::new()?;
    let (line, mut prints, inputs) = Line::open();
    let (screen, mut printed) = printer::start(renderer);
    let (asked, mut questions) = mpsc::unbounded_channel();
    // It goes on taking prints when the screen has failed, so that the turn can end.
    let mut showing = pin!(async move {
        while let Some(batch) = prints.recv().await {
            for print in &batch {
                if let Print::Question { number, .. } = print {
                    // Earlier typing is dropped before the question shows.
                    let (done, flushed) = oneshot::channel::<()>();
                    asked.send((*number, done)).ok();
                    flushed.await.ok();
                }
            }
            screen.send(batch).await.ok();
        }
    });
    let (mut work, mut timeout) = (pin!(work(line)), pin!(time_out(timeout)));
    let (mut report, mut stopped, mut question) = (None, None, None);
    let (mut is_shown, mut is_printed) = (false, false);
    while report.is_none() || !is_printed {
        display.iter_mut().for_each(|display| {
            display.set(if question.is_some() { Activity::Blocked } else { Activity::Working })
        });
        let stop = tokio::select! {
            biased;
            () = signals.next() => match stopped {
                Some(_) => break,
                None => Some(cancelled()),
            },
            error = &mut timeout, if stopped.is_none() && !is_printed => Some(error),
            written = &mut printed, if !is_printed => {
                is_printed = true;
                written.ok().and_then(Result::err).map(|cause| Error::output(&cause))
            }
            Some((number, _done)) = questions.recv() => {
                question = Some(number);
                keyboard.iter_mut().for_each(Keyboard::start_question);
                None
            }
            allowed = says_yes(&mut keyboard), if question.is_some() => {
                question.take().map(|question| inputs.send(Input::Answer { question, allowed }));
                None
            }
            () = &mut showing, if !is_shown => {
                is_shown = true;
                None
            }
            outcome = &mut work, if report.is_none() => {
                report = Some(outcome);
                None
            }
            () = tokio::time::sleep(LAST_OUTPUT), if stopped.is_some() && report.is_some() => break,
        };
        if let Some(error) = stop.filter(|_| stopped.is_none()) {
            inputs.send(Input::Stop(stopped.insert(error).clone())).ok();
        }
    }
    let mut report = report.unwrap_or_else(|| Err(cancelled())).unwrap_or_else(Report::failed);
    if let Some(error) = stopped
        .as_mut()
        .filter(|_| report.agent.is_none() && report.ahead.is_some_and(|ahead| ahead > 0))
    {
        error.hint = "the prompt was still waiting, so no agent has had it".into();
    }
    report.error = stopped.or(report.error);
    Ok(report)
}

async fn says_yes(keyboard: &mut Option<Keyboard>) -> bool {
    match keyboard {
        Some(keyboard) => keyboard.says_yes().await,
        None => false,
    }
}
