//! Colours for code.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::rows::{ACCENT, BAD, DIM, GOOD, NOTICE, PLAIN, Row, has_colour};

/// Past these a block stays plain, since a grammar can be slow.
const LONGEST_LINE: usize = 400;
const MOST_LINES: usize = 1000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

/// What a piece of code is, by the start of its scope. The first that fits counts.
static ROLES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let roles = [
        ("comment", "comment"),
        ("string", "string"),
        ("constant", "constant"),
        ("keyword.operator", ""),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("entity.name", "name"),
        ("support", "library"),
        ("markup.inserted", "string"),
        ("markup.deleted", "deleted"),
        ("meta.diff", "library"),
    ];
    roles.into_iter().filter_map(|(scope, role)| Some((Scope::new(scope).ok()?, role))).collect()
});

/// From the terminal's own palette, so that it suits any theme.
fn style_of(role: &str) -> Style {
    match role {
        "comment" => DIM,
        "string" => GOOD,
        "constant" => NOTICE,
        "keyword" => AnsiColor::Magenta.on_default(),
        "name" => AnsiColor::Blue.on_default(),
        "library" => ACCENT,
        "deleted" => BAD,
        _ => PLAIN,
    }
}

#[derive(Clone, Default)]
pub struct Highlighter {
    state: Option<(ParseState, ScopeStack)>,
    lines: usize,
}

impl Highlighter {
    /// `info` is what follows a code fence.
    pub fn new(info: &str) -> Self {
        let language = match info.trim().split([' ', ',']).next().unwrap_or_default() {
            "ts" | "tsx" | "typescript" | "jsx" => "js",
            "shell" | "zsh" | "console" => "sh",
            other => other,
        };
        let syntax =
            (!language.is_empty()).then(|| SYNTAXES.find_syntax_by_token(language)).flatten();
        Self { state: syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new())), lines: 0 }
    }

    pub fn for_terminal(info: &str) -> Self {
        Self::new(if has_colour() { info } else { "" })
    }

    pub fn row(&mut self, line: &str) -> Row {
        let mut row = Row::default();
        self.parts(line).into_iter().for_each(|(role, text)| row.push(style_of(role), text));
        row
    }

    /// The next line's pieces, each with its role, which is empty for plain text.
    pub fn parts<'a>(&mut self, line: &'a str) -> Vec<(&'static str, &'a str)> {
        self.lines += 1;
        let state =
            self.state.as_mut().filter(|_| line.len() <= LONGEST_LINE && self.lines <= MOST_LINES);
        let Some((Ok(changes), scopes)) =
            state.map(|(parser, scopes)| (parser.parse_line(line, &SYNTAXES), scopes))
        else {
            return vec![("", line)];
        };
        let role_of = |scope: &Scope| {
            ROLES.iter().find(|(known, _)| known.is_prefix_of(*scope)).map(|(_, role)| *role)
        };
        let (mut parts, mut rest) = (Vec::new(), line);
        for (text, change) in ScopeRegionIterator::new(&changes, line) {
            scopes.apply(change).ok();
            let role = scopes.as_slice().iter().rev().find_map(role_of).unwrap_or_default();
            let (part, behind) = rest.split_at(text.len());
            parts.push((role, part));
            rest = behind;
        }
        parts
    }
}
