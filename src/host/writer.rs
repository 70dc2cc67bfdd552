//! Carries the core's jobs to the store, and the replies back, in order.
//!
//! Whatever can take long runs on a thread of its own. A recall or a small save that finds the store
//! free is done on the spot: it waits for no lock and no disk, and waking a thread would cost more.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::presence;
use crate::store::records::note::{Added, Draft, Note};
use crate::store::{self, Filter, Listed, Loaded, Save, Store};

const SMALL_SAVE: usize = 32 << 10;
const SAVES_PER_CHECKPOINT: usize = 250;
/// What could not be saved is tried again with the next save, up to this much.
const BACKLOG_LIMIT: usize = 8 << 20;

#[derive(Debug)]
pub enum Job {
    Save(Vec<Save>),
    List(Filter),
    /// Claims the session too.
    Load(String),
    Delete(String),
    SetTitle(String, String),
    /// With the session's folder.
    Recall(PathBuf, String),
    Remember(PathBuf, Draft),
}

#[derive(Debug)]
pub enum Reply {
    Done,
    Listed(Vec<Listed>),
    Loaded(Box<Loaded>),
    Recalled(Vec<Note>),
    Remembered(Added),
}

pub struct Journal {
    writer: Arc<Mutex<Writer>>,
    jobs: Option<mpsc::Sender<Job>>,
    replies: (UnboundedSender<Result<Reply>>, UnboundedReceiver<Result<Reply>>),
    /// Jobs whose reply has not been taken.
    open: usize,
}

struct Writer {
    home: Home,
    /// This tower's id, or why it has none.
    owner: Result<String>,
    store: Option<Store>,
    backlog: Vec<Save>,
    saves: usize,
    /// The folder of the last recall, its project, and when that was found.
    scope: Option<(PathBuf, String, Instant)>,
}

impl Journal {
    /// Nothing is opened until there is a job.
    pub fn new(home: &Home, owner: Result<String>) -> Self {
        let writer = Writer {
            home: home.clone(),
            owner,
            store: None,
            backlog: Vec::new(),
            saves: 0,
            scope: None,
        };
        Self {
            writer: Arc::new(Mutex::new(writer)),
            jobs: None,
            replies: unbounded_channel(),
            open: 0,
        }
    }

    /// Returns the reply, if the job was done on the spot.
    pub fn submit(&mut self, job: Job) -> Option<Result<Reply>> {
        if let (0, Ok(mut writer)) = (self.open, self.writer.try_lock())
            && let Some(reply) = writer.at_once(&job)
        {
            return Some(Ok(reply));
        }
        self.open += 1;
        let jobs = self.jobs.get_or_insert_with(|| {
            let (sender, jobs) = mpsc::channel();
            let (writer, replies) = (Arc::downgrade(&self.writer), self.replies.0.clone());
            std::thread::spawn(move || {
                for job in jobs {
                    let Some(writer) = writer.upgrade() else { return };
                    let reply = writer.lock().map_or_else(
                        |_| Err(Error::new(Kind::Store, "the journal failed", "restart the tower")),
                        |mut writer| writer.run(job),
                    );
                    replies.send(reply).ok();
                    writer.lock().map(|mut writer| writer.tidy()).ok();
                }
            });
            sender
        });
        jobs.send(job).ok();
        None
    }

    /// Ready with `None` when no job is open.
    pub fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Reply>>> {
        if self.open == 0 {
            return Poll::Ready(None);
        }
        let reply = std::task::ready!(self.replies.1.poll_recv(cx));
        self.open -= 1;
        Poll::Ready(reply)
    }
}

fn size(saves: &[Save]) -> usize {
    saves.iter().map(|save| save.entries.len() + save.state.as_ref().map_or(0, String::len)).sum()
}

impl Writer {
    fn project_of(&mut self, folder: &Path) -> String {
        self.scope
            .take_if(|(own, _, found)| own != folder || found.elapsed() > Duration::from_secs(1));
        self.scope
            .get_or_insert_with(|| {
                (folder.into(), crate::base::repository::scope(folder), Instant::now())
            })
            .1
            .clone()
    }

    fn at_once(&mut self, job: &Job) -> Option<Reply> {
        match job {
            Job::Save(saves) => self.save_at_once(saves).then_some(Reply::Done),
            Job::Recall(folder, prompt) => {
                let project = self.project_of(folder);
                recall(self.store.as_mut()?, &project, prompt).ok().map(Reply::Recalled)
            }
            _ => None,
        }
    }

