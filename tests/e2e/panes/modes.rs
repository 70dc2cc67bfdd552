//! A pane that the tower opens has the session's mode, the tower's tools and its failover.

use super::settled;
use crate::real::{for_each_agent, once};
use crate::support::*;

for_each_agent!(it_follows_the_sessions_mode);
once!(a_stand_in_that_is_out_of_quota_fails_over);

fn it_follows_the_sessions_mode(world: &World, kind: &str) {
    let (_herdr, mut editor) = (settled(world), world.editor());
    let (session, file) = (editor.session(), |name: &str| world.project.join(name));
    let write = |name: &str| format!("[[write {} x]]", file(name).display());
    let id = editor.prompt(&session, &format!("/agent {kind}-tui {}", write("a.txt")));
    let reject = json!({"outcome": {"outcome": "selected", "optionId": "reject"}});
    let title =
        editor.serve("session/request_permission", reject.clone())["toolCall"]["title"].take();
    assert!(
        title.as_str().unwrap().starts_with("Edit ") && title.to_string().len() < 120,
        "{title}"
    );
    assert_eq!((editor.turn(&id).stop(), file("a.txt").exists()), ("end_turn", false));

    for (mode, name, is_written) in [("plan", "b.txt", false), ("edit", "c.txt", true)] {
        let set = editor.set(&session, "mode", mode);
        editor.answer(&set);
        let turn = editor.ask(&session, &write(name));
        assert_eq!((turn.answer["error"].is_null(), file(name).exists()), (is_written, is_written));
        // The record's own tool call shows too, beside those of the pane and of its dialog.
        assert!(!is_written || turn.of_kind("tool_call").len() == 3, "{turn:?}");
    }
    let id = editor.prompt(&session, &write(".hidden"));
    editor.serve("session/request_permission", reject);
    editor.turn(&id);

    // Gemini takes servers only from its settings.
    if kind != "gemini" {
        let turn = editor.ask(&session, r#"[[tower memory_add {"text": "herons nest in May"}]]"#);
        assert_has(world.json(&["memory", "list"]), "herons nest in May");
        assert_eq!(turn.stop(), "end_turn");
    }
}

fn a_stand_in_that_is_out_of_quota_fails_over(world: &World) {
    let _herdr = settled(world);
    world.write("tower/agents/claude.toml", "command = '/missing'");
    for other in ["codex", "gemini", "opencode"] {
        world.write(&format!("tower/agents/{other}.toml"), "priority = -1000");
    }
    let report = world.json(&["ask", "add a flag [[say Done.]] [[claude: fail quota]]"]);
    assert_eq!(
        (&crate::failover::attempts(&report)[0], &report["text"]),
        (&json!(["claude-tui", "quota"]), &json!("Done."))
    );
}
