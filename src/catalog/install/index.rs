//! The official ACP registry's index, read loosely: it has fields and platforms unknown to us.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::download::{self, hex};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::catalog::BRANDS;

const INDEX_LIMIT: usize = 16 << 20;

#[derive(Clone, Debug, Deserialize)]
pub struct Entry {
    pub id: String,
    pub version: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    distribution: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Source {
    pub package: String,
    pub archive: String,
    pub cmd: String,
    pub sha256: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Binary,
    Npx,
    Uvx,
}

pub struct Index {
    pub entries: Vec<Entry>,
    /// Why the entries come from the cache.
    pub offline: Option<Error>,
}

impl Index {
    pub fn fetch(home: &Home, config: &Config) -> Result<Self> {
        let url = &config.registry_url;
        let cache = home.registry_index(&hex(&Sha256::digest(url)[..8]));
        let fresh = download::open(url, Duration::from_secs(15)).and_then(|(body, _)| {
            read(body).map_err(|cause| {
                let message = format!("{url} is not a registry index: {cause}");
                Error::new(Kind::Failed, message, "check registry_url in config.toml")
            })
        });
        match fresh {
            Ok((text, entries)) => {
                files::write_private(&cache, &text)
                    .unwrap_or_else(|error| tracing::warn!("{error}"));
                Ok(Self { entries, offline: None })
            }
            Err(error) => match std::fs::File::open(cache).and_then(read) {
                Ok((_, entries)) => {
                    let message = format!("{}; using the copy from last time", error.message);
                    Ok(Self { entries, offline: Some(Error { message, ..error }) })
                }
                Err(_) => Err(error),
            },
        }
    }

    /// By its id, or by the catalog's name for it.
    pub fn find(&self, name: &str) -> Result<&Entry> {
        let ids = BRANDS.get(name).into_iter().flat_map(|brand| &brand.registry_ids);
        let mut ids = [name].into_iter().chain(ids.map(String::as_str));
        ids.find_map(|id| self.entries.iter().find(|entry| entry.id == id)).ok_or_else(|| {
            Error::new(
                Kind::NotFound,
                format!("the registry has no agent `{name}`"),
                "see `tower router discover --remote`, or give your own command after `--`",
            )
        })
    }
}

pub fn read(source: impl Read) -> std::io::Result<(String, Vec<Entry>)> {
    #[derive(Deserialize)]
    struct Listing {
        agents: Vec<Value>,
    }
    let text = files::decode(files::read_bounded(source, INDEX_LIMIT)?)?;
    let listing: Listing = serde_json::from_str(&text)?;
    Ok((text, listing.agents.iter().filter_map(|entry| Entry::deserialize(entry).ok()).collect()))
}

impl Entry {
    pub fn brand(&self) -> Option<&'static str> {
        BRANDS
            .iter()
            .find(|(_, brand)| brand.registry_ids.contains(&self.id))
            .map(|(name, _)| *name)
    }

    /// The ways to get it on this machine. A binary is first, since it needs no other tool.
    pub fn sources(&self) -> Vec<(Way, Source)> {
        let offered = &self.distribution;
        [
            (Way::Binary, &offered["binary"][platform()]),
            (Way::Npx, &offered["npx"]),
            (Way::Uvx, &offered["uvx"]),
        ]
        .into_iter()
        .filter_map(|(way, source)| Some((way, Source::deserialize(source).ok()?)))
        .collect()
    }
}

pub fn platform() -> String {
    format!("{}-{}", std::env::consts::OS.replace("macos", "darwin"), std::env::consts::ARCH)
}
