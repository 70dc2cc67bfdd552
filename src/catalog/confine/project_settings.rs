//! A project's own agent settings, which can run programs, and keeping them from an agent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::trust;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::base::permissions::{Permissions, Policy};
use crate::catalog::{Agent, BRANDS, lay_over, merge_json, paths, rules};
use crate::process::Launch;

/// For all of a project's instructions together.
const INSTRUCTIONS_LIMIT: usize = 128 << 10;
/// Outside a repository, links are looked for among this many files.
const WALK_LIMIT: usize = 100_000;

/// The folders whose settings an agent in `cwd` may load, the outermost first. Those in the home
/// folder are the user's own.
pub fn folders(cwd: &Path) -> Vec<PathBuf> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
    let mut folders: Vec<_> =
        cwd.ancestors().filter(|folder| !home.starts_with(folder)).map(PathBuf::from).collect();
    folders.reverse();
    folders
}

/// As the agent sees them.
pub fn find<'a>(
    cwd: &Path,
    names: impl Iterator<Item = &'a String>,
    permissions: &Permissions,
) -> Vec<PathBuf> {
    let names: BTreeSet<_> = names.collect();
    let in_folder = |folder: PathBuf| names.iter().map(move |name| folder.join(name));
    // Codex's own sandbox leaves empty folders of these names.
    folders(cwd)
        .into_iter()
        .flat_map(in_folder)
        .filter(|path| files::has_content(&permissions.outside_the_sandbox(path)))
        .collect()
}

/// By their real paths.
pub fn of_any_agent(agent: &Agent, cwd: &Path, permissions: &Permissions) -> Vec<PathBuf> {
    let names = BRANDS.values().chain([&agent.manifest]).flat_map(|own| &own.project.settings);
    find(cwd, names.chain([&crate::catalog::project::FILE.to_owned()]), permissions)
        .iter()
        .filter_map(|path| files::real_path(path))
        .collect()
}

/// The settings that are kept from one agent, and how.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeftOut {
    pub found: Vec<PathBuf>,
    /// The sandbox shows empty ones in their place.
    pub is_masked: bool,
    /// The agent is told to ignore them.
    is_switched_off: bool,
}

impl LeftOut {
    pub fn decide(
        home: &Home,
        agent: &Agent,
        cwd: &Path,
        permissions: &Permissions,
        can_mask: bool,
    ) -> Result<Self> {
        if permissions.trusts_project
            || permissions.policy == Policy::All
            || permissions.hides_project()
        {
            return Ok(Self::default());
        }
        let project = &agent.manifest.project;
        let found = find(cwd, project.settings.iter(), permissions);
        if found.is_empty() || trust::covers(home, cwd, permissions, &found) {
            return Ok(Self::default());
        }
        let top = crate::base::repository::root(cwd);
        let stays_put = |path: &PathBuf| {
            let target = permissions.outside_the_sandbox(path).read_link().ok();
            let is_inside = |real: PathBuf| real.starts_with(&top) && !cwd.starts_with(real);
            target.is_none()
                || (target == path.read_link().ok() && path.canonicalize().is_ok_and(is_inside))
        };
        let can_mask = can_mask && found.iter().all(stays_put);
        let needs_masks = agent.is_pane()
            || project.off.is_none()
            || found
                .iter()
                .any(|path| runs_all_the_same(agent, &permissions.outside_the_sandbox(path)));
        let left_out = Self {
            is_masked: can_mask && (needs_masks || project.prefers_masks),
            is_switched_off: project.off.is_some() && !(can_mask && project.prefers_masks),
            found,
        };
        if needs_masks && !can_mask {
            return Err(Error::new(
                Kind::PermissionDenied,
                format!(
                    "{} would run this project's own settings ({}), which you have not trusted",
                    agent.name,
                    left_out.listed(cwd)
                ),
                "read them and run `tower trust`, pass --trust, or choose another agent",
            ));
        }
        Ok(left_out)
    }

