//! A store that is locked, removed or very large, and a run folder that is removed.

use std::io::Read;

use crate::journal::{export, reopen};
use crate::support::*;

fn open_store(world: &World) -> rusqlite::Connection {
    rusqlite::Connection::open(world.root.join("tower/store.db")).unwrap()
}

#[test]
fn a_locked_store_holds_up_no_stream_and_gets_the_turns_when_it_is_free() {
    let mut scene = Scene::new();
    scene.works();
    let store = open_store(&scene.world);
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    for text in ["one ", "two "] {
        let (id, prompt) = scene.begin();
        for _ in 0..40 {
            scene.agent.say(text);
            scene.editor.update("agent_message_chunk");
        }
        scene.agent.end(&prompt, "end_turn");
        assert_has(scene.editor.turn(&id).notices(), "is locked by another program");
    }
    drop(store);
    eventually(|| {
        export(&scene.world, &scene.session)["transcript"][2]["text"] == "two ".repeat(40)
    });
}

#[test]
fn a_removed_store_is_made_again_and_the_user_is_told() {
    for removed in [&["store.db"][..], &["store.db", "store.db-wal", "store.db-shm"]] {
        let mut scene = Scene::new();
        scene.works();
        removed.iter().for_each(|name| {
            std::fs::remove_file(scene.world.root.join("tower").join(name)).unwrap()
        });
        let id = scene.editor.prompt(&scene.session, "after");
        scene.agent.answers("kept");
        assert_has(scene.editor.turn(&id).notices(), "its earlier part is not saved");
        let turn = export(&scene.world, &scene.session)["transcript"][0].take();
        assert_eq!((&turn["prompt"], &turn["text"]), (&json!("after"), &json!("kept")));
    }
}

#[test]
fn a_turn_during_which_the_store_is_removed_is_not_called_saved() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    eventually(|| export(&scene.world, &scene.session)["transcript"][0].is_object());
    std::fs::remove_file(scene.world.root.join("tower/store.db")).unwrap();
    scene.agent.say("half");
    scene.agent.end(&prompt, "end_turn");
    assert_has(scene.editor.turn(&id).notices(), "This turn is not saved");
    assert!(!scene.works().notices().contains("not saved"));
}

#[test]
fn a_host_whose_run_folder_is_removed_can_be_joined_again() {
    let mut scene = Scene::new();
    scene.works();
    std::fs::remove_dir_all(scene.world.root.join("tower/run")).unwrap();
    let mut other = scene.world.editor();
    reopen(&mut other, "session/load", &scene.session);
    scene.works();
    assert_eq!(other.update("agent_message_chunk")["update"]["content"]["text"], "fine");
}

#[test]
fn a_turn_in_a_session_that_another_tower_has_taken_is_said_to_be_unsaved() {
    let mut scene = Scene::new();
    scene.works();
    scene.editor.tower.signal(rustix::process::Signal::STOP);
    std::fs::remove_dir_all(scene.world.root.join("tower/run")).unwrap();
    let mut other = scene.world.editor();
    reopen(&mut other, "session/load", &scene.session);
    scene.editor.tower.signal(rustix::process::Signal::CONT);
    let id = scene.editor.prompt(&scene.session, "go");
    scene.agent.answers("fine");
    assert_has(scene.editor.turn(&id).notices(), "another tower has taken the session over");
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_session_is_exported_and_loaded_in_little_memory() {
    const BATCHES: usize = 320;
    let world = World::new();
    let session = world.json(&["router", "route", "--target", "echo", "hello"])["session"].take();
    let (session, text) = (session.as_str().unwrap(), "many words ".repeat(24_000));
    let batch = format!("text {{\"kind\":\"agent_message_chunk\",\"text\":\"{text}\"}}\n");
    world.write(&format!("tower/overflow/{session}"), &batch);
    let store = open_store(&world);
    for _ in 0..BATCHES {
        store
            .execute(
                "INSERT INTO entries (session, offset, length) SELECT key, 0, ? FROM sessions",
                [batch.len() as i64],
            )
            .unwrap();
    }
    let peak_mib = |pid: u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status
            .lines()
            .find_map(|line| {
                line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<usize>().ok()
            })
            .unwrap()
            >> 10
    };
    for format in ["markdown", "json"] {
        let mut running = world.start(&["session", "export", session, "--format", format]);
        let (mut output, pid) = (running.child().stdout.take().unwrap(), running.child().id());
        std::io::copy(
            &mut (&mut output).take((text.len() * (BATCHES - 2)) as u64),
            &mut std::io::sink(),
        )
        .unwrap();
        assert!(peak_mib(pid) < 64, "{format}: {} MiB", peak_mib(pid));
        assert!(
            std::io::copy(&mut output, &mut std::io::sink()).unwrap() as usize > 2 * text.len()
        );
    }
    let mut editor = world.editor();
    editor.request(
        "session/load",
        json!({"sessionId": session, "cwd": world.project, "mcpServers": []}),
    );
    let received =
        std::iter::repeat_with(|| editor.line()).take_while(|line| !line.contains(r#""result":"#));
    assert!(received.map(|line| line.len()).sum::<usize>() > text.len() * BATCHES);
    assert!(peak_mib(editor.tower.child().id()) < 64);
}
