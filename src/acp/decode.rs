//! Decoding JSON that the relay passes on, but that `serde_json` may refuse.

use serde_json::Value;

use super::framing::Frame;
use super::message::{Body, Message};
use crate::base::json::{Raw, parse};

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
