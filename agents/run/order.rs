//! What a prompt asks of the task runner: a new task, or a step with the thread's last one.

use std::path::Path;

use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::permissions::Policy;
use crate::catalog::{Level, Registry};
use crate::features::task::{Options, Task};
use crate::router::extension::Thread;
use crate::store::TaskFilter;

pub enum Order {
    New(Box<Task>),
    Show,
    Apply,
    Undo,
    Resume,
    Reply(String),
}

impl Order {
    /// Changes nothing.
    pub fn parse(home: &Home, text: &str, folder: &Path, thread: &Thread) -> Result<Self> {
        let word = |text: &str| {
            let (word, rest) =
                text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
            (word.to_lowercase(), rest.trim().to_owned())
        };
        let (command, rest) = word(text);
        if command.is_empty() {
            return Err(Error::usage("the task is empty", "write it after /run"));
        } else if command != "/task" {
            return new_task(home, text.trim(), folder, thread).map(|task| Self::New(task.into()));
        }
        let (step, rest) = word(&rest);
        match (&*step, rest.is_empty()) {
            ("" | "show" | "diff", true) => Ok(Self::Show),
            ("apply", true) => Ok(Self::Apply),
            ("undo", true) => Ok(Self::Undo),
            ("resume", true) => Ok(Self::Resume),
            ("reply", false) => Ok(Self::Reply(rest)),
            _ => Err(Error::usage(
                "/task takes diff, undo, apply, resume, or reply and your words",
                "start a new task with /run",
            )),
        }
    }

    /// What the user is asked, where the mode or the flag calls for that.
    pub fn question(&self, thread: &Thread, is_scripted: bool) -> Result<Option<&'static str>> {
        let (question, runs_commands) = match self {
            Self::Show => return Ok(None),
            Self::Apply => ("Bring the task's changes into your files", false),
            Self::Undo => ("Take the task's changes back", false),
            _ => ("Run a task, which changes files and runs the project's checks", true),
        };
        if runs_commands && thread.mode == Some(Level::Plan) {
            let message = "a task changes files, and this conversation only plans";
            return Err(Error::new(Kind::PermissionDenied, message, "choose another mode first"));
        }
        let mode_asks = runs_commands && thread.mode.is_some_and(|mode| mode < Level::Auto);
        Ok((mode_asks || (is_scripted && !thread.is_editor)).then_some(question))
    }
}

/// `@NAME` at its start outranks the picker.
fn new_task(home: &Home, text: &str, folder: &Path, thread: &Thread) -> Result<Task> {
    let mention = text.strip_prefix('@').and_then(|text| text.split_once(char::is_whitespace));
    let is_agent = |name: &str| {
        crate::base::config::Config::load(home)
            .is_ok_and(|config| Registry::load(home, &config).knows(name))
    };
    let (agent, model, text) = match mention.filter(|(name, _)| is_agent(name)) {
        Some((name, rest)) => (Some(name.to_owned()), None, rest.trim_start()),
        None => (thread.agent.clone(), thread.model.clone(), text),
    };
    let options = Options {
        targets: Vec::from_iter(agent),
        model,
        policy: policy_of(thread),
        no_memory: thread.no_memory,
        ..Options::default()
    };
    Ok(Task { thread: Some(thread.id.clone()), ..Task::new(home, text.into(), folder, options)? })
}

pub fn policy_of(thread: &Thread) -> Policy {
    if thread.mode == Some(Level::Full) { Policy::All } else { Policy::Reads }
}

pub fn last_task(home: &Home, thread: &Thread) -> Result<Task> {
    Task::list(home, TaskFilter::Thread(&thread.id), 1)?.pop().ok_or_else(|| {
        Error::new(Kind::NotFound, "this conversation has had no task", "start one with /run")
    })
}
