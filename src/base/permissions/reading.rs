//! Commands that only read. Some agents have no other tool for looking at a file.

use super::shell::Word;

pub const GIT_READS: [&str; 8] =
    ["status", "diff", "log", "show", "blame", "grep", "ls-files", "rev-parse"];

/// A program, and its short and long options that write, run something or follow links.
const READERS: [(&str, &str, &[&str]); 16] = [
    ("cat", "", &[]),
    ("cut", "", &[]),
    ("echo", "", &[]),
    ("grep", "R", &["dereference-recursive"]),
    ("head", "", &[]),
    ("ls", "L", &["dereference"]),
    ("nl", "", &[]),
    ("printf", "v", &[]),
    ("pwd", "", &[]),
    ("rg", "Lz", &["pre", "follow", "search-zip", "hostname-bin"]),
    ("sort", "oT", &["output", "compress-program", "files0-from", "temporary-directory"]),
    ("stat", "", &[]),
    ("tail", "", &[]),
    ("tr", "", &[]),
    ("true", "", &[]),
    ("wc", "", &["files0-from"]),
];
const GIT_ACTS: (&str, &[&str]) =
    ("O", &["output", "ext-diff", "textconv", "open-files-in-pager", "show-signature"]);
const FIND_ACTS: [&str; 8] =
    ["-exec", "-ok", "-delete", "-fprint", "-fls", "-files0-from", "-follow", "-L"];

/// Whether it can do nothing but print the files that its words name.
pub fn only_reads(command: &[Word]) -> bool {
    let words: Vec<_> = command.iter().map(|word| word.text.as_str()).collect();
    let is_line_range = |script: &str| {
        let is_range = |range: &str| range.chars().all(|c| c.is_ascii_digit() || ",$".contains(c));
        script.split(';').all(|part| part.trim().strip_suffix('p').is_some_and(is_range))
    };
    match words[..] {
        ["sed", "-n", script, ref files @ ..] => {
            is_line_range(script) && !files.iter().any(|file| file.starts_with('-'))
        }
        ["uniq", ref options @ ..] => {
            options.iter().all(|option| option.len() > 1 && option.starts_with('-'))
        }
        ["find", ref rest @ ..] => {
            !rest.iter().any(|word| FIND_ACTS.iter().any(|act| word.starts_with(act)))
        }
        ["git", "--no-pager", verb, ref rest @ ..] | ["git", verb, ref rest @ ..] => {
            GIT_READS.contains(&verb) && lacks_options(rest, GIT_ACTS.0, GIT_ACTS.1)
        }
        [program, ref rest @ ..] => READERS
            .iter()
            .any(|(name, short, long)| *name == program && lacks_options(rest, short, long)),
        [] => false,
    }
}

/// Programs take the start of a long option for the whole.
fn lacks_options(words: &[&str], short: &str, long: &[&str]) -> bool {
    words.iter().all(|word| match (word.strip_prefix("--"), word.strip_prefix('-')) {
        (Some(option), _) => {
            let name = option.split('=').next().unwrap_or_default();
            name.is_empty() || !long.iter().any(|own| own.starts_with(name))
        }
        (None, Some(letters)) => !letters.contains(|letter| short.contains(letter)),
        (None, None) => true,
    })
}

/// The parts of a word that a program could take for a file: `-fFILE`, `--file=FILE`, or all of it.
pub fn possible_paths(word: &str) -> Vec<&str> {
    match word.strip_prefix('-') {
        Some(long) if long.starts_with('-') => {
            long.split_once('=').map(|(_, value)| value).into_iter().chain([word]).collect()
        }
        Some(_) => {
            let letters =
                word.char_indices().skip(1).take_while(|(_, c)| c.is_ascii_alphanumeric());
            letters.map(|(at, _)| &word[at + 1..]).chain([word]).collect()
        }
        None => vec![word],
    }
}
