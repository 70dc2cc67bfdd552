//! Examples in documentation, which Cargo and Python run as tests.

use std::path::Path;

use diffy::{DiffOptions, Line};

/// For each line, whether it is part of an example.
fn marks(text: &str, is_rust: bool) -> Vec<bool> {
    let mut is_inside = false;
    let mark = |line: &str| {
        let line = line.trim();
        let comment = line.strip_prefix("///").or(line.strip_prefix("//!")).map(str::trim);
        let is_fence = comment.is_some_and(|comment| comment.starts_with("```"));
        is_inside = match is_rust {
            true => comment.is_some() && is_inside != is_fence,
            false if line.is_empty() || line.contains("\"\"\"") || line.contains("'''") => false,
            false => is_inside || line.starts_with(">>>"),
        };
        is_inside && !is_fence
    };
    text.lines().map(mark).collect()
}

/// The new text, with the examples that it edits as they were. `None` if it edits none.
pub fn as_they_were(path: &Path, old: &str, new: &str) -> Option<String> {
    let is_rust = path.extension().is_some_and(|ending| ending == "rs");
    if !old.contains(if is_rust { "```" } else { ">>> " }) {
        return None;
    }
    let (was_example, is_example) = (marks(old, is_rust), marks(new, is_rust));
    let mut lines: Vec<_> = new.split_inclusive('\n').collect();
    let patch = DiffOptions::new().set_context_len(0).create_patch(old, new);
    for hunk in patch.hunks().iter().rev() {
        // Lines count from 1, and an empty range names the line before it.
        let [removed, added] = [hunk.old_range(), hunk.new_range()].map(|range| {
            let start = range.start() - usize::from(!range.is_empty());
            start..start + range.len()
        });
        let mut marks = was_example[removed.clone()].iter().chain(&is_example[added.clone()]);
        if !removed.is_empty() && marks.all(|mark| *mark) {
            let old_lines = hunk.lines().iter().filter_map(|line| match line {
                Line::Delete(text) => Some(*text),
                _ => None,
            });
            lines.splice(added, old_lines);
        }
    }
    Some(lines.concat()).filter(|own| own != new)
}
