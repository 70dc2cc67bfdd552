//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};

use base64::Engine;

use super::browser::Browser;
use crate::support::*;

pub struct Chromium {
    _process: Running,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    tab: Value,
    last_id: u64,
    /// The exceptions that the page has thrown, and what its content policy has blocked.
    faults: Vec<Value>,
}

impl Chromium {
    pub fn launch(world: &World) -> Self {
        let mut command = world.program("/bin/sh");
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        command.args(["--headless", "--remote-debugging-pipe", "--disable-gpu", "--no-first-run"]);
        command.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]);
        command.arg(format!("--user-data-dir={}", world.root.join("browser").display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        // Its socket's path has to be short.
        let mut process = Running::of(command.env("TMPDIR", "/tmp").stdin(Stdio::piped()));
        let (input, output) = (
            process.child().stdin.take().unwrap(),
            BufReader::new(process.child().stdout.take().unwrap()),
        );
        let mut browser = Self {
            _process: process,
            input,
            output,
            tab: Value::Null,
            last_id: 0,
            faults: Vec::new(),
        };
        let target =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.tab = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        ["Runtime.enable", "Log.enable"]
            .iter()
            .for_each(|method| drop(browser.call(method, json!({}))));
        browser.resize(1200, 760, "light");
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if !self.tab.is_null() {
            request["sessionId"] = self.tab.clone();
        }
        write!(self.input, "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            if self.output.buffer().is_empty() {
                wait_readable(self.output.get_ref());
            }
            self.output.read_until(0, &mut bytes).unwrap();
            let mut message: Value =
                serde_json::from_slice(bytes.strip_suffix(b"\0").expect("install chromium"))
                    .unwrap();
            if message["id"] == self.last_id {
                return message["result"].take();
            } else if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.faults.push(message);
            }
        }
    }

    pub fn resize(&mut self, width: u32, height: u32, scheme: &str) {
        self.call("Emulation.setDeviceMetricsOverride", json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}));
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// Returns once the new document is there.
    pub fn reload(&mut self) {
        self.evaluate("window.isOld = true");
        self.call("Page.reload", json!({}));
        eventually(|| self.evaluate("window.isOld").is_null());
        self.sees("#link", "live");
    }

    /// `modifiers` is 2 for Ctrl.
    pub fn press(&mut self, key: &str, modifiers: u8) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            "Escape" => (27, ""),
            key => (0, key),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            self.call("Input.dispatchKeyEvent", json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code, "modifiers": modifiers}));
        }
    }

    /// Checks the view with axe, at two widths and in both themes. With `TOWER_SHOTS` set to a
    /// folder, it saves a picture of each there.
    pub fn look(&mut self, name: &str) {
        let axe =
            format!("{}/node_modules/axe-core/axe.min.js", std::env::var("TOWER_RIG").unwrap());
        if self.evaluate("typeof axe") == "undefined" {
            self.evaluate(&std::fs::read_to_string(axe).unwrap());
        }
        let looks = [
            ("phone", 375, 740, "dark"),
            ("wide", 1200, 760, "dark"),
            ("wide", 1200, 760, "light"),
        ];
        for (size, width, height, scheme) in looks {
            self.resize(width, height, scheme);
            let faults = self.evaluate(
                "axe.run().then(({violations}) => violations.flatMap(
                    ({id, nodes}) => nodes.map((node) => `${id}: ${node.html.slice(0, 200)} ${node.failureSummary}`)))",
            );
            if let Ok(folder) = std::env::var("TOWER_SHOTS") {
                let shot = self.call("Page.captureScreenshot", json!({}));
                let png = base64::engine::general_purpose::STANDARD
                    .decode(shot["data"].as_str().unwrap());
                std::fs::write(format!("{folder}/{name}-{size}-{scheme}.png"), png.unwrap())
                    .unwrap();
            }
            assert_eq!(faults, json!([]), "{name}, {size} and {scheme}");
            let overflow =
                "document.documentElement.scrollWidth - document.documentElement.clientWidth";
            assert_eq!(self.evaluate(overflow), 0, "{name} scrolls sideways");
        }
    }
}

impl Browser for Chromium {
    fn go(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    fn evaluate(&mut self, script: &str) -> Value {
        self.call(
            "Runtime.evaluate",
            json!({"expression": script, "userGesture": true, "returnByValue": true, "awaitPromise": true}),
        )["result"]["value"]
            .take()
    }

    fn write(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    fn click_at(&mut self, place: &Value) {
        for kind in ["mousePressed", "mouseReleased"] {
            self.call("Input.dispatchMouseEvent", json!({"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1}));
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!(
                "the page shows: {}\n{:?}",
                self.text("main").replace('\n', " | "),
                self.faults
            );
        }
        write!(self.input, "{}\0", json!({"id": 0, "method": "Browser.close"})).ok();
        std::io::copy(&mut self.output, &mut std::io::sink()).ok();
        assert!(std::thread::panicking() || self.faults.is_empty(), "{:?}", self.faults);
    }
}
