//! The permission flags that several commands share, and `tower trust`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::output::Output;
use crate::base::config::Config;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::permissions::{Pattern, Permissions, Policy};
use crate::catalog::Registry;
use crate::catalog::confine::trust;
use crate::catalog::project::working_folder;

pub const ONE_OF: &str = "policy";

#[derive(Args)]
#[command(next_help_heading = "Permissions")]
#[command(group = clap::ArgGroup::new(ONE_OF).args(["approve_reads", "approve_edits", "approve_all", "deny_all"]))]
pub struct PermissionFlags {
    /// Allow reads in the working folder; ask for the rest on a terminal, and deny it without one [default]
    #[arg(long)]
    approve_reads: bool,
    /// Also allow edits inside the working folder
    #[arg(long)]
    approve_edits: bool,
    /// Allow everything, commands and the project's own agent settings included
    #[arg(long)]
    approve_all: bool,
    /// Deny all that the agent asks for, except with --allow
    #[arg(long)]
    deny_all: bool,
    /// Allow the commands that match, such as 'pytest *'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<Pattern>,
    /// Allow reads in this folder too; may be repeated
    #[arg(long, value_name = "DIR")]
    add_dir: Vec<PathBuf>,
    /// Let the project's own agent settings run, this once
    #[arg(long)]
    trust: bool,
}

impl PermissionFlags {
    pub fn policy(&self) -> Option<Policy> {
        match self {
            Self { deny_all: true, .. } => Some(Policy::DenyAll),
            Self { approve_all: true, .. } => Some(Policy::All),
            Self { approve_edits: true, .. } => Some(Policy::Edits),
            _ => self.approve_reads.then_some(Policy::Reads),
        }
    }

    pub fn for_folder(&self, folder: PathBuf) -> Result<Permissions> {
        self.laid_over(Permissions::new(folder, Policy::Reads))
    }

    pub fn laid_over(&self, mut permissions: Permissions) -> Result<Permissions> {
        for folder in &self.add_dir {
            let unusable = |error: Error| {
                Error::usage(
                    error.message.replacen("work in", "add", 1),
                    "give an existing folder with --add-dir",
                )
            };
            permissions.extra_folders.push(working_folder(Some(folder.clone())).map_err(unusable)?);
        }
        permissions.policy = self.policy().unwrap_or(permissions.policy);
        permissions.allow.extend(self.allow.iter().cloned());
        permissions.trusts_project |= self.trust;
        Ok(permissions)
    }
}

pub fn trust(
    home: &Home,
    folder: Option<PathBuf>,
    revoke: bool,
    output: &mut Output,
) -> Result<()> {
    let unusable = |error: Error| Error::usage(error.message, "name an existing folder");
    let folder = working_folder(folder).map_err(unusable)?;
    if revoke {
        let was_trusted = trust::revoke(home, &folder)?;
        return output.result(&json!({"folder": folder, "revoked": was_trusted}), || {
            match was_trusted {
                true => "This project's agent settings are no longer trusted.".into(),
                false => "Nothing in this project was trusted.".into(),
            }
        });
    }
    let trusted = trust::grant(home, &Registry::load(home, &Config::load(home)?), &folder)?;
    output.result(&json!({"folder": folder, "trusted": trusted}), || {
        let names: String = trusted.iter().map(|path| format!("\n  {}", path.display())).collect();
        match names.is_empty() {
            true => "This project has no agent settings, so there is nothing to trust.".into(),
            false => {
                format!("Agents may now run these settings, until one of them changes:{names}")
            }
        }
    })
}
