//! The editor's connection: what it can take, and the messages that the tower writes to it.

use std::collections::HashMap;
use std::fmt::Display;

use serde_json::{Value, json};

use super::questions::Question;
use super::{Core, SessionKey};
use crate::acp::{Object, Outbox, Raw, Splice, capability, code, field, kind, method};
use crate::base::error::{Error, Kind};

/// With this much unsent, agents are not read, so that a slow editor slows them.
const CONGESTED: usize = 128 << 10;
/// An editor that keeps asking and never reads is not read either, once it is owed this much.
const BACKLOG_LIMIT: usize = 4 << 20;

#[derive(Default)]
pub struct Editor {
    pub out: Outbox,
    /// The params of the `initialize` that agents get. `None` until the editor has sent its own.
    pub handshake: Option<String>,
    capabilities: Value,
    pub questions: HashMap<u64, Question>,
    /// Bytes that the editor's own messages have added since it last caught up.
    pub backlog: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    /// Worth knowing, but no part of the conversation.
    Aside,
    Info,
    Warning,
}

impl Editor {
    pub fn initialize(&mut self, params: &Object<'_>) {
        let offered = params.get(field::CLIENT_CAPABILITIES).map(Raw::fields).unwrap_or_default();
        // Cursors hold ids in places that the tower does not translate.
        let session =
            offered.get("session").map(|session| session.fields().with(&[("cursors", None)]));
        let capabilities = offered.with(&[("session", session.as_deref())]);
        self.capabilities = serde_json::from_str(&capabilities).unwrap_or_default();
        self.handshake = Some(params.with(&[
            (field::PROTOCOL_VERSION, Some("1")),
            (field::CLIENT_INFO, Some(&identity().to_string())),
            (field::CLIENT_CAPABILITIES, Some(&capabilities)),
            // Version 2's names for the two above.
            ("info", None),
            ("capabilities", None),
        ]));
    }

    /// `pointer` is a JSON pointer into the client capabilities.
    pub fn offers(&self, pointer: &str) -> bool {
        self.capabilities.pointer(pointer).is_some_and(|offer| offer.is_object() || offer == true)
    }

    pub fn takes_update(&self, kind: &str) -> bool {
        self.offers(match kind {
            "notice" => capability::NOTICES,
            kind::COMPACTION_UPDATE | kind::COMPACTION_SUMMARY_CHUNK => capability::COMPACTION,
            kind::PLAN_UPDATE | kind::PLAN_REMOVED => capability::PLAN,
            kind::SUBAGENT_UPDATE | kind::SESSION_MESSAGE | kind::SESSION_MESSAGE_CHUNK => {
                capability::SUBAGENTS
            }
            kind::PROMPT_SUGGESTIONS_UPDATE => capability::PROMPT_SUGGESTIONS,
            _ => return true,
        })
    }

    /// Of a recorded tool call, what only another editor could take.
    pub fn leave_out_content(&self, splice: &mut Splice<'_>, tool: &Object<'_>) {
        let takes = |item: &Raw<'_>| match item.get("type").and_then(Raw::text).as_deref() {
            Some("session") => self.offers(capability::SUBAGENTS),
            Some("terminal") => self.offers(capability::TERMINAL),
            _ => true,
        };
        let items = tool.items("content");
        if !items.iter().all(takes) {
            splice.replace(
                tool.get("content"),
                crate::acp::array(items.into_iter().filter(takes).map(Raw::json)),
            );
        }
    }

    pub fn takes_request(&self, method: &str, params: &Object<'_>) -> bool {
        self.offers(match (method, params.text("mode").as_deref()) {
            (method::FS_READ_TEXT_FILE, _) => capability::READ_FILE,
            (method::FS_WRITE_TEXT_FILE, _) => capability::WRITE_FILE,
            (method::ELICITATION_CREATE, Some("form")) => capability::FORM_ELICITATION,
            (method::ELICITATION_CREATE, Some("url")) => capability::URL_ELICITATION,
            (method::ELICITATION_CREATE, _) => capability::ELICITATION,
            _ if method.starts_with("terminal/") => capability::TERMINAL,
            _ => return true,
        })
    }

    /// `session` is the id as JSON.
    pub fn update(&mut self, session: &str, update: impl Display) {
        self.out
            .notify(method::UPDATE, format_args!(r#"{{"sessionId":{session},"update":{update}}}"#));
    }

    pub fn fail(&mut self, id: &str, error: &Error) {
        self.out.error(id, error_json(error));
    }

    pub fn answer(&mut self, id: &str, answer: &Answer) {
        match answer {
            Ok(result) => self.out.result(id, result),
            Err(error) => self.out.error(id, error),
        }
    }
}

/// The JSON of a result, or of an error.
pub type Answer = Result<String, String>;

pub fn update_line(session: &str, update: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":{session},"update":{update}}}}}"#
    )
}

