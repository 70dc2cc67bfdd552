//! Reading an interactive agent's screen, by the patterns in its manifest. Pure.

mod answer;
mod reader;
mod screen;
mod shapes;

pub use answer::Answer;
pub use reader::{Dialog, Reader, State, View, ending, essence, unframed};
pub use shapes::{DialogKind, Paging, Tui};
