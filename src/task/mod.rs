//! `tower run`: one sentence in, a checked result out.
//!
//! Agents work in worktrees, and what they did is always a git tree. Only the tower's own run of
//! the checks on that very tree can call it verified.

pub mod agent;
mod attempts;
mod checkout;
mod checks;
mod git;
mod integrity;
mod plan;
mod progress;
mod race;
mod record;
mod report;
mod review;
mod runner;
mod steps;
mod worker;
mod worktree;

pub use checkout::Checkout;
pub use progress::on_terminal;
pub use record::{Options, State, Task};
pub use report::report;
pub use runner::{clean, run};
pub use worker::able;
