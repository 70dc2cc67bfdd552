//! Work that one party passes to another, recorded so that it is neither lost nor done twice.
//!
//! ```no_run
//! use acp_tower::Home;
//! use acp_tower::handoff::{Change, Handoffs, Request, Status};
//!
//! let mut handoffs = Handoffs::open(&Home::locate()?)?;
//! let request = Request::new("ci", "ops", "Disk", "Free some space on the runner");
//! let handoff = handoffs.create(request, Some("disk-1"), "/srv/app".as_ref())?;
//! handoffs.change(&handoff.id, &Change::to(Status::Closed, "Freed 20 GB"))?;
//! # Ok::<(), acp_tower::Error>(())
//! ```
//!
//! The library only records, and starts no process. Its events go out with the next
//! `tower handoff outbox` or `patrol`, or while `tower serve` runs.

mod delivery;
mod patrol;
mod post;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

pub(crate) use self::delivery::deliver;
pub(crate) use self::worker::work;
use crate::base::config::Config;
use crate::base::config::handoffs::Settings;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::permissions::{Permissions, Policy};
use crate::catalog::project::Project;
use crate::catalog::{Agent, Registry};
use crate::store::Store;
pub use crate::store::records::handoff::{Change, Dispatch, Event, Filter, Handoff, Status};
pub(crate) use crate::store::records::handoff::{Finding, Terms, refusal};
pub use crate::store::records::request::Request;
pub(crate) use crate::store::records::request::name;

const KEY_LIMIT: usize = 1000;
/// Each has a process.
const DISPATCH_LIMIT: usize = 200;
/// For a change that the two watched files do not show, such as a newly installed agent.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// The user's handoffs. Any number of processes may have them open.
pub struct Handoffs {
    pub(crate) store: Store,
    home: Home,
    known: Option<Known>,
}

struct Known {
    config: Config,
    registry: Option<Registry>,
    stamp: [Option<SystemTime>; 2],
    read: Instant,
}

impl Handoffs {
    /// Makes the store if there is none.
    pub fn open(home: &Home) -> Result<Self> {
        Ok(Self { store: Store::open(home)?, home: home.clone(), known: None })
    }

    /// The same sender, key and request give the first record again. `folder` is in the project
    /// whose memory gets the outcome.
    pub fn create(
        &mut self,
        request: Request,
        key: Option<&str>,
        folder: &Path,
    ) -> Result<Handoff> {
        self.record(
            request,
            key,
            Terms::of_user(Permissions::new(folder.into(), Policy::Reads)),
            None,
        )
    }

    /// The change and its event are one transaction.
    pub fn change(&mut self, id: &str, change: &Change) -> Result<Handoff> {
        Ok(self.update(id, |handoff, now| handoff.apply(change, now))?.0)
    }

    /// By its id, or the start of that, with or without `HND-`.
    pub fn get(&mut self, id: &str) -> Result<Handoff> {
        self.store.handoff(id)
    }

    /// The latest first.
    pub fn list(&mut self, filter: &Filter) -> Result<Vec<Handoff>> {
        self.list_in(None, filter)
    }

    /// With a `project`, only those that were made in it.
    pub(crate) fn list_in(
        &mut self,
        project: Option<&std::path::Path>,
        filter: &Filter,
    ) -> Result<Vec<Handoff>> {
        let [inbox, outbox] =
            [&filter.inbox, &filter.outbox].map(|party| party.as_deref().map(name).transpose());
        self.store.handoffs(&Filter { inbox: inbox?, outbox: outbox?, ..filter.clone() }, project)
    }

    /// Every event of the handoff, in order.
    pub fn history(&mut self, id: &str) -> Result<Vec<Event>> {
        Ok(self.store.history(id)?.into_iter().map(|entry| entry.event).collect())
    }

    fn known(&mut self) -> Result<&mut Known> {
        let stamp = [self.home.config_file(), self.home.manifests()]
            .map(|path| crate::base::files::modified(&path));
        let known = match self
            .known
            .take()
            .filter(|known| known.stamp == stamp && known.read.elapsed() < FRESH_FOR)
        {
            Some(known) => known,
            None => Known {
                config: Config::load(&self.home)?,
                registry: None,
                stamp,
                read: Instant::now(),
            },
        };
        Ok(self.known.insert(known))
    }

    pub(crate) fn settings(&mut self) -> Result<&Settings> {
        Ok(&self.known()?.config.handoffs)
    }

    fn agent(&mut self, name: &str) -> Result<Option<Arc<Agent>>> {
        let home = self.home.clone();
        let Known { config, registry, .. } = self.known()?;
        Ok(registry
            .get_or_insert_with(|| Registry::load(&home, config))
            .reachable(name)
            .ok()
            .cloned())
    }

    fn is_registered(&mut self, name: &str) -> Result<bool> {
        Ok(self.agent(name)?.is_some())
    }

    /// Whether the name is that of an agent which other agents may not start.
    pub(crate) fn is_only_for_the_user(&mut self, name: &str, cwd: &Path) -> Result<bool> {
        let Some(agent) = self.agent(name)? else { return Ok(false) };
        Ok(Project::load(cwd)?.check_open_to_agents(&agent, &self.known()?.config).is_err())
    }

