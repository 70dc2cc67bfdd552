//! The tool for panes, and a handoff to a pane.

use super::settled;
use crate::real::once;
use crate::support::*;

once!(an_agent_works_only_in_its_own_panes, a_handoff_reaches_a_tui);

fn an_agent_works_only_in_its_own_panes(world: &World) {
    let herdr = settled(world);
    let (users, mut mcp) = (herdr.shell(world), Mcp::alone(world, &[]));
    let pane = |action: &str, pane: &Value, text: &str| json!({"action": action, "pane": pane, "text": text});
    for action in ["read", "close", "prompt", "split"] {
        assert_has(mcp.call("pane", pane(action, &json!(users), "x")).unwrap_err(), "has no pane");
    }
    let [first, shell] =
        [0, 1].map(|_| mcp.json("pane", json!({"action": "split"}))["pane"].take());
    for answer in [&["--deny"][..], &[]] {
        let call = mcp.begin("pane", pane("run", &shell, "echo $((6 * 7))x"));
        let question = world.question();
        assert_eq!(question["command"], "echo $((6 * 7))x");
        world.json(&[&["approve", question["id"].as_str().unwrap()], answer].concat());
        assert_eq!(mcp.outcome(call).is_ok(), answer.is_empty());
    }
    assert_eq!(mcp.json("pane", pane("wait", &shell, "42x"))["reason"], "matched");
    assert_eq!(mcp.call("pane", pane("read", &shell, "")).unwrap().matches("42x").count(), 1);
    assert_has(mcp.call("pane", pane("prompt", &shell, "rm x")).unwrap_err(), "is a shell");

    let tui = mcp.json("pane", json!({"action": "start", "text": "codex"}))["pane"].take();
    let file = world.project.join("new.txt");
    assert_eq!(
        mcp.call("pane", pane("prompt", &tui, &format!("[[write {} x]]", file.display()))).unwrap(),
        "delivered"
    );
    eventually(|| mcp.json("pane", pane("wait", &tui, ""))["reason"] == "blocked");
    assert!(!file.exists());
    assert!(mcp.json("pane", json!({"action": "notify", "text": "done"}))["shown"].is_boolean());
    mcp.call("pane", pane("close", &first, "")).unwrap();
    assert_eq!(mcp.json("pane", json!({"action": "list"})).as_array().unwrap().len(), 2);
    assert_eq!(herdr.call("workspace.list", json!({}))["workspaces"].as_array().unwrap().len(), 2);

    mcp.hang_up().exits(0);
    assert_eq!(world.json(&["pane", "list"]).as_array().unwrap().len(), 1);
}

fn a_handoff_reaches_a_tui(world: &World) {
    let _herdr = settled(world);
    let new = [
        "handoff",
        "create",
        "--from",
        "me",
        "--to",
        "claude-tui",
        "--subject",
        "Hello",
        "--action",
        "[[say All done.]]",
    ];
    let handoff = world.json(&["handoff", "wait", world.json(&new)["id"].as_str().unwrap()]);
    assert_eq!((&handoff["outcome"], &handoff["revision"]), (&json!("All done."), &json!(2)));
}
