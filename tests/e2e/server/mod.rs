//! `tower serve`: its two APIs.

pub mod client;
mod guards;
mod page;

use self::client::Server;
use crate::support::*;

fn token(world: &World, args: &[&str]) -> String {
    world.json(&[&["token", "create"], args].concat())["token"].as_str().unwrap().into()
}

fn request(recipient: &str) -> Value {
    json!({"recipient": recipient, "issue_type": "bug", "subject": "s", "requested_action": "act", "minimal_context": "c"})
}

#[test]
fn handoffs_have_the_shapes_that_bridges_clients_know() {
    let world = World::new();
    let (server, [lead, ops]) =
        (Server::start(&world), ["lead", "ops"].map(|name| token(&world, &[name])));
    let mut new = request("ops");
    (new["sender"], new["due_at"], new["constraints"], new["related_paths"]) =
        (json!("forged"), json!("none"), json!("- none"), Value::Null);
    new["approval_needed"] = json!("no");
    let create = |body: &Value| {
        server.as_holder(&lead, "POST /v1/handoffs/", &["Idempotency-Key: clé"], body)
    };
    let made = create(&new);
    for (field, value) in [
        ("sender", "lead"),
        ("status", "open"),
        ("resolution_summary", "pending"),
        ("approval_needed", "no"),
        ("acknowledged_at", "none"),
    ] {
        assert_eq!((made.status, &made.body[field]), (201, &json!(value)), "{field}");
    }
    assert_eq!(create(&request("ops")).body, made.body);
    new["subject"] = json!("another");
    assert_eq!(
        (create(&new).status, &create(&new).body["error"]),
        (409, &json!("idempotency_conflict"))
    );
    new["minimal_context"] = json!(" ");
    assert_has(&create(&new).body["detail"], "minimal_context");

    let path = format!("/v1/handoffs/{}", made.body["handoff_id"].as_str().unwrap());
    let post = |token: &str, action: &str, headers: &[&str], body: Value| {
        let response = server.as_holder(token, &format!("POST {path}/{action}"), headers, &body);
        json!([response.status, response.body.get("error").unwrap_or(&response.body["revision"])])
    };
    assert_eq!(post(&lead, "ack", &[], json!({})), json!([403, "forbidden"]));
    for _ in 0..2 {
        assert_eq!(
            post(&ops, "ack", &["If-Match: W/\"0\""], json!({"ack_source": "auto"})),
            json!([200, 1])
        );
    }
    assert_eq!(
        post(&ops, "status", &["If-Match: \"0\""], json!({"status": "in_progress"})),
        json!([409, "revision_conflict"])
    );
    assert_eq!(
        post(&ops, "status", &[], json!({"status": "in_progress", "expected_revision": "1"})),
        json!([200, 2])
    );
    assert_eq!(post(&ops, "close", &[], json!({})), json!([400, "bad_request"]));
    assert_eq!(post(&ops, "close", &[], json!({"outcome": "fixed"})), json!([200, 3]));
    assert_eq!(post(&ops, "block", &[], json!({"outcome": "late"})), json!([400, "bad_request"]));
    assert_eq!(
        server.send(&format!("POST {path}/archive"), &[&format!("X-Bridge-Token: {ops}")], "").body
            ["status"],
        "archived"
    );

    let get = |path: &str| server.as_holder(&lead, &format!("GET {path}"), &[], &json!({}));
    assert_eq!(get("/v1/handoffs").body, json!({"actor": "lead", "items": []}));
    assert_eq!(
        get("/v1/handoffs?active_only=false").body["items"][0]["acknowledgment_source"],
        "auto"
    );
    assert_has(get(&path).head, "etag: \"4\"");
    assert_eq!(
        get(&path).body["body"],
        "## Requested Action\nact\n\n## Minimal Context\nc\n\n## Constraints\n- none\n\n## Outcome\nfixed\n"
    );

    let echoed = server.as_holder(&lead, "POST /v1/handoffs", &[], &request("echo")).body;
    assert_eq!(
        world.json(&["handoff", "wait", echoed["handoff_id"].as_str().unwrap()])["outcome"],
        "act"
    );
}

