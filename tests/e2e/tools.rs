//! `tower mcp`, with the test playing the agents.

use crate::support::*;

fn edit(world: &World) -> Value {
    json!({"toolCallId": "t", "title": "Write", "kind": "edit", "locations": [{"path": world.project.join("a")}]})
}

fn chosen(agent: &mut Puppet, question: &Value) -> Value {
    agent.answer(question)["result"]["outcome"]["optionId"].take()
}

/// Beta has got the prompt that alpha delegated. Returns the call's id, beta and its prompt.
fn delegate(mcp: &mut Mcp, beta: &Stage) -> (u64, Puppet, Value) {
    let call = mcp.begin("delegate", json!({"agent": "beta", "prompt": "help"}));
    let mut agent = beta.opened();
    let prompt = agent.prompt();
    (call, agent, prompt)
}

#[test]
fn any_client_gets_few_and_plain_tools() {
    let world = World::new();
    let mut mcp = Mcp::alone(&world, &["--as", "Scout"]);
    let id = mcp.request("tools/list", json!({}));
    let tools = mcp.answer(id)["result"]["tools"].take();
    assert_eq!(tools.as_array().unwrap().len(), 7);
    let listed = tools.to_string();
    assert!(
        listed.len() < 3500
            && !["$ref", "anyOf", "oneOf", "null", "\"not\""]
                .iter()
                .any(|word| listed.contains(word)),
        "{listed}"
    );
    assert_eq!(
        tools[1]["inputSchema"]["properties"]["kind"]["enum"],
        json!(["fact", "constraint", "decision", "outcome"])
    );

    mcp.json(
        "memory_add",
        json!({"text": "The relay's API_KEY=abc123 rotates weekly", "kind": "constraint"}),
    );
    let note = &mcp.json("memory_search", json!({"query": "rotating"}))[0];
    assert_eq!(
        (&note["author"], &note["text"]),
        (&json!("scout"), &json!("The relay's API_KEY=[hidden] rotates weekly"))
    );
    assert_has(
        mcp.call("memory_add", json!({"text": "x", "author": "user"})).unwrap_err(),
        "unknown field",
    );
    world.json(&["memory", "add", "Never push to main"]);
    assert_has(
        mcp.call("memory_add", json!({"text": "Push to main", "supersedes": 2})).unwrap_err(),
        "the user's",
    );

    mcp.json("memory_add", json!({"text": "Never force push"}));
    let adopted = world.json(&[
        "memory",
        "add",
        "never force push",
        "--kind",
        "constraint",
        "--supersedes",
        "3",
    ]);
    assert_eq!(
        json!([adopted["author"], adopted["kind"], adopted["text"]]),
        json!(["user", "constraint", "never force push"])
    );
    mcp.write(r#"{"jsonrpc":"2.0","id":99,"method":"tools/call","params":{"name":"memory_search","arguments":{"query":"force \ud83d"}}}"#);
    assert_has(mcp.outcome(99).unwrap(), "never force push");
    for (query, cause) in [
        ("[".repeat(200) + &"]".repeat(200), "recursion limit"),
        (format!("\"{}\"", "x".repeat(65 << 20)), "larger than 64 MiB"),
    ] {
        mcp.write(&format!(r#"{{"jsonrpc":"2.0","id":100,"method":"tools/call","params":{{"name":"memory_search","arguments":{{"query":{query}}}}}}}"#));
        assert_has(&mcp.answer(100)["error"], cause);
    }

    assert_has(mcp.json("list_agents", json!({})), "research");
    assert_eq!(
        mcp.call("delegate", json!({"agent": "echo", "prompt": "/remember this"})).unwrap(),
        "echo answered:\n/remember this"
    );
    let id = mcp.begin("nothing", json!({}));
    assert_eq!(mcp.answer(id)["error"]["code"], -32602);
    mcp.hang_up().exits(0);
}

#[test]
fn the_tower_says_who_calls() {
    let mut scene = Scene::new();
    let mut mcp = Mcp::offered(&scene.agent.setup);
    assert_has(mcp.call("memory_add", json!({"text": "early"})).unwrap_err(), "no turn");
    scene.begin();
    mcp.json("memory_add", json!({"text": "Builds need nightly"}));
    assert_eq!(scene.world.json(&["memory", "list"])[0]["author"], "alpha");

    let made = mcp.json("handoff_create", json!({"to": "ops", "subject": "s", "action": "a"}));
    assert_eq!(
        (&made["from"], &mcp.json("handoff_list", json!({}))[0]["id"]),
        (&json!("alpha"), &made["id"])
    );
    assert_has(
        mcp.call("handoff_update", json!({"id": made["id"], "status": "closed", "text": "x"}))
            .unwrap_err(),
        "only ops",
    );
    assert_eq!(
        mcp.json("handoff_update", json!({"id": made["id"], "status": "cancelled", "text": "x"}))["revision"],
        1
    );

    let elsewhere = scene.world.write("elsewhere/x", "").with_file_name("");
    let foreign = crate::handoffs::create(
        &scene.world,
        "alpha",
        &["--record-only", "--cwd", elsewhere.to_str().unwrap()],
    );
    assert_has(mcp.call("handoff_list", json!({"id": foreign})).unwrap_err(), "another project");
    assert_eq!(mcp.json("handoff_list", json!({})), json!([]));

    let mut forged = scene.agent.setup.clone();
    forged["mcpServers"][0]["env"][0]["value"] = json!("guess");
    Mcp::offered(&forged).call("list_agents", json!({})).unwrap_err();
    assert_eq!(
        Scene::with("tools = false", json!({}), json!({})).agent.setup["mcpServers"],
        json!([])
    );
}

#[test]
fn a_delegates_question_reaches_the_editor_and_it_ends_with_its_parent() {
    let mut scene = Scene::new();
    let (beta, mut mcp) = (scene.world.agent("beta"), Mcp::offered(&scene.agent.setup));
    let (turn, parent) = scene.begin();
    let (call, mut agent, prompt) = delegate(&mut mcp, &beta);
    for (option, kind) in [("allow", "allow_once"), ("reject", "reject_once")] {
        let question = agent.ask(edit(&scene.world));
        let asked = scene.editor.serve(
            "session/request_permission",
            json!({"outcome": {"outcome": "selected", "optionId": option}}),
        );
        assert_eq!(
            (&asked["sessionId"], &asked["toolCall"]["title"]),
            (&json!(scene.session), &json!("beta, for alpha: Write"))
        );
        assert_eq!(chosen(&mut agent, &question), kind);
    }
    agent.say("half of it");
    agent.end(&prompt, "end_turn");
    assert_has(mcp.outcome(call).unwrap_err(), "permission was denied: Write");

    let (call, mut agent, prompt) = delegate(&mut mcp, &beta);
    agent.ask(edit(&scene.world));
    let open = scene.editor.expect("session/request_permission");
    scene.editor.cancel(&scene.session);
    agent.expect("session/cancel");
    agent.end(&prompt, "cancelled");
    agent.wait_until_gone();
    assert_has(mcp.outcome(call).unwrap_err(), "cancelled");
    scene.agent.end(&parent, "cancelled");
    assert_eq!(scene.editor.turn(&turn).stop(), "cancelled");
    assert_eq!(scene.editor.expect("$/cancel_request")["params"]["requestId"], open["id"]);

    scene.begin();
    let (call, mut agent, _) = delegate(&mut mcp, &beta);
    mcp.notify("notifications/cancelled", json!({"requestId": call}));
    agent.expect("session/cancel");
    let (_, mut agent, _) = delegate(&mut mcp, &beta);
    scene.editor.tower.signal(rustix::process::Signal::KILL);
    agent.wait_until_gone();
}

#[test]
fn a_delegate_may_do_no_more_than_its_caller() {
    let world = World::new();
    let (alpha, beta) = (world.agent("alpha"), world.agent("beta"));
    for (flag, option, exit) in
        [("--approve-reads", "reject_once", 5), ("--approve-edits", "allow_once", 0)]
    {
        let running = world.route(&["--target", "alpha", flag, "go"]);
        let mut parent = alpha.opened();
        let (turn, mut mcp) = (parent.prompt(), Mcp::offered(&parent.setup));
        let (call, mut agent, prompt) = delegate(&mut mcp, &beta);
        let question = agent.ask(edit(&world));
        assert_eq!(chosen(&mut agent, &question), option);
        agent.end(&prompt, "end_turn");
        assert_eq!(mcp.outcome(call).is_ok(), exit == 0);
        parent.say("done");
        parent.end(&turn, "end_turn");
        running.finish().exits(exit);
    }

    let mut scene = Scene::with(
        "exclude = ['gamma']",
        json!({}),
        json!({"modes": modes(&["plan", "default"])}),
    );
    let (beta, _gamma) = (scene.world.agent("beta"), scene.world.agent("gamma"));
    scene.begin();
    let mut mcp = Mcp::offered(&scene.agent.setup);
    let (_, mut agent, _) = delegate(&mut mcp, &beta);
    let question = agent.ask(edit(&scene.world));
    assert_eq!(chosen(&mut agent, &question), "reject_once");
    assert_has(
        mcp.call("delegate", json!({"agent": "gamma", "prompt": "x"})).unwrap_err(),
        "only from the user",
    );
    assert_has(
        mcp.call("handoff_create", json!({"to": "gamma", "subject": "x", "action": "x"}))
            .unwrap_err(),
        "only from the user",
    );
}

#[test]
fn depth_and_fan_out_are_limited_and_a_cycle_ends() {
    let world = World::new();
    let beta = world.agent("beta");
    let mut chain = vec![(Mcp::alone(&world, &["--as", "beta"]), None)];
    for _ in 0..3 {
        let (call, agent, prompt) = delegate(&mut chain.last_mut().unwrap().0, &beta);
        chain.push((Mcp::offered(&agent.setup), Some((call, agent, prompt))));
    }
    assert_has(
        chain[3].0.call("delegate", json!({"agent": "beta", "prompt": "again"})).unwrap_err(),
        "3 times",
    );
    let _others: Vec<_> = (0..3).map(|_| delegate(&mut chain[0].0, &beta)).collect();
    assert_has(
        chain[0].0.call("delegate", json!({"agent": "beta", "prompt": "more"})).unwrap_err(),
        "only 4",
    );

    while let Some((_, Some((call, mut agent, prompt)))) = chain.pop() {
        agent.say("done");
        agent.end(&prompt, "end_turn");
        assert_eq!(chain.last_mut().unwrap().0.outcome(call).unwrap(), "beta answered:\ndone");
    }
}

#[test]
fn a_command_cannot_pass_for_a_tool_of_the_towers() {
    let world = World::new();
    let stage = world.agent_with("alpha", "ask.tower_tools.title = 'tower: {tool}'");
    let _running = world.route(&["--target", "alpha", "go"]);
    let mut agent = stage.opened();
    agent.prompt();
    for (id, input, option) in
        [("a", json!({}), "allow_once"), ("b", json!({"command": "rm -r ."}), "reject_once")]
    {
        let question = agent.ask(json!({"toolCallId": id, "title": "tower: delegate", "kind": "execute", "rawInput": input}));
        assert_eq!(chosen(&mut agent, &question), option);
    }
}

#[test]
fn alone_under_deny_all_every_tool_is_denied() {
    let world = World::new();
    let mut mcp = Mcp::alone(&world, &["--deny-all"]);
    for (tool, input) in [
        ("memory_search", json!({"query": "plan"})),
        ("delegate", json!({"agent": "echo", "prompt": "hello"})),
    ] {
        assert_has(mcp.call(tool, input).unwrap_err(), "denies everything");
    }
}
