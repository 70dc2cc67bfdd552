//! `tower`, an Agent Client Protocol router. `docs/architecture.md` is the map of this crate.

#[path = "../agents/mod.rs"]
mod agents;
mod audit;
mod cli;
mod client;
mod config;
mod controls;
mod core;
mod driver;
mod error;
mod failure;
mod files;
mod holder;
mod home;
mod install;
mod journal;
mod logging;
#[warn(missing_docs)]
pub mod pane;
mod presence;
mod process;
mod project;
mod registry;
mod routing;
mod signals;
mod stdio;
mod store;
mod task;
mod text;
mod tool;
mod wire;

pub use cli::main;
pub use error::{Error, Kind};
