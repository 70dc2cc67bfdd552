//! A change to a text as hunks, for people to read.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{files, secrets};

const LARGEST_SHOWN: usize = 256 << 10;

/// The hunks from what is at `path` now. A hidden or private file may hold secrets, so its text is not shown.
pub fn of_overwriting(path: &Path, after: &str) -> String {
    if !path.is_absolute() || !path.exists() {
        return hunks("", after);
    }
    let is_plain = |path: &std::path::PathBuf| {
        let is_hidden =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden && path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o044 != 0)
    };
    let read = |path| files::read_bounded(std::fs::File::open(path).ok()?, LARGEST_SHOWN).ok();
    match path.canonicalize().ok().filter(is_plain).and_then(read).map(String::from_utf8) {
        Some(Ok(before)) => hunks(&secrets::hide(&before), after),
        _ => format!("\\ This replaces all that the file holds now\n{}", hunks("", after)),
    }
}

/// For an agent's edit, which may give only a stretch of the file. Where both stretches end in
/// the middle of a line, that says nothing about the file's end.
pub fn of_edit(before: &str, after: &str) -> String {
    match [before, after].iter().all(|text| !text.is_empty() && !text.ends_with('\n')) {
        true => hunks(&format!("{before}\n"), &format!("{after}\n")),
        false => hunks(before, after),
    }
}

/// For a file's whole new text, where it is not known what the file held before.
pub fn of_writing(after: &str) -> String {
    let added = hunks("", after);
    format!("\\ The file's whole text\n{}", added.split_once('\n').unwrap_or_default().1)
}

/// Each line starts with `@@`, `+`, `-`, a space or `\`.
pub fn hunks(before: &str, after: &str) -> String {
    let patch = diffy::PatchFormatter::new()
        .suppress_blank_empty(false)
        .fmt_patch(&diffy::create_patch(before, after))
        .to_string();
    // The first two lines name the files.
    patch.splitn(3, '\n').nth(2).unwrap_or_default().into()
}
