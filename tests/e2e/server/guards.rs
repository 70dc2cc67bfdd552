//! Nobody else gets in.

use std::io::BufRead;

use super::client::Server;
use super::{request, token};
use crate::support::*;

#[test]
fn everything_but_health_needs_a_token() {
    let world = World::new();
    let server = Server::start(&world);
    assert_eq!(server.send("GET /v1/health", &[], "").body["ok"], true);
    let cookie = format!("Cookie: token={}", server.token);
    for headers in
        [&[][..], &["Authorization: Bearer tower_guess"], &["Authorization: Bearer "], &[&cookie]]
    {
        for line in [
            "GET /",
            "POST /rpc",
            "GET /v1/handoffs",
            "POST /v1/handoffs",
            "GET /other",
            "POST /v1/health",
        ] {
            assert_eq!(server.send(line, headers, "").status, 401, "{line}");
        }
    }
    assert_eq!(
        server.send(&format!("GET /v1/handoffs?token={}", server.token), &[], "").status,
        401
    );
    assert_eq!(server.socket("", &[]).err(), Some(401));
    let page = server.send(&format!("GET /?token={}", server.token), &[], "");
    assert_eq!(page.status, 200);
    assert_has(&page.head, "content-security-policy: default-src 'none'; style-src 'sha256-");
}

#[test]
fn tokens_are_hashed_and_a_revoked_one_is_shut_out() {
    let world = World::new();
    let (server, made) = (Server::start(&world), world.json(&["token", "create", "--owner"]));
    let (secret, agents) = (made["token"].as_str().unwrap(), token(&world, &["Ops"]));
    for file in ["store.db", "store.db-wal"] {
        let bytes = std::fs::read(world.root.join("tower").join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(&secret[6..]));
    }
    assert_eq!(world.json(&["token", "list"])[2]["agent"], "ops");
    let mut events = server.subscribe(secret);
    for (name, secret) in [(made["id"].as_str().unwrap(), secret), ("OPS", &agents)] {
        assert_eq!(server.as_holder(secret, "GET /v1/handoffs", &[], &json!({})).status, 200);
        world.json(&["token", "revoke", name]);
        assert_eq!(server.as_holder(secret, "GET /v1/handoffs", &[], &json!({})).status, 401);
    }
    events.request("status");
    while let Some(message) = events.next() {
        assert!(message["result"].is_null(), "{message}");
    }
    world.run(&["token", "revoke", "ops"]).exits(4);
}

#[test]
fn an_agents_token_reaches_only_its_own_handoffs() {
    let world = World::new();
    world.config("exclude = ['echo']");
    let (server, stranger) = (Server::start(&world), token(&world, &["stranger"]));
    let id = crate::handoffs::create(&world, "ops", &[]);
    let status =
        |line: &str| server.as_holder(&stranger, line, &[], &json!({"outcome": "x"})).status;
    for (line, refusal) in [
        (format!("GET /v1/handoffs/{id}"), 403),
        (format!("POST /v1/handoffs/{id}/close"), 403),
        (format!("GET /v1/handoffs/{}", &id[..10]), 404),
        ("POST /rpc".into(), 403),
        ("GET /".into(), 401),
    ] {
        assert_eq!(status(&line), refusal, "{line}");
    }
    assert_eq!(server.socket(&stranger, &[]).err(), Some(403));
    assert_eq!(
        server.as_holder(&stranger, "GET /v1/handoffs?active_only=0", &[], &json!({})).body["items"],
        json!([])
    );

    let mut new = request("echo");
    new["terms"] = json!({"policy": "all"});
    let made = server.as_holder(&stranger, "POST /v1/handoffs", &[], &new).body;
    let made = crate::handoffs::show(&world, made["handoff_id"].as_str().unwrap());
    assert_eq!(
        (&made["terms"]["policy"], &made["status"], &made["dispatch"]),
        (&json!("reads"), &json!("open"), &Value::Null)
    );
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let world = World::new();
    let server = Server::start(&world);
    let get = |header: &str| {
        server.as_holder(&server.token, "GET /v1/health", &[header], &json!({})).status
    };
    for header in [
        "Host: evil.test",
        "Host: localhost.evil.test",
        "Host: evil.test@localhost",
        "Origin: http://evil.test",
        "Origin: null",
        "Origin: http://127.0.0.1:1",
    ] {
        assert_eq!(
            (get(header), server.socket(&server.token, &[header]).err()),
            (403, Some(403)),
            "{header}"
        );
    }
    assert_eq!(
        [get("Host: LOCALHOST:9000"), get(&format!("Origin: http://{}", server.host))],
        [200, 200]
    );
}

