//! Every agent's sign-in methods, as `AGENT:METHOD`.

use serde_json::{Value, json};

use super::binding::has_room;
use super::extension::PRINTED;
use super::from_client::{Call, too_many};
use super::process::Readiness;
use super::{ClientKey, ProcessKey, Router};
use crate::acp::{Object, Raw, Splice, capability, field, quote};
use crate::base::error::{Error, Result};
use crate::catalog::{Agent, Profile, Source};

/// Stands for the methods of an agent that has not listed them yet.
const UNKNOWN: &str = "sign-in";
/// The method of a tower that has no agent to sign in to. The ACP registry takes no agent without one.
const SET_UP: &str = "tower:set-up";

fn is_terminal(method: &Value) -> bool {
    method["type"] == "terminal"
}

/// The tower's own, since the agent's would lack the variables of its manifest.
fn in_terminal(args: Value, label: &Value) -> Value {
    let folders = std::env::vars().filter(|(name, _)| name == "TOWER_HOME");
    json!({"terminal-auth": {
        "command": crate::process::own_path().unwrap_or("tower".into()),
        "args": args,
        "env": Value::from_iter(folders),
        "label": label,
    }})
}

impl Router {
    pub(super) fn auth_methods(&self, client: ClientKey) -> Vec<Value> {
        let terminal = self.clients.offers(client, capability::TERMINAL_SIGN_IN);
        let by_command = self.clients.offers(client, capability::SIGN_IN_BY_COMMAND);
        let mut methods = Vec::new();
        for agent in self.registry.installed().filter(|agent| agent.source != Source::Builtin) {
            for mut method in self
                .own_methods(agent)
                .into_iter()
                .filter(|method| terminal || by_command || !is_terminal(method))
            {
                let id = format!("{}:{}", agent.name, method["id"].as_str().unwrap_or_default());
                method["name"] = json!(format!(
                    "{}: {}",
                    agent.name,
                    method["name"].as_str().unwrap_or("sign in")
                ));
                if is_terminal(&method) {
                    // The editor appends these to the tower's command line, not the agent's.
                    method["args"] = json!(["--sign-in", id]);
                }
                if is_terminal(&method) && by_command {
                    let args = json!(["router", "login", agent.name, method["id"]]);
                    method[field::META] = in_terminal(args, &method["name"]);
                }
                if is_terminal(&method) && !terminal {
                    method.as_object_mut().into_iter().for_each(|fields| {
                        fields.retain(|key, _| !["type", "args"].contains(&&**key))
                    });
                }
                method["id"] = json!(id);
                methods.push(method);
            }
        }
        if by_command && self.registry.installed().all(|agent| agent.source == Source::Builtin) {
            let name = json!("See how to add an agent");
            methods.push(json!({"id": SET_UP, field::META: in_terminal(json!(["doctor"]), &name), "name": name}));
        }
        methods
    }

    /// From its last handshake, or else from its manifest.
    fn own_methods(&self, agent: &Agent) -> Vec<Value> {
        let learned =
            self.registry.profile(&agent.name).and_then(|profile| profile.auth_methods.clone());
        learned.unwrap_or_else(|| match &agent.manifest.sign_in[..] {
            [] => vec![json!({"id": UNKNOWN, "name": "sign in"})],
            listed => listed
                .iter()
                .map(|method| match method.terminal {
                    true => json!({"id": method.id, "name": method.name, "type": "terminal"}),
                    false => json!({"id": method.id, "name": method.name}),
                })
                .collect(),
        })
    }

    pub(super) fn learn_auth_methods(
        &mut self,
        name: &str,
        client: ClientKey,
        handshake: &Object<'_>,
    ) {
        let mut methods: Vec<Value> =
            handshake.items(field::AUTH_METHODS).into_iter().filter_map(Raw::parse).collect();
        methods.retain(|method| method["id"].is_string());
        // An agent hides its terminal methods from this editor, but the next may take them.
        if let (false, Ok(agent)) =
            (self.clients.offers(client, capability::TERMINAL_SIGN_IN), self.registry.usable(name))
        {
            let mut hidden = self.own_methods(agent);
            hidden.retain(|known| {
                is_terminal(known) && methods.iter().all(|method| method["id"] != known["id"])
            });
            methods.extend(hidden);
        }
        self.learn(name, |profile| profile.auth_methods = Some(methods));
    }

    pub(super) fn authenticate(&mut self, call: &Call<'_>) -> Result<()> {
        let id = call.text(field::METHOD_ID)?;
        if id == SET_UP {
            self.clients.result(&call.request(), "{}");
            return Ok(());
        }
        let unknown = || {
            Error::usage(
                "there is no such sign-in method",
                "use an id from the answer to initialize",
            )
        };
        let (name, method) = id.split_once(':').ok_or_else(unknown)?;
        let agent = self.registry.usable(name).map_err(|_| unknown())?.clone();
        let key = self.process_for(
            &agent,
            &self.sender(call.client).unwrap_or_default(),
            false,
            None,
            None,
        )?;
        let process = &mut self.processes[key];
        if let Readiness::Starting(deferred) = &mut process.readiness {
            if !has_room(deferred.iter().map(|own| &own.line), call.line) {
                return Err(too_many("messages wait for the agent to start"));
            }
            deferred.push(call.deferred());
            return Ok(());
        }

        let methods = self.own_methods(&agent);
        let offered = methods.iter().find(|own| own["id"] == method);
        let chosen = match (offered, &methods[..]) {
            (None, []) if method == UNKNOWN => {
                self.clients.result(&call.request(), "{}");
                return Ok(());
            }
            (None, [only]) if method == UNKNOWN => Some(only),
            _ => offered,
        };
        let Some(method) =
            chosen.filter(|method| !is_terminal(method)).and_then(|method| method["id"].as_str())
        else {
            let ids: Vec<_> = methods.iter().filter_map(|method| method["id"].as_str()).collect();
            return Err(Error::usage(
                format!("{name} cannot sign in that way here; its methods are: {}", ids.join(", ")),
                format!("reconnect to see them, or run `tower router login {name}`"),
            ));
        };
        let mut splice = Splice::new(call.line);
        splice.replace(call.params.get(field::METHOD_ID), quote(method));
        self.processes[key].signing_in = true;
        self.learn(&agent.name, Profile::forgive);
        self.relay_down(key, splice, call)
    }

    pub(super) fn show_sign_in_output(&mut self, key: ProcessKey, text: &str) {
        let process = &self.processes[key];
        if process.signing_in && !self.clients.is_congested(process.client) {
            self.clients.notify_own(
                process.client,
                PRINTED,
                json!({"text": process.stderr.redact(text)}),
            );
        }
    }
}
