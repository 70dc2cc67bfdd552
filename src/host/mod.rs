//! A host: the process around a router. It has the event loop, the socket and the store's thread.

pub mod background;
mod event_loop;
mod exit;
mod peer;
mod services;
pub mod socket;
mod store_thread;
mod tool_calls;

pub use self::event_loop::{serve, serve_in_background};
pub use self::peer::Stream;
pub use self::services::{ActivityDisplay, Services};
pub use self::tool_calls::{AgentLine, Cleanup, Tools};
