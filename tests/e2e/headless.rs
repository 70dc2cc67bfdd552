//! `tower router route`: input, output and exit codes.

use std::io::Read;

use rustix::process::Signal;

use crate::support::*;

/// Runs a prompt on an agent that `play` plays.
fn route(args: &[&str], play: impl FnOnce(&mut Puppet, &Value)) -> Outcome {
    let world = World::new();
    let stage = world.agent("alpha");
    let running = world.route(&[args, &["go"]].concat());
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    play(&mut agent, &prompt);
    running.finish()
}

#[test]
fn the_prompt_comes_from_arguments_stdin_or_a_file() {
    let world = World::new();
    let echo = |args: &[&str], input: &[u8]| {
        world.run_with_input(&[&["router", "route", "--target", "echo"], args].concat(), input)
    };
    assert_eq!(echo(&["two", "words"], b"").exits(0).stdout, "two words\n");
    assert_eq!(echo(&["--json"], b"-a\r\n+a\n").exits(0).json()["text"], "-a\r\n+a");
    assert_eq!(echo(&[], b"piped\r\n").exits(0).stdout, "piped\n");
    assert_eq!(echo(&["explain", "-"], b"this").exits(0).stdout, "explain\n\nthis\n");
    world.write("project/p.txt", "\u{feff}one\rtwo\r\n\r\n");
    assert_eq!(echo(&["--file", "p.txt"], b"").exits(0).stdout, "one\ntwo\n");

    echo(&[], b" \n").exits(2).notes("the prompt is empty");
    echo(&[], b"\xff\xfeh\0i\0").exits(2).notes("not UTF-8");
    echo(&["--file", "missing"], b"").exits(2).notes("missing");
    echo(&["--cwd", "missing", "x"], b"").exits(2).notes("cannot work in missing");
}

#[test]
fn attachments_go_as_their_own_kind() {
    let world = World::new();
    let stage = world.agent_with("alpha", "accepts = [\"image\"]");
    world.write("project/a b.png", b"\x89PNG");
    world.write("project/notes.md", "words");
    world.write("project/data.bin", b"\0\xff");
    let _running =
        world.route(&["--attach", "a b.png", "--attach", "notes.md", "--attach", "data.bin", "go"]);
    let mut agent =
        stage.greeted(json!({"promptCapabilities": {"image": true, "embeddedContext": true}}));
    agent.open("s", json!({}));
    let blocks = agent.answers("ok");
    assert_eq!(
        (&blocks[1]["mimeType"], &blocks[1]["data"]),
        (&json!("image/png"), &json!("iVBORw=="))
    );
    assert_eq!(blocks[2]["resource"]["text"], "words");
    assert_eq!(blocks[3]["type"], "resource_link");
}

fn answer_with_a_tool(agent: &mut Puppet, prompt: &Value) {
    agent.say("be\x1b[2Jfore\x1b]0;title\x07");
    agent.tool(
        json!({"toolCallId": "c", "title": "Read \x1b[1ma", "kind": "read", "status": "completed"}),
    );
    agent.say("after\u{9b}");
    agent.end(prompt, "end_turn");
}

#[test]
fn each_style_prints_its_own_and_no_control_sequence() {
    let text = route(&[], answer_with_a_tool).exits(0).notes("✓ Read a");
    assert_eq!(text.stdout, "before\n\nafter\n");
    let quiet = route(&["--quiet"], answer_with_a_tool).exits(0);
    assert_eq!((&*quiet.stdout, &*quiet.stderr), ("before\n\nafter\n", ""));

    let json = route(&["--json"], answer_with_a_tool).exits(0);
    let report = json.json();
    assert_eq!(report["text"], "be\x1b[2Jfore\x1b]0;title\x07\n\nafter\u{9b}");
    assert_eq!((&report["agent"], &report["stop_reason"]), (&json!("alpha"), &json!("end_turn")));
    assert!(report["reason"].is_string() && report["session"].is_string());
    assert_eq!(report["attempts"][0]["agent"], "alpha");

    let events = route(&["--events"], answer_with_a_tool).exits(0);
    let lines: Vec<Value> = events.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().any(|event| event["type"] == "agent"));
    assert!(lines.iter().any(|event| event["update"]["sessionUpdate"] == "tool_call"));
    assert_eq!(lines.last().unwrap()["text"], report["text"]);
    for outcome in [text, json, events] {
        assert!(!(outcome.stdout + &outcome.stderr).contains(['\x1b', '\x07', '\u{9b}']));
    }
}

