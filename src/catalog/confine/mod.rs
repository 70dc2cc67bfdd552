//! How a headless agent is held to a prompt's permissions: its sandbox, and what it may take from the project.

mod layout;
mod project_settings;
mod servers;
pub mod trust;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::layout::for_checks;
use self::project_settings::LeftOut;
use crate::base::config::{Config, SandboxSetting};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::base::permissions::{Permissions, Policy, Reach};
use crate::catalog::rules::{self, Format, ProjectRules};
use crate::catalog::{Agent, Source, paths};
use crate::process::Launch;
use crate::process::sandbox::{Level, Sandbox, Support};

/// One tower's knowledge of this machine.
pub struct Confiner {
    home: Home,
    /// Where agents reach the tower's tools.
    pub tool_socket: Option<PathBuf>,
    support: OnceCell<Support>,
    /// The agents whose settings have been searched for keys.
    keys_read: HashSet<String>,
}

/// What a turn asks of its agent's process. A process serves only turns whose confinement is equal.
#[derive(Clone, Debug, PartialEq)]
pub struct Confinement {
    support: Support,
    reach: Reach,
    cwd: PathBuf,
    permissions: Permissions,
    left_out: LeftOut,
    /// The agent's own rule files, with what they would run unasked turned into questions.
    rule_files: Vec<(PathBuf, String)>,
    /// The agent can change files with no question first.
    pub lets_act_unasked: bool,
}

/// What the client has to know in order to judge an agent's tool calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bounds {
    pub level: Level,
    pub reach: Reach,
    pub sandbox: Option<Sandbox>,
    /// The project's settings that do not apply, relative to the working folder.
    pub left_out: Vec<PathBuf>,
    /// Where the settings of any agent really are in this project.
    pub real_settings: Vec<PathBuf>,
    /// The agent's own folders: those that it may read when it asks, and those that hold its state.
    pub agent_reads: Vec<PathBuf>,
    pub agent_state: Vec<PathBuf>,
    pub forbidden: Vec<Vec<Vec<String>>>,
    pub outside_sign: Option<String>,
}

/// All that goes into starting an agent and opening its sessions.
#[derive(Default)]
pub struct Start {
    pub launch: Launch,
    /// The `_meta` of `session/new`.
    pub meta: Option<Value>,
    /// The project's instructions, where the agent would not read them itself.
    pub instructions: Option<String>,
    /// For the user, ahead of a session's first turn in this process.
    pub notes: Vec<String>,
    pub bounds: Option<Arc<Bounds>>,
}

pub fn support(home: &Home, config: &Config, again: bool) -> Support {
    if config.sandbox == SandboxSetting::Off { Support::OFF } else { Support::probe(home, again) }
}

/// For work that must not be done where nothing can hold it.
fn no_sandbox(support: &Support, consequence: &str, way_round: &str) -> Error {
    let cause = support.obstacle.as_deref().unwrap_or_default();
    Error::new(
        Kind::PermissionDenied,
        format!("there is no sandbox on this machine ({cause}), and {consequence}"),
        format!(
            "{}{way_round}, or accept the risk with `sandbox = \"off\"` in config.toml",
            support.fix()
        ),
    )
}