#[test]
fn a_field_is_heeded_however_it_is_spelled() {
    let world = World::new();
    let (server, lead) = (Server::start(&world), token(&world, &["lead"]));
    for field in ["record-only", "recordOnly", "RECORD_ONLY"] {
        let mut new = request("echo");
        new[field] = json!(true);
        let made = server.as_holder(&lead, "POST /v1/handoffs", &[], &new);
        let handoff = crate::handoffs::show(&world, made.body["handoff_id"].as_str().unwrap());
        assert_eq!(handoff["runs"], 0, "{field}");
    }
}

#[test]
fn events_come_from_every_tower() {
    let mut scene = Scene::new();
    let server = Server::start(&scene.world);
    let (mut events, (id, prompt)) = (server.subscribe(&server.token), scene.begin());
    scene.agent.say("half an answer");
    assert_eq!(events.event("session", "half an answer")["id"], scene.session);
    assert_eq!(server.call("sessions.list", json!({}))[0]["state"], "running");
    assert_eq!(server.call("sessions.cancel", json!({"id": scene.session}))["cancelled"], true);
    scene.agent.expect("session/cancel");
    scene.agent.end(&prompt, "cancelled");
    assert_eq!(scene.editor.turn(&id).stop(), "cancelled");
    assert_has(
        &server.call("sessions.transcript", json!({"id": scene.session}))["batches"],
        r#""type":"agent","name":"alpha","text":""#,
    );

    let handoff = crate::handoffs::create(&scene.world, "ops", &[]);
    events.event("handoff", &handoff);
    server.call("handoffs.change", json!({"id": handoff, "status": "closed", "text": "walrus"}));
    events.event("note", "walrus");
    let note = server.call("memory.search", json!({"query": "walrus"}))[0].take();
    server.call("memory.forget", json!({"id": note["id"]}));
    events.event("removed", "");
    assert_eq!(server.call("memory.add", json!({"text": "heron"}))["author"], "user");
    scene.world.agent("beta");
    events.event("agents", "");
    assert_has(server.call("agents.list", json!([])), "beta");
}

#[test]
fn prompts_and_tasks_are_sent_and_approved() {
    let world = crate::tasks::repository(&[("a.txt", "a")]);
    let (stage, server) = (world.agent("alpha"), Server::start(&world));
    let mut events = server.subscribe(&server.token);
    assert_eq!(
        server.call("sessions.prompt", json!({"text": "hello", "target": "echo", "wait": true}))["text"],
        "hello"
    );
    assert_eq!(
        server.try_call("sessions.prompt", json!({"text": "x", "target": "nobody"}))["error"]["data"]
            ["kind"],
        "not_found"
    );
    assert_eq!(server.try_call("sessions.prompt", json!({"txt": "x"}))["error"]["code"], -32602);
    assert_eq!(server.try_call("panes.list", json!({}))["error"]["code"], 4);

    let id = json!({"id": server.call("tasks.start", json!({"text": "add b", "target": "alpha", "checks": ["true"]}))["id"]});
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    let asked = agent.ask(json!({"toolCallId": "t", "title": "Run make", "kind": "execute"}));
    let answer =
        json!({"id": events.event("approvals", "Run make")["approvals"][0]["id"], "allow": true});
    server.call("approvals.answer", answer.clone());
    assert_eq!(server.try_call("approvals.answer", answer)["error"]["code"], 4);
    assert_eq!(agent.answer(&asked)["result"]["outcome"]["optionId"], "allow_once");
    std::fs::write(agent.sees(agent.setup["cwd"].as_str().unwrap()).join("b.txt"), "bee\n")
        .unwrap();
    agent.end(&prompt, "end_turn");
    while server.call("tasks.get", id.clone())["state"] != "applied" {
        events.event("task", "");
    }
    assert_has(&server.call("tasks.diff", id.clone())["diff"], "+bee");
    assert_eq!(server.call("tasks.undo", id)["state"], "undone");
    assert!(!world.project.join("b.txt").exists());
}

#[test]
fn it_delivers_the_outbox_and_patrols() {
    let world = World::new();
    crate::handoffs::create(&world, "ops", &[]);
    let sink = world.script(
        "sink",
        &format!("read -r event; echo \"$event\" >> {}", world.write("got", "").display()),
    );
    world
        .config(&format!("[handoffs]\nack_within = '1ms'\nnotify.ops.command = [{}]", json!(sink)));
    let _server = Server::start(&world);
    eventually(|| {
        ["handoff_created", "handoff_reminder"]
            .iter()
            .all(|event| world.read("got").contains(event))
    });
}
