//! The headless client: one more ACP client of the core, with a permission policy for a user.

mod attend;
mod blocked;
mod connection;
mod guard;
mod job;
pub mod login;
mod oversee;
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
