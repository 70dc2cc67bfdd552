//! Going on after a failure: retries, a full context, offers to the user, and waiting for a reset.

use rustix::process::Signal;

use crate::failover::attempts;
use crate::sharing::choose;
use crate::support::*;
use crate::terminal::Terminal;

fn thought(agent: &mut Puppet, text: &str) {
    agent.update(
        "s",
        json!({"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": text}}),
    );
}

#[test]
fn a_retry_moves_the_turn_on_unless_it_gets_through_or_nobody_else_is_able() {
    let world = World::new();
    let first = world.agent_with("alpha", "like = 'gemini'");
    let retry = r#"[Retry 1/10] {"error":{"code":503}}. Retrying in 5s..."#;
    let mut running = world.route(&["--approve-all", "fix it"]);
    let mut agent = first.opened();
    let prompt = agent.prompt();
    thought(&mut agent, retry);
    running.wait_for_note("It tries again by itself");
    agent.say("through");
    agent.end(&prompt, "end_turn");
    assert_eq!(running.finish().exits(0).stdout, "through\n");

    let second = world.agent("beta");
    let running = world.route(&["--approve-all", "--json", "fix it"]);
    let mut agent = first.opened();
    let prompt = agent.prompt();
    thought(&mut agent, retry);
    let mut next = second.opened();
    agent.expect("session/cancel");
    agent.end(&prompt, "cancelled");
    next.answers("taken over");
    assert_eq!(
        attempts(&running.finish().exits(0).json()),
        json!([["alpha", "overloaded"], ["beta", null]])
    );
}

#[test]
fn a_typed_failure_and_an_error_that_used_no_tokens_are_no_answers() {
    let failure = json!({"id": "t:error", "category": "limit", "severity": "error", "title": "last status: 429"});
    for (text, mut result, kind) in [
        (
            "working on it",
            json!({"_meta": {"jetbrains": {"air": {"sessionFailure": failure}}}}),
            json!("rate_limit"),
        ),
        (
            "Error: upstream is gone",
            json!({"usage": {"totalTokens": 0, "inputTokens": 0, "outputTokens": 0}}),
            json!("failed"),
        ),
        (
            "Error: upstream is gone",
            json!({"usage": {"totalTokens": 9, "inputTokens": 4, "outputTokens": 5}}),
            Value::Null,
        ),
    ] {
        let world = World::new();
        let (stage, running) = (world.agent("alpha"), world.route(&["--json", "fix it"]));
        let mut agent = stage.opened();
        let prompt = agent.prompt();
        agent.say(text);
        result["stopReason"] = json!("end_turn");
        agent.reply(&prompt, result);
        assert_eq!(attempts(&running.finish().json()), json!([["alpha", kind]]));
    }
}

#[test]
fn a_full_context_and_a_lost_session_go_on_in_a_new_session_once() {
    for (code, message) in
        [(-32603, "Internal error: Prompt is too long"), (-32602, "Session not found: s")]
    {
        let mut scene = Scene::new();
        scene.works();
        for (session, fails_again) in [("t", false), ("u", true)] {
            let (id, prompt) = scene.begin();
            scene.agent.fail(&prompt, code, message);
            scene.agent.open(session, json!({}));
            let prompt = scene.agent.prompt();
            assert_has(&prompt["params"]["prompt"][0]["text"], "alpha: fine");
            if fails_again {
                scene.agent.fail(&prompt, code, message);
                assert!(scene.editor.turn(&id).answer["error"].is_object());
            } else {
                scene.agent.update(session, chunk("fine"));
                scene.agent.end(&prompt, "end_turn");
                assert_has(scene.editor.turn(&id).notices(), "It goes on in a new session");
            }
        }
    }
}

