//! `tower serve` on loopback. The clients share the machine's cores with it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::commands::Homes;
use crate::{Bench, TOWER, median, row, time};

const CLIENTS: usize = 4;

struct Server {
    process: Child,
    host: String,
    token: String,
    long: String,
}

impl Server {
    fn start(bench: &Bench, long: &str) -> Self {
        let mut process = bench
            .command(TOWER, &["serve", "--json", "--port", "0"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let [url, token] = ["url", "token"]
            .map(|key| line.parse::<Value>().unwrap()[key].as_str().unwrap().to_owned());
        Self { process, host: url.replace("http://", ""), token, long: long.into() }
    }

    /// Sends requests on one connection, and returns each body.
    fn client(&self) -> impl FnMut(&str, &str) -> String {
        let mut stream = BufReader::new(TcpStream::connect(&self.host).unwrap());
        let headers = format!(
            "Host: {}\r\nAuthorization: Bearer {}\r\nContent-Type: application/json",
            self.host, self.token
        );
        move |line, body| {
            let request = format!(
                "{line} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            stream.get_mut().write_all(request.as_bytes()).unwrap();
            let head: Vec<_> = stream
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let length =
                head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let body =
                std::io::read_to_string(stream.by_ref().take(length.parse().unwrap())).unwrap();
            assert!(head[0].contains(" 20") && !body.contains("\"error\":{\"code"), "{body}");
            body
        }
    }

    fn rate(&self, each: usize, line: &str, body: &str) -> f64 {
        let send = || {
            let mut client = self.client();
            (0..each).for_each(|_| drop(client(line, body)));
        };
        (CLIENTS * each) as f64 * 1e3
            / time(|| {
                std::thread::scope(|threads| (0..CLIENTS).for_each(|_| drop(threads.spawn(send))))
            })
    }

    /// Of the threads that it has now. Linux only.
    fn cpu_milliseconds(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.id()))
            .into_iter()
            .flatten()
            .flatten();
        let spent = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        };
        threads.filter_map(spent).sum::<f64>() / 1e6
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

pub fn run(homes: &Homes<'_>) {
    println!("\n| Server | heavy | fresh | heavy to fresh |\n|---|---|---|---|");
    let servers = homes.each_ref().map(|(bench, long)| Server::start(bench, long));
    let both = || servers.each_ref().map(Some);
    row("idle, ms of CPU a second", both(), |server| {
        let before = server.cpu_milliseconds();
        std::thread::sleep(Duration::from_secs(1));
        server.cpu_milliseconds() - before
    });
    let new = json!({"sender": "a", "recipient": "b", "issue_type": "bug", "subject": "s", "requested_action": "look", "minimal_context": "c"});
    let new = &new.to_string();
    row("`GET /v1/handoffs/ID`, a second", both(), |server| {
        let made: Value = server.client()("POST /v1/handoffs", new).parse().unwrap();
        server.rate(2000, &format!("GET /v1/handoffs/{}", made["handoff_id"].as_str().unwrap()), "")
    });
    row("`GET /v1/handoffs?limit=20`, a second", both(), |server| {
        server.rate(300, "GET /v1/handoffs?limit=20", "")
    });
    row("`POST /v1/handoffs`, a second", both(), |server| {
        server.rate(300, "POST /v1/handoffs", new)
    });
    let request = |method: &str, params: Value| {
        json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
    };
    row("`approvals.list`, a second", both(), |server| {
        server.rate(1000, "POST /rpc", &request("approvals.list", json!({})))
    });
    for method in [
        "status",
        "agents.list",
        "sessions.list",
        "sessions.transcript",
        "tasks.list",
        "handoffs.list",
        "memory.search",
    ] {
        row(&format!("`{method}`, ms"), both(), |server| {
            let params = match method {
                "sessions.transcript" => json!({"id": server.long}),
                "memory.search" => json!({"query": "why is the login test slow"}),
                _ => json!({}),
            };
            let (mut client, request) = (server.client(), request(method, params));
            median((0..9).map(|_| time(|| client("POST /rpc", &request))).collect())
        });
    }
}
