//! Switching agents between turns, and failing over inside one.

use std::io::Write;

use crate::discover::by_name;
use crate::support::*;

/// `alpha` has had one turn, and `beta` is next in line.
fn two_agents(config: &str) -> (Scene, Stage) {
    let mut scene = Scene::with(config, json!({}), json!({}));
    let beta = scene.world.agent("beta");
    let id = scene.editor.prompt(&scene.session, "the word is walrus");
    scene.agent.answers("noted");
    scene.editor.turn(&id);
    (scene, beta)
}

/// Each agent of a report, with the kind of its error.
pub fn attempts(report: &Value) -> Value {
    let all = report["attempts"].as_array().unwrap().iter();
    all.map(|own| json!([own["agent"], own["error"]["kind"]])).collect()
}

fn first_text(blocks: &Value) -> &str {
    blocks[0]["text"].as_str().unwrap()
}

#[test]
fn a_switch_hands_over_and_a_return_sends_only_what_was_missed() {
    let (mut scene, beta) = two_agents("");
    let (id, prompt) = scene.begin();
    let entries = json!([{"content": "write the tests", "priority": "high", "status": "pending"}]);
    scene.agent.update("s", json!({"sessionUpdate": "plan", "entries": entries}));
    scene.agent.tool(json!({"toolCallId": "c", "title": "Edit", "kind": "edit", "locations": [{"path": "/p/a.rs"}]}));
    let output =
        json!([{"type": "content", "content": {"type": "text", "text": "3 lines changed"}}]);
    scene.agent.tool(json!({"toolCallId": "c", "status": "completed", "content": output}));
    scene.agent.end(&prompt, "end_turn");
    scene.editor.turn(&id);

    let id = scene.editor.prompt(&scene.session, "@beta /compact");
    let mut second = beta.opened();
    assert_eq!(second.answers("done"), json!([{"type": "text", "text": "/compact"}]));
    assert_has(scene.editor.turn(&id).notices(), "beta answers now");
    let id = scene.editor.prompt(&scene.session, "@beta carry on");
    let blocks = second.answers("the tests are written");
    for part in [
        "walrus",
        "alpha: noted",
        "[pending] write the tests",
        "- /p/a.rs",
        "completed] Edit (/p/a.rs) → 3 lines changed",
    ] {
        assert_has(first_text(&blocks), part);
    }
    assert_eq!(blocks[1]["text"], "carry on");
    scene.editor.turn(&id);

    let id = scene.editor.prompt(&scene.session, "@alpha and now?");
    let blocks = scene.agent.answers("ok");
    assert_has(first_text(&blocks), "beta: the tests are written");
    assert!(!first_text(&blocks).contains("walrus") && !first_text(&blocks).contains("a.rs"));
    scene.editor.turn(&id);
    scene.editor.prompt(&scene.session, "more");
    assert_eq!(scene.agent.answers("ok"), json!([{"type": "text", "text": "more"}]));
}

type Fault = fn(&mut Puppet, &Value);

fn obey_cancel(agent: &mut Puppet, prompt: &Value) {
    agent.expect("session/cancel");
    agent.end(prompt, "cancelled");
}

#[test]
fn each_kind_of_failure_moves_the_turn_on() {
    let faults: [(&str, &str, Fault); 10] = [
        ("", "out of quota", |agent, prompt| agent.fail(prompt, -32003, "no credit")),
        ("", "rate limited", |agent, prompt| agent.fail(prompt, 429, "slow down")),
        ("", "overloaded", |agent, prompt| agent.fail(prompt, -32603, "API Error: 529")),
        ("", "needs sign-in", |agent, prompt| agent.fail(prompt, -32000, "expired")),
        ("", "exited with status 1", |agent, _| agent.exit(1)),
        ("", "without an answer", |agent, prompt| agent.end(prompt, "end_turn")),
        ("stall_after = \"2s\"", "said nothing", obey_cancel),
        ("", "out of quota", |agent, prompt| {
            agent.say("Claude AI usage limit reached|1760000400");
            agent.end(prompt, "end_turn");
        }),
        ("", "out of quota: 5-hour", |agent, prompt| {
            writeln!(agent.stderr, "5-hour usage limit reached. Resets in 4hr 10min.").unwrap();
            agent.end(prompt, "end_turn");
        }),
        ("quiet_after = \"100ms\"", "rate limited", |agent, prompt| {
            writeln!(agent.stderr, "RESOURCE_EXHAUSTED, retrying").unwrap();
            obey_cancel(agent, prompt);
        }),
    ];
    for (config, cause, fault) in faults {
        let (mut scene, beta) = two_agents(config);
        let (id, prompt) = scene.begin();
        fault(&mut scene.agent, &prompt);
        let mut second = beta.opened();
        let blocks = second.answers("taken over");
        assert!(
            first_text(&blocks).contains("walrus") && !first_text(&blocks).contains("half done")
        );
        assert_eq!(blocks[1]["text"], "go");
        let turn = scene.editor.turn(&id);
        assert!(turn.stop() == "end_turn" && turn.text().ends_with("taken over"));
        assert_has(turn.notices(), cause);
        assert_has(turn.notices(), "Going on with beta");
    }
}

