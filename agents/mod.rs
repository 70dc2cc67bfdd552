//! The built-in agents, written on the official SDK. The router starts them like any other agent.

mod conversation;
pub mod echo;
pub mod pane;
pub mod research;
pub mod run;
mod transport;

use self::transport::stdio;
