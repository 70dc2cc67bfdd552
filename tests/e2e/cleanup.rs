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

#[test]
fn a_hangup_cancels_a_turn_but_not_under_nohup() {
    for (script, code) in [(r#"exec "$@""#, 130), (r#"trap '' HUP; exec "$@""#, 0)] {
        let world = World::new();
        let stage = world.agent("alpha");
        let mut shell = world.program("/bin/sh");
        shell.args(["-c", script, "sh"]).arg(world.tower_path());
        let mut running = Running::of(shell.args(["router", "route", "--target", "alpha", "hi"]));
        let mut agent = stage.opened();
        let prompt = agent.prompt();
        running.signal(Signal::HUP);
        agent.sync();
        if code != 0 {
            agent.expect("session/cancel");
        }
        agent.say("done");
        agent.end(&prompt, "end_turn");
        running.finish().exits(code);
    }
}
