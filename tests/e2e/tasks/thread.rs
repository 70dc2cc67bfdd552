//! `/run` and `/task` in an editor's thread.

use super::{BROKEN, FIXED, scripted};
use crate::editors::like;
use crate::sharing::choose;
use crate::support::*;

fn project() -> World {
    let world = scripted(&[BROKEN, (".tower.toml", &format!("checks = ['{FIXED}']"))]);
    world.config("default_mode = 'auto'");
    world
}

#[test]
fn a_task_knows_its_thread_and_obeys_the_picker() {
    let world = project();
    world.scripted_agent("beta", "ask.by_itself = true");
    let mut editor = like(&world, "zed");
    let session = editor.session();
    editor.ask(&session, "say The plan is KUMQUAT.");
    editor.set(&session, "agent", "beta");
    let turn = editor.ask(&session, "/run echo\nwrite app.txt fixed\\n");
    let task = world.json(&["task", "show"]);
    assert_eq!((&task["agent"], &task["verdict"]), (&json!("beta"), &json!("verified")));
    assert_has(&task["said"], "The plan is KUMQUAT.");

    let file = world.project.join("app.txt");
    let diff = json!({"type": "diff", "path": file, "oldText": "broken\n", "newText": "fixed\n"});
    assert!(
        turn.of_kind("tool_call_update").iter().any(|call| call["content"][0] == diff),
        "{turn:?}"
    );
    assert_has(turn.text(), &format!("[app.txt](file://{})", file.display()));
    assert!(turn.text().contains("attempt 1") && turn.of_kind("agent_thought_chunk").len() <= 1);
    assert_eq!(
        editor.call("session/list", json!({}))["result"]["sessions"].as_array().unwrap().len(),
        1
    );
}

#[test]
fn a_thread_replies_to_undoes_and_resumes_its_own_task() {
    let world = project();
    let mut editor = like(&world, "zed");
    let (session, other) = (editor.session(), editor.session());
    let turn = editor.ask(&session, "/run say Which file?");
    assert_eq!((turn.stop(), turn.text().matches("/task reply").count()), ("end_turn", 1));
    assert_has(editor.ask(&other, "/task undo").text(), "has had no task");

    let id = editor.prompt(&session, "/task reply run echo __x__ *a* fixed > app.txt");
    let question = editor.expect("session/request_permission");
    let shown = &question["params"]["toolCall"]["content"][0]["content"]["text"];
    assert_eq!(shown, "```sh\necho __x__ *a* fixed > app.txt\n```\n");
    assert_eq!(question["params"]["toolCall"]["title"], "Run `echo __x__ *a* fixed > app.txt`");
    editor.cancel(&session);
    assert_eq!(editor.turn(&id).stop(), "cancelled");

    let id = editor.prompt(&session, "/task resume");
    let question = editor.expect("session/request_permission");
    choose(&mut editor, &question, "allow");
    assert_has(editor.turn(&id).text(), "Verified");
    for (command, word) in [("undo", "broken"), ("diff", "broken"), ("apply", "fixed")] {
        editor.ask(&session, &format!("/task {command}"));
        assert_has(world.read("project/app.txt"), word);
    }
    editor.set(&session, "mode", "plan");
    assert_has(editor.ask(&session, "/run write app.txt x").text(), "only plans");
}
