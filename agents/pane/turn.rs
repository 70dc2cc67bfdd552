//! One prompt to a pane, from delivery to the answer.

use std::time::{Duration, Instant};

use agent_client_protocol::v1::schema::{
    SessionUpdate, StopReason, ToolCall, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};

use super::{SAID, Session, lost};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::tui::{Answer, State, View};
use crate::features::herdr::deliver::{shows, typeable};
use crate::features::herdr::handle::Pane;
use crate::features::herdr::wait::PACE;

/// A TUI looks idle for a moment after Enter, and between the steps of a turn.
const CALM: Duration = Duration::from_millis(450);
/// For a turn that shows no sign of having run, as a repeated prompt on a full screen may not.
const CALM_WITHOUT_SIGNS: Duration = Duration::from_secs(6);
/// How long a screen that the tower does not know stays before the user is shown it.
const STRANGE: Duration = Duration::from_secs(2);

pub(super) fn said(words: &str) -> Error {
    Error { code: Some(SAID.into()), ..Error::new(Kind::Failed, words, "") }
}

impl Session {
    pub(super) fn turn(&mut self, text: &str) -> Result<StopReason> {
        let prompt = typeable(text)?;
        self.was_denied = false;
        let mut pane = self.ready_pane()?;
        let _hold = pane.hold()?;
        self.pause(Duration::ZERO)?;
        let (call, place, mut before) = (
            format!("pane-{}", crate::features::herdr::owned::new_token()),
            pane.info.pane_id.clone(),
            None,
        );
        // From this tool call on, the router neither repeats the prompt nor takes silence for a stall.
        let delivery = pane.deliver(&prompt, false, |view| {
            before = Some(view.clone());
            let title = format!("{} in the pane {place}", self.agent.kind());
            self.conversation.update(SessionUpdate::ToolCall(
                ToolCall::new(call.clone(), title).status(ToolCallStatus::InProgress),
            ));
        })?;
        self.is_begun |= before.is_some();
        let (None, Some(before)) = (delivery.error(&place), before) else {
            return Err(delivery.error(&place).unwrap_or_else(lost));
        };

        let delivered = serde_json::Map::from_iter([("delivered".into(), true.into())]);
        self.conversation.update(SessionUpdate::ToolCallUpdate(
            ToolCallUpdate::new(call.clone(), ToolCallUpdateFields::new()).meta(delivered),
        ));

        let answer = match self.follow(&mut pane, &prompt, &before) {
            Err(error) if matches!(error.kind, Kind::Cancelled | Kind::Stalled) => {
                self.call_off(&mut pane, &prompt).unwrap_or_else(|error| tracing::warn!("{error}"));
                return Err(error);
            }
            followed => followed?,
        };
        let Answer { text, error, stopped, is_whole, .. } = answer;
        if error.is_none() {
            self.conversation
                .update_tool(&call, ToolCallUpdateFields::new().status(ToolCallStatus::Completed));
        }
        if !text.is_empty() {
            self.conversation.say(&text);
        }
        match error {
            _ if self.was_denied && text.is_empty() => Ok(StopReason::EndTurn),
            Some(error) => Err(said(&error)),
            None if stopped && !self.was_denied => Ok(StopReason::Cancelled),
            None if prompt.starts_with('/') => Ok(StopReason::EndTurn),
            None if text.is_empty() => Err(Error::new(
                Kind::EmptyTurn,
                format!("no answer showed in {place}"),
                "look at the pane",
            )),
            None if !is_whole => {
                let message = format!(
                    "the answer's start is missing: it is further back in {place} than can be read"
                );
                Err(Error::new(
                    Kind::CutShort,
                    message,
                    "ask for less, or for the answer in a file",
                ))
            }
            None => Ok(StopReason::EndTurn),
        }
    }

    fn ready_pane(&mut self) -> Result<Pane> {
        if self.agent.manifest.pane.is_some() {
            return self.users_pane();
        }
        let mut pane = match self.own_pane()? {
            Some((pane, true)) if self.is_begun => return Ok(pane),
            Some((pane, true)) => pane,
            _ => {
                self.reclaim()?;
                if self.is_begun {
                    return Err(lost());
                }
                self.open_pane()?
            }
        };
        let timeout = self.config.start_timeout;
        loop {
            match pane.until_started(timeout, &mut |time| self.pause(time))?.state {
                State::Ready => return Ok(pane),
                state => self.settle(&mut pane, &state)?,
            }
        }
    }

