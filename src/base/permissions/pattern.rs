//! The patterns of `--allow`, such as `pytest *`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::shell::{self, Word};
use super::{Reach, reading};

/// Commands that write in `.git`, and change no file of the project.
const GIT_LEAVES_FILES: [&str; 7] = ["add", "branch", "commit", "fetch", "notes", "push", "tag"];
/// The same for the second word of `gh`, as in `gh pr create`.
const GH_LEAVES_FILES: [&str; 9] =
    ["checks", "comment", "create", "diff", "edit", "list", "review", "status", "view"];

/// The words of one command. A last `*` stands for any further words, and one inside a word for any text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    source: String,
    words: Vec<Word>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let source = source.trim();
        match shell::parse(source).as_deref() {
            Some([words]) if !words[0].expands => {
                Ok(Self { source: source.into(), words: words.clone() })
            }
            _ => Err(format!(
                "`{source}` is not one command that starts with its program, such as 'pytest *'; allow each command of a chain by itself"
            )),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        source.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl Pattern {
    pub fn matches(&self, command: &[Word]) -> bool {
        let (fixed, takes_more) = match self.words.split_last() {
            Some((last, fixed)) if last.expands && last.text == "*" => (fixed, true),
            _ => (&self.words[..], false),
        };
        let fits = |(own, word): (&Word, &Word)| match own.expands {
            // `tests/*` must not lead out of `tests`, and a brace makes several words of one.
            true => {
                own == word
                    || (crate::base::text::fits_wildcards(&own.text, &word.text)
                        && !word.text.split('/').any(|part| part == "..")
                        && !(word.expands && word.text.contains('{')))
            }
            false => own == word,
        };
        (command.len() == fixed.len() || takes_more && command.len() > fixed.len())
            && fixed.iter().zip(command).all(fits)
    }

    /// What the sandbox has to leave writable for its commands to work.
    pub fn reach(&self) -> Reach {
        let word = |at: usize| self.words.get(at).map_or("", |word| &word.text);
        match word(0).rsplit('/').next() {
            Some("git") if reading::GIT_READS.contains(&word(1)) => Reach::Nothing,
            Some("git") if GIT_LEAVES_FILES.contains(&word(1)) => Reach::FolderAndGit,
            Some("gh") if GH_LEAVES_FILES.contains(&word(2)) => Reach::FolderAndGit,
            Some("git" | "gh") => Reach::Repository,
            _ => Reach::Folder,
        }
    }
}
