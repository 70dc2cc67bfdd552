//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};

use base64::Engine;

use crate::support::*;

pub struct Browser {
    _process: Running,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    tab: Value,
    last_id: u64,
    /// The exceptions that the page has thrown, and what its content policy has blocked.
    pub faults: Vec<Value>,
}

impl Browser {
    pub fn start(world: &World) -> Self {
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

    pub fn go(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    pub fn resize(&mut self, width: u32, height: u32, scheme: &str) {
        self.call("Emulation.setDeviceMetricsOverride", json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}));
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call(
            "Runtime.evaluate",
            json!({"expression": script, "returnByValue": true, "awaitPromise": true}),
        )["result"]["value"]
            .take()
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector({})?.innerText", json!(selector)))
            .as_str()
            .unwrap_or_default()
            .into()
    }

    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        println!("looking for {text:?} in {selector}");
        eventually(|| self.text(selector).contains(text));
    }

    /// With the mouse, on the button or link that starts with this text.
    #[track_caller]
    pub fn click(&mut self, text: &str) {
        let find = format!(
            "(() => {{
                const all = [...(document.querySelector('dialog[open]') ?? document).querySelectorAll('button, a')];
                const node = all.find((own) => own.checkVisibility() && own.innerText.startsWith({}));
                node?.scrollIntoView({{block: 'nearest'}});
                const box = node?.getBoundingClientRect();
                return box && [box.x + box.width / 2, box.y + box.height / 2];
            }})()",
            json!(text)
        );
        let mut place = Value::Null;
        eventually(|| {
            place = self.evaluate(&find);
            place.is_array()
        });
        for kind in ["mousePressed", "mouseReleased"] {
            self.call("Input.dispatchMouseEvent", json!({"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1}));
        }
    }

    /// `modifiers` is 2 for Ctrl.
    pub fn press(&mut self, key: &str, modifiers: u8) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            key => (0, key),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            self.call("Input.dispatchKeyEvent", json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code, "modifiers": modifiers}));
        }
    }

    pub fn write(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Checks the view at both widths. With `TOWER_SHOTS` set to a folder, it saves both there.
    pub fn look(&mut self, name: &str) {
        for (size, width, height, scheme) in
            [("narrow", 375, 800, "dark"), ("wide", 1200, 760, "light")]
        {
            self.resize(width, height, scheme);
            assert_eq!(
                self.evaluate("document.documentElement.scrollWidth"),
                width,
                "{name} scrolls sideways"
            );
            if let Ok(folder) = std::env::var("TOWER_SHOTS") {
                let shot = self.call("Page.captureScreenshot", json!({}));
                let png = base64::engine::general_purpose::STANDARD
                    .decode(shot["data"].as_str().unwrap())
                    .unwrap();
                std::fs::write(format!("{folder}/{name}-{size}.png"), png).unwrap();
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("the page shows:\n{}\n{:?}", self.text("body"), self.faults);
        }
        write!(self.input, "{}\0", json!({"id": 0, "method": "Browser.close"})).ok();
        std::io::copy(&mut self.output, &mut std::io::sink()).ok();
    }
}
