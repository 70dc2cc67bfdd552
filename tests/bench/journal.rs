//! What no peer does: choosing, failing over, and reading a full store.

use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::editor::Editor;
use crate::{Bench, TOWER, is_wanted, milliseconds, row};

fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

pub fn run(bench: &Bench) {
    println!("\n| The tower alone | ms |\n|---|---|");
    let tower = |args: &[&str]| [Some(bench.command(TOWER, args))];
    let editor = || tower(&["router", "start", "--target", "instant"]);
    row("`router list`", tower(&["router", "list"]), milliseconds);
    row(
        "`route --explain`, naming the agent",
        tower(&["router", "route", "--explain", "@instant"]),
        milliseconds,
    );
    row(
        "`route --explain`, a usual prompt",
        tower(&[
            "router",
            "route",
            "--explain",
            "why does the login page flicker after the upgrade?",
        ]),
        milliseconds,
    );
    std::fs::write(bench.home.path().join("huge"), "at main (src/app.js:10:5)\n".repeat(400_000))
        .unwrap();
    row(
        "`route --explain`, a prompt of 10 MB",
        tower(&["router", "route", "--explain", "--file", "huge"]),
        milliseconds,
    );
    row(
        "a turn that fails over to a running agent, after 100 turns",
        tower(&["router", "start"]),
        |relay| fail_over(bench, relay),
    );

    if !is_wanted("store of 10,000 sessions") {
        return;
    }
    let mut writer = Editor::connect(editor()[0].as_mut().unwrap());
    for _ in 0..10_000 {
        writer.time(1, 200);
        writer.call("session/close", json!({"sessionId": writer.session}));
        writer.new_session();
    }
    for _ in 0..1000 {
        writer.time(20, 100);
    }
    let long = writer.session.as_str().unwrap().to_owned();
    drop(writer);
    let call = |relay: &mut Command, method: &str, params| {
        let mut editor = Editor::connect(relay);
        time(|| drop(editor.call(method, params)))
    };
    row("store of 10,000 sessions: `session/list`", editor(), |relay| {
        call(relay, "session/list", json!({}))
    });
    row("store of 10,000 sessions: `session/list` of a folder that has none", editor(), |relay| {
        call(relay, "session/list", json!({"cwd": "/none"}))
    });
    row("store of 10,000 sessions: `session/load` of 1,000 turns", editor(), |relay| {
        call(relay, "session/load", json!({"sessionId": long, "cwd": "/", "mcpServers": []}))
    });
    row("store of 10,000 sessions: `session list`", tower(&["session", "list"]), milliseconds);
    row(
        "store of 10,000 sessions: `session list --json`, all of them",
        tower(&["session", "list", "--json"]),
        milliseconds,
    );
    row(
        "store of 10,000 sessions: `session export --json` of 1,000 turns",
        tower(&["session", "export", "--json", &long]),
        milliseconds,
    );
    row("store of 10,000 sessions: `status`", tower(&["status"]), milliseconds);
}

fn fail_over(bench: &Bench, relay: &mut Command) -> f64 {
    let agent = shell_words::split(&bench.agent).unwrap();
    let register = [
        "router",
        "register",
        "failing",
        "--priority",
        "9",
        "--env",
        "BENCH_FAILS=1",
        "--",
        &agent[0],
        &agent[1],
    ];
    milliseconds(&mut bench.command(TOWER, &register));
    let mut editor = Editor::connect(relay);
    for text in ["@instant hello"].into_iter().chain(["@failing flood 10 100"; 100]) {
        editor.prompt(text);
        editor.answer();
    }
    let spent = time(|| {
        editor.prompt("fail");
        editor.answer();
    });
    milliseconds(&mut bench.command(TOWER, &["router", "unregister", "failing"]));
    spent
}
