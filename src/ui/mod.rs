//! What people see: the command line and the page.

pub mod cli;
mod overview;
mod web;
