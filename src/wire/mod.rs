//! JSON-RPC over lines. Messages stay text: only the envelope is parsed, and ids are spliced.

mod decode;
mod framing;
mod json;
mod members;
mod message;
#[cfg(test)]
mod mutated;
mod outbox;
pub mod own;
mod skeleton;
mod string;
mod update;

pub use decode::{Unreadable, decode};
pub use framing::{Frame, Framer, MESSAGE_LIMIT};
pub use json::{Object, Raw, Splice, array, quote};
pub use message::{Body, Message, code};
pub use outbox::Outbox;
pub use update::Update;
