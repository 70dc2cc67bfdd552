//! The notes and handoffs that the store keeps, with the rules that hold for them. Pure.

pub mod handoff;
pub mod note;
pub mod request;
pub mod terms;
