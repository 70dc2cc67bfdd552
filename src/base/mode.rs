//! The tower's modes: how much an agent may do unasked.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// From least to most. Each mode of an agent has one of these levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Level {
    Plan,
    Ask,
    Edit,
    Auto,
    Full,
}

impl Level {
    pub const ALL: [Self; 5] = [Self::Plan, Self::Ask, Self::Edit, Self::Auto, Self::Full];

    pub fn id(self) -> &'static str {
        ["plan", "ask", "edit", "auto", "full"][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["Plan", "Ask", "Edit", "Auto", "Full access"][self as usize]
    }

    pub fn of_id(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.id() == id)
    }
}

impl FromStr for Level {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        Self::of_id(&word.trim().to_lowercase()).ok_or("a mode is plan, ask, edit, auto or full")
    }
}

impl TryFrom<String> for Level {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        word.parse()
    }
}

/// What an agent at this level does.
impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plan => "only plans",
            Self::Ask => "asks before it acts",
            Self::Edit => "asks before it runs commands",
            Self::Auto => "keeps to the workspace",
            Self::Full => "may do anything",
        })
    }
}
