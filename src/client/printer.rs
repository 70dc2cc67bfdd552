//! Writes to stdout and stderr on a thread of its own, so that a reader who stalls cannot keep
//! Ctrl-C or the timeout from working.

use std::io::{self, IsTerminal, Write};
use std::ops::Range;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rustix::fs::{FileType, SeekFrom};
use tokio::sync::{mpsc, oneshot};

use super::Grant;
use crate::router::extension::{Question, Routed};

/// Text is already safe to show.
pub enum Print {
    Out(String),
    /// What has gone to stdout is no part of the answer, since another attempt begins.
    TakeBack,
    /// A line on stderr.
    Note(String),
    /// The spinner's message. It shows until something else is printed.
    Status(String),
    /// On stderr, with the cursor left behind it.
    Question {
        number: u64,
        text: String,
        /// The JSON of its tool call.
        call: String,
        /// For [`super::Style::Rich`], which words it by itself.
        about: Option<Box<(Question, Option<Grant>)>>,
    },
    /// For that style too: a whole `session/update` line, and the agent that has got the prompt. Not yet safe.
    Update(String),
    Agent(Box<Routed>),
    /// The question that was last shown needs no answer any more.
    Withdrawn,
    /// An agent has been chosen, so the tower has not refused the prompt.
    Chosen,
    /// The prompt has gone to the agent, and the agent has shown that it has it.
    Sent {
        agent: String,
        session: String,
    },
    Delivered,
    /// The host has the prompt, behind this many others.
    Queued {
        ahead: usize,
    },
}

impl Print {
    pub fn queued_behind(ahead: usize) -> Self {
        Self::Note(format!("note: queued behind {ahead} in this session"))
    }
}

/// Turns the prints of [`super::Style::Rich`] into plain ones.
pub trait Renderer: Send {
    /// `None` is the end.
    fn render(&mut self, batch: Option<Vec<Print>>) -> Vec<Print>;
}

/// The receiver gets the result once the sender is dropped, or as soon as stdout fails.
pub fn start(
    mut renderer: Option<Box<dyn Renderer>>,
) -> (mpsc::Sender<Vec<Print>>, oneshot::Receiver<io::Result<()>>) {
    let (sender, mut batches) = mpsc::channel::<Vec<Print>>(4);
    let (done, result) = oneshot::channel();
    std::thread::spawn(move || {
        let mut screen = Screen::default();
        let all = std::iter::from_fn(|| batches.blocking_recv()).map(Some).chain([None]);
        let mut prints = all.flat_map(|batch| match &mut renderer {
            Some(renderer) => renderer.render(batch),
            None => batch.unwrap_or_default(),
        });
        let written = prints.try_for_each(|print| screen.show(print));
        screen.hide_spinner();
        done.send(written).ok();
    });
    (sender, result)
}

#[derive(Default)]
struct Screen {
    spinner: Option<ProgressBar>,
    /// Answer text on the terminal has not ended its line.
    mid_line: bool,
    /// Where in stdout the answer so far stands, if that is a file.
    answer: Option<Range<u64>>,
}

impl Screen {
    fn show(&mut self, print: Print) -> io::Result<()> {
        match print {
            Print::Out(text) => {
                self.hide_spinner();
                let mut stdout = io::stdout().lock();
                self.mid_line = !text.ends_with('\n') && stdout.is_terminal();
                self.answer = self.answer.take().or_else(|| end_of_stdout().map(|at| at..at));
                self.answer.iter_mut().for_each(|answer| answer.end += text.len() as u64);
                stdout.write_all(text.as_bytes())?;
                stdout.flush()?;
            }
            Print::TakeBack => self.take_back()?,
            Print::Note(text) => self.aside(&(text + "\n")),
            Print::Question { text, .. } => self.aside(&text),
            Print::Status(text) if io::stderr().is_terminal() && !self.mid_line => {
                self.spinner.get_or_insert_with(spinner).set_message(text);
            }
            Print::Withdrawn => self.aside("\n"),
            Print::Update(_)
            | Print::Agent(_)
            | Print::Status(_)
            | Print::Sent { .. }
            | Print::Chosen
            | Print::Delivered
            | Print::Queued { .. } => {}
        }
        Ok(())
    }

    /// A pipe or a terminal has passed it on. A file that others have written to as well is left whole.
    fn take_back(&mut self) -> io::Result<()> {
        if let Some(answer) =
            self.answer.take().filter(|answer| end_of_stdout() == Some(answer.end))
            && rustix::fs::ftruncate(io::stdout(), answer.start).is_ok()
        {
            rustix::fs::seek(io::stdout(), SeekFrom::Start(answer.start))?;
        }
        Ok(())
    }

    fn aside(&mut self, text: &str) {
        self.hide_spinner();
        let line_break = if std::mem::take(&mut self.mid_line) { "\n" } else { "" };
        // The answer matters more than its commentary.
        write!(io::stderr(), "{line_break}{text}").ok();
    }

    fn hide_spinner(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}

/// `None` for anything but a plain file.
fn end_of_stdout() -> Option<u64> {
    let about = rustix::fs::fstat(io::stdout()).ok()?;
    FileType::from_raw_mode(about.st_mode).is_file().then_some(about.st_size as u64)
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    let spinner = ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}
