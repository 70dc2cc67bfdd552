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

mod ask;
pub(crate) mod deliver;
mod exchange;
pub(crate) mod handle;
mod launch;
pub(crate) mod owned;
mod program;
#[cfg(test)]
mod recorded_screens;
mod report;
mod room;
mod socket;
mod tail;
pub(crate) mod turn;
pub(crate) mod wait;

pub use ask::Reply;
pub use deliver::{Delivery, Refusal};
pub(crate) use exchange::Ending;
pub use handle::{Hold, Pane, Source};
pub use launch::Start;
pub(crate) use report::Reporter;
pub(crate) use room::Room;
pub use socket::{Herdr, PaneInfo, Worktree};
pub use wait::{Reason, Until, Waited};
