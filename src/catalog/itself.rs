//! Recognising the tower among the agents: it sits in the same editor settings as they do.
//!
//! This reads command lines and scripts. The handshake catches what is hidden better, and the
//! depth limit catches a wrapper that also changes the handshake.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::base::error::{Error, Kind, Result};

pub const DEPTH: &str = "TOWER_DEPTH";
const DEPTH_LIMIT: u32 = 5;
const SCRIPT_LIMIT: u64 = 4 << 10;

pub fn is_started_by(command: &str, args: &[String], program: Option<&Path>) -> bool {
    static OWN: LazyLock<Option<(u64, u64)>> =
        LazyLock::new(|| file_id(&std::env::current_exe().ok()?));
    let is_own_file = OWN.is_some() && program.and_then(file_id) == *OWN;
    let name = if is_own_file { "tower" } else { command };
    let (args, script) = (args.join(" "), program.map(script).unwrap_or_default());
    serves(&format!("{name} {args}")) || serves(&script.replace("$@", &args))
}

fn file_id(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

fn serves(command_line: &str) -> bool {
    let words = command_line.split(|c: char| c.is_whitespace() || "\"'".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    (0..words.len()).any(|at| {
        // `npx` starts it by the name of its package, with or without a version.
        let name = words[at].rsplit('/').next().and_then(|name| name.split('@').next());
        matches!(name, Some("tower" | "acp-tower"))
            && matches!(words[at + 1..], ["acp", ..] | ["router", "start", ..])
    })
}

/// The start of a script, less its comments.
pub(super) fn script(program: &Path) -> String {
    let mut head = Vec::with_capacity(SCRIPT_LIMIT as usize);
    std::fs::File::open(program)
        .and_then(|file| file.take(SCRIPT_LIMIT).read_to_end(&mut head))
        .ok();
    let head = String::from_utf8_lossy(if head.starts_with(b"#!") { &head } else { &[] });
    head.lines().filter(|line| !line.trim_start().starts_with('#')).collect::<Vec<_>>().join("\n")
}

pub fn refusal(name: &str) -> Error {
    Error::usage(format!("{name} is the tower itself"), "name an agent's own command instead")
}

/// The value of [`DEPTH`] for this tower's agents.
pub fn next_depth() -> Result<String> {
    match std::env::var(DEPTH).ok().and_then(|depth| depth.parse().ok()).unwrap_or(0) {
        depth @ ..DEPTH_LIMIT => Ok((depth + 1).to_string()),
        _ => Err(Error::new(
            Kind::Config,
            format!("towers are running inside each other, {DEPTH_LIMIT} deep"),
            "find the agent in `tower router list` that starts the tower, and remove it",
        )),
    }
}
