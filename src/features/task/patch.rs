//! Changes as a patch that `git apply` takes. It is made in a repository of its own, so that no
//! filter or setting of the user's alters it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::git::Git;
use crate::base::changes::{Changes, Entry, Objects};
use crate::base::error::{Error, Result};

/// The patch only names a file that is larger.
const SHOWN_SIZE: u64 = 64 << 20;

pub fn patch(changes: &Changes, objects: &Objects) -> Result<Vec<u8>> {
    if changes.files().next().is_none() {
        return Ok(Vec::new());
    }
    let failed = |cause| Error::system("make a patch", cause);
    let folder = tempfile::tempdir().map_err(failed)?;
    let (mut stream, mut too_large) = (Vec::new(), Vec::new());
    let is_too_large = |entry: &Entry| matches!(entry, Entry::File { content, .. } if objects.path(content).metadata().is_ok_and(|about| about.len() > SHOWN_SIZE));
    let mut write = || -> io::Result<()> {
        ["objects", "refs"].iter().try_for_each(|name| fs::create_dir(folder.path().join(name)))?;
        fs::write(folder.path().join("HEAD"), "ref: refs/heads/before\n")?;
        for side in ["before", "after"] {
            write!(
                stream,
                "commit refs/heads/{side}\ncommitter tower <tower@localhost> 0 +0000\ndata 0\n"
            )?;
            for (path, change) in changes.files() {
                let entry = if side == "before" { &change.before } else { &change.after };
                if [&change.before, &change.after].into_iter().flatten().any(is_too_large) {
                    too_large.extend(
                        (side == "after")
                            .then(|| format!("Files a/{0} and b/{0} differ\n", quoted(path))),
                    );
                } else if let Some(entry) = entry {
                    add(&mut stream, path, entry, objects)?;
                }
            }
        }
        Ok(())
    };
    write().map_err(failed)?;
    let git = Git::at(folder.path())
        .with("GIT_DIR", folder.path())
        .with("GIT_CONFIG_GLOBAL", "/dev/null")
        .with("GIT_CONFIG_NOSYSTEM", "1");
    git.bytes(
        &[
            "-c",
            "fastimport.unpackLimit=0",
            "-c",
            "core.fsync=none",
            "-c",
            "core.compression=0",
            "fast-import",
            "--quiet",
        ],
        &stream,
    )?;
    // Other names stay escaped, or they would not survive in JSON.
    let is_text = changes.files().all(|(path, _)| path.to_str().is_some());
    let quoting = format!("core.quotePath={}", !is_text);
    let patch =
        git.bytes(&["-c", &quoting, "diff-tree", "-r", "-p", "--binary", "before", "after"], b"")?;
    Ok([patch, too_large.concat().into_bytes()].concat())
}

fn add(stream: &mut Vec<u8>, path: &Path, entry: &Entry, objects: &Objects) -> io::Result<()> {
    let (mode, content) = match entry {
        Entry::Folder { .. } => return Ok(()),
        Entry::Link { target } => ("120000", target.0.as_os_str().as_bytes().to_vec()),
        Entry::File { content, mode } => {
            (if mode & 0o100 == 0 { "100644" } else { "100755" }, objects.read(content)?)
        }
    };
    write!(stream, "M {mode} inline \"{}\"\ndata {}\n", quoted(path), content.len())?;
    stream.write_all(&content)
}

fn quoted(path: &Path) -> String {
    let spell = |byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    path.as_os_str().as_bytes().iter().map(spell).collect()
}

/// How many it adds or removes.
pub fn count_lines(patch: &[u8]) -> u64 {
    let mut is_in_hunk = false;
    let is_counted = |line: &&[u8]| {
        is_in_hunk = line.starts_with(b"@@") || (is_in_hunk && !line.starts_with(b"diff "));
        is_in_hunk && matches!(line.first(), Some(b'+' | b'-'))
    };
    patch.split(|byte| *byte == b'\n').filter(is_counted).count() as u64
}
