//! `config.toml`.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::error::Result;
use crate::files;
use crate::home::Home;

/// Longer waits are cut to this, so that adding one to the clock cannot overflow.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub default_agent: Option<String>,
    #[serde(deserialize_with = "duration")]
    pub start_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub stall_after: Duration,
    #[serde(deserialize_with = "duration")]
    pub cancel_grace: Duration,
    #[serde(deserialize_with = "duration")]
    pub idle_after: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            default_agent: None,
            start_timeout: Duration::from_secs(90),
            stall_after: Duration::from_secs(600),
            cancel_grace: Duration::from_secs(5),
            idle_after: Duration::from_secs(900),
        }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config_file();
        files::parse_toml(&files::read_settings(&path)?.unwrap_or_default(), &path)
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if !duration.is_zero() => Ok(duration.min(FOREVER)),
        _ => Err(format!("`{text}` is not a length of time such as \"500ms\", \"90s\" or \"10m\"")),
    }
}

fn duration<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    let text = match toml::Value::deserialize(source)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    parse_duration(&text).map_err(serde::de::Error::custom)
}
