//! A running `tower serve`, and plain HTTP and WebSocket to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::support::*;

pub struct Server {
    pub process: Running,
    pub host: String,
    pub token: String,
    pub link: String,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: Value,
}

pub struct Socket(pub BufReader<TcpStream>);

fn head(stream: &mut BufReader<TcpStream>) -> (u16, String) {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(stream.read_line(&mut head).unwrap() > 0, "{head}");
    }
    (head[9..12].parse().unwrap(), head.to_lowercase())
}

impl Server {
    pub fn start(world: &World) -> Self {
        Self::on_port(world, "0")
    }

    pub fn on_port(world: &World, port: &str) -> Self {
        let (mut process, mut line) =
            (world.start(&["serve", "--json", "--port", port]), String::new());
        let stdout = process.child().stdout.as_mut().unwrap();
        wait_readable(&*stdout);
        BufReader::new(stdout).read_line(&mut line).unwrap();
        let [url, token, link] = ["url", "token", "link"]
            .map(|key| line.parse::<Value>().unwrap()[key].as_str().unwrap().to_owned());
        Self { process, host: url.replace("http://", ""), token, link }
    }

    pub fn connect(&self) -> BufReader<TcpStream> {
        let stream = TcpStream::connect(&self.host).unwrap();
        stream.set_read_timeout(PATIENCE.try_into().ok()).unwrap();
        BufReader::new(stream)
    }

    fn open(&self, line: &str, headers: &[&str], body: &str) -> BufReader<TcpStream> {
        let (mut stream, host) = (self.connect(), format!("Host: {}", self.host));
        let host =
            Some(&*host).filter(|_| !headers.iter().any(|header| header.starts_with("Host")));
        let headers: String =
            headers.iter().copied().chain(host).map(|own| format!("{own}\r\n")).collect();
        let length = body.len();
        let request = format!(
            "{line} HTTP/1.1\r\n{headers}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        // The server may refuse a body before it has all of it.
        stream.get_mut().write_all(request.as_bytes()).ok();
        stream
    }

    /// `line` is the method and the path.
    pub fn send(&self, line: &str, headers: &[&str], body: &str) -> Response {
        let mut stream = self.open(line, headers, body);
        let (status, head) = head(&mut stream);
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0");
        let body = std::io::read_to_string(stream.take(length.parse().unwrap())).unwrap();
        Response { status, head, body: body.parse().unwrap_or(json!(body)) }
    }

    pub fn as_holder(&self, token: &str, line: &str, headers: &[&str], body: &Value) -> Response {
        self.send(
            line,
            &[&[&*format!("Authorization: Bearer {token}")], headers].concat(),
            &body.to_string(),
        )
    }

    /// The whole answer.
    pub fn try_call(&self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.as_holder(&self.token, "POST /rpc", &[], &request).body
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        let mut answer = self.try_call(method, params);
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }

    /// Or the status of the refusal.
    pub fn socket(&self, token: &str, more: &[&str]) -> Result<Socket, u16> {
        let upgrade = [
            "Connection: Upgrade",
            "Upgrade: websocket",
            "Sec-WebSocket-Version: 13",
            "Sec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==",
        ];
        let mut stream =
            self.open(&format!("GET /rpc?token={token}"), &[&upgrade, more].concat(), "");
        match head(&mut stream).0 {
            101 => Ok(Socket(stream)),
            status => Err(status),
        }
    }

    pub fn subscribe(&self, token: &str) -> Socket {
        let mut socket = self.socket(token, &[]).unwrap();
        socket.request("events.subscribe");
        assert!(!socket.next().unwrap()["result"].is_null());
        socket
    }
}

impl Socket {
    pub fn request(&mut self, method: &str) {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method}).to_string();
        // One text frame, masked with zeros.
        let frame = [&[0x81, 0x80 | request.len() as u8, 0, 0, 0, 0], request.as_bytes()].concat();
        self.0.get_mut().write_all(&frame).ok();
    }

    /// `None` when the server has closed it.
    pub fn next(&mut self) -> Option<Value> {
        let mut take = |count: usize| {
            let mut bytes = vec![0; count];
            self.0
                .read_exact(&mut bytes)
                .map(|()| bytes)
                .inspect_err(|cause| assert_ne!(cause.kind(), std::io::ErrorKind::WouldBlock))
                .ok()
        };
        let start = take(2).filter(|start| start[0] == 0x81)?;
        let length = match start[1] {
            126 => take(2)?,
            127 => take(8)?,
            short => vec![short],
        };
        serde_json::from_slice(&take(
            length.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)),
        )?)
        .ok()
    }

    #[track_caller]
    pub fn event(&mut self, kind: &str, part: &str) -> Value {
        loop {
            let event = self.next().expect("the socket closed")["params"]["result"].take();
            if event["type"] == kind && event.to_string().contains(part) {
                return event;
            }
        }
    }
}
