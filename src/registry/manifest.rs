//! The manifest format: all that the tower knows about one agent, as data.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::failure::Sign;
use crate::tool::TowerTools;
use crate::tui::Tui;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(skip_serializing_if = "is_default")]
    pub channel: Channel,
    #[serde(skip_serializing_if = "is_default")]
    pub command: String,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// Earlier names of `command`.
    #[serde(skip_serializing_if = "is_default")]
    pub other_commands: Vec<String>,
    /// The program, itself no ACP agent, that `command` is an adapter for.
    pub adapts: Option<String>,
    /// Its ids in the official registry, and the version that was installed from there.
    #[serde(skip_serializing_if = "is_default")]
    pub registry_ids: Vec<String>,
    pub version: Option<String>,
    /// The shell command that installs it.
    pub install: Option<String>,
    /// The catalog agent that supplies whatever this manifest leaves out.
    pub like: Option<String>,
    /// The `agentInfo.name` by which it is recognised behind a wrapper script.
    pub identity: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub capabilities: Vec<String>,
    /// Capabilities that it stands in for when no other agent is able.
    #[serde(skip_serializing_if = "is_default")]
    pub last_resort_for: Vec<String>,
    pub priority: Option<i32>,
    /// Prompt content beyond text: `image`, `audio`.
    #[serde(skip_serializing_if = "is_default")]
    pub accepts: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub by_name_only: bool,
    /// It has no way to change anything.
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub unset_env: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub modes: BTreeMap<String, Level>,
    #[serde(skip_serializing_if = "is_default")]
    pub ask: Ask,
    #[serde(skip_serializing_if = "is_default")]
    pub sign_in: Vec<SignInMethod>,
    #[serde(skip_serializing)]
    pub signs: Vec<Sign>,
    /// Its sessions in one folder share their MCP servers, and naming one again restarts it.
    #[serde(skip_serializing_if = "is_default")]
    pub shares_mcp: bool,
    /// Once it has begun to act, a turn that fails goes to no other agent.
    #[serde(skip_serializing_if = "is_default")]
    pub never_repeat: bool,
    #[serde(skip_serializing)]
    pub tui: Option<Tui>,
    /// In a pane, `ask` is for the tower's ACP side, and this is for the TUI.
    #[serde(skip)]
    pub tui_ask: Ask,
    /// Herdr's ids for a pane that the user opened.
    pub pane: Option<String>,
    pub terminal: Option<String>,
    /// The agent whose TUI this is.
    #[serde(skip)]
    pub stands_in_for: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    #[default]
    Process,
    Pane,
}

/// How much a mode lets an agent do unasked, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Plan,
    Ask,
    Edit,
    Auto,
    Full,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plan => "only plans",
            Self::Ask => "asks before it acts",
            Self::Edit => "asks before it runs commands",
            Self::Auto => "keeps to the workspace",
            Self::Full => "may do anything",
        })
    }
}

/// What it takes, besides a mode, to make the agent ask for permission.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ask {
    pub env: BTreeMap<String, String>,
    /// Appended to the command. `{file}` stands for a temporary TOML file that holds `file`.
    pub args: Vec<String>,
    pub file: Option<String>,
    /// Sent as the `_meta` of `session/new`.
    pub meta: Option<serde_json::Value>,
    /// Commands that it runs without asking can only read.
    pub reads_unasked: bool,
    pub tower_tools: Option<TowerTools>,
}

/// Offered to the editor until the agent has listed its methods itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignInMethod {
    pub id: String,
    pub name: String,
    #[serde(default)]
    pub terminal: bool,
}

impl Manifest {
    /// Fills what this manifest leaves out from the brand's.
    pub fn inherit(&mut self, brand: &Self) {
        fn fill<T: Clone + Default + PartialEq>(own: &mut T, brand: &T) {
            if is_default(own) {
                own.clone_from(brand);
            }
        }
        fill(&mut self.description, &brand.description);
        fill(&mut self.install, &brand.install);
        fill(&mut self.identity, &brand.identity);
        fill(&mut self.capabilities, &brand.capabilities);
        fill(&mut self.accepts, &brand.accepts);
        fill(&mut self.modes, &brand.modes);
        fill(&mut self.ask, &brand.ask);
        fill(&mut self.sign_in, &brand.sign_in);
        fill(&mut self.tui, &brand.tui);
        self.shares_mcp |= brand.shares_mcp;
        self.signs.extend(brand.signs.iter().cloned());
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
