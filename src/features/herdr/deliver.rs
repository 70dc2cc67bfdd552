//! Typing a prompt so that it arrives once, or is known not to have.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;

use super::handle::Pane;
use super::socket::REQUEST_LIMIT;
use crate::base::audit;
use crate::base::error::{Error, Kind, Result};
use crate::catalog::tui::{Reader, State, View, ending, essence};
use crate::process::Launch;

const TIME_TO_SHOW: Duration = Duration::from_secs(8);
/// Codex keeps a prompt in the composer until it has started up.
const TIME_TO_LEAVE: Duration = Duration::from_secs(15);

/// How a prompt fared.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "outcome", content = "reason", rename_all = "snake_case")]
pub enum Delivery {
    /// It was seen in the composer, and then seen to leave.
    Delivered,
    /// Nothing was typed.
    Refused(Refusal),
    /// It was typed, and the agent may have it. Do not send it again unseen.
    Unconfirmed(String),
}

/// Why nothing was typed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// A dialog is open.
    Dialog,
    /// The composer holds someone's text.
    Draft,
    /// A turn is running.
    Busy,
    /// No agent is in the foreground.
    Dead,
    /// The screen is not one that the tower knows.
    NotReady,
}

impl Delivery {
    /// The error that anything but [`Self::Delivered`] amounts to.
    pub fn error(&self, pane: &str) -> Option<Error> {
        let (kind, what, hint) = match self {
            Self::Delivered => return None,
            Self::Unconfirmed(cause) => {
                (Kind::Unconfirmed, &**cause, "look at the pane before you send it again")
            }
            Self::Refused(Refusal::Dialog) => {
                (Kind::NotDelivered, "a dialog is open", "answer it in the pane")
            }
            Self::Refused(Refusal::Draft) => {
                (Kind::NotDelivered, "its composer holds a draft", "send or clear that in the pane")
            }
            Self::Refused(Refusal::Busy) => {
                (Kind::NotDelivered, "its agent is working", "wait for it with `tower pane wait`")
            }
            Self::Refused(Refusal::Dead) => (
                Kind::NotDelivered,
                "its agent is not running",
                "start one with `tower pane start`",
            ),
            Self::Refused(Refusal::NotReady) => {
                (Kind::NotDelivered, "it shows no composer", "look at it with `tower pane read`")
            }
        };
        let was_typed = kind == Kind::Unconfirmed;
        let lead = if was_typed { "the prompt was typed into" } else { "nothing was typed into" };
        Some(Error {
            may_have_taken_effect: Some(was_typed),
            ..Error::new(kind, format!("{lead} {pane}: {what}"), hint)
        })
    }
}

/// The text as it may be pasted. Without escapes it can neither end the paste nor act as keys.
pub(crate) fn typeable(text: &str) -> Result<String> {
    let text = crate::base::text::sanitize(&text.replace("\r\n", "\n").replace('\r', "\n"));
    let text = text.trim();
    if text.is_empty() || json!(text).to_string().len() > REQUEST_LIMIT - 1024 {
        return Err(Error::usage(
            "a pane takes a prompt that is not blank, of up to 1 MiB",
            "name large files in it instead",
        ));
    }
    // A leading `!` would run the rest as a shell command. The blank at the end keeps a last
    // `@word` from opening a menu, and a last backslash from escaping Enter.
    Ok(format!("{}{text} ", if text.starts_with('!') { "\\" } else { "" }))
}

pub(crate) fn shows(reader: &Reader, draft: &str, text: &str) -> bool {
    let (seen, whole) = (essence(draft), essence(text));
    // A long text scrolls in the composer, so its end is what shows.
    reader.pasted.strip(draft).is_some()
        // Claude names a command's arguments behind it.
        || (text.starts_with('/') && draft.starts_with(text.trim_end()))
        || (whole.ends_with(&seen) && seen.len() >= ending(text).len())
}

impl Pane {
    /// `text` is [`typeable`]. Just before it is typed, `typing` gets the screen and the TUI's variables.
    pub(super) fn deliver(
        &mut self,
        text: &str,
        yes: bool,
        typing: impl FnOnce(&View, Launch),
    ) -> Result<Delivery> {
        let delivery = self.try_to_deliver(text, yes, typing);
        let outcome = match &delivery {
            Ok(Delivery::Refused(why)) => format!("refused: {}", crate::base::text::word(why)),
            Ok(delivery) => json!(delivery)["outcome"].as_str().unwrap_or_default().into(),
            Err(error) => crate::base::text::word(error.kind),
        };
        audit::record(
            &self.herdr.home,
            audit::Record::new("pane", "pane.send", &self.info.pane_id, &outcome),
        );
        delivery
    }

