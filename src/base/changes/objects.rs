//! The contents of files, each kept once under its digest.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{AnyPath, Changes, Entry};
use crate::base::files;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(String);

#[derive(Clone)]
pub struct Objects {
    folder: PathBuf,
}

impl Objects {
    /// Both sides of a change, if they are text that is short enough to show.
    pub fn texts(&self, change: &super::Change) -> Option<[Option<String>; 2]> {
        const SHOWN_SIZE: u64 = 1 << 20;
        let text = |entry: &Option<Entry>| match entry {
            Some(Entry::File { content, .. })
                if self.path(content).metadata().ok()?.len() <= SHOWN_SIZE =>
            {
                String::from_utf8(self.read(content).ok()?).ok().map(Some)
            }
            Some(_) => None,
            None => Some(None),
        };
        Some([text(&change.before)?, text(&change.after)?])
    }

    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn path(&self, digest: &Digest) -> PathBuf {
        self.folder.join(&digest.0)
    }

    pub fn add(&self, mut source: impl Read) -> io::Result<Digest> {
        files::create_private_folder(&self.folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        let digest = copy_and_digest(&mut source, &mut draft)?;
        if !self.path(&digest).exists() {
            draft.persist(self.path(&digest))?;
        }
        Ok(digest)
    }

    pub fn read(&self, digest: &Digest) -> io::Result<Vec<u8>> {
        fs::read(self.path(digest))
    }

    /// Empty for all but a file of at most `limit` bytes.
    pub fn text_of(&self, entry: Option<&Entry>, limit: usize) -> String {
        let Some(Entry::File { content, .. }) = entry else { return String::new() };
        let bytes =
            File::open(self.path(content)).and_then(|file| files::read_bounded(file, limit));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
    }

    pub fn add_changes(&self, changes: &Changes) -> io::Result<Digest> {
        self.add(&serde_json::to_vec(changes)?[..])
    }

    pub fn read_changes(&self, digest: &Digest) -> io::Result<Changes> {
        Ok(serde_json::from_slice(&self.read(digest)?)?)
    }

    /// What is at the path now, with its content kept. A link is never followed.
    pub fn capture(&self, path: &Path) -> io::Result<Option<Entry>> {
        entry_at(path, |file| self.add(file))
    }

    /// Makes the entry at a path where there is nothing.
    pub fn create(&self, entry: &Entry, path: &Path) -> io::Result<()> {
        match entry {
            Entry::Link { target } => std::os::unix::fs::symlink(&target.0, path),
            // Its owner has to be able to fill it.
            Entry::Folder { mode } => {
                fs::create_dir(path)?;
                fs::set_permissions(path, Permissions::from_mode(mode | 0o700))
            }
            Entry::File { content, mode } => {
                let mut file =
                    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
                io::copy(&mut File::open(self.path(content))?, &mut file)?;
                file.set_permissions(Permissions::from_mode(*mode))
            }
        }
    }
}

/// The same as [`Objects::capture`], with nothing kept.
pub fn look_at(path: &Path) -> io::Result<Option<Entry>> {
    entry_at(path, |mut file| copy_and_digest(&mut file, &mut io::sink()))
}

fn entry_at(
    path: &Path,
    digest: impl FnOnce(File) -> io::Result<Digest>,
) -> io::Result<Option<Entry>> {
    let about = match path.symlink_metadata() {
        Err(cause) if files::is_absent(&cause) => return Ok(None),
        about => about?,
    };
    let mode = about.mode() & 0o7777;
    Ok(Some(if about.is_symlink() {
        Entry::Link { target: AnyPath(path.read_link()?) }
    } else if about.is_dir() {
        Entry::Folder { mode }
    } else if about.is_file() {
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)?;
        Entry::File { content: digest(file)?, mode }
    } else {
        return Err(io::Error::other("it is a pipe, a socket or a device"));
    }))
}

fn copy_and_digest(source: &mut impl Read, copy: &mut impl Write) -> io::Result<Digest> {
    let (mut digest, mut buffer) = (Sha256::new(), [0; 32 << 10]);
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(Digest(files::hex(&digest.finalize()))),
            count => {
                digest.update(&buffer[..count]);
                copy.write_all(&buffer[..count])?;
            }
        }
    }
}