#[test]
fn changes_are_never_get() {
    let world = World::new();
    let (server, id) = (Server::start(&world), crate::handoffs::create(&world, "ops", &[]));
    let change = json!({"jsonrpc": "2.0", "id": 1, "method": "handoffs.change", "params": {"id": id, "status": "acknowledged"}});
    for (line, status) in [(format!("GET /v1/handoffs/{id}/ack"), 404), ("GET /rpc".into(), 405)] {
        assert_eq!(server.as_holder(&server.token, &line, &[], &change).status, status);
    }
    assert_eq!(crate::handoffs::show(&world, &id)["revision"], 0);
}

#[test]
fn bodies_and_connections_are_limited() {
    let world = World::new();
    let server = Server::start(&world);
    for (line, body, status) in [
        ("POST /v1/handoffs", json!("x".repeat(1 << 20)), 413),
        ("POST /rpc", json!("x".repeat(1 << 20)), 413),
        ("POST /v1/handoffs", json!([]), 400),
    ] {
        assert_eq!(server.as_holder(&server.token, line, &[], &body).status, status, "{line}");
    }
    let (idle, mut line): (Vec<_>, _) =
        ((0..256).map(|_| server.connect()).collect(), String::new());
    server.connect().read_line(&mut line).unwrap();
    assert_has(line, "503");
    drop(idle);
    eventually(|| {
        let (mut stream, mut line) = (server.connect(), String::new());
        std::io::Write::write_all(
            stream.get_mut(),
            b"GET /v1/health HTTP/1.1\r\nHost: localhost\r\n\r\n",
        )
        .ok();
        stream.read_line(&mut line).is_ok() && line.contains("200")
    });
}

#[test]
fn a_subscriber_that_does_not_read_loses_events_and_holds_nobody_up() {
    use acp_tower::handoff::{Handoffs, Request};
    let world = World::new();
    let server = Server::start(&world);
    let (mut deaf, mut other) = (server.subscribe(&server.token), server.subscribe(&server.token));
    let mut handoffs = Handoffs::open(&acp_tower::Home::under(world.root.join("tower"))).unwrap();
    let request =
        Request { correlation_id: Some("x".repeat(30_000)), ..Request::new("a", "b", "s", "act") };
    for _ in 0..10 {
        let ids: Vec<_> = (0..100)
            .map(|_| handoffs.create(request.clone(), None, &world.project).unwrap().id)
            .collect();
        other.event("handoff", &ids[99]);
    }
    assert!(deaf.event("lagged", "")["missed"].as_u64() > Some(0));
}

#[test]
fn a_taken_port_is_a_clear_error() {
    let world = World::new();
    let mut server = Server::start(&world);
    world
        .run(&["serve", "--port", server.host.split(':').nth(1).unwrap()])
        .exits(2)
        .notes("it is taken")
        .notes("--port");
    server.process.signal(rustix::process::Signal::TERM);
    server.process.finish().exits(0);
}

#[test]
fn a_link_is_worth_nothing_once_its_server_has_ended() {
    let world = World::new();
    let first = Server::start(&world);
    let (kept, port) = (first.token.clone(), first.host.split(':').nth(1).unwrap().to_owned());
    assert_eq!(first.as_holder(&kept, "GET /v1/handoffs", &[], &Value::Null).status, 200);
    drop(first);
    let second = Server::on_port(&world, &port);
    assert_eq!(second.as_holder(&kept, "GET /v1/handoffs", &[], &Value::Null).status, 401);
    assert_eq!(second.as_holder(&second.token, "GET /v1/handoffs", &[], &Value::Null).status, 200);
}
