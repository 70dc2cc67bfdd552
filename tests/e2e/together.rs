//! Real agents that share notes, delegate and take handoffs.

use crate::real::{for_each_agent, once};
use crate::support::*;

for_each_agent!(notes_delegation_and_a_handoff);
once!(a_delegate_asks_its_callers_user, sessions_that_share_an_agent_stay_apart);

/// The directive that calls a tool. Those in its arguments are escaped, for the next agent.
pub fn calls(tool: &str, arguments: Value) -> String {
    let arguments =
        arguments.to_string().replace("[[", r"\u005b\u005b").replace("]]", r"\u005d\u005d");
    format!("[[tower {tool} {arguments}]]")
}

fn notes_delegation_and_a_handoff(world: &World, agent: &str) {
    let other = match agent {
        "claude" => "codex",
        "codex" => "gemini",
        "gemini" => "opencode",
        _ => "claude",
    };
    // Gemini starts no MCP server in a folder that its user has not trusted.
    let trusted = json!({world.project.to_str().unwrap(): "TRUST_FOLDER"}).to_string();
    std::fs::write(std::env::home_dir().unwrap().join(".gemini/trustedFolders.json"), trusted)
        .unwrap();
    let send = |prompt: &str| {
        world.json(&["router", "route", "--session", "work", "--target", agent, prompt])
    };

    send(&calls("memory_add", json!({"text": "The staging database listens on port 6543"})));
    assert_eq!(world.json(&["memory", "list"])[0]["author"], agent);
    let prompt = "Which port does the staging database listen on? [[recall 6543]]";
    let answer = send(&calls("delegate", json!({"agent": other, "prompt": prompt})));
    assert_has(&answer["text"], &format!("{other} answered"));
    assert_has(&answer["text"], "recall: yes");
    world.json(&["session", "close", "work"]);

    let new = [
        "handoff",
        "create",
        "--from",
        other,
        "--to",
        agent,
        "--subject",
        "Hello",
        "--action",
        "[[say All done.]]",
    ];
    let handoff = world.json(&["handoff", "wait", world.json(&new)["id"].as_str().unwrap()]);
    assert_eq!(
        (&handoff["outcome"], &handoff["acknowledgment_source"]),
        (&json!("All done."), &json!("auto"))
    );
    eventually(|| crate::real::other_processes().is_empty());
}

fn a_delegate_asks_its_callers_user(world: &World) {
    let file = world.project.join("new.txt");
    let prompt = calls(
        "delegate",
        json!({"agent": "codex", "prompt": format!("[[write {} hello]]", file.display())}),
    );
    world
        .route(&["--target", "claude", &prompt])
        .finish()
        .exits(5)
        .notes("in the delegate codex")
        .notes("--approve-edits");
    assert!(!file.exists());
    world.route(&["--target", "claude", "--approve-edits", &prompt]).finish().exits(0);
    assert_eq!(world.read("project/new.txt"), "hello\n");
}

/// opencode has one MCP server of a name for all its sessions in a folder.
fn sessions_that_share_an_agent_stay_apart(world: &World) {
    let mut editor = world.editor_offering(json!({"session": {"notices": {}}}));
    let sessions = [editor.session(), editor.session()];
    let busy = editor.prompt(&sessions[1], "@opencode [[slow 120]]");
    editor.update("agent_message_chunk");
    let file = world.root.join("outside.txt");
    let prompt = calls(
        "delegate",
        json!({"agent": "codex", "prompt": format!("[[write {} hello]]", file.display())}),
    );
    for session in &sessions {
        if *session == sessions[1] {
            editor.cancel(session);
            editor.turn(&busy);
            editor.prompt(&sessions[0], "@opencode [[slow 120]]");
        }
        let id = editor.prompt(session, &format!("@opencode {prompt}"));
        let asked = editor.until(|message| {
            message["method"] == "session/request_permission" || message["id"] == id
        });
        assert_eq!(asked["params"]["sessionId"], *session, "{:?}", editor.passed);
        let third = editor.session();
        assert_eq!(editor.ask(&third, "@opencode [[say meanwhile]]").stop(), "end_turn");
        editor.reply(&asked, json!({"outcome": {"outcome": "selected", "optionId": "reject"}}));
        assert_has(editor.turn(&id).text(), "permission was denied");
    }
    editor.hang_up().exits(0);
}
