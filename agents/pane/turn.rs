//! One prompt to a pane, relayed from its delivery to its end.

use std::time::{Duration, Instant};

use agent_client_protocol::v1::schema::{
    ContentChunk, MessageId, PromptResponse, SessionUpdate, StopReason, ToolCall, ToolCallStatus,
    ToolCallUpdate, ToolCallUpdateFields, Usage,
};
use serde_json::Value;

use super::calls::Calls;
use super::{SAID, Session, lost, replaced};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;
use crate::catalog::Level;
use crate::catalog::tui::State;
use crate::catalog::tui::record::Fact;
use crate::features::herdr::deliver::{shows, typeable};
use crate::features::herdr::handle::Pane;
use crate::features::herdr::turn::{CALM, RECORD_PACE, Step, Turn};
use crate::features::herdr::wait::PACE;
use crate::features::herdr::{Ending, owned};
use crate::router::extension::{DELIVERED, FROM_SCREEN};

pub(super) fn said(words: &str) -> Error {
    Error::new(Kind::Failed, words, "").with_code(SAID)
}

impl Session {
    pub(super) fn turn(&mut self, text: &str) -> Result<PromptResponse> {
        typeable(text)?;
        let mut pane = self.ready_pane()?;
        let _hold = pane.hold()?;
        self.calls = Calls::default();
        self.pause(Duration::ZERO)?;
        let (call, place) = (format!("pane-{}", owned::new_token()), pane.info.pane_id.clone());
        let (title, mut is_typed) = (format!("{} in the pane {place}", self.agent.kind()), false);
        // From this tool call on, the router neither repeats the prompt nor takes silence for a stall.
        let begun = pane.begin(text, false, || {
            is_typed = true;
            let call = ToolCall::new(call.clone(), &title).status(ToolCallStatus::InProgress);
            self.conversation.update(SessionUpdate::ToolCall(call));
        })?;
        self.is_begun |= is_typed;
        let mut turn = begun.map_err(|delivery| pane.refusal(&delivery).unwrap_or_else(lost))?;
        self.mark(&call, DELIVERED, ToolCallUpdateFields::new());

        let ending = match self.follow(&mut pane, &mut turn) {
            Err(error) if matches!(error.kind, Kind::Cancelled | Kind::Stalled) => {
                self.call_off(&mut pane, &mut turn)
                    .unwrap_or_else(|error| tracing::warn!("{error}"));
                self.relay(turn.read());
                return Err(error);
            }
            followed => followed?,
        };
        turn.until_drawn(&mut pane);
        if turn.is_from_screen() {
            let title = format!("{title}; its answer was read from the screen");
            self.mark(&call, FROM_SCREEN, ToolCallUpdateFields::new().title(title));
        }
        if let Ending::Failed(words) = &ending {
            return Err(said(words));
        }
        turn.shortfall(&ending, &place).or(self.denial(&turn, &ending)).map_or(Ok(()), Err)?;
        self.mark(&call, DELIVERED, ToolCallUpdateFields::new().status(ToolCallStatus::Completed));
        let is_cancelled = ending == Ending::Stopped && !turn.was_denied;
        let usage = turn.tokens().map(|[input, output]| Usage::new(input + output, input, output));
        Ok(PromptResponse::new(if is_cancelled {
            StopReason::Cancelled
        } else {
            StopReason::EndTurn
        })
        .usage(usage))
    }

    /// What has kept the agent from its work without a question to the client.
    fn denial(&self, turn: &Turn, ending: &Ending) -> Option<Error> {
        let (kind, tui) = (self.agent.kind(), self.agent.manifest.tui.as_ref()?);
        if self.mode == Level::Plan && turn.was_denied && *ending != Ending::Done {
            let message = format!("{kind} stopped when the mode `plan` refused what it asked for");
            return Some(Error::new(Kind::PermissionDenied, message, "choose another mode"));
        }
        let output = turn.last_failure.as_ref().filter(|_| self.has_to_ask())?;
        tui.blocked.iter().any(|sign| output.contains(sign)).then(|| {
            let message =
                format!("{kind}'s own sandbox blocked a write: {}", one_line(output, 200));
            Error::new(
                Kind::PermissionDenied,
                message,
                "choose the mode `auto`, or pass --approve-all",
            )
        })
    }

    /// Tells the tower's own clients something about the turn, on its tool call.
    fn mark(&self, call: &str, word: &str, fields: ToolCallUpdateFields) {
        let meta = serde_json::Map::from_iter([(word.into(), true.into())]);
        let update = ToolCallUpdate::new(call.to_owned(), fields).meta(meta);
        self.conversation.update(SessionUpdate::ToolCallUpdate(update));
    }

