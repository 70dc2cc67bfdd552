//! Where the user stands in the repository, which decides whether a task may be applied.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::git::Git;
use crate::base::error::{Error, Kind, Result};

const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// `None` when it is detached.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
    /// Such as `rebase`, while one is under way.
    pub operation: Option<String>,
}

impl Head {
    /// Empty outside a repository.
    pub fn of(root: &Path) -> Self {
        let Some(own) = crate::base::repository::git_folders(root)
            .into_iter()
            .next()
            .filter(|_| crate::base::repository::is_repository(root))
        else {
            return Self::default();
        };
        let git = Git::at(root);
        let (commit, name) =
            match git.run(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]) {
                Ok(both) => {
                    (both.lines().next().map(String::from), both.lines().nth(1).map(String::from))
                }
                Err(_) => (None, git.run(&["symbolic-ref", "HEAD"]).ok()),
            };
        Self {
            branch: name.and_then(|name| name.strip_prefix("refs/heads/").map(String::from)),
            commit,
            operation: OPERATIONS
                .iter()
                .find(|(file, _)| own.join(file).exists())
                .map(|(_, name)| (*name).into()),
        }
    }

    fn name(&self) -> String {
        match (&self.branch, &self.commit) {
            (Some(branch), _) => format!("the branch {branch}"),
            (None, Some(commit)) => format!("the commit {commit:.8}"),
            (None, None) => "no branch".into(),
        }
    }

    pub fn check_is_at_rest(&self) -> Result<()> {
        let Some(operation) = &self.operation else { return Ok(()) };
        Err(Error::new(
            Kind::Conflict,
            format!("a {operation} is under way"),
            "finish or abort it, then try again",
        ))
    }

    /// New commits on the same branch do not matter.
    pub fn check_is_on(&self, began: &Self) -> Result<()> {
        if self.branch == began.branch && (self.branch.is_some() || self.commit == began.commit)
            || *began == Self::default()
        {
            return Ok(());
        }
        let message = format!("the task began on {}, and you are on {}", began.name(), self.name());
        Err(Error::new(
            Kind::Conflict,
            message,
            "switch back, or make a commit of it with `tower task commit --branch NAME`",
        ))
    }
}
