//! Making a copy work at a path of its own, where it cannot be shown at the user's.

use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use regex::bytes::{Captures, Regex};

use super::folders::Kind;

/// `../../lib` is the farthest that is reached.
const LEVELS_ABOVE: usize = 2;
const MOST_NEIGHBOURS: usize = 1000;
/// Launchers and lists of paths are smaller.
const REWRITTEN_SIZE: u64 = 256 << 10;

/// Turns the paths in a text from one folder to another.
#[derive(Clone)]
pub struct Relocation {
    from: Regex,
    to: Vec<u8>,
}

impl Relocation {
    pub fn new(from: &Path, to: &Path) -> Self {
        let from: String =
            from.as_os_str().as_bytes().iter().map(|byte| format!("\\x{byte:02x}")).collect();
        let from = Regex::new(&format!(r"(?-u){from}(\.?$|\.\s|[^\w.\x80-\xff-])"))
            .expect("every byte is escaped");
        Self { from, to: to.as_os_str().as_bytes().into() }
    }

    fn bytes(&self, text: &[u8]) -> Vec<u8> {
        self.from.replace_all(text, |found: &Captures<'_>| [&self.to, &found[1]].concat()).into()
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into()
    }

    pub fn path(&self, path: &Path) -> PathBuf {
        std::ffi::OsString::from_vec(self.bytes(path.as_os_str().as_bytes())).into()
    }
}

/// Makes the copy's folder below `outer`, among links to the checkout's neighbours.
pub fn place_among_neighbours(root: &Path, outer: &Path) -> io::Result<PathBuf> {
    let mut chain: Vec<_> = root
        .ancestors()
        .take(LEVELS_ABOVE)
        .filter_map(|folder| folder.parent().zip(folder.file_name()))
        .collect();
    let mut place = outer.to_owned();
    fs::create_dir(&place)?;
    while let Some((parent, name)) = chain.pop() {
        let neighbours = parent.read_dir().into_iter().flatten().flatten().take(MOST_NEIGHBOURS);
        for own in neighbours.filter(|neighbours| {
            neighbours.file_name() != name && !neighbours.file_name().as_bytes().starts_with(b".")
        }) {
            symlink(own.path(), place.join(own.file_name()))?;
        }
        place.push(name);
        fs::create_dir(&place)?;
    }
    Ok(place)
}

/// Makes a folder that works like one of the user's, and leads to the copy where theirs leads to the checkout.
pub struct Mirror<'a> {
    pub relocation: Option<&'a Relocation>,
    /// Only a sandbox keeps a write from going through a link.
    pub may_link: bool,
}

impl Mirror<'_> {
    pub fn make(&self, kind: Kind, theirs: &Path, ours: &Path) -> io::Result<()> {
        if kind != Kind::Git {
            return self.copy(theirs, ours);
        }
        let folders = theirs.parent().map(crate::base::repository::git_folders).unwrap_or_default();
        let Some(shared) = folders
            .last()
            .filter(|_| theirs.parent().is_some_and(crate::base::repository::is_repository))
        else {
            return Ok(());
        };
        fs::create_dir_all(ours.join("objects/info"))?;
        let mut objects = shared.join("objects").into_os_string().into_vec();
        objects.push(b'\n');
        fs::write(ours.join("objects/info/alternates"), objects)?;
        for (position, folder) in folders.iter().enumerate() {
            for entry in folder.read_dir()? {
                let name = entry?.file_name();
                let is_one_of = |names: &[&str]| names.iter().any(|own| name == *own);
                // A linked worktree's own files come first, and the main one's must not fill the gaps.
                let is_for_main = position > 0
                    && (name.as_bytes().ends_with(b"HEAD")
                        || is_one_of(&["index", "rebase-merge", "rebase-apply"]));
                let is_left = is_one_of(&[
                    "objects",
                    "worktrees",
                    "modules",
                    "lfs",
                    "annex",
                    "commondir",
                    "gitdir",
                    "config.worktree",
                ]);
                if !is_for_main && !is_left && !name.as_bytes().ends_with(b".lock") {
                    Mirror { may_link: false, ..*self }
                        .copy(&folder.join(&name), &ours.join(&name))?;
                }
            }
        }
        let mut config =
            fs::OpenOptions::new().append(true).create(true).open(ours.join("config"))?;
        config.write_all(b"\n[core]\n\tbare = false\n\tworktree = ..\n")
    }

    /// What is there already stays, and what cannot be read is left out.
    fn copy(&self, theirs: &Path, ours: &Path) -> io::Result<()> {
        let Ok(about) = theirs.symlink_metadata() else { return Ok(()) };
        let relocation = self.relocation;
        if about.is_dir() && !(self.may_link && is_package(theirs)) {
            fs::create_dir_all(ours)?;
            let mut children = theirs.read_dir().into_iter().flatten().flatten();
            return children
                .try_for_each(|child| self.copy(&child.path(), &ours.join(child.file_name())));
        } else if ours.symlink_metadata().is_ok() {
            return Ok(());
        } else if about.is_symlink() {
            let target = theirs.read_link()?;
            return symlink(relocation.map_or(target.clone(), |own| own.path(&target)), ours);
        } else if about.is_dir() || (self.may_link && about.len() > REWRITTEN_SIZE) {
            return symlink(theirs, ours);
        }
        let Some(mut file) = about.is_file().then(|| fs::File::open(theirs).ok()).flatten() else {
            return Ok(());
        };
        let mut copy = fs::File::create(ours)?;
        match relocation.filter(|_| about.len() <= REWRITTEN_SIZE) {
            Some(relocation) => {
                let content = fs::read(theirs)?;
                copy.write_all(&if content.contains(&0) {
                    content
                } else {
                    relocation.bytes(&content)
                })?;
            }
            None => drop(io::copy(&mut file, &mut copy)?),
        }
        copy.set_permissions(about.permissions())?;
        copy.set_modified(about.modified()?)
    }
}

/// A folder that an installer replaces whole, and that says nothing of where the project is.
fn is_package(folder: &Path) -> bool {
    let [name, parent] = [Some(folder), folder.parent()]
        .map(|own| own.and_then(Path::file_name).unwrap_or_default().to_string_lossy());
    match &*parent {
        "site-packages" => name != "__pycache__" && !folder.join("direct_url.json").exists(),
        "node_modules" => !name.starts_with(['.', '@']),
        ".pnpm" => name != "node_modules",
        _ => parent.starts_with('@'),
    }
}

/// The folders inside the checkout from which the user's own Python imports, as after `pip install -e`.
pub fn python_imports(root: &Path) -> Vec<PathBuf> {
    const SCRIPT: &str = "import os, sys
for path in sys.path: print(path)
for name, module in list(sys.modules.items()):
    if name.startswith('__editable__'):
        for path in getattr(module, 'MAPPING', {}).values(): print(os.path.dirname(path))";
    // A Python inside the project could be a stranger's program.
    let python =
        which::which_all("python3").into_iter().flatten().find(|own| !own.starts_with(root));
    let ask = |python| {
        std::process::Command::new(python)
            .args(["-B", "-c", SCRIPT])
            .env_remove("PYTHONPATH")
            .current_dir("/")
            .output()
            .ok()
    };
    let listed = python.and_then(ask).map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listed)
        .lines()
        .map(PathBuf::from)
        .filter(|own| own.starts_with(root))
        .collect()
}
