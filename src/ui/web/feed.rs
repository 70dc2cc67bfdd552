//! Live events. Every tower writes to the store, so following the store follows them all. It is
//! watched only while somebody subscribes.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::items;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::presence;
use crate::client::approvals;
use crate::store::{Cursor, Store};

/// Asking whether the store has changed costs microseconds. The rest is looked at less often.
const STORE_PACE: Duration = Duration::from_millis(10);
const HOSTS_PACE: Duration = Duration::from_millis(50);
const QUEUED_EVENTS: usize = 256;
/// A larger batch is only announced, for the subscriber to fetch.
const BATCH_LIMIT: usize = 64 << 10;

type Events = broadcast::Receiver<Arc<RawValue>>;

pub struct Feed(mpsc::Sender<mpsc::Sender<Result<Events>>>);

struct Follower<'a> {
    home: &'a Home,
    store: Store,
    events: broadcast::Sender<Arc<RawValue>>,
    cursor: Cursor,
    version: Option<i64>,
    questions: Vec<String>,
    towers: Vec<presence::HostId>,
    agents: [Option<SystemTime>; 3],
    last_removal: Vec<u8>,
    hosts_seen: Option<Instant>,
}

impl Feed {
    pub fn start(home: &Home) -> Self {
        let (home, (feed, subscribers)) = (home.clone(), mpsc::channel::<mpsc::Sender<_>>());
        std::thread::spawn(move || {
            while let Ok(first) = subscribers.recv() {
                let mut follower = match Follower::new(&home) {
                    Ok(follower) => follower,
                    Err(error) => {
                        first.send(Err(error)).ok();
                        continue;
                    }
                };
                first.send(Ok(follower.events.subscribe())).ok();
                while follower.events.receiver_count() > 0 {
                    let has_more = follower
                        .look()
                        .inspect_err(|error| tracing::debug!("{error}"))
                        .unwrap_or(false);
                    if let Ok(next) = subscribers.recv_timeout(if has_more {
                        STORE_PACE / 10
                    } else {
                        STORE_PACE
                    }) {
                        next.send(Ok(follower.events.subscribe())).ok();
                    }
                }
            }
        });
        Self(feed)
    }

    /// Once this returns, no change is missed.
    pub fn subscribe(&self) -> Result<Events> {
        let (reply, events) = mpsc::channel();
        self.0.send(reply).ok();
        events.recv().map_err(|cause| Error::system("follow the store", cause))?
    }
}

impl<'a> Follower<'a> {
    fn new(home: &'a Home) -> Result<Self> {
        let (mut store, (events, _)) = (Store::open(home)?, broadcast::channel(QUEUED_EVENTS));
        let (cursor, questions, towers) = (store.cursor()?, Vec::new(), Vec::new());
        let mut follower = Self {
            home,
            store,
            events,
            cursor,
            version: None,
            questions,
            towers,
            agents: [None; 3],
            last_removal: Vec::new(),
            hosts_seen: None,
        };
        follower.look().map(|_| follower)
    }

    fn send(&self, event: Value) {
        to_raw_value(&event).map(|event| self.events.send(event.into())).ok();
    }

    fn look_at_hosts(&mut self) {
        let questions = approvals::list(self.home);
        let ids: Vec<_> = questions.iter().map(|question| question.id.clone()).collect();
        if std::mem::replace(&mut self.questions, ids) != self.questions {
            self.send(json!({"type": "approvals", "approvals": items::questions(&questions)}));
        }
        if std::mem::replace(&mut self.towers, presence::all(self.home)) != self.towers {
            self.send(json!({"type": "towers"}));
        }
        let agents = [self.home.manifests(), self.home.profiles(), self.home.track_record()];
        if std::mem::replace(
            &mut self.agents,
            agents.map(|path| crate::base::files::modified(&path)),
        ) != self.agents
        {
            self.send(json!({"type": "agents"}));
        }
        if std::mem::replace(&mut self.last_removal, self.store.last_removal()) != self.last_removal
        {
            self.send(json!({"type": "removed"}));
        }
    }

    /// Says whether the store has more.
    fn look(&mut self) -> Result<bool> {
        if self.hosts_seen.is_none_or(|at| at.elapsed() >= HOSTS_PACE) {
            self.look_at_hosts();
            self.hosts_seen = Some(Instant::now());
        }
        let version = Some(self.store.version()?);
        if version == self.version {
            return Ok(false);
        }
        let news = self.store.news(&mut self.cursor)?;
        self.version = version.filter(|_| !news.has_more);
        for (session, batch) in &news.batches {
            let batch = (batch.text.len() <= BATCH_LIMIT).then(|| items::of(session, batch));
            self.send(json!({"type": "session", "id": session, "batch": batch}));
        }
        for event in &news.events {
            let summary = crate::base::clip::clip(&event.resolution_summary, BATCH_LIMIT);
            self.send(json!({"type": "handoff", "event": crate::features::handoff::Event { resolution_summary: summary, ..event.clone() }}));
        }
        news.notes.iter().for_each(|note| self.send(json!({"type": "note", "note": note})));
        news.tasks.iter().for_each(|id| self.send(json!({"type": "task", "id": id})));
        Ok(news.has_more)
    }
}
