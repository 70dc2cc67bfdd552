//! ACP as JSON-RPC over lines, with all its names. Messages stay text: only the envelope is parsed, and ids are spliced.

mod abilities;
pub mod controls;
mod decode;
mod errors;
mod framing;
mod ids;
mod message;
pub mod messages;
#[cfg(test)]
mod mutated;
mod names;
mod offer;
mod outbox;
mod skeleton;
pub mod tool;
mod update;
pub mod usage;

pub use crate::base::json::{Object, Raw, Splice, array, quote};
pub use abilities::Abilities;
pub use decode::{Unreadable, decode};
pub use errors::{error_json, outcome, relayed_error};
pub use framing::{Frame, Framer, MESSAGE_LIMIT};
pub use ids::{AgentSessionId, RequestId, SessionId};
pub use message::{Body, Message, code};
pub use names::{capability, field, kind, method};
pub use offer::{Offer, greeting, identity};
pub use outbox::Outbox;
pub use update::Update;
