//! Finding an agent's program, also when the editor was started from the desktop with a bare PATH.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

const HOME_FOLDERS: [&str; 16] = [
    ".local/bin",
    "bin",
    ".cargo/bin",
    ".npm-global/bin",
    ".volta/bin",
    ".bun/bin",
    ".deno/bin",
    ".yarn/bin",
    ".local/share/pnpm",
    "Library/pnpm",
    ".asdf/shims",
    ".local/share/mise/shims",
    ".local/share/fnm/aliases/default/bin",
    ".nix-profile/bin",
    ".opencode/bin",
    "go/bin",
];
const SYSTEM_FOLDERS: &str = "/opt/homebrew/bin:/usr/local/bin:/home/linuxbrew/.linuxbrew/bin";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SearchPath {
    /// `PATH`, then the usual tool folders that it lacks.
    pub folders: Vec<PathBuf>,
    added: usize,
}

impl SearchPath {
    /// Relative entries of `PATH` are skipped: they would run a program out of a cloned project.
    pub fn current() -> Self {
        let split = |path: OsString| {
            std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect::<Vec<_>>()
        };
        let mut folders = split(std::env::var_os("PATH").unwrap_or_default());
        let given = folders.len();
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let below_home = home.iter().flat_map(|home| {
            HOME_FOLDERS.map(|folder| home.join(folder)).into_iter().chain(nvm_folders(home))
        });
        let system = split(std::env::var_os("TOWER_TOOL_FOLDERS").unwrap_or(SYSTEM_FOLDERS.into()));
        for folder in below_home.chain(system).chain(super::zed::node_folders()) {
            if !folders.contains(&folder) && folder.is_dir() {
                folders.push(folder);
            }
        }
        Self { added: folders.len() - given, folders }
    }

    pub fn added(&self) -> &[PathBuf] {
        &self.folders[self.folders.len() - self.added..]
    }

    pub fn find(&self, command: &str) -> Option<PathBuf> {
        which::which_in(command, std::env::join_paths(&self.folders).ok(), "/").ok()
    }

    /// The PATH for agents, whose scripts have to find `node` too. Nothing in it is replaced.
    pub fn for_children(&self) -> Option<String> {
        let given = std::env::var("PATH").ok().filter(|path| !path.is_empty());
        let added = self.added().iter().filter_map(|folder| folder.to_str());
        let all: Vec<_> = given.as_deref().into_iter().chain(added).collect();
        // With no PATH at all, a program falls back to the system's own.
        (given.is_some() && self.added > 0).then(|| all.join(":"))
    }
}

/// The newest Node first.
fn nvm_folders(home: &Path) -> Vec<PathBuf> {
    let versions = home.join(".nvm/versions/node").read_dir().into_iter().flatten().flatten();
    let mut versions: Vec<_> = versions.collect();
    versions.sort_by_cached_key(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        std::cmp::Reverse(
            name.split(['v', '.']).filter_map(|part| part.parse().ok()).collect::<Vec<u32>>(),
        )
    });
    versions.iter().map(|entry| entry.path().join("bin")).collect()
}
