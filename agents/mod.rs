//! The built-in agents, written on the official SDK. The core starts them like any other agent.

pub mod echo;

/// Their manifests, by name.
pub const MANIFESTS: [(&str, &str); 1] = [("echo", include_str!("echo.toml"))];
