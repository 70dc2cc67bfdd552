//! The headless client: one more ACP client of the core, with a permission policy for a user.

mod connection;
mod guard;
pub mod login;
mod policy;
mod printer;
pub mod probe;
pub mod prompt;
mod terminal;
mod turn;
mod view;

pub use connection::with_core;
pub use policy::Policy;
pub use turn::{Job, Report, run};
pub use view::Style;
