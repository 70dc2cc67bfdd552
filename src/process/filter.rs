//! Stands between an adapter and the program that it drives, and changes some of the adapter's messages.
//!
//! It is for a program that can be made to ask before it acts, while its adapter has no way to say so.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::acp::Raw;

/// The name of the link through which the adapter starts the tower as this filter.
pub const NAME: &str = "acp-filter";
pub const SETTINGS: &str = "TOWER_FILTER";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    /// The variable that tells the adapter which program to start.
    pub variable: String,
    pub program: PathBuf,
    pub rewrites: Vec<Rewrite>,
}

/// Where a message's member `within` holds all of `when`, it gets the members of `set`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rewrite {
    within: String,
    when: Map<String, Value>,
    set: Map<String, Value>,
}

fn holds(value: &Value, wanted: &Value) -> bool {
    match wanted.as_object() {
        Some(members) => members.iter().all(|(key, own)| holds(&value[key], own)),
        None => value == wanted,
    }
}

impl Rewrite {
    fn apply(&self, line: &str) -> Option<String> {
        let message = Raw::trusted(line).fields();
        let inner = message.get(&self.within)?.fields();
        let has = |(key, wanted): (&String, &Value)| {
            inner.get(key).and_then(Raw::parse).is_some_and(|value| holds(&value, wanted))
        };
        self.when.iter().all(has).then_some(())?;
        let values: Vec<_> = self.set.values().map(Value::to_string).collect();
        let changes = self.set.keys().zip(&values).map(|(key, value)| (&**key, Some(&**value)));
        Some(message.with(&[(&self.within, Some(&inner.with(&changes.collect::<Vec<_>>())))]))
    }
}

pub fn run() -> io::Result<ExitCode> {
    let filter: Filter = serde_json::from_str(&std::env::var(SETTINGS).map_err(io::Error::other)?)?;
    let mut command = Command::new(&filter.program);
    command.args(std::env::args_os().skip(1)).env_remove(SETTINGS).env_remove(&filter.variable);
    super::die_with_parent(&mut command);
    let missing = |cause| {
        io::Error::other(format!(
            "{}: {cause}; set {} to its path",
            filter.program.display(),
            filter.variable
        ))
    };
    let mut child = command.stdin(Stdio::piped()).spawn().map_err(missing)?;
    let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    std::thread::spawn(move || {
        io::stdin().lock().lines().try_for_each(|line| {
            let line = line?;
            let changed = filter.rewrites.iter().find_map(|rewrite| rewrite.apply(&line));
            input.write_all((changed.unwrap_or(line) + "\n").as_bytes())
        })
    });
    Ok(child.wait()?.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
