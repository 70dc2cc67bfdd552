//! `tower`, an Agent Client Protocol router. `docs/architecture.md` is the map of this crate.

#[path = "../agents/mod.rs"]
mod agents;
mod approvals;
mod audit;
mod changes;
mod cli;
mod client;
mod config;
mod confine;
mod controls;
mod core;
mod driver;
mod error;
mod failure;
mod files;
#[warn(missing_docs)]
pub mod handoff;
mod holder;
mod home;
mod http;
mod install;
mod journal;
mod logging;
#[warn(missing_docs)]
pub mod memory;
mod overview;
#[warn(missing_docs)]
pub mod pane;
mod policy;
mod presence;
mod process;
mod project;
#[warn(missing_docs)]
mod records;
mod registry;
mod repository;
mod routing;
mod runtime;
mod secrets;
mod server;
mod signals;
mod stdio;
mod store;
mod task;
mod text;
mod tool;
mod tools;
mod tui;
mod wire;
mod words;
mod writer;

pub use cli::main;
pub use error::{Error, Kind};
pub use home::Home;
