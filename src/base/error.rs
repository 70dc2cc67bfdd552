//! The one error type: what went wrong, what to do next, and the exit code that follows.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The `error.kind` of `--json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Failed,
    Crashed,
    StartFailed,
    EmptyTurn,
    Overloaded,
    Store,
    Usage,
    Config,
    Timeout,
    Stalled,
    NotFound,
    PermissionDenied,
    SignIn,
    RateLimit,
    Quota,
    Refused,
    CutShort,
    NotVerified,
    NotDelivered,
    Unconfirmed,
    Conflict,
    Cancelled,
    ClosedPipe,
}

impl Kind {
    pub fn is_limit(self) -> bool {
        matches!(self, Self::Quota | Self::RateLimit | Self::Overloaded)
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Failed
            | Self::Crashed
            | Self::StartFailed
            | Self::EmptyTurn
            | Self::Overloaded
            | Self::Store => 1,
            Self::Usage | Self::Config => 2,
            Self::Timeout | Self::Stalled => 3,
            Self::NotFound => 4,
            Self::PermissionDenied => 5,
            Self::SignIn => 6,
            Self::RateLimit | Self::Quota => 7,
            Self::Refused | Self::CutShort => 8,
            Self::NotVerified => 9,
            Self::NotDelivered | Self::Unconfirmed => 10,
            Self::Conflict => 11,
            Self::Cancelled => 130,
            Self::ClosedPipe => 141,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// The next step for the user.
    pub hint: String,
    /// When the agent's limit ends, in Unix seconds, if it said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<i64>,
    /// A closer cause for programs to act on, such as Herdr's own code or a rule of handoffs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// For a change to a pane.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub may_have_taken_effect: Option<bool>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: hint.into(),
            resets_at: None,
            code: None,
            may_have_taken_effect: None,
        }
    }

    pub(crate) fn with_code(self, code: &str) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message, hint)
    }

    /// For a thread. The message may start with an agent's name, so it keeps its case.
    pub fn in_sentences(&self) -> String {
        let mut hint = self.hint.chars();
        let hint: String =
            hint.next().into_iter().flat_map(char::to_uppercase).chain(hint).collect();
        let sentences = [&self.message, &hint].map(|part| part.trim_end_matches('.'));
        sentences
            .iter()
            .filter(|part| !part.is_empty())
            .map(|part| format!("{part}."))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// A file of the tower's own could not be used.
    pub fn file(action: &str, path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(
            Kind::Failed,
            format!("cannot {action} {}: {cause}", path.display()),
            "check its permissions and the free space, or set TOWER_HOME to another folder",
        )
    }

    pub(crate) fn users_file(action: &str, path: &Path, cause: impl fmt::Display) -> Self {
        let hint = "check its permissions and the free space, then try again".into();
        Self { hint, ..Self::file(action, path, cause) }
    }

    /// As it is printed, after a word such as `error`.
    pub(crate) fn explain(&self, label: &str) -> String {
        crate::base::text::sanitize(&format!("{label}: {}\nhint: {}", self.message, self.hint))
    }

    pub fn output(cause: &std::io::Error) -> Self {
        let kind = if cause.kind() == std::io::ErrorKind::BrokenPipe {
            Kind::ClosedPipe
        } else {
            Kind::Failed
        };
        Self::new(kind, format!("cannot write the output: {cause}"), "check where stdout leads")
    }

    /// The operating system refused something that no input explains.
    pub fn system(action: &str, cause: impl fmt::Display) -> Self {
        Self::new(
            Kind::Failed,
            format!("cannot {action}: {cause}"),
            "check the limits on processes and open files (`ulimit -a`), then try again",
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.hint)
    }
}

impl std::error::Error for Error {}
