//! Running git. Nothing here touches the user's index, runs their hooks or needs their identity.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::error::{Error, Kind, Result};
use crate::text::one_line;

/// Set for a hook, from which the tower may be run.
pub const LOCATION_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"];

#[derive(Clone)]
pub struct Git {
    pub folder: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
}

pub struct Change {
    /// `A`, `D`, `M` or `T`.
    pub status: char,
    pub path: String,
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), variables: Vec::new() }
    }

    pub fn with(&self, variable: &'static str, path: &Path) -> Self {
        Self {
            variables: [self.variables.clone(), vec![(variable, path.into())]].concat(),
            ..self.clone()
        }
    }

    pub fn output<S: AsRef<OsStr>>(&self, args: &[S], input: &[u8]) -> Result<Output> {
        let mut command = Command::new("git");
        LOCATION_VARIABLES.iter().fold(&mut command, |command, name| command.env_remove(name));
        for setting in [
            "core.hooksPath=/dev/null",
            "core.fsmonitor=false",
            "core.splitIndex=false",
            "core.safecrlf=false",
            "gc.auto=0",
            "submodule.recurse=false",
        ] {
            command.args(["-c", setting]);
        }
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "tower")
                .env(format!("GIT_{role}_EMAIL"), "tower@localhost");
        }
        // In a group of its own, so that Ctrl-C cannot stop it halfway through the user's files.
        command
            .args(args)
            .current_dir(&self.folder)
            .envs(self.variables.clone())
            .env("GIT_LITERAL_PATHSPECS", "1")
            .process_group(0);
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let failed = |cause| {
            Error::new(
                Kind::Failed,
                format!("cannot run git in {}: {cause}", self.folder.display()),
                "install git 2.38 or later",
            )
        };
        let mut child = child.map_err(failed)?;
        child.stdin.take().map(|mut stdin| stdin.write_all(input));
        child.wait_with_output().map_err(failed)
    }

    pub fn bytes<S: AsRef<OsStr>>(&self, args: &[S], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(args, input)?;
        if !output.status.success() {
            let (command, cause) = (
                args[0].as_ref().display(),
                one_line(&String::from_utf8_lossy(&output.stderr), 600),
            );
            return Err(Error::new(
                Kind::Failed,
                format!("git {command} failed in {}: {cause}", self.folder.display()),
                "put that right, then try again",
            ));
        }
        Ok(output.stdout)
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args, b"")?).trim_end_matches('\n').into())
    }

    /// For a command with `-z`.
    pub fn list(&self, args: &[&str]) -> Result<Vec<String>> {
        Ok(self.run(args)?.split_terminator('\0').map(String::from).collect())
    }

    /// A folder with nothing else in it is one entry, ending in `/`.
    pub fn ignored(&self) -> Result<Vec<String>> {
        self.list(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])
    }

    /// This, with a copy of its index at `path`. The copy keeps what git knows of unchanged files.
    pub fn on_copy_of_index(&self, path: &Path) -> Result<Self> {
        let index = self.folder.join(self.run(&["rev-parse", "--git-path", "index"])?);
        std::fs::remove_file(path).ok();
        if let Ok(written) = index.metadata().and_then(|index| index.modified()) {
            // Git trusts a file that is older than the index, so the copy must not seem newer.
            let copied = std::fs::copy(&index, path)
                .and_then(|_| std::fs::File::open(path)?.set_modified(written));
            copied.map_err(|cause| Error::file("write", path, cause))?;
        }
        Ok(self.with("GIT_INDEX_FILE", path))
    }

    /// The files as they are, untracked ones included.
    pub fn snapshot(&self) -> Result<String> {
        self.run(&["add", "--all"])?;
        self.run(&["write-tree"])
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.run(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    pub fn commit(&self, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
        let tree = format!("{tree}^{{tree}}");
        self.run(
            &[
                &["commit-tree", "--no-gpg-sign", &tree, "-m", message][..],
                &parent.map_or(vec![], |parent| vec!["-p", parent]),
            ]
            .concat(),
        )
    }

    pub fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        let fields =
            self.list(&["diff-tree", "-r", "-z", "--no-renames", "--name-status", from, to])?;
        Ok(fields
            .chunks_exact(2)
            .map(|pair| Change {
                status: pair[0].chars().next().unwrap_or('M'),
                path: pair[1].clone(),
            })
            .collect())
    }

    pub fn diff(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        self.bytes(&["diff-tree", "-r", "-p", "--binary", from, to], b"")
    }

    /// Empty when the tree has no such file.
    pub fn file(&self, tree: &str, path: &str) -> Vec<u8> {
        self.bytes(&["cat-file", "blob", &format!("{tree}:{path}")], b"").unwrap_or_default()
    }

    /// The tree with both sides' changes, and the files in it that hold a conflict.
    pub fn merge(&self, base: &str, ours: &str, theirs: &str) -> Result<(String, Vec<String>)> {
        let base = self.commit(base, None, "base")?;
        let (ours, theirs) =
            (self.commit(ours, Some(&base), "ours")?, self.commit(theirs, Some(&base), "theirs")?);
        let args =
            ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, &theirs];
        let output = self.output(&args, b"")?;
        let stdout =
            if output.status.code() == Some(1) { output.stdout } else { self.bytes(&args, b"")? };
        let mut fields = String::from_utf8_lossy(&stdout)
            .split_terminator('\0')
            .map(String::from)
            .collect::<Vec<_>>()
            .into_iter();
        Ok((fields.next().unwrap_or_default(), fields.collect()))
    }
}