#[test]
fn a_file_on_stdout_keeps_what_it_had_and_gets_only_the_last_agents_answer() {
    for (others_write, expected) in [(false, "earlier\nwhole\n"), (true, "earlier\nhalf!\nwhole\n")]
    {
        let world = World::new();
        let (alpha, beta) = (world.agent("alpha"), world.agent("beta"));
        let path = world.write("answer.txt", "earlier\n");
        let append = || std::fs::File::options().append(true).open(&path).unwrap();
        let running = Running::of(world.command(&["ask", "write the query"]).stdout(append()));
        let mut first = alpha.opened();
        first.prompt();
        first.say("half");
        eventually(|| world.read("answer.txt").contains("half"));
        if others_write {
            append().write_all(b"!").unwrap();
        }
        first.exit(1);
        beta.opened().answers("whole");
        running.finish().exits(0);
        assert_eq!(world.read("answer.txt"), expected);
    }
}

#[test]
fn a_half_done_turn_is_handed_over_not_repeated() {
    let faults: [Fault; 2] = [
        |agent, _| {
            agent.tool(
                json!({"toolCallId": "a", "title": "Create the table", "status": "completed"}),
            );
            agent.tool(
                json!({"toolCallId": "b", "title": "./migrate --all", "status": "in_progress"}),
            );
        },
        |agent, _| {
            drop(agent.request(
                "terminal/create",
                json!({"sessionId": "s", "command": "./migrate", "args": ["--all"]}),
            ))
        },
    ];
    for fault in faults {
        let (mut scene, beta) = two_agents("");
        let (id, prompt) = scene.begin();
        fault(&mut scene.agent, &prompt);
        scene.agent.exit(1);
        let mut second = beta.opened();
        let blocks = second.answers("checked");
        assert_has(first_text(&blocks), "half done");
        assert_has(first_text(&blocks), "./migrate --all");
        assert_has(scene.editor.turn(&id).notices(), "told what was already done");
    }
}

#[test]
fn the_next_agent_is_told_what_was_denied() {
    let (mut scene, beta) = two_agents("");
    scene.begin();
    let edit = json!({"toolCallId": "a", "title": "Edit", "kind": "edit", "locations": [{"path": "/setup.py"}]});
    let asked = scene.agent.ask(edit);
    let question = scene.editor.expect("session/request_permission");
    crate::sharing::choose(&mut scene.editor, &question, "reject_once");
    scene.agent.answer(&asked);
    scene.agent.tool(json!({"toolCallId": "a", "title": "Edit", "status": "failed"}));
    scene.agent.exit(1);
    let blocks = beta.opened().answers("understood");
    assert_has(first_text(&blocks), "[tool call, denied] Edit");
    assert!(!first_text(&blocks).contains("Files touched"));
}

#[test]
fn no_failover_after_a_cancel_a_bad_prompt_or_a_quoted_limit() {
    let (mut scene, beta) = two_agents("");
    let (id, prompt) = scene.begin();
    scene.editor.cancel(&scene.session);
    scene.agent.expect("session/cancel");
    scene.agent.fail(&prompt, 429, "rate limit");
    assert_eq!(scene.editor.turn(&id).stop(), "cancelled");

    let (id, prompt) = scene.begin();
    scene.agent.fail(&prompt, -32602, "no such block");
    assert_eq!(scene.editor.turn(&id).error(), "no such block");

    let id = scene.editor.prompt(&scene.session, "go");
    writeln!(scene.agent.stderr, "rate limit reached, retrying").unwrap();
    scene.agent.answers("It prints \"Claude AI usage limit reached|1760000400\".");
    assert_eq!(scene.editor.turn(&id).notices(), "");
    assert!(beta.is_empty());
}

#[test]
fn a_named_agent_stops_and_offers_the_others() {
    for (config, text) in [("", "@alpha go"), ("failover = false", "go")] {
        let (mut scene, beta) = two_agents(config);
        let id = scene.editor.prompt(&scene.session, text);
        let prompt = scene.agent.prompt();
        scene.agent.fail(&prompt, -32003, "no credit");
        let question = scene.editor.expect("session/request_permission");
        assert_has(
            &question["params"]["toolCall"]["title"],
            if config.is_empty() { "Go on with beta?" } else { "Wait until" },
        );
        crate::sharing::choose(&mut scene.editor, &question, "reject");
        assert_has(scene.editor.turn(&id).error(), "beta could take over, as with `/agent beta`");
        assert!(beta.is_empty());
    }
}

