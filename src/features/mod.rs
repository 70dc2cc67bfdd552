//! What the tower does beyond routing. Each is a client of the router.

pub mod conversations;
#[warn(missing_docs)]
pub mod handoff;
#[warn(missing_docs)]
pub mod herdr;
pub mod mcp;
#[warn(missing_docs)]
pub mod memory;
pub mod task;
pub mod turns;
