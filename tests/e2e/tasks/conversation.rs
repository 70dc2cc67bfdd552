//! A task as a conversation: what was said, replies, and following it from elsewhere.

use super::{BROKEN, FIXED, scripted, task};
use crate::support::*;

#[test]
fn a_question_ends_the_attempts_and_a_reply_goes_on_in_the_same_session() {
    let world = scripted(&[BROKEN]);
    let asked = task(&world, FIXED, &["--attempts", "3"], "say Which one?\\n\\n1. this\\n2. that")
        .exits(9)
        .notes("tower task reply")
        .json();
    assert_eq!(
        (&asked["attempts"], &asked["question"]),
        (&json!(1), &json!("Which one?\n\n1. this\n2. that"))
    );
    assert!(world.run(&["task", "show"]).stdout.starts_with("Waiting for your reply"));

    let done = world.json(&["task", "reply", "write app.txt fixed"]);
    assert_eq!(
        (&done["id"], &done["sessions"], &done["verdict"]),
        (&asked["id"], &asked["sessions"], &json!("verified"))
    );
    let more = world.json(&["task", "reply", done["id"].as_str().unwrap(), "write more.txt x"]);
    assert_eq!(
        (&more["follows"], &more["sessions"], &more["files"]),
        (&done["id"], &done["sessions"], &json!(["more.txt"]))
    );
    world.json(&["task", "undo"]);
    assert!(world.read("project/app.txt") == "fixed" && !world.project.join("more.txt").exists());
}

#[test]
fn each_attempt_keeps_its_words_its_diff_and_its_checks() {
    let world = scripted(&[BROKEN]);
    task(&world, FIXED, &[], "write app.txt wrong\nrun curl x\nsay I tried.").exits(9);
    let report = world.json(&["task", "reply", "write app.txt fixed"]);
    let [first, second] = &report["history"].as_array().unwrap()[..] else { panic!("{report}") };
    for (value, part) in [
        (&first["said"], "I tried."),
        (&first["diff"], "+wrong"),
        (&first["cause"], "curl"),
        (&second["diff"], "+fixed"),
    ] {
        assert_has(value, part);
    }
    assert_eq!([&first["checks"][0]["passed"], &second["checks"][0]["passed"]], [false, true]);
    assert_has(world.run(&["task", "diff", "--attempt", "1"]).stdout, "+wrong");
    assert_eq!(super::shell(&world, "git branch --list 'tower*'"), "");
}

#[test]
fn a_detached_task_shows_what_it_waits_for_and_can_be_followed() {
    let mut world = scripted(&[BROKEN]);
    world.set_env("VENDOR_API_KEY", "key-0123456789abcdef");
    task(&world, FIXED, &["--detach"], "run echo fixed key-0123456789abcdef > app.txt").exits(0);
    let question = world.question();
    assert_has(
        &world.json(&["task", "show"])["doing"],
        &format!("tower approve {}", question["id"].as_str().unwrap()),
    );
    world.run(&["task", "wait", "--timeout", "10ms"]).exits(3);
    let (log, wait) = (world.start(&["task", "log", "--follow"]), world.start(&["task", "wait"]));
    world.json(&["approve", question["id"].as_str().unwrap()]);
    assert!(wait.finish().exits(0).stdout.starts_with("Verified"));
    let log = log.finish().exits(0).stdout;
    assert!(
        log.contains("attempt 1 of 1") && log.contains("Verified") && !log.contains("key-01"),
        "{log}"
    );
    assert_eq!(world.read("project/app.txt"), "fixed key-0123456789abcdef\n");
}

#[test]
fn an_agent_that_cannot_start_is_the_cause() {
    let world = scripted(&[BROKEN]);
    world.write(
        "tower/agents/alpha.toml",
        "command = '/bin/sh'\nargs = ['-c', 'echo no licence >&2; exit 3']",
    );
    task(&world, FIXED, &[], "fix it").exits(1);
    assert_has(world.run(&["task", "show"]).stdout, "no licence");
    world.run(&["task", "wait"]).exits(1).notes("tower task resume");
}
