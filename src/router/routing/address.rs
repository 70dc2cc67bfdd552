//! `/agent NAME` and `@NAME` at the start of a prompt.

use crate::catalog::Registry;

#[derive(Debug, PartialEq)]
pub enum Address<'a> {
    /// `/agent NAME`: for this and all later prompts. The name may be empty.
    Command { name: &'a str, rest: &'a str },
    /// `@NAME`, or `/run` for the agent of that name: for this prompt.
    Mention { name: &'a str, rest: &'a str },
}

impl<'a> Address<'a> {
    /// A word after `@` that names no agent is left alone: editors write files that way.
    pub fn parse(text: &'a str, registry: &Registry) -> Option<Self> {
        let word = |text: &'a str, ends: fn(char) -> bool| {
            let (word, rest) = text.split_once(ends).unwrap_or((text, ""));
            (word, rest.trim_start())
        };
        let text = text.trim_start();
        if let Some(after) = text.strip_prefix('@') {
            let (name, rest) = word(after, |c| c.is_whitespace() || ",:，：".contains(c));
            return (name.len() <= 64 && registry.knows(name))
                .then_some(Self::Mention { name, rest });
        }
        if let ("/run", rest) = word(text, char::is_whitespace) {
            return Some(Self::Mention {
                name: "run",
                rest: if rest.is_empty() { " " } else { rest },
            });
        }
        let after = text
            .strip_prefix("/agent")
            .filter(|after| after.chars().next().is_none_or(char::is_whitespace))?;
        let (name, rest) = word(after.trim_start(), char::is_whitespace);
        Some(Self::Command { name, rest })
    }

    pub fn name(&self) -> &'a str {
        let (Self::Command { name, .. } | Self::Mention { name, .. }) = self;
        name
    }

    /// The prompt behind the address.
    pub fn rest(&self) -> &'a str {
        let (Self::Command { rest, .. } | Self::Mention { rest, .. }) = self;
        rest
    }
}
