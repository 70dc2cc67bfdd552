//! Files and folders that are made only so that a sandbox can have a rule for them.
//!
//! Each carries the sticky bit, and every sandbox that relies on it holds a shared lock. The last
//! one to end removes it, unless it has been put to use.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const STICKY: u32 = 0o1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placeholder {
    pub path: PathBuf,
    /// `None` for a folder.
    pub content: Option<String>,
}

impl Placeholder {
    pub fn folder(path: &Path) -> Self {
        Self { path: path.into(), content: None }
    }

    fn make(&self) -> io::Result<()> {
        match &self.content {
            None => DirBuilder::new().mode(0o700 | STICKY).create(&self.path),
            Some(content) => {
                let mut options = OpenOptions::new();
                options.write(true).create_new(true).mode(0o600 | STICKY);
                options.open(&self.path)?.write_all(content.as_bytes())
            }
        }
    }

    fn is_unused(&self) -> bool {
        match &self.content {
            None => self.path.read_dir().is_ok_and(|mut entries| entries.next().is_none()),
            Some(content) => fs::read(&self.path).is_ok_and(|now| now == content.as_bytes()),
        }
    }
}

#[derive(Default)]
pub struct Reserved(Vec<(Placeholder, File)>);

impl Reserved {
    /// What cannot be made here cannot be made inside the sandbox either, so a failure is no error.
    pub(super) fn make(wanted: &[Placeholder]) -> Self {
        let mut reserved = Self::default();
        for placeholder in wanted {
            let parents = placeholder.path.ancestors().skip(1);
            let parents = parents.take_while(|parent| {
                !parent.exists() || parent.metadata().is_ok_and(|about| is_marked(&about))
            });
            let mut chain: Vec<_> = parents.map(Placeholder::folder).collect();
            chain.reverse();
            chain.iter().chain([placeholder]).for_each(|own| reserved.hold(own));
        }
        reserved
    }

    fn hold(&mut self, placeholder: &Placeholder) {
        if self.0.iter().any(|(own, _)| own.path == placeholder.path) {
            return;
        }
        loop {
            placeholder.make().ok();
            let marked = placeholder.path.symlink_metadata().is_ok_and(|about| is_marked(&about));
            let Some(Ok(file)) = marked.then(|| File::open(&placeholder.path)) else { return };
            file.lock_shared().ok();
            // Another sandbox may have ended, and removed it, before the lock was taken.
            if file.metadata().map_or(true, |about| about.nlink() > 0) {
                return self.0.push((placeholder.clone(), file));
            }
        }
    }
}

/// `/tmp` is sticky too, but open to all.
fn is_marked(about: &fs::Metadata) -> bool {
    about.mode() & (STICKY | 0o077) == STICKY
}

impl Drop for Reserved {
    fn drop(&mut self) {
        for (placeholder, file) in
            self.0.drain(..).rev().filter(|(_, file)| file.try_lock().is_ok())
        {
            let has_placeholders = || {
                let mut entries = placeholder.path.read_dir().into_iter().flatten().flatten();
                entries.any(|entry| entry.metadata().is_ok_and(|about| is_marked(&about)))
            };
            if placeholder.is_unused() {
                fs::remove_dir(&placeholder.path)
                    .or_else(|_| fs::remove_file(&placeholder.path))
                    .ok();
            } else if let (false, Ok(about)) = (has_placeholders(), file.metadata()) {
                file.set_permissions(Permissions::from_mode(about.mode() & 0o777)).ok();
            }
        }
    }
}
