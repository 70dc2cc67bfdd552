//! The headless permission policy.

use crate::support::*;

fn call(kind: &str, path: &str) -> Value {
    json!({"toolCallId": "c", "title": "Do it", "kind": kind, "locations": [{"path": path}]})
}

#[test]
fn each_policy_allows_its_own_and_names_the_flag_for_the_rest() {
    let world = World::new();
    let stage = world.agent("alpha");
    std::os::unix::fs::symlink(&world.root, world.project.join("link")).unwrap();
    for (flag, kind, path, missing) in [
        ("--quiet", "read", "a", None),
        ("--quiet", "edit", "a", Some("--approve-edits")),
        ("--quiet", "execute", "a", Some("--approve-all")),
        ("--approve-edits", "edit", "new/a", None),
        ("--approve-edits", "edit", "../a", Some("--approve-all")),
        ("--approve-edits", "edit", "link/a", Some("--approve-all")),
        ("--approve-edits", "execute", "a", Some("--approve-all")),
        ("--approve-all", "execute", "../a", None),
        ("--deny-all", "read", "a", Some("--approve-reads")),
    ] {
        let running = world.route(&[flag, "go"]);
        let mut agent = stage.opened();
        let prompt = agent.prompt();
        let asked = agent.ask(call(kind, world.project.join(path).to_str().unwrap()));
        let chosen = agent.answer(&asked)["result"]["outcome"]["optionId"].take();
        agent.end(&prompt, "end_turn");
        let outcome = running.finish();
        assert_eq!(
            chosen,
            if missing.is_some() { "reject_once" } else { "allow_once" },
            "{flag} {kind} {path}"
        );
        match missing {
            Some(missing) => outcome.exits(5).notes(missing).notes("Do it"),
            None => outcome.exits(0),
        };
    }
}

#[test]
fn always_is_never_chosen_for_the_user() {
    let world = World::new();
    let stage = world.agent("alpha");
    let running = world.route(&["--approve-all", "go"]);
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    let options = json!([{"optionId": "always", "name": "Always", "kind": "allow_always"}]);
    let params = json!({"sessionId": "s", "toolCall": call("edit", "a"), "options": options});
    let answer = agent.call("session/request_permission", params);
    assert_eq!(answer["result"]["outcome"]["outcome"], "cancelled");
    agent.end(&prompt, "end_turn");
    running.finish().exits(5);
}

#[test]
fn the_manifest_makes_the_agent_ask_before_it_gets_the_prompt() {
    let world = World::new();
    let stage = world
        .agent_with("alpha", "modes = {wild = \"full\", tame = \"ask\"}\nask.args = [\"--ask\"]");
    let running = world.route(&["go"]);
    let mut agent = stage.greeted(json!({}));
    assert_eq!(agent.launch["args"], json!(["--ask"]));
    agent.open("s", json!({"modes": modes(&["wild", "tame"])}));
    let set = agent.expect("session/set_mode");
    assert_eq!(set["params"]["modeId"], "tame");
    agent.fail(&set, -32602, "no");
    running.finish().exits(1).notes("did not take the mode `tame`");
    assert!(agent.passed.is_empty() && agent.try_next().is_none(), "the prompt was sent");
}

#[test]
fn an_unasked_edit_cancels_the_turn() {
    let world = World::new();
    let stage = world.agent("alpha");
    let running = world.route(&["go"]);
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    agent.tool(call("edit", "a"));
    agent.tool(json!({"toolCallId": "c", "status": "completed"}));
    agent.expect("session/cancel");
    agent.end(&prompt, "cancelled");
    running.finish().exits(5).notes("changed files without permission");
}