#[test]
fn an_agent_that_dies_on_a_handover_gets_a_smaller_one_and_can_read_the_rest() {
    let mut scene = Scene::new();
    for number in 0..12 {
        let id = scene.editor.prompt(&scene.session, &format!("step {number}"));
        scene.agent.answers(&format!("{} walrus-{number}", "filler ".repeat(600)));
        scene.editor.turn(&id);
    }
    let beta = scene.world.agent("beta");
    let id = scene.editor.prompt(&scene.session, "@beta go on");
    let mut agent = beta.opened();
    let first = agent.prompt().to_string().len();
    agent.exit(1);
    let mut agent = beta.opened();
    let prompt = agent.prompt();
    let handover = prompt["params"]["prompt"][0]["text"].as_str().unwrap();
    assert!(
        handover.len() < first / 3 && handover.contains("step 0") && !handover.contains("walrus-0")
    );
    assert_has(handover, "tool `conversation`");
    let mut mcp = Mcp::offered(&agent.setup);
    let mut look = |arguments: Value| {
        let call = mcp.begin("conversation", arguments);
        mcp.outcome(call).unwrap().parse::<Value>().unwrap()
    };
    assert_eq!(look(json!({"query": "WALRUS-0 filler"}))["latest"][0]["turn"], 1);
    assert!(look(json!({"turn": 1}))["text"].as_str().unwrap().ends_with("walrus-0"));
    agent.say("ok");
    agent.end(&prompt, "end_turn");
    assert_has(scene.editor.turn(&id).notices(), "parts are shortened or left out");
}

#[test]
fn an_agent_that_refuses_the_tools_runs_without_them_and_a_title_sequence_hides_no_message() {
    let world = World::new();
    let (stage, running) = (world.agent("alpha"), world.route(&["fix it"]));
    let mut agent = stage.greeted(json!({}));
    let open = agent.expect("session/new");
    agent.fail(&open, -32603, "no stdio servers");
    agent.write("\x1b]0;{ready}\x07\x1b[?25l");
    agent.open("s", json!({}));
    assert_eq!(agent.setup["mcpServers"], json!([]));
    agent.answers("done");
    running.finish().exits(0).notes("runs without the tower's tools");
}

#[test]
fn a_silent_tool_call_is_pointed_out_and_can_be_ended() {
    let mut scene = Scene::with("quiet_after = '50ms'\nstall_after = '30s'", json!({}), json!({}));
    let (id, prompt) = scene.begin();
    scene.agent.tool(json!({"toolCallId": "c", "title": "build", "status": "in_progress"}));
    scene.editor.until(|message| message.to_string().contains("cancel to end it"));
    scene.editor.cancel(&scene.session);
    scene.agent.expect("session/cancel");
    scene.agent.end(&prompt, "cancelled");
    assert_eq!(scene.editor.turn(&id).stop(), "cancelled");
}

#[test]
fn a_chunk_behind_the_result_belongs_to_the_answer() {
    let world = World::new();
    let (stage, running) = (world.agent_with("alpha", "trails = true"), world.route(&["fix it"]));
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    agent.say("first, ");
    let result =
        json!({"jsonrpc": "2.0", "id": prompt["id"], "result": {"stopReason": "end_turn"}});
    let late = json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": chunk("second")}});
    agent.write(format!("{result}\n{late}\n"));
    assert_eq!(running.finish().exits(0).stdout, "first, second\n");
}

#[test]
fn when_a_named_agent_fails_a_person_is_asked_and_no_flag_answers() {
    let world = World::new();
    let (alpha, beta) = (world.agent("alpha"), world.agent("beta"));
    let args = ["router", "route", "--approve-all", "--target", "alpha", "fix it"];
    let fail = || {
        let mut agent = alpha.opened();
        let prompt = agent.prompt();
        agent.fail(&prompt, -32603, "upstream is gone");
        agent
    };
    let (running, _agent) = (world.start(&args), fail());
    running.finish().exits(1).notes("beta could take over");
    let ((mut terminal, running), _agent) = (Terminal::run(&world, &args), fail());
    terminal.wait_for("upstream is gone. Go on with beta?");
    terminal.wait_for("[y/N]");
    assert!(beta.is_empty());
    terminal.press("y\n");
    let mut next = beta.opened();
    next.answers("taken over");
    terminal.wait_for("taken over");
    running.finish().exits(0);
}