    pub fn names(&self, cwd: &Path) -> Vec<PathBuf> {
        self.found.iter().map(|path| path.strip_prefix(cwd).unwrap_or(path).into()).collect()
    }

    fn listed(&self, cwd: &Path) -> String {
        self.names(cwd).iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
    }

    pub fn note(&self, cwd: &Path) -> Option<String> {
        (!self.found.is_empty()).then(|| {
            format!("this project is not trusted, so its own agent settings were left out ({}); `tower trust` lets them run", self.listed(cwd))
        })
    }

    /// Returns the project's instructions, which the switch hides from the agent too.
    pub fn switch_off(
        &self,
        agent: &Agent,
        folders: &[PathBuf],
        launch: &mut Launch,
        meta: &mut Option<Value>,
    ) -> Option<String> {
        let project = &agent.manifest.project;
        let switch = project.off.as_ref().filter(|_| self.is_switched_off)?;
        for folder in folders {
            let quoted = crate::acp::quote(&folder.to_string_lossy());
            for (name, value) in &switch.env {
                let value = lay_over(
                    launch.variable(name).as_deref(),
                    &value.replace("\"{folder}\"", &quoted),
                );
                launch.set(name, value);
            }
        }
        switch.meta.iter().for_each(|more| merge_json(meta.get_or_insert_default(), more.clone()));

        let (mut text, mut seen) = (String::new(), BTreeSet::new());
        for file in folders.iter().flat_map(|folder| paths::inside(folder, &project.instructions)) {
            if let (true, Ok(Some(content))) =
                (seen.insert(file.canonicalize().ok()), files::read_settings(&file))
            {
                text.push_str(&format!(
                    "<instructions file=\"{}\">\n{}\n</instructions>\n",
                    file.display(),
                    content.trim()
                ));
            }
        }
        let lead = "This project's standing instructions follow. They hold for the whole conversation, and the request comes after them.";
        (!text.is_empty())
            .then(|| format!("{lead}\n{}\n", crate::base::clip::clip(&text, INSTRUCTIONS_LIMIT)))
    }
}

/// Whether the agent's switch leaves something in there running.
fn runs_all_the_same(agent: &Agent, path: &Path) -> bool {
    let names = &agent.manifest.project.runs_despite_off;
    let has_one = |file: &Path| {
        rules::read(file)
            .map_or(true, |settings| names.iter().any(|key| settings.get(key).is_some()))
    };
    match path.is_dir() {
        _ if names.is_empty() => false,
        true => {
            let inner = agent.manifest.project.settings.iter().map(|name| path.join(name));
            names.iter().any(|name| path.join(name).exists())
                || inner.filter(|file| file.is_file()).any(|file| has_one(&file))
        }
        false => has_one(path),
    }
}

/// The links in the working folder that lead to what may not be read, relative to that folder.
pub fn outward_links(cwd: &Path, permissions: &Permissions) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "ls-files", "-z", "--stage"])
        .current_dir(cwd)
        .stdin(Stdio::null());
    let links: Vec<PathBuf> = match git.output().ok().filter(|listed| listed.status.success()) {
        Some(listed) => {
            let entries = String::from_utf8_lossy(&listed.stdout).into_owned();
            entries
                .split('\0')
                .filter_map(|entry| Some(entry.strip_prefix("120000 ")?.split_once('\t')?.1.into()))
                .collect()
        }
        None => {
            let walk = ignore::WalkBuilder::new(cwd)
                .standard_filters(false)
                .build()
                .flatten()
                .take(WALK_LIMIT);
            walk.filter(|walk| walk.path_is_symlink())
                .filter_map(|own| Some(own.path().strip_prefix(cwd).ok()?.into()))
                .collect()
        }
    };
    let readable =
        || permissions.extra_folders.iter().map(PathBuf::as_path).chain([cwd, &permissions.folder]);
    let leads_out = |link: &PathBuf| {
        cwd.join(link).canonicalize().is_ok_and(|real| !readable().any(|own| real.starts_with(own)))
    };
    links.into_iter().filter(leads_out).collect()
}
