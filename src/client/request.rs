//! An agent's permission request.

use serde_json::{Value, json};

use crate::acp::tool::Tool;
use crate::acp::{Object, Raw, field};
use crate::client::Grant;
use crate::client::policy::Need;

pub struct PermissionRequest {
    /// As JSON.
    pub id: String,
    pub tool_id: String,
    pub tool: Tool,
    pub need: Need,
    pub within_policy: bool,
    /// It is for one of the tower's own tools.
    pub is_the_towers: bool,
    /// The JSON of the tool call, as far as the request had it.
    stated: String,
    allow: Option<String>,
    reject: Option<String>,
}

impl PermissionRequest {
    pub fn new(
        id: &str,
        params: &Object<'_>,
        tool_id: String,
        tool: Tool,
        need: Need,
        within_policy: bool,
    ) -> Self {
        let options = params.items("options");
        let option = |kind: &str| {
            let option =
                options.iter().find(|option| option.get("kind").is_some_and(|own| own.is(kind)))?;
            option.get(field::OPTION_ID)?.text().map(String::from)
        };
        let stated = params.get(field::TOOL_CALL).map(Raw::fields).unwrap_or_default().with(&[]);
        let (allow, reject) = (option("allow_once"), option("reject_once"));
        Self {
            id: id.into(),
            tool_id,
            tool,
            need,
            within_policy,
            is_the_towers: false,
            stated,
            allow,
            reject,
        }
    }

    pub fn option(&self, allowed: bool) -> Option<&str> {
        if allowed { self.allow.as_deref() } else { self.reject.as_deref() }
    }

    /// The JSON of the tool call, with all that is known of it.
    pub fn call(&self) -> String {
        let (stated, Tool { title, kind, paths, command, .. }) =
            (Raw::trusted(&self.stated).fields(), &self.tool);
        let input = match (stated.get(field::RAW_INPUT).filter(|input| input.is_object()), command)
        {
            (input, Some(command)) => Some(
                input
                    .map(Raw::fields)
                    .unwrap_or_default()
                    .with(&[("command", Some(&json!(command).to_string()))]),
            ),
            (_, None) => stated.get(field::RAW_INPUT).map(|input| input.json().into()),
        };
        let locations: Value = paths.iter().map(|path| json!({"path": path})).collect();
        let [title, kind, locations] =
            [json!(title), json!(if kind.is_empty() { "other" } else { kind }), locations]
                .map(|own| own.to_string());
        let content = self.tool.changes.as_deref().or(stated.get("content").map(Raw::json));
        let id = json!(self.tool_id).to_string();
        let fields = [
            (field::TOOL_CALL_ID, Some(&*id)),
            ("title", Some(&*title)),
            ("kind", Some(&kind)),
            ("locations", Some(&locations)),
            (field::RAW_INPUT, input.as_deref()),
            ("content", content),
        ];
        Object::default().with(&fields)
    }

    /// What would allow it, and its like, from now on.
    pub fn grant(&self) -> Option<Grant> {
        match &self.need {
            Need::Edit => Some(Grant::Edits),
            Need::Command(pattern) => pattern.as_ref()?.parse().ok().map(Grant::Commands),
            _ => None,
        }
    }

    /// A request that offers only "always" cannot be allowed: that choice is the user's own.
    pub fn can_be_allowed(&self) -> bool {
        self.allow.is_some()
    }
}
