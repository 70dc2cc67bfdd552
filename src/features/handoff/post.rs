//! A job that one background process holds at a time.
//!
//! The starter takes the post's lock and hands it over as the process's stdin, so of starters that
//! race only one starts anything.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Stdio;

use crate::base::error::{Error, Result};
use crate::base::files;

pub struct Post(File);

pub fn open(path: &Path) -> Result<File> {
    files::open_private(path).map_err(|cause| Error::file("write", path, cause))
}

impl Post {
    /// Starts `tower` with `args`, unless the post is held.
    pub fn fill(path: &Path, args: &[&str]) -> Result<()> {
        let lock = open(path)?;
        if lock.try_lock().is_err() {
            return Ok(());
        }
        let started = crate::process::background::start(args, lock.into(), Stdio::null());
        started.map(drop).map_err(|cause| Error::system("start a background process", cause))
    }

    pub fn inherit() -> Result<Self> {
        crate::process::background::let_go_of_starter();
        let lock = std::io::stdin().as_fd().try_clone_to_owned();
        lock.map(|lock| Self(lock.into()))
            .map_err(|cause| Error::system("take over the lock", cause))
    }

    /// Lets go before it looks, so that work which came meanwhile is seen here or starts another.
    pub fn stays(&self, has_work: impl FnOnce() -> Result<bool>) -> Result<bool> {
        self.0.unlock().ok();
        Ok(has_work()? && self.0.try_lock().is_ok())
    }
}
