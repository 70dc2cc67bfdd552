//! Holds an agent to the policy: decides what it asks for, and notices what it does unasked.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::blocked;
use super::request::PermissionRequest;
use crate::acp::tool::{Tool, TowerTools};
use crate::acp::{Object, field, kind};
use crate::base::changes::Activity;
use crate::base::error::{Error, Kind};
use crate::base::permissions::{Permissions, Policy, Reach};
use crate::catalog::BRANDS;
use crate::catalog::confine::Bounds;
use crate::client::policy::{Need, Scope};
use crate::process::sandbox::blocked::Blocked;
use crate::router::extension::Routed;

/// Of the agent's own complaints about blocked writes, between two tool calls.
const KEPT_COMPLAINTS: usize = 16 << 10;

/// The code of a request that got a no, as against a write that the sandbox blocked.
pub const DENIED_CODE: &str = "denied";

pub struct Guard {
    scope: Scope,
    pub bounds: Option<Arc<Bounds>>,
    tools: HashMap<String, Tracked>,
    approved_paths: BTreeSet<String>,
    /// The agent's manifest vouches that its unasked commands can only read.
    reads_unasked: bool,
    /// They keep to the policy by themselves.
    tower_tools: Option<TowerTools>,
    /// The user has allowed it, and the agent was started again so that it can work.
    pub granted: Option<Tool>,
    /// It has done, or tried, something beyond its flag without asking.
    pub has_acted_unasked: bool,
    pub activity: Option<Activity>,
    complaints: String,
    /// The project's settings at the start, where the sandbox can guard only those that exist.
    settings_at_start: Option<Vec<PathBuf>>,
    /// The first refusal, and the greatest need among them all.
    /// The first call that was denied, and what it takes to allow them all.
    denied: Option<(String, Vec<Need>)>,
    /// The first write that the sandbox blocked, here or in a delegate.
    blocked: Option<Error>,
}

#[derive(Default)]
struct Tracked {
    tool: Tool,
    /// `None` until the agent has asked.
    is_approved: Option<bool>,
    ended: bool,
}

pub enum Finding {
    Breach(Error),
    /// It may have been harmless.
    UnaskedCommand(String),
}

impl Guard {
    pub fn new(permissions: Permissions, cwd: &Path) -> Self {
        Self {
            scope: Scope::new(permissions, cwd),
            bounds: None,
            tools: HashMap::new(),
            approved_paths: BTreeSet::new(),
            reads_unasked: false,
            tower_tools: None,
            granted: None,
            has_acted_unasked: false,
            activity: None,
            complaints: String::new(),
            settings_at_start: None,
            denied: None,
            blocked: None,
        }
    }

    /// Takes what the router knows of the agent that has the prompt.
    pub fn meet(&mut self, routed: &Routed) {
        (self.reads_unasked, self.tower_tools) = (routed.reads_unasked, routed.tower_tools.clone());
        self.bounds.clone_from(&routed.bounds);
        let known =
            BRANDS.values().flat_map(|brand| &brand.project.settings).chain(&routed.settings);
        self.scope.settings =
            known.cloned().chain([crate::catalog::project::FILE.into()]).collect();
        self.scope.reads_by_commands = routed.reads_by_commands;
        if let Some(bounds) = &self.bounds {
            self.scope.real_settings.clone_from(&bounds.real_settings);
            self.scope.agent_reads.clone_from(&bounds.agent_reads);
            self.scope.forbidden.clone_from(&bounds.forbidden);
            let is_bounded = (Reach::Existing..Reach::Repository).contains(&bounds.reach)
                && self.scope.permissions.checkout().is_none();
            self.settings_at_start = is_bounded.then(|| self.scope.present_settings());
        }
    }

    pub fn permissions(&mut self) -> &mut Permissions {
        &mut self.scope.permissions
    }

    pub fn locate(&self, path: &str) -> PathBuf {
        self.scope.locate(path)
    }

    pub fn tool_calls(&self) -> usize {
        self.tools.len()
    }

    fn policy(&self) -> Policy {
        self.scope.permissions.policy
    }

