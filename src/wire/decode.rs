//! Decoding JSON that the relay passes on, but that `serde_json` may refuse.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::framing::Frame;
use super::json::Raw;
use super::message::{Body, Message};

/// A message that a `Value` cannot hold, such as a deeply nested one, and that somebody waits on.
pub struct Unreadable {
    pub id: Value,
    pub is_answer: bool,
    pub cause: String,
}

/// `None` for what cannot be read and has no id to answer under.
pub fn decode(frame: Frame<'_>) -> Option<Result<Value, Unreadable>> {
    let (line, cause) = match frame {
        Frame::Line(line) => match parse(line) {
            Ok(message) => return Some(Ok(message)),
            Err(cause) => (line, cause.to_string()),
        },
        Frame::Oversized(outline) => (outline, "it is larger than 64 MiB".into()),
    };
    let line = String::from_utf8_lossy(line);
    let message = Message::parse(&line).ok()?;
    let is_answer = matches!(message.body, Body::Answer(_));
    Some(Err(Unreadable { id: message.id.and_then(Raw::parse)?, is_answer, cause }))
}

/// Only what the parser refuses is mended, so that good text is read once.
pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&mended(json)))
}

/// Replaces halves of surrogate pairs, which JavaScript leaves when it cuts a string.
fn mended(line: &[u8]) -> Cow<'_, [u8]> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)")
            .expect("it is valid")
    });
    if [br"\ud", br"\uD"].iter().all(|start| memchr::memmem::find(line, *start).is_none()) {
        return line.into();
    }
    ESCAPE.replace_all(line, |found: &Captures<'_>| {
        found.get(1).map_or(&found[0], |_| br"\ufffd").to_vec()
    })
}
