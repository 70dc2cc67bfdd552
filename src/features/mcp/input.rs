//! A client's lines on their way to `rmcp`, which has no limit on their length, and never answers
//! one that it cannot read.

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::acp::{Frame, Framer, Unreadable, decode};

pub const BUFFER: usize = 16 << 10;
/// Stands in for a request that cannot be read, with the cause as `params.cause`.
pub const UNREADABLE: &str = "tower/unreadable";

/// Returns at the end of `input`.
pub async fn pass_on(mut input: impl AsyncRead + Unpin, mut server: DuplexStream) {
    let (mut framer, mut buffer) = (Framer::default(), vec![0; BUFFER]);
    loop {
        let (count, mut lines) = (input.read(&mut buffer).await.unwrap_or(0), Vec::new());
        let take = |frame: Frame<'_>| {
            if let Some(message) = decode(frame) {
                lines.extend(format!("{}\n", message.unwrap_or_else(stand_in)).bytes());
            }
        };
        if count == 0 {
            framer.finish(take)
        } else {
            framer.feed(&buffer[..count], take)
        }
        if server.write_all(&lines).await.is_err() || count == 0 {
            return;
        }
    }
}

fn stand_in(Unreadable { id, cause, .. }: Unreadable) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": UNREADABLE, "params": {"cause": cause}})
}