    fn record(
        &mut self,
        request: Request,
        key: Option<&str>,
        terms: Terms,
        dispatch: Option<Dispatch>,
    ) -> Result<Handoff> {
        let request = request.checked()?;
        if key.is_some_and(|key| key.trim().is_empty() || key.len() > KEY_LIMIT) {
            return Err(Error::usage(
                format!("an idempotency key has 1 to {KEY_LIMIT} bytes"),
                "give one, or none",
            ));
        } else if !self.settings()?.allows(&request.sender, &request.recipient) {
            let message =
                format!("the route {} -> {} is not allowed", request.sender, request.recipient);
            return Err(refusal(
                "forbidden",
                message,
                "add it to `routes` under [handoffs] in config.toml",
            ));
        }
        self.store.add_handoff(
            &Handoff {
                dispatch,
                runs: dispatch.is_some().into(),
                ..Handoff::new(request, terms, &crate::base::text::now())
            },
            key,
        )
    }

    /// Records it, starts a recipient that is a registered agent, and sends the event.
    pub(crate) fn hand_over(
        &mut self,
        request: Request,
        key: Option<&str>,
        mut terms: Terms,
        record_only: bool,
    ) -> Result<Handoff> {
        let starts =
            !record_only && !request.approval_needed && self.is_registered(&request.recipient)?;
        // A task's copy goes when the task ends.
        if let Some(checkout) = terms.permissions.task.take().and_then(|task| task.checkout) {
            if starts {
                let message = "a handoff would outlast this task's copy of the project";
                return Err(Error::new(
                    Kind::Refused,
                    message,
                    "use `delegate`, and wait for its answer",
                ));
            }
            let policy = terms.permissions.policy.min(Policy::Reads);
            terms = Terms {
                cwd: checkout.clone(),
                permissions: Permissions::new(checkout, policy),
                ..terms
            };
        }
        if starts && self.store.dispatched()?.len() >= DISPATCH_LIMIT {
            let message = format!("{DISPATCH_LIMIT} handoffs are under way");
            return Err(Error::new(
                Kind::Refused,
                message,
                "wait for some to end, or pass --record-only",
            ));
        }
        let handoff = self.record(request, key, terms, starts.then_some(Dispatch::Queued))?;
        self.follow_up(&handoff, Some(&handoff.request.recipient));
        Ok(handoff)
    }

    /// Changes it, and sends the event.
    pub(crate) fn announce(&mut self, id: &str, change: &Change) -> Result<Handoff> {
        self.update_and_tell(id, |handoff, now| handoff.apply(change, now))
    }

    /// The user's decision to have it carried out, perhaps again, and perhaps with other permissions.
    pub(crate) fn run(
        &mut self,
        id: &str,
        change: impl FnOnce(Permissions) -> Result<Permissions>,
    ) -> Result<Handoff> {
        let Handoff { id, request, .. } = self.get(id)?;
        if !self.is_registered(&request.recipient)? {
            let message = format!("{} is no registered agent", request.recipient);
            return Err(Error::new(Kind::NotFound, message, "see `tower router list`"));
        }
        self.update_and_tell(&id, |handoff, now| {
            if handoff.dispatch.is_some()
                || !matches!(handoff.status, Status::Open | Status::Blocked)
            {
                let message = format!("{id} is under way, or has ended");
                return Err(refusal(
                    "move_not_allowed",
                    message,
                    "only an open or a blocked one can be run",
                ));
            }
            (handoff.dispatch, handoff.runs, handoff.updated_at) =
                (Some(Dispatch::Queued), handoff.runs + 1, now.into());
            (handoff.terms.permissions, handoff.terms.may_ask) =
                (change(handoff.terms.permissions.clone())?, true);
            Ok(None)
        })
    }

    /// Blocks those whose worker has died, and starts a worker for those that are queued.
    pub(crate) fn recover(&mut self) -> Result<()> {
        let home = self.home.clone();
        self.store
            .dispatched()?
            .iter()
            .try_for_each(|handoff| worker::recover(&home, self, handoff))
    }

    /// For each sink that has anything to try. Says whether any has.
    pub(crate) fn start_deliveries(&mut self) -> Result<bool> {
        let (settings, mut any) = (self.settings()?.clone(), false);
        for sink in settings.notify.keys() {
            if !delivery::next_in_line(&mut self.store, &settings, sink)?.is_empty() {
                delivery::call(&self.home, sink)?;
                any = true;
            }
        }
        Ok(any)
    }

    fn update(
        &mut self,
        id: &str,
        edit: impl FnOnce(&mut Handoff, &str) -> Result<Option<Event>>,
    ) -> Result<(Handoff, Option<Event>)> {
        self.store.update_handoff(id, |handoff| edit(handoff, &crate::base::text::now()))
    }

    fn update_and_tell(
        &mut self,
        id: &str,
        edit: impl FnOnce(&mut Handoff, &str) -> Result<Option<Event>>,
    ) -> Result<Handoff> {
        let (handoff, event) = self.update(id, edit)?;
        self.follow_up(&handoff, event.as_ref().map(|event| &*event.target_agent));
        Ok(handoff)
    }

    /// The change is stored, so a failure here must not undo its success. The patrol tries again.
    fn follow_up(&mut self, handoff: &Handoff, told: Option<&str>) {
        let home = self.home.clone();
        if handoff.dispatch.is_none() {
            worker::call_off(&home, handoff);
        }
        let mut start = || {
            if handoff.dispatch == Some(Dispatch::Queued) {
                worker::call(&home, handoff)?;
            }
            let settings = self.settings()?;
            told.and_then(|party| settings.sink_of(party))
                .map_or(Ok(()), |sink| delivery::call(&home, sink))
        };
        start().unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}
