//! A store that fails for a while, and then has all that it was given, as the real one's backlog does.

use std::collections::{HashMap, VecDeque};

use super::Simulation;
use crate::base::error::{Error, Kind, Result};
use crate::router::jobs::{Job, Reply};
use crate::router::journal::{Entry, History};
use crate::store::{Batch, Listed, Stored, Summary};

#[derive(Default)]
pub struct PlayedStore {
    /// Those that it has not replied to.
    pub jobs: VecDeque<Job>,
    pub is_failing: bool,
    /// What the router has heard last is a failure.
    pub has_just_failed: bool,
    pub sessions: HashMap<String, Kept>,
}

#[derive(Default)]
pub struct Kept {
    pub batches: Vec<String>,
    state: String,
    summary: Summary,
    /// Saved turns that ended well, less those whose senders have been told so.
    pub unanswered: usize,
}

impl PlayedStore {
    fn run(&mut self, job: Job) -> Result<Reply> {
        let missing = || Error::new(Kind::NotFound, "no session", "none");
        match job {
            Job::Save(saves) => {
                for save in saves {
                    let kept = self.sessions.entry(save.id).or_default();
                    kept.unanswered +=
                        save.entries.matches(r#"end {"stop_reason":"end_turn""#).count();
                    kept.batches.push(save.entries);
                    (kept.state, kept.summary) =
                        (save.state.unwrap_or(kept.state.clone()), save.summary);
                }
                Ok(Reply::Saved(Vec::new()))
            }
            Job::Open(id) => {
                let (kept, mut history) =
                    (self.sessions.get(id.as_str()).ok_or_else(missing)?, History::default());
                Entry::all(&kept.batches.concat()).for_each(|entry| history.take_of(&id, &entry));
                let (name, title, owner, summary) = (None, None, None, kept.summary.clone());
                let session = Listed {
                    key: 0,
                    id: id.to_string(),
                    cwd: "/".into(),
                    name,
                    title,
                    created: 0,
                    updated: 0,
                    owner,
                    summary,
                };
                Ok(Reply::Opened(Box::new((
                    Stored {
                        session,
                        has_own_title: false,
                        has_folder: true,
                        state: kept.state.clone(),
                    },
                    history,
                ))))
            }
            Job::Page(id, after) => {
                let all = &self.sessions.get(id.as_str()).ok_or_else(missing)?.batches;
                let page = (1..)
                    .zip(all)
                    .skip(after as usize)
                    .take(8)
                    .map(|(key, text)| Batch { key, text: text.clone() });
                Ok(Reply::Page {
                    batches: page.collect(),
                    has_more: after as usize + 8 < all.len(),
                })
            }
            _ => Ok(Reply::Done),
        }
    }
}

impl Simulation {
    /// Says whether there was a job.
    pub(super) fn store_acts(&mut self) -> bool {
        let Some(job) = self.store.jobs.pop_front() else { return false };
        let reply = self.store.run(job);
        self.store.has_just_failed = self.store.is_failing;
        self.router.on_stored(if self.store.is_failing {
            Err(Error::new(Kind::Store, "it is locked", "wait"))
        } else {
            reply
        });
        true
    }

    pub(super) fn store_catches_up(&mut self) {
        self.observe();
        while self.store_acts() {
            self.observe();
        }
    }
}
