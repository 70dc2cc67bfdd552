//! End-to-end tests of the `tower` program. `real` and `panes` need the rig; the rest need nothing.

mod choosing;
mod cleanup;
mod controls;
mod discover;
mod failover;
mod faults;
mod first_minutes;
mod headless;
mod install;
mod journal;
mod named;
mod panes;
mod permissions;
mod real;
mod registry;
mod relay;
mod research;
mod sdk;
mod sessions;
mod sign_in;
mod support;
mod tasks;
mod terminal;
