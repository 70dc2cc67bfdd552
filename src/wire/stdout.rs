//! For the tower's own agents that block or span threads, and so do without the SDK's connection.

use std::io::Write;

use serde_json::{Value, json};

use super::code;
use crate::error::{Kind, Result};

pub fn send(mut message: Value) {
    message["jsonrpc"] = json!("2.0");
    std::io::stdout().lock().write_all(format!("{message}\n").as_bytes()).ok();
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
