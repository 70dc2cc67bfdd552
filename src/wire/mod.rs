//! JSON-RPC over lines. Messages stay text: only the envelope is parsed, and ids are spliced.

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
mod surrogates;
mod update;

pub use framing::{Frame, Framer, MESSAGE_LIMIT};
pub use json::{Object, Raw, Splice, array, quote};
pub use message::{Body, Message, code};
pub use outbox::Outbox;
pub use surrogates::mended;
pub use update::Update;
