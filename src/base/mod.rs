//! What every layer builds on: errors, folders, files, text, secrets and settings.

pub mod audit;
pub mod changes;
pub mod clip;
pub mod config;
pub mod diff;
pub mod error;
pub mod files;
pub mod heap;
pub mod home;
pub mod http;
pub mod json;
pub mod logging;
pub mod markdown;
pub mod mode;
pub mod network_mounts;
pub mod permissions;
pub mod presence;
pub mod program;
pub mod repository;
pub mod runtime;
pub mod secrets;
pub mod signals;
pub mod stdio;
pub mod text;
pub mod words;
