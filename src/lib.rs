//! `tower`, an Agent Client Protocol router. `docs/architecture.md` is the map of this crate.

mod acp;
#[path = "../agents/mod.rs"]
mod agents;
mod base;
mod catalog;
mod client;
mod features;
mod host;
mod process;
mod router;
mod store;
mod ui;

pub use base::error::{Error, Kind};
pub use base::home::Home;
pub use features::{handoff, herdr as pane, memory};
pub use ui::cli::main;
