//! How a running task tells what it is doing, asks, and is stopped.

use std::collections::{BTreeMap, VecDeque};

use tokio::sync::{mpsc, oneshot, watch};

use super::log::Log;
use super::record::{Step, Task};
use crate::base::error::Result;
use crate::base::permissions::Policy;
use crate::base::text::one_line;
use crate::client::{self, Asks, Input, Keyboard, Line, Print, Report};

pub enum Event {
    /// With the ids of those that are running.
    Steps(Vec<Step>, Vec<String>),
    Note(String),
    /// What one part is doing now; nothing once it has ended.
    Status {
        part: String,
        text: Option<String>,
    },
    Question {
        text: String,
        /// The JSON of the tool call.
        call: String,
        allow: oneshot::Sender<bool>,
    },
}

#[derive(Clone)]
pub struct Progress {
    events: mpsc::UnboundedSender<Event>,
    stop: watch::Receiver<bool>,
    part: String,
    log: Option<Log>,
    pub asks: Asks,
}

impl Progress {
    pub fn open(asks: Asks) -> (Self, mpsc::UnboundedReceiver<Event>, watch::Sender<bool>) {
        let ((events, received), (stopper, stop)) =
            (mpsc::unbounded_channel(), watch::channel(false));
        (Self { events, stop, part: String::new(), log: None, asks }, received, stopper)
    }

    pub fn for_part(&self, part: &str) -> Self {
        Self { part: format!("{part}: "), ..self.clone() }
    }

    pub fn logged_to(self, log: Log) -> Self {
        Self { log: Some(log), ..self }
    }

    /// One that is stopped only through the returned sender.
    pub fn detached(&self) -> (Self, watch::Sender<bool>) {
        let (stopper, stop) = watch::channel(false);
        (Self { stop, ..self.clone() }, stopper)
    }

    pub fn send(&self, event: Event) {
        match (&self.log, &event) {
            (Some(log), Event::Note(text)) => log.add(text),
            (Some(log), Event::Status { part, text: Some(text) }) => {
                log.set_doing(&format!("{part}{text}"))
            }
            (Some(log), Event::Question { text, .. }) => {
                let question = text.lines().next().unwrap_or_default();
                log.set_doing(&format!(
                    "waiting for your answer where it runs: {}",
                    crate::base::secrets::hide(question)
                ))
            }
            _ => {}
        }
        self.events.send(event).ok();
    }

    pub fn note(&self, text: &str) {
        // A racer's part has its agent's name.
        let part = if text.starts_with(&self.part.replace(':', "")) { "" } else { &self.part };
        self.send(Event::Note(format!(
            "{part}{}",
            one_line(&crate::base::secrets::hide(text), 400)
        )));
    }

    pub fn status(&self, text: &str) {
        self.send(Event::Status {
            part: self.part.clone(),
            text: Some(one_line(&crate::base::secrets::hide(text), 100)),
        });
    }

    pub fn finish(&self) {
        self.send(Event::Status { part: self.part.clone(), text: None });
    }

    pub async fn stopped(&self) {
        self.stop.clone().wait_for(|stop| *stop).await.ok();
    }

    pub fn go_on(&self) -> Result<()> {
        if *self.stop.borrow() { Err(client::cancelled()) } else { Ok(()) }
    }
}

/// Runs the task with its progress on stderr, and its questions on the terminal if there is one.
/// `begun` is called once the task shows as running.
pub async fn on_terminal(
    home: &crate::base::home::Home,
    task: &mut Task,
    is_detached: bool,
    begun: impl Fn(),
) -> Result<()> {
    let keyboard = Keyboard::find(false);
    let (progress, mut events, stopper) = Progress::open(match keyboard {
        _ if task.options.policy == Policy::DenyAll => Asks::Nobody,
        Some(_) => Asks::Person(format!("task {}", task.id)),
        None if is_detached => Asks::Approvals(format!("task {}", task.id)),
        None => Asks::Nobody,
    });
    let work = async |mut line: Line| {
        let show = async {
            let (mut parts, mut number) = (BTreeMap::new(), 0);
            let mut questions = VecDeque::<(u64, String, oneshot::Sender<bool>)>::new();
            loop {
                let asked = questions.front().map(|(number, ..)| *number);
                let mut prints = Vec::new();
                tokio::select! {
                    event = events.recv() => match event {
                        None => return,
                        Some(Event::Note(text)) => {
                            begun();
                            prints.push(Print::Note(text));
                        }
                        Some(Event::Status { part, text }) => drop(parts.insert(part, text)),
                        Some(Event::Question { text, allow, .. }) => {
                            number += 1;
                            questions.push_back((number, text, allow));
                        }
                        Some(Event::Steps(..)) => {}
                    },
                    Some(input) = line.inputs.recv() => match input {
                        Input::Stop(_) => drop(stopper.send(true)),
                        Input::Grant(_) => {}
                        Input::Answer { question, allowed } => {
                            let answered = questions.pop_front_if(|own| own.0 == question);
                            answered.map(|(.., allow)| allow.send(allowed));
                        }
                    },
                }
                questions.retain(|(.., allow)| !allow.is_closed());
                let doing: Vec<_> = parts
                    .iter()
                    .filter_map(|(part, text)| Some(format!("{part}{}", text.as_ref()?)))
                    .collect();
                match questions.front() {
                    Some((number, text, _)) if asked != Some(*number) || !prints.is_empty() => {
                        prints.push(Print::Question {
                            number: *number,
                            text: text.clone(),
                            call: String::new(),
                            about: None,
                        })
                    }
                    Some(_) => {}
                    None => prints.push(Print::Status(doing.join(" | "))),
                }
                line.prints.send(prints).await.ok();
            }
        };
        tokio::join!(super::run(home, task, progress), show).0.map(|()| Report::default())
    };
    client::attend(None, keyboard, crate::features::herdr::Reporter::in_this_pane(), None, work)
        .await?
        .error
        .map_or(Ok(()), Err)
}
