//! One way in which an agent shows a failure, as its manifest states it.

use serde::Deserialize;

use super::pattern::Pattern;
use crate::base::error::Kind;

/// Every part that is given must match.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    pub(super) kind: Meaning,
    /// The code of a JSON-RPC error.
    pub(super) code: Option<i64>,
    /// Searched for in the JSON of an error, and in the words of any failure of no known kind.
    pub(super) error: Option<Pattern>,
    /// Matched against the whole last message of a turn that ended as usual.
    pub(super) answer: Option<Pattern>,
    /// Matched against one whole chunk with no message id: any for a retry, else the turn's last.
    pub(super) chunk: Option<Pattern>,
    /// Searched for in the JSON of a message that is no part of the answer, and of the turn's result.
    pub(super) signal: Option<Pattern>,
    /// Searched for in each line of stderr.
    pub(super) stderr: Option<Pattern>,
    #[serde(default)]
    pub(super) without_message_id: bool,
    /// The result says that the model has produced nothing.
    #[serde(default)]
    pub(super) without_tokens: bool,
}

impl Sign {
    /// It is for an adapter that sends its failures as if the model had said them.
    pub fn is_in_answers(&self) -> bool {
        self.answer.is_some() || self.chunk.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    /// The agent tries again by itself.
    Retry,
    /// It is the adapter's remark, and no failure.
    Remark,
    ContextFull,
    SessionLost,
    /// Any agent would fail on this prompt.
    BadPrompt,
    #[serde(untagged)]
    Failure(Kind),
}

impl Meaning {
    /// The `code` of an error that has this meaning.
    pub fn code(self) -> Option<&'static str> {
        match self {
            Self::ContextFull => Some("context_full"),
            Self::SessionLost => Some("session_lost"),
            Self::BadPrompt => Some("bad_prompt"),
            Self::Retry | Self::Remark | Self::Failure(_) => None,
        }
    }

    pub fn of(error: &crate::base::error::Error) -> Self {
        let coded = [Self::ContextFull, Self::SessionLost, Self::BadPrompt]
            .into_iter()
            .find(|meaning| meaning.code() == error.code.as_deref());
        coded.unwrap_or(Self::Failure(error.kind))
    }
}

impl Sign {
    pub fn check(&self) -> Result<(), String> {
        let others = [&self.answer, &self.chunk, &self.signal, &self.stderr].into_iter().flatten();
        if others.clone().count() + usize::from(self.code.is_some() || self.error.is_some()) != 1 {
            return Err(
                "a sign needs one of: `answer`; `chunk`; `signal`; `stderr`; `code` or `error`"
                    .into(),
            );
        }
        others.chain(&self.error).try_for_each(Pattern::check)
    }
}
