//! Finding the user's own words in a prompt. Only those can give the tower an order.
//!
//! Zed puts a selection wherever the user put it. CodeCompanion sends shared files as text, and the
//! words last. avante wraps the words and adds the earlier ones again.

use std::borrow::Cow;

use super::editor::Editor;
use super::{Raw, array, quote};
use crate::base::clip::ends_of;

const OPEN: &str = "<previous_user_message>";
const CLOSE: &str = "</previous_user_message>";
const AVANTES_FOOTER: &str = "<system_context>Continuing";
/// After an error avante sends the earlier messages in their order, and not the newest first.
const IN_ORDER: &str = "previous ACP session";
/// CodeCompanion writes this in the place of `#{buffer}`, which is as a selection is in Zed.
const BUFFER: [&str; 2] = ["file `", "` (with buffer number: "];
/// ACP's way to say that a block is not for the user.
const FOR_THE_AGENT: &str = r#"{"audience":["assistant"]}"#;

pub struct Words<'a> {
    blocks: Vec<Raw<'a>>,
    /// The block in which they start.
    at: Option<usize>,
    shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// All text is the user's.
    Plain,
    ContextFirst,
    Wrapped,
}

/// Whether a recorded block is one that the editor added.
pub fn is_context(block: Raw<'_>) -> bool {
    block.get("annotations").is_some_and(|annotations| annotations.json() == FOR_THE_AGENT)
}

