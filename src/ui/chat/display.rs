//! The conversation's side of the screen: what is to be shown, and what has been typed.

use std::collections::VecDeque;
use std::time::Instant;

use super::controls::SessionControls;
use super::form::{Answer, Asked, Typed};
use super::screen::{Frame, Message, News, Screen};
use crate::acp::{Raw, Update, kind};
use crate::base::error::Error;
use crate::base::signals::StopSignals;
use crate::base::text::one_line;
use crate::catalog::Level;
use crate::client::{Grant, Print};
use crate::host::ActivityDisplay;
use crate::router::Activity;
use crate::ui::transcript::rows::{BAD, DIM, PLAIN, Row};
use crate::ui::transcript::terminal::Drawing;
use crate::ui::transcript::{Item, question};

/// With this many rows or updates not on the screen, the host is not read, and so the agent is slowed.
const BACKLOG_LIMIT: usize = 1000;

pub struct Display {
    pub screen: Screen,
    pub drawing: Drawing,
    pub controls: SessionControls,
    pub mode: Level,
    pub busy: Option<(String, Instant)>,
    /// What was entered during a turn.
    pub queue: VecDeque<String>,
    /// The turns up to this one are left out of a replay.
    pub skips_to: u32,
    signals: StopSignals,
    pane: Option<Box<dyn ActivityDisplay>>,
    /// The open question: the turn's number for it, and what "always" would grant.
    question: Option<(u64, Option<Grant>)>,
    /// Each turn counts its questions anew, and the screen must not mistake one for another.
    questions_shown: u64,
    status: Option<String>,
    undrawn_bytes: usize,
    is_drawing: bool,
}

pub enum Happening {
    /// It is in the queue.
    Entered,
    Cancel,
    Answer {
        question: u64,
        allowed: bool,
        grant: Option<Grant>,
    },
    Picked(String),
    Quit,
    Nothing,
}

impl Display {
    pub fn new(screen: Screen, signals: StopSignals, mode: Level) -> Self {
        Self {
            screen,
            drawing: Drawing::new(crate::ui::transcript::rows::terminal_width()),
            controls: SessionControls::default(),
            mode,
            busy: None,
            queue: VecDeque::new(),
            skips_to: 0,
            signals,
            pane: crate::features::herdr::Reporter::in_this_pane(),
            question: None,
            questions_shown: 0,
            status: None,
            undrawn_bytes: 0,
            is_drawing: false,
        }
    }

    pub fn has_room(&self) -> bool {
        self.drawing.waiting_rows() < BACKLOG_LIMIT && self.undrawn_bytes < BACKLOG_LIMIT << 7
    }

    /// Draws what has changed, and waits for the user. It is safe to cancel.
    pub async fn next(&mut self, has_changed: &mut bool) -> Happening {
        if *has_changed && !self.is_drawing {
            self.draw();
            *has_changed = false;
        }
        let news = tokio::select! { news = self.screen.next() => news, () = self.signals.next() => News::Typed(Typed::Quit) };
        *has_changed |= !matches!(news, News::Drawn);
        match news {
            News::Drawn => self.is_drawing = false,
            News::Resized(width) => self.drawing.resize(width),
            News::Typed(Typed::Prompt(text)) => {
                self.queue.push_back(text);
                return Happening::Entered;
            }
            News::Typed(Typed::Answer(number, answer)) => {
                let Some((question, grant)) =
                    self.question.take_if(|_| number == self.questions_shown)
                else {
                    return Happening::Nothing;
                };
                return Happening::Answer {
                    question,
                    allowed: answer != Answer::No,
                    grant: grant.filter(|_| answer == Answer::Always),
                };
            }
            News::Typed(Typed::Cancel) => return Happening::Cancel,
            News::Typed(Typed::Picked(value)) => return Happening::Picked(value),
            News::Typed(Typed::Quit) => return Happening::Quit,
        }
        Happening::Nothing
    }

    pub fn draw(&mut self) {
        let (finished, mut preview) = (self.drawing.finished(), self.drawing.preview());
        preview.extend(
            self.queue
                .iter()
                .map(|text| Row::of(DIM, &format!("waiting: {}", one_line(text, 200)))),
        );
        let question = self.question.as_ref().map(|(_, grant)| Asked {
            number: self.questions_shown,
            always: grant.as_ref().map(|grant| match grant {
                Grant::Edits => "yes to all edits in this folder".into(),
                Grant::Commands(pattern) => format!("yes to `{pattern}` in this conversation"),
            }),
        });
        let activity = match (&question, &self.busy) {
            (Some(_), _) => Activity::Blocked,
            (None, Some(_)) => Activity::Working,
            (None, None) => Activity::Idle,
        };
        self.pane.iter_mut().for_each(|pane| pane.set(activity));
        let status = self.status.get_or_insert_with(|| self.controls.status(self.mode)).clone();
        self.screen.send(Message::Frame(Frame {
            finished,
            preview,
            status,
            busy: self.busy.clone(),
            question,
        }));
        (self.is_drawing, self.undrawn_bytes) = (true, 0);
    }

    pub fn controls_have_changed(&mut self) {
        self.status = None;
        self.screen.send(Message::Vocabulary(self.controls.vocabulary()));
    }

    pub fn set_busy(&mut self, what: &str) {
        self.busy =
            Some((what.into(), self.busy.as_ref().map_or_else(Instant::now, |(_, since)| *since)));
    }

    pub fn end_turn(&mut self) {
        self.drawing.end_turn();
        (self.busy, self.question) = (None, None);
    }

    pub fn print(&mut self, print: Print) {
        match print {
            Print::Update(line) => {
                self.undrawn_bytes += line.len();
                Update::of_line(&line).into_iter().for_each(|update| self.update(&update));
            }
            Print::Agent(routed) => self.drawing.take(Item::Agent(routed.agent)),
            Print::Note(text) => self.drawing.note(text.trim_start_matches("note: ")),
            Print::Status(text) if self.busy.is_some() => self.set_busy(&text),
            Print::Question { number, about: Some(about), .. } => {
                self.drawing.show(question::rows(&about.0, self.drawing.width()));
                (self.question, self.questions_shown) =
                    (Some((number, about.1)), self.questions_shown + 1);
            }
            Print::Withdrawn => self.question = None,
            _ => {}
        }
    }

    fn update(&mut self, update: &Update<'_>) {
        if self.controls.take(update) {
            return self.controls_have_changed();
        } else if update.kind == kind::USER_MESSAGE_CHUNK {
            let turn = update
                .message
                .and_then(Raw::escaped)
                .and_then(|id| id.rsplit('-').next()?.parse().ok());
            self.skips_to = if turn > Some(self.skips_to) { 0 } else { self.skips_to };
            self.set_busy("working");
        }
        if self.skips_to == 0 {
            self.drawing.update(update);
        }
    }

    pub fn say(&mut self, text: &str) {
        let rows = text.lines().flat_map(|line| Row::of(DIM, line).wrapped(self.drawing.width()));
        self.drawing.show(rows.collect());
    }

    pub fn fail(&mut self, error: &Error) {
        let text = crate::base::text::sanitize(&error.in_sentences());
        self.drawing.show(
            Row::of(PLAIN, &text.replace('\n', " "))
                .behind(Row::of(BAD, "✗ "), self.drawing.width()),
        );
    }
}
