//! Who did what: routes, permission decisions and pane actions. It holds no text of a prompt.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::files;
use crate::base::home::Home;
use crate::base::text::one_line;

/// The file before this one is kept too.
const ROTATE_AT: u64 = 2 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub time: String,
    /// `editor`, `headless` or `pane`, and the process.
    pub actor: String,
    pub action: String,
    pub target: String,
    pub outcome: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

impl Record {
    pub fn new(actor: &str, action: &str, target: &str, outcome: &str) -> Self {
        let [actor, action, target, outcome] = [actor, action, target, outcome]
            .map(|text| one_line(&crate::base::secrets::hide(text), 120));
        Self { actor, action, target, outcome, ..Self::default() }
    }
}

/// The audit file, kept open.
pub struct Log {
    path: PathBuf,
    file: Option<File>,
}

impl Log {
    pub fn new(home: &Home) -> Self {
        Self { path: home.audit_file(), file: None }
    }

    /// One write, so that the lines of several towers do not mix. A failure must not stop the work.
    pub fn add(&mut self, mut record: Record) {
        record.time = format!("{:.3}", jiff::Timestamp::now());
        record.actor = format!("{} {}", record.actor, std::process::id());
        let mut line = serde_json::to_vec(&record).unwrap_or_default();
        line.push(b'\n');
        // Another tower moves the file aside only once it is full.
        let is_current = |file: &File| {
            file.metadata().is_ok_and(|about| about.nlink() > 0 && about.len() <= ROTATE_AT)
        };
        let open = || files::open_rotating(&self.path, ROTATE_AT).ok();
        self.file = self.file.take().filter(is_current).or_else(open);
        if let Some(file) = &mut self.file {
            file.write_all(&line).ok();
        }
    }
}

pub fn record(home: &Home, record: Record) {
    Log::new(home).add(record);
}

/// The oldest first.
pub fn read(home: &Home) -> Vec<Record> {
    let texts = [files::rotated(&home.audit_file()), home.audit_file()]
        .map(|path| std::fs::read(path).unwrap_or_default());
    texts
        .iter()
        .flat_map(|text| text.split(|byte| *byte == b'\n'))
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}
