//! The thread that owns the terminal, so that keys echo whatever the conversation is busy with.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::completion::{self, Choice, Vocabulary};
use super::form::{Asked, Form, Typed};
use super::tty::Tty;
use crate::ui::transcript::rows::{ACCENT, DIM, Row};

/// Keys are looked for between this many rows of a flood.
const ROWS_AT_ONCE: usize = 48;
const TICK: Duration = Duration::from_millis(120);
const SPINNER: [&str; 4] = ["◐ ", "◓ ", "◑ ", "◒ "];

#[derive(Default)]
pub struct Frame {
    pub finished: Vec<Row>,
    pub preview: Vec<Row>,
    pub status: String,
    /// What is going on, and since when.
    pub busy: Option<(String, Instant)>,
    pub question: Option<Asked>,
}

pub enum Message {
    Frame(Frame),
    Vocabulary(Vocabulary),
    List(Vec<Choice>),
    /// Earlier entries, the oldest first.
    History(Vec<String>),
    /// Text that goes back into the editor.
    Draft(String),
    /// The one whose files are completed.
    Folder(PathBuf),
    Files(Vec<String>),
    Terminal(Event, Instant),
    Close,
}

pub enum News {
    Typed(Typed),
    /// The last frame is on the screen.
    Drawn,
    Resized(usize),
}

pub struct Screen {
    messages: mpsc::Sender<Message>,
    news: UnboundedReceiver<News>,
    thread: Option<JoinHandle<()>>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let (tty, (messages, inbox), (outbox, news)) =
            (Tty::open()?, mpsc::channel(), unbounded_channel());
        // This starts the listening, so that no resize is missed before the thread runs.
        event::poll(Duration::ZERO)?;
        let keys = messages.clone();
        std::thread::spawn(move || {
            while event::read()
                .is_ok_and(|event| keys.send(Message::Terminal(event, Instant::now())).is_ok())
            {
            }
            keys.send(Message::Close).ok();
        });
        let painter = Painter {
            tty,
            outbox,
            inbox: messages.clone(),
            form: Form::default(),
            frame: Frame::default(),
            backlog: None,
            folder: None,
        };
        Ok(Self {
            messages,
            news,
            thread: Some(std::thread::spawn(move || painter.run(&inbox).unwrap_or(()))),
        })
    }

    pub fn send(&self, message: Message) {
        self.messages.send(message).ok();
    }

    /// A terminal that has gone counts as quitting.
    pub async fn next(&mut self) -> News {
        self.news.recv().await.unwrap_or(News::Typed(Typed::Quit))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.send(Message::Close);
        self.thread.take().map(JoinHandle::join);
    }
}

struct Painter {
    tty: Tty,
    outbox: UnboundedSender<News>,
    inbox: mpsc::Sender<Message>,
    form: Form,
    frame: Frame,
    /// The frame's finished rows, until all are written.
    backlog: Option<VecDeque<Row>>,
    /// Until its files are asked for.
    folder: Option<PathBuf>,
}

impl Painter {
    fn run(mut self, inbox: &mpsc::Receiver<Message>) -> io::Result<()> {
        loop {
            self.draw()?;
            let is_moving = self.frame.busy.is_some() || self.form.armed_at().is_some();
            let patience = if self.backlog.is_some() {
                Duration::ZERO
            } else if is_moving {
                TICK
            } else {
                Duration::MAX
            };
            let first = match inbox.recv_timeout(patience) {
                Err(RecvTimeoutError::Timeout) => continue,
                message => message.unwrap_or(Message::Close),
            };
            for message in [first].into_iter().chain(inbox.try_iter()) {
                if !self.take(message)? {
                    return self.tty.draw(
                        &Vec::from(self.backlog.unwrap_or_default()),
                        &[],
                        (0, 0),
                    );
                }
            }
        }
    }

    /// Says whether to go on.
    fn take(&mut self, message: Message) -> io::Result<bool> {
        match message {
            Message::Close => return Ok(false),
            Message::Frame(mut frame) => {
                self.backlog.get_or_insert_default().extend(frame.finished.drain(..));
                self.frame = frame;
            }
            Message::Vocabulary(vocabulary) => self.form.vocabulary = vocabulary,
            Message::List(choices) => self.form.offer_list(choices),
            Message::History(earlier) => drop(self.form.editor.history.splice(..0, earlier)),
            Message::Draft(text) => self.form.editor.put_above(&text),
            Message::Folder(folder) => self.folder = Some(folder),
            Message::Files(files) => self.form.files = files,
            Message::Terminal(Event::Paste(text), at) => self.form.paste(&text, at),
            Message::Terminal(Event::Resize(..), _) => {
                drop(self.outbox.send(News::Resized(Tty::size().0)))
            }
            Message::Terminal(Event::Key(key), at) if key.kind != KeyEventKind::Release => {
                match (key.code, key.modifiers) {
                    (KeyCode::Char('z'), KeyModifiers::CONTROL) => self.tty.suspend()?,
                    (KeyCode::Char('l'), KeyModifiers::CONTROL) => self.tty.clear()?,
                    (code, _) => {
                        if let Some(folder) = self.folder.take_if(|_| code == KeyCode::Char('@')) {
                            let inbox = self.inbox.clone();
                            std::thread::spawn(move || {
                                inbox.send(Message::Files(completion::files_of(&folder))).ok()
                            });
                        }
                        self.form
                            .press(key, at, self.frame.busy.is_some())
                            .map(|typed| self.outbox.send(News::Typed(typed)));
                    }
                }
            }
            Message::Terminal(..) => {}
        }
        Ok(true)
    }

    fn draw(&mut self) -> io::Result<()> {
        let (width, height) = Tty::size();
        let finished: Vec<_> = self
            .backlog
            .iter_mut()
            .flat_map(|rows| rows.drain(..rows.len().min(ROWS_AT_ONCE)))
            .collect();
        // A question takes no answer before all of it is on the screen.
        if self.backlog.take_if(|rows| rows.is_empty()).is_some() {
            self.form.ask(self.frame.question.clone());
            self.outbox.send(News::Drawn).ok();
        }
        let (form, cursor) = self.form.rows(width.max(10), height);
        let mut live = if self.backlog.is_some() { Vec::new() } else { self.frame.preview.clone() };
        live.push(Row::default());
        live.extend(self.frame.busy.as_ref().filter(|_| self.frame.question.is_none()).map(
            |(what, since)| {
                let spinner = SPINNER
                    [(since.elapsed().as_millis() / TICK.as_millis()) as usize % SPINNER.len()];
                Row::of(ACCENT, spinner)
                    .and(DIM, &format!("{what} ({} s, Esc cancels)", since.elapsed().as_secs()))
            },
        ));
        live.drain(..(live.len() + form.len() + 2).saturating_sub(height).min(live.len()));
        let cursor = (live.len() + cursor.0, cursor.1);
        let live = live.into_iter().chain(form).chain([Row::of(DIM, &self.frame.status)]);
        self.tty.draw(&finished, &live.map(|row| row.cut(width)).collect::<Vec<_>>(), cursor)
    }
}
