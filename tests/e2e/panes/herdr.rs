//! A test's Herdr: the real one when `HERDR_BIN` names it, and otherwise the stand-in.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::Signal;

use crate::support::*;

pub struct Herdr {
    server: Option<Running>,
    socket: PathBuf,
}

impl Herdr {
    pub fn start(world: &World) -> Self {
        let folder = std::env::home_dir().unwrap().join(".config/herdr");
        std::fs::create_dir_all(&folder).unwrap();
        let offline =
            "onboarding = false\n[update]\nversion_check = false\nmanifest_check = false\n";
        std::fs::write(folder.join("config.toml"), offline).unwrap();
        let socket = folder.join("herdr.sock");
        let mut command = world.program(std::env::var("HERDR_BIN").unwrap_or("python3".into()));
        match std::env::var_os("HERDR_BIN") {
            Some(_) => command.arg("server"),
            None => command
                .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/herdr/server.py"))
                .arg(&socket),
        };
        let server =
            Running::of(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()));
        eventually(|| UnixStream::connect(&socket).is_ok());
        Self { server: Some(server), socket }
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        let mut server = UnixStream::connect(&self.socket).unwrap();
        writeln!(server, "{}", json!({"id": "test", "method": method, "params": params})).unwrap();
        let mut reply: Value =
            BufReader::new(server).lines().next().unwrap().unwrap().parse().unwrap();
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    pub fn screen(&self, pane: &str) -> String {
        self.call("pane.read", json!({"pane_id": pane, "source": "visible"}))["read"]["text"]
            .as_str()
            .unwrap()
            .into()
    }

    /// A pane of the user's, at its prompt.
    pub fn shell(&self, world: &World) -> String {
        let created = self.call("workspace.create", json!({"cwd": world.project}));
        let pane = created["root_pane"]["pane_id"].as_str().unwrap();
        eventually(|| !self.screen(pane).trim().is_empty());
        pane.into()
    }

    pub fn type_in(&self, pane: &str, text: &str) {
        self.call("pane.send_text", json!({"pane_id": pane, "text": text}));
    }

    /// As a person does: Enter follows once the text shows.
    pub fn enter(&self, pane: &str, text: &str) {
        self.call("pane.send_input", json!({"pane_id": pane, "text": text}));
        eventually(|| self.screen(pane).contains(text));
        // Gemini takes an Enter that comes right behind a paste for a part of it.
        std::thread::park_timeout(std::time::Duration::from_millis(200));
        self.call("pane.send_keys", json!({"pane_id": pane, "keys": ["enter"]}));
    }

    /// The panes that the tower opened.
    pub fn owned(&self, world: &World) -> Vec<String> {
        let panes = world.run(&["pane", "list", "--json"]).exits(0).json();
        let owned = panes.as_array().unwrap().iter().filter(|pane| pane["owned"] == true);
        owned.map(|pane| pane["pane_id"].as_str().unwrap().into()).collect()
    }

    pub fn restart(self, world: &World) -> Self {
        drop(self);
        Self::start(world)
    }
}

impl Drop for Herdr {
    fn drop(&mut self) {
        let panes =
            std::thread::panicking().then(|| self.call("pane.list", json!({}))["panes"].take());
        for pane in panes.iter().filter_map(Value::as_array).flatten() {
            let read = self.call(
                "pane.read",
                json!({"pane_id": pane["pane_id"], "source": "recent", "lines": 400}),
            );
            println!(
                "--- {}\n{}",
                pane["pane_id"],
                read["read"]["text"].as_str().unwrap_or_default()
            );
        }
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::TERM);
            server.child().wait().unwrap();
        }
    }
}
