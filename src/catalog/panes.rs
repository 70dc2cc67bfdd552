//! Agents that are reached through a Herdr pane.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::known::BRANDS;
use super::manifest::{Ask, Channel};
use super::{Agent, Level, Manifest, SearchPath, Source, lay_over};
use crate::acp::quote;
use crate::base::error::{Error, Kind, Result};
use crate::base::repository;
use crate::process::{Launch, own_program};

/// The modes of a pane that can be made to ask. The tower answers its dialogs by them. From `work`
/// on, the TUI is started with the user's own settings.
pub const PANE_MODES: [(&str, Level); 5] = [
    ("plan", Level::Plan),
    ("ask", Level::Ask),
    ("edit", Level::Edit),
    ("work", Level::Auto),
    ("full", Level::Full),
];
/// A TUI comes after every ACP agent of the catalog.
const STAND_IN_PRIORITY: i32 = -10;

impl Manifest {
    /// The TUI of a brand, for when its ACP route is missing or broken.
    pub(super) fn stand_in(name: &str, brand: &Self) -> Self {
        Self {
            channel: Channel::Pane,
            like: Some(name.into()),
            stands_in_for: Some(name.into()),
            description: format!("The TUI of {name}, in a Herdr pane"),
            priority: Some(brand.priority.unwrap_or_default() + STAND_IN_PRIORITY),
            ..Self::default()
        }
    }
}

impl Agent {
    /// For a kind that the catalog knows.
    pub fn of_tui(kind: &str) -> Result<Self> {
        let kind = kind.trim().to_lowercase();
        let Some(brand) = BRANDS.get(&*kind).filter(|brand| brand.tui.is_some()) else {
            let kinds: Vec<_> = BRANDS
                .iter()
                .filter(|(_, brand)| brand.tui.is_some())
                .map(|(name, _)| *name)
                .collect();
            return Err(Error::usage(
                format!("the tower knows no TUI `{}`", crate::base::text::one_line(&kind, 60)),
                format!("choose one of {}", kinds.join(", ")),
            ));
        };
        Ok(Self::new(
            &kind,
            Source::Catalog,
            Manifest::stand_in(&kind, brand),
            &Arc::new(SearchPath::current()),
        ))
    }

    pub fn is_pane(&self) -> bool {
        self.manifest.channel == Channel::Pane
    }

    /// The project that a pane of the user's works in, if `folder` is not in that one.
    pub fn folder_apart_from(&self, folder: &Path) -> Option<PathBuf> {
        let project =
            |folder: &Path| repository::root(&folder.canonicalize().unwrap_or(folder.into()));
        let own = project(Path::new(self.manifest.pane_folder.as_ref()?));
        // A pane that was opened higher up, as in the home folder, has no project to go by.
        Some(own).filter(|own| {
            *own != project(folder) && (repository::is_repository(own) || !folder.starts_with(own))
        })
    }

    /// Herdr's name for the TUI.
    pub fn kind(&self) -> &str {
        self.manifest.like.as_deref().unwrap_or(&self.name)
    }

    /// The router starts the tower's own `agent pane`, to which the brand's ACP settings do not apply.
    pub(super) fn reach_through_pane(&mut self) {
        let manifest = &mut self.manifest;
        let tui = std::sync::Arc::make_mut(manifest.tui.get_or_insert_default());
        manifest.tui_ask = std::mem::take(&mut manifest.ask);
        let can_ask = tui.ask_args.is_some() && manifest.pane.is_none();
        manifest.by_name_only |= !can_ask;
        manifest.never_repeat = true;
        manifest.signs.retain(|sign| !sign.is_in_answers());
        (manifest.modes, manifest.accepts, manifest.sign_in, manifest.adapts, manifest.install) =
            Default::default();
        (manifest.plan_option, manifest.signals) = Default::default();
        if can_ask {
            manifest.modes = PANE_MODES.map(|(id, level)| (id.into(), level)).into();
        }
        (manifest.command, manifest.args) =
            ("tower".into(), vec!["agent".into(), "pane".into(), self.name.clone()]);
        let is_there = manifest.pane.is_some() || self.path.find(&tui.command).is_some();
        self.program = (is_there && super::herdr::is_listening()).then(own_program);
    }

    pub(super) fn pane_is_missing(&self) -> Error {
        match self.tui_launch(false) {
            Err(error) if self.manifest.pane.is_none() => error,
            _ => Error::new(
                Kind::NotFound,
                format!("{} is reached through Herdr, which is not running", self.name),
                "start it with `herdr`",
            ),
        }
    }

    /// `address` is the file that says where the tower's tools are.
    pub fn add_tools(&self, launch: &mut Launch, program: &Path, address: &Path) {
        let Some(tui) = &self.manifest.tui else { return };
        let [program, address] = [program, address].map(|path| quote(&path.to_string_lossy()));
        let fill =
            |text: &String| text.replace("{program}", &program).replace("{address}", &address);
        launch.args.extend(tui.tools_args.iter().map(fill));
        for (name, value) in &tui.tools_env {
            let value = lay_over(launch.variable(name).as_deref(), &fill(value));
            launch.env.insert(name.clone(), Some(value));
        }
    }

    /// The tower starts its TUI, and knows how to give that its tools.
    pub fn pane_takes_tools(&self) -> bool {
        let tui = self.manifest.tui.as_ref().filter(|_| self.manifest.pane.is_none());
        tui.is_some_and(|tui| !tui.tools_args.is_empty() || !tui.tools_env.is_empty())
    }

    pub fn tui_launch(&self, asks: bool) -> Result<Launch> {
        let tui = self.manifest.tui.as_deref().cloned().unwrap_or_default();
        if asks && tui.ask_args.is_none() {
            return Err(Error::usage(
                format!("the tower knows no way to make {} ask", self.kind()),
                "set that in the agent's own settings",
            ));
        }
        let missing = || {
            Error::new(
                Kind::NotFound,
                format!("`{}` is not installed", tui.command),
                "install it, or choose another agent",
            )
        };
        let program = Some(self.path.find(&tui.command).ok_or_else(missing)?);
        let ask = self.manifest.tui_ask.clone();
        let env = tui.ask_env.unwrap_or(ask.env);
        let ask = Ask { args: [tui.ask_args.unwrap_or_default(), ask.args].concat(), env, ..ask };
        // The signals of retries are log lines, which would spoil the screen.
        let signals = Default::default();
        Self {
            program,
            manifest: Manifest { args: tui.args, ask, signals, ..self.manifest.clone() },
            ..self.clone()
        }
        .launch_with_rules(asks, &Default::default())
        .map(|(launch, _)| launch)
    }
}
