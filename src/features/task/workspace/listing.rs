//! Deciding which of the user's files a snapshot holds. Nothing is read but folders.

use std::collections::HashSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::folders::{self, Kind};
use crate::base::changes::AnyPath;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::features::task::git::Git;

/// What git ignores is copied up to this size, for each folder or file.
const SMALL_BYTES: u64 = 16 << 20;
const SMALL_ENTRIES: usize = 1000;
const BYTE_LIMIT: u64 = 20 << 30;
const ENTRY_LIMIT: usize = 1_000_000;

pub struct Listed {
    pub path: PathBuf,
    pub about: Metadata,
    pub is_ignored: bool,
}

#[derive(Default)]
pub struct Listing {
    /// A folder comes before what it holds.
    pub entries: Vec<Listed>,
    /// What is not copied, but may be shown or linked to.
    pub shared: Vec<(AnyPath, Kind)>,
    /// The tower's own folders, and what cannot be read.
    pub left_out: Vec<AnyPath>,
}

struct Lister<'a> {
    root: &'a Path,
    own_folders: Vec<PathBuf>,
    ignored: HashSet<PathBuf>,
    included: Option<Gitignore>,
    listing: Listing,
    bytes: u64,
}

/// With `honours_includes`, what `.worktreeinclude` names is listed whatever its size.
pub fn list(home: &Home, root: &Path, honours_includes: bool) -> Result<Listing> {
    let own_folders = home.folders().into_iter().chain([home.cache()]);
    let own_folders = own_folders
        .filter_map(|own| Some(own.canonicalize().ok()?.strip_prefix(root).ok()?.into()));
    let included = if honours_includes { includes(root)? } else { None };
    let mut lister = Lister {
        root,
        own_folders: own_folders.collect(),
        ignored: HashSet::new(),
        included,
        listing: Listing::default(),
        bytes: 0,
    };
    root.read_dir().map_err(|cause| Error::users_file("read", root, cause))?;
    lister.add_folder(Path::new(""), false)?;
    Ok(lister.listing)
}

fn includes(root: &Path) -> Result<Option<Gitignore>> {
    let file = root.join(".worktreeinclude");
    let Some(text) = crate::base::files::read_settings(&file)? else { return Ok(None) };
    let mut patterns = GitignoreBuilder::new("");
    for (number, line) in text.lines().enumerate() {
        patterns
            .add_line(None, line)
            .map_err(|cause| crate::base::files::mistake(&file, number + 1, &cause.to_string()))?;
    }
    Ok(patterns.build().ok())
}

impl Lister<'_> {
    fn add_folder(&mut self, folder: &Path, is_ignored: bool) -> Result<()> {
        let absolute = self.root.join(folder);
        let Ok(children) = absolute.read_dir() else {
            self.listing.left_out.extend(self.listing.entries.pop().map(|own| AnyPath(own.path)));
            return Ok(());
        };
        let children: Vec<_> = children
            .flatten()
            .filter_map(|own| Some((folder.join(own.file_name()), own.metadata().ok()?)))
            .collect();
        if !is_ignored && children.iter().any(|(path, _)| path.ends_with(".git")) {
            // Where git fails, nothing counts as ignored, and the folders' kinds decide alone.
            let ignored = Git::at(&absolute).ignored().unwrap_or_default();
            self.ignored.extend(ignored.into_iter().map(|path| folder.join(path)));
        }
        children.into_iter().try_for_each(|(path, about)| self.add(path, about, is_ignored))
    }

    fn add(&mut self, path: PathBuf, about: Metadata, is_in_ignored: bool) -> Result<()> {
        let (absolute, is_folder) = (self.root.join(&path), about.is_dir());
        let is_ignored = is_in_ignored || self.ignored.contains(&path);
        let holds_own = self.own_folders.iter().any(|own_folder| own_folder.starts_with(&path));
        if self.own_folders.contains(&path) || !(is_folder || about.is_file() || about.is_symlink())
        {
            self.listing.left_out.push(AnyPath(path));
            return Ok(());
        }
        let is_large = || !is_small(&absolute, &about, &mut (0, 0));
        let kind = match folders::kind_of(&absolute, is_folder) {
            _ if holds_own => None,
            // A project may commit a few packages, as test data.
            Some(Kind::Packages)
                if path.ends_with("node_modules") && !is_ignored && !is_large() =>
            {
                None
            }
            Some(kind) => Some(kind),
            None if is_ignored && !is_in_ignored && is_large() => Some(Kind::Large),
            None => None,
        };
        match kind {
            Some(Kind::Large) if self.add_included(&path, &about)? => {}
            Some(kind) => self.listing.shared.push((AnyPath(path), kind)),
            None => {
                self.push(Listed { path: path.clone(), about, is_ignored })?;
                if is_folder {
                    self.add_folder(&path, is_ignored)?;
                }
            }
        }
        Ok(())
    }

    /// Says whether `.worktreeinclude` names anything there.
    fn add_included(&mut self, path: &Path, about: &Metadata) -> Result<bool> {
        let Some(included) = &self.included else { return Ok(false) };
        let mut is_wanted = included.matched_path_or_any_parents(path, about.is_dir()).is_ignore();
        if !is_wanted && !about.is_dir()
            || !(about.is_dir() || about.is_file() || about.is_symlink())
        {
            return Ok(false);
        }
        self.push(Listed { path: path.into(), about: about.clone(), is_ignored: true })?;
        let children = about.is_dir().then(|| self.root.join(path).read_dir().ok()).flatten();
        for child in children.into_iter().flatten().flatten().collect::<Vec<_>>() {
            let Ok(about) = child.metadata() else { continue };
            is_wanted |= self.add_included(&path.join(child.file_name()), &about)?;
        }
        if !is_wanted {
            self.listing.entries.pop();
        }
        Ok(is_wanted)
    }

    fn push(&mut self, listed: Listed) -> Result<()> {
        self.bytes += if listed.about.is_file() { listed.about.len() } else { 0 };
        if self.bytes > BYTE_LIMIT || self.listing.entries.len() >= ENTRY_LIMIT {
            return Err(Error::usage(
                format!(
                    "{} has over {} GiB or {ENTRY_LIMIT} files to copy; the last was {}",
                    self.root.display(),
                    BYTE_LIMIT >> 30,
                    listed.path.display()
                ),
                "have git ignore the large folders, which are then not copied",
            ));
        }
        self.listing.entries.push(listed);
        Ok(())
    }
}

/// It stops counting as soon as the answer is no.
fn is_small(path: &Path, about: &Metadata, (entries, bytes): &mut (usize, u64)) -> bool {
    *entries += 1;
    *bytes += if about.is_file() { about.len() } else { 0 };
    let mut counts = (*entries, *bytes);
    let children = about.is_dir().then(|| path.read_dir().ok()).flatten();
    let fits = *entries <= SMALL_ENTRIES
        && *bytes <= SMALL_BYTES
        && children.into_iter().flatten().flatten().all(|own| {
            own.metadata().map_or(true, |about| is_small(&own.path(), &about, &mut counts))
        });
    (*entries, *bytes) = counts;
    fits
}
