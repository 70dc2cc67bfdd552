//! What one agent can take, and fitting the editor's requests to it.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::acp::{Object, Raw, array};

pub struct Abilities {
    capabilities: Value,
    /// The method that reopens one of its sessions.
    pub reattach: Option<&'static str>,
    pub close: bool,
}

impl Abilities {
    pub fn from_handshake(result: &Object<'_>) -> Self {
        let capabilities = result.get("agentCapabilities").and_then(Raw::parse).unwrap_or_default();
        let mut abilities = Self { capabilities, reattach: None, close: false };
        let ways =
            [("/sessionCapabilities/resume", "session/resume"), ("/loadSession", "session/load")];
        abilities.reattach =
            ways.into_iter().find(|(way, _)| abilities.has(way)).map(|(_, method)| method);
        abilities.close = abilities.has("/sessionCapabilities/close");
        abilities
    }

    /// Prompt content beyond text.
    pub fn accepts(&self) -> Vec<String> {
        let kinds = ["image", "audio"].into_iter();
        kinds
            .filter(|kind| self.has(&format!("/promptCapabilities/{kind}")))
            .map(String::from)
            .collect()
    }

    fn has(&self, pointer: &str) -> bool {
        self.capabilities.pointer(pointer).is_some_and(|offer| offer.is_object() || offer == true)
    }

    /// The params that open or, given `remote`, reopen a session; and what had to be left out.
    pub fn fit_setup(
        &self,
        setup: &str,
        remote: Option<&str>,
        meta: Option<&Value>,
    ) -> (String, Vec<String>) {
        let setup = Raw::trusted(setup).fields();
        let mut left_out = Vec::new();
        let mut servers = setup.items("mcpServers");
        servers.retain(|server| {
            let server = server.fields();
            let transport = server
                .text("type")
                .filter(|transport| ["http", "sse", "acp"].contains(&&**transport));
            let lacking =
                transport.filter(|transport| !self.has(&format!("/mcpCapabilities/{transport}")));
            let name = server.text("name").unwrap_or_default();
            left_out.extend(
                lacking.iter().map(|transport| format!("the MCP server \"{name}\" ({transport})")),
            );
            lacking.is_none()
        });
        let mut folders = setup.get("additionalDirectories");
        if !self.has("/sessionCapabilities/additionalDirectories") {
            let names = folders.take().map(Raw::items).unwrap_or_default();
            left_out.extend(
                names
                    .into_iter()
                    .filter_map(Raw::text)
                    .map(|name| format!("the extra folder {name}")),
            );
        }
        let meta = meta.map(Value::to_string);
        let params = setup.with(&[
            ("sessionId", remote),
            ("mcpServers", Some(&array(servers.iter().map(|server| server.json())))),
            ("additionalDirectories", folders.map(Raw::json)),
            ("_meta", meta.as_deref().or(setup.get("_meta").map(Raw::json))),
        ]);
        (params, left_out)
    }

    /// The prompt's blocks as the agent can take them, and what had to be left out.
    pub fn fit_prompt<'a>(&self, blocks: &[Raw<'a>]) -> (Vec<Cow<'a, str>>, Vec<String>) {
        let (mut fitted, mut left_out) = (Vec::new(), Vec::new());
        for raw in blocks {
            let block = raw.fields();
            let kind = block.text("type").unwrap_or_default();
            let taken = match &*kind {
                "image" => self.has("/promptCapabilities/image"),
                "audio" => self.has("/promptCapabilities/audio"),
                "resource" => self.has("/promptCapabilities/embeddedContext"),
                _ => true,
            };
            if taken {
                fitted.push(raw.json().into());
                continue;
            }
            let source = block.get("resource").map_or(block.clone(), Raw::fields);
            let uri = source.text("uri");
            if let Some(text) = source.text("text") {
                let text = format!("<file uri=\"{}\">\n{text}\n</file>", uri.unwrap_or_default());
                fitted.push(json!({"type": "text", "text": text}).to_string().into());
            } else {
                let what = source.text("mimeType").unwrap_or(kind.clone());
                let name = uri
                    .map(|uri| format!(" {}", crate::base::text::one_line(&uri, 120)))
                    .unwrap_or_default();
                left_out.push(format!("the attachment{name} ({what})"));
            }
        }
        (fitted, left_out)
    }
}
