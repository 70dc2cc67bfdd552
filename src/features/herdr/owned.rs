//! The panes that the tower opened, one file each, so that any later tower finds them again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::handle::Pane;
use super::socket::Herdr;
use crate::base::error::Result;
use crate::base::files;
use crate::base::home::Home;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Owned {
    /// Also in its workspace's label, which is all that lasts through a restart of Herdr.
    pub token: String,
    pub pane_id: String,
    pub terminal_id: String,
    pub kind: String,
    /// Its agent was started so that it asks.
    pub asks: bool,
    /// The session whose agent opened it through its tool. A shell has no `kind`.
    pub room: Option<String>,
    /// The tower that its agent starts for the tools.
    pub tools_program: Option<PathBuf>,
}

pub fn new_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].into()
}

pub const TOOLS: &str = "tools";

/// The record is `json`; beside it are the script and the settings that start the agent, and the
/// address of its [`TOOLS`].
pub fn file(home: &Home, token: &str, extension: &str) -> PathBuf {
    home.panes().join(format!("{token}.{extension}"))
}

pub fn all(home: &Home) -> Vec<Owned> {
    let entries = home.panes().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let records =
        entries.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    records.filter_map(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok()).collect()
}

pub fn by_token(home: &Home, token: &str) -> Option<Owned> {
    all(home).into_iter().find(|own| own.token == token)
}

/// Closes the panes of a session that no tower has open. Its stored `state` names them.
pub fn close_those_of(home: &Home, state: &str) {
    for own in
        all(home).into_iter().filter(|own| !own.token.is_empty() && state.contains(&own.token))
    {
        Herdr::connect()
            .and_then(|herdr| own.close(&herdr))
            .unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}

impl Owned {
    pub fn close(mut self, herdr: &Herdr) -> Result<()> {
        self.find(herdr)?.map_or(Ok(()), |mut pane| pane.close()).map(|()| self.forget(&herdr.home))
    }

    pub fn label(&self) -> String {
        format!("tower {} {}", if self.room.is_some() { "tools" } else { &self.kind }, self.token)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        files::write_private(&file(home, &self.token, "json"), &json!(self).to_string())
    }

    pub fn forget(&self, home: &Home) {
        for extension in ["json", "sh", "toml", TOOLS] {
            std::fs::remove_file(file(home, &self.token, extension)).ok();
        }
    }

    /// After a restart of Herdr it has a new terminal, and is the tower's only while that is an
    /// idle shell: anything else in it is the user's.
    pub fn find(&mut self, herdr: &Herdr) -> Result<Option<Pane>> {
        let panes = herdr.list()?;
        if let Some(info) = panes.iter().find(|pane| pane.terminal_id == self.terminal_id) {
            return Ok(Some(herdr.bind(info.clone())));
        }
        let mut workspaces = herdr.workspaces()?.into_iter();
        let Some(workspace) = workspaces.find(|workspace| workspace["label"] == self.label())
        else {
            return Ok(None);
        };
        let info = panes.into_iter().find(|pane| {
            pane.pane_id == self.pane_id && workspace["workspace_id"] == *pane.workspace_id
        });
        let Some(mut pane) = info.map(|info| herdr.bind(info)) else { return Ok(None) };
        if pane.look()?.program.is_some() {
            return Ok(None);
        }
        (self.terminal_id, pane.info.owned) = (pane.info.terminal_id.clone(), true);
        self.save(&herdr.home)?;
        Ok(Some(pane))
    }
}
