//! `/agent NAME`, `@NAME` and the commands that go to one agent, at the start of the user's words.

use crate::catalog::Registry;
use crate::router::commands::is_the_towers;

/// The built-in agent that does tasks.
pub const RUN: &str = "run";

#[derive(Debug, PartialEq)]
pub enum Address<'a> {
    /// `/agent NAME`: for this and all later prompts. The name may be empty.
    Command { name: &'a str, rest: &'a str },
    /// `@NAME`, or a command of that agent's: for this prompt.
    Mention { name: &'a str, rest: String },
}

impl<'a> Address<'a> {
    /// A word after `@` that names no agent is left alone: editors write files that way.
    /// `/AGENT:NAME` is an agent's command whose name the tower has taken.
    pub fn parse(text: &'a str, registry: &Registry) -> Option<Self> {
        let word = |text: &'a str, ends: fn(char) -> bool| {
            let (word, rest) = text.split_once(ends).unwrap_or((text, ""));
            (word, rest.trim_start())
        };
        let is_agent = |name: &str| name.len() <= 64 && registry.knows(name);
        let text = text.trim_start();
        if let Some(after) = text.strip_prefix('@') {
            let (name, rest) = word(after, |c| c.is_whitespace() || ",:，：".contains(c));
            return is_agent(name).then(|| Self::Mention { name, rest: rest.into() });
        }
        match word(text.strip_prefix('/')?, char::is_whitespace) {
            ("run", "") => Some(Self::Mention { name: RUN, rest: " ".into() }),
            ("run", rest) => Some(Self::Mention { name: RUN, rest: rest.into() }),
            ("task", _) => Some(Self::Mention { name: RUN, rest: text.into() }),
            ("agent", rest) => {
                let (name, rest) = word(rest, char::is_whitespace);
                Some(Self::Command { name, rest })
            }
            (command, _) => {
                let (name, command) = command.split_once(':')?;
                let rest = format!("/{}", &text[name.len() + 2..]);
                (is_the_towers(command) && is_agent(name)).then_some(Self::Mention { name, rest })
            }
        }
    }

    /// For text that the user has piped in, and sent to `target`.
    pub fn parse_quoted(text: &'a str, registry: &Registry, target: Option<&str>) -> Option<Self> {
        Self::parse(text, registry)
            .filter(|_| target.is_none() || !text.trim_start().starts_with('@'))
    }

    pub fn name(&self) -> &'a str {
        let (Self::Command { name, .. } | Self::Mention { name, .. }) = self;
        name
    }

    /// The prompt behind the address.
    pub fn rest(&self) -> &str {
        match self {
            Self::Command { rest, .. } => rest,
            Self::Mention { rest, .. } => rest,
        }
    }
}
