//! The JSON-RPC envelope.

use std::borrow::Cow;

use crate::base::json::{Object, Raw};

pub mod code {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    pub const CANCELLED: i64 = -32800;
    pub const SIGN_IN: i64 = -32000;
    pub const NOT_FOUND: i64 = -32002;
    pub const QUOTA: i64 = -32003;
}

#[derive(Debug)]
pub struct Message<'a> {
    pub line: &'a str,
    /// Absent on a notification.
    pub id: Option<Raw<'a>>,
    pub body: Body<'a>,
}

#[derive(Debug)]
pub enum Body<'a> {
    Call { method: Cow<'a, str>, params: Object<'a> },
    Answer(Result<Raw<'a>, Raw<'a>>),
}

#[derive(Debug)]
pub struct Malformed<'a> {
    pub code: i64,
    pub cause: String,
    /// Set when the sender waits for an answer under this id.
    pub id: Option<Raw<'a>>,
}

impl<'a> Message<'a> {
    pub fn parse(line: &'a str) -> Result<Self, Malformed<'a>> {
        let fields = Object::parse(line).ok_or_else(|| {
            // The position only: the line may hold secrets.
            let (code, cause) = match serde_json::from_str::<Raw<'_>>(line) {
                Ok(_) => (code::INVALID_REQUEST, "a message must be one JSON object".into()),
                Err(at) => (code::PARSE_ERROR, format!("invalid JSON at column {}", at.column())),
            };
            Malformed { code, cause, id: None }
        })?;
        let id = fields.field("id");
        let usable = |id: &Raw<'_>| !id.json().starts_with(['{', '[', 't', 'f']);
        let invalid = |cause: &str| Malformed {
            code: code::INVALID_REQUEST,
            cause: cause.into(),
            id: id.filter(usable),
        };
        if fields.text("jsonrpc").as_deref() != Some("2.0") {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        if id.is_some_and(|id| !usable(&id)) {
            return Err(invalid("`id` must be a string or a number"));
        }
        let body = match (fields.get("method"), fields.get("error"), fields.field("result")) {
            (Some(method), ..) => Body::Call {
                method: method.text().ok_or_else(|| invalid("`method` must be a string"))?,
                params: fields.get("params").map(Raw::fields).unwrap_or_default(),
            },
            (None, Some(error), _) => Body::Answer(Err(error)),
            (None, None, Some(result)) => Body::Answer(Ok(result)),
            (None, None, None) => {
                return Err(invalid("a message needs `method`, `result` or `error`"));
            }
        };
        Ok(Self { line, id, body })
    }

    /// The id as one of the tower's own, which are counters.
    pub fn number(&self) -> Option<u64> {
        self.id?.json().parse().ok()
    }
}
