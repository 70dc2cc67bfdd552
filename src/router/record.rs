//! Keeping the journal: what is recorded, when it is saved, and the answers that wait for that.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::editor::{Answer, Tone};
use super::stored::Asked;
use super::{Core, Effect, Role, SessionKey};
use crate::acp::{Raw, Update, field, kind};
use crate::base::error::{Error, Result};
use crate::base::secrets;
use crate::base::text::one_line;
use crate::host::writer::{Job, Reply};
use crate::router::journal::{Entry, History, Recorder, Redactor};
use crate::store::{Save, Summary};

/// A calm stream is saved as it comes. Past a burst of saves, they are this far apart.
const PACE: Duration = Duration::from_millis(50);
const BURST: u32 = 20;
const FULL_BATCH: usize = 512 << 10;
/// With this much not yet in the store, agents are not read.
const UNSAVED_LIMIT: usize = 4 << 20;

/// One session's side of the journal.
#[derive(Default)]
pub struct Log {
    redactor: Redactor,
    recorder: Recorder,
    pub history: History,
    pub summary: Summary,
    topic: Option<String>,
    /// The store has its row, or will.
    pub is_stored: bool,
    state_changed: bool,
    is_listed: bool,
    /// A turn's request id and answer, until the batch of that number is saved.
    pub held: Option<(String, Answer, u64)>,
}

/// The core's side.
#[derive(Default)]
pub struct Ledger {
    /// The sessions with something to save.
    changed: Vec<SessionKey>,
    waiting_bytes: usize,
    unsaved_bytes: usize,
    urgent: bool,
    /// Moves on by `PACE` with each save.
    paced_to: Option<Instant>,
    batches: u64,
    /// One for each job that the journal has, in order.
    pub open: VecDeque<Open>,
}

pub enum Open {
    Batch { number: u64, sessions: Vec<SessionKey>, bytes: usize },
    Request(String, Asked),
    Recall(SessionKey, u64),
}

impl Ledger {
    pub fn is_behind(&self) -> bool {
        self.unsaved_bytes > UNSAVED_LIMIT
    }
}

impl Core {
    pub(super) fn record(&mut self, key: SessionKey, entry: &Entry<'_>) {
        let super::Session { log, id, .. } = &mut self.sessions[key];
        let mut bytes = 0;
        log.redactor.take(entry, |entry| {
            if !matches!(entry, Entry::Update(update) if update.session.json() != id) {
                log.history.take(entry);
            }
            bytes += log.recorder.add(entry);
        });
        self.ledger.waiting_bytes += bytes;
        self.ledger.unsaved_bytes += bytes;
        match entry {
            Entry::Prompt { .. } => {
                (log.summary.turns, log.summary.in_turn) = (log.summary.turns + 1, true);
                if log.summary.turns == 1 && log.topic.is_none() {
                    log.topic = log.history.latest().map(|turn| one_line(&turn.request, 80));
                }
            }
            Entry::Agent { name, .. } => log.summary.agent = Some(name.to_string()),
            Entry::End(end) => {
                log.summary.in_turn = false;
                let count = |total: &mut u64, field: &str| {
                    *total = total.saturating_add(end.usage[field].as_u64().unwrap_or(0))
                };
                count(&mut log.summary.input_tokens, field::INPUT_TOKENS);
                count(&mut log.summary.output_tokens, field::OUTPUT_TOKENS);
            }
            _ => return self.list_as_changed(key),
        }
        self.save_state(key);
    }

    /// `relayed` is the update as the editor got it.
    pub(super) fn record_update(&mut self, key: SessionKey, relayed: &str) {
        let Some(update) = Update::of_line(relayed) else { return };
        let is_own = update.session.json() == self.sessions[key].id;
        match update.kind {
            "notice" | kind::PROMPT_SUGGESTIONS_UPDATE => return,
            kind::SESSION_INFO_UPDATE if is_own => {
                let title = update.body().get("title").and_then(Raw::text);
                let topic = &mut self.sessions[key].log.topic;
                *topic = title
                    .map(|title| one_line(&secrets::hide(&title), 200))
                    .filter(|title| !title.is_empty())
                    .or(topic.take());
                return self.list_as_changed(key);
            }
            _ => {}
        }
        self.record(key, &Entry::Update(update));
    }

