//! Findings as Markdown. Whatever came from a file stays inside a code span or a fence.

use super::findings::{Excerpt, Findings, Place};
use crate::base::text::reveal;

const MAX_LINE_CHARS: usize = 160;
const LINES_BEFORE: u32 = 1;
const LINES_AFTER: u32 = 4;

pub const NOTHING: &str = "I found nothing convincing for that in this workspace.\n";

pub const NO_MODEL: &str = "\nThis was a plain search. To ask a model instead, name it: `@NAME` in an editor, or `--target NAME`.\n";

pub fn heading(findings: &Findings) -> String {
    format!("{}:\n", findings.heading)
}

pub fn footer(findings: &Findings) -> Option<String> {
    (findings.left_out > 0).then(|| format!("\n{} more not shown.\n", findings.left_out))
}

/// `text` is the whole file.
pub fn citation(place: &Place, text: &str) -> String {
    let first = place.lines[0];
    let (wanted, focus) = match &place.excerpt {
        Excerpt::None => return format!("\n{}\n", span(&place.path)),
        Excerpt::Lines(focus) => (place.lines.clone(), focus.as_str()),
        Excerpt::Passage => ((first - LINES_BEFORE..=first + LINES_AFTER).collect(), ""),
    };
    let last = wanted[wanted.len() - 1];
    let lines = (1..=last).zip(text.lines()).filter(|(number, _)| wanted.contains(number));
    let lines: Vec<_> = lines.filter(|(_, line)| !line.trim().is_empty()).collect();
    let indents = lines.iter().map(|(_, line)| line.len() - line.trim_ascii_start().len());
    let (indent, width) = (indents.min().unwrap_or(0), last.to_string().len());
    let excerpt: String = lines
        .iter()
        .map(|(number, line)| format!("{number:>width$}  {}\n", clip(&line[indent..], focus)))
        .collect();
    let fence = backticks(&excerpt, 3);
    format!("\n{}\n{fence}\n{excerpt}{fence}\n", span(&format!("{}:{first}", place.path)))
}

/// A bounded part of the line that shows `focus`.
fn clip(line: &str, focus: &str) -> String {
    let at = line.to_ascii_lowercase().find(&focus.to_ascii_lowercase()).unwrap_or(0);
    let is_late = at > MAX_LINE_CHARS * 3 / 4;
    let start = if is_late { line.floor_char_boundary(at - MAX_LINE_CHARS / 4) } else { 0 };
    let mut rest = line[start..].trim_end().chars();
    let shown: String = rest.by_ref().take(MAX_LINE_CHARS).collect();
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        mark(is_late),
        reveal(&shown.replace('\t', "  ")),
        mark(rest.next().is_some())
    )
}

fn span(text: &str) -> String {
    let (text, padding) = (reveal(text), if text.contains('`') { " " } else { "" });
    let ticks = backticks(&text, 1);
    format!("{ticks}{padding}{text}{padding}{ticks}")
}

/// More backticks than `text` has in a row.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
