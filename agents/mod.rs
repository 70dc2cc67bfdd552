//! The built-in agents, written on the official SDK. The core starts them like any other agent.

pub mod echo;
pub mod research;
