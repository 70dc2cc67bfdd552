//! What a task has done and is doing now, for other processes to read.

use std::io::Write;
use std::path::PathBuf;

use super::record::{State, Task};
use crate::base::files;
use crate::base::home::Home;

#[derive(serde::Serialize)]
pub struct Line {
    pub time: String,
    pub text: String,
}

#[derive(Clone)]
pub struct Log {
    file: PathBuf,
    doing: PathBuf,
}

impl Log {
    pub fn of(home: &Home, task: &Task) -> Self {
        let folder = task.folder_in(home);
        Self { file: folder.join("log"), doing: folder.join("doing") }
    }

    /// A task goes on when its log cannot be written.
    pub(super) fn add(&self, text: &str) {
        let line = format!("{:.0} {text}\n", jiff::Timestamp::now());
        files::open_private(&self.file).and_then(|mut file| file.write_all(line.as_bytes())).ok();
    }

    /// Each with its time. One that is still being written is left for the next call.
    pub fn lines(&self) -> Vec<Line> {
        let bytes = std::fs::read(&self.file).unwrap_or_default();
        let line = |line: &str| {
            let (time, text) = line.strip_suffix('\n')?.split_once(' ')?;
            Some(Line { time: time.into(), text: text.into() })
        };
        String::from_utf8_lossy(&bytes).split_inclusive('\n').filter_map(line).collect()
    }

    pub(super) fn set_doing(&self, text: &str) {
        files::write_private(&self.doing, text).ok();
    }

    pub(super) fn doing(&self, home: &Home, task: &Task) -> Option<String> {
        if task.state != State::Running {
            return None;
        }
        let origin = format!("task {}", task.id);
        match crate::client::approvals::list(home).into_iter().find(|own| own.origin == origin) {
            Some(own) => Some(format!(
                "waiting for `tower approve {}`: {}",
                own.id,
                crate::base::text::one_line(own.command.as_ref().unwrap_or(&own.title), 200)
            )),
            None => std::fs::read_to_string(&self.doing).ok(),
        }
    }
}
