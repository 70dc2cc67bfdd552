//! Following one prompt in a pane to its end.
//!
//! The agent's own record gives the answer. The screen shows dialogs, and stands in where no record
//! has the prompt. Herdr's `idle` and `done` prove nothing.

use std::fs::File;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::deliver::{Delivery, typeable};
use super::exchange::{Ending, Exchange, gist};
use super::handle::{Pane, Source};
use super::tail::Tail;
use super::wait::PACE;
use crate::base::error::{Error, Kind, Result};
use crate::base::{files, presence};
use crate::catalog::tui::record::{Fact, Record};
use crate::catalog::tui::{Answer, State, View};

/// How often to call [`Turn::step`].
pub const RECORD_PACE: Duration = Duration::from_millis(30);
/// A TUI looks idle for a moment after Enter, and between the steps of a turn.
pub const CALM: Duration = Duration::from_millis(450);
/// For a turn that shows no sign of its end.
const LONG_CALM: Duration = Duration::from_secs(6);
/// For a turn whose record has no answer yet.
const LONGEST_CALM: Duration = Duration::from_secs(30);
/// How long a screen that the tower does not know stays before the user is shown it.
const STRANGE: Duration = Duration::from_secs(2);
/// For this long after the prompt is found, the other conversations are watched for the same one.
const TWIN_WATCH: Duration = Duration::from_secs(1);
/// Herdr's own limit.
const HISTORY_ROWS: u32 = 1000;

pub enum Step {
    Said(Vec<Fact>),
    /// A dialog, or a screen that the tower does not know.
    Asks(State),
    Ended(Ending),
    Waiting,
}

struct Recorded {
    record: Record,
    tail: Tail,
    exchange: Exchange,
    found_at: Option<Instant>,
    /// Keeps other towers from sending the same prompt to another pane, until this one's is found.
    twin_lock: Option<File>,
}

pub struct Turn {
    prompt: String,
    before: View,
    recorded: Option<Recorded>,
    /// What the screen last showed, when that was looked at, and when it or the record last changed.
    shown: String,
    looked: Option<Instant>,
    changed: Instant,
    /// Since when it has shown nothing that the tower knows. Such a screen may blink, and never be quiet.
    unknown_since: Option<Instant>,
    has_worked: bool,
    /// A dialog was rejected, after which some agents end the turn without a word.
    pub was_denied: bool,
    /// The output of the latest tool call, if that has failed.
    pub last_failure: Option<String>,
    /// Set once the answer has been read off the screen.
    screen_ending: Option<Ending>,
}

fn lock_against_twins(prompt: &str) -> Option<File> {
    // A few hundred files serve all prompts.
    let name = format!("{:02x}.prompt", Sha256::digest(gist(prompt))[0]);
    let file = presence::shared_folder().and_then(|folder| files::open_private(&folder.join(name)));
    files::lock_within(file.ok()?, LONGEST_CALM)
}

impl Pane {
    /// Delivers the prompt. `typing` is called just before anything is typed.
    pub(crate) fn begin(
        &mut self,
        text: &str,
        yes: bool,
        typing: impl FnOnce(),
    ) -> Result<Result<Turn, Delivery>> {
        let prompt = typeable(text)?;
        if self.kind.is_none() {
            self.kind()?;
        }
        let record = self.reader().and_then(|reader| reader.tui.record.clone());
        let twin_lock = record.as_ref().and_then(|_| lock_against_twins(&prompt));
        let mut begun = None;
        let delivery = self.deliver(&prompt, yes, |view, launch| {
            begun =
                Some((view.clone(), record.as_ref().map(|record| Tail::from_now(record, launch))));
            typing();
        })?;
        let (Delivery::Delivered, Some((before, tail))) = (&delivery, begun) else {
            return Ok(Err(delivery));
        };
        let recorded = record.zip(tail).map(|(record, tail)| Recorded {
            exchange: Exchange::new(&record, &prompt),
            record,
            tail,
            found_at: None,
            twin_lock,
        });
        Ok(Ok(Turn {
            prompt,
            before,
            recorded,
            shown: String::new(),
            looked: None,
            changed: Instant::now(),
            unknown_since: None,
            has_worked: false,
            was_denied: false,
            last_failure: None,
            screen_ending: None,
        }))
    }
}

impl Turn {
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    fn is_command(&self) -> bool {
        self.prompt.starts_with('/')
    }

