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
/// With one of these, a request may mean that a file which it names should lose what it holds.
const REPLACING: [&str; 9] = [
    "revert",
    "discard",
    "undo ",
    "restore",
    "roll back",
    "throw away",
    "regenerate",
    "overwrite",
    "from scratch",
];
const DELETING: [&str; 3] = ["delete", "remove", "clean"];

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

/// Of the `suspects`, those that have lost the user's uncommitted work.
pub fn lost_work(
    task: &Task,
    request: &str,
    changes: &Changes,
    objects: &Objects,
    suspects: &BTreeSet<PathBuf>,
) -> Vec<PathBuf> {
    let suspects: Vec<_> = changes
        .files()
        .filter(|(path, change)| suspects.contains(*path) && !is_asked_for(request, path, change))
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
            let is_as_committed = || {
                let committed = Path::new("HEAD:.").join(path);
                !after.is_empty()
                    && run("cat-file blob", &[committed.as_os_str()]) == after.as_bytes()
            };
            takes_back(&String::from_utf8_lossy(&patch), &before, &after) || is_as_committed()
        }
    };
    let lost = suspects.iter().filter(|(path, change)| is_lost(path, change));
    lost.map(|(path, _)| (*path).into()).collect()
}

/// Naming a file is not enough, since most requests name the file that is to be mended.
fn is_asked_for(request: &str, path: &Path, change: &Change) -> bool {
    let says = |words: &[&str]| words.iter().any(|word| request.to_lowercase().contains(word));
    path.file_name().is_some_and(|name| request.contains(&*name.to_string_lossy()))
        && (says(&REPLACING) || (change.after.is_none() && says(&DELETING)))
}

/// Whether the lines that the user's `patch` adds are gone again, and those that it removes are back.
/// Two thirds are enough, since the agent's own work may have some of the same lines.
fn takes_back(patch: &str, before: &str, after: &str) -> bool {
    let unformatted = |line: &str| line.replace([' ', '\t', '\r', '"', '\'', ',', ';'], "");
    let mut growth = std::collections::HashMap::<String, isize>::new();
    for (text, step) in [(before, -1), (after, 1)] {
        text.lines().for_each(|line| *growth.entry(unformatted(line)).or_default() += step);
    }
    let rows = patch.lines().skip_while(|row| !row.starts_with("@@"));
    let rows =
        rows.filter(|row| row.starts_with(['+', '-']) && row.contains(char::is_alphanumeric));
    let is_taken_back = |row: &str| {
        let grown = growth.get(&unformatted(&row[1..])).copied().unwrap_or_default();
        if row.starts_with('+') { grown < 0 } else { grown > 0 }
    };
    let (gone, kept): (Vec<_>, Vec<_>) = rows.partition(|row| is_taken_back(row));
    !gone.is_empty() && gone.len() >= 2 * kept.len()
}
