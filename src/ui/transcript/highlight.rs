//! Colours for code, from the terminal's own palette, so that they suit any theme.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::rows::{ACCENT, BAD, DIM, GOOD, NOTICE, PLAIN, Row, has_colour};

/// Past these a block stays plain, since a grammar can be slow.
const LONGEST_LINE: usize = 400;
const MOST_LINES: usize = 1000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let (keyword, name) = (AnsiColor::Magenta.on_default(), AnsiColor::Blue.on_default());
    let styles = [
        ("comment", DIM),
        ("string", GOOD),
        ("constant", NOTICE),
        ("keyword.operator", PLAIN),
        ("keyword", keyword),
        ("storage", keyword),
        ("entity.name", name),
        ("support", ACCENT),
        ("markup.inserted", GOOD),
        ("markup.deleted", BAD),
        ("meta.diff", ACCENT),
    ];
    styles.into_iter().filter_map(|(scope, style)| Some((Scope::new(scope).ok()?, style))).collect()
});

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
        let syntax = (has_colour() && !language.is_empty())
            .then(|| SYNTAXES.find_syntax_by_token(language))
            .flatten();
        Self { state: syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new())), lines: 0 }
    }

    pub fn row(&mut self, line: &str) -> Row {
        self.lines += 1;
        let state =
            self.state.as_mut().filter(|_| line.len() <= LONGEST_LINE && self.lines <= MOST_LINES);
        let Some((Ok(changes), scopes)) =
            state.map(|(parser, scopes)| (parser.parse_line(line, &SYNTAXES), scopes))
        else {
            return Row::of(PLAIN, line);
        };
        let mut row = Row::default();
        for (text, change) in ScopeRegionIterator::new(&changes, line) {
            scopes.apply(change).ok();
            let style_of = |scope: &Scope| {
                STYLES.iter().find(|(known, _)| known.is_prefix_of(*scope)).map(|(_, style)| *style)
            };
            row.push(scopes.as_slice().iter().rev().find_map(style_of).unwrap_or(PLAIN), text);
        }
        row
    }
}
