//! The built-in agents, written on the official SDK. The core starts them like any other agent.

pub mod echo;
pub mod research;

use std::io;

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::acp::own;

/// The SDK's own transport leaves a request that it cannot read without an answer.
fn stdio() -> Lines<impl Sink<String, Error = io::Error>, impl Stream<Item = io::Result<String>>> {
    let input = stream::unfold(BufReader::new(tokio::io::stdin()).lines(), async |mut lines| {
        loop {
            if let Some(message) = own::read(&lines.next_line().await.ok()??) {
                return Some((Ok(message.to_string()), lines));
            }
        }
    });
    Lines::new(sink::unfold((), async |(), line| own::write(line)), input)
}
