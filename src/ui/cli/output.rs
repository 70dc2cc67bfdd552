//! Results go to stdout, as text or as one JSON document. Everything else goes to stderr.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use comfy_table::{ContentArrangement, Table};
use serde::Serialize;
use serde_json::json;

use crate::base::error::{Error, Kind, Result};
use crate::base::text::{one_line, sanitize, terminal_safe_json};
use crate::ui::transcript::rows::{self, PLAIN, Row};

const SCREENFUL: usize = 50;

pub struct Output {
    pub json: bool,
    /// The one JSON document is out, so an error must not add another.
    printed: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, printed: false }
    }

    pub fn result(
        &mut self,
        document: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        if self.json { self.document(document) } else { print(&sanitize(&text())) }
    }

    /// `fetch` gets how many to fetch. A table is for reading, so it starts with a screenful.
    pub fn listing<T: Serialize>(
        &mut self,
        limit: Option<usize>,
        fetch: impl FnOnce(usize) -> Result<Vec<T>>,
        table: impl FnOnce(&[T]) -> String,
    ) -> Result<()> {
        let limit = limit.unwrap_or(if self.json { usize::MAX } else { SCREENFUL });
        let mut rows = fetch(limit.saturating_add(1))?;
        let more = if rows.len() > limit { "\nThere are older ones: raise --limit." } else { "" };
        rows.truncate(limit);
        self.result(&rows, || table(&rows) + more)
    }

    /// A patch goes to a file or pipe byte for byte, or it would no longer apply.
    pub fn patch(&mut self, patch: &[u8]) -> Result<()> {
        if self.json || io::stdout().is_terminal() {
            let text = String::from_utf8_lossy(patch);
            return self.result(&json!({"diff": text}), || text.trim_end().into());
        }
        io::stdout().write_all(patch).map_err(|cause| Error::output(&cause))
    }

    /// For a terminal.
    pub fn rows(&mut self, rows: &[Row]) -> Result<()> {
        io::stdout()
            .write_all(rows::painted(rows).as_bytes())
            .map_err(|cause| Error::output(&cause))
    }

    pub fn document(&mut self, document: &impl Serialize) -> Result<()> {
        self.printed = true;
        print(&terminal_safe_json(
            serde_json::to_string(document).map_err(|cause| Error::output(&cause.into()))?,
        ))
    }

    /// For a result that is written piece by piece.
    pub fn stream(&mut self) -> impl Write + use<> {
        self.printed = true;
        io::BufWriter::with_capacity(64 << 10, io::stdout().lock())
    }

    pub fn conclude(mut self, outcome: Result<()>) -> ExitCode {
        let Err(error) = outcome else { return ExitCode::SUCCESS };
        if error.kind != Kind::ClosedPipe {
            if self.json && !self.printed {
                self.document(&json!({"error": error})).ok();
            }
            note("error", &error);
        }
        ExitCode::from(error.kind.exit_code())
    }
}

fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "{text}").and_then(|()| stdout.flush()).map_err(|cause| Error::output(&cause))
}

pub fn clear_screen() -> Result<()> {
    write!(io::stdout(), "\x1b[H\x1b[2J").map_err(|cause| Error::output(&cause))
}

pub fn warn(problem: &Error) {
    note("warning", problem);
}

pub fn remark(text: &str) {
    writeln!(io::stderr(), "note: {}", sanitize(text)).ok();
}

fn note(label: &str, error: &Error) {
    writeln!(io::stderr(), "{}", error.explain(label)).ok();
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| sanitize(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if let (true, Ok(size)) =
        (io::stdout().is_terminal(), rustix::termios::tcgetwinsize(io::stdout()))
        && size.ws_col > 0
    {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(size.ws_col);
    }
    table.trim_fmt()
}

/// One line for each row: the last column is cut to what the terminal, or else 80 columns, has left.
pub fn short_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| one_line(&cell, 400))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    let cut = |line: &str| Row::of(PLAIN, line).cut(rows::terminal_width()).text();
    table.trim_fmt().lines().map(cut).collect::<Vec<_>>().join("\n")
}

/// Texts side by side, on a terminal.
pub fn columns(header: &[String], texts: impl Iterator<Item = String>) -> String {
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::UTF8_NO_BORDERS)
        .set_header(header)
        .add_row(texts.map(|text| sanitize(&text)));
    table
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(rows::terminal_width() as u16)
        .trim_fmt()
}

/// The arguments did not parse, so `--json` has to be looked for by hand.
pub fn bad_usage(mistake: &clap::Error) -> ExitCode {
    let wants_json = std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json");
    if wants_json && mistake.use_stderr() {
        let text = mistake.render().to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let error = Error::usage(one_line(cause, 400), "add --help to see the usage");
        return Output::new(true).conclude(Err(error));
    }
    mistake.print().ok();
    let is_first_word = |word: &clap::error::ContextValue| {
        std::env::args_os().nth(1) == Some(word.to_string().into())
    };
    if mistake.get(clap::error::ContextKind::InvalidSubcommand).is_some_and(is_first_word) {
        remark("to send this as a prompt, put it in quotes, or behind `tower ask`");
    }
    ExitCode::from(if mistake.use_stderr() { Kind::Usage.exit_code() } else { 0 })
}

/// An RFC 3339 time as the user's clock showed it.
pub fn local(time: &str) -> String {
    let local = |time: jiff::Timestamp| time.to_zoned_datetime(jiff::tz::TimeZone::system());
    time.parse().map(|time| local(time).strftime("%F %R").to_string()).unwrap_or_default()
}
