//! Sending a prompt to a pane, with or without waiting for its answer.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::deliver::Delivery;
use super::exchange::Ending;
use super::handle::Pane;
use super::turn::{RECORD_PACE, Step};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::Agent;
use crate::catalog::failure::Signs;
use crate::catalog::tui::State;
use crate::catalog::tui::record::Fact;

/// What came of a prompt that was waited for.
#[derive(Clone, Debug, Serialize)]
pub struct Reply {
    /// How the prompt fared.
    #[serde(flatten)]
    pub delivery: Delivery,
    /// What the agent has said, up to any error.
    pub text: String,
    /// The text is what the TUI drew, since no record of the agent's had the prompt.
    pub from_screen: bool,
    /// Why the text is no whole answer.
    pub error: Option<Error>,
}

impl Pane {
    /// Pastes `text` into an empty composer, presses Enter once it is seen there, and returns when
    /// the turn has begun. A prompt that ends the agent, such as `/exit`, needs `yes` in a pane that
    /// the tower did not open.
    pub fn send(&mut self, text: &str, yes: bool) -> Result<Delivery> {
        let begun = self.begin(text, yes, || {})?;
        Ok(begun.map(|mut turn| turn.until_begun(self)).err().unwrap_or(Delivery::Delivered))
    }

    /// The same, and waits for the turn's end. At a dialog or after `timeout`, the turn goes on without it.
    pub fn ask(&mut self, text: &str, yes: bool, timeout: Duration) -> Result<Reply> {
        let (started, place) = (Instant::now(), self.info.pane_id.clone());
        let mut reply = Reply {
            delivery: Delivery::Delivered,
            text: String::new(),
            from_screen: false,
            error: None,
        };
        let mut turn = match self.begin(text, yes, || {})? {
            Ok(turn) => turn,
            Err(delivery) => {
                return Ok(Reply { error: self.refusal(&delivery), delivery, ..reply });
            }
        };
        let failure = |kind, what: &str| {
            Some(Error::new(kind, format!("{place} {what}"), "look at it with `tower pane read`"))
        };
        let mut message = None;
        reply.error = loop {
            match turn.step(self) {
                Err(error) => break Some(error),
                Ok(Step::Said(facts)) => {
                    for fact in facts {
                        let Fact::Text { id, text } = fact else { continue };
                        let is_next = message.as_ref().is_some_and(|last| *last != id);
                        reply.text.extend([if is_next { "\n\n" } else { "" }, &text]);
                        message = Some(id);
                    }
                }
                Ok(Step::Asks(State::Unknown)) => break Some(self.unknown_screen()),
                Ok(Step::Asks(_)) => {
                    break failure(Kind::PermissionDenied, "waits for an answer to a dialog");
                }
                Ok(Step::Ended(ending)) => {
                    turn.until_drawn(self);
                    break match ending {
                        Ending::Failed(words) => {
                            let agent = Agent::of_tui(self.kind.as_deref().unwrap_or_default());
                            let now = jiff::Timestamp::now().as_second();
                            let kind =
                                agent.map(|agent| Signs::of(&agent, now).explain(&words).kind);
                            failure(kind.unwrap_or(Kind::Failed), &format!("failed: {words}"))
                        }
                        Ending::Stopped => failure(Kind::CutShort, "was interrupted"),
                        ending => turn.shortfall(&ending, &place),
                    };
                }
                Ok(Step::Waiting) if started.elapsed() > timeout => {
                    break failure(Kind::Timeout, "has not ended its turn in time");
                }
                Ok(Step::Waiting) => std::thread::sleep(RECORD_PACE),
            }
        };
        Ok(Reply { from_screen: turn.is_from_screen(), ..reply })
    }
}
