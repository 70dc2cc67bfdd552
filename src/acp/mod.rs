//! ACP as JSON-RPC over lines, with all its names. Messages stay text: only the envelope is parsed, and ids are spliced.

mod abilities;
pub mod controls;
mod decode;
mod editor;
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
mod words;

pub use crate::base::json::{Object, Raw, Splice, array, quote};
pub use abilities::Abilities;
pub use decode::{Unreadable, decode};
pub use editor::Editor;
pub use errors::{error_json, outcome, plain_error_json, relayed_error};
pub use framing::{Frame, Framer, MESSAGE_LIMIT};
pub use ids::{AgentSessionId, RequestId, SessionId};
pub use message::{Body, Message, code};
pub use names::{capability, field, kind, method};
pub use offer::{Offer, greeting, identity};
pub use outbox::Outbox;
pub use update::{Incoming, Update, UpdateReader};
pub use words::{Words, is_context, typed};
