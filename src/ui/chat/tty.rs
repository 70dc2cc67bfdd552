//! The terminal: finished rows go into its scrollback, and the live ones below them are drawn again.

use std::io::{self, Write};

use crossterm::terminal;

use crate::ui::transcript::rows::{Row, has_colour};

const PASTE_ON: &str = "\x1b[?2004h";
const PASTE_OFF: &str = "\x1b[?2004l";
/// A terminal that knows these shows what is between them at once. The cursor is hidden meanwhile.
const BEGIN: &str = "\x1b[?2026h\x1b[?25l";
const END: &str = "\x1b[?25h\x1b[?2026l";

/// Dropping it leaves the terminal as it was.
pub struct Tty {
    has_colour: bool,
    /// The width of each live row above the cursor, and the cursor's column.
    above_cursor: Vec<usize>,
    column: usize,
}

impl Tty {
    pub fn open() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        // In a release build a panic drops nothing.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            terminal::disable_raw_mode().ok();
            rustix::io::write(io::stdout(), [PASTE_OFF, END, "\n"].concat().as_bytes()).ok();
            report(panic);
        }));
        let tty = Self { has_colour: has_colour(), above_cursor: Vec::new(), column: 0 };
        write(PASTE_ON).map(|()| tty)
    }

    /// Columns and rows.
    pub fn size() -> (usize, usize) {
        let size = rustix::termios::tcgetwinsize(io::stdout())
            .ok()
            .filter(|size| size.ws_col > 0 && size.ws_row > 0);
        size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
    }

    /// No live row may be wider than the terminal. `cursor` is a row and a column among them.
    pub fn draw(
        &mut self,
        finished: &[Row],
        live: &[Row],
        cursor: (usize, usize),
    ) -> io::Result<()> {
        // A terminal that has become narrower has wrapped the rows.
        let width = Self::size().0;
        let up = self.above_cursor.iter().map(|row| row.div_ceil(width).max(1)).sum::<usize>()
            + self.column / width;
        let up_by = |rows: usize| if rows > 0 { format!("\x1b[{rows}A") } else { String::new() };
        // Clearing from the very corner would have tmux copy the screen into its history.
        let mut out = format!("{BEGIN}\r{}\x1b[K\x1b[C\x1b[J\r", up_by(up));
        for (at, row) in finished.iter().chain(live).enumerate() {
            row.paint(self.has_colour, &mut out);
            if at + 1 < finished.len() + live.len().max(1) {
                out += "\r\n";
            }
        }
        out += &format!(
            "{}\x1b[{}G{END}",
            up_by(live.len().saturating_sub(cursor.0 + 1)),
            cursor.1 + 1
        );
        (self.above_cursor, self.column) =
            (live.iter().take(cursor.0).map(Row::width).collect(), cursor.1);
        write(&out)
    }

    pub fn clear(&mut self) -> io::Result<()> {
        (self.above_cursor, self.column) = Default::default();
        write("\x1b[H\x1b[2J")
    }

    /// As Ctrl-Z does in any program.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.restore()?;
        rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)?;
        terminal::enable_raw_mode()?;
        write(PASTE_ON)
    }

    fn restore(&mut self) -> io::Result<()> {
        let cleared = self.draw(&[], &[], (0, 0)).and_then(|()| write(PASTE_OFF));
        terminal::disable_raw_mode().and(cleared)
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        self.restore().ok();
    }
}

fn write(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}
