//! Keeps a running tower's settings and registry current.
//!
//! It polls: most of the watched files do not exist, and a second's delay is not felt.

use std::path::PathBuf;
use std::task::Context;
use std::time::{Duration, SystemTime};

use tokio::time::{Interval, MissedTickBehavior};

use super::Registry;
use super::sources::stamp;
use crate::config::Config;
use crate::home::Home;

pub struct Watch {
    tick: Interval,
    /// `None` until the first tick, which reloads, so that no change is missed in between.
    stamp: Option<Vec<(PathBuf, Option<SystemTime>)>>,
    manifests: PathBuf,
    registered: Option<SystemTime>,
}

impl Watch {
    pub fn new(home: &Home) -> Self {
        let period = Duration::from_millis(500);
        let mut tick = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut watch = Self { tick, stamp: None, manifests: home.manifests(), registered: None };
        watch.was_registered();
        watch
    }

    pub fn ticked(&mut self, cx: &mut Context<'_>) -> bool {
        let mut ticked = false;
        while self.tick.poll_tick(cx).is_ready() {
            ticked = true;
        }
        ticked
    }

    /// Cheap enough to ask before each message, so that a new agent can be used at once.
    pub fn was_registered(&mut self) -> bool {
        let now = self.manifests.metadata().and_then(|folder| folder.modified()).ok();
        std::mem::replace(&mut self.registered, now) != now
    }

    /// `None` when nothing has changed. Settings with a mistake leave the last good ones in force.
    pub fn reload(&mut self, home: &Home, config: &Config) -> Option<(Config, Registry)> {
        let now = Some(stamp(home, config));
        if std::mem::replace(&mut self.stamp, now) == self.stamp {
            return None;
        }
        let config = Config::load(home).unwrap_or_else(|error| {
            tracing::warn!("{error}");
            config.clone()
        });
        let registry = Registry::load(home, &config);
        Some((config, registry))
    }
}
