//! A command beside a running tower of another release, and what a tower's end leaves in the log.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_session_in_a_tower_of_another_release_says_what_to_restart() {
    let world = World::new();
    let first = world.json(&["ask", "--target", "echo", "hello"]);
    let session = first["session"].as_str().unwrap();
    let lock = std::fs::File::open(world.write("tower/run/0123456789ab.tower", "")).unwrap();
    lock.lock().unwrap();
    // It hangs up on what it cannot read.
    let socket = UnixListener::bind(world.root.join("tower/run/0123456789ab.sock")).unwrap();
    std::thread::spawn(move || {
        socket.incoming().flatten().for_each(|caller| drop(BufReader::new(caller).lines().next()))
    });
    let store = rusqlite::Connection::open(world.root.join("tower/store.db")).unwrap();
    store.execute("UPDATE sessions SET owner = '0123456789ab'", []).unwrap();

    let advice = "restart the editor or terminal that runs it";
    for args in [
        &["ask", "--session", session, "again"][..],
        &["session", "follow", session],
        &["session", "cancel", session],
        &["session", "close", session],
        &["session", "delete", session],
    ] {
        let outcome = world.run(args).exits(11).notes(advice);
        if cfg!(target_os = "linux") {
            outcome.notes(&format!("kill {}", std::process::id()));
        }
    }
    assert_has(world.run(&["status"]).exits(0).stdout, "another release");
    world.run(&["approve"]).exits(0).notes(advice);
    assert_has(world.run(&["doctor"]).exits(1).stdout, advice);
    let mut editor = world.editor();
    let params = json!({"sessionId": session, "cwd": world.project, "mcpServers": []});
    assert_has(&editor.call("session/load", params)["error"]["message"], advice);

    lock.unlock().unwrap();
    assert_has(world.run(&["ask", "--session", session, "@echo again"]).exits(0).stdout, "again");
    world.run(&["session", "close", session]).exits(0);
}

#[test]
fn every_end_of_a_tower_leaves_its_cause_in_the_log() {
    let world = World::new();
    let log = || world.read("tower/logs/tower.log");
    world.editor().hang_up().exits(0);
    assert_has(log(), "ends: its client has hung up");

    let mut editor = world.editor();
    editor.tower.signal(Signal::TERM);
    editor.tower.finish();
    assert_has(log(), "ends: it got SIGTERM");

    let mut editor = world.editor();
    editor.tower.signal(Signal::KILL);
    editor.tower.finish();
    world.run(&["status"]).exits(0);
    assert_has(log(), "was killed, or crashed");

    world.run(&["acp", "--target", "nobody"]).exits(4);
    assert_has(log(), "could not start");
}

#[test]
#[cfg(target_os = "linux")]
fn the_store_is_not_upgraded_under_the_server_of_another_program() {
    let world = World::new();
    let other = world.root.join("other-tower");
    Running::of(world.program("/bin/cp").arg(world.tower_path()).arg(&other)).finish().exits(0);
    let mut server = Running::of(world.program(other).args(["serve", "--json", "--port", "0"]));
    wait_readable(server.child().stdout.as_ref().unwrap());
    let store = rusqlite::Connection::open(world.root.join("tower/store.db")).unwrap();
    store.pragma_update(None, "user_version", 6).unwrap();
    world.run(&["session", "list"]).exits(11).notes(&format!("kill {}", server.child().id()));
}
