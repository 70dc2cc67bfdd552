//! Noticing that an agent has thrown away uncommitted work in passing, as with a forgotten `git stash`.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::git::{self, Git};
use super::record::Task;
use crate::base::changes::{Activity, Change, Changes, Objects, Writes};

const READ_SIZE: usize = 4 << 20;
/// More changed files than this are listed by git in full, since a command line has its limit.
const MOST_ARGUMENTS: usize = 200;
/// Behind `git`, these can put committed files in the place of the user's, as `git show HEAD:a > a` does.
const DISCARDING: &str = "stash reset checkout restore clean switch show archive apply patch HEAD";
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
        words.any(|word| word == "git")
            && words.any(|word| DISCARDING.split(' ').any(|own| own == word))
    });
    let named = activity.named_by_commands(top, Writes::Surely);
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
    let texts = |change: &Change| {
        [&change.before, &change.after].map(|own| objects.text_of(own.as_ref(), READ_SIZE))
    };
    // Work that stands in another file now was moved.
    let new_lines = LazyCell::new(|| {
        let lines = changes.files().flat_map(|(_, change)| growth(&texts(change)));
        lines.filter(|(_, grown)| *grown > 0).map(|(line, _)| line).collect::<HashSet<_>>()
    });
    let has_moved = |lines: &[String]| mostly(lines.iter().map(|line| new_lines.contains(line)));
    let is_renamed = |change: &Change| changes.files().any(|(_, own)| own.after == change.before);
    let is_lost = |path: &Path, change: &Change| {
        let is_deleted = change.before.is_some() && change.after.is_none();
        if is_deleted && is_renamed(change) {
            return false;
        } else if !edited.contains(path) {
            let all_lines = || worded(texts(change)[0].lines());
            return is_deleted && untracked.contains(path) && !has_moved(&all_lines());
        }
        let command = "diff --no-color --no-ext-diff --no-textconv -U0 HEAD --";
        let patch = String::from_utf8_lossy(&run(command, &[path.as_os_str()])).into_owned();
        let rows = || patch.lines().skip_while(|row| !row.starts_with("@@"));
        let [added, removed] =
            ['+', '-'].map(|sign| worded(rows().filter_map(|row| row.strip_prefix(sign))));
        let texts = texts(change);
        let growth = growth(&texts);
        let grown = |line: &String| growth.get(line).copied().unwrap_or_default();
        let gone = added.iter().map(|line| grown(line) < 0);
        let is_taken_back = mostly(gone.chain(removed.iter().map(|line| grown(line) > 0)));
        let is_as_committed = || {
            let committed = Path::new("HEAD:.").join(path);
            run("cat-file blob", &[committed.as_os_str()]) == texts[1].as_bytes()
        };
        let is_text = !texts[1].is_empty();
        (is_deleted || is_taken_back || (is_text && is_as_committed())) && !has_moved(&added)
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

/// The lines that have a word, without what a formatter would change.
fn worded<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let lines = lines.filter(|line| line.contains(char::is_alphanumeric));
    lines.map(|line| line.replace([' ', '\t', '\r', '"', '\'', ',', ';'], "")).collect()
}

/// How much more often each line stands in the later text.
fn growth([before, after]: &[String; 2]) -> HashMap<String, isize> {
    let mut growth = HashMap::new();
    for (text, step) in [(before, -1), (after, 1)] {
        worded(text.lines()).into_iter().for_each(|line| *growth.entry(line).or_default() += step);
    }
    growth
}

/// Two thirds are enough, since the agent's own work may have some of the user's lines.
fn mostly(findings: impl Iterator<Item = bool>) -> bool {
    let (yes, no): (Vec<_>, Vec<_>) = findings.partition(|is_so| *is_so);
    !yes.is_empty() && yes.len() >= 2 * no.len()
}