    fn try_to_deliver(
        &mut self,
        text: &str,
        yes: bool,
        typing: impl FnOnce(&View, Launch),
    ) -> Result<Delivery> {
        let exits = self.reader().map(|reader| reader.tui.exit.clone()).unwrap_or_default();
        let first = text.split_whitespace().next().unwrap_or_default().to_lowercase();
        let is_exit = |word: &str| {
            first == word && (word.starts_with('/') || text.trim().len() == word.len())
        };
        let ends_it = exits.iter().map(String::as_str).chain(["/exit", "/quit"]).any(is_exit);
        if ends_it {
            self.check_may_end(yes)?;
        }
        let _hold = self.lock()?;
        let before = self.look()?;
        let Some((view, reader)) = before.view.zip(self.reader()) else {
            return Ok(Delivery::Refused(Refusal::Dead));
        };
        match view.state {
            State::Ready => typing(&view, self.environment(before.program)),
            State::Draft(_) => return Ok(Delivery::Refused(Refusal::Draft)),
            State::Working { .. } => return Ok(Delivery::Refused(Refusal::Busy)),
            State::Unknown if self.info.agent_status != "blocked" => {
                return Ok(Delivery::Refused(Refusal::NotReady));
            }
            State::Dialog(_) | State::Unknown => return Ok(Delivery::Refused(Refusal::Dialog)),
        }
        if let Err(error) = self
            .herdr
            .change("pane.send_input", json!({"pane_id": self.info.pane_id, "text": text}))
        {
            return if error.may_have_taken_effect == Some(true) {
                Ok(Delivery::Unconfirmed(error.message))
            } else {
                Err(error)
            };
        }

        let mut submit = || {
            let count = |screen: &str| essence(screen).matches(&ending(text)).count();
            let has_it = |now: &View| match &now.state {
                State::Draft(draft) => shows(&reader, draft, text),
                State::Ready => !reader.knows_screens() && count(&now.text) > count(&view.text),
                _ => false,
            };
            let unseen = "it did not show in the composer, so Enter was not pressed";
            let mut pasted = self.watch(before.program, TIME_TO_SHOW, unseen, has_it)?;
            if reader.tui.enter_after_ms > 0 {
                std::thread::sleep(Duration::from_millis(reader.tui.enter_after_ms));
                pasted = self.watch(before.program, TIME_TO_SHOW, unseen, has_it)?;
            }
            let in_composer = match &pasted.state {
                State::Draft(draft) => draft.clone(),
                _ => String::new(),
            };
            self.press(&["enter".into()]).map_err(|error| error.message)?;
            let left = self.watch(
                before.program,
                TIME_TO_LEAVE,
                "it was not seen to leave the composer",
                |now| match &now.state {
                    State::Ready => reader.knows_screens() || now.text != pasted.text,
                    // The user may have begun to type already.
                    State::Working { draft } | State::Draft(draft) => {
                        draft.is_empty() || !essence(draft).contains(&essence(&in_composer))
                    }
                    State::Dialog(_) => true,
                    // A command may open a menu, and an unknown TUI a dialog.
                    State::Unknown => text.starts_with('/') || !reader.knows_screens(),
                },
            );
            left.map(drop)
                .or_else(|cause| if ends_it && cause == ENDED { Ok(()) } else { Err(cause) })
        };
        Ok(submit().map_or_else(Delivery::Unconfirmed, |()| Delivery::Delivered))
    }

    /// Looks until the same program shows a screen that `fits`.
    fn watch(
        &mut self,
        program: Option<u64>,
        patience: Duration,
        otherwise: &str,
        fits: impl Fn(&View) -> bool,
    ) -> Result<View, String> {
        let (deadline, mut pause) = (Instant::now() + patience, Duration::from_millis(15));
        loop {
            let look = self.look().map_err(|error| error.message)?;
            let view = look.view.filter(|_| look.program == program).ok_or(ENDED)?;
            if fits(&view) {
                return Ok(view);
            } else if Instant::now() >= deadline {
                return Err(otherwise.into());
            }
            std::thread::sleep(pause);
            pause = (pause * 3 / 2).min(super::wait::PACE);
        }
    }
}

const ENDED: &str = "then its agent ended";
