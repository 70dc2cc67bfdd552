//! Reading an interactive agent's screen and its record, by its manifest. Pure.

mod answer;
mod reader;
pub mod record;
mod screen;
mod shapes;

pub use answer::Answer;
pub use reader::{Dialog, Reader, State, View, ending, essence, unframed};
pub use shapes::{DialogKind, Tui};
