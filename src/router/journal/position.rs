//! A place in a conversation, which is the same however its entries were batched.

use serde::{Deserialize, Serialize};

use super::Entry;
use crate::base::json::string;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub turn: u32,
    /// Behind the turn's prompt. Text counts by its bytes, and any other entry as one.
    offset: usize,
}

impl Position {
    pub fn advance(&mut self, entry: &Entry<'_>) {
        match entry {
            Entry::Prompt { .. } => *self = Self { turn: self.turn + 1, offset: 0 },
            Entry::Text { text, .. } => self.offset += text.len(),
            _ => self.offset += 1,
        }
    }

    /// What lies behind `cut` of an escaped text that starts here. A cut that fits no character gives all.
    pub fn rest_of(self, text: &str, cut: Self) -> &str {
        let is_whole =
            |head: &str| string::checked_length(format!("{head}\"").as_bytes()) == Some(head.len());
        let parts = text.split_at_checked(cut.offset.saturating_sub(self.offset));
        parts
            .filter(|(head, _)| cut.turn == self.turn && is_whole(head))
            .map_or(text, |(_, rest)| rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_cut_only_between_characters() {
        let (start, text) = (Position { turn: 1, offset: 10 }, r"a\né\u4e2dz");
        let rest = |bytes: usize| start.rest_of(text, Position { turn: 1, offset: 10 + bytes });
        assert_eq!([1, 3, 5, 11].map(rest), [r"\né\u4e2dz", r"é\u4e2dz", r"\u4e2dz", "z"]);
        assert_eq!([2, 4, 8, 99].map(rest), [text; 4]);
    }
}
