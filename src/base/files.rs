//! Reading the text files that people write, and writing the tower's own.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::base::error::{Error, Kind, Result};

/// Settings and manifests are a few kilobytes.
const SETTINGS_LIMIT: usize = 4 << 20;
/// The kernel's own limit on links in one path.
const LINK_LIMIT: usize = 40;

/// Reads to the end, and gives up as soon as there is more than `limit` bytes.
pub fn read_bounded(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4 << 10);
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

/// UTF-8 text, less its byte order mark.
pub fn decode(bytes: Vec<u8>) -> io::Result<String> {
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| io::Error::other("it is not UTF-8 text"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

pub fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The text of a settings file, or `None` when there is no such file.
pub fn read_settings(path: &Path) -> Result<Option<String>> {
    // A project's file may be a link to a terminal or a pipe, and a read would hang.
    let open = |about: std::fs::Metadata| match about.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a plain file")),
    };
    let text = path
        .metadata()
        .and_then(open)
        .and_then(|file| read_bounded(file, SETTINGS_LIMIT))
        .and_then(decode);
    match text {
        Ok(text) => Ok(Some(text)),
        Err(cause) if is_absent(&cause) => Ok(None),
        Err(cause) => Err(Error::new(
            Kind::Config,
            format!("cannot read {}: {cause}", path.display()),
            "make it a readable file, saved as UTF-8",
        )),
    }
}

pub fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    toml::from_str(text).map_err(|cause| {
        mistake(path, line_at(text, cause.span().map_or(0, |span| span.start)), cause.message())
    })
}

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

pub fn mistake(path: &Path, line: usize, cause: &str) -> Error {
    Error::new(
        Kind::Config,
        format!("{}:{line}: {}", path.display(), cause.trim()),
        "correct that line",
    )
}

pub fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/").or((path == "~").then_some("")), std::env::home_dir()) {
        (Some(below), Some(home)) => home.join(below),
        _ => path.into(),
    }
}

/// Unlike `canonicalize`, it works for files that do not exist yet, and for links to such.
/// `None` for a loop of links.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    fn follow(path: &Path, links: &mut usize) -> Option<PathBuf> {
        let mut resolved = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir {
                resolved.pop();
                continue;
            }
            resolved.push(part);
            if let Ok(target) = resolved.read_link() {
                *links = links.checked_sub(1)?;
                resolved = follow(&resolved.parent()?.join(target), links)?;
            }
        }
        Some(resolved)
    }
    follow(path, &mut { LINK_LIMIT })
}

/// Also where a program has left folders that their owner may not enter or change, as Go does.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    fn unlock(folder: &Path) {
        std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700)).ok();
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| unlock(&entry.path()));
    }
    std::fs::remove_dir_all(path).or_else(|cause| match cause.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => {
            unlock(path);
            std::fs::remove_dir_all(path)
        }
    })
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A file name that stands for a path, in every release.
pub fn name_for(path: &Path) -> String {
    hex(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..12])
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// For appending. The file and its folder are made if need be.
pub fn open_private(path: &Path) -> io::Result<File> {
    let open = || OpenOptions::new().create(true).append(true).mode(0o600).open(path);
    open().or_else(|_| create_private_folder(path.parent().unwrap_or(path)).and_then(|()| open()))
}

/// For appending to a log, which past `limit` becomes the [`rotated`] one.
pub fn open_rotating(path: &Path, limit: u64) -> io::Result<File> {
    let file = open_private(path)?;
    if file.metadata()?.len() <= limit {
        return Ok(file);
    }
    // Of the towers that find it full, only the first may move it.
    file.lock()?;
    if path.metadata().is_ok_and(|now| now.len() > limit) {
        std::fs::rename(path, rotated(path))?;
    }
    open_private(path)
}

/// The file, locked, unless another process keeps it for longer than `patience`.
pub fn lock_within(file: File, patience: std::time::Duration) -> Option<File> {
    if file.try_lock().is_ok() {
        return Some(file);
    }
    let (taken, lock) = std::sync::mpsc::channel();
    std::thread::spawn(move || file.lock().map(|()| taken.send(file).ok()));
    lock.recv_timeout(patience).ok()
}

/// Whether some process holds the file's lock.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub fn modified(path: &Path) -> Option<std::time::SystemTime> {
    path.metadata().and_then(|about| about.modified()).ok()
}

pub fn rotated(path: &Path) -> PathBuf {
    path.with_added_extension("1")
}

/// Replaces the file in one step, so that no reader and no crash sees half of it.
pub fn write_private(path: &Path, content: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        create_private_folder(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content.as_bytes())?;
        draft.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| Error::file("write", path, cause))
}

/// Replaces the text of a user's own file. Its links, owner, mode and byte order mark stay.
pub fn rewrite(path: &Path, text: &str) -> Result<()> {
    let path = real_path(path).unwrap_or(path.into());
    let Ok(about) = path.metadata() else { return write_private(&path, text) };
    if about.permissions().readonly() {
        let message = format!("{} is read-only", path.display());
        return Err(Error::new(Kind::Config, message, "make it writable, or edit it by hand"));
    }
    let marked = std::fs::read(&path).is_ok_and(|bytes| bytes.starts_with("\u{feff}".as_bytes()));
    let text = [if marked { "\u{feff}" } else { "" }, text].concat();
    // A new file is safer against a crash, but would have neither the other names nor the owner.
    let written = if about.nlink() > 1 || about.uid() != rustix::process::geteuid().as_raw() {
        std::fs::write(&path, text)
    } else {
        write_private(&path, &text)?;
        std::fs::set_permissions(&path, about.permissions())
    };
    written.map_err(|cause| Error::file("write", &path, cause))
}

/// True of a file, and of a folder that is not empty.
pub fn has_content(path: &Path) -> bool {
    path.is_file() || path.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// The paths below the folder that exist and match.
pub fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    if !pattern.contains('*') {
        let path: PathBuf = folder.join(pattern).components().collect();
        return Vec::from_iter(path.exists().then_some(path));
    }
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}
