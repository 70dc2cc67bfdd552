//! Running git. Unless asked to, it runs none of the user's hooks and needs no identity.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::base::error::{Error, Kind, Result};
use crate::base::text::one_line;

/// Set for a hook, from which the tower may be run.
pub const LOCATION_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"];
const SETTINGS: [&str; 5] = [
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "submodule.recurse=false",
];

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    is_users: bool,
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), variables: Vec::new(), is_users: false }
    }

    /// With the user's identity and hooks.
    pub fn for_the_user(&self) -> Self {
        Self { is_users: true, ..self.clone() }
    }

    pub fn with(&self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.variables.push((variable, value.as_ref().into()));
        git
    }

    /// The same repository, on other files.
    pub fn on_files_in(&self, folder: &Path) -> Self {
        let own = crate::base::repository::git_folders(&self.folder)
            .into_iter()
            .next()
            .unwrap_or(self.folder.join(".git"));
        Self { folder: folder.into(), ..self.with("GIT_DIR", own).with("GIT_WORK_TREE", folder) }
    }

    pub fn output<S: AsRef<OsStr>>(&self, args: &[S], input: &[u8]) -> Result<Output> {
        let mut command = Command::new("git");
        LOCATION_VARIABLES.iter().fold(&mut command, |command, name| command.env_remove(name));
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        if !self.is_users {
            command.args(["-c", "core.hooksPath=/dev/null"]);
            for role in ["AUTHOR", "COMMITTER"] {
                command
                    .env(format!("GIT_{role}_NAME"), "tower")
                    .env(format!("GIT_{role}_EMAIL"), "tower@localhost");
            }
        }
        command.args(args).current_dir(&self.folder).envs(self.variables.clone());
        let failed = |cause| {
            let message = format!("cannot run git in {}: {cause}", self.folder.display());
            Error::new(Kind::Failed, message, "install git 2.38 or later")
        };
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(failed)?;
        let stdin = child.stdin.take().filter(|_| !input.is_empty());
        // Git may answer before it has read all.
        std::thread::scope(|scope| {
            stdin.map(|mut stdin| scope.spawn(move || stdin.write_all(input)));
            child.wait_with_output().map_err(failed)
        })
    }

    pub fn bytes<S: AsRef<OsStr>>(&self, args: &[S], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(args, input)?;
        if !output.status.success() {
            let command = args
                .iter()
                .map(AsRef::as_ref)
                .find(|own| *own != "-c" && !own.as_bytes().contains(&b'='));
            let cause =
                one_line(&String::from_utf8_lossy(&[output.stderr, output.stdout].concat()), 600);
            let message = format!("git {} failed: {cause}", command.unwrap_or_default().display());
            return Err(Error::new(Kind::Failed, message, "put that right, then try again"));
        }
        Ok(output.stdout)
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args, b"")?).trim_end_matches('\n').into())
    }

    /// A folder with nothing else in it is one entry.
    pub fn ignored(&self) -> Result<Vec<PathBuf>> {
        let listed = self.bytes(
            &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"],
            b"",
        )?;
        Ok(paths(&listed).collect())
    }

    /// Those of the paths in `top` that this repository would ignore there. None, where git fails.
    pub fn ignores(&self, top: &Path, candidates: &[impl AsRef<Path>]) -> HashSet<PathBuf> {
        if candidates.is_empty() || !crate::base::repository::is_repository(&self.folder) {
            return HashSet::new();
        }
        // With `./` no name can be taken for one of git's patterns.
        let input = path_list(candidates.iter().map(|candidate| Path::new(".").join(candidate)));
        let output =
            self.on_files_in(top).output(&["check-ignore", "--no-index", "-z", "--stdin"], &input);
        let listed = output.map(|output| output.stdout).unwrap_or_default();
        paths(&listed).map(|own| own.strip_prefix(".").map(PathBuf::from).unwrap_or(own)).collect()
    }

    pub fn commit(&self, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
        let signs = self.is_users
            && self.run(&["config", "--bool", "commit.gpgSign"]).is_ok_and(|own| own == "true");
        let start = [
            "commit-tree",
            if signs { "--gpg-sign" } else { "--no-gpg-sign" },
            tree,
            "-m",
            message,
        ];
        self.run(&[&start[..], &parent.map_or(vec![], |parent| vec!["-p", parent])].concat())
    }
}

/// Reads what a command prints with `-z`.
pub fn paths(listed: &[u8]) -> impl Iterator<Item = PathBuf> {
    let names = listed.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name)).into())
}

/// The input of a command with `-z --stdin`.
pub fn path_list(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat())
        .collect()
}
