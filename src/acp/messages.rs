//! The messages that the tower writes itself. Each is written straight into an outbox, and what
//! it holds of a relayed message stays raw JSON.

use std::fmt::{self, Display};

use serde_json::{Value, json};

use super::{AgentSessionId, SessionId, quote};

pub const CANCELLED: &str = r#"{"stopReason":"cancelled"}"#;
pub const END_TURN: &str = r#"{"stopReason":"end_turn"}"#;

/// A `session/update` as a whole line.
pub fn update_line(session: &SessionId, update: impl Display) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":{},"update":{update}}}}}"#,
        session.json()
    )
}

/// The params of a message that only names a session.
pub fn naming(session: &AgentSessionId) -> String {
    format!(r#"{{"sessionId":{}}}"#, session.json())
}

pub fn cancel_request(id: impl Display) -> String {
    format!(r#"{{"requestId":{id}}}"#)
}

pub fn permission_request(session: &SessionId, call: &str, options: &str) -> String {
    format!(r#"{{"sessionId":{},"toolCall":{call},"options":{options}}}"#, session.json())
}

/// The answer to a permission request. With no option, it is dismissed.
pub fn permission_outcome(option: Option<&str>) -> Value {
    match option {
        Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

pub fn release_terminal(session: &SessionId, terminal: &str) -> String {
    format!(r#"{{"sessionId":{},"terminalId":{terminal}}}"#, session.json())
}

pub fn config_options(options: &str) -> String {
    format!(r#"{{"configOptions":{options}}}"#)
}

/// The `update` of a `session/update`. Fields that hold JSON say so.
pub enum OwnUpdate<'a> {
    /// A message of the tower's own, as a chunk of this kind.
    Say {
        kind: &'a str,
        text: &'a str,
    },
    /// `message` and `text` are still escaped.
    Chunk {
        kind: &'a str,
        message: Option<&'a str>,
        text: &'a str,
    },
    Prompt {
        turn: u32,
        block_json: &'a str,
    },
    Notice {
        is_warning: bool,
        text: &'a str,
    },
    Title(&'a str),
    Mode(&'a str),
    Options {
        json: &'a str,
    },
    Commands {
        json: &'a str,
    },
    ToolEnded {
        id_json: &'a str,
        succeeded: bool,
        output: Option<&'a str>,
    },
    ChildCancelled(&'a SessionId),
}

impl Display for OwnUpdate<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Say { kind, text } => {
                let id = format!("tower-{}", uuid::Uuid::new_v4().simple());
                json!({"sessionUpdate": kind, "messageId": id, "content": {"type": "text", "text": text}}).fmt(f)
            }
            Self::Chunk { kind, message, text } => {
                let id = message.map(|id| format!(r#""messageId":"{id}","#)).unwrap_or_default();
                write!(f, r#"{{"sessionUpdate":"{kind}",{id}"content":{{"type":"text","text":"{text}"}}}}"#)
            }
            Self::Prompt { turn, block_json } => {
                write!(f, r#"{{"sessionUpdate":"user_message_chunk","messageId":"tower-prompt-{turn}","content":{block_json}}}"#)
            }
            Self::Notice { is_warning, text } => {
                json!({"sessionUpdate": "notice", "severity": if *is_warning { "warning" } else { "info" }, "title": text}).fmt(f)
            }
            Self::Title(title) => json!({"sessionUpdate": "session_info_update", "title": title}).fmt(f),
            Self::Mode(mode) => json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}).fmt(f),
            Self::Options { json } => write!(f, r#"{{"sessionUpdate":"config_option_update","configOptions":{json}}}"#),
            Self::Commands { json } => write!(f, r#"{{"sessionUpdate":"available_commands_update","availableCommands":{json}}}"#),
            Self::ToolEnded { id_json, succeeded, output } => {
                let status = if *succeeded { "completed" } else { "failed" };
                let output = output.map(|text| format!(r#","rawOutput":{}"#, quote(text))).unwrap_or_default();
                write!(f, r#"{{"sessionUpdate":"tool_call_update","toolCallId":{id_json},"status":"{status}"{output}}}"#)
            }
            Self::ChildCancelled(child) => {
                let state = json!({"state": "idle", "stopReason": "cancelled"});
                json!({"sessionUpdate": "subagent_update", "sessionId": child.as_str(), "state": state}).fmt(f)
            }
        }
    }
}
