//! Putting text into Markdown so that it stays text.

use std::path::Path;

use super::text::reveal;

/// For running text.
pub fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        // Neovim shows the backslashes, so there are none where Markdown needs none.
        let is_word = |side: Option<char>| side.is_some_and(char::is_alphanumeric);
        let is_inside_a_word =
            || is_word(text[..at].chars().next_back()) && is_word(text[at + 1..].chars().next());
        let is_markup =
            "\\`*[]<~&".contains(character) || (character == '_' && !is_inside_a_word());
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(character);
    }
    escaped
}

/// One line that reads the same in Neovim, which would show the backslashes of [`escaped`].
pub fn verbatim(text: &str) -> String {
    if escaped(text) == text { text.into() } else { span(text) }
}

/// For one of the tower's own sentences, which has commands in backticks and may quote an agent.
pub fn escaped_around_code(text: &str) -> String {
    let parts: Vec<_> = text.split('`').collect();
    let is_code = |at: usize| at % 2 == 1 && at + 1 < parts.len() && !parts[at].is_empty();
    let part = |(at, part): (usize, &&str)| if is_code(at) { span(part) } else { escaped(part) };
    parts.iter().enumerate().map(part).collect()
}

/// Inline code, with control characters and line ends spelled out.
pub fn span(text: &str) -> String {
    let (text, padding) = (reveal(text), if text.contains('`') { " " } else { "" });
    let ticks = backticks(&text, 1);
    format!("{ticks}{padding}{text}{padding}{ticks}")
}

/// A code block, ending in a line end.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = backticks(text, 3);
    format!("{fence}{language}\n{}\n{fence}\n", text.strip_suffix('\n').unwrap_or(text))
}

/// A link that an editor opens at that line.
pub fn file_link(label: &str, file: &Path, line: Option<u32>) -> String {
    let Ok(url) = url::Url::from_file_path(file) else { return span(label) };
    let url = url.as_str().replace('(', "%28").replace(')', "%29");
    let line = line.map(|line| format!("#L{line}:{line}")).unwrap_or_default();
    format!("[{}]({url}{line})", escaped(&reveal(label)))
}

/// More backticks than `text` has in a row.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
