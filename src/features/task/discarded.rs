//! Noticing that an agent has thrown away uncommitted work in passing, as with a forgotten `git stash`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::git::{self, Git};
use super::record::Task;
use crate::base::changes::{Activity, Change, Changes, Objects};

const READ_SIZE: usize = 4 << 20;
/// More changed files than this are listed by git in full, since a command line has its limit.
const MOST_ARGUMENTS: usize = 200;
const DISCARDING: [&str; 5] = ["stash", "reset", "checkout", "restore", "clean"];

/// The files that a turn changed without meaning to, as far as its calls show. `top` is where it worked.
pub fn side_effects<'a>(
    changed: impl Iterator<Item = &'a Path>,
    activity: &Activity,
    top: &Path,
) -> Vec<PathBuf> {
    let discards = activity.commands.iter().any(|command| {
        let mut words = command.text.split(|c: char| !c.is_alphanumeric());
        words.any(|word| word == "git") && words.any(|word| DISCARDING.contains(&word))
    });
    let named = activity.named_by_commands(top);
    let is_meant = |path: &Path| {
        activity.edits.contains_key(&top.join(path))
            || path.ancestors().any(|folder| named.iter().any(|name| name.matches_path(folder)))
    };
    let has_commands = !activity.commands.is_empty();
    changed.filter(|path| has_commands && (discards || !is_meant(path))).map(Into::into).collect()
}

/// Of the `suspects`, those in which nothing is left of the user's uncommitted work.
pub fn lost_work(
    task: &Task,
    request: &str,
    changes: &Changes,
    objects: &Objects,
    suspects: &BTreeSet<PathBuf>,
) -> Vec<PathBuf> {
    let is_asked_for = |path: &Path| {
        path.file_name().is_some_and(|name| request.contains(&*name.to_string_lossy()))
    };
    let suspects: Vec<_> = changes
        .files()
        .filter(|(path, _)| suspects.contains(*path) && !is_asked_for(path))
        .collect();
    if suspects.is_empty() {
        return Vec::new();
    }
    let git = Git::at(&task.root).with("GIT_LITERAL_PATHSPECS", "1");
    let paths = suspects.iter().map(|(path, _)| path.as_os_str());
    let paths: Vec<_> = paths.filter(|_| suspects.len() <= MOST_ARGUMENTS).collect();
    let run = |command: &str, paths: &[&OsStr]| {
        let args: Vec<_> =
            command.split(' ').map(OsStr::new).chain(paths.iter().copied()).collect();
        git.with("GIT_OPTIONAL_LOCKS", "0").bytes(&args, b"").unwrap_or_default()
    };
    let listed = |command| git::paths(&run(command, &paths)).collect::<BTreeSet<_>>();
    let untracked = listed("ls-files -z --others --exclude-standard --");
    let edited = listed("diff -z --name-only --no-renames HEAD --");
    let is_moved = |change: &Change| changes.files().any(|(_, own)| own.after == change.before);
    let is_lost = |path: &Path, change: &Change| {
        if change.before.is_some() && change.after.is_none() {
            return (untracked.contains(path) || edited.contains(path)) && !is_moved(change);
        }
        edited.contains(path) && {
            let command = "diff --no-color --no-ext-diff --no-textconv -U0 HEAD --";
            let patch = run(command, &[path.as_os_str()]);
            let [before, after] =
                [&change.before, &change.after].map(|own| objects.text_of(own.as_ref(), READ_SIZE));
            takes_back(&String::from_utf8_lossy(&patch), &before, &after)
        }
    };
    let lost = suspects.iter().filter(|(path, change)| is_lost(path, change));
    lost.map(|(path, _)| (*path).into()).collect()
}

/// Whether each line that the user's `patch` adds is gone again, and each that it removes is back.
fn takes_back(patch: &str, before: &str, after: &str) -> bool {
    let mut growth = std::collections::HashMap::<&str, isize>::new();
    for (text, step) in [(before, -1), (after, 1)] {
        text.lines().for_each(|line| *growth.entry(line.trim()).or_default() += step);
    }
    let grown = |line: &str| growth.get(line.trim()).copied().unwrap_or_default();
    let mut rows = patch.lines().skip_while(|row| !row.starts_with("@@"));
    rows.all(|row| match row.split_at_checked(1) {
        Some((_, line)) if line.trim().is_empty() => true,
        Some(("+", line)) => grown(line) < 0,
        Some(("-", line)) => grown(line) > 0,
        _ => true,
    })
}
