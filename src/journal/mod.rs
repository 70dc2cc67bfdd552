//! The record of a conversation: its entries, their way into the store, and what is made of them.

mod clip;
mod entry;
mod handover;
mod turn;
mod writer;

pub use clip::{clip, ends_of};
pub use entry::{End, Entry, Recorder};
pub use handover::History;
pub use turn::{Step, TurnRecord};
pub use writer::{Job, Journal, Reply};
