//! An editor that does as little as it can, so that the relay is what is timed.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub struct Editor {
    relay: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    last_id: u64,
    cwd: PathBuf,
    pub session: Value,
}

impl Editor {
    pub fn connect(command: &mut Command) -> Self {
        let mut relay = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (relay.stdin.take(), relay.stdout.take().unwrap());
        let output = BufReader::with_capacity(256 << 10, output);
        let cwd = command.get_current_dir().unwrap().into();
        let mut editor =
            Self { relay, input, output, cwd, line: Vec::new(), last_id: 0, session: Value::Null };
        editor.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}));
        editor.new_session();
        editor
    }

    pub fn new_session(&mut self) {
        let (_, mut result) = self.call("session/new", json!({"cwd": self.cwd, "mcpServers": []}));
        self.session = result["sessionId"].take();
    }

    /// Joins the session, and from then on reads and drops all that comes.
    pub fn follow(mut self, method: &str, session: &Value) -> Self {
        self.call(method, json!({"sessionId": session, "cwd": self.cwd, "mcpServers": []}));
        let output = std::os::fd::AsFd::as_fd(self.output.get_ref()).try_clone_to_owned().unwrap();
        std::thread::spawn(move || {
            let (mut output, mut buffer) = (std::fs::File::from(output), vec![0; 256 << 10]);
            while std::io::Read::read(&mut output, &mut buffer).is_ok_and(|count| count > 0) {}
        });
        self
    }

    pub fn call(&mut self, method: &str, params: Value) -> (usize, Value) {
        self.send(method, params);
        self.answer()
    }

    fn send(&mut self, method: &str, params: Value) {
        let line = self.request_line(method, params);
        self.write(&line);
    }

    fn request_line(&mut self, method: &str, params: Value) -> String {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        format!("{request}\n")
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&format!("{}\n", json!({"jsonrpc": "2.0", "method": method, "params": params})));
    }

    fn write(&mut self, line: &str) {
        self.input.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    pub fn ask(&mut self, text: &str) {
        self.prompt(text);
        self.answer();
    }

    fn read(&mut self) {
        self.line.clear();
        assert!(self.output.read_until(b'\n', &mut self.line).unwrap() > 0, "the relay hung up");
    }

    pub fn read_up_to(&mut self, text: &str) {
        let finder = memchr::memmem::Finder::new(text);
        self.read();
        while finder.find(&self.line).is_none() {
            self.read();
        }
    }

    pub fn prompt(&mut self, text: &str) {
        let line = self.prompt_line(text);
        self.write(&line);
    }

    /// Encoding a large prompt is the editor's own work, and can be done before the clock starts.
    pub fn prompt_line(&mut self, text: &str) -> String {
        let prompt = json!([{"type": "text", "text": text}]);
        self.request_line("session/prompt", json!({"sessionId": self.session, "prompt": prompt}))
    }

    pub fn ask_by_line(&mut self, line: &str) {
        self.write(line);
        self.answer();
    }

    /// How many updates came, and the result.
    pub fn answer(&mut self) -> (usize, Value) {
        let finder = memchr::memmem::Finder::new("\"method\":");
        for updates in 0.. {
            self.read();
            if finder.find(&self.line).is_none() {
                let mut answer: Value = serde_json::from_slice(&self.line).unwrap();
                assert!(answer["result"].is_object(), "{answer}");
                return (updates, answer["result"].take());
            }
        }
        unreachable!()
    }

    pub fn time(&mut self, count: usize, size: usize) -> Duration {
        let start = Instant::now();
        self.prompt(&format!("flood {count} {size}"));
        assert!(self.answer().0 >= count, "chunks were lost");
        start.elapsed()
    }

    pub fn pid(&self) -> u32 {
        self.relay.id()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.input = None;
        std::io::copy(&mut self.output, &mut std::io::sink()).ok();
        self.relay.wait().ok();
    }
}