#[test]
fn with_every_agent_out_the_turn_can_wait_for_the_first_to_return() {
    let world = World::new();
    let stage = world.agent("alpha");
    let start = |args: &[&str], words: &str| {
        let running = world.route(args);
        let mut agent = stage.opened();
        let prompt = agent.prompt();
        agent.fail(&prompt, 429, words);
        (running, agent)
    };
    start(&["fix it"], "try again in 2 hours")
        .0
        .finish()
        .exits(7)
        .notes("--wait-for-reset waits for that");
    let (mut running, _agent) = start(&["--wait-for-reset", "fix it"], "try again in 2 hours");
    running.wait_for_note("Waiting until");
    running.signal(Signal::INT);
    running.finish().exits(130);
    let (running, mut agent) = start(&["--wait-for-reset", "--json", "fix it"], "try again in 1s");
    agent.answers("back");
    assert_eq!(
        attempts(&running.finish().exits(0).json()),
        json!([["alpha", "rate_limit"], ["alpha", null]])
    );

    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    scene.agent.fail(&prompt, 429, "try again in 1s");
    let question = scene.editor.expect("session/request_permission");
    assert_has(&question["params"]["toolCall"]["title"], "Wait until");
    choose(&mut scene.editor, &question, "allow");
    scene.agent.answers("back");
    assert_eq!(scene.editor.turn(&id).text(), "back");
}

const FAILURES: [&str; 8] = ["400", "401", "402", "429", "500", "503", "drop", "context"];

mod no_failure_of_a_real_agent_passes_for_an_answer {
    crate::real::for_each_agent!(@tests fails_over: opencode claude codex gemini qwen copilot pi);
}

mod the_further_agents_keep_to_the_flag {
    crate::real::for_each_agent!(@tests keeps_to_the_flag: qwen copilot pi);
}

fn add_the_further_agents(world: &mut World) {
    let path = ["PATH", "MORE_AGENTS"].map(|name| std::env::var(name).unwrap()).join(":");
    world.set_env("PATH", path);
}

fn keeps_to_the_flag(world: &mut World, agent: &str) {
    add_the_further_agents(world);
    let file = world.project.join("new.txt");
    let write = format!("[[write {} hello]]", file.display());
    world.route(&["--target", agent, &write]).finish().exits(5);
    assert!(!file.exists());
    world.route(&["--target", agent, "--approve-edits", &write]).finish().exits(0);
    assert_has(std::fs::read_to_string(file).unwrap(), "hello");
}

/// `ALL_FAILURES` has it try each kind, before and after a tool call.
fn fails_over(world: &mut World, agent: &str) {
    add_the_further_agents(world);
    let next = if agent == "claude" { "codex" } else { "claude" };
    let others: Vec<_> = ["opencode", "claude", "codex", "gemini", "qwen", "copilot", "pi"]
        .into_iter()
        .filter(|name| ![agent, next].contains(name))
        .collect();
    // Qwen retries some failures in silence for longer than that.
    world.config(&format!("default_agent = '{agent}'\nexclude = {others:?}\nstall_after = '90s'"));
    let is_main = ["opencode", "claude", "codex", "gemini"].contains(&agent);
    let trials: Vec<_> = match std::env::var_os("ALL_FAILURES") {
        Some(_) => {
            FAILURES.into_iter().flat_map(|kind| [("fail", kind), ("midway", kind)]).collect()
        }
        None => vec![
            ("fail", if is_main { "429" } else { "402" }),
            ("midway", if agent == "qwen" { "400" } else { "500" }),
        ],
    };
    for (when, kind) in trials {
        let log = std::env::var("MODEL_LOG").unwrap();
        std::fs::remove_dir_all(world.root.join("tower/cache/profiles")).ok();
        let before = std::fs::read_to_string(&log).unwrap_or_default().len();
        let prompt = format!("fix the bug [[say answered]] [[{agent}: {when} {kind}]]");
        let mut command = world.command(&[
            "router",
            "route",
            "--approve-all",
            "--json",
            "--timeout",
            "300",
            &prompt,
        ]);
        let report: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
        let requests: Vec<Value> = std::fs::read_to_string(&log).unwrap()[before..]
            .lines()
            .map(|line| line.parse().unwrap())
            .collect();
        let time = |fits: &dyn Fn(&Value) -> bool| {
            requests
                .iter()
                .find(|request| fits(request))
                .and_then(|request| request["time"].as_f64())
        };
        let seconds = time(&|request| request["caller"] == next)
            .zip(time(&|request| request["failure"].is_string()))
            .map(|(end, start)| end - start);
        println!("measured: {agent} {when} {kind}: {} after {seconds:.1?} s", attempts(&report));
        // An agent may make room in its context by itself, and then answer.
        let has_made_room = kind == "context"
            && report["agent"] == agent
            && report["error"].is_null()
            && !report["text"].to_string().contains("context");
        assert!(
            (report["agent"] == next && report["text"] == "answered") || has_made_room,
            "{when} {kind}: {report}"
        );
    }
}