/// The blocks of a recorded prompt that are the user's own.
pub fn typed(blocks: Raw<'_>) -> impl Iterator<Item = Raw<'_>> {
    blocks.items().into_iter().filter(|block| !is_context(*block))
}

impl<'a> Words<'a> {
    /// `blocks` is the prompt's JSON.
    pub fn find(blocks: &'a str, editor: Editor) -> Self {
        let blocks = Raw::trusted(blocks).items();
        let start = |(at, block): (usize, &Raw<'_>)| Some((at, ends_of(block.get("text")?, 512)));
        let mut texts: Vec<_> = blocks.iter().enumerate().filter_map(start).collect();
        texts.retain(|(_, start)| !start.trim().is_empty());
        let mut wrapped = texts.iter().filter(|(_, start)| start.starts_with(OPEN));
        let (shape, found) = match (texts.first(), texts.last()) {
            (_, Some((_, last))) if last.starts_with(AVANTES_FOOTER) => {
                let is_in_order = last.contains(IN_ORDER);
                (Shape::Wrapped, if is_in_order { wrapped.next_back() } else { wrapped.next() })
            }
            (Some((_, first)), last)
                if editor == Editor::CodeCompanion
                    || (texts.len() > 1 && first.starts_with("Sharing ")) =>
            {
                (Shape::ContextFirst, last)
            }
            (first, _) => (Shape::Plain, first),
        };
        Self { at: found.map(|(at, _)| *at), blocks, shape }
    }

    pub fn has_no_blocks(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Their text, if it starts with `@` or `/`. No other is decoded, since it may be long.
    pub fn order(&self) -> Option<String> {
        let text = self.blocks[self.at?].get("text")?;
        let is_order = self.split(&ends_of(text, 4096)).1.trim_start().starts_with(['@', '/']);
        is_order.then(|| text.text().map(|text| self.split(&text).1.to_owned()))?
    }

    /// What the user has put ahead of the order's block and behind it, with each mention as its path.
    pub fn around_the_order(&self) -> [String; 2] {
        let Some(at) = self.at else { return Default::default() };
        let as_text = |block: &Raw<'_>| {
            let uri = block.get("resource").unwrap_or(*block).get("uri").and_then(Raw::text);
            let path = uri.map(|uri| uri.trim_start_matches("file://").to_owned());
            block.get("text").and_then(Raw::text).map(String::from).or(path).unwrap_or_default()
        };
        if self.shape != Shape::Plain {
            return [self.split(&as_text(&self.blocks[at])).0.into(), String::new()];
        }
        let typed = |blocks: &[Raw<'_>]| {
            blocks.iter().filter(|block| !is_context(**block)).map(as_text).collect()
        };
        [typed(&self.blocks[..at]), typed(&self.blocks[at + 1..])]
    }

    /// The user has attached something. The Neovim plugins attach files unasked.
    pub fn have_company(&self) -> bool {
        let is_blank = |block: &Raw<'_>| {
            block.get("text").is_some_and(|text| ends_of(text, 512).trim().is_empty())
        };
        let count =
            self.blocks.iter().filter(|block| !is_blank(block) && !is_context(**block)).count();
        self.shape == Shape::Plain && count > 1
    }

    /// An agent sees a slash command only at the very start.
    pub fn come_first(&self) -> bool {
        self.at == Some(0) && self.shape != Shape::Wrapped
    }

    /// The JSON of each block that the editor has put ahead, and will not send again.
    pub fn context(&self) -> Vec<String> {
        let ahead = self.at.filter(|_| self.shape == Shape::ContextFirst).unwrap_or(0);
        let texts = self.blocks[..ahead].iter().filter(|block| block.get("text").is_some());
        texts.map(|block| block.json().into()).collect()
    }

    /// The prompt as the editor sent it, with `rest` in the place of the order.
    pub fn replaced_by(&self, rest: &str) -> String {
        let block = |(at, block): (usize, &Raw<'a>)| match Some(at) == self.at {
            true => self.rewritten(*block, Some(rest), true).map(Cow::from),
            false => Some(block.json().into()),
        };
        array(self.blocks.iter().enumerate().filter_map(block))
    }

    /// The prompt less the editor's own text, where it has any. `rest` takes the place of the order.
    pub fn bare(&self, rest: Option<&str>) -> Option<String> {
        self.without_additions(rest, |_| None)
    }

    /// The same for the journal, which keeps the context and marks it.
    pub fn for_the_record(&self) -> Option<String> {
        self.without_additions(None, |block| {
            let marked = || block.fields().with(&[("annotations", Some(FOR_THE_AGENT))]);
            (self.shape == Shape::ContextFirst).then(marked)
        })
    }

    fn without_additions(
        &self,
        rest: Option<&str>,
        addition: impl Fn(Raw<'_>) -> Option<String>,
    ) -> Option<String> {
        let block = |(at, block): (usize, &Raw<'_>)| match block.get("text") {
            _ if Some(at) == self.at => self.rewritten(*block, rest, false),
            Some(_) => addition(*block),
            None => Some(block.json().into()),
        };
        let has_additions = self.shape != Shape::Plain && self.blocks.len() > 1;
        (has_additions && self.at.is_some())
            .then(|| array(self.blocks.iter().enumerate().filter_map(block)))
    }

    /// `None` when nothing is left of the block.
    fn rewritten(&self, block: Raw<'_>, rest: Option<&str>, wraps: bool) -> Option<String> {
        let block = block.fields();
        let text = block.text("text")?;
        let (lead, words) = self.split(&text);
        let mut text = [lead, rest.unwrap_or(words)].concat();
        if wraps && self.shape == Shape::Wrapped {
            text = [OPEN, &text, CLOSE].concat();
        }
        (!text.is_empty()).then(|| block.with(&[("text", Some(&quote(&text)))]))
    }

    /// The mentions of buffers at the start, and the words behind it.
    fn split<'t>(&self, text: &'t str) -> (&'t str, &'t str) {
        if self.shape == Shape::Wrapped {
            let text = text.strip_prefix(OPEN).unwrap_or(text);
            return ("", text.strip_suffix(CLOSE).unwrap_or(text));
        }
        let behind = |text: &&'t str| {
            let (path, behind) =
                text.trim_start().strip_prefix(BUFFER[0])?.split_once(BUFFER[1])?;
            behind.split_once(") ").filter(|_| !path.contains('\n')).map(|(_, words)| words)
        };
        let words = std::iter::successors(Some(text), behind).last().unwrap_or(text);
        text.split_at(text.len() - words.len())
    }
}