#[test]
fn only_a_real_answer_is_success() {
    let limit = "exceeded retry limit, last status: 429 Too Many Requests";
    for (text, stop_reason, code, kind) in [
        ("no", "refusal", 8, json!("refused")),
        ("half", "max_tokens", 8, json!("cut_short")),
        ("half", "max_turn_requests", 8, json!("cut_short")),
        ("half", "cancelled", 130, json!("cancelled")),
        (" \n", "end_turn", 1, json!("empty_turn")),
        (limit, "end_turn", 7, json!("rate_limit")),
        (&format!("The error \"{limit}\" is a rate limit."), "end_turn", 0, Value::Null),
    ] {
        let outcome = route(&["--json"], |agent, prompt| {
            agent.say(text);
            agent.end(prompt, stop_reason);
        });
        assert_eq!(outcome.exits(code).json()["error"]["kind"], kind);
    }
}

#[test]
fn errors_have_their_exit_codes() {
    for (error, message, code, said) in [
        (-32000, "Authentication required", 6, "tower router login alpha"),
        (-32003, "Quota exceeded", 7, "out of quota"),
        (429, "slow down", 7, "rate limited"),
        (-32603, "it broke", 1, "it broke"),
    ] {
        route(&[], |agent, prompt| agent.fail(prompt, error, message)).exits(code).notes(said);
    }
    route(&[], |agent, _| agent.exit(3)).exits(1).notes("exited with status 3");

    let world = World::new();
    let unknown = world.route(&["--json", "--target", "nobody", "go"]).finish().exits(4).json();
    assert_eq!(unknown["error"]["kind"], "not_found");
    assert_has(&unknown["error"]["hint"], "echo");
    let usage = world.route(&["--json", "--timeout", "soon", "go"]).finish().exits(2).json();
    assert_has(&usage["error"]["message"], "soon");
    world.config("\nstall_after = 5");
    world.route(&["go"]).finish().exits(2).notes("config.toml:2");
}

#[test]
fn a_timeout_cancels_the_turn() {
    let outcome = route(&["--timeout", "3s"], |agent, prompt| {
        agent.say("so far");
        agent.expect("session/cancel");
        agent.end(prompt, "cancelled");
    });
    assert_eq!(outcome.exits(3).notes("did not end within 3s").stdout, "so far\n");
}

#[test]
fn ctrl_c_cancels_and_a_closed_pipe_ends_quietly() {
    let world = World::new();
    let stage = world.agent("alpha");
    for interrupt in [true, false] {
        let mut running = world.route(&["--quiet", "go"]);
        let mut agent = stage.opened();
        let prompt = agent.prompt();
        agent.say("x");
        running.child().stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        if interrupt {
            running.signal(Signal::INT);
        } else {
            drop(running.child().stdout.take());
            agent.say(&"y".repeat(1 << 20));
        }
        agent.expect("session/cancel");
        agent.end(&prompt, "cancelled");
        let outcome = running.finish().exits(if interrupt { 130 } else { 141 });
        assert!(interrupt || outcome.stderr.is_empty(), "{outcome:?}");
        assert!(agent.is_gone());
    }
}

#[test]
fn the_model_is_set_before_the_prompt_or_refused() {
    let world = World::new();
    let stage = world.agent("alpha");
    let setup = json!({"configOptions": [select("model", &["m1", "m2"])]});
    let running = world.route(&["--model", "M2", "go"]);
    let mut agent = stage.greeted(json!({}));
    agent.open("s", setup.clone());
    assert_eq!(
        agent.serve("session/set_config_option", json!({"configOptions": []}))["value"],
        "m2"
    );
    agent.answers("ok");
    running.finish().exits(0);

    let running = world.route(&["--model", "m3", "go"]);
    let mut agent = stage.greeted(json!({}));
    agent.open("s", setup);
    running.finish().exits(2).notes("choose one of m1, m2");
}