    /// A TUI's record has nothing of its own slash commands.
    fn is_recorded(&self) -> bool {
        self.recorded.is_some() && !self.is_command()
    }

    /// Once the record has the prompt.
    fn exchange(&self) -> Option<&Exchange> {
        let exchange = &self.recorded.as_ref()?.exchange;
        exchange.conversation().map(|_| exchange)
    }

    pub fn tokens(&self) -> Option<[u64; 2]> {
        self.exchange()?.tokens()
    }

    pub fn is_from_screen(&self) -> bool {
        self.screen_ending.is_some()
    }

    pub fn is_over(&self) -> bool {
        self.exchange().is_some_and(|exchange| exchange.ending().is_some())
    }

    /// For how long neither the screen nor the record has changed.
    pub fn quiet_for(&self) -> Duration {
        self.changed.elapsed()
    }

    /// What the record has got since the last call.
    pub fn read(&mut self) -> Vec<Fact> {
        let Some(Recorded { record, tail, exchange, found_at, twin_lock }) = &mut self.recorded
        else {
            return Vec::new();
        };
        let is_sure = found_at.is_some_and(|at| at.elapsed() > TWIN_WATCH);
        twin_lock.take_if(|_| is_sure);
        let only = exchange.conversation().filter(|_| is_sure).map(|(file, _)| file.clone());
        let mut news = Vec::new();
        for (conversation, row) in tail.new_rows(only.as_deref()) {
            if !is_sure || exchange.conversation() == Some(&conversation) {
                let facts = record.facts(&row).into_iter();
                news.extend(facts.filter_map(|fact| exchange.take(&conversation, fact)));
            }
            if exchange.conversation() == Some(&conversation) {
                (*found_at, self.changed) = (found_at.or(Some(Instant::now())), Instant::now());
            }
        }
        for fact in &news {
            if let Fact::Result { text, has_failed, .. } = fact {
                self.last_failure = has_failed.then(|| text.clone());
            }
        }
        news
    }

    pub fn step(&mut self, pane: &mut Pane) -> Result<Step> {
        let news = self.read();
        if !news.is_empty() {
            self.unknown_since = None;
            return Ok(Step::Said(news));
        } else if let Some(ending) = self.screen_ending.clone() {
            return Ok(Step::Ended(ending));
        } else if let Some(ending) = self.exchange().and_then(Exchange::ending) {
            return Ok(Step::Ended(ending));
        } else if self.looked.is_some_and(|at| at.elapsed() < PACE / 2) {
            return Ok(Step::Waiting);
        }
        // A look takes time, in which the record may grow, so only the quiet before it counts.
        let mut quiet = self.quiet_for();
        let view = look(pane)?;
        let is_idle = matches!(view.state, State::Ready | State::Draft(_));
        let now = format!("{is_idle}{}", &view.text[..view.above]);
        if now != self.shown {
            (self.shown, self.changed, quiet) = (now, Instant::now(), Duration::ZERO);
        }
        self.looked = Some(Instant::now());
        // With a record to go by, a screen that is being drawn or a menu of the user's does no harm.
        let may_wait = self.is_recorded() && pane.info.agent_status != "blocked";
        let since = self.unknown_since.take().unwrap_or_else(Instant::now);
        self.unknown_since = (view.state == State::Unknown).then_some(since);
        let may_pass = since.elapsed() < LONGEST_CALM && (may_wait || quiet < STRANGE);
        match view.state {
            _ if is_idle => return self.at_rest(pane, view, quiet),
            State::Unknown if may_pass => {}
            State::Dialog(_) | State::Unknown => {
                (self.has_worked, self.shown) = (true, String::new());
                return Ok(Step::Asks(view.state));
            }
            _ => self.has_worked = true,
        }
        Ok(Step::Waiting)
    }

