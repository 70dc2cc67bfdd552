//! Findings as Markdown. Whatever came from a file stays inside a code span, a link or a fence.

use super::findings::{Excerpt, Findings, Place};
use crate::base::markdown::{fenced, file_link, span};
use crate::base::text::reveal;

const MAX_LINE_CHARS: usize = 160;
const LINES_BEFORE: u32 = 1;
const LINES_AFTER: u32 = 4;

pub const NOTHING: &str = "I found nothing convincing for that in this workspace.\n";

pub fn how_to_ask_a_model(is_editor: bool) -> String {
    let how = if is_editor { "start your prompt with `@NAME`" } else { "pass `--target NAME`" };
    format!("\nThis was a plain search. To ask a model instead, {how}.\n")
}

pub fn heading(findings: &Findings) -> String {
    format!("{}:\n", findings.heading)
}

pub fn footer(findings: &Findings) -> Option<String> {
    (findings.left_out > 0).then(|| format!("\n{} more not shown.\n", findings.left_out))
}

/// `text` is the whole file. With the project's `root`, it links to the place.
pub fn citation(place: &Place, text: &str, root: Option<&std::path::Path>) -> String {
    let cite = |label: &str, line| match root {
        Some(root) => file_link(label, &root.join(&place.path), line),
        None => span(label),
    };
    let first = place.lines[0];
    let (wanted, focus) = match &place.excerpt {
        Excerpt::None => return format!("\n{}\n", cite(&place.path, None)),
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
    format!("\n{}\n{}", cite(&format!("{}:{first}", place.path), Some(first)), fenced("", &excerpt))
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
