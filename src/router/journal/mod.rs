//! The record of a conversation: its entries, and what is made of them. Pure.

mod entry;
mod handover;
mod position;
mod redact;
mod turn;

pub use entry::{End, Entry, Recorder, Refusal, Refused};
pub use handover::{HANDOVER_BUDGET, History, Listener};
pub use position::Position;
pub use redact::Redactor;
pub use turn::{Step, ToolOutput, TurnRecord, tool_output};
