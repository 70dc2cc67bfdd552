//! An MCP client, as an agent has one.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{Peer, Running, World};

pub struct Mcp {
    peer: Peer,
    pub process: Running,
    last_id: u64,
    early: Vec<Value>,
}

impl Mcp {
    /// The tower's server among those of a `session/new`, with only the variables named there.
    pub fn offered(setup: &Value) -> Self {
        let server = setup["mcpServers"].as_array().unwrap().last().unwrap();
        let mut command = Command::new(server["command"].as_str().unwrap());
        command
            .env_clear()
            .args(server["args"].as_array().unwrap().iter().filter_map(Value::as_str));
        for variable in server["env"].as_array().unwrap() {
            command.env(variable["name"].as_str().unwrap(), variable["value"].as_str().unwrap());
        }
        Self::of(&mut command)
    }

    pub fn alone(world: &World, args: &[&str]) -> Self {
        Self::of(&mut world.command(&[&["mcp"], args].concat()))
    }

    fn of(command: &mut Command) -> Self {
        let mut process = Running::of(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let child = process.child();
        let peer = Peer::new(child.stdout.take().unwrap(), child.stdin.take().unwrap());
        let mut client = Self { peer, process, last_id: 0, early: Vec::new() };
        let info = json!({"name": "test", "version": "1"});
        let id = client.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info}),
        );
        assert_eq!(client.answer(id)["result"]["serverInfo"]["name"], "tower");
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn write(&mut self, line: &str) {
        self.peer.write(format!("{line}\n"));
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.peer.notify(method, params);
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.peer.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub fn answer(&mut self, id: u64) -> Value {
        loop {
            if let Some(at) = self.early.iter().position(|message| message["id"] == id) {
                return self.early.remove(at);
            }
            self.early.push(self.peer.line().parse().unwrap());
        }
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn outcome(&mut self, id: u64) -> Result<String, String> {
        let result = self.answer(id)["result"].take();
        let text = result["content"][0]["text"].as_str().unwrap().into();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let id = self.begin(tool, arguments);
        self.outcome(id)
    }

    #[track_caller]
    pub fn json(&mut self, tool: &str, arguments: Value) -> Value {
        self.call(tool, arguments).unwrap().parse().unwrap()
    }

    pub fn hang_up(mut self) -> super::Outcome {
        self.peer.output = None;
        self.process.finish()
    }
}
