//! The tool for panes. It reaches only those that it opened for the caller's session.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use crate::acp::field;
use crate::base::error::{Error, Kind, Result};
use crate::base::permissions::Policy;
use crate::base::runtime::blocking;
use crate::catalog::Agent;
use crate::catalog::project::Project;
use crate::features::herdr::{Reason, Room, Source, Until};

/// MCP clients give up on a call after a minute.
const PATIENCE: Duration = Duration::from_secs(45);
const ROWS: u32 = 200;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Start,
    Prompt,
    Wait,
    Read,
    Split,
    Run,
    Close,
    Notify,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// `start` opens an agent's TUI, and `split` a shell
    action: Action,
    /// Its id, for prompt, wait, read, run and close
    pane: Option<String>,
    /// The agent to start, the prompt, the command, the notice, or a regex to wait for instead of idle
    text: Option<String>,
}

pub async fn call(call: Call, arguments: Arguments) -> Result<String> {
    let Arguments { action, pane, text } = arguments;
    let (pane, text) = (pane.unwrap_or_default(), text.unwrap_or_default());
    if text.trim().is_empty()
        && matches!(action, Action::Start | Action::Prompt | Action::Run | Action::Notify)
    {
        return Err(Error::usage("this action needs `text`", "add it"));
    }
    if !matches!(action, Action::List | Action::Read | Action::Wait) {
        call.refuse_under_deny_all()?;
    }
    // Nothing confines what runs in a pane, so a confined agent may not start one by itself.
    if call.caller.permissions.mounted_copy().is_some() {
        return Err(Error::new(
            Kind::PermissionDenied,
            "a pane would work on the user's own files, and not on the task's copy",
            "run the command yourself",
        ));
    } else if action == Action::Start && call.caller.is_confined {
        let title = format!("Start {text} in a pane, outside the sandbox");
        call.require(Policy::All, json!({"title": title, "kind": "other"})).await?;
    }
    // A TUI's own commands can lift its limits.
    if action == Action::Run
        || (action == Action::Prompt
            && crate::base::text::sanitize(&text).trim_start().starts_with('/'))
    {
        let title = format!("Run in the pane {pane}");
        call.require(
            Policy::All,
            json!({"title": title, "kind": "execute", field::RAW_INPUT: {"command": text}}),
        )
        .await?;
    }
    blocking(move || {
        Ok(match act(&call, action, &pane, &text)? {
            Value::String(text) => text,
            other => other.to_string(),
        })
    })
    .await
}

fn act(call: &Call, action: Action, pane: &str, text: &str) -> Result<Value> {
    let (caller, room) = (&call.caller, Room::of(&call.caller.session)?);
    let asks = caller.permissions.policy != Policy::All;
    if !caller.may_ask && matches!(action, Action::Start | Action::Prompt) {
        return Err(Error::new(
            Kind::PermissionDenied,
            "your mode lets nobody act for you",
            "use `delegate`",
        ));
    }
    match action {
        Action::List => Ok(room.describe()?),
        Action::Start => {
            let (agent, project) = (Agent::of_tui(text)?, Project::load(&caller.cwd)?);
            project
                .check_open_to_agents(&agent, &crate::base::config::Config::load(&call.home)?)?;
            Ok(json!({"pane": room.start(&agent, &caller.cwd, asks)?.info().pane_id}))
        }
        Action::Split => Ok(json!({"pane": room.split(&caller.cwd, pane)?.info().pane_id})),
        Action::Prompt => room
            .agent(pane, asks)?
            .send(text, false)?
            .error(pane)
            .map_or(Ok(json!("delivered")), Err),
        Action::Run => room.run(pane, text).map(|()| json!("typed; wait or read for its output")),
        Action::Read => {
            Ok(room.pane(pane)?.read(Source::RecentUnwrapped, Some(ROWS))?.trim_end().into())
        }
        Action::Close => room.pane(pane)?.stop(true, false).map(|()| json!("closed")),
        Action::Notify => room.notify(&caller.agent, text),
        Action::Wait => {
            let pattern = |text| {
                regex::Regex::new(text)
                    .map_err(|cause| Error::usage(cause.to_string(), "correct the regex"))
            };
            let until = if text.is_empty() {
                Until::Status(vec!["idle".into()])
            } else {
                Until::Output(pattern(text)?)
            };
            let (mut pane, started) = (room.pane(pane)?, Instant::now());
            let waited = pane.wait_while(&until, || {
                PATIENCE.checked_sub(started.elapsed()).filter(|_| !call.is_over())
            });
            let failure = waited.error.clone().filter(|_| matches!(waited.reason, Reason::Error));
            failure.map_or(Ok(json!({"reason": waited.reason, "line": waited.line})), Err)
        }
    }
}