#[test]
fn failover_skips_the_excluded_and_those_without_a_mode_as_strict() {
    let mut scene =
        Scene::with("exclude = [\"beta\"]", json!({}), json!({"modes": modes(&["plan", "yolo"])}));
    let [beta, delta, gamma, omega] =
        ["beta", "delta", "gamma", "omega"].map(|name| scene.world.agent(name));
    scene.world.write("project/.tower.toml", "exclude = [\"delta\"]");
    let (id, prompt) = scene.begin();
    scene.agent.fail(&prompt, 429, "slow down");
    let mut modeless = gamma.opened();
    let mut last = omega.greeted(json!({}));
    last.open("s", json!({"modes": modes(&["default", "plan"])}));
    assert_eq!(last.serve("session/set_mode", json!({}))["modeId"], "plan");
    last.answers("a plan");
    assert_eq!(scene.editor.turn(&id).text(), "a plan");
    modeless.sync();
    assert!(modeless.passed.is_empty() && beta.is_empty() && delta.is_empty());
}

#[test]
fn the_user_hears_early_of_silence_but_a_tool_call_or_question_is_none() {
    let mut scene = Scene::with("quiet_after = \"50ms\"", json!({}), json!({}));
    scene.editor.prompt(&scene.session, "@alpha go");
    scene.agent.prompt();
    assert_has(&scene.editor.update("notice")["update"]["title"], "Nothing has come from alpha");

    // A third session stalls twice over, which shows that the time has passed.
    let mut scene = Scene::with("stall_after = \"1s\"", json!({}), json!({}));
    let (working, _) = scene.begin();
    scene.agent.tool(json!({"toolCallId": "c", "title": "long build", "status": "in_progress"}));
    let [asking, silent] = ["s2", "s3"].map(|id| {
        let session = scene.editor.session();
        scene.agent.open(id, json!({}));
        session
    });
    let waiting = scene.editor.prompt(&asking, "go");
    scene.agent.prompt();
    let options = json!([{"optionId": "y", "name": "y", "kind": "allow_once"}]);
    scene.agent.request(
        "session/request_permission",
        json!({"sessionId": "s2", "toolCall": {"toolCallId": "c"}, "options": options}),
    );
    for _ in 0..2 {
        let id = scene.editor.prompt(&silent, "go");
        let prompt = scene.agent.prompt();
        assert_eq!(scene.agent.expect("session/cancel")["params"]["sessionId"], "s3");
        scene.agent.end(&prompt, "cancelled");
        assert_has(scene.editor.turn(&id).error(), "said nothing");
    }
    assert!(
        scene
            .editor
            .passed
            .iter()
            .all(|message| message["result"].is_null() && message["error"].is_null()),
        "{working} {waiting}"
    );
}

#[test]
fn a_failed_agent_rests_for_every_tower_until_it_is_named() {
    let world = World::new();
    let (alpha, beta) = (world.agent("alpha"), world.agent("beta"));
    let running = world.route(&["go"]);
    let mut first = alpha.opened();
    let prompt = first.prompt();
    first.say("5-hour usage limit reached. Resets in 4hr 10min.");
    first.end(&prompt, "end_turn");
    let mut second = beta.opened();
    second.answers("the answer");
    assert!(
        running.finish().exits(0).notes("alpha is out of quota").stdout.ends_with("the answer\n")
    );

    let row = || by_name(&world.run(&["router", "list", "--json"]))["alpha"].take();
    let until: jiff::Timestamp = row()["resting_until"].as_str().unwrap().parse().unwrap();
    assert!((14_000..=15_000).contains(&(until.as_second() - jiff::Timestamp::now().as_second())));
    assert_eq!(row()["status"], "resting");
    assert_has(world.route(&["--explain", "go"]).finish().stdout, ", and alpha is resting");

    let running = world.route(&["--target", "alpha", "go"]);
    let mut first = alpha.opened();
    first.answers("back");
    running.finish().exits(0);
    assert_eq!(row()["status"], "ready");
}

#[test]
fn with_every_agent_exhausted_the_error_lists_each_attempt() {
    let world = World::new();
    world.write(
        "tower/agents/alpha.toml",
        format!("command = {:?}", world.script("bin/broken", "exit 3")),
    );
    let beta = world.agent("beta");
    let running = world.route(&["--json", "how does this work?"]);
    let mut agent = beta.opened();
    let prompt = agent.prompt();
    agent.fail(&prompt, 429, "slow down");
    let report = running.finish().exits(7).json();
    assert_has(
        &report["error"]["message"],
        "(1) alpha exited with status 3 while starting; (2) beta is rate limited",
    );

    assert_eq!(attempts(&report), json!([["alpha", "start_failed"], ["beta", "rate_limit"]]));
}

#[test]
fn a_folder_that_is_gone_is_not_held_against_the_agent() {
    let (mut scene, beta) = two_agents("");
    let (id, prompt) = scene.begin();
    std::fs::remove_dir_all(&scene.world.project).unwrap();
    scene.agent.fail(&prompt, -32603, "ENOENT");
    assert_has(&scene.editor.turn(&id).answer, "project is gone");
    assert!(beta.is_empty());

    std::fs::create_dir(&scene.world.project).unwrap();
    let id = scene.editor.prompt(&scene.session, "again");
    scene.agent.answers("fine");
    scene.editor.turn(&id);
}
