//! Carries the router's jobs to the store, and the replies back, in order.
//!
//! Whatever can take long runs on a thread of its own. A recall or a small save that finds the store
//! free is done on the spot: it waits for no lock and no disk, and waking a thread would cost more.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::base::error::{Kind, Result};
use crate::base::heap;
use crate::base::home::Home;
use crate::base::permissions::Policy;
use crate::base::presence::{self, HostId};
use crate::router::Lifetime;
use crate::router::jobs::{Job, Recalled, Reply};
use crate::router::journal::{Entry, History};
use crate::router::recall;
use crate::store::records::note::Note;
use crate::store::{self, Mishap, Save, Store};

const SMALL_SAVE: usize = 32 << 10;
const SAVES_PER_CHECKPOINT: usize = 250;
/// What could not be saved is tried again with the next save, up to this much.
const BACKLOG_LIMIT: usize = 8 << 20;
/// And by itself, this often.
const RETRY: Duration = Duration::from_secs(1);

pub struct StoreThread {
    writer: Arc<Mutex<Writer>>,
    jobs: Option<mpsc::Sender<Job>>,
    replies: (UnboundedSender<Result<Reply>>, UnboundedReceiver<Result<Reply>>),
    /// Jobs whose reply has not been taken.
    open: usize,
}

struct Writer {
    home: Home,
    /// This tower's id, or why it has none.
    host: Result<HostId>,
    store: Option<Store>,
    backlog: Vec<Save>,
    /// The last write has failed. Until one succeeds, none waits for a lock again.
    is_locked_out: bool,
    saves: usize,
    /// The folder of the last recall, its project, and when that was found.
    scope: Option<(PathBuf, String, Instant)>,
    standing: Option<StandingNotes>,
    /// The sessions that another host has taken. Saving into one again would mix two hosts' turns.
    taken: HashSet<String>,
}

/// The user's notes in a project, at one version of the store.
struct StandingNotes {
    key: (String, i64),
    notes: Arc<[Note]>,
}

