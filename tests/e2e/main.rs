//! End-to-end tests of the `tower` program. `real` needs the rig; the rest need nothing.

mod cleanup;
mod controls;
mod faults;
mod headless;
mod permissions;
mod real;
mod registry;
mod relay;
mod sdk;
mod sessions;
mod sign_in;
mod support;
mod terminal;
