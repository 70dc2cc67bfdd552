//! The headless client: one more ACP client of the core, with a permission policy for a user.

pub mod approvals;
mod attend;
mod blocked;
mod connection;
mod guard;
pub mod holder;
mod job;
pub mod login;
mod oversee;
mod policy;
mod printer;
pub mod probe;
pub mod prompt;
mod request;
mod terminal;
mod turn;
mod view;

pub use attend::{Input, Line, attend, cancelled, time_out};
pub use connection::{Connection, with_core};
pub use job::{Asks, Job, Report};
pub use oversee::oversee;
pub use printer::Print;
pub use terminal::Keyboard;
pub use turn::{alone, run};
pub use view::Style;