impl StoreThread {
    /// Nothing is opened until there is a job.
    pub fn new(home: &Home, host: Result<HostId>) -> Self {
        let writer = Writer {
            home: home.clone(),
            host,
            is_locked_out: false,
            store: None,
            backlog: Vec::new(),
            saves: 0,
            scope: None,
            standing: None,
            taken: HashSet::new(),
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
        let jobs = self.jobs.take().unwrap_or_else(|| self.start_thread(|_| {}));
        self.jobs.insert(jobs).send(job).ok();
        None
    }

    /// A failure is left for the first job to meet and report.
    pub fn open_early(&mut self) {
        self.jobs = Some(self.start_thread(|writer| {
            if writer.home.store().exists() {
                writer.store = writer.open(Duration::ZERO).ok();
            }
        }));
    }

    fn start_thread(&self, prepare: fn(&mut Writer)) -> mpsc::Sender<Job> {
        let (sender, jobs) = mpsc::channel();
        let (writer, replies) = (Arc::downgrade(&self.writer), self.replies.0.clone());
        std::thread::spawn(move || {
            writer.upgrade().iter().for_each(|writer| prepare(&mut lock(writer)));
            while let Some((job, writer)) = next_job(&jobs, &writer).zip(writer.upgrade()) {
                let reply = lock(&writer).run(job);
                replies.send(reply).ok();
                lock(&writer).tidy();
            }
            writer.upgrade().iter().for_each(|writer| lock(writer).close());
        });
        sender
    }

    /// Frees the connection and the thread until the next job, unless anything waits to be saved.
    pub fn close(&mut self) {
        let is_saved = self.writer.try_lock().is_ok_and(|writer| writer.backlog.is_empty());
        self.jobs.take_if(|_| is_saved && self.open == 0);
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

fn lock(writer: &Mutex<Writer>) -> MutexGuard<'_, Writer> {
    writer.lock().unwrap_or_else(PoisonError::into_inner)
}

fn next_job(jobs: &mpsc::Receiver<Job>, writer: &Weak<Mutex<Writer>>) -> Option<Job> {
    while !lock(&*writer.upgrade()?).backlog.is_empty() {
        match jobs.recv_timeout(RETRY) {
            Err(mpsc::RecvTimeoutError::Timeout) => drop(lock(&*writer.upgrade()?).save_backlog()),
            job => return job.ok(),
        }
    }
    jobs.recv().ok()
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
        self.store.as_ref().filter(|store| store.is_in_place())?.set_patience(Duration::ZERO);
        let may_write =
            self.backlog.is_empty() && self.taken.is_empty() && self.saves < SAVES_PER_CHECKPOINT;
        match job {
            Job::Save(saves) if may_write && size(saves) <= SMALL_SAVE => {
                self.saves += 1;
                let mishaps = self.store.as_mut()?.save(self.host.as_ref().ok()?, saves).ok()?;
                Some(Reply::Saved(self.note_mishaps(mishaps)))
            }
            Job::Recall(folder, prompt) => {
                let project = self.project_of(folder);
                self.recall(project, prompt).ok().map(Reply::Recalled)
            }
            _ => None,
        }
    }

    fn run(&mut self, mut job: Job) -> Result<Reply> {
        if let Job::Save(saves) = &mut job {
            saves.retain(|save| !self.taken.contains(&save.id));
            self.backlog.append(saves);
        }
        let (saved, home, host) = (self.save_backlog(), self.home.clone(), self.host.clone());
        match job {
            Job::Save(_) => saved.map(|mishaps| Reply::Saved(self.note_mishaps(mishaps))),
            Job::List(filter) => self.store()?.list(&filter).map(Reply::Listed),
            Job::Open(id) => {
                self.taken.remove(id.as_str());
                let store = self.store()?;
                if let Some(other) = store.claim(id.as_str(), &host?, None)? {
                    presence::check_release(&home, &other)?;
                    return Ok(Reply::Elsewhere(other));
                }
                let (stored, mut history) = (store.stored(id.as_str())?, History::default());
                store.read(stored.session.key, |batch| {
                    Entry::all(batch).for_each(|entry| history.take_of(&id, &entry));
                    Ok(())
                })?;
                Ok(Reply::Opened(Box::new((stored, history))))
            }
            Job::Page(id, after) => {
                let store = saved.and_then(|_| self.store())?;
                let session = store.find(Path::new(""), id.as_str())?.key;
                store
                    .batches(session, None, Some(after))
                    .map(|(batches, has_more)| Reply::Page { batches, has_more })
            }
            Job::End(id) => {
                let store = saved.and_then(|_| self.store())?;
                store
                    .find(Path::new(""), id.as_str())
                    .and_then(|own| store.end_of(own.key))
                    .map(Reply::End)
            }
            Job::Detach(id) => {
                let store = saved.and_then(|_| self.store())?;
                super::background::host_for(
                    &home,
                    store,
                    id.as_str(),
                    Some(&host?),
                    Lifetime::Detached,
                )
                .map(|_| Reply::Done)
            }
            Job::Delete(id) => {
                let store = saved.and_then(|_| self.store())?;
                match super::background::dismiss(&home, store, &id, false) {
                    Err(error) if error.kind == Kind::NotFound => return Ok(Reply::Done),
                    dismissed => dismissed?,
                }
                (store.delete(&[id])? == 1).then_some(Reply::Done).ok_or_else(presence::in_use)
            }
            Job::SetTitle(id, title) => self.store()?.set_title(&id, &title).map(|()| Reply::Done),
            Job::Remember(folder, draft) => {
                let draft = draft.prepare(self.project_of(&folder), Policy::All)?;
                self.standing = None;
                self.store()?.add_note(&draft).map(Reply::Remembered)
            }
            Job::Search(folder, words) => {
                let project = self.project_of(&folder);
                self.store()?
                    .with_index(&project, |index| recall::search(index, &words, 10))
                    .map(Reply::Found)
            }
            Job::Recall(folder, prompt) => {
                let project = self.project_of(&folder);
                self.store()?;
                self.recall(project, &prompt).map(Reply::Recalled)
            }
        }
    }

    /// Returns them with all the sessions that were taken before.
    fn note_mishaps(&mut self, mut mishaps: Vec<(String, Mishap)>) -> Vec<(String, Mishap)> {
        self.taken.extend(
            mishaps.extract_if(.., |(_, mishap)| *mishap == Mishap::Taken).map(|(id, _)| id),
        );
        mishaps.extend(self.taken.iter().map(|id| (id.clone(), Mishap::Taken)));
        mishaps
    }

    /// The store is open.
    fn recall(&mut self, project: String, prompt: &str) -> Result<Recalled> {
        let Some(store) = &mut self.store else { return Ok(Recalled::default()) };
        store.with_index(&project, |index| {
            let key = (project.clone(), index.version()?);
            let standing = match self.standing.take().filter(|known| known.key == key) {
                Some(known) => known.notes,
                None => recall::standing(index)?.into(),
            };
            self.standing = Some(StandingNotes { key, notes: standing.clone() });
            Ok(Recalled { standing, relevant: recall::relevant(index, prompt)? })
        })
    }

    fn open(&self, patience: Duration) -> Result<Store> {
        Store::open_within(&self.home, patience).map(Store::without_checkpoints)
    }

    fn close(&mut self) {
        (self.standing, self.store) = (None, None);
        heap::return_freed_memory();
    }

    fn store(&mut self) -> Result<&mut Store> {
        let patience = if self.is_locked_out { Duration::ZERO } else { store::PATIENCE };
        let open = self.store.take().filter(Store::is_in_place);
        self.standing.take_if(|_| open.is_none());
        let store = open.map_or_else(|| self.open(patience), Ok)?;
        store.set_patience(patience);
        Ok(self.store.insert(store))
    }

    fn save_backlog(&mut self) -> Result<Vec<(String, Mishap)>> {
        if self.backlog.is_empty() {
            return Ok(Vec::new());
        }
        let saves = std::mem::take(&mut self.backlog);
        let saved = self.host.clone().and_then(|host| self.store()?.save(&host, &saves));
        (self.is_locked_out, self.saves) = (saved.is_err(), self.saves + 1);
        if saved.is_err() {
            self.backlog = merge(saves);
        }
        saved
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
    let gap = store::note_line("A part of this conversation could not be saved.");
    for save in saves {
        let mut kept = merged.remove(&save.id).unwrap_or_default();
        if let Some(left) = room.checked_sub(save.entries.len()) {
            room = left;
            kept.entries =
                if kept.entries.is_empty() { save.entries } else { kept.entries + &save.entries };
        } else if !kept.entries.ends_with(&gap) {
            kept.entries.push_str(&gap);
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