    /// Herdr's `idle` and `done` prove nothing, so the screen is watched until it is at rest.
    fn follow(&mut self, pane: &mut Pane, prompt: &str, before: &View) -> Result<Answer> {
        let reader = pane.reader().ok_or_else(lost)?;
        let (mut shown, mut since, mut has_worked) = (String::new(), Instant::now(), false);
        loop {
            let place = pane.info.pane_id.clone();
            let ended = |what: String| {
                Error::new(Kind::Crashed, what, "the agent may have done part of the work")
            };
            let view = pane.look().map_err(|error| ended(error.message))?.view;
            let view = view.ok_or_else(|| {
                ended(format!("the agent in {place} ended in the middle of the turn"))
            })?;
            let is_idle = matches!(view.state, State::Ready | State::Draft(_));
            let now = format!("{is_idle}{}", &view.text[..view.above]);
            if now != shown {
                (shown, since) = (now, Instant::now());
            }
            match &view.state {
                _ if is_idle => {
                    let answer = reader.answer(&reader.page(&view), prompt);
                    let is_new = view.text[..view.above] != before.text[..before.above];
                    let has_run =
                        has_worked || (is_new && (answer.has_begun || prompt.starts_with('/')));
                    if since.elapsed() >= if has_run { CALM } else { CALM_WITHOUT_SIGNS } {
                        // A command may leave no echo, and the last answer is then an earlier turn's.
                        if prompt.starts_with('/') && !has_worked && !reader.has_echo(&view, prompt)
                        {
                            return Ok(Answer::default());
                        }
                        return pane.whole_answer(&reader, view, prompt);
                    }
                }
                State::Unknown if since.elapsed() < STRANGE => {}
                State::Dialog(_) | State::Unknown => {
                    self.settle(pane, &view.state)?;
                    (has_worked, since) = (true, Instant::now());
                }
                _ => has_worked = true,
            }
            if since.elapsed() > self.config.stall_after {
                let message = format!(
                    "nothing has changed in {place} for {}",
                    humantime::format_duration(self.config.stall_after)
                );
                return Err(Error::new(
                    Kind::Stalled,
                    message,
                    "look at the pane, or raise stall_after in config.toml",
                ));
            }
            self.pause(PACE)?;
        }
    }

    /// Each key goes only to the screen that it is meant for.
    fn call_off(&self, pane: &mut Pane, prompt: &str) -> Result<()> {
        let reader = pane.reader().ok_or_else(lost)?;
        let (deadline, mut keys) =
            (Instant::now() + self.config.cancel_grace * 3 / 5, reader.tui.cancel.iter());
        let mut calm_since = None;
        let outcome = loop {
            let state = pane.look()?.view.map(|view| view.state);
            let calm = if state == Some(State::Ready) {
                calm_since.get_or_insert_with(Instant::now).elapsed()
            } else {
                calm_since = None;
                Duration::ZERO
            };
            match state {
                Some(State::Working { .. }) => {
                    keys.next().map_or(Ok(()), |key| pane.press(std::slice::from_ref(key)))?
                }
                Some(State::Dialog(dialog)) if !dialog.reject.is_empty() => {
                    pane.press(&dialog.reject)?;
                    std::thread::sleep(PACE);
                }
                // Claude puts a prompt that it had not begun on back into the composer.
                Some(State::Draft(draft))
                    if shows(&reader, &draft, prompt) && !reader.tui.clear.is_empty() =>
                {
                    break pane.press(&reader.tui.clear);
                }
                Some(State::Ready) if calm < CALM => {}
                _ => break Ok(()),
            }
            if Instant::now() >= deadline {
                break Err(Error::new(
                    Kind::Timeout,
                    "the pane's agent did not stop",
                    "stop it in the pane",
                ));
            }
            std::thread::sleep(PACE / 3);
        };
        self.herdr.audited("cancel", &pane.info.pane_id, outcome)
    }
}