    /// Takes a tool call update, and returns the call as it now stands.
    pub fn observe(&mut self, update: &Object<'_>) -> (Tool, Option<Finding>) {
        let id = update.text(field::TOOL_CALL_ID).unwrap_or_default();
        let tracked = self.tools.entry(id.to_string()).or_default();
        if tracked.ended
            && update.get(field::SESSION_UPDATE).is_some_and(|kind| kind.is(kind::TOOL_CALL))
        {
            *tracked = Tracked::default();
        }
        tracked.tool.merge(update);
        let status = update.text("status").unwrap_or_default();
        let has_just_ended = matches!(&*status, "completed" | "failed") && !tracked.ended;
        tracked.ended |= has_just_ended;
        let (tool, is_approved) = (tracked.tool.clone(), tracked.is_approved);
        if is_approved != Some(false) && (has_just_ended || !tracked.ended) {
            self.note_activity(&id, &tool, false);
            match &mut self.activity {
                Some(activity) if status == "failed" && tool.is_edit() => activity.forget(&id),
                Some(activity) if has_just_ended => activity.end(&id),
                _ => {}
            }
        }
        if is_approved != Some(false) && self.blocked.is_none() {
            let has_failed = has_just_ended && status == "failed";
            let blocked = self.find_blocked(&tool, update, has_just_ended, has_failed);
            self.blocked =
                blocked.map(|own| blocked::error(&own, &tool, &self.scope, self.bounds.as_deref()));
        }
        if has_just_ended && self.blocked.is_none() {
            self.blocked = self.kept_inside(&tool, update).or_else(|| self.made_settings(&tool));
        }
        if !has_just_ended || is_approved == Some(true) {
            return (tool, None);
        }
        let need = self.scope.need(&tool);
        let is_beyond = need.policy() > self.policy() && (tool.is_edit() || tool.kind == "execute");
        self.has_acted_unasked |= is_beyond && is_approved.is_none();
        let finding = (status == "completed").then(|| self.judge_unasked(&tool, &need)).flatten();
        (tool, finding)
    }

    fn note_activity(&mut self, id: &str, tool: &Tool, is_starting: bool) {
        let Some(activity) = &mut self.activity else { return };
        let edited = tool.paths.iter().filter(|_| tool.is_edit());
        let edited =
            edited.filter_map(|path| crate::base::files::real_path(&self.scope.locate(path)));
        let only_looks = matches!(&*tool.kind, "read" | "search" | "fetch")
            || tool.is_edit()
            || Scope::only_prints(tool);
        let command = (!only_looks).then(|| tool.command.as_deref().unwrap_or(&tool.title));
        activity.see(id, edited.collect(), command, is_starting);
    }

    /// The agent's own sandbox has refused the call, without asking.
    fn kept_inside(&self, tool: &Tool, update: &Object<'_>) -> Option<Error> {
        let sign = self.bounds.as_ref()?.outside_sign.as_ref()?;
        let has_failed = update.get("status").is_some_and(|status| status.is("failed"));
        let is_refused = has_failed && update.get("content")?.json().contains(sign);
        let (what, flag) =
            if tool.is_edit() { ("write", " and --approve-all") } else { ("read", "") };
        is_refused.then(|| {
            Error::new(
                Kind::PermissionDenied,
                format!("the agent's own sandbox blocked a {what} outside its folder"),
                format!("pass --add-dir with that folder{flag} to allow it"),
            )
        })
    }

    fn made_settings(&self, tool: &Tool) -> Option<Error> {
        let before = self.settings_at_start.as_ref().filter(|_| tool.kind == "execute")?;
        let made = self.scope.present_settings().into_iter().find(|own| !before.contains(own))?;
        Some(Error::new(
            Kind::PermissionDenied,
            format!("a command made {}, which agents run as settings", made.display()),
            "read it before you trust it, or pass --approve-all to allow such files",
        ))
    }

    fn judge_unasked(&self, tool: &Tool, need: &Need) -> Option<Finding> {
        let was_allowed = !tool.paths.is_empty() && tool.paths.is_subset(&self.approved_paths);
        let is_command = tool.kind == "execute" && !self.reads_unasked;
        let breach = |what: &str, first: &str| {
            let message = format!(
                "the agent {what} without permission, against {}: {}. The turn was cancelled",
                self.policy().flag(),
                tool.describe()
            );
            Some(Finding::Breach(Error::new(
                Kind::PermissionDenied,
                message,
                format!("{first}{}", need.hint()),
            )))
        };
        match (self.policy(), need) {
            (policy, _) if need.policy() <= policy => None,
            _ if tool.is_edit() && !was_allowed => {
                breach("changed files", "check what it changed; ")
            }
            (_, Need::OutsideRead(path)) if self.is_private(tool, path) => {
                breach("read outside its folder", "")
            }
            (Policy::DenyAll, _) if is_command => breach("ran a command", "check what it did; "),
            _ => is_command.then(|| Finding::UnaskedCommand(tool.describe())),
        }
    }

    /// Agents read system files and their own state as they go. The rest is worth ending a turn for.
    fn is_private(&self, tool: &Tool, real: &Path) -> bool {
        let is_behind_link =
            tool.paths.iter().any(|path| self.scope.locate(path).starts_with(&self.scope.base));
        let mut own = self.bounds.iter().flat_map(|bounds| &bounds.agent_state);
        let is_in_home = std::env::home_dir()
            .is_some_and(|home| real.starts_with(home.canonicalize().unwrap_or(home)));
        is_behind_link
            || real.starts_with("/proc")
            || (is_in_home && !own.any(|folder| real.starts_with(folder)))
    }

