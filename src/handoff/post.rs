//! A job that one background process holds at a time.
//!
//! The starter takes the post's lock and hands it over as the process's stdin, so of starters that
//! race only one starts anything.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Stdio;

use crate::error::{Error, Result};
use crate::files;
use crate::home::Home;

pub struct Post(File);

fn path(home: &Home, name: &str) -> PathBuf {
    home.running().join(format!("{:08x}.post", crate::routing::hash(&[name])))
}

impl Post {
    /// Starts `tower` with `args`, unless the post is held. Says whether it did.
    pub fn fill(home: &Home, name: &str, args: &[&str]) -> Result<bool> {
        let path = path(home, name);
        let lock =
            files::open_private(&path).map_err(|cause| Error::file("write", &path, cause))?;
        if lock.try_lock().is_err() {
            return Ok(false);
        }
        let started = crate::process::detach(args, lock.into(), Stdio::null());
        started.map(|_| true).map_err(|cause| Error::system("start a background process", cause))
    }

    pub fn inherit() -> Result<Self> {
        rustix::process::setsid().ok();
        std::env::set_current_dir("/").ok();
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
