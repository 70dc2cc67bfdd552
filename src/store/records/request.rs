//! What a sender asks for. The names are those of Bridge's API.

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::text::one_line;

/// For a whole request, and for an outcome.
pub(crate) const TEXT_LIMIT: usize = 256 << 10;
const SUBJECT_LIMIT: usize = 500;
const NAME_LIMIT: usize = 64;

/// The part of a handoff that never changes. A field that is empty takes its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Any name, in any case.
    pub sender: String,
    /// Any other name.
    pub recipient: String,
    /// One line.
    pub subject: String,
    /// What is to be done.
    pub requested_action: String,
    /// What the recipient needs to know.
    pub minimal_context: String,
    /// What it must keep to.
    pub constraints: String,
    /// Any word; by default `task`.
    pub issue_type: String,
    /// `request`, `incident`, `question` or `result`.
    pub handoff_kind: String,
    /// `medium`, `low`, `high` or `urgent`.
    pub priority: String,
    /// `low`, `medium` or `high`.
    pub risk_level: String,
    /// The patrol reads it if it is a date or a time.
    pub due_at: Option<String>,
    /// The tower does not start it by itself.
    pub approval_needed: bool,
    /// Whose approval, and for what.
    pub approval_context: Option<String>,
    /// How the outcome should be given.
    pub response_format: Option<String>,
    /// The files that it is about.
    pub related_paths: Vec<String>,
    /// The sender's own id for the wider work.
    pub correlation_id: Option<String>,
    /// The sender's own id for what led to it.
    pub causation_id: Option<String>,
}

pub(crate) fn name(text: &str) -> Result<String> {
    let name = text.trim().to_lowercase();
    if name.is_empty()
        || name == "*"
        || name.chars().count() > NAME_LIMIT
        || name.contains(char::is_control)
    {
        let message = format!("`{}` cannot be a party's name", one_line(text, 80));
        return Err(Error::usage(message, format!("use 1 to {NAME_LIMIT} printable characters")));
    }
    Ok(name)
}

pub(crate) fn too_long() -> Error {
    let message = format!("a handoff's request or outcome may have {} KiB", TEXT_LIMIT >> 10);
    Error::usage(message, "put the rest into a file, and name that")
}

/// The first word is the default.
fn choose(field: &str, given: &mut String, words: &[&str]) -> Result<()> {
    *given = Some(given.trim().to_lowercase())
        .filter(|word| !word.is_empty())
        .unwrap_or(words[0].into());
    let mistake = || {
        Error::usage(
            format!("`{}` is no {field}", one_line(given, 40)),
            format!("use {}", words.join(", ")),
        )
    };
    words.contains(&&**given).then_some(()).ok_or_else(mistake)
}

impl Request {
    /// With defaults for the rest.
    pub fn new(sender: &str, recipient: &str, subject: &str, action: &str) -> Self {
        let [sender, recipient, subject, requested_action] =
            [sender, recipient, subject, action].map(String::from);
        Self { sender, recipient, subject, requested_action, ..Self::default() }
    }

    pub(crate) fn checked(mut self) -> Result<Self> {
        if self.sender.trim().is_empty() {
            return Err(Error::usage("the handoff has no `sender`", "say whom it is from"));
        }
        (self.sender, self.recipient) = (name(&self.sender)?, name(&self.recipient)?);
        self.subject = crate::base::secrets::hide(self.subject.trim()).replace("\r\n", "\n");
        for text in [&mut self.requested_action, &mut self.minimal_context, &mut self.constraints] {
            *text = text.trim().replace("\r\n", "\n");
            // With the key hidden, the recipient would do something else than was asked.
            if crate::base::secrets::hide(text) != *text {
                return Err(Error::usage(
                    "the handoff's text holds a key, and the tower stores none",
                    "write the name of its variable in the key's place",
                ));
            }
        }
        if self.sender == self.recipient {
            return Err(Error::usage(
                "the sender and the recipient are the same",
                "name another recipient",
            ));
        } else if self.subject.is_empty() || self.requested_action.is_empty() {
            return Err(Error::usage("a handoff needs a subject and an action", "give both"));
        } else if self.subject.chars().nth(SUBJECT_LIMIT).is_some() {
            return Err(Error::usage(
                format!("a subject may have {SUBJECT_LIMIT} characters"),
                "put the rest into the action",
            ));
        } else if serde_json::to_string(&self).is_ok_and(|json| json.len() > TEXT_LIMIT) {
            return Err(too_long());
        }
        if self.issue_type.trim().is_empty() {
            self.issue_type = "task".into();
        }
        choose(
            "handoff_kind",
            &mut self.handoff_kind,
            &["request", "incident", "question", "result"],
        )?;
        choose("priority", &mut self.priority, &["medium", "low", "high", "urgent"])?;
        choose("risk_level", &mut self.risk_level, &["low", "medium", "high"])?;
        Ok(self)
    }

    /// A date is due at its end, and a time without a zone is the user's.
    pub(crate) fn due(&self) -> Option<jiff::Timestamp> {
        let text = self.due_at.as_deref()?.trim();
        let local = || {
            let time: jiff::civil::DateTime = text.parse().ok()?;
            let time = if text.contains(':') { time } else { time.end_of_day() };
            jiff::tz::TimeZone::system().to_timestamp(time).ok()
        };
        text.parse().ok().or_else(local)
    }

    /// What the recipient's agent is sent. The action comes last, as a user's request would.
    pub(crate) fn prompt(&self, id: &str) -> String {
        let paths = self.related_paths.join("\n");
        let optional = |text: &Option<String>| text.clone().unwrap_or_default();
        let parts = [
            ("Subject", self.subject.clone()),
            ("Context", self.minimal_context.clone()),
            ("Constraints", self.constraints.clone()),
            ("Related paths", paths),
            ("Due", optional(&self.due_at)),
            ("Form of the answer", optional(&self.response_format)),
            ("What to do", self.requested_action.clone()),
        ];
        let parts = parts
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(title, text)| format!("\n\n## {title}\n{text}"));
        format!(
            "This work is handed to you, as the handoff {id} from \"{}\". Your answer is recorded as its outcome.{}",
            self.sender,
            parts.collect::<String>()
        )
    }
}