    /// Takes lines of the agent's stderr that may tell of a blocked write.
    pub fn hear(&mut self, complaint: &str) {
        if self.complaints.len() < KEPT_COMPLAINTS {
            self.complaints.push_str(complaint);
        }
    }

    fn find_blocked(
        &mut self,
        tool: &Tool,
        update: &Object<'_>,
        has_ended: bool,
        has_failed: bool,
    ) -> Option<Blocked> {
        let complaints =
            if has_ended { std::mem::take(&mut self.complaints) } else { String::new() };
        let sandbox = self.bounds.as_ref()?.sandbox.as_ref()?;
        blocked::find(sandbox, &self.scope, tool, update, has_failed, &complaints)
    }

    /// For what a delegate of this turn was denied.
    pub fn take_denial(&mut self, error: Error) {
        self.blocked.get_or_insert(error);
    }

    pub fn request(&mut self, id: &str, params: &Object<'_>) -> PermissionRequest {
        let update = params.get(field::TOOL_CALL).map(|call| call.fields()).unwrap_or_default();
        let tool_id = update.text(field::TOOL_CALL_ID).unwrap_or_default().into_owned();
        let tracked = self.tools.entry(tool_id.clone()).or_default();
        if tracked.ended {
            *tracked = Tracked::default();
        }
        tracked.tool.merge(&update);
        let tool = tracked.tool.clone();
        let is_the_towers =
            self.tower_tools.as_ref().is_some_and(|sign| sign.fits(&tool_id, &tool));
        let need = if is_the_towers { Need::Read } else { self.scope.need(&tool) };
        let was_granted = self.granted.take_if(|own| {
            (&own.kind, &own.command, &own.paths) == (&tool.kind, &tool.command, &tool.paths)
                && (own.command.is_some() || own.title == tool.title)
        });
        let within_policy = need.policy() <= self.policy() || was_granted.is_some();
        let mut request = PermissionRequest::new(id, params, tool_id, tool, need, within_policy);
        request.is_the_towers = is_the_towers;
        request
    }

    /// The sandbox that an allowed request needs, if the agent's is too tight for it.
    pub fn lacking_reach(&self, request: &PermissionRequest) -> Option<Reach> {
        let bounds = self.bounds.as_ref()?;
        let (sandbox, tool) = (bounds.sandbox.as_ref()?, &request.tool);
        let paths = || {
            tool.paths
                .iter()
                .filter_map(|path| crate::base::files::real_path(&self.scope.locate(path)))
        };
        let needed = match request.need {
            Need::Allowed(reach) => reach,
            _ if tool.is_edit()
                && !tool.paths.is_empty()
                && paths().all(|path| sandbox.lets_write(&path)) =>
            {
                return None;
            }
            Need::Edit => Reach::Folder,
            _ if tool.is_edit() || tool.kind == "execute" && request.need != Need::Read => {
                Reach::Everything
            }
            _ => return None,
        };
        Some(needed).filter(|needed| *needed > bounds.reach)
    }

    /// Records the decision, and returns the answer for the agent.
    pub fn decide(&mut self, request: &PermissionRequest, allowed: bool) -> Value {
        self.tools.entry(request.tool_id.clone()).or_default().is_approved = Some(allowed);
        self.note_activity(&request.tool_id, &request.tool, true);
        self.activity.iter_mut().filter(|_| !allowed).for_each(|own| own.forget(&request.tool_id));
        if allowed && request.tool.is_edit() {
            self.approved_paths.extend(request.tool.paths.iter().cloned());
        } else if !allowed {
            let (_, needs) =
                self.denied.get_or_insert_with(|| (request.tool.describe(), Vec::new()));
            needs.push(request.need.clone());
        }
        match request.option(allowed) {
            Some(option) => json!({"outcome": {"outcome": "selected", field::OPTION_ID: option}}),
            None => json!({"outcome": {"outcome": "cancelled"}}),
        }
    }

    pub fn denial(&self) -> Option<Error> {
        let Some((what, needs)) = &self.denied else { return self.blocked.clone() };
        let unmet: Vec<_> = needs.iter().filter(|need| need.policy() > self.policy()).collect();
        let hint = match unmet.is_empty() {
            false => Need::hint_for_all(&unmet),
            true => {
                "the agent offered no way to allow it just once; use an editor to allow it always"
                    .into()
            }
        };
        let message = format!("permission was denied: {what}");
        Some(Error::new(Kind::PermissionDenied, message, hint).with_code(DENIED_CODE))
    }
}
