//! The manifest format: all that the tower knows about one agent, as data.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rules::Rules;
use super::{Agent, BRANDS};
use crate::acp::tool::TowerTools;
use crate::base::mode::Level;
use crate::catalog::failure::Sign;
use crate::catalog::tui::Tui;
use crate::process::Launch;
use crate::process::filter::{Filter, Rewrite};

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
    /// The one that its sessions start with.
    pub model: Option<String>,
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
    pub plan_option: Option<PlanOption>,
    #[serde(skip_serializing_if = "is_default")]
    pub ask: Ask,
    /// What it may write in a sandbox, beside the project.
    #[serde(skip_serializing_if = "is_default")]
    pub writes: Vec<String>,
    /// Its settings inside `writes`, which stay read-only. A folder ends in `/`.
    #[serde(skip_serializing_if = "is_default")]
    pub protects: Vec<String>,
    /// Folders inside `writes` of which each sandbox gets an empty one.
    #[serde(skip_serializing_if = "is_default")]
    pub scratch: Vec<String>,
    /// The files in which the user lists its MCP servers.
    #[serde(skip_serializing_if = "is_default")]
    pub servers: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub project: ProjectSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub sign_in: Vec<SignInMethod>,
    #[serde(skip_serializing)]
    pub signs: Vec<Sign>,
    /// What makes it tell of its retries.
    #[serde(skip_serializing_if = "is_default")]
    pub signals: Switch,
    /// Its sessions in one folder share their MCP servers, and naming one again restarts it.
    #[serde(skip_serializing_if = "is_default")]
    pub shares_mcp: bool,
    /// The last chunks of its answer can come behind the turn's result.
    #[serde(skip_serializing_if = "is_default")]
    pub trails: bool,
    /// Once it has begun to act, a turn that fails goes to no other agent.
    #[serde(skip_serializing_if = "is_default")]
    pub never_repeat: bool,
    #[serde(skip_serializing)]
    pub tui: Option<Arc<Tui>>,
    /// In a pane, `ask` is for the tower's ACP side, and this is for the TUI.
    #[serde(skip)]
    pub tui_ask: Ask,
    /// Herdr's ids for a pane that the user opened.
    pub pane: Option<String>,
    pub terminal: Option<String>,
    /// Its folder, by which it is known again after a restart of Herdr.
    pub pane_folder: Option<String>,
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

/// A config option with which the agent only plans, where it has no such mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanOption {
    pub id: String,
    pub on: String,
    pub off: String,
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
    /// It asks before every edit and command, with nothing set.
    pub by_itself: bool,
    /// Its user's own approvals let it act unasked all the same, so a sandbox gives it only its flag.
    pub has_exceptions: bool,
    /// It is made to ask under `--approve-all` too, since otherwise a sandbox of its own gets in the way.
    pub always: bool,
    /// It looks at files with commands such as `cat`, so those count as reads.
    pub reads_by_commands: bool,
    /// Its own folders that it may read, such as its skills.
    pub reads: Vec<String>,
    /// Arguments that let it read one more `{folder}`.
    pub add_dir: Vec<String>,
    /// What a failed tool call says when the agent itself has refused a path outside its folders.
    pub outside_sign: Option<String>,
    pub rules: Option<Rules>,
    pub filter: Option<FilterSettings>,
}

/// For an adapter that cannot make the program behind it ask. See [`Filter`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilterSettings {
    variable: String,
    /// The program's path in `node_modules`, where the adapter brings its own.
    bundled: String,
    rewrites: Vec<Rewrite>,
}

impl FilterSettings {
    /// Finds the program that the adapter would have started.
    pub fn for_agent(&self, agent: &Agent, launch: &Launch) -> Filter {
        let brand = agent
            .manifest
            .like
            .as_deref()
            .and_then(|name| BRANDS.get(name))
            .unwrap_or(&agent.manifest);
        let adapters = [launch.program.clone()]
            .into_iter()
            .chain(launch.args.iter().map(PathBuf::from).filter(|own| own.is_absolute()));
        let adapters = adapters
            .chain(agent.path.find(&brand.command))
            .filter_map(|own| own.canonicalize().ok());
        let bundled = |adapter: PathBuf| {
            adapter
                .ancestors()
                .map(|folder| folder.join("node_modules").join(&self.bundled))
                .find(|own| own.is_file())
        };
        let program = launch
            .variable(&self.variable)
            .map(PathBuf::from)
            .or_else(|| adapters.into_iter().find_map(bundled));
        let program = program.unwrap_or_else(|| brand.adapts.clone().unwrap_or_default().into());
        Filter { variable: self.variable.clone(), program, rewrites: self.rewrites.clone() }
    }
}

/// What the agent takes from the project that it works in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectSettings {
    /// Files and folders that can make it run a program, or widen what it may do.
    pub settings: Vec<String>,
    /// What makes it ignore those.
    pub off: Option<Switch>,
    /// Files that it stops reading with `off`, and that the tower then passes on.
    pub instructions: Vec<String>,
    /// Folders and keys in its settings that it loads even with `off`.
    pub runs_despite_off: Vec<String>,
    /// `off` costs it more than the project's settings, so they are masked where that can be done.
    pub prefers_masks: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Switch {
    /// In JSON, `"{folder}"` stands for each folder down to the working one.
    pub env: BTreeMap<String, String>,
    pub meta: Option<serde_json::Value>,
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
    /// Whether there is a way to make it ask before it acts.
    pub fn asks(&self) -> bool {
        let Ask { by_itself, has_exceptions, env, args, meta, .. } = &self.ask;
        let has_a_way = !env.is_empty()
            || !args.is_empty()
            || meta.is_some()
            || self.modes.values().any(|mode| *mode == Level::Ask);
        *by_itself || (has_a_way && !has_exceptions)
    }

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
        fill(&mut self.plan_option, &brand.plan_option);
        fill(&mut self.ask, &brand.ask);
        fill(&mut self.sign_in, &brand.sign_in);
        fill(&mut self.signals, &brand.signals);
        fill(&mut self.tui, &brand.tui);
        fill(&mut self.project, &brand.project);
        fill(&mut self.protects, &brand.protects);
        fill(&mut self.scratch, &brand.scratch);
        fill(&mut self.servers, &brand.servers);
        self.writes.extend(brand.writes.iter().cloned());
        self.shares_mcp |= brand.shares_mcp;
        self.trails |= brand.trails;
        self.signs.extend(brand.signs.iter().cloned());
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
