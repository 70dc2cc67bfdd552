//! The variables under which a task's agents and checks run.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::folders::{self, Kind};
use super::private::{self, Relocation};
use super::snapshot::Snapshot;
use crate::base::changes::AnyPath;
use crate::catalog::SearchPath;
use crate::features::task::checks::MANIFESTS;
use crate::features::task::git::{Git, LOCATION_VARIABLES};

pub struct Environment {
    variables: BTreeMap<String, Option<String>>,
    /// The project's virtual environment, and whether the user made it: one that was cloned could
    /// hold a program that takes the place of the agent's interpreter.
    python: Option<(String, bool)>,
}

impl Environment {
    /// `private` is for a copy that lies at a path of its own.
    pub fn new(
        root: &Path,
        shared: &[(AnyPath, Kind)],
        check_folder: &Path,
        private: Option<(&Snapshot, &Relocation)>,
    ) -> Self {
        let moved = |text: &str| private.map_or(text.into(), |(_, own)| own.text(text));
        let mut variables: BTreeMap<_, _> =
            LOCATION_VARIABLES.map(|name| (name.to_owned(), None)).into();
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        for (name, value) in
            inherited.filter(|(name, value)| !name.starts_with("TOWER_") && moved(value) != *value)
        {
            variables.entry(name).or_insert(Some(moved(&value)));
        }
        let path = SearchPath::current().for_children().or(std::env::var("PATH").ok());
        variables.insert("PATH".into(), path.as_deref().map(moved));
        // Python trusts a cached module whose source has the same size and second.
        variables.insert("PYTHONDONTWRITEBYTECODE".into(), Some("1".into()));

        let packages =
            shared.iter().filter(|(_, kind)| *kind == Kind::Packages).map(|(path, _)| &path.0);
        let environments =
            packages.filter(|package| folders::is_virtual_environment(&root.join(package)));
        let nearness = |path: &&PathBuf| {
            let is_above = path.parent().is_some_and(|folder| check_folder.starts_with(folder));
            (is_above, is_above.then(|| path.iter().count()), path.ends_with(".venv"))
        };
        let python = environments.max_by_key(nearness).map(|own| {
            let tracked =
                Git::at(root).bytes(&["ls-files".as_ref(), "--".as_ref(), own.as_os_str()], b"");
            (
                moved(&root.join(own).to_string_lossy()),
                tracked.is_ok_and(|listed| listed.is_empty()),
            )
        });
        let has_python = |snapshot: &Snapshot| {
            snapshot
                .originals
                .iter()
                .any(|original| original.path.0.extension().is_some_and(|ending| ending == "py"))
        };
        let imports = if python.is_none() && private.is_some_and(|(own, _)| has_python(own)) {
            private::python_imports(root)
        } else {
            Vec::new()
        };
        if !imports.is_empty() {
            let all = imports
                .iter()
                .map(|import| import.to_string_lossy().into_owned())
                .chain(std::env::var("PYTHONPATH"));
            variables.insert("PYTHONPATH".into(), Some(moved(&all.collect::<Vec<_>>().join(":"))));
        }
        Self { variables, python }
    }

    pub fn variables(&self, is_for_agent: bool) -> BTreeMap<String, Option<String>> {
        let mut variables = self.variables.clone();
        if let Some((python, _)) =
            self.python.as_ref().filter(|(_, is_users)| *is_users || !is_for_agent)
        {
            let rest = variables.remove("PATH").flatten().unwrap_or_default();
            variables.insert("PATH".into(), Some(format!("{python}/bin:{rest}")));
            variables.insert("VIRTUAL_ENV".into(), Some(python.clone()));
        }
        variables
    }
}

/// Whether Cargo is set to build outside `target`, where a task may not write.
pub fn cargo_builds_elsewhere(root: &Path) -> bool {
    let variables = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
    let own = std::env::var_os("CARGO_HOME")
        .map_or(crate::base::files::expand_home("~/.cargo"), PathBuf::from);
    let mut files = root
        .ancestors()
        .map(|folder| folder.join(".cargo"))
        .chain([own])
        .map(|own| own.join("config.toml"));
    let moves_them = |file: PathBuf| {
        let settings = crate::base::files::read_settings(&file)
            .ok()
            .flatten()
            .and_then(|text| text.parse::<toml::Table>().ok());
        settings.is_some_and(|setting| {
            setting
                .get("build")
                .is_some_and(|build| build.get("target-dir").or(build.get("build-dir")).is_some())
        })
    };
    variables.iter().any(|name| std::env::var_os(name).is_some()) || files.any(moves_them)
}

/// The sandbox has a `/tmp` of its own, where `../lib` of a project directly in it would be missing.
pub fn neighbours_in_tmp(root: &Path) -> Vec<PathBuf> {
    let entries = root
        .parent()
        .filter(|parent| *parent == Path::new("/tmp"))
        .and_then(|parent| parent.read_dir().ok());
    let is_users = |path: &PathBuf| {
        path.symlink_metadata()
            .is_ok_and(|about| about.is_dir() && about.uid() == rustix::process::geteuid().as_raw())
    };
    let is_project =
        |path: &PathBuf| MANIFESTS.iter().chain(&[".git"]).any(|name| path.join(name).exists());
    entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|own| own.path())
        .filter(|own| own != root && is_users(own) && is_project(own))
        .collect()
}
