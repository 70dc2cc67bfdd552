//! What a message, a tool call, a question or a patch holds for a reader.

use serde::Serialize;

use crate::acp::{Object, Raw, field};
use crate::base::clip::clip;
use crate::base::diff;
use crate::base::text::sanitize;

/// `tower session export` has the whole.
const TEXT_LIMIT: usize = 256 << 10;
const IMAGE_LIMIT: usize = 8 << 20;
/// SVG is not among them, since it is a document.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content {
    Text {
        text: String,
    },
    Change(Change),
    /// `url` holds the image itself.
    Image {
        url: String,
    },
    Link {
        url: String,
        name: String,
    },
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    pub path: String,
    /// Ahead of the first hunk, it may say that the file is new, deleted or binary.
    pub hunks: String,
}

impl Content {
    pub fn text(text: &str) -> Self {
        Self::Text { text: sanitize(&clip(text, TEXT_LIMIT)) }
    }

    /// Of an ACP content block.
    pub fn of_block(block: &Object<'_>) -> Self {
        let source = block.get("resource").map_or(block.clone(), Raw::fields);
        let (kind, data) = (block.text(field::MIME_TYPE).unwrap_or_default(), block.text("data"));
        let is_shown = IMAGE_TYPES.contains(&&*kind);
        if let Some(data) = data.filter(|data| is_shown && (1..=IMAGE_LIMIT).contains(&data.len()))
        {
            return Self::Image { url: format!("data:{kind};base64,{data}") };
        }
        match (source.text("uri"), source.text("text")) {
            (Some(url), _) => {
                let name = block.text("title").or(block.text("name")).unwrap_or(url.clone());
                Self::Link { name: name.into(), url: url.into() }
            }
            (None, Some(text)) => Self::text(&text),
            (None, None) => Self::text(&super::attachment(block)),
        }
    }

    /// Each part of a tool call's `content`.
    pub fn of_tool(update: &Object<'_>) -> Vec<Self> {
        let part = |part: Raw<'_>| {
            let part = part.fields();
            let Some(new) = part.text(field::NEW_TEXT) else {
                return Some(Self::of_block(&part.get("content")?.fields()));
            };
            // Claude gives no old text when it overwrites a file.
            let old = part.text(field::OLD_TEXT);
            let hunks = old.map_or_else(|| diff::of_writing(&new), |old| diff::of_edit(&old, &new));
            let path = part.text("path")?.into();
            Some(Self::Change(Change { path, hunks: clip(&hunks, TEXT_LIMIT) }))
        };
        update.items("content").into_iter().filter_map(part).collect()
    }
}

impl Change {
    /// Of a question's `detail`, which is empty unless the question is about changes.
    pub fn in_question(detail: &str) -> Vec<Self> {
        let files = detail.strip_prefix("=== ").into_iter().flat_map(|all| all.split("\n=== "));
        let file = |file: &str| {
            let (path, hunks) = file.split_once('\n').unwrap_or((file, ""));
            Self { path: path.into(), hunks: hunks.into() }
        };
        files.map(file).collect()
    }

    /// Of a patch in git's form.
    pub fn in_patch(patch: &str) -> Vec<Self> {
        let (mut files, mut is_in_hunk) = (Vec::<Self>::new(), false);
        for line in patch.split_inclusive('\n') {
            is_in_hunk = line.starts_with("@@") || (is_in_hunk && !line.starts_with("diff "));
            if let Some(names) = line.strip_prefix("diff --git ") {
                // It names the file twice, as `a/PATH b/PATH`.
                let names = names.trim_end_matches('\n');
                let path = names.get(names.len() / 2 + 1..).unwrap_or(names).replacen("b/", "", 1);
                files.push(Self { path, hunks: String::new() });
            } else if let Some(file) = files.last_mut() {
                let facts = ["new ", "deleted ", "old ", "GIT binary", "Files "];
                if is_in_hunk || facts.iter().any(|start| line.starts_with(start)) {
                    file.hunks += line;
                }
            }
        }
        files
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_text_cannot_pass_for_another_files_name() {
        let hunks = diff::hunks("", "=== b.txt\ndiff --git a/c b/c\n");
        let paths = |files: Vec<Change>| Vec::from_iter(files.into_iter().map(|file| file.path));
        assert_eq!(paths(Change::in_question(&format!("=== a\n{hunks}=== z\n"))), ["a", "z"]);
        let patch = format!("diff --git a/a b b/a b\n--- x\n+++ y\n{hunks}diff --git a/z b/z\n");
        assert_eq!(paths(Change::in_patch(&patch)), ["a b", "z"]);
    }
}
