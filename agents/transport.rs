//! Stdin and stdout of the built-in agents.

use std::io::{self, Write};

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::acp::{Frame, Unreadable, code, decode};

/// The SDK's own transport leaves a request that it cannot read without an answer.
pub fn stdio() -> Lines<impl Sink<String, Error = io::Error>, impl Stream<Item = io::Result<String>>>
{
    let input = stream::unfold(BufReader::new(tokio::io::stdin()).lines(), async |mut lines| {
        loop {
            if let Some(message) = read(&lines.next_line().await.ok()??) {
                return Some((Ok(message.to_string()), lines));
            }
        }
    });
    Lines::new(sink::unfold((), async |(), line| write(line)), input)
}

/// The router relays JSON that a `Value` cannot hold, such as deep nesting. Such a request is
/// refused, and such an answer is read as an error, so that nobody waits for ever.
fn read(line: &str) -> Option<Value> {
    let Unreadable { id, is_answer, cause } = match decode(Frame::Line(line.as_bytes()))? {
        Ok(message) => return Some(message),
        Err(unreadable) => unreadable,
    };
    let error = json!({"code": code::INVALID_PARAMS, "message": format!("cannot read the message: {cause}")});
    let refusal = json!({"jsonrpc": "2.0", "id": id, "error": error});
    if is_answer {
        return Some(refusal);
    }
    write(refusal.to_string()).ok();
    None
}

fn write(line: String) -> io::Result<()> {
    io::stdout().lock().write_all((line + "\n").as_bytes())
}
