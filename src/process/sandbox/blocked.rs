//! Recognising, in a program's output, a write that the sandbox refused. The kernel tells only the program.

use std::path::{Path, PathBuf};

use super::{Level, Sandbox};
use crate::base::files::real_path;

/// Without their first letters, which Go and Node write in lower case.
const READ_ONLY: &str = "ead-only file system";
const BUSY: &str = "evice or resource busy";
const DENIED: &str = "ermission denied";
const QUOTES: [(char, char); 4] = [('\'', '\''), ('"', '"'), ('‘', '’'), ('`', '`')];

#[derive(Debug, PartialEq)]
pub struct Blocked {
    /// `None` when the program did not say.
    pub path: Option<PathBuf>,
}

/// A quick look, for text that is still JSON.
pub fn may_show_in(text: &str) -> bool {
    [READ_ONLY, BUSY, DENIED].iter().any(|words| text.contains(words))
}

impl Sandbox {
    /// Relative paths count from `cwd`.
    pub fn blocked_in(&self, output: &str, cwd: &Path) -> Vec<Blocked> {
        // Rust programs name the file first, and the cause some lines below.
        let output = output.replace("\n\nCaused by:\n  ", ": ").replace(":   ", ": ");
        let lines = output.lines().filter(|line| may_show_in(line));
        lines.filter_map(|line| self.blocked_by(line, cwd)).collect()
    }

    fn blocked_by(&self, line: &str, cwd: &Path) -> Option<Blocked> {
        let signs: &[&str] =
            if self.support.level == Level::Mounts { &[READ_ONLY, BUSY] } else { &[DENIED] };
        let (sign, before) =
            signs.iter().find_map(|sign| Some((*sign, text_before(line, sign)?)))?;
        let named = paths_in(line, before);
        if named.is_empty() {
            return (sign == READ_ONLY && !self.is_open).then_some(Blocked { path: None });
        }
        let mut paths = named.iter().filter_map(|name| real_path(&cwd.join(name)));
        let path = paths.find(|path| !self.lets_write(path) && is_the_users(path))?;
        Some(Blocked { path: Some(path) })
    }
}

/// Whether the write would have worked with no sandbox.
fn is_the_users(path: &Path) -> bool {
    let existing = path.ancestors().find(|above| above.exists());
    existing.is_some_and(|own| rustix::fs::access(own, rustix::fs::Access::WRITE_OK).is_ok())
}

/// What stands before the sign, if the line is an error and does not just speak of one.
fn text_before<'a>(line: &'a str, sign: &str) -> Option<&'a str> {
    let (before, after) = line.split_once(sign)?;
    let before = before.strip_suffix(|c: char| c.is_ascii_alphabetic())?;
    let follows_a_cause =
        before.trim().is_empty() || [": ", "] ", "("].iter().any(|end| before.ends_with(end));
    let ends_it = after.trim().is_empty()
        || [":", ",", ")", " (os error", " @ "].iter().any(|start| after.starts_with(start));
    (follows_a_cause && ends_it).then_some(before)
}

/// Those in quotes, or else the word before the colon, as in `sh: 1: cannot create PATH: ...`.
fn paths_in<'a>(line: &'a str, before: &'a str) -> Vec<&'a str> {
    let quoted = |(at, open): (usize, char)| {
        let (_, close) = QUOTES.iter().find(|(own, _)| *own == open)?;
        let is_opening = at == 0 || line[..at].ends_with(' ');
        line[at + open.len_utf8()..].split_once(*close).map(|(path, _)| path).filter(|_| is_opening)
    };
    let paths: Vec<_> =
        line.char_indices().filter_map(quoted).filter(|path| !path.is_empty()).collect();
    let cause = before.strip_suffix(": ").filter(|cause| cause.contains(' ') && paths.is_empty());
    let start = |cause: &'a str| cause.rfind(" /").or(cause.rfind(' ')).map(|at| &cause[at + 1..]);
    paths.into_iter().chain(cause.and_then(start)).collect()
}

#[cfg(test)]
mod tests {
    use super::super::{Access, Support};
    use super::*;

    #[test]
    fn a_refused_write_is_told_from_talk_of_one() {
        let scratch = tempfile::tempdir().unwrap();
        let cwd = scratch.path().canonicalize().unwrap();
        let mut sandbox = Sandbox::new(Support { level: Level::Mounts, ..Support::OFF }, false);
        sandbox.set(&cwd.join("free"), Access::Write);
        let spaced = format!("open {}/a b: read-only file system", cwd.display());
        for (line, path) in [
            ("touch: cannot touch 'a b': Read-only file system", Some("a b")),
            ("mkdir: cannot create directory ‘a’: Read-only file system", Some("a")),
            ("sh: 1: can't create a: Read-only file system", Some("a")),
            ("OSError: [Errno 30] Read-only file system: 'a'", Some("a")),
            ("Error: EROFS: read-only file system, open 'a'", Some("a")),
            ("mv: cannot move 'free/a' to 'a': Read-only file system", Some("a")),
            (&spaced, Some("a b")),
            ("failed to open: a\n\nCaused by:\n  Read-only file system (os error 30)", Some("a")),
            ("  Read-only file system (os error 30)", None),
        ] {
            let path = path.map(|path| cwd.join(path));
            assert_eq!(sandbox.blocked_in(line, &cwd), [Blocked { path }], "{line}");
        }
        for line in [
            "test a_read-only file system_is_reported ... ok",
            "assert \"x: Read-only file system\" in error",
            "touch: cannot touch 'free/a': Read-only file system",
            "git@example.com: Permission denied (publickey).",
        ] {
            assert_eq!(sandbox.blocked_in(line, &cwd), [], "{line}");
        }
    }
}
