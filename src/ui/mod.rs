//! What people see: the command line, the conversation in a terminal, and the page.

mod chat;
pub mod cli;
mod overview;
mod transcript;
mod web;
