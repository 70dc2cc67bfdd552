//! Finding out what this machine can enforce.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::mounts;
use crate::base::files;
use crate::base::home::Home;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Mounts,
    Landlock,
    None,
    /// The user has turned the sandbox off.
    Off,
}

impl Level {
    pub fn confines(self) -> bool {
        matches!(self, Self::Mounts | Self::Landlock)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Support {
    pub level: Level,
    pub(super) bubblewrap: Option<PathBuf>,
    pub has_overlays: bool,
    /// Why there are no mounts, or no overlays.
    pub obstacle: Option<String>,
}

/// A trial of bubblewrap, which holds until the program, the boot or the container changes.
#[derive(Serialize, Deserialize)]
struct Trial {
    conditions: String,
    /// Whether it has overlays, or what it said when it failed.
    outcome: Result<bool, String>,
}

impl Support {
    pub const OFF: Self =
        Self { level: Level::Off, bubblewrap: None, has_overlays: false, obstacle: None };

    pub fn none(why: &str) -> Self {
        Self { level: Level::None, obstacle: Some(why.into()), ..Self::OFF }
    }

    /// With `again`, an earlier trial does not count.
    pub fn probe(home: &Home, again: bool) -> Self {
        let bubblewrap = find_bubblewrap();
        let outcome = match &bubblewrap {
            _ if !cfg!(target_os = "linux") => Err("only Linux has one".into()),
            Some(program) => trial(home, program, again),
            None => Err("bubblewrap is not installed".into()),
        };
        match outcome {
            Ok(has_overlays) => {
                let obstacle =
                    (!has_overlays).then(|| "this bubblewrap or kernel has no overlays".into());
                Self { level: Level::Mounts, bubblewrap, has_overlays, obstacle }
            }
            Err(cause) => {
                let level = if has_landlock() { Level::Landlock } else { Level::None };
                Self { level, obstacle: Some(cause), ..Self::OFF }
            }
        }
    }

    /// How to get the best level.
    pub fn fix(&self) -> &'static str {
        let is_set = |file: &str| std::fs::read(file).is_ok_and(|value| value.starts_with(b"1"));
        match self.level {
            Level::Off => "remove `sandbox = \"off\"` from config.toml",
            Level::Mounts => "install bubblewrap 0.11 or later",
            _ if !cfg!(target_os = "linux") => "run the tower on Linux",
            _ if find_bubblewrap().is_none() => {
                "install bubblewrap, as with `apt install bubblewrap`"
            }
            _ if is_set("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") => {
                "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, then `tower doctor`"
            }
            _ => {
                "allow user namespaces, then run `tower doctor`; Docker needs `--security-opt` with seccomp=unconfined, apparmor=unconfined and systempaths=unconfined"
            }
        }
    }
}

/// Never one that the project at hand has put on `PATH`.
fn find_bubblewrap() -> Option<PathBuf> {
    let project = crate::base::repository::root(&std::env::current_dir().unwrap_or_default());
    let is_clone = crate::base::repository::is_repository(&project)
        && !std::env::home_dir().is_some_and(|home| home.starts_with(&project));
    let is_foreign = |folder: &Path| is_clone && folder.starts_with(&project);
    let path = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&path).filter(|own| own.is_absolute() && !is_foreign(own));
    folders.map(|folder| folder.join("bwrap")).find(|program| program.is_file())
}

fn trial(home: &Home, program: &Path, again: bool) -> Result<bool, String> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let limits = status.lines().filter(|row| {
        ["Uid", "CapBnd", "Seccomp", "NoNewPrivs"].iter().any(|name| row.starts_with(name))
    });
    let conditions = format!(
        "{:?}",
        (
            program,
            files::modified(program),
            std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok(),
            std::fs::read_link("/proc/self/ns/user").ok(),
            limits.collect::<Vec<_>>(),
        )
    );
    let saved = std::fs::read(home.sandbox_trial()).ok().filter(|_| !again);
    let saved = saved.and_then(|saved| serde_json::from_slice::<Trial>(&saved).ok());
    if let Some(trial) = saved.filter(|trial| trial.conditions == conditions) {
        return trial.outcome;
    }
    let outcome = mounts::try_out(program, true)
        .map(|()| true)
        .or_else(|_| mounts::try_out(program, false).map(|()| false));
    let trial = Trial { conditions, outcome };
    // Where the home cannot be written, each start tries again.
    files::write_private(&home.sandbox_trial(), &serde_json::json!(trial).to_string()).ok();
    trial.outcome
}

#[cfg(target_os = "linux")]
use super::landlock::is_available as has_landlock;

#[cfg(not(target_os = "linux"))]
fn has_landlock() -> bool {
    false
}
