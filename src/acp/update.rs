//! `session/update`, read in a single pass: nearly all traffic is of this one kind.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::base::json::{LONG, Object, Raw};

/// What the relay needs of an update.
#[derive(Debug)]
pub struct Update<'a> {
    pub line: &'a str,
    pub session: Raw<'a>,
    pub kind: &'a str,
    pub message: Option<Raw<'a>>,
    /// The text of a chunk.
    pub text: Option<Raw<'a>>,
}

/// A field that must not be there, even as `null`. Each struct starts with one, since serde would
/// otherwise also fill the struct from an array.
#[derive(Default)]
struct Absent;

impl<'de> Deserialize<'de> for Absent {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(D::Error::custom("not an update"))
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    /// Stops the pass early on requests and answers, which take the general path.
    #[serde(default, rename = "id")]
    _id: Absent,
    #[serde(borrow)]
    jsonrpc: Raw<'a>,
    method: Raw<'a>,
    params: Params<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    #[serde(default)]
    _first_item: Absent,
    #[serde(borrow)]
    session_id: Option<Raw<'a>>,
    update: Fields<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    #[serde(default)]
    _first_item: Absent,
    #[serde(borrow)]
    session_update: Raw<'a>,
    message_id: Option<Raw<'a>>,
    #[serde(default)]
    content: Content<'a>,
}

impl<'a> Update<'a> {
    /// `None` for any other message, and for an update of so odd a shape that only the
    /// general path can carry it.
    pub fn parse(line: &'a str) -> Option<Self> {
        (line.len() >= LONG)
            .then(|| Self::parse_around_text(line))
            .flatten()
            .or_else(|| Self::parse_whole(line))
    }

    /// Parses the line without its text, which is checked by faster means.
    fn parse_around_text(line: &'a str) -> Option<Self> {
        const KEY: &[u8] = br#""text":""#;
        let start = memchr::memmem::find(&line.as_bytes()[..LONG], KEY)? + KEY.len();
        let length = crate::base::json::string::content_length(&line.as_bytes()[start..])?;
        let rest = [&line[..start], &line[start + length..]].concat();
        let update = Update::parse_whole(&rest)?;
        let place = |at: usize| if at > start { at + length } else { at };
        let offset = |part: &str| part.as_ptr().addr() - rest.as_ptr().addr();
        let original = |part: &str| &line[place(offset(part))..place(offset(part) + part.len())];
        // The key may have been found somewhere else, such as inside another string.
        let text = update.text.filter(|text| offset(text.json()) + 1 == start)?;
        Some(Self {
            line,
            session: Raw::trusted(original(update.session.json())),
            kind: original(update.kind),
            message: update.message.map(|id| Raw::trusted(original(id.json()))),
            text: Some(Raw::trusted(original(text.json()))),
        })
    }

    fn parse_whole(line: &'a str) -> Option<Self> {
        let Envelope { jsonrpc, method, params, .. } = serde_json::from_str(line).ok()?;
        (jsonrpc.is("2.0") && method.is("session/update")).then_some(Self {
            line,
            session: params.session_id?,
            kind: params.update.session_update.escaped()?,
            message: params.update.message_id,
            text: params.update.content.0,
        })
    }

    /// For a line that is known to be an update.
    pub fn of_line(line: &'a str) -> Option<Self> {
        Self::parse(line)
            .or_else(|| Self::from_params(line, &Raw::trusted(line).get("params")?.fields()))
    }

    /// The general path, for the params of a `session/update` in `line`.
    pub fn from_params(line: &'a str, params: &Object<'a>) -> Option<Self> {
        let body = params.get("update")?.fields();
        Some(Self {
            line,
            session: params.get("sessionId")?,
            kind: body.get("sessionUpdate")?.escaped()?,
            message: body.get("messageId"),
            text: body.get("content").and_then(|content| content.get("text")),
        })
    }

    /// The whole `update` object. This reads the line again, so chunks do without it.
    pub fn body(&self) -> Raw<'a> {
        let params = Raw::trusted(self.line).get("params");
        params.and_then(|params| params.get("update")).unwrap_or(Raw::trusted("{}"))
    }
}

/// `content` is one block on chunks, and a list or `null` elsewhere.
#[derive(Default)]
struct Content<'a>(Option<Raw<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(TextOfBlock).map(Content)
    }
}

struct TextOfBlock;

impl<'de> Visitor<'de> for TextOfBlock {
    type Value = Option<Raw<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("content")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| None)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut block: A) -> Result<Self::Value, A::Error> {
        let mut text = None;
        while let Some((key, value)) = block.next_entry::<Raw<'de>, Option<Raw<'de>>>()? {
            if key.is("text") {
                text = value;
            }
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert!(Update::parse(&line).is_none(), "{line}");
        }
    }

    #[test]
    fn a_null_id_makes_a_request() {
        assert!(Update::parse(&chunk("{}").replacen('{', r#"{"id":null,"#, 1)).is_none());
    }

    #[test]
    fn a_null_session_or_text_is_none() {
        assert!(Update::parse(&chunk("{}").replace(r#""s""#, "null")).is_none());
        assert_eq!(Update::parse(&chunk(r#"{"text":null}"#)).unwrap().text, None);
    }

    #[test]
    fn the_key_of_the_text_may_have_escapes() {
        let line = chunk(r#"{"te\u0078t":"a"}"#);
        assert!(Update::parse(&line).unwrap().text.is_some_and(|text| text.is("a")));
    }
}
