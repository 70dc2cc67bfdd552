//! The built-in agents, written on the official SDK. The core starts them like any other agent.

pub mod echo;
pub mod research;

/// Their manifests, by name.
pub const MANIFESTS: [(&str, &str); 3] = [
    ("echo", include_str!("echo.toml")),
    ("research", include_str!("research.toml")),
    ("run", include_str!("run.toml")),
];
