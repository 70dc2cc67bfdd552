//! Agents that are reached through a Herdr pane.

use std::sync::Arc;

use super::known::BRANDS;
use super::manifest::{Ask, Channel};
use super::{Agent, Level, Manifest, SearchPath, Source};
use crate::base::error::{Error, Kind, Result};
use crate::process::{Launch, own_program};

/// Set for the pane's ACP side when the TUI has to be started so that it asks.
pub const PANE_ASKS: &str = "TOWER_PANE_ASKS";
/// The modes of a pane that can be made to ask. In the first, the tower rejects each of its dialogs.
pub const PANE_MODES: [(&str, Level); 2] = [("plan", Level::Plan), ("work", Level::Auto)];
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

    /// Herdr's name for the TUI.
    pub fn kind(&self) -> &str {
        self.manifest.like.as_deref().unwrap_or(&self.name)
    }

    /// The router starts the tower's own `agent pane`, to which the brand's ACP settings do not apply.
    pub(super) fn reach_through_pane(&mut self) {
        let manifest = &mut self.manifest;
        let tui = manifest.tui.get_or_insert_default();
        manifest.tui_ask = std::mem::take(&mut manifest.ask);
        let can_ask = tui.ask_args.is_some() && manifest.pane.is_none();
        if can_ask {
            manifest.ask = Ask { env: [(PANE_ASKS.into(), "1".into())].into(), ..Ask::default() };
        }
        manifest.by_name_only |= !can_ask;
        manifest.never_repeat = true;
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

    pub fn tui_launch(&self, asks: bool) -> Result<Launch> {
        let tui = self.manifest.tui.clone().unwrap_or_default();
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
