//! A client's lines on their way to `rmcp`, which has no limit on their length, and never answers
//! one with half a surrogate pair in it.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::wire::{Frame, Framer, mended};

pub const BUFFER: usize = 16 << 10;

/// Returns at the end of `input`.
pub async fn pass_on(mut input: impl AsyncRead + Unpin, mut server: DuplexStream) {
    let (mut framer, mut buffer) = (Framer::default(), vec![0; BUFFER]);
    loop {
        let (count, mut lines) = (input.read(&mut buffer).await.unwrap_or(0), Vec::new());
        let take = |frame: Frame<'_>| match frame {
            Frame::Line(line) => lines.extend([&*mended(line), b"\n"].concat()),
            Frame::Oversized(_) => tracing::warn!("skipped an MCP message that is too large"),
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
