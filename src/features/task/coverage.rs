//! Whether checks that pass have run the changed code at all.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::checks::{self, MANIFESTS, all_pass, is_source};
use super::record::Verdict;
use super::verdict::{Judge, Judgement};
use crate::base::changes::{Changes, listed};
use crate::base::error::Result;

const MOST_PACKAGES: usize = 8;

impl Judge<'_> {
    /// A check that passes with a package spoiled does not cover it.
    pub(super) async fn check_coverage(&mut self, judgement: &mut Judgement) -> Result<()> {
        let (context, task, changes) = (self.context, self.task, self.changes);
        let has_manifest = |folder: &Path| {
            let exists = |file: PathBuf| {
                changes
                    .get(&file)
                    .map_or_else(|| task.root.join(&file).exists(), |own| own.after.is_some())
            };
            MANIFESTS.iter().any(|name| exists(folder.join(name)))
        };
        let package_of = |path: &Path| {
            path.ancestors().find(|folder| has_manifest(folder)).unwrap_or(Path::new("")).to_owned()
        };
        let own = package_of(&task.check_folder);
        let changed: BTreeSet<_> = folders_with_code(changes).map(package_of).collect();
        let may_leak = judgement.verdict == Verdict::Passing
            && (self.workspace.may_leak(context) || borrows_python(&task.root));
        let doubtful: Vec<_> =
            changed.into_iter().filter(|package| *package != own || may_leak).collect();
        let mut uncovered = Vec::new();
        for package in doubtful.iter().take(MOST_PACKAGES) {
            let is_meant = |path: &Path| {
                let is_code = if *package == own {
                    changes.get(path).is_some()
                } else {
                    is_source(path) || changes.get(path).is_some()
                };
                is_code
                    && path.starts_with(package)
                    && !is_manifest(path)
                    && path.parent().map(package_of).as_ref() == Some(package)
            };
            let stage = self.workspace.stage_spoiled(context, task, changes, is_meant)?;
            let purpose = format!("whether {} is covered", Path::new(".").join(package).display());
            if all_pass(&checks::run(context, task, &stage, &purpose).await?) {
                uncovered.push(package);
            }
        }
        if uncovered.contains(&&own) {
            judgement.verdict = Verdict::Unverified;
            judgement.notes.push("The checks pass even with the changed files spoiled. They may have run other files than the copy's: your own, if there is no sandbox, or another checkout's through its virtual environment.".into());
        } else if !uncovered.is_empty() {
            let names = uncovered.iter().map(|own| {
                if own.as_os_str().is_empty() { Path::new("the top folder") } else { own }
            });
            judgement.hold_back(format!(
                "No check covers {}: they pass even with all its code spoiled.",
                listed(names)
            ));
        } else if doubtful.len() > MOST_PACKAGES {
            judgement.hold_back(format!("It changes {} packages, and only {MOST_PACKAGES} were tried for a check that covers them.", doubtful.len()));
        }
        let folders = folders_with_code(changes).map(|folder| task.root.join(folder)).collect();
        let mut packages = checks::npm_packages(&task.root, &folders);
        if let Some(other) =
            packages.find_map(|package| checks::found_elsewhere(&task.root, package))
        {
            judgement.hold_back(format!(
                "Other packages were tested with {}, not with this change. Install the packages in this checkout.",
                other.display()
            ));
        }
        Ok(())
    }
}

/// In a linked worktree, an active environment from elsewhere may import the main checkout's code.
fn borrows_python(root: &Path) -> bool {
    std::env::var_os("VIRTUAL_ENV").is_some_and(|active| !Path::new(&active).starts_with(root))
        && crate::base::repository::git_folders(root).len() > 1
}

fn is_manifest(path: &Path) -> bool {
    MANIFESTS.iter().any(|manifest| path.ends_with(manifest))
}

/// Each folder in which source code or a manifest has changed, once.
pub fn folders_with_code(changes: &Changes) -> impl Iterator<Item = &Path> {
    let code = changes.files().filter(|(path, _)| is_source(path) || is_manifest(path));
    code.filter_map(|(path, _)| path.parent()).collect::<BTreeSet<_>>().into_iter()
}