    fn save_at_once(&mut self, saves: &[Save]) -> bool {
        let is_quick = self.backlog.is_empty()
            && self.saves < SAVES_PER_CHECKPOINT
            && size(saves) <= SMALL_SAVE;
        let (Some(store), Ok(owner), true) = (&mut self.store, &self.owner, is_quick) else {
            return false;
        };
        store.set_patience(Duration::ZERO);
        self.saves += 1;
        store.save(owner, saves).is_ok()
    }

    fn run(&mut self, job: Job) -> Result<Reply> {
        let job = match job {
            Job::Save(saves) => {
                self.backlog.extend(saves);
                None
            }
            other => Some(other),
        };
        let saved = self.save_backlog();
        let Some(job) = job else { return saved.map(|()| Reply::Done) };
        let (home, owner) = (self.home.clone(), self.owner.clone());
        let store = self.store()?;
        match job {
            Job::List(filter) => {
                store.list(&Filter { open_in: owner.ok(), ..filter }).map(Reply::Listed)
            }
            Job::Load(id) => {
                store.claim(&id, &owner?)?;
                Ok(Reply::Loaded(store.load(&id)?.into()))
            }
            Job::Delete(id) => {
                let owner = match store.owner(&id) {
                    Err(error) if error.kind == Kind::NotFound => return Ok(Reply::Done),
                    found => found?,
                };
                saved?;
                owner.map_or(Ok(()), |owner| presence::dismiss(&home, &owner, false))?;
                (store.delete(&[id])? == 1).then_some(Reply::Done).ok_or_else(presence::in_use)
            }
            Job::SetTitle(id, title) => store.set_title(&id, &title).map(|()| Reply::Done),
            Job::Remember(folder, draft) => store
                .add_note(&draft.prepare(crate::base::repository::scope(&folder))?)
                .map(Reply::Remembered),
            Job::Recall(folder, prompt) => {
                recall(store, &crate::base::repository::scope(&folder), &prompt)
                    .map(Reply::Recalled)
            }
            Job::Save(_) => Ok(Reply::Done),
        }
    }

    fn store(&mut self) -> Result<&mut Store> {
        let store = self
            .store
            .take()
            .map_or_else(|| Store::open(&self.home).map(Store::without_checkpoints), Ok)?;
        store.set_patience(store::PATIENCE);
        Ok(self.store.insert(store))
    }

    fn save_backlog(&mut self) -> Result<()> {
        if self.backlog.is_empty() {
            return Ok(());
        }
        let saves = std::mem::take(&mut self.backlog);
        let saved = self.owner.clone().and_then(|owner| self.store()?.save(&owner, &saves));
        if saved.is_err() {
            self.backlog = merge(saves);
            return saved;
        }
        self.saves += 1;
        Ok(())
    }

    fn tidy(&mut self) {
        if let Some(store) = self.store.as_ref().filter(|_| self.saves >= SAVES_PER_CHECKPOINT) {
            store.checkpoint();
            self.saves = 0;
        }
    }
}

/// One save for each session, with no more entries than the backlog may hold.
fn merge(saves: Vec<Save>) -> Vec<Save> {
    let (mut merged, mut room) = (std::collections::BTreeMap::<String, Save>::new(), BACKLOG_LIMIT);
    for save in saves {
        let mut kept = merged.remove(&save.id).unwrap_or_default();
        if let Some(left) = room.checked_sub(save.entries.len()) {
            room = left;
            kept.entries =
                if kept.entries.is_empty() { save.entries } else { kept.entries + &save.entries };
        } else if !kept.entries.ends_with(GAP) {
            kept.entries.push_str(GAP);
        }
        let (topic, state) = (save.topic.or(kept.topic), save.state.or(kept.state));
        merged.insert(
            save.id.clone(),
            Save {
                is_new: kept.is_new || save.is_new,
                topic,
                state,
                entries: kept.entries,
                ..save
            },
        );
    }
    merged.into_values().collect()
}

const GAP: &str = "note {\"text\":\"A part of this conversation could not be saved.\"}\n";

fn recall(store: &mut Store, project: &str, prompt: &str) -> Result<Vec<Note>> {
    store.with_index(project, |index| crate::router::recall::recall(index, prompt))
}
