//! `session/update`, which nearly all traffic is.

use std::ops::Range;

use super::message::{Body, Malformed, Message};
use super::method;
use crate::base::json::{Object, Raw, string};

/// More than this around a text is not remembered.
const ENVELOPE_LIMIT: usize = 2 << 10;

/// What the relay needs of an update.
#[derive(Debug)]
pub struct Update<'a> {
    pub line: &'a str,
    pub session: Raw<'a>,
    pub kind: &'a str,
    pub message: Option<Raw<'a>>,
    /// The text of a chunk.
    pub text: Option<Raw<'a>>,
    /// Chunks of one reader that have the same number differ only in their text.
    pub envelope: Option<u64>,
}

impl<'a> Update<'a> {
    /// For a line that is known to be an update.
    pub fn of_line(line: &'a str) -> Option<Self> {
        Self::from_params(line, &Raw::trusted(line).get("params")?.fields())
    }

    /// For the params of a `session/update` in `line`.
    pub fn from_params(line: &'a str, params: &Object<'a>) -> Option<Self> {
        let body = params.get("update")?.fields();
        Some(Self {
            line,
            session: params.get("sessionId")?,
            kind: body.get("sessionUpdate")?.escaped()?,
            message: body.get("messageId"),
            text: body.get("content").and_then(|content| content.get("text")),
            envelope: None,
        })
    }

    /// The whole `update` object. This reads the line again, so chunks do without it.
    pub fn body(&self) -> Raw<'a> {
        let params = Raw::trusted(self.line).get("params");
        params.and_then(|params| params.get("update")).unwrap_or(Raw::trusted("{}"))
    }
}

pub enum Incoming<'a> {
    Update(Update<'a>),
    /// Any other message, or an update that lacks its session or its kind.
    Other(Message<'a>),
}

/// Reads a stream of messages. The chunks of an answer differ only in their text, so of a line that
/// is otherwise the same as the last chunk, only the text has to be checked.
#[derive(Default)]
pub struct UpdateReader {
    last: Option<Envelope>,
}

/// A chunk's line with an empty text, and where its parts are.
struct Envelope {
    number: u64,
    line: String,
    /// Between the quotes of the text.
    gap: usize,
    session: Range<usize>,
    kind: Range<usize>,
    message: Option<Range<usize>>,
}

impl UpdateReader {
    pub fn read<'a>(&mut self, line: &'a str) -> Result<Incoming<'a>, Malformed<'a>> {
        if let Some(update) = self.last.as_ref().and_then(|last| last.open(line)) {
            return Ok(Incoming::Update(update));
        }
        let message = Message::parse(line)?;
        if let (Body::Call { method, params }, None) = (&message.body, message.id)
            && method == method::UPDATE
            && let Some(update) = Update::from_params(line, params)
        {
            let number = self.last.as_ref().map_or(0, |last| last.number + 1);
            self.last = Envelope::of(&update, number).or(self.last.take());
            return Ok(Incoming::Update(update));
        }
        Ok(Incoming::Other(message))
    }
}

impl Envelope {
    fn of(update: &Update<'_>, number: u64) -> Option<Self> {
        let (line, text) = (update.line, update.text?.escaped()?);
        let offset = |part: &str| part.as_ptr().addr() - line.as_ptr().addr();
        let gap = offset(text);
        let place = |part: &str| {
            let start = offset(part) - if offset(part) > gap { text.len() } else { 0 };
            start..start + part.len()
        };
        (line.len() - text.len() <= ENVELOPE_LIMIT).then(|| Self {
            number,
            line: [&line[..gap], &line[gap + text.len()..]].concat(),
            gap,
            session: place(update.session.json()),
            kind: place(update.kind),
            message: update.message.map(|id| place(id.json())),
        })
    }

    fn open<'a>(&self, line: &'a str) -> Option<Update<'a>> {
        let (ahead, behind) = self.line.split_at(self.gap);
        let rest = line.strip_prefix(ahead)?;
        let length = rest.strip_suffix(behind)?.len();
        (string::checked_length(rest.as_bytes())? == length).then_some(())?;
        let part = |place: &Range<usize>| {
            &line[place.start + if place.start > self.gap { length } else { 0 }..][..place.len()]
        };
        Some(Update {
            line,
            session: Raw::trusted(part(&self.session)),
            kind: part(&self.kind),
            message: self.message.as_ref().map(|id| Raw::trusted(part(id))),
            text: Some(Raw::trusted(&line[self.gap - 1..=self.gap + length])),
            envelope: Some(self.number),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<Update<'_>> {
        match UpdateReader::default().read(line) {
            Ok(Incoming::Update(update)) => Some(update),
            _ => None,
        }
    }

    fn line(params: &str) -> String {
        format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{params}}}"#)
    }

    fn chunk(content: &str) -> String {
        line(&format!(
            r#"{{"sessionId":"s","update":{{"sessionUpdate":"k","content":{content}}}}}"#
        ))
    }

    #[test]
    fn an_array_does_not_stand_for_an_object() {
        for line in [
            r#"["2.0","session/update",["s",["k",null]],null]"#.into(),
            r#"[null,"2.0","session/update",{"sessionId":"s","update":{"sessionUpdate":"k"}}]"#
                .into(),
            line(r#"["s",{"sessionUpdate":"k"}]"#),
            line(r#"{"sessionId":"s","update":["k",null]}"#),
        ] {
            assert!(read(&line).is_none(), "{line}");
        }
    }

    #[test]
    fn a_null_id_makes_a_request() {
        assert!(read(&chunk("{}").replacen('{', r#"{"id":null,"#, 1)).is_none());
    }

    #[test]
    fn a_null_session_or_text_is_none() {
        assert!(read(&chunk("{}").replace(r#""s""#, "null")).is_none());
        assert_eq!(read(&chunk(r#"{"text":null}"#)).unwrap().text, None);
    }

    #[test]
    fn the_key_of_the_text_may_have_escapes() {
        let line = chunk(r#"{"te\u0078t":"a"}"#);
        assert!(read(&line).unwrap().text.is_some_and(|text| text.is("a")));
    }
}