    fn at_rest(&mut self, pane: &mut Pane, view: View, quiet: Duration) -> Result<Step> {
        if let Some(exchange) = self.exchange() {
            let calm = match exchange.may_be_over() {
                true => CALM,
                false if exchange.is_answered() || self.was_denied => LONG_CALM,
                false => LONGEST_CALM,
            };
            return Ok(if quiet >= calm { Step::Ended(exchange.outcome()) } else { Step::Waiting });
        }
        let Some(reader) = pane.reader() else { return Ok(Step::Waiting) };
        let find = |view: &View| reader.answer(view, &self.before, &self.prompt, self.has_worked);
        let answer = find(&view);
        // A TUI may look busy for a moment as it takes a command, and draw the output later.
        let has_run = (self.has_worked && !self.is_command())
            || answer.as_ref().is_some_and(Answer::has_begun);
        let calm = match (has_run, self.is_recorded()) {
            (true, false) => CALM,
            (false, false) | (true, true) => LONG_CALM,
            // After a long prompt, Gemini looks idle for a long time before it records anything.
            (false, true) => Duration::MAX,
        };
        if quiet < calm {
            return Ok(Step::Waiting);
        }
        let answer = match answer {
            _ if self.is_command() && !self.has_worked => None,
            None if self.has_worked => {
                find(&reader.view(&pane.rows(Source::Recent, Some(HISTORY_ROWS), "text")?, "idle"))
            }
            answer => answer,
        };
        let answer =
            answer.or_else(|| self.is_command().then(|| Answer::of_command(&view, &self.before)));
        self.screen_ending = Some(match &answer {
            Some(Answer { stopped: true, .. }) => Ending::Stopped,
            Some(Answer { error: Some(words), .. }) => Ending::Failed(words.clone()),
            Some(Answer { is_overtaken: true, .. }) => Ending::Overtaken,
            Some(answer) if answer.has_begun() => Ending::Done,
            _ if self.is_command() => Ending::Done,
            None if self.has_worked => Ending::CutShort,
            _ => Ending::Empty,
        });
        let text = answer.map(|answer| answer.text).filter(|text| !text.is_empty());
        Ok(Step::Said(Vec::from_iter(text.map(|text| Fact::Text { id: String::new(), text }))))
    }

    /// So that a wait for `idle` does not take the moment before the turn for its end.
    pub fn until_begun(&mut self, pane: &mut Pane) {
        let is_recorded = self.is_recorded();
        let deadline = Instant::now() + if is_recorded { LONGEST_CALM } else { STRANGE };
        while !self.has_worked
            && !self.exchange().is_some_and(Exchange::may_be_over)
            && Instant::now() < deadline
            && matches!(self.step(pane), Ok(Step::Said(_) | Step::Waiting))
        {
            std::thread::sleep(RECORD_PACE);
        }
    }

    /// The record ends a turn a moment before the screen does, which would refuse the next prompt.
    pub fn until_drawn(&mut self, pane: &mut Pane) {
        let deadline = Instant::now() + STRANGE;
        let is_working = |view: View| matches!(view.state, State::Working { .. });
        while Instant::now() < deadline && look(pane).is_ok_and(is_working) {
            std::thread::sleep(RECORD_PACE);
        }
    }

    /// The error that an ending amounts to, unless it is the agent's own.
    pub fn shortfall(&self, ending: &Ending, place: &str) -> Option<Error> {
        let (kind, message, hint) = match ending {
            Ending::Done | Ending::Stopped | Ending::Failed(_) => return None,
            Ending::Empty if self.was_denied => return None,
            Ending::Empty => {
                (Kind::EmptyTurn, format!("no answer showed in {place}"), "look at the pane")
            }
            Ending::CutShort if self.is_from_screen() => (
                Kind::CutShort,
                format!(
                    "the prompt is further back in {place} than can be read, so its answer cannot be told"
                ),
                "look at the pane, or ask for the answer in a file",
            ),
            Ending::CutShort => (
                Kind::CutShort,
                "the answer was cut short by its token limit".into(),
                "ask for less at a time",
            ),
            Ending::Overtaken => (
                Kind::CutShort,
                format!("another prompt was entered in {place} before this turn had ended"),
                "look at the pane for the rest",
            ),
            Ending::Ambiguous => (
                Kind::Unconfirmed,
                format!(
                    "another conversation got the same prompt at the same moment, so the answer may not be that of {place}"
                ),
                "look at the pane",
            ),
        };
        Some(Error::new(kind, message, hint))
    }
}

fn look(pane: &mut Pane) -> Result<View> {
    let ended = |what| Error::new(Kind::Crashed, what, "the agent may have done part of the work");
    let view = pane.look().map_err(|error| ended(error.message))?.view;
    let place = &pane.info.pane_id;
    view.ok_or_else(|| ended(format!("the agent in {place} ended in the middle of the turn")))
}
