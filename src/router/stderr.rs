//! The end of an agent's stderr, and its other stray output, with known secrets taken out.

use std::collections::BTreeSet;

use crate::acp::{Raw, field};
use crate::base::secrets;
use crate::base::text::{one_line, sanitize};

const KEPT_BYTES: usize = 8 << 10;
const SHOWN_LINES: usize = 12;
const SHOWN_BYTES: usize = 1200;
/// A chatty agent must not fill the disk or slow the relay.
const LOGGED_LINES: usize = 100;

#[derive(Default)]
pub struct Stderr {
    bytes: Vec<u8>,
    /// How many it has ever written.
    pub total: u64,
    /// All that its MCP servers are given, whatever the names.
    secrets: BTreeSet<String>,
    logged: usize,
}

impl Stderr {
    /// `setup` is the params of `session/new`.
    pub fn keep_secret_of_servers(&mut self, setup: &str) {
        self.secrets.extend(server_values(setup).into_iter().map(|(_, value)| value));
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.total += bytes.len() as u64;
        if self.bytes.len() > 2 * KEPT_BYTES {
            self.bytes.drain(..self.bytes.len() - KEPT_BYTES);
        }
    }

    /// What it has written since `total` was `from`, as far as that is kept.
    pub fn since(&self, from: u64) -> String {
        let recent = &self.bytes[self.bytes.len().saturating_sub((self.total - from) as usize)..];
        self.redact(&sanitize(&String::from_utf8_lossy(recent)))
    }

    /// Its last lines, on one line.
    pub fn tail(&self) -> String {
        let text = self.since(0);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let tail = lines[lines.len().saturating_sub(SHOWN_LINES)..].join(" | ");
        tail[tail.ceil_char_boundary(tail.len().saturating_sub(SHOWN_BYTES))..].into()
    }

    pub fn log_skipped(&mut self, agent: &str, why: &str, line: &str) {
        self.logged += 1;
        if self.logged <= LOGGED_LINES {
            let head = self.redact(&line[..line.floor_char_boundary(KEPT_BYTES)]);
            tracing::info!("skipped output of {agent} ({why}): {}", one_line(&head, 200));
        }
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets
            .iter()
            .rev()
            .fold(secrets::hide(text), |text, secret| text.replace(secret, secrets::HIDDEN))
    }
}

/// The MCP servers' variables, headers and options that are long enough to be secrets, by name.
pub fn server_values(setup: &str) -> Vec<(String, String)> {
    let servers = Raw::trusted(setup).fields().items(field::MCP_SERVERS).into_iter();
    let values =
        servers.filter_map(Raw::parse).flat_map(|server| secrets::values_of_server(&server));
    values.filter(|(_, value)| value.len() >= secrets::SHORTEST).collect()
}
