//! Interactive TUI agents in the panes of [Herdr](https://herdr.dev), a terminal multiplexer.
//!
//! ```no_run
//! use std::time::Duration;
//! use acp_tower::pane::{Delivery, Herdr, Start, Until};
//!
//! let herdr = Herdr::connect()?;
//! let mut pane = herdr.start(&Start { kind: "codex".into(), cwd: "/srv/app".into(), ..Start::default() })?;
//! if let Delivery::Delivered = pane.send("run the tests", false)? {
//!     pane.wait(&Until::Status(vec!["idle".into()]), Duration::from_secs(600));
//! }
//! pane.stop(false, false)?;
//! # Ok::<(), acp_tower::Error>(())
//! ```
//!
//! Every call blocks, and is bounded in time. The rule throughout is to look before each key:
//! Herdr types into whatever is there, and its status is only a guess from the screen.

pub(crate) mod deliver;
pub(crate) mod handle;
mod history;
mod launch;
pub(crate) mod owned;
#[cfg(test)]
mod recorded;
mod report;
mod room;
mod socket;
pub(crate) mod wait;

pub use deliver::{Delivery, Refusal};
pub use handle::{Hold, Pane, Source};
pub use launch::Start;
pub(crate) use report::Reporter;
pub(crate) use room::Room;
pub use socket::{Herdr, PaneInfo, Worktree};
pub use wait::{Reason, Until, Waited};
