//! The workspace in which one session's agents open panes, through their tool.

use std::path::Path;

use serde_json::{Value, json};

use super::handle::Pane;
use super::owned::{self, Owned};
use super::socket::{Herdr, PaneInfo};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::text::one_line;
use crate::catalog::Agent;

const PANE_LIMIT: usize = 8;
/// A terminal's line discipline drops what is longer.
const COMMAND_LIMIT: usize = 1000;

pub struct Room {
    herdr: Herdr,
    session: String,
}

fn records(home: &Home, session: &str) -> impl Iterator<Item = Owned> {
    owned::all(home).into_iter().filter(move |own| own.room.as_deref() == Some(session))
}

impl Room {
    pub fn is_used(home: &Home, session: &str) -> bool {
        records(home, session).next().is_some()
    }

    pub fn of(session: &str) -> Result<Self> {
        Ok(Self { herdr: Herdr::connect()?, session: session.into() })
    }

    fn panes(&self) -> Result<Vec<(Owned, PaneInfo)>> {
        let live = self.herdr.list()?;
        let with_pane = |owned: Owned| {
            let info = live.iter().find(|pane| pane.terminal_id == owned.terminal_id)?;
            Some((owned, info.clone()))
        };
        Ok(records(&self.herdr.home, &self.session).filter_map(with_pane).collect())
    }

    pub fn describe(&self) -> Result<Value> {
        let describe = |(own, info): (Owned, PaneInfo)| {
            let agent = Some(own.kind).filter(|kind| !kind.is_empty());
            json!({"pane": info.pane_id, "agent": agent, "status": info.agent_status})
        };
        Ok(self.panes()?.into_iter().map(describe).collect())
    }

    fn find(&self, id: &str) -> Result<(Owned, Pane)> {
        let found = self.panes()?.into_iter().find(|(_, info)| info.pane_id == id.trim());
        let message = format!("this session has no pane `{}`", one_line(id, 40));
        let (own, info) =
            found.ok_or_else(|| Error::new(Kind::NotFound, message, "list them, or open one"))?;
        Ok((own, self.herdr.bind(info)))
    }

    pub fn pane(&self, id: &str) -> Result<Pane> {
        Ok(self.find(id)?.1)
    }

    /// The pane, if its agent was started with no more freedom than the caller has now.
    pub fn agent(&self, id: &str, must_ask: bool) -> Result<Pane> {
        match self.find(id)? {
            (own, _) if own.kind.is_empty() => {
                Err(Error::usage("that pane is a shell", "use `run`"))
            }
            (own, _) if must_ask && !own.asks => Err(Error::new(
                Kind::PermissionDenied,
                "that agent may do more than you",
                "start another",
            )),
            (_, pane) => Ok(pane),
        }
    }

    /// The first makes the workspace. `beside` gives the method and the params for a later one.
    fn open(
        &self,
        own: &mut Owned,
        cwd: &Path,
        beside: impl FnOnce(&PaneInfo) -> (&'static str, Value),
    ) -> Result<Pane> {
        (own.token, own.room) = (owned::new_token(), Some(self.session.clone()));
        match &self.panes()?[..] {
            [] => self.herdr.open(own, cwd),
            all if all.len() >= PANE_LIMIT => Err(Error::new(
                Kind::Refused,
                format!("a session may have {PANE_LIMIT} panes"),
                "close one",
            )),
            [(_, first), ..] => {
                let (method, params) = beside(first);
                self.herdr.open_by(own, cwd, method, params)
            }
        }
    }

    /// In a tab of its own: a TUI's screens are known only at full width.
    pub fn start(&self, agent: &Agent, cwd: &Path, asks: bool) -> Result<Pane> {
        agent.tui_launch(asks)?;
        let mut own = Owned { kind: agent.kind().into(), asks, ..Owned::default() };
        let pane = self.open(&mut own, cwd, |first| {
            ("tab.create", json!({"workspace_id": first.workspace_id}))
        })?;
        pane.start(agent, &own, cwd, true)
    }

    pub fn split(&self, cwd: &Path, beside: &str) -> Result<Pane> {
        let beside =
            Some(beside).filter(|id| !id.is_empty()).map(|id| self.pane(id)).transpose()?;
        self.open(&mut Owned::default(), cwd, |first| {
            let target = &beside.as_ref().map_or(first, Pane::info).pane_id;
            ("pane.split", json!({"target_pane_id": target, "direction": "down"}))
        })
    }

    /// Only at a shell's prompt, so that it cannot answer an agent's dialog.
    pub fn run(&self, id: &str, command: &str) -> Result<()> {
        if command.len() > COMMAND_LIMIT || command.contains(char::is_control) {
            let message = format!("a command is one line of up to {COMMAND_LIMIT} bytes");
            return Err(Error::usage(message, "put a longer one into a script"));
        }
        let mut pane = self.pane(id)?;
        let typed = pane.type_at_prompt(command);
        self.herdr.audited("run", id, typed)
    }

    pub fn notify(&self, title: &str, text: &str) -> Result<Value> {
        let shown = self
            .herdr
            .change("notification.show", json!({"title": title, "body": one_line(text, 240)}));
        self.herdr.audited("notify", title, shown)
    }

    pub fn close(&self) -> Result<()> {
        self.panes()?.into_iter().try_for_each(|(_, info)| self.herdr.bind(info).close())?;
        records(&self.herdr.home, &self.session).for_each(|own| own.forget(&self.herdr.home));
        Ok(())
    }
}
