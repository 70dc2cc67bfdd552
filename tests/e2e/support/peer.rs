//! One end of an ACP connection. All that the tower writes to it is checked against the schema,
//! and no request may be answered twice.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use serde_json::{Value, json};

use super::schema;

/// Only a failing test waits this long.
pub const PATIENCE: Timespec = Timespec { tv_sec: 90, tv_nsec: 0 };

pub fn wait_readable(source: impl AsFd) {
    let mut events = [PollFd::new(&source, PollFlags::IN)];
    let ready = rustix::io::retry_on_intr(|| rustix::event::poll(&mut events, Some(&PATIENCE)));
    assert_eq!(ready, Ok(1), "nothing came");
}

struct Patient(File);

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        wait_readable(&self.0);
        self.0.read(buffer)
    }
}

pub struct Peer {
    input: BufReader<Patient>,
    pub output: Option<File>,
    /// The method of each open request, by id.
    open: HashMap<String, String>,
    last_id: u64,
    /// Read while waiting for something else.
    pub passed: VecDeque<Value>,
}

impl Peer {
    pub fn new(input: impl Into<OwnedFd>, output: impl Into<OwnedFd>) -> Self {
        Self {
            input: BufReader::new(Patient(input.into().into())),
            output: Some(output.into().into()),
            open: HashMap::new(),
            last_id: 0,
            passed: VecDeque::new(),
        }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.output.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        if let Some((id, method)) = message.get("id").zip(message["method"].as_str()) {
            self.open.insert(id.to_string(), method.into());
        }
        self.write(format!("{message}\n"));
    }

    /// Numbers from 0, as the real agents do, so that ids collide.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = json!(self.last_id);
        self.last_id += 1;
        self.send(json!({"id": id, "method": method, "params": params}));
        id
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub fn reply(&mut self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result}));
    }

    pub fn fail(&mut self, request: &Value, code: i64, message: &str) {
        self.send(json!({"id": request["id"], "error": {"code": code, "message": message}}));
    }

    /// The next line, unchecked. Empty at the end.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.input.read_line(&mut line).unwrap();
        line
    }

    pub fn try_next(&mut self) -> Option<Value> {
        let line = Some(self.line()).filter(|line| !line.is_empty())?;
        let message: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(message["jsonrpc"], "2.0");
        if let Some(method) = message["method"].as_str() {
            schema::check_params(method, &message["params"]);
        } else if !message["id"].is_null() {
            let method = self.open.remove(&message["id"].to_string());
            schema::check_answer(&method.unwrap_or_else(|| panic!("not asked: {line}")), &message);
        }
        Some(message)
    }

    /// The first message that fits, read now or before.
    #[track_caller]
    pub fn until(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        if let Some(at) = self.passed.iter().position(&fits) {
            return self.passed.remove(at).unwrap();
        }
        loop {
            match self.try_next() {
                Some(message) if fits(&message) => return message,
                Some(message) => self.passed.push_back(message),
                None => panic!("the connection closed after {:?}", self.passed),
            }
        }
    }

    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Value {
        self.until(|message| message["method"] == method)
    }

    #[track_caller]
    pub fn answer(&mut self, id: &Value) -> Value {
        self.until(|message| message.get("id") == Some(id) && message.get("method").is_none())
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.answer(&id)
    }

    /// Waits for a request and answers it. Returns its params.
    #[track_caller]
    pub fn serve(&mut self, method: &str, result: Value) -> Value {
        let mut request = self.expect(method);
        self.reply(&request, result);
        request["params"].take()
    }

    /// Returns once the tower has dealt with all that was sent before.
    pub fn sync(&mut self) {
        let answer = self.call("elicitation/create", json!({"requestId": "none"}));
        assert!(answer["error"].is_object());
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Some(last) = self.passed.back().filter(|_| std::thread::panicking()) {
            eprintln!("the last message that was passed over: {:.600}", last.to_string());
        }
    }
}
