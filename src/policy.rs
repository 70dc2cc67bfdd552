//! What a headless agent may do without a person's consent.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::tool::Tool;

/// The kernel's own limit on links in one path.
const LINK_LIMIT: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    DenyAll,
    Reads,
    Edits,
    All,
}

impl Policy {
    pub fn flag(self) -> &'static str {
        match self {
            Self::DenyAll => "--deny-all",
            Self::Reads => "--approve-reads",
            Self::Edits => "--approve-edits",
            Self::All => "--approve-all",
        }
    }
}

/// Where edits count as inside. Both have their links resolved.
pub struct Folder {
    /// The agent's working folder, which relative paths count from.
    pub base: PathBuf,
    /// The caller's, which in a named session may be another.
    pub limit: PathBuf,
}

impl Tool {
    /// The least policy that allows it.
    pub fn needs(&self, folder: &Folder) -> Policy {
        let inside = |path: &String| {
            let path = resolve(&folder.base.join(path)).filter(|_| !path.starts_with('~'));
            // Git runs its hooks and configuration, so to write them is to run a command.
            let is_gits = |part: Component<'_>| part.as_os_str().eq_ignore_ascii_case(".git");
            path.is_some_and(|path| {
                path.strip_prefix(&folder.limit).is_ok_and(|below| !below.components().any(is_gits))
            })
        };
        if matches!(&*self.kind, "read" | "search" | "think") && self.command.is_none() {
            Policy::Reads
        } else if self.is_edit() && !self.paths.is_empty() && self.paths.iter().all(inside) {
            Policy::Edits
        } else {
            Policy::All
        }
    }
}

/// Where a write to `path` would land. `None` if that is in doubt: programs that tidy `..` away
/// before they open the file end up elsewhere than those that leave it to the kernel.
fn resolve(path: &Path) -> Option<PathBuf> {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => {
                tidied.pop();
            }
            part => tidied.push(part),
        }
    }
    let target = follow_links(path, &mut 0)?;
    (target == follow_links(&tidied, &mut 0)?).then_some(target)
}

/// Unlike `canonicalize`, it works for files that do not exist yet, and for links to such.
fn follow_links(path: &Path, links: &mut usize) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        if let Ok(target) = resolved.read_link() {
            *links += 1;
            if *links > LINK_LIMIT {
                return None;
            }
            resolved = follow_links(&resolved.parent()?.join(target), links)?;
        }
    }
    Some(resolved)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use serde_json::{Value, json};

    use super::*;
    use crate::wire::Raw;

    #[test]
    fn edits_are_covered_only_inside_the_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let folder = root.join("work");
        std::fs::create_dir_all(folder.join("src/deep")).unwrap();
        symlink(&root, folder.join("out")).unwrap();
        symlink("../missing", folder.join("dangling")).unwrap();
        symlink("loop", folder.join("loop")).unwrap();
        symlink("src/deep", folder.join("inner")).unwrap();
        let needs = |update: Value| {
            let mut tool = Tool::default();
            tool.merge(&Raw::trusted(&update.to_string()).fields());
            tool.needs(&Folder { base: folder.clone(), limit: folder.clone() })
        };
        let edit =
            |path: &str| needs(json!({"kind": "edit", "locations": [{"path": folder.join(path)}]}));

        for inside in ["new/file.txt", "src/../a", "inner/a", "out/work/a", ".gitignore"] {
            assert_eq!(edit(inside), Policy::Edits, "{inside}");
        }
        for outside in [
            "../a",
            "../work2/a",
            "out/a",
            "dangling",
            "loop",
            "new/../../a",
            "inner/../../a",
            ".git/hooks/x",
        ] {
            assert_eq!(edit(outside), Policy::All, "{outside}");
        }
        assert_eq!(needs(json!({"kind": "edit"})), Policy::All);
        let moved = json!({"kind": "edit", "locations": [{"path": "a"}], "rawInput": {"files": [{"movePath": "/etc/a"}]}});
        assert_eq!(needs(moved), Policy::All);
        assert_eq!(needs(json!({"kind": "read"})), Policy::Reads);
        assert_eq!(
            needs(json!({"kind": "read", "rawInput": {"command": "cat a > b"}})),
            Policy::All
        );
    }
}
