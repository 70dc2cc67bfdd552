//! Keeping the journal: what is recorded, when it is saved, and the answers that wait for that.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::clients::{Answer, ClientRequest};
use super::extension::UNSAVED;
use super::from_client::too_many;
use super::jobs::{Job, Reply};
use super::journal::{Entry, History, Recorder, Redactor};
use super::members::{Audience, Tone};
use super::relay::Joining;
use super::session::Work;
use super::turn::Prompt;
use super::{ClientKey, Effect, Router, SessionKey};
use crate::acp::{Raw, SessionId, Update, kind};
use crate::base::error::{Error, Kind, Result};
use crate::base::secrets;
use crate::base::text::one_line;
use crate::store::{Mishap, Save, Stored, Summary};

/// A calm stream is saved as it comes. Past a burst of saves, they are this far apart.
const PACE: Duration = Duration::from_millis(50);
const BURST: u32 = 20;
const FULL_BATCH: usize = 512 << 10;
/// With this much not yet in the store, agents are not read.
const UNSAVED_LIMIT: usize = 4 << 20;
const OPEN_JOB_LIMIT: usize = 20_000;

/// One session's part of the journal.
#[derive(Default)]
pub struct Log {
    redactor: Redactor,
    recorder: Recorder,
    pub history: History,
    pub summary: Summary,
    /// The title that the user gave the session, which outranks the next.
    pub own_title: Option<String>,
    /// The agent's title for it, or else the start of its first prompt.
    topic: Option<String>,
    /// The store has its row, or will.
    is_stored: bool,
    /// The batch that has the latest prompt, and whether the store has lost that since.
    prompt_batch: u64,
    has_lost_prompt: bool,
    has_new_state: bool,
    is_listed: bool,
}

impl Log {
    pub fn restored(stored: &Stored, history: History) -> Self {
        let (title, summary) = (
            stored.session.title.clone(),
            Summary { in_turn: false, ..stored.session.summary.clone() },
        );
        let (own_title, topic) = if stored.has_own_title { (title, None) } else { (None, title) };
        Self { history, summary, own_title, topic, is_stored: true, ..Self::default() }
    }

    /// The first prompt gives the session its topic, and shows whether a person holds it.
    pub fn begin_with(&mut self, prompt: &Prompt) {
        if self.summary.turns == 0 {
            self.summary.is_helper = prompt.terms.is_from_helper();
            let words = one_line(&secrets::hide(&super::choice::gist(prompt.request_blocks())), 80);
            self.topic = self.topic.take().or((!words.is_empty()).then_some(words));
        }
    }

    pub fn title(&self) -> Option<&str> {
        self.own_title.as_deref().or(self.topic.as_deref())
    }

    /// No text waits to show whether it is a key, so the next save has all that was sent.
    pub fn is_settled(&self) -> bool {
        !self.redactor.holds_text()
    }
}

/// What waits to be saved, across sessions, and what waits for the store.
#[derive(Default)]
pub struct Saving {
    changed: Vec<SessionKey>,
    /// Recorded since the last save; and with those that are on their way to the store.
    waiting_bytes: usize,
    unsaved_bytes: usize,
    /// An answer waits for the next batch.
    is_urgent: bool,
    /// Moves on by `PACE` with each save.
    paced_to: Option<Instant>,
    batches: u64,
    /// One for each job that the store has, in order.
    expected: VecDeque<Expected>,
}

/// What to do with the store's reply.
pub enum Expected {
    Batch {
        number: u64,
        sessions: Vec<SessionKey>,
        bytes: usize,
    },
    List(ClientRequest),
    /// It `is_outdated` if the session has been open here, and closed again, meanwhile.
    Open {
        joining: Joining,
        is_outdated: bool,
    },
    Page {
        session: SessionKey,
        client: ClientKey,
        number: u64,
    },
    Title {
        request: ClientRequest,
        session: String,
        title: String,
    },
    /// For `/remember` and `/recall`.
    Notes(ClientRequest, SessionId),
    Recall(SessionKey, u64),
    Detached {
        request: ClientRequest,
        session: SessionId,
        guests: Vec<ClientKey>,
    },
    /// The answer is empty.
    Nothing(ClientRequest),
    /// The same, even if the store has failed.
    Closed(ClientRequest),
}

impl Saving {
    pub fn is_behind(&self) -> bool {
        self.unsaved_bytes > UNSAVED_LIMIT
    }

    pub fn check_room(&self) -> Result<()> {
        if self.expected.len() < OPEN_JOB_LIMIT {
            Ok(())
        } else {
            Err(too_many("requests wait for the store"))
        }
    }

