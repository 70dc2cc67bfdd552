//! Stdin and stdout of the tower's own agents.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Frame, Unreadable, code, decode};
use crate::base::error::{Kind, Result};

/// The core relays JSON that a `Value` cannot hold, such as deep nesting. Such a request is
/// refused, and such an answer is read as an error, so that nobody waits for ever.
pub fn read(line: &str) -> Option<Value> {
    let Unreadable { id, is_answer, cause } = match decode(Frame::Line(line.as_bytes()))? {
        Ok(message) => return Some(message),
        Err(unreadable) => unreadable,
    };
    let error = json!({"code": code::INVALID_PARAMS, "message": format!("cannot read the message: {cause}")});
    let refusal = json!({"jsonrpc": "2.0", "id": id, "error": error});
    if is_answer {
        return Some(refusal);
    }
    send(refusal);
    None
}

pub fn write(line: String) -> io::Result<()> {
    io::stdout().lock().write_all((line + "\n").as_bytes())
}

pub fn send(mut message: Value) {
    message["jsonrpc"] = json!("2.0");
    write(message.to_string()).ok();
}

pub fn refuse_method(id: &Value) {
    let error = json!({"code": code::METHOD_NOT_FOUND, "message": "the agent has no such method"});
    send(json!({"id": id, "error": error}));
}

pub fn update(session: &str, update: Value) {
    send(json!({"method": "session/update", "params": {"sessionId": session, "update": update}}));
}

/// An error goes whole, for the core to take as it is.
pub fn answer(id: &Value, outcome: Result<Value>) {
    send(match outcome {
        Ok(result) => json!({"id": id, "result": result}),
        Err(error) => {
            let code = if error.kind == Kind::SignIn { code::SIGN_IN } else { code::INTERNAL };
            json!({"id": id, "error": {"code": code, "message": error.to_string(), "data": {"tower": error}}})
        }
    });
}

pub fn prompt_text(blocks: &Value) -> String {
    let text = |block: &Value| {
        block["text"].as_str().or(block["uri"].as_str()).map(|text| text.trim_end().to_owned())
    };
    blocks.as_array().into_iter().flatten().filter_map(text).collect::<Vec<_>>().join("\n\n")
}
