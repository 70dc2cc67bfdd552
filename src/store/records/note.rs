//! A note, and what is made of a draft before it is stored.

use std::borrow::Cow;

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::terms;
use crate::base::error::{Error, Result};
use crate::base::permissions::Policy;
use crate::base::secrets;
use crate::base::text::one_line;

/// The author of what a person wrote.
pub const USER: &str = "user";
const TEXT_LIMIT: usize = 4000;
const TAG_LIMIT: usize = 20;
const TAG_LENGTH: usize = 60;
const AUTOMATIC_LENGTH: usize = 500;

/// What a note is.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// How things are
    #[default]
    Fact,
    /// What must or must not be done
    Constraint,
    /// What was chosen
    Decision,
    /// How a piece of work ended
    Outcome,
}

/// A stored note.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    /// It is never given to another note.
    pub id: i64,
    /// As it was written.
    pub text: String,
    /// What it is.
    pub kind: NoteKind,
    /// In lower case. They are searched like the text.
    pub tags: Vec<String>,
    /// [`USER`], `tower`, or an agent's name.
    pub author: String,
    /// In RFC 3339.
    pub created: String,
    /// Every project sees it.
    pub global: bool,
    /// The note that has taken its place.
    pub superseded_by: Option<i64>,
    /// The permission flag of the turn that wrote it.
    #[serde(skip, default = "most_trusted")]
    pub(crate) trust: Policy,
}

fn most_trusted() -> Policy {
    Policy::All
}

impl Note {
    /// Else text that a reading turn picked up could give orders to one that may do anything.
    pub(crate) fn may_go_into(&self, turn: Policy) -> bool {
        self.author == USER || self.trust >= turn
    }
}

/// A note to be stored.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// At most 4,000 characters. Secrets are taken out, unless the author is [`USER`].
    pub text: String,
    /// What it is.
    pub kind: NoteKind,
    /// At most 20.
    pub tags: Vec<String>,
    /// Only [`USER`] may write a global note, or supersede one of the user's.
    pub author: String,
    /// For every project.
    pub global: bool,
    /// The note whose place it takes.
    pub supersedes: Option<i64>,
}

/// What became of a draft.
#[derive(Clone, Debug, Serialize)]
pub struct Added {
    /// The note as it is stored.
    #[serde(flatten)]
    pub note: Note,
    /// It was there already.
    pub duplicate: bool,
}

#[derive(Debug)]
pub(crate) struct NewNote {
    pub draft: Draft,
    pub project: String,
    pub digest: Vec<u8>,
    pub trust: Policy,
}

impl std::fmt::Display for Added {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = if self.duplicate { "Already known" } else { "Remembered" };
        write!(f, "{verb} as note {}", self.note.id)
    }
}

impl Draft {
    /// A fact with no tags.
    pub fn new(author: &str, text: &str) -> Self {
        Self { author: author.into(), text: text.into(), ..Self::default() }
    }

    /// The tower's own short note on how some work ended. Each part gets its share of the room.
    pub(crate) fn outcome(tag: &str, parts: &[&str]) -> Self {
        let short = |part: &&str| {
            let head = &part[..part.floor_char_boundary(TEXT_LIMIT * 4)];
            one_line(&secrets::scrub(head), AUTOMATIC_LENGTH / 2)
        };
        let text = parts.iter().map(short).collect::<Vec<_>>().join(" ");
        Self { kind: NoteKind::Outcome, tags: vec![tag.into()], ..Self::new("tower", &text) }
    }

    pub(crate) fn prepare(mut self, project: String, trust: Policy) -> Result<NewNote> {
        self.text = self.text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
        self.tags = self.tags.iter().map(|tag| tag.trim().to_lowercase()).collect();
        self.tags.retain(|tag| !tag.is_empty());
        if self.text.is_empty() {
            return Err(Error::usage("the note is empty", "say what is to be remembered"));
        } else if self.text.chars().nth(TEXT_LIMIT).is_some() {
            let message = format!("the note is longer than {TEXT_LIMIT} characters");
            return Err(Error::usage(message, "split it, or name the file that has the rest"));
        } else if self.global && self.author != USER {
            return Err(Error::usage("only the user may write a global note", "leave that out"));
        }
        if self.author != USER {
            self.text = secrets::scrub(&self.text);
            self.tags = self.tags.iter().map(|tag| secrets::scrub(tag)).collect();
        }
        let plain = ComposingNormalizerBorrowed::new_nfc().normalize(&self.text).to_lowercase();
        let words: Vec<_> = plain.trim_end_matches(['.', '。']).split_whitespace().collect();
        let digest = Sha256::digest(words.join(" "))[..16].into();
        Ok(NewNote { digest, project, trust, draft: self })
    }
}

/// The note's terms, a space apart. Fails if it has too many tags.
pub(crate) fn terms_of(text: &str, tags: &[String]) -> Result<String> {
    if tags.len() > TAG_LIMIT || tags.iter().any(|tag| tag.chars().nth(TAG_LENGTH).is_some()) {
        let message = format!("a note takes {TAG_LIMIT} tags of {TAG_LENGTH} characters at most");
        return Err(Error::usage(message, "give fewer or shorter ones"));
    }
    Ok(terms::of(&normal(&format!("{text} {}", tags.join(" "))), true).join(" "))
}

/// Without accents, and with wide and narrow letters as plain ones.
pub(crate) fn normal(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let parts = DecomposingNormalizerBorrowed::new_nfkd().normalize_iter(text.chars());
    let bare = parts.filter(|c| !matches!(c, '\u{300}'..='\u{36f}'));
    ComposingNormalizerBorrowed::new_nfc().normalize_iter(bare).collect()
}
