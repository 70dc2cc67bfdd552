//! Installing an npm or Python package into a folder of its own.
//!
//! `npx` and `uvx` would fetch at each start, and look in the project's folder first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::index::Way;
use crate::base::error::{Error, Kind, Result};
use crate::catalog::SearchPath;
use crate::process::Launch;

pub struct Package {
    way: Way,
    name: String,
    version: String,
}

pub fn tool(way: Way) -> Option<&'static str> {
    match way {
        Way::Binary => None,
        Way::Npx => Some("npm"),
        Way::Uvx => Some("uv"),
    }
}

impl Package {
    /// `listed` is the version to use when `spec` has no exact one.
    pub fn pinned(way: Way, spec: &str, listed: &str) -> Result<Self> {
        let end = spec.char_indices().skip(1).find(|(_, c)| "@=<>~^".contains(*c));
        let (name, version) = spec.split_at(end.map_or(spec.len(), |(at, _)| at));
        let is_exact = |version: &&str| {
            version.starts_with(|c: char| c.is_ascii_digit())
                && version.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c))
        };
        let version = [version.trim_start_matches(['@', '=']), listed].into_iter().find(is_exact);
        let bare = name.strip_prefix('@').map_or(name.into(), |scoped| scoped.replacen('/', "", 1));
        let is_name = bare.starts_with(|c: char| c.is_ascii_alphanumeric())
            && bare.chars().all(|c| c.is_ascii_alphanumeric() || "-_.[],".contains(c));
        let version = version.filter(|_| is_name).ok_or_else(|| {
            let message = format!("the registry's `{spec}` is not a package at one exact version");
            Error::new(Kind::Failed, message, "install it yourself, and register its command")
        })?;
        Ok(Self { way, name: name.into(), version: version.into() })
    }

    pub fn installer(&self, program: PathBuf, path: &SearchPath, folder: &Path) -> Launch {
        let (Self { name, version, .. }, below) =
            (self, |name: &str| folder.join(name).display().to_string());
        let mut env: BTreeMap<_, _> =
            path.for_children().map(|path| ("PATH".into(), Some(path))).into_iter().collect();
        let args = if self.way == Way::Npx {
            let flags = ["install", "--no-audit", "--no-fund", "--save-exact", "--prefix"];
            flags
                .map(String::from)
                .into_iter()
                .chain([below(""), format!("{name}@{version}")])
                .collect()
        } else {
            env.insert("UV_TOOL_DIR".into(), Some(below("tools")));
            env.insert("UV_TOOL_BIN_DIR".into(), Some(below("bin")));
            vec!["tool".into(), "install".into(), format!("{name}=={version}")]
        };
        Launch { program, args, env, cwd: Some(folder.into()), ..Launch::default() }
    }

    /// The program that `npx` or `uvx` would run: the one named like the package, or the only one.
    pub fn program(&self, folder: &Path) -> Result<PathBuf> {
        let own = self
            .name
            .rsplit('/')
            .next()
            .and_then(|name| name.split('[').next())
            .unwrap_or_default();
        let (folder, names): (_, Vec<String>) = if self.way == Way::Npx {
            let about =
                std::fs::read(folder.join("node_modules").join(&self.name).join("package.json"));
            let about: Value =
                serde_json::from_slice(&about.unwrap_or_default()).unwrap_or_default();
            let mut programs: Vec<_> = about["bin"].as_object().into_iter().flatten().collect();
            programs.dedup_by_key(|(_, script)| *script);
            (
                folder.join("node_modules/.bin"),
                programs.into_iter().map(|(name, _)| name.clone()).collect(),
            )
        } else {
            let entries = folder.join("bin").read_dir().into_iter().flatten().flatten();
            (
                folder.join("bin"),
                entries.map(|entry| entry.file_name().to_string_lossy().into()).collect(),
            )
        };
        let name = if let [only] = &names[..] { only } else { own };
        Some(folder.join(name))
            .filter(|program| !name.contains('/') && program.is_file())
            .ok_or_else(|| {
                let message = format!("the package {} has no one program to run", self.name);
                Error::new(Kind::Failed, message, "install it yourself, and register its command")
            })
    }
}
