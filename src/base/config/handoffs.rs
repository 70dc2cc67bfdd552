//! The `[handoffs]` table of `config.toml`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::duration;

/// Any party, in a route and as the name of a sink.
pub const ANYONE: &str = "*";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `None` allows every pair.
    routes: Option<Vec<Route>>,
    /// Where each party's events go.
    #[serde(deserialize_with = "by_name")]
    pub notify: BTreeMap<String, Sink>,
    pub attempts: u32,
    #[serde(deserialize_with = "duration")]
    pub retry_after: Duration,
    #[serde(deserialize_with = "duration")]
    pub ack_within: Duration,
    #[serde(deserialize_with = "duration")]
    pub stuck_after: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            routes: None,
            notify: BTreeMap::new(),
            attempts: 8,
            retry_after: Duration::from_secs(1),
            ack_within: Duration::from_secs(30 * 60),
            stuck_after: Duration::from_secs(4 * 3600),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Route([String; 2]);

impl TryFrom<String> for Route {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (from, to) =
            text.split_once("->").ok_or(format!("write the route `{text}` as \"FROM -> TO\""))?;
        Ok(Self([from, to].map(|name| name.trim().to_lowercase())))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "give either `url = \"http://...\"`, perhaps with `token`, or `command = [\"program\", \"argument\"]`"
)]
pub enum Sink {
    Url { url: String, token: Option<String> },
    Command { command: Vec<String> },
}

fn by_name<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeMap<String, Sink>, D::Error> {
    let sinks = BTreeMap::<String, Sink>::deserialize(source)?;
    Ok(sinks.into_iter().map(|(name, sink)| (name.trim().to_lowercase(), sink)).collect())
}

impl Settings {
    pub fn allows(&self, sender: &str, recipient: &str) -> bool {
        let fits = |Route(ends): &Route| {
            ends.iter().zip([sender, recipient]).all(|(end, name)| end == name || end == ANYONE)
        };
        self.routes.as_ref().is_none_or(|routes| routes.iter().any(fits))
    }

    /// The name of the sink that gets this party's events.
    pub fn sink_of(&self, party: &str) -> Option<&str> {
        [party, ANYONE]
            .into_iter()
            .find_map(|name| Some(self.notify.get_key_value(name)?.0.as_str()))
    }
}
