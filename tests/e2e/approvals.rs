//! Questions that wait for `tower approve`.

use crate::support::*;

fn ask(agent: &mut Puppet, id: &str) -> Value {
    let diff =
        json!({"type": "diff", "path": "/etc/motd", "oldText": "old", "newText": "new\u{1b}[2J"});
    agent.ask(json!({"toolCallId": id, "title": "Write", "kind": "edit", "content": [diff]}))
}

fn chosen(agent: &mut Puppet, question: &Value) -> Value {
    agent.answer(question)["result"]["outcome"]["optionId"].take()
}

#[test]
fn the_first_answer_wins() {
    let world = World::new();
    let stage = world.agent("alpha");
    world.route(&["--target", "alpha", "--session", "work", "--no-wait", "go"]).finish().exits(0);
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    for round in 0..4 {
        let (asked, question) = (ask(&mut agent, &round.to_string()), world.question());
        assert_eq!(
            (&question["origin"], &question["agent"]),
            (&json!("a queued prompt"), &json!("alpha"))
        );
        assert_has(world.run(&["approve"]).stdout, "    /etc/motd\n    @@ -1 +1 @@\n    -old\n");
        assert_has(world.run(&["approve"]).stdout, "+new\\u{1b}[2J");
        let id = question["id"].as_str().unwrap();
        let racers: Vec<_> = (round..round + 6)
            .map(|at| world.start(&["--json", "approve", id, "--deny"][..3 + at % 2]))
            .collect();
        let winners: Vec<_> =
            racers.into_iter().map(Running::finish).filter(|outcome| outcome.code != 4).collect();
        assert_eq!(winners.len(), 1, "{winners:?}");
        assert_eq!(
            chosen(&mut agent, &asked),
            if winners[0].json()["allowed"] == true { "allow_once" } else { "reject_once" }
        );
    }

    let asked = ask(&mut agent, "last");
    world.question();
    agent.notify("$/cancel_request", json!({"requestId": asked}));
    agent.answer(&asked);
    assert_eq!(world.json(&["approve"]), json!([]));
    agent.end(&prompt, "end_turn");
}

#[test]
fn the_wait_is_bounded_and_ends_with_its_asker() {
    let world = World::new();
    world.config("approval_wait = '50ms'");
    let (stage, id) = (world.agent("alpha"), crate::handoffs::create(&world, "alpha", &[]));
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    for asked in [ask(&mut agent, "a"), ask(&mut agent, "b")] {
        assert_eq!(chosen(&mut agent, &asked), "reject_once");
    }
    agent.end(&prompt, "end_turn");
    world.run(&["handoff", "wait", &id]).exits(1).notes("--approve-all");

    world.config("");
    world.json(&["handoff", "run", &id]);
    let mut agent = stage.opened();
    agent.prompt();
    ask(&mut agent, "c");
    assert_eq!(world.question()["origin"], format!("handoff {id}"));
    let worker = world.json(&["status"])["towers"][0]["pid"].as_i64().unwrap();
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(worker as i32).unwrap(),
        rustix::process::Signal::KILL,
    )
    .unwrap();
    eventually(|| world.json(&["approve"]) == json!([]));
}

#[test]
fn a_detached_task_waits_and_leaves_a_note() {
    let world = crate::tasks::repository(&[("a.txt", "a")]);
    let stage = world.agent("alpha");
    let task = world.json(&[
        "run",
        "--detach",
        "--target",
        "alpha",
        "--check",
        "true",
        "add the greeting, with password=hunter22",
    ]);
    let mut agent = stage.opened();
    let (prompt, asked, question) = (agent.prompt(), ask(&mut agent, "a"), world.question());
    assert_eq!(question["origin"], format!("task {}", task["id"].as_str().unwrap()));
    world.json(&["approve", question["id"].as_str().unwrap()]);
    assert_eq!(chosen(&mut agent, &asked), "allow_once");
    let handoff = json!({"to": "echo", "subject": "s", "action": "a"});
    assert_has(Mcp::offered(&agent.setup).call("handoff_create", handoff).unwrap_err(), "outlast");
    std::fs::write(agent.sees(agent.setup["cwd"].as_str().unwrap()).join("b.txt"), "b").unwrap();
    agent.end(&prompt, "end_turn");

    eventually(|| world.json(&["memory", "list"])[0].is_object());
    let note =
        "Task: add the greeting, with password=[hidden] - passing by alpha, applied; changed b.txt";
    assert_eq!(world.json(&["memory", "list"])[0]["text"], note);
}
