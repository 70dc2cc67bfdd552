//! Agents that answer in any order, fail, ask and crash.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Simulation, drain, marks, take_any};
use crate::acp::Frame;
use crate::process::Ending;
use crate::router::ProcessKey;

#[derive(Default)]
pub struct PlayedAgent {
    /// The tower's requests that it has not answered.
    inbox: Vec<Value>,
    /// Its own questions that the tower has not answered.
    pub asked: HashSet<u64>,
    serial: u64,
    /// Its sessions that are in plan mode.
    planning: HashSet<Value>,
}

impl Simulation {
    pub(super) fn agent_acts(&mut self, key: ProcessKey) {
        let (roll, agent) = (self.random.u8(..60), self.agents.get_mut(&key).unwrap());
        if roll == 0 {
            return self.router.on_agent_ended(key, &Ending::Exited(1));
        }
        let Some(request) = take_any(&mut self.random, &mut agent.inbox) else { return };
        let (id, params, session) =
            (&request["id"], &request["params"], &request["params"]["sessionId"]);
        let update = |update: Value| json!({"method": "session/update", "params": {"sessionId": session, "update": update}});
        (agent.serial, self.chunks) = (agent.serial + 1, self.chunks + 1);
        let mut message = match (roll, request["method"].as_str().unwrap()) {
            (1, _) => json!({"id": id, "error": {"code": -32603, "message": "broke"}}),
            (2, _) => json!({"id": id, "error": {"code": 429, "message": "limit"}}),
            (3..=28, "session/prompt") => {
                // It says back the prompt's session, so that a stray chunk shows.
                let text =
                    format!("for<{}> chunk<{}> ", marks(last_text(params), "for")[0], self.chunks);
                update(
                    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}),
                )
            }
            (29..=32, "session/prompt") => {
                update(json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "t"}))
            }
            (33..=40, "session/prompt") => {
                agent.asked.insert(agent.serial);
                let options = [json!({"optionId": "yes", "kind": "allow_once"})];
                let params = json!({"sessionId": session, "options": options, "asker": format!("{key:?}/{}", agent.serial)});
                json!({"id": agent.serial, "method": "session/request_permission", "params": params})
            }
            (_, "session/set_mode") => {
                agent.planning.retain(|own| own != session);
                agent.planning.extend((params["modeId"] == "plan").then(|| session.clone()));
                json!({"id": id, "result": {}})
            }
            (_, method) => {
                agent.planning.retain(|own| own != session || method != "session/load");
                let modes =
                    [json!({"id": "default", "name": ""}), json!({"id": "plan", "name": ""})];
                json!({"id": id, "result": {
                    "protocolVersion": 1,
                    "agentCapabilities": {"loadSession": roll.is_multiple_of(2), "sessionCapabilities": {"close": {}}},
                    "authMethods": [{"id": "key", "name": "key"}],
                    "sessionId": format!("{key:?}/{}", agent.serial),
                    "modes": {"currentModeId": "default", "availableModes": modes},
                    "stopReason": "end_turn",
                }})
            }
        };
        // Now and then a prompt is answered again later.
        if message.get("method").is_some() || (roll == 59 && request["method"] == "session/prompt")
        {
            agent.inbox.push(request.clone());
        }
        message["jsonrpc"] = json!("2.0");
        self.router.on_agent(key, Frame::Line(message.to_string().as_bytes()));
    }

    pub(super) fn agent_reads(&mut self, key: ProcessKey) {
        for message in drain(self.router.agent_outbox(key).unwrap()) {
            if message["method"] == "session/prompt" {
                let is_planning =
                    self.agents[&key].planning.contains(&message["params"]["sessionId"]);
                self.check_mode(
                    marks(last_text(&message["params"]), "request")[0].parse().unwrap(),
                    is_planning,
                );
            }
            let agent = self.agents.get_mut(&key).unwrap();
            match (message["id"].as_u64(), message.get("method")) {
                (Some(_), Some(_)) => agent.inbox.push(message),
                (Some(id), None) => {
                    assert!(agent.asked.remove(&id), "answered twice: {message}");
                    let asker = &message["result"]["asker"];
                    assert!(asker.is_null() || *asker == format!("{key:?}/{id}"), "{message}");
                }
                _ => {}
            }
        }
    }
}

/// A handover goes ahead of it.
fn last_text(params: &Value) -> &str {
    params["prompt"].as_array().unwrap().last().unwrap()["text"].as_str().unwrap()
}