    pub fn outdate_openings(&mut self, id: &SessionId) {
        for expected in &mut self.expected {
            if let Expected::Open { joining, is_outdated } = expected {
                *is_outdated |= joining.session == *id;
            }
        }
    }

    /// `None` when a save is due now, or else when the next one is.
    fn pace(&mut self, now: Instant) -> Option<Instant> {
        let paced_to = self.paced_to.map_or(now, |at| at.max(now));
        if paced_to <= now + PACE * BURST {
            self.paced_to = Some(paced_to + PACE);
            return None;
        }
        (!self.is_urgent && self.waiting_bytes < FULL_BATCH).then(|| paced_to - PACE * BURST)
    }
}

impl Router {
    pub(super) fn record(&mut self, key: SessionKey, entry: &Entry<'_>) {
        let super::Session { log, id, .. } = &mut self.sessions[key];
        let mut bytes = 0;
        log.redactor.take(entry, |entry| {
            log.history.take_of(id, entry);
            bytes += log.recorder.add(entry);
        });
        self.saving.waiting_bytes += bytes;
        self.saving.unsaved_bytes += bytes;
        match entry {
            Entry::Prompt { .. } => {
                (log.prompt_batch, log.has_lost_prompt) = (self.saving.batches + 1, false);
                (log.summary.turns, log.summary.in_turn) = (log.summary.turns + 1, true);
                if log.summary.turns == 1 && log.topic.is_none() {
                    log.topic = log.history.latest().map(|turn| one_line(&turn.request, 80));
                }
            }
            Entry::Agent { name, .. } => log.summary.agent = Some(name.to_string()),
            Entry::End(_) => log.summary.in_turn = false,
            _ => return self.list_as_changed(key),
        }
        self.save_state(key);
    }

    /// `relayed` is the update as the members got it.
    pub(super) fn record_update(&mut self, key: SessionKey, relayed: &str) {
        let Some(update) = Update::of_line(relayed) else { return };
        match update.kind {
            "notice" | kind::PROMPT_SUGGESTIONS_UPDATE => {}
            kind::SESSION_INFO_UPDATE if update.session.json() == self.sessions[key].id.json() => {
                let title = update
                    .body()
                    .get("title")
                    .and_then(Raw::text)
                    .map(|title| one_line(&secrets::hide(&title), 200));
                let log = &mut self.sessions[key].log;
                log.topic = title
                    .filter(|title| !title.is_empty() && log.own_title.is_none())
                    .or(log.topic.take());
                self.list_as_changed(key);
            }
            _ => self.record(key, &Entry::Update(update)),
        }
    }

    /// Tells the members, and keeps that in the conversation.
    pub(super) fn note(&mut self, key: SessionKey, audience: Audience, tone: Tone, text: &str) {
        self.record(key, &Entry::Note(text.into()));
        self.tell(key, audience, tone, text);
    }

    pub(super) fn save_state(&mut self, key: SessionKey) {
        self.sessions[key].log.has_new_state = true;
        self.list_as_changed(key);
    }

    fn list_as_changed(&mut self, key: SessionKey) {
        if !std::mem::replace(&mut self.sessions[key].log.is_listed, true) {
            self.saving.changed.push(key);
        }
    }

    pub(super) fn answer_when_saved(
        &mut self,
        key: SessionKey,
        request: ClientRequest,
        answer: Answer,
    ) {
        self.sessions[key].work = Work::Saving { request, answer, batch: self.saving.batches + 1 };
        self.saving.is_urgent = true;
        self.list_as_changed(key);
    }

    /// Called after each round of events. Says whether a save was due.
    pub fn save_if_due(&mut self) -> bool {
        if self.saving.changed.is_empty() {
            return false;
        }
        let later = self.saving.pace(self.now);
        match later {
            Some(later) => self.wake_at(later),
            None => self.save(None),
        }
        later.is_none()
    }

    /// What is recorded is saved first, so that the job sees it.
    pub(super) fn ask_store(&mut self, job: Job, expected: Expected) {
        if !matches!(job, Job::Recall(..)) {
            self.save(None);
        }
        self.saving.expected.push_back(expected);
        self.effects.push_back(Effect::Store(job));
    }

    /// `freed` is a session that another tower may have from now on.
    pub(super) fn save(&mut self, freed: Option<SessionKey>) {
        let sessions = std::mem::take(&mut self.saving.changed);
        let saves: Vec<_> =
            sessions.iter().filter_map(|key| self.take_save(*key, freed == Some(*key))).collect();
        let bytes = std::mem::take(&mut self.saving.waiting_bytes);
        self.saving.is_urgent = false;
        if saves.is_empty() {
            self.saving.unsaved_bytes -= bytes;
            return;
        }
        self.saving.batches += 1;
        self.saving.expected.push_back(Expected::Batch {
            number: self.saving.batches,
            sessions,
            bytes,
        });
        self.effects.push_back(Effect::Store(Job::Save(saves)));
    }

