//! Keeps a running tower's settings and registry current.
//!
//! It polls: most of the watched files do not exist, and a second's delay is not felt.

use std::path::PathBuf;
use std::task::Context;
use std::time::{Duration, SystemTime};

use tokio::time::{Interval, MissedTickBehavior};

use super::Registry;
use super::sources::stamp;
use crate::base::config::Config;
use crate::base::home::Home;

pub struct Watch {
    tick: Interval,
    /// `None` until the first tick, which reloads, so that no change is missed in between.
    stamp: Option<Vec<(PathBuf, Option<SystemTime>)>>,
    /// The folders of manifests and of profiles, and Herdr's socket, and when each last changed.
    places: [(PathBuf, Option<SystemTime>); 3],
}

impl Watch {
    pub fn new(home: &Home) -> Self {
        let period = Duration::from_millis(500);
        let mut tick = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut watch = Self {
            tick,
            stamp: None,
            places: [home.manifests(), home.profiles(), super::herdr::socket().unwrap_or_default()]
                .map(|path| (path, None)),
        };
        watch.has_news();
        watch
    }

    pub fn ticked(&mut self, cx: &mut Context<'_>) -> bool {
        let mut ticked = false;
        while self.tick.poll_tick(cx).is_ready() {
            ticked = true;
        }
        ticked
    }

    /// Cheap enough to ask before each message, so that a new agent or rest counts at once.
    pub fn has_news(&mut self) -> bool {
        let changed = self.places.each_mut().map(|(path, seen)| {
            let now = crate::base::files::modified(path);
            std::mem::replace(seen, now) != now
        });
        changed.contains(&true)
    }

    /// `None` when nothing has changed. Settings with a mistake leave the last good ones in force.
    pub fn reload(&mut self, home: &Home, config: &Config) -> Option<(Config, Registry)> {
        let now = Some(stamp(home, config));
        if std::mem::replace(&mut self.stamp, now) == self.stamp {
            return None;
        }
        let loaded = Config::load(home).inspect_err(|error| tracing::warn!("{error}"));
        let config = loaded.as_ref().unwrap_or(config).clone();
        let mut registry = Registry::load(home, &config);
        registry.problems.extend(loaded.err().map(|error| (None, error)));
        Some((config, registry))
    }
}
