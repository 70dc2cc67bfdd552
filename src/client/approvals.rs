//! Permission requests that wait for whoever answers first, from any process.
//!
//! Each is a file that its asker keeps locked. An answer renames it and the asker's own deadline
//! removes it, so the kernel decides which came first.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::acp::tool::Tool;
use crate::acp::{Raw, field};
use crate::base::audit;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::base::presence;
use crate::base::text::{one_line, time};

const PACE: Duration = Duration::from_millis(40);
const DETAIL_LIMIT: usize = 64 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub id: String,
    /// The work that it comes from, such as `task 1a2b3c4d`.
    pub origin: String,
    pub session: String,
    pub agent: String,
    pub cwd: PathBuf,
    pub title: String,
    pub kind: String,
    pub command: Option<String>,
    pub paths: Vec<String>,
    /// The change or the input, as far as the agent showed it.
    pub detail: String,
    pub asked: String,
    pub expires: String,
}

impl Question {
    /// `call` is the JSON of an ACP tool call.
    pub fn about(call: &str) -> Self {
        let (call, mut tool) = (Raw::trusted(call).fields(), Tool::default());
        tool.merge(&call);
        let change = |content: Raw<'_>| {
            let content = content.fields();
            let marked = |mark: &str, text: &str| -> String {
                text.lines().map(|line| format!("{mark}{line}\n")).collect()
            };
            let new = marked("+", &content.text(field::NEW_TEXT)?);
            Some(marked("-", &content.text(field::OLD_TEXT).unwrap_or_default()) + &new)
        };
        let changes: String = call.items("content").into_iter().filter_map(change).collect();
        let input =
            call.get(field::RAW_INPUT).filter(|_| changes.is_empty() && tool.command.is_none());
        let detail = crate::base::clip::clip(input.map_or(&changes, Raw::json), DETAIL_LIMIT);
        let Tool { title, kind, paths, command, .. } = tool;
        Self { title, kind, command, paths: paths.into_iter().collect(), detail, ..Self::default() }
    }
}

/// The question is withdrawn when this is dropped.
pub struct Waiting {
    pub id: String,
    path: PathBuf,
    deadline: Instant,
    _lock: File,
}

pub fn post(home: &Home, mut question: Question, patience: Duration) -> Result<Waiting> {
    let now = jiff::Timestamp::now().as_millisecond();
    question.id = uuid::Uuid::new_v4().simple().to_string()[..8].into();
    (question.asked, question.expires) = (time(now), time(now + patience.as_millis() as i64));
    let path = home.questions().join(format!("{}.json", question.id));
    let lock = presence::publish(&path, |file| file.write_all(&serde_json::to_vec(&question)?))?;
    Ok(Waiting { id: question.id, path, deadline: Instant::now() + patience, _lock: lock })
}

impl Waiting {
    /// Whether it was allowed; `None` when nobody answered in time. It is safe to cancel.
    pub async fn decision(&self) -> Option<bool> {
        while self.path.exists() {
            if Instant::now() >= self.deadline && std::fs::remove_file(&self.path).is_ok() {
                return None;
            }
            tokio::time::sleep(PACE).await;
        }
        Some(self.path.with_extension("allowed").exists())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        for extension in ["json", "allowed", "denied"] {
            std::fs::remove_file(self.path.with_extension(extension)).ok();
        }
    }
}

/// The oldest first. Those of killed askers are removed.
pub fn list(home: &Home) -> Vec<Question> {
    let paths =
        home.questions().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let read = |path: PathBuf| {
        let extension = path.extension()?;
        if !files::is_locked(&path) {
            std::fs::remove_file(&path).ok();
        }
        serde_json::from_slice(&std::fs::read(&path).ok().filter(|_| extension == "json")?).ok()
    };
    let mut questions: Vec<Question> = paths.filter_map(read).collect();
    questions.sort_by(|a, b| (&a.asked, &a.id).cmp(&(&b.asked, &b.id)));
    questions
}

/// `actor` is for the audit log.
pub fn answer(home: &Home, id: &str, allow: bool, actor: &str) -> Result<Question> {
    let gone = || {
        let message = format!(
            "no question `{}` waits: it was answered, or its time ran out",
            one_line(id, 40)
        );
        Error::new(Kind::NotFound, message, "`tower approve` lists those that wait")
    };
    let question = list(home)
        .into_iter()
        .find(|own| own.id.eq_ignore_ascii_case(id.trim()))
        .ok_or_else(gone)?;
    let (path, outcome) = (
        home.questions().join(format!("{}.json", question.id)),
        if allow { "allowed" } else { "denied" },
    );
    std::fs::rename(&path, path.with_extension(outcome)).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => gone(),
        _ => Error::file("write", &path, cause),
    })?;
    let record = audit::Record::new(
        actor,
        "approve",
        &format!("{}: {}", question.agent, question.kind),
        outcome,
    );
    audit::record(home, &audit::Record { session: Some(question.session.clone()), ..record });
    Ok(question)
}