pub fn error_json(error: &Error) -> String {
    let code = match error.kind {
        Kind::SignIn => code::SIGN_IN,
        // To an editor, "not found" would mean that its session is gone.
        Kind::Usage | Kind::NotFound => code::INVALID_PARAMS,
        Kind::Quota => code::QUOTA,
        Kind::Cancelled => code::CANCELLED,
        _ => code::INTERNAL,
    };
    json!({"code": code, "message": error.to_string(), "data": error}).to_string()
}

/// An agent's error as it is, unless it is malformed or the editor would miss that it calls for sign-in.
pub fn relayed_error(raw: Raw<'_>, session: Option<&str>, error: &Error) -> String {
    let fields = raw.fields();
    let code =
        fields.get("code").and_then(Raw::parse::<i32>).filter(|_| fields.text("message").is_some());
    if code.is_none_or(|code| error.kind == Kind::SignIn && i64::from(code) != code::SIGN_IN) {
        return error_json(error);
    }
    let mut splice = Splice::new(raw.json());
    if let Some((own, session)) =
        fields.get("data").and_then(|data| data.get(field::SESSION_ID)).zip(session)
    {
        splice.replace(own, session);
    }
    splice.finish()
}

pub fn identity() -> Value {
    json!({"name": "tower", "title": "Tower", "version": env!("CARGO_PKG_VERSION")})
}

impl Core {
    pub fn agents_are_paused(&self) -> bool {
        self.editor.out.pending().len() >= CONGESTED || self.ledger.is_behind()
    }

    pub fn editor_is_paused(&self) -> bool {
        self.editor.out.pending().len() >= CONGESTED && self.editor.backlog > BACKLOG_LIMIT
    }

    /// Tells the user something, as a notice where the editor shows those.
    pub(super) fn tell(&mut self, session: SessionKey, tone: Tone, text: &str) {
        if self.editor.takes_update("notice") {
            let severity = if tone == Tone::Warning { "warning" } else { "info" };
            let notice =
                json!({field::SESSION_UPDATE: "notice", "severity": severity, "title": text});
            self.editor.update(&self.sessions[session].id, notice);
        } else {
            let kind = if tone == Tone::Aside {
                kind::AGENT_THOUGHT_CHUNK
            } else {
                kind::AGENT_MESSAGE_CHUNK
            };
            self.say_aside(session, kind, text);
        }
    }

    pub(super) fn say_aside(&mut self, session: SessionKey, kind: &str, text: &str) {
        self.say(session, kind, &format!("\n\n> Tower: {text}\n\n"));
    }

    /// Text of the tower's own, in a message of its own.
    pub(super) fn say(&mut self, session: SessionKey, kind: &str, text: &str) {
        let chunk = json!({
            field::SESSION_UPDATE: kind,
            field::MESSAGE_ID: format!("tower-{}", uuid::Uuid::new_v4().simple()),
            "content": {"type": "text", "text": text},
        });
        self.editor.update(&self.sessions[session].id, chunk);
    }
}
