//! Headless Firefox, driven over its Marionette port.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use super::browser::Browser;
use crate::support::*;

pub struct Firefox {
    _process: Running,
    stream: BufReader<TcpStream>,
}

impl Firefox {
    pub fn launch(world: &World) -> Self {
        let profile = world.write("firefox/user.js", r#"user_pref("marionette.port", 0);"#);
        let profile = profile.parent().unwrap();
        let mut command = world.program("firefox-esr");
        command.args(["--headless", "--marionette", "--no-remote", "--profile"]).arg(profile);
        let process = Running::of(command.stdout(Stdio::null()).stderr(Stdio::null()));
        let mut port = None;
        eventually(|| {
            let written = std::fs::read_to_string(profile.join("MarionetteActivePort"));
            port = written.ok().and_then(|text| text.trim().parse::<u16>().ok());
            port.is_some()
        });
        let stream = TcpStream::connect(("127.0.0.1", port.unwrap())).unwrap();
        stream.set_read_timeout(PATIENCE.try_into().ok()).unwrap();
        let mut firefox = Self { _process: process, stream: BufReader::new(stream) };
        assert_eq!(firefox.receive()["applicationType"], "gecko");
        firefox.call("WebDriver:NewSession", json!({}));
        firefox
    }

    /// Each message is its length, a colon and JSON.
    fn receive(&mut self) -> Value {
        let mut length = Vec::new();
        self.stream.read_until(b':', &mut length).unwrap();
        let length = String::from_utf8_lossy(&length).trim_end_matches(':').parse().unwrap();
        serde_json::from_reader(self.stream.by_ref().take(length)).unwrap()
    }

    fn call(&mut self, command: &str, params: Value) -> Value {
        let request = json!([0, 1, command, params]).to_string();
        self.stream.get_mut().write_all(format!("{}:{request}", request.len()).as_bytes()).unwrap();
        let mut answer = self.receive();
        assert!(answer[2].is_null(), "{answer}");
        answer[3]["value"].take()
    }
}

impl Browser for Firefox {
    fn go(&mut self, url: &str) {
        self.call("WebDriver:Navigate", json!({"url": url}));
    }

    fn evaluate(&mut self, script: &str) -> Value {
        self.call("WebDriver:ExecuteScript", json!({"script": format!("return {script}")}))
    }

    fn click_at(&mut self, place: &Value) {
        let actions = json!([
            {"type": "pointerMove", "x": place[0], "y": place[1]},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        ]);
        let mouse = json!({"type": "pointer", "id": "mouse", "actions": actions});
        self.call("WebDriver:PerformActions", json!({"actions": [mouse]}));
    }

    fn write(&mut self, text: &str) {
        let field = self.call("WebDriver:GetActiveElement", json!({}));
        let id = field.as_object().and_then(|field| field.values().next());
        self.call("WebDriver:ElementSendKeys", json!({"id": id, "text": text}));
    }
}