    fn take_save(&mut self, key: SessionKey, release: bool) -> Option<Save> {
        let super::Session { log, sender, .. } = &mut self.sessions[key];
        log.is_listed = false;
        let entries = log.recorder.take();
        // A script's session counts from its first prompt, which a probe never sends.
        if sender.is_own && !log.is_stored && log.summary.turns == 0 {
            return None;
        }
        let state = std::mem::take(&mut log.has_new_state).then(|| self.state_of(key));
        let super::Session { log, id, opening, .. } = &mut self.sessions[key];
        Some(Save {
            id: id.to_string(),
            cwd: opening.cwd.to_string_lossy().into(),
            entries,
            topic: log.topic.clone(),
            is_new: !std::mem::replace(&mut log.is_stored, true),
            summary: log.summary.clone(),
            state,
            release,
        })
    }

    /// The store's reply to its oldest open job.
    pub fn on_stored(&mut self, reply: Result<Reply>) {
        match self.saving.expected.pop_front() {
            Some(Expected::Batch { number, sessions, bytes }) => {
                self.saving.unsaved_bytes -= bytes;
                sessions.into_iter().for_each(|key| self.on_saved(key, number, &reply));
            }
            Some(Expected::List(request)) => self.on_listed(&request, reply),
            Some(Expected::Open { joining, is_outdated }) => {
                self.on_opened(joining, is_outdated, reply)
            }
            Some(Expected::Page { session, client, number }) => {
                self.on_page(session, client, number, reply)
            }
            Some(Expected::Title { request, session, title }) => {
                self.on_titled(&request, &session, title, reply)
            }
            Some(Expected::Notes(request, session)) => self.show_notes(&request, &session, reply),
            Some(Expected::Recall(key, number)) => self.on_recalled(key, number, reply),
            Some(Expected::Detached { request, session, guests }) => {
                self.detached(&request, &session, reply.map(drop));
                self.effects.extend(guests.into_iter().map(Effect::Dismiss));
            }
            Some(Expected::Nothing(request)) if reply.is_err() => {
                reply.err().iter().for_each(|error| self.clients.fail(&request, error))
            }
            Some(Expected::Nothing(request) | Expected::Closed(request)) => {
                self.clients.result(&request, "{}")
            }
            None => {}
        }
        self.settle();
    }

    fn on_saved(&mut self, key: SessionKey, saved: u64, reply: &Result<Reply>) {
        let Some(session) = self.sessions.get(key) else { return };
        let mishap = match reply {
            Ok(Reply::Saved(mishaps)) => {
                mishaps.iter().find(|(id, _)| id == session.id.as_str()).map(|(_, own)| *own)
            }
            _ => None,
        };
        let taken = || {
            let message =
                "another tower has taken the session over, since this one's lock file was removed";
            Error::new(Kind::Store, message, "close the session here, and open it again")
        };
        if mishap == Some(Mishap::Vanished) {
            let log = &mut self.sessions[key].log;
            log.has_lost_prompt = log.prompt_batch < saved;
            let from = if log.has_lost_prompt { "the next prompt" } else { "here" };
            self.save_state(key);
            self.note(key, Audience::All, Tone::Warning, &format!("The store no longer had this conversation, so its earlier part is not saved. It is saved again from {from} on."));
        }
        let removed = || {
            Error::new(
                Kind::Store,
                "the store was removed while it ran",
                "keep what you need of its answer",
            )
        };
        let failure = reply.as_ref().err().cloned().or((mishap == Some(Mishap::Taken)).then(taken));
        let failure = failure.or(self.sessions[key].log.has_lost_prompt.then(removed));
        if !matches!(self.sessions[key].work, Work::Saving { batch, .. } if batch <= saved) {
            return;
        }
        let Work::Saving { request, answer, .. } =
            std::mem::replace(&mut self.sessions[key].work, Work::Idle { since: self.now })
        else {
            return;
        };
        if let Some(error) = failure {
            tracing::warn!("{error}");
            self.clients.notify_own(request.client, UNSAVED, &error);
            self.tell(
                key,
                Audience::NotScripts,
                Tone::Warning,
                &format!("This turn is not saved: {error}."),
            );
        }
        self.clients.answer(&request, &answer);
        self.due.push_back(key);
    }
}
