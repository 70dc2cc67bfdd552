//! `config.toml`.

pub mod handoffs;

use std::path::PathBuf;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Deserializer};

use crate::base::error::Result;
use crate::base::files::{self, expand_home};
use crate::base::home::Home;
use crate::base::permissions::Pattern;

/// The choice that leaves the choosing to the tower.
pub const AUTO: &str = "auto";
const REGISTRY_URL: &str = "https://cdn.agentclientprotocol.com/registry/v1/latest/registry.json";

/// Longer waits are cut to this, so that adding one to the clock cannot overflow.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub default_agent: Option<String>,
    /// For an editor's conversation in which none was chosen.
    pub default_mode: Option<super::mode::Level>,
    pub failover: bool,
    pub recall: bool,
    /// Offer agents the tower's MCP server.
    pub tools: bool,
    pub sandbox: SandboxSetting,
    /// Commands that headless agents may run.
    pub allow: Vec<Pattern>,
    pub handoffs: handoffs::Settings,
    /// `None` denies at once.
    #[serde(deserialize_with = "duration_or_off")]
    pub approval_wait: Option<Duration>,
    pub rules: Vec<Rule>,
    /// Agents that are used only by name.
    #[serde(deserialize_with = "names")]
    pub exclude: Vec<String>,
    pub agent_folders: Vec<PathBuf>,
    pub registry_url: String,
    #[serde(deserialize_with = "duration")]
    pub start_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub stall_after: Duration,
    #[serde(deserialize_with = "duration")]
    pub quiet_after: Duration,
    #[serde(deserialize_with = "duration")]
    pub cancel_grace: Duration,
    #[serde(deserialize_with = "duration")]
    pub idle_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum SandboxSetting {
    Auto,
    Off,
}

impl TryFrom<String> for SandboxSetting {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        match &*word.trim().to_lowercase() {
            "auto" => Ok(Self::Auto),
            "off" => Ok(Self::Off),
            _ => Err("`sandbox` is \"auto\" or \"off\""),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(rename = "match", deserialize_with = "pattern")]
    pub pattern: Regex,
    pub target: String,
}

impl Rule {
    pub fn matches(&self, prompt: &str) -> bool {
        self.pattern.is_match(&composed(prompt))
    }
}

/// macOS writes an accented letter as two characters, and keyboards as one.
fn composed(text: &str) -> std::borrow::Cow<'_, str> {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

impl Default for Config {
    fn default() -> Self {
        Self {
            default_agent: None,
            default_mode: None,
            failover: true,
            recall: true,
            tools: true,
            sandbox: SandboxSetting::Auto,
            allow: Vec::new(),
            handoffs: Default::default(),
            approval_wait: Some(Duration::from_secs(600)),
            rules: Vec::new(),
            exclude: Vec::new(),
            agent_folders: Vec::new(),
            registry_url: REGISTRY_URL.into(),
            start_timeout: Duration::from_secs(90),
            stall_after: Duration::from_secs(600),
            quiet_after: Duration::from_secs(20),
            cancel_grace: Duration::from_secs(5),
            idle_after: Duration::from_secs(900),
        }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config_file();
        let mut config: Self =
            files::parse_toml(&files::read_settings(&path)?.unwrap_or_default(), &path)?;
        config.default_agent.take_if(|name| ["", AUTO].contains(&name.trim()));
        // Never from the working folder, which is a project's.
        for folder in &mut config.agent_folders {
            *folder = path.with_file_name("").join(expand_home(&folder.to_string_lossy()));
        }
        Ok(config)
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if !duration.is_zero() => Ok(duration.min(FOREVER)),
        Ok(_) => Err(format!("`{text}` is too short: it has to be more than nothing")),
        _ => Err(format!("`{text}` is not a length of time such as \"500ms\", \"90s\" or \"10m\"")),
    }
}

pub fn duration<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    let text = match toml::Value::deserialize(source)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    parse_duration(&text).map_err(serde::de::Error::custom)
}

fn duration_or_off<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    match toml::Value::deserialize(source)? {
        toml::Value::Boolean(false) | toml::Value::Integer(0) => Ok(None),
        toml::Value::String(text) if ["off", "0", "0s"].contains(&&*text.trim().to_lowercase()) => {
            Ok(None)
        }
        other => {
            duration(other).map(Some).map_err(|cause| serde::de::Error::custom(cause.message()))
        }
    }
}

fn pattern<'de, D: Deserializer<'de>>(source: D) -> Result<Regex, D::Error> {
    Regex::new(&composed(&String::deserialize(source)?)).map_err(|cause| {
        let cause = cause.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        serde::de::Error::custom(format!("`match` is not a regular expression: {cause}"))
    })
}

/// Agents' names, which people type in either case.
pub fn names<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<String>::deserialize(source)?.iter().map(|name| name.trim().to_lowercase()).collect())
}
