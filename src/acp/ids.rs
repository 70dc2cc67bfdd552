//! Ids from different namespaces, as different types. Each keeps its JSON, ready to be spliced in.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Raw;

/// The tower's id for a session, which its clients see. It never needs escaping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionId(Arc<str>);

impl SessionId {
    pub fn random() -> Self {
        Self(format!("\"{}\"", uuid::Uuid::new_v4()).into())
    }

    /// `None` for a text that no tower has made.
    pub fn parse(text: &str) -> Option<Self> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte));
        is_plain.then(|| Self(format!("\"{text}\"").into()))
    }

    /// That of a subagent's session.
    pub fn child(&self, opening: u32, number: u64) -> Self {
        Self(format!("\"{self}/{opening}.{number}\"").into())
    }

    pub fn parent(&self) -> Option<Self> {
        Self::parse(self.as_str().rsplit_once('/')?.0)
    }

    pub fn json(&self) -> &str {
        &self.0
    }

    pub fn as_str(&self) -> &str {
        &self.0[1..self.0.len() - 1]
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl std::hash::Hash for SessionId {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl Borrow<str> for SessionId {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

/// An agent's own id for a session, as the agent spelled it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSessionId(String);

impl AgentSessionId {
    pub fn of(id: Raw<'_>) -> Self {
        Self(id.json().into())
    }

    pub fn json(&self) -> &str {
        &self.0
    }

    pub fn text(&self) -> Cow<'_, str> {
        Raw::trusted(&self.0).text().unwrap_or_default()
    }
}

/// A peer's id for one of its requests: a number or a string, as the peer spelled it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(Box<str>);

impl RequestId {
    pub fn of(id: Raw<'_>) -> Self {
        Self(id.json().into())
    }

    pub fn null() -> Self {
        Self("null".into())
    }

    pub fn json(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
