//! `tower run`: one sentence in, a checked result out.
//!
//! Agents work in a copy of the project, and what they did is always a set of [`crate::base::changes`].
//! Only the tower's own run of the checks, on the project with exactly those, gives a verdict.

mod attempts;
mod branch;
mod checks;
mod control;
mod coverage;
mod discarded;
mod git;
mod head;
mod landing;
mod log;
mod patch;
mod plan;
mod progress;
mod race;
mod reach;
mod record;
mod released;
mod report;
mod review;
mod runner;
mod steps;
mod verdict;
mod worker;
mod workspace;

pub use landing::lock_checkout;
pub use log::Log;
pub use patch::patch;
pub use progress::{Event, Progress, on_terminal};
pub use record::{Options, State, Step, Task};
pub use report::{details, report};
pub use runner::run;
pub use worker::able;
pub use workspace::{Harvest, Watch};

/// What every part of one run of a task works with.
#[derive(Clone)]
struct Context<'a> {
    home: &'a crate::base::home::Home,
    config: crate::base::config::Config,
    support: crate::process::sandbox::Support,
    /// The copy can be shown at the checkout's own path.
    may_mount: bool,
    objects: crate::base::changes::Objects,
    progress: progress::Progress,
}

impl Context<'_> {
    fn with(&self, progress: progress::Progress) -> Self {
        Self { progress, ..self.clone() }
    }
}
