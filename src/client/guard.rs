//! Holds an agent to the policy: decides what it asks for, and notices what it does unasked.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::error::{Error, Kind};
use crate::policy::{Folder, Policy};
use crate::tool::{Tool, TowerTools};
use crate::wire::{Object, Raw};

pub struct Guard {
    policy: Policy,
    folder: Folder,
    tools: HashMap<String, Tracked>,
    approved_paths: BTreeSet<String>,
    pub commands: Vec<String>,
    /// The agent's manifest vouches that its unasked commands can only read.
    pub reads_unasked: bool,
    /// They keep to the policy by themselves.
    pub tower_tools: Option<TowerTools>,
    /// The first refusal, and the least policy that would have allowed them all.
    denied: Option<(String, Policy)>,
}

#[derive(Default)]
struct Tracked {
    tool: Tool,
    approved: bool,
    ended: bool,
}

/// A permission request.
pub struct Request {
    /// As JSON.
    pub id: String,
    pub tool: Tool,
    pub within_policy: bool,
    /// The JSON of the tool call, as far as the request had it.
    stated: String,
    tool_id: String,
    allow: Option<String>,
    reject: Option<String>,
}

impl Request {
    /// The JSON of the tool call, with all that is known of it.
    pub fn call(&self) -> String {
        let (stated, Tool { title, kind, paths, command }) =
            (Raw::trusted(&self.stated).fields(), &self.tool);
        let input = match (stated.get("rawInput").filter(|input| input.is_object()), command) {
            (input, Some(command)) => Some(
                input
                    .map(Raw::fields)
                    .unwrap_or_default()
                    .with(&[("command", Some(&json!(command).to_string()))]),
            ),
            (_, None) => stated.get("rawInput").map(|input| input.json().into()),
        };
        let locations: Value = paths.iter().map(|path| json!({"path": path})).collect();
        let [title, kind, locations] =
            [json!(title), json!(if kind.is_empty() { "other" } else { kind }), locations]
                .map(|own| own.to_string());
        let content = stated.get("content").map(Raw::json);
        let fields = [
            ("title", Some(&*title)),
            ("kind", Some(&kind)),
            ("locations", Some(&locations)),
            ("rawInput", input.as_deref()),
            ("content", content),
        ];
        Object::default().with(&fields)
    }

    /// A request that offers only "always" cannot be allowed: that choice is the user's own.
    pub fn can_be_allowed(&self) -> bool {
        self.allow.is_some()
    }
}

pub enum Finding {
    Breach(Error),
    /// It may have been harmless.
    UnaskedCommand(String),
}

impl Guard {
    pub fn new(policy: Policy, folder: Folder) -> Self {
        Self {
            policy,
            folder,
            tools: HashMap::new(),
            approved_paths: BTreeSet::new(),
            commands: Vec::new(),
            reads_unasked: false,
            tower_tools: None,
            denied: None,
        }
    }

    /// Takes a tool call update, and returns the call as it now stands.
    pub fn observe(&mut self, update: &Object<'_>) -> (&Tool, Option<Finding>) {
        let tracked =
            self.tools.entry(update.text("toolCallId").unwrap_or_default().into()).or_default();
        if tracked.ended && update.get("sessionUpdate").is_some_and(|kind| kind.is("tool_call")) {
            *tracked = Tracked::default();
        }
        tracked.tool.merge(update);
        let status = update.text("status").unwrap_or_default();
        let has_just_run = status == "completed" && !tracked.ended;
        tracked.ended |= status == "completed" || status == "failed";
        let tool = &tracked.tool;
        if !has_just_run || tracked.approved {
            return (tool, None);
        }
        let needs = tool.needs(&self.folder);
        let was_allowed = !tool.paths.is_empty() && tool.paths.is_subset(&self.approved_paths);
        let is_command = tool.kind == "execute" && !self.reads_unasked;
        let breach = |what: &str| {
            let message = format!(
                "the agent {what} without permission, against {}: {}. The turn was cancelled",
                self.policy.flag(),
                tool.describe()
            );
            let hint = format!("check what it changed; pass {} if that is wanted", needs.flag());
            Finding::Breach(Error::new(Kind::PermissionDenied, message, hint))
        };
        let finding = match self.policy {
            policy if needs <= policy => None,
            _ if tool.is_edit() && !was_allowed => Some(breach("changed files")),
            Policy::DenyAll if is_command => Some(breach("ran a command")),
            _ => is_command.then(|| Finding::UnaskedCommand(tool.describe())),
        };
        (tool, finding)
    }

    pub fn request(&mut self, id: &str, params: &Object<'_>) -> Request {
        let update = params.get("toolCall").map(|call| call.fields()).unwrap_or_default();
        let tool_id = update.text("toolCallId").unwrap_or_default().into_owned();
        let tracked = self.tools.entry(tool_id.clone()).or_default();
        if tracked.ended {
            *tracked = Tracked::default();
        }
        tracked.tool.merge(&update);
        let options = params.items("options");
        let option = |kind: &str| {
            let option =
                options.iter().find(|option| option.get("kind").is_some_and(|own| own.is(kind)))?;
            option.get("optionId")?.text().map(String::from)
        };
        Request {
            id: id.into(),
            tool: tracked.tool.clone(),
            within_policy: tracked.tool.needs(&self.folder) <= self.policy
                || tracked.tool.runs_one_of(&self.commands)
                || (self.policy > Policy::DenyAll
                    && self
                        .tower_tools
                        .as_ref()
                        .is_some_and(|sign| sign.fits(&tool_id, &tracked.tool))),
            stated: update.with(&[]),
            tool_id,
            allow: option("allow_once"),
            reject: option("reject_once"),
        }
    }

    /// Records the decision, and returns the answer for the agent.
    pub fn decide(&mut self, request: &Request, allowed: bool) -> Value {
        self.tools.entry(request.tool_id.clone()).or_default().approved = allowed;
        if allowed && request.tool.is_edit() {
            self.approved_paths.extend(request.tool.paths.iter().cloned());
        } else if !allowed {
            let needs = request.tool.needs(&self.folder);
            let (_, most) = self.denied.get_or_insert_with(|| (request.tool.describe(), needs));
            *most = needs.max(*most);
        }
        match if allowed { &request.allow } else { &request.reject } {
            Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option}}),
            None => json!({"outcome": {"outcome": "cancelled"}}),
        }
    }

    pub fn denial(&self) -> Option<Error> {
        let (what, needs) = self.denied.as_ref()?;
        let hint = match *needs > self.policy {
            true => format!("pass {} to allow it", needs.flag()),
            false => {
                "the agent offered no way to allow it just once; use an editor to allow it always"
                    .into()
            }
        };
        Some(Error::new(Kind::PermissionDenied, format!("permission was denied: {what}"), hint))
    }
}