    fn ready_pane(&mut self) -> Result<Pane> {
        if self.agent.manifest.pane.is_some() {
            let pane = self.users_pane()?;
            let folder =
                ["foreground_cwd", "cwd"].iter().find_map(|key| pane.info.more.get(*key)?.as_str());
            self.cwd = folder.unwrap_or_default().into();
            return Ok(pane);
        }
        // Its dialogs can be answered more freely, but a sandbox of its own stays as it was started.
        let has_sandbox =
            self.agent.manifest.tui.as_ref().is_some_and(|tui| !tui.blocked.is_empty());
        let fits = |asks: bool| asks == self.has_to_ask() || (asks && !has_sandbox);
        let running = self.own_pane()?;
        let why_lost = if running.is_some() { replaced } else { lost };
        let mut pane = match running.filter(|(_, asks)| fits(*asks)) {
            Some((pane, _)) if self.is_begun => return Ok(pane),
            Some((pane, _)) => pane,
            None => {
                self.reclaim()?;
                if self.is_begun {
                    return Err(why_lost());
                }
                self.open_pane()?
            }
        };
        let timeout = self.config.start_timeout;
        loop {
            match pane.until_started(timeout, &mut |time| self.pause(time))?.state {
                State::Ready => return Ok(pane),
                state => drop(self.settle(&mut pane, &state)?),
            }
        }
    }

    fn follow(&mut self, pane: &mut Pane, turn: &mut Turn) -> Result<Ending> {
        loop {
            match turn.step(pane)? {
                Step::Said(facts) => self.relay(facts),
                Step::Asks(state) => {
                    self.relay(turn.read());
                    turn.was_denied |= self.settle(pane, &state)? == Some(false);
                }
                Step::Ended(ending) => return Ok(ending),
                Step::Waiting if turn.quiet_for() > self.config.stall_after => {
                    let time = humantime::format_duration(self.config.stall_after);
                    let message =
                        format!("nothing has changed in {} for {time}", pane.info.pane_id);
                    let hint = "look at the pane, or raise stall_after in config.toml";
                    return Err(Error::new(Kind::Stalled, message, hint));
                }
                Step::Waiting => self.pause(RECORD_PACE)?,
            }
        }
    }

    fn relay(&mut self, facts: Vec<Fact>) {
        let chunk = |id: String, text: String| {
            ContentChunk::new(text.into()).message_id((!id.is_empty()).then(|| MessageId::new(id)))
        };
        let record = self.agent.manifest.tui.as_ref().and_then(|tui| tui.record.as_ref());
        let edits = record.map_or(&[][..], |record| &record.edits);
        for fact in facts {
            self.conversation.update(match fact {
                Fact::Text { id, text } => SessionUpdate::AgentMessageChunk(chunk(id, text)),
                Fact::Thought { id, text } => SessionUpdate::AgentThoughtChunk(chunk(id, text)),
                // It has no kind: its dialog is a call of its own, so a policy would take it for an unasked edit.
                Fact::Call { id, name, input } => {
                    self.calls.begin(&id, &name, &input);
                    let call = ToolCall::new(id, one_line(&name, 200));
                    SessionUpdate::ToolCall(
                        call.status(ToolCallStatus::InProgress).raw_input(as_object(input)),
                    )
                }
                Fact::Result { id, text, has_failed } => {
                    let status =
                        if has_failed { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
                    let content = Vec::from_iter((!text.is_empty()).then(|| text.into()));
                    let title = self.calls.end(&id, edits, &self.cwd).filter(|_| !has_failed);
                    let fields =
                        ToolCallUpdateFields::new().status(status).content(content).title(title);
                    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields))
                }
                _ => continue,
            });
        }
    }

    /// Each key goes only to the screen that it is meant for.
    fn call_off(&mut self, pane: &mut Pane, turn: &mut Turn) -> Result<()> {
        let reader = pane.reader().ok_or_else(lost)?;
        let (deadline, mut keys) =
            (Instant::now() + self.config.cancel_grace * 3 / 5, reader.tui.cancel.iter());
        let mut calm_since = None;
        let outcome = loop {
            self.relay(turn.read());
            let state = pane.look()?.view.map(|view| view.state);
            let calm = if state == Some(State::Ready) {
                calm_since.get_or_insert_with(Instant::now).elapsed()
            } else {
                calm_since = None;
                Duration::ZERO
            };
            match state {
                // What runs now is the user's own turn.
                Some(State::Working { .. } | State::Dialog(_)) if turn.is_over() => {}
                Some(State::Working { .. }) => {
                    keys.next().map_or(Ok(()), |key| pane.press(std::slice::from_ref(key)))?
                }
                Some(State::Dialog(dialog)) if !dialog.reject.is_empty() => {
                    pane.press(&dialog.reject)?;
                    std::thread::sleep(PACE);
                }
                // Claude puts a prompt that it had not begun on back into the composer.
                Some(State::Draft(draft))
                    if shows(&reader, &draft, turn.prompt()) && !reader.tui.clear.is_empty() =>
                {
                    break pane.press(&reader.tui.clear);
                }
                Some(State::Ready) if calm < CALM => {}
                _ => break Ok(()),
            }
            if Instant::now() >= deadline {
                let stuck = Error::new(
                    Kind::Timeout,
                    "the pane's agent did not stop",
                    "stop it in the pane",
                );
                break if turn.is_over() { Ok(()) } else { Err(stuck) };
            }
            std::thread::sleep(PACE / 3);
        };
        self.herdr.audited("cancel", &pane.info.pane_id, outcome)
    }
}

/// Clients look for a command or a path among an input's fields.
fn as_object(input: Value) -> Value {
    match input {
        Value::Array(words) => {
            serde_json::json!({"command": shell_words::join(words.iter().filter_map(Value::as_str))})
        }
        input => input,
    }
}
