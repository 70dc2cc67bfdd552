//! Towers of an older release cannot open an upgraded store, and would lose the work that they are in the middle of.

use std::os::unix::fs::MetadataExt;

use super::file::identity;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::{files, presence};

const CONSEQUENCE: &str = "so the store cannot be upgraded yet";

pub fn check_that_all_have_ended(home: &Home) -> Result<()> {
    presence::check_releases(home, CONSEQUENCE)?;
    let still_runs = |what: String, hint: String| {
        Err(Error::new(
            Kind::Conflict,
            format!("{what} still runs in an older release, {CONSEQUENCE}"),
            hint,
        ))
    };
    let mut tasks = home.tasks().read_dir().into_iter().flatten().flatten();
    if let Some(task) = tasks.find(|task| files::is_locked(&home.task_lock(task.file_name()))) {
        return still_runs(
            format!("the task {}", task.file_name().display()),
            "try again when it has ended".into(),
        );
    }
    server(home).map_or(Ok(()), |(pid, command)| {
        still_runs(format!("`tower {command}`"), format!("restart it, or end it with `kill {pid}`"))
    })
}

/// A server is no host, so only its lock on the store shows it. Only Linux lists those.
fn server(home: &Home) -> Option<(String, &'static str)> {
    let inode = format!(":{}", home.store().metadata().ok()?.ino());
    let program = |pid: &str| identity(format!("/proc/{pid}/exe").as_ref());
    let has_store_open = |pid: &str| {
        let mut open = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        open.any(|file| identity(&file.path()) == identity(&home.store()))
    };
    std::fs::read_to_string("/proc/locks").ok()?.lines().find_map(|lock| {
        let [_, _, _, _, pid, file, ..] = lock.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        (file.ends_with(&inode) && program(pid) != program("self") && has_store_open(pid))
            .then_some(())?;
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let is_given =
            |command: &&str| line.split(|byte| *byte == 0).any(|word| word == command.as_bytes());
        Some((pid.to_owned(), ["serve", "mcp"].into_iter().find(is_given)?))
    })
}
