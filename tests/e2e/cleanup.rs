//! No agent or grandchild outlives the tower.

use rustix::process::Signal;

use crate::support::*;

fn busy() -> Scene {
    let mut scene = Scene::new();
    scene.begin();
    scene.agent.start_straggler();
    scene
}

#[test]
fn after_stdin_closes() {
    let mut scene = busy();
    scene.editor.hang_up().exits(0);
    assert!(scene.agent.is_gone());
}

#[test]
fn after_sigterm_which_also_answers_the_open_turn() {
    let mut scene = busy();
    scene.editor.tower.signal(Signal::TERM);
    scene.editor.until(|message| message["result"]["stopReason"] == "cancelled");
    scene.editor.hang_up().exits(0);
    assert!(scene.agent.is_gone());
}

#[test]
fn after_sigkill() {
    let mut scene = busy();
    scene.editor.tower.signal(Signal::KILL);
    scene.agent.wait_until_gone();
}

#[test]
fn after_the_agent_itself_dies() {
    busy().agent.exit(1);
}