impl Confiner {
    pub fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            tool_socket: None,
            support: OnceCell::new(),
            keys_read: HashSet::new(),
        }
    }

    /// `shown` is what the agent has asked for in this turn, and was allowed. `None` for the tower's
    /// own agents, which are no risk. An error means that the agent must not get the prompt.
    pub fn decide(
        &self,
        config: &Config,
        agent: &Agent,
        cwd: &Path,
        permissions: &Permissions,
        can_ask: bool,
        shown: Reach,
    ) -> Result<Option<Confinement>> {
        let name = &agent.name;
        let is_own = agent.source == Source::Builtin;
        if permissions.hides_project()
            && (agent.is_pane() || (is_own && !agent.manifest.capabilities.is_empty()))
        {
            let message =
                format!("{name} would read the project, and the sender's token has --deny-all");
            return Err(Error::new(
                Kind::PermissionDenied,
                message,
                "make a token with --approve-reads",
            ));
        } else if (permissions.mounted_copy().is_some()
            && (agent.is_pane()
                || (is_own && !agent.manifest.read_only)
                || config.sandbox == SandboxSetting::Off))
            || (permissions.task.is_some()
                && agent.folder_apart_from(&permissions.folder).is_some())
            || (permissions.checkout().is_some() && agent.manifest.pane.is_some())
        {
            let message = format!("{name} would work on your own files, and not on the task's");
            return Err(Error::new(Kind::NotFound, message, "choose another agent"));
        } else if permissions.task.is_some()
            && agent.is_pane()
            && config.sandbox != SandboxSetting::Off
        {
            return Err(Error::new(
                Kind::PermissionDenied,
                format!(
                    "{name} runs in a pane, where no sandbox keeps a task from changing your own files"
                ),
                "choose another agent, or accept the risk with `sandbox = \"off\"` in config.toml",
            ));
        } else if is_own {
            return Ok(None);
        }
        let support = match config.sandbox {
            SandboxSetting::Off => Support::OFF,
            // Herdr starts what runs in a pane, so the tower cannot confine it.
            SandboxSetting::Auto if agent.is_pane() => Support::none("it runs in a pane"),
            SandboxSetting::Auto => {
                self.support.get_or_init(|| Support::probe(&self.home, false)).clone()
            }
        };
        let cwd = cwd.canonicalize().unwrap_or(cwd.into());
        let rule_files =
            if permissions.policy < Policy::All { allowing_rule_files(agent)? } else { Vec::new() };
        let skips_asking = rule_files.first().filter(|_| support.level != Level::Mounts);
        let asks = agent.manifest.asks() && skips_asking.is_none();
        if support.level == Level::None {
            if permissions.task.is_some() {
                return Err(no_sandbox(
                    &support,
                    "a task runs code that could change your own files",
                    "",
                ));
            } else if permissions.hides_project() {
                return Err(no_sandbox(
                    &support,
                    "nothing else keeps a party's agent from reading the project",
                    "",
                ));
            } else if !asks && permissions.policy < Policy::All && !agent.is_pane() {
                let why = match skips_asking {
                    Some((file, _)) => {
                        format!("{} lets {name} run commands unasked", file.display())
                    }
                    None => format!("{name} is not known to ask before it acts"),
                };
                return Err(no_sandbox(&support, &why, ", pass --approve-all"));
            }
        }

        let flag = permissions.reach_of_flag();
        let guards_git = support.level == Level::Landlock
            && permissions.checkout().is_none()
            && permissions.folder.join(".git").exists();
        let reach = match asks {
            true => permissions.reach(can_ask),
            false if flag == Reach::Folder && guards_git => shown.max(Reach::Existing),
            false => shown.max(flag),
        };
        // Git would take a masked file for a deleted one, and could commit that.
        let can_mask = support.level == Level::Mounts
            && (reach < Reach::FolderAndGit || permissions.checkout().is_some());
        let left_out = LeftOut::decide(&self.home, agent, &cwd, permissions, can_mask)?;
        // Whether a TUI asks may be up to its own settings.
        let lets_act_unasked = agent.is_pane()
            || (reach > Reach::Nothing && (permissions.policy == Policy::All || !asks));
        // Turns share a process when they differ only in what the reach and `left_out` stand for.
        let writes_folder = (Reach::Existing..Reach::Everything).contains(&reach);
        let is_same_place =
            !writes_folder && permissions.folder.starts_with(&cwd) && permissions.task.is_none();
        let permissions = Permissions {
            folder: if is_same_place { cwd.clone() } else { permissions.folder.clone() },
            policy: if permissions.is_party { permissions.policy } else { Policy::Reads },
            allow: Vec::new(),
            trusts_project: false,
            ..permissions.clone()
        };
        Ok(Some(Confinement {
            support,
            reach,
            cwd,
            permissions,
            left_out,
            rule_files,
            lets_act_unasked,
        }))
    }

    /// Makes the keys of the agent's own MCP servers known, once.
    pub fn learn_keys(&mut self, agent: &Agent, cwd: &Path) {
        if !agent.manifest.servers.is_empty() && self.keys_read.insert(agent.name.clone()) {
            servers::of(agent, cwd);
        }
    }

    pub fn start(&self, agent: &Agent, asking: bool, confinement: &Confinement) -> Result<Start> {
        let Confinement { support, reach, cwd, permissions, left_out, .. } = confinement;
        let manifest = &agent.manifest;
        let folders =
            if permissions.hides_project() { Vec::new() } else { project_settings::folders(cwd) };
        let has_table =
            asking && manifest.ask.rules.as_ref().is_some_and(|rule| rule.format == Format::Table);
        let outward_links =
            if has_table { project_settings::outward_links(cwd, permissions) } else { Vec::new() };
        let project =
            ProjectRules { folders, is_trusted: left_out.found.is_empty(), outward_links };
        let (mut launch, mut meta) = agent.launch_with_rules(asking, &project)?;
        launch.cwd = Some(cwd.clone());
        launch.env.extend(permissions.task.iter().flat_map(|task| task.env.clone()));
        launch.filter = manifest
            .ask
            .filter
            .as_ref()
            .filter(|_| asking)
            .map(|filter| filter.for_agent(agent, &launch));
        for folder in
            permissions.extra_folders.iter().map(|extra_folder| extra_folder.to_string_lossy())
        {
            launch
                .args
                .extend(manifest.ask.add_dir.iter().map(|arg| arg.replace("{folder}", &folder)));
        }
        let instructions = left_out.switch_off(agent, &project.folders, &mut launch, &mut meta);

        let servers = servers::of(agent, cwd);
        let real_settings = project_settings::of_any_agent(agent, cwd, permissions);
        let state = layout::AgentState::of(agent, &launch, &servers);
        if support.level.confines() {
            launch.sandbox =
                Some(layout::for_agent(self, confinement, &state, &real_settings, &mut launch));
        }
        let prefix_rules = manifest
            .ask
            .rules
            .iter()
            .filter(|rule| rule.format == Format::Prefix && !project.is_trusted);
        let prefix_rules =
            prefix_rules.flat_map(|prefix_rule| prefix_rule.projects_files(&project.folders));
        let prefix_rules = prefix_rules.filter_map(|(_, file)| files::read_settings(&file).ok()?);
        let bounds = Bounds {
            level: support.level,
            reach: if support.level.confines() { *reach } else { Reach::Everything },
            sandbox: launch.sandbox.clone(),
            left_out: left_out.names(cwd),
            real_settings,
            agent_reads: manifest
                .ask
                .reads
                .iter()
                .filter_map(|read| files::real_path(&paths::expand(read, &launch)?))
                .collect(),
            agent_state: state.folders(),
            outside_sign: manifest.ask.outside_sign.clone(),
            forbidden: prefix_rules.flat_map(|text| rules::forbidden_commands(&text)).collect(),
        };
        let unconfined = (support.level == Level::None && asking && !agent.is_pane()).then(|| {
            format!("there is no sandbox here, so only {}'s own questions hold it to the flag; see `tower doctor`", agent.name)
        });
        let notes = left_out.note(cwd).into_iter().chain(unconfined).collect();
        Ok(Start { launch, meta, instructions, notes, bounds: Some(Arc::new(bounds)) })
    }
}

fn allowing_rule_files(agent: &Agent) -> Result<Vec<(PathBuf, String)>> {
    let mut changed = Vec::new();
    for own in agent.manifest.ask.rules.iter().filter(|rule| rule.format == Format::Prefix) {
        for file in own.users_files(&agent.launch(false)?) {
            let text = files::read_settings(&file)?.unwrap_or_default();
            changed.extend(rules::with_allows_as_questions(&text).map(|text| (file, text)));
        }
    }
    Ok(changed)
}
