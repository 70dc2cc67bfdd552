//! Herdr's socket: one request on each connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::base::audit;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::text::one_line;
use crate::catalog::herdr::socket;

const OLDEST_PROTOCOL: u64 = 20;
const OLDEST_RELEASE: &str = "0.8.2";
/// Herdr hangs up on a longer line.
pub const REQUEST_LIMIT: usize = 1 << 20;
const REPLY_LIMIT: u64 = 64 << 20;
/// Herdr has no deadline of its own.
const PATIENCE: Duration = Duration::from_secs(5);
/// For scrolling through an agent's history, and for git.
const LONG_PATIENCE: Duration = Duration::from_secs(60);

/// A running Herdr.
#[derive(Clone, Debug)]
pub struct Herdr {
    pub(super) socket: PathBuf,
    pub(crate) home: Home,
    /// Its release.
    pub version: String,
}

/// A pane in Herdr's own words. A field that Herdr left out is empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PaneInfo {
    /// It changes when the pane is moved, and can be given to another after a restart.
    pub pane_id: String,
    /// It lasts as long as the pane's terminal.
    pub terminal_id: String,
    /// The workspace that it is in.
    pub workspace_id: String,
    /// The kind of agent that Herdr sees in it.
    pub agent: Option<String>,
    /// `idle`, `working`, `blocked`, `done` or `unknown`.
    pub agent_status: String,
    /// The tower opened it. This one is not Herdr's.
    pub owned: bool,
    /// The rest of Herdr's record.
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

/// A git worktree that is open in a workspace.
#[derive(Clone, Debug, Serialize)]
pub struct Worktree {
    /// The checkout.
    pub path: String,
    /// Its workspace.
    pub workspace_id: String,
    /// That workspace's root pane.
    pub pane_id: String,
    /// It did not exist before.
    pub created: bool,
}

impl Herdr {
    /// Finds Herdr as its own command does. Fails with [`Kind::NotFound`] when none is running.
    pub fn connect() -> Result<Self> {
        let mut herdr = Self {
            socket: socket().unwrap_or_default(),
            home: Home::locate()?,
            version: String::new(),
        };
        let pong = herdr.call("ping", json!({}))?;
        herdr.version = one_line(pong["version"].as_str().unwrap_or_default(), 40);
        if pong["protocol"].as_u64().is_none_or(|protocol| protocol < OLDEST_PROTOCOL) {
            let message = format!(
                "Herdr {} is too old: the tower needs protocol {OLDEST_PROTOCOL}",
                herdr.version
            );
            return Err(Error::new(
                Kind::Config,
                message,
                format!("update it to {OLDEST_RELEASE} or later, and restart it"),
            ));
        }
        Ok(herdr)
    }

    /// Every pane, with its agent's name where it has one.
    pub fn list(&self) -> Result<Vec<PaneInfo>> {
        let (panes, agents) =
            (self.call("pane.list", json!({}))?, self.call("agent.list", json!({}))?);
        let owned = super::owned::all(&self.home);
        let pane = |record: &Value| {
            let mut pane = Self::info(record);
            let agents = agents["agents"].as_array().into_iter().flatten();
            let name = agents
                .filter(|agent| agent["pane_id"] == *pane.pane_id)
                .find_map(|agent| agent.get("name"));
            pane.more.extend(name.map(|name| ("name".into(), name.clone())));
            pane.owned = owned.iter().any(|own| own.terminal_id == pane.terminal_id);
            Some(pane).filter(|pane| !pane.pane_id.is_empty())
        };
        Ok(panes["panes"].as_array().into_iter().flatten().filter_map(pane).collect())
    }

    pub(crate) fn workspaces(&self) -> Result<Vec<Value>> {
        Ok(self.call("workspace.list", json!({}))?["workspaces"]
            .as_array()
            .cloned()
            .unwrap_or_default())
    }

