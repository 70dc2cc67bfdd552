//! Agents, sessions and running towers, as the command line and the server both show them.

mod agents;
mod sessions;
pub mod usage;

pub use agents::AgentRow;
pub use sessions::{SessionRow, cancel_turn, sessions, towers, waiting_prompts, withdraw};
