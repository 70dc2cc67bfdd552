//! The real Zed in front of the real agents, inside the rig.

use super::window::{ALLOW, HISTORY, Zed};
use crate::real::once;
use crate::support::*;

once!(a_day_in_zed);

fn allow(zed: &mut Zed<'_>, shot: &str) {
    let question = zed.gets(|message| message["method"] == "session/request_permission");
    zed.shoot(shot);
    zed.press_until(&[ALLOW], |message| {
        message["id"] == question["id"] && message["method"].is_null()
    });
}

fn a_day_in_zed(world: &mut World) {
    world.write("project/calc.js", "function add(a, b) {\n  return a - b;\n}\n");
    world.write("project/.tower.toml", "checks = ['grep -q + calc.js']\n");
    for args in ["init", "add .", "-c user.name=t -c user.email=t@t commit -m first"] {
        crate::tasks::git(world, &args.split(' ').collect::<Vec<_>>());
    }
    let (notes, calc) = (world.project.join("notes.txt"), world.project.join("calc.js"));
    let cues = [
        ["Why is add wrong?", "[[say It subtracts: line 2 of calc.js returns a - b.]]"],
        [
            "What would a test for that be?",
            "[[claude: fail quota]] [[codex: say Check that add(2, 3) is 5. Today it gives -1.]]",
        ],
    ];
    let mut zed = Zed::start(world, json!({"default_config_options": {"mode": "ask"}}), &cues);
    let session = zed.new_thread();

    let id = zed.prompt(cues[0][0]);
    assert_has(zed.turn(&id).text(), "It subtracts");
    let id = zed.prompt(cues[1][0]);
    let text = zed.turn(&id).text();
    assert!(text.contains("**Tower:** claude") && text.ends_with("it gives -1."), "{text}");
    zed.shoot("failover");

    let id = zed.prompt(&format!("[[write {} hello]]", notes.display()));
    allow(&mut zed, "permission");
    zed.turn(&id);
    assert!(notes.exists());

    let id = zed.prompt("/run fix add [[shell sed -i s/-/+/ calc.js; echo __x__ *a*]]");
    allow(&mut zed, "task-begins");
    allow(&mut zed, "task-command");
    assert_has(zed.turn(&id).text(), "Verified");
    zed.shoot("task");
    let id = zed.prompt("/task undo");
    zed.turn(&id);
    assert_has(std::fs::read_to_string(calc).unwrap(), "a - b");
    for prompt in ["@research where is add defined?", "/agent nobody", "/agent"] {
        let id = zed.prompt(prompt);
        assert_eq!(zed.turn(&id).stop(), "end_turn");
    }
    zed.shoot("commands");

    zed.new_thread();
    zed.press(HISTORY);
    zed.shoot("history");
    let load = zed.press_until(&[HISTORY, "Return"], |message| message["method"] == "session/load");
    assert_eq!(load["params"]["sessionId"], session);
    assert_has(zed.turn(&load["id"]).text(), "It subtracts");
    let id = zed.prompt("/recall off");
    assert_has(zed.turn(&id).text(), "do not go");
    zed.shoot("reopened");
    zed.quit();
    eventually(|| {
        crate::real::other_processes()
            .iter()
            .all(|line| !line.contains("tower") && !line.contains("acp"))
    });
}