    /// Tells the user, and keeps that in the conversation.
    pub(super) fn note(&mut self, key: SessionKey, tone: Tone, text: &str) {
        self.record(key, &Entry::Note(text.into()));
        self.tell(key, tone, text);
    }

    pub(super) fn save_state(&mut self, key: SessionKey) {
        self.sessions[key].log.state_changed = true;
        self.list_as_changed(key);
    }

    fn list_as_changed(&mut self, key: SessionKey) {
        if !std::mem::replace(&mut self.sessions[key].log.is_listed, true) {
            self.ledger.changed.push(key);
        }
    }

    /// The editor gets the answer once the turn is in the store.
    pub(super) fn answer_when_saved(&mut self, key: SessionKey, id: String, answer: Answer) {
        self.sessions[key].log.held = Some((id, answer, self.ledger.batches + 1));
        self.ledger.urgent = true;
        self.list_as_changed(key);
    }

    /// Called after each round of events.
    pub fn save_if_due(&mut self) {
        if self.ledger.changed.is_empty() {
            return;
        }
        let paced_to = self.ledger.paced_to.map_or(self.now, |at| at.max(self.now));
        if paced_to <= self.now + PACE * BURST {
            self.ledger.paced_to = Some(paced_to + PACE);
        } else if !self.ledger.urgent && self.ledger.waiting_bytes < FULL_BATCH {
            return self.wake_at(paced_to - PACE * BURST);
        }
        self.save(None);
    }

    /// `closed` is a session that is about to be removed.
    pub(super) fn save(&mut self, closed: Option<SessionKey>) {
        closed.into_iter().for_each(|key| self.save_state(key));
        let sessions = std::mem::take(&mut self.ledger.changed);
        let saves: Vec<_> =
            sessions.iter().filter_map(|key| self.take_save(*key, closed == Some(*key))).collect();
        let bytes = std::mem::take(&mut self.ledger.waiting_bytes);
        self.ledger.urgent = false;
        if saves.is_empty() {
            self.ledger.unsaved_bytes -= bytes;
            return;
        }
        self.ledger.batches += 1;
        self.ledger.open.push_back(Open::Batch { number: self.ledger.batches, sessions, bytes });
        self.effects.push_back(Effect::Store(Job::Save(saves)));
    }

    fn take_save(&mut self, key: SessionKey, release: bool) -> Option<Save> {
        let log = &mut self.sessions[key].log;
        log.is_listed = false;
        let entries = log.recorder.take();
        // A headless session counts from its first prompt, which a probe never sends.
        if self.role == Role::Headless && !log.is_stored && log.summary.turns == 0 {
            return None;
        }
        let state = std::mem::take(&mut log.state_changed).then(|| self.state_of(key));
        let session = &mut self.sessions[key];
        let log = &mut session.log;
        Some(Save {
            id: session.id.trim_matches('"').into(),
            cwd: session.cwd.to_string_lossy().into(),
            entries,
            topic: log.topic.take(),
            is_new: !std::mem::replace(&mut log.is_stored, true),
            summary: log.summary.clone(),
            state,
            release,
        })
    }

    /// The journal's reply to its oldest open job.
    pub fn on_stored(&mut self, reply: Result<Reply>) {
        match self.ledger.open.pop_front() {
            Some(Open::Batch { number, sessions, bytes }) => {
                self.ledger.unsaved_bytes -= bytes;
                for key in sessions {
                    self.release_answer(key, number, reply.as_ref().err());
                }
            }
            Some(Open::Request(id, asked)) => self.answer_from_store(&id, asked, reply),
            Some(Open::Recall(key, number)) => self.on_recalled(key, number, reply),
            None => {}
        }
        self.settle();
    }

    fn release_answer(&mut self, key: SessionKey, saved: u64, failure: Option<&Error>) {
        let held = self
            .sessions
            .get_mut(key)
            .and_then(|session| session.log.held.take_if(|held| held.2 <= saved));
        let Some((id, answer, _)) = held else { return };
        if let Some(error) = failure {
            tracing::warn!("{error}");
            self.report_unsaved(key, error);
        }
        self.editor.answer(&id, &answer);
        self.due.push_back(key);
    }

    fn report_unsaved(&mut self, key: SessionKey, error: &Error) {
        if self.role == Role::Headless {
            self.editor.out.notify(super::extension::UNSAVED, serde_json::json!(error));
        } else {
            self.tell(key, Tone::Warning, &format!("This turn is not saved: {error}."));
        }
    }
}
