//! The headless client: one more ACP client of a host, with a permission policy for a user.

pub mod approvals;
mod attend;
mod blocked;
mod connection;
mod follow;
mod guard;
mod job;
pub mod login;
pub mod named;
mod others;
mod oversee;
mod policy;
mod printer;
pub mod probe;
pub mod prompt;
pub mod queued;
mod request;
pub mod servers;
mod terminal;
mod turn;
mod view;
mod witness;

pub use attend::{Grant, Input, Line, attend, cancelled, time_out};
pub use connection::{Connection, with_host};
pub use follow::{Follower, Heard, follow};
pub use guard::DENIED_CODE;
pub use job::{Asks, Job, Report};
pub use oversee::oversee;
pub use printer::{Print, Renderer};
pub use terminal::Keyboard;
pub use turn::{alone, run, warm};
pub use view::Style;
pub use witness::{MakeWitness, Witness};

pub const SCREEN_NOTE: &str =
    "the answer was read from the screen, so it is wrapped and may hold parts of the TUI's frame";