    /// Opens the worktree of `branch` in the repository at `repository`, and makes it if need be.
    pub fn worktree(
        &self,
        repository: &Path,
        branch: &str,
        base: Option<&str>,
    ) -> Result<Worktree> {
        let mut params =
            json!({"cwd": repository.to_string_lossy(), "branch": branch, "focus": false});
        let reply = match self.change("worktree.open", params.clone()) {
            Err(error) if error.code.as_deref() == Some("worktree_not_found") => {
                params["base"] = json!(base);
                self.change("worktree.create", params)
            }
            opened => opened,
        };
        let reply = self.audited("worktree", branch, reply)?;
        let text = |record: &str, field: &str| {
            reply[record][field].as_str().unwrap_or_default().to_owned()
        };
        Ok(Worktree {
            path: text("worktree", "path"),
            workspace_id: text("workspace", "workspace_id"),
            pane_id: text("root_pane", "pane_id"),
            created: reply["type"] == "worktree_created",
        })
    }

    pub(super) fn info(record: &Value) -> PaneInfo {
        let mut record = record.as_object().cloned().unwrap_or_default();
        let known = ["pane_id", "terminal_id", "workspace_id", "agent", "agent_status", "owned"];
        record.retain(|field, value| {
            !known.contains(&&**field) || (value.is_string() && field != "owned")
        });
        serde_json::from_value(record.into()).unwrap_or_default()
    }

    pub(crate) fn audited<T>(&self, action: &str, target: &str, result: Result<T>) -> Result<T> {
        let outcome = result.as_ref().map_or_else(
            |error| error.code.clone().unwrap_or_else(|| crate::base::text::word(error.kind)),
            |_| "done".into(),
        );
        audit::record(
            &self.home,
            audit::Record::new("pane", &format!("pane.{action}"), target, &outcome),
        );
        result
    }

    pub(super) fn call(&self, method: &str, params: Value) -> Result<Value> {
        self.change(method, params).map_err(|error| Error { may_have_taken_effect: None, ..error })
    }

    /// Its error says whether Herdr may have carried the request out.
    pub(super) fn change(&self, method: &str, params: Value) -> Result<Value> {
        let failure = |kind, message: String, hint: &str, maybe| Error {
            may_have_taken_effect: Some(maybe),
            ..Error::new(kind, message, hint)
        };
        // Made before connecting: Herdr sleeps 100 ms when the line is not there at once.
        let request = format!("{}\n", json!({"id": "tower", "method": method, "params": params}));
        let mut server = UnixStream::connect(&self.socket).map_err(|_| {
            failure(
                Kind::NotFound,
                format!("Herdr is not running at {}", self.socket.display()),
                "start it with `herdr`",
                false,
            )
        })?;
        let is_slow = method.starts_with("worktree.")
            || params["source"].as_str().is_some_and(|source| source.starts_with("recent"));
        let mut exchange = || -> io::Result<Value> {
            server.set_write_timeout(Some(PATIENCE))?;
            // On macOS this fails once Herdr has answered and closed the socket.
            server.set_read_timeout(Some(if is_slow { LONG_PATIENCE } else { PATIENCE }))?;
            server.write_all(request.as_bytes())?;
            let mut line = Vec::new();
            BufReader::new((&server).take(REPLY_LIMIT)).read_until(b'\n', &mut line)?;
            Ok(serde_json::from_slice(&line)?)
        };
        let mut reply = exchange().map_err(|cause| {
            failure(
                Kind::Failed,
                format!("Herdr did not answer {method}: {cause}"),
                "look at the pane before you try again",
                true,
            )
        })?;
        let Some(error) = reply.get("error") else {
            return Ok(reply.get_mut("result").map(Value::take).unwrap_or_default());
        };
        let [code, message] =
            ["code", "message"].map(|field| error[field].as_str().unwrap_or_default());
        let (kind, hint) = match code {
            _ if code.ends_with("_not_found") => (Kind::NotFound, "see `tower pane list`"),
            _ if code.starts_with("invalid_") || code == "not_git_worktree" => {
                (Kind::Usage, "correct the arguments")
            }
            _ => (Kind::Failed, "put that right, then try again"),
        };
        let maybe = code.ends_with("_failed")
            || matches!(code, "timeout" | "internal_error" | "server_unavailable");
        Err(failure(kind, format!("Herdr: {}", one_line(message, 600)), hint, maybe)
            .with_code(code))
    }
}
