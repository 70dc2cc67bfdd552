//! A home that a released tower wrote opens whole. `tests/released/record.py` makes the archive.

use crate::server::client::Server;
use crate::support::*;

const ARCHIVE: &[u8] = include_bytes!("../released/schema-5.tar.gz");

/// The released home and its project, moved into a world of their own, and what was recorded.
fn unpacked() -> (World, Value) {
    let world = crate::tasks::world_with_git();
    tar::Archive::new(flate2::read::GzDecoder::new(ARCHIVE)).unpack(&world.root).unwrap();
    let chaos = test_agent("chaos");
    std::os::unix::fs::symlink(chaos, world.root.join("bin/chaos")).unwrap();

    let facts = world.read("facts.json");
    let old = facts.parse::<Value>().unwrap()["root"].as_str().unwrap().to_owned();
    let new = world.root.to_str().unwrap();
    let store = rusqlite::Connection::open(world.root.join("tower/store.db")).unwrap();
    for (table, column) in [
        ("sessions", "cwd"),
        ("sessions", "project"),
        ("entries", "text"),
        ("scopes", "project"),
        ("tasks", "record"),
        ("handoffs", "record"),
        ("tokens", "holder"),
    ] {
        let moved = format!("UPDATE {table} SET {column} = replace({column}, ?, ?)");
        store.execute(&moved, [&old, new]).unwrap();
    }
    let facts = facts.replace(&old, new).parse().unwrap();
    (world, facts)
}

/// A later tower may add fields.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, field) in fields {
                assert_holds(&now[key], field, &format!("{place}.{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        _ => assert!(now == then, "{place}: {now} was {then}"),
    }
}

#[test]
fn every_record_reads_as_it_did() {
    let (world, facts) = unpacked();
    let answers = facts["answers"].as_array().unwrap();
    assert_eq!(answers.len(), 20);
    for recorded in answers {
        let args = recorded["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
        let args: Vec<_> = args.collect();
        assert_holds(&world.json(&args), &recorded["answer"], &args.join(" "));
    }
}

#[test]
fn sessions_tasks_settings_and_tokens_go_on_working() {
    let (world, facts) = unpacked();
    let sessions = world.json(&["session", "list"]);
    let named = sessions.as_array().unwrap().iter().find(|row| row["name"] == "work").unwrap();
    let report = world.json(&["router", "route", "--session", "work", "--approve-all", "go on"]);
    assert_eq!((&report["session"], &report["text"]), (&named["id"], &json!("go on")));
    assert_eq!(world.json(&["router", "route", "--explain", "Terraform"])["agent"], "beta");

    let tasks = world.json(&["task", "list"]);
    world.json(&["task", "undo"]);
    assert!(!world.project.join("done.txt").exists());
    world.json(&["task", "apply", tasks[2]["id"].as_str().unwrap()]);
    assert_has(world.read("project/done.txt"), "the kept task");

    world.json(&["task", "undo", tasks[2]["id"].as_str().unwrap()]);
    let replied =
        world.run(&["task", "reply", "--json", tasks[1]["id"].as_str().unwrap(), "again"]);
    assert_eq!(replied.exits(9).json()["files"], json!(["done.txt"]));
    world.json(&["task", "clean", "--yes"]);
    let refs = Running::of(world.program("git").arg("for-each-ref")).finish().stdout;
    assert_eq!(refs.lines().count(), 1, "{refs}");

    let server = Server::start(&world);
    for (holder, count) in [("party", 0), ("owner", 2)] {
        let token = facts["tokens"][holder].as_str().unwrap();
        let listed = server.as_holder(token, "GET /v1/handoffs", &[], &Value::Null);
        assert_eq!(listed.body["items"].as_array().unwrap().len(), count, "{holder}");
    }
}

#[test]
fn the_store_is_upgraded_only_once_the_released_towers_have_ended() {
    let (world, _) = unpacked();
    for (lock, cause) in [
        ("tower/run/0123456789ab.tower", "restart the editor"),
        ("tower/tasks/1a2b/lock", "task 1a2b"),
    ] {
        let lock = std::fs::File::open(world.write(lock, "")).unwrap();
        lock.lock().unwrap();
        world.run(&["session", "list"]).exits(11).notes(cause);
        let store = rusqlite::Connection::open(world.root.join("tower/store.db")).unwrap();
        assert_eq!(store.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(5));
        // A process that another test is just starting may share the lock for a moment.
        lock.unlock().unwrap();
    }
    world.run(&["session", "list"]).exits(0);
}
