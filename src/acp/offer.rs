//! What a client has said that it can take.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Object, Raw, Splice, array, capability, kind, method};

#[derive(Default)]
pub struct Offer {
    capabilities: Value,
    pub editor: super::Editor,
    /// The params of its own `initialize`, for another host.
    pub greeting: String,
    /// The params of the `initialize` that agents get for this client's prompts.
    pub handshake: Arc<str>,
}

pub fn identity() -> Value {
    json!({"name": "tower", "title": "Tower", "version": env!("CARGO_PKG_VERSION")})
}

/// The tower's answer to `initialize`.
pub fn greeting(auth_methods: &[Value]) -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": identity(),
        "agentCapabilities": {
            "promptCapabilities": {"image": true, "audio": true, "embeddedContext": true},
            "mcpCapabilities": {"http": true, "sse": true, "acp": true},
            "loadSession": true,
            "sessionCapabilities": {
                "list": {}, "resume": {}, "close": {}, "delete": {}, "title": {}, "additionalDirectories": {},
            },
        },
        "authMethods": auth_methods,
    })
}

impl Offer {
    /// From the params of `initialize`.
    pub fn of(params: &Object<'_>) -> Self {
        let offered = params.get("clientCapabilities").map(Raw::fields).unwrap_or_default();
        // Cursors hold ids in places that the tower does not translate.
        let session =
            offered.get("session").map(|session| session.fields().with(&[("cursors", None)]));
        let capabilities = offered.with(&[("session", session.as_deref())]);
        let handshake = params.with(&[
            ("protocolVersion", Some("1")),
            ("clientInfo", Some(&identity().to_string())),
            ("clientCapabilities", Some(&capabilities)),
            // Version 2's names for the two above.
            ("info", None),
            ("capabilities", None),
        ]);
        Self {
            capabilities: serde_json::from_str(&capabilities).unwrap_or_default(),
            editor: super::Editor::of(params),
            greeting: params.with(&[]),
            handshake: handshake.into(),
        }
    }

    /// The handshake for a turn that may outlive the client, so that the agent uses its own tools.
    pub fn handshake_without_tools(&self) -> Arc<str> {
        let params = Raw::trusted(&self.handshake).fields();
        let offered = params.get("clientCapabilities").map(Raw::fields).unwrap_or_default();
        let capabilities = offered.with(&[("fs", None), ("terminal", None)]);
        params.with(&[("clientCapabilities", Some(&capabilities))]).into()
    }

    /// `pointer` is one of [`capability`].
    pub fn has(&self, pointer: &str) -> bool {
        self.capabilities.pointer(pointer).is_some_and(|offer| offer.is_object() || offer == true)
    }

    pub fn takes_update(&self, update: &str) -> bool {
        self.has(match update {
            "notice" => capability::NOTICES,
            kind::COMPACTION_UPDATE | kind::COMPACTION_SUMMARY_CHUNK => capability::COMPACTION,
            kind::PLAN_UPDATE | kind::PLAN_REMOVED => capability::PLAN,
            kind::SUBAGENT_UPDATE | kind::SESSION_MESSAGE | kind::SESSION_MESSAGE_CHUNK => {
                capability::SUBAGENTS
            }
            kind::PROMPT_SUGGESTIONS_UPDATE => capability::PROMPT_SUGGESTIONS,
            _ => return true,
        })
    }

    /// Takes out of a tool call what only another client could show. A terminal is only its maker's.
    pub fn leave_out_content(
        &self,
        splice: &mut Splice<'_>,
        tool: &Object<'_>,
        has_terminals: bool,
    ) {
        let takes = |item: &Raw<'_>| match item.get("type").and_then(Raw::text).as_deref() {
            Some("session") => self.has(capability::SUBAGENTS),
            Some("terminal") => has_terminals && self.has(capability::TERMINAL),
            _ => true,
        };
        let items = tool.items("content");
        if !items.iter().all(takes) {
            splice.replace(
                tool.get("content"),
                array(items.into_iter().filter(takes).map(Raw::json)),
            );
        }
    }

    pub fn takes_request(&self, name: &str, params: &Object<'_>) -> bool {
        self.has(match (name, params.text("mode").as_deref()) {
            (method::FS_READ_TEXT_FILE, _) => capability::READ_FILE,
            (method::FS_WRITE_TEXT_FILE, _) => capability::WRITE_FILE,
            (method::ELICITATION_CREATE, Some("form")) => capability::FORM_ELICITATION,
            (method::ELICITATION_CREATE, Some("url")) => capability::URL_ELICITATION,
            (method::ELICITATION_CREATE, _) => capability::ELICITATION,
            _ if name.starts_with("terminal/") => capability::TERMINAL,
            _ => return true,
        })
    }
}
