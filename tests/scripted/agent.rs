//! An agent that really does what the lines of its prompt say, so that a sandbox has something to hold.
//!
//! | Line | It |
//! |---|---|
//! | `write PATH TEXT`, `read PATH`, `run COMMAND` | asks, and then does that |
//! | the same with `!` in front | does it unasked |
//! | `tool NAME JSON` | calls one of the tower's tools |
//! | `say TEXT`, `echo` | says the text, or all of the prompt |
//! | `wait` | waits to be cancelled |
//!
//! It says each result. With arguments, it takes those as its lines for every prompt.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

struct Agent {
    input: io::Lines<io::StdinLock<'static>>,
    /// The params of `session/new`.
    setup: Value,
    calls: u32,
    is_cancelled: bool,
}

fn send(mut message: Value) {
    message["jsonrpc"] = json!("2.0");
    println!("{message}");
}

fn update(update: Value) {
    send(json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}));
}

fn say(text: &str) {
    update(
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}),
    );
}

impl Agent {
    fn next(&mut self) -> Option<Value> {
        let message: Value = self.input.next()?.ok()?.parse().ok()?;
        self.is_cancelled |= message["method"] == "session/cancel";
        Some(message)
    }

    fn is_allowed(&mut self, call: &Value) -> bool {
        let options = ["allow_once", "reject_once"]
            .map(|kind| json!({"optionId": kind, "name": kind, "kind": kind}));
        let params = json!({"sessionId": "s", "toolCall": call, "options": options});
        send(json!({"id": "question", "method": "session/request_permission", "params": params}));
        let answer = std::iter::from_fn(|| self.next()).find(|own| own["id"] == "question");
        answer.is_some_and(|own| own["result"]["outcome"]["optionId"] == "allow_once")
    }

    fn act(&mut self, verb: &str, rest: &str) {
        let cwd = PathBuf::from(self.setup["cwd"].as_str().unwrap_or_default());
        let (path, text) = rest.split_once(' ').unwrap_or((rest, ""));
        let (path, asks) = (cwd.join(path), !verb.starts_with('!'));
        let mut call = match verb.trim_start_matches('!') {
            "write" => json!({"kind": "edit", "title": "Write", "locations": [{"path": path}]}),
            "read" => json!({"kind": "read", "title": "Read", "locations": [{"path": path}]}),
            "run" => json!({"kind": "execute", "title": rest, "rawInput": {"command": rest}}),
            _ => return,
        };
        self.calls += 1;
        (call["sessionUpdate"], call["toolCallId"]) =
            (json!("tool_call"), json!(self.calls.to_string()));
        update(call.clone());
        let outcome = match call["kind"].as_str() {
            _ if asks && !self.is_allowed(&call) => Err(io::Error::other("denied")),
            Some("edit") => {
                let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
                made.and_then(|()| std::fs::write(&path, text.replace("\\n", "\n")))
                    .map(|()| "written".into())
            }
            Some("read") => std::fs::read_to_string(&path),
            _ => Command::new("/bin/sh")
                .args(["-c", rest])
                .current_dir(cwd)
                .stdin(Stdio::null())
                .output()
                .and_then(|ran| {
                    let said =
                        String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
                    if ran.status.success() { Ok(said) } else { Err(io::Error::other(said)) }
                }),
        };
        let status = if outcome.is_ok() { "completed" } else { "failed" };
        let text = outcome.unwrap_or_else(|cause| cause.to_string());
        let content = json!([{"type": "content", "content": {"type": "text", "text": text}}]);
        update(
            json!({"sessionUpdate": "tool_call_update", "toolCallId": call["toolCallId"], "status": status, "content": content}),
        );
        say(&format!("{}\n", text.trim_end()));
    }

    fn call_tool(&self, name: &str, arguments: &str) -> Option<String> {
        let server = self.setup["mcpServers"].as_array()?.last()?;
        let mut command = Command::new(server["command"].as_str()?);
        command.args(server["args"].as_array()?.iter().filter_map(Value::as_str));
        command.env(server["env"][0]["name"].as_str()?, server["env"][0]["value"].as_str()?);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let mut answers = BufReader::new(child.stdout.take()?).lines();
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "scripted", "version": "1"}});
        let call = json!({"name": name, "arguments": arguments.parse::<Value>().ok()?});
        let mut answer = Value::Null;
        for (method, params) in [("initialize", hello), ("tools/call", call)] {
            let request =
                json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
            writeln!(child.stdin.as_mut()?, "{request}").ok()?;
            answer = answers.next()?.ok()?.parse().ok()?;
        }
        child.wait().ok()?;
        answer["result"]["content"][0]["text"].as_str().map(String::from)
    }

    fn turn(&mut self, prompt: &Value) -> &'static str {
        let blocks = || prompt.as_array().into_iter().flatten();
        let texts = blocks().filter_map(|block| block["text"].as_str());
        let texts: Vec<_> = texts.collect();
        let fixed = std::env::args().skip(1).collect::<Vec<_>>().join("\n");
        let typed = blocks().filter(|block| block["annotations"].is_null());
        let typed = typed.filter_map(|block| block["text"].as_str()).next_back();
        let script = if fixed.is_empty() { typed.unwrap_or_default() } else { &*fixed };
        self.is_cancelled = false;
        for line in script.lines() {
            match line.split_once(' ').unwrap_or((line, "")) {
                _ if self.is_cancelled => break,
                ("say", text) => say(&text.replace("\\n", "\n")),
                ("echo", _) => say(&texts.join("\n")),
                ("wait", _) => while !self.is_cancelled && self.next().is_some() {},
                ("tool", call) => {
                    let (name, arguments) = call.split_once(' ').unwrap_or((call, "{}"));
                    say(&self
                        .call_tool(name, arguments)
                        .unwrap_or("the tool cannot be reached".into()));
                }
                (verb, rest) => self.act(verb, rest),
            }
        }
        if self.is_cancelled { "cancelled" } else { "end_turn" }
    }
}

fn main() {
    let mut agent =
        Agent { input: io::stdin().lines(), setup: Value::Null, calls: 0, is_cancelled: false };
    while let Some(mut message) = agent.next() {
        let result = match message["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": 1, "agentCapabilities": {"sessionCapabilities": {"resume": {}}}})
            }
            Some("session/new" | "session/resume") => {
                agent.setup = message["params"].take();
                let modes =
                    ["default", "read-only", "build"].map(|id| json!({"id": id, "name": id}));
                json!({"sessionId": "s", "modes": {"currentModeId": "default", "availableModes": modes}})
            }
            Some("session/prompt") => {
                json!({"stopReason": agent.turn(&message["params"]["prompt"])})
            }
            Some(_) if !message["id"].is_null() => json!({}),
            _ => continue,
        };
        send(json!({"id": message["id"], "result": result}));
    }
}
