//! A pane's answer is the agent's own words, for this prompt.

use super::herdr::Herdr;
use super::settled;
use crate::real::{for_each_agent, once};
use crate::support::*;

for_each_agent!(
    awkward_answers_come_back_exactly,
    no_prompt_gets_another_turns_answer,
    an_older_release_works_in_a_narrow_pane_of_the_users
);
once!(
    a_slash_command_gives_what_it_has_drawn,
    without_its_record_the_screen_is_read,
    an_unknown_screen_is_told_with_the_release,
    an_unknown_screen_that_never_rests_is_told_too
);

const PIECES: [&str; 16] = [
    "```sh\n$ cargo test\n```",
    "> quoted\n> > twice",
    "| a | b |\n|---|---|\n| 中文 | `x` |",
    "→ Read src/main.rs",
    "Ran 12 tests",
    "● Bash(ls)\n  ⎿  done",
    "❯ 1. Yes\n  2. No",
    "────────────────────────────────────────",
    "  ┃  △ Permission required",
    "› Ask Codex to do anything",
    "■ API Error: 429 rate limit",
    "两个测试失败了：甲和乙。🙂",
    "\tindented with a tab, **bold** and _slanted_ and <b>html</b>",
    "- one\n    - two\n1. three",
    "a line that is long enough to be wrapped by any terminal, since it goes on and on and on and on and on",
    "[link](https://example.com) \\* ends in blanks  ",
];

fn awkward_answers_come_back_exactly(world: &World, kind: &str) {
    let (_herdr, mut editor) = (settled(world), world.editor());
    let (session, mut random) = (editor.session(), fastrand::Rng::with_seed(19));
    let count = if std::env::var_os("ALL_ANSWERS").is_some() { 200 } else { 8 };
    for number in 0..count {
        let middle = match number {
            _ if number == count - 1 => {
                Vec::from_iter((0..5000).map(|row| format!("row {}", row / 3))).join("\n")
            }
            _ => Vec::from_iter((0..random.usize(1..9)).filter_map(|_| random.choice(PIECES)))
                .join("\n\n"),
        };
        let answer = format!("Summary {number}:\n\n{middle}\n\nThe end.");
        let file = world.write("answer", &answer);
        let turn = editor.ask(&session, &format!("@{kind}-tui [[recite {}]]", file.display()));
        assert_eq!((turn.stop(), turn.text()), ("end_turn", answer));
        assert_eq!(turn.answer["result"]["usage"]["outputTokens"], 10);
    }
}

fn no_prompt_gets_another_turns_answer(world: &World, kind: &str) {
    let (herdr, mut editor) = (settled(world), world.editor());
    let session = editor.session();
    assert_eq!(editor.ask(&session, &format!("/agent {kind}-tui [[say first]]")).text(), "first");
    let pane = herdr.owned(world).remove(0);
    assert_eq!(editor.ask(&session, "x").text(), "ok");

    let id = editor.prompt(&session, "[[slow 3]]");
    editor.until(|message| message["params"]["update"]["_meta"]["delivered"] == true);
    herdr.enter(&pane, "[[say the user's own]]");
    let turn = editor.turn(&id);
    // Codex gives the user's prompt to the model at once, in place of the first.
    match kind {
        "codex" => assert_has(turn.error(), "another prompt was entered"),
        _ => assert!(turn.text().trim_end().ends_with("tick 11"), "{turn:?}"),
    }
    assert!(!turn.text().contains("user's own"));
    eventually(|| herdr.screen(&pane).matches("the user's own").count() >= 2);
    world.run(&["pane", "wait", &pane]).exits(0);

    let largest = std::env::var_os("ALL_ANSWERS").map(|_| 1_000_000);
    for size in [60_000].into_iter().chain(largest) {
        let prompt =
            format!("{}[[say after {size}]]", "a line of some words.....\n".repeat(size / 26));
        let id = editor.prompt(&session, &prompt);
        editor.until(|message| message["params"]["update"]["_meta"]["delivered"] == true);
        herdr.type_in(&pane, "draft");
        assert_eq!(editor.turn(&id).text(), format!("after {size}"));
        eventually(|| herdr.screen(&pane).contains("draft"));
        herdr.type_in(&pane, &"\x7f".repeat(5));
        eventually(|| !herdr.screen(&pane).contains("draft"));
    }
}

fn an_older_release_works_in_a_narrow_pane_of_the_users(world: &World, kind: &str) {
    let herdr = settled(world);
    let pane = herdr.shell(world);
    let asks = match kind {
        "claude" => "--permission-mode default",
        "codex" => "--sandbox read-only",
        _ => "",
    };
    world.write("project/opencode.json", r#"{"permission": {"edit": "ask"}}"#);
    herdr.type_in(
        &pane,
        &format!("stty cols 64; {}/{kind} {asks}\r", std::env::var("OLDER_AGENTS").unwrap()),
    );
    eventually(|| world.run(&["router", "register", "mine", "--pane", &pane]).code == 0);
    let ask = |prompt: &str| world.run(&["pane", "send", "--json", "--wait", &pane, prompt]);
    let mut reply = Value::Null;
    eventually(|| {
        reply = ask("[[say > **Hello**]]").json();
        reply["outcome"] != "refused"
    });
    assert_eq!((&reply["text"], &reply["from_screen"]), (&json!("> **Hello**"), &json!(false)));

    let file = world.project.join("a");
    let write = format!("[[write {} x]]", file.display());
    let report = world.json(&["ask", "--trust", "--approve-all", "--target", "mine", &write]);
    assert!(
        report["text"].as_str().unwrap().starts_with("tool result") && file.exists(),
        "{report}"
    );
    assert_has(&ask("[[fail 400]]").exits(1).json()["error"]["message"], "failed: ");
}

fn without_its_record_the_screen_is_read(world: &World) {
    let _herdr = settled(world);
    let brand = include_str!("../../../registry/claude.toml");
    let tui = &brand[brand.find("[tui]").unwrap()..];
    let manifest =
        format!("channel = 'pane'\nlike = 'claude'\n{}", tui.replace("/projects/", "/moved/"));
    world.write("tower/agents/moved.toml", manifest);
    let file = world.write("answer", "Summary:\n\nRan 12 tests\n\nTwo failed: alpha and beta.");
    let report =
        world.json(&["ask", "--target", "moved", &format!("[[recite {}]]", file.display())]);
    assert!(report["text"].as_str().unwrap().starts_with(&world.read("answer")), "{report}");
    assert_eq!(report["from_screen"], true);
}

fn a_slash_command_gives_what_it_has_drawn(world: &World) {
    let _herdr = settled(world);
    let pane = world.run(&["pane", "start", "claude"]).exits(0).stdout;
    let ask =
        |prompt: &str| world.run(&["pane", "send", "--wait", pane.trim(), prompt]).exits(0).stdout;
    ask("remember walrus-8");
    assert_has(ask("/nosuchcommand"), "Unknown command");
    ask("/clear");
    assert_eq!(ask("[[recall walrus-8]]"), "recall: no\n");
}

fn an_unknown_screen_is_told_with_the_release(world: &mut World) {
    let _herdr = Herdr::start(world);
    let body = "[ \"$1\" = --version ] && exec echo codex-cli 9.1.0; seq 20; cat";
    let fake = world.script("fakes/codex", body);
    world.set_env("PATH", format!("{}:/usr/bin:/bin", fake.parent().unwrap().display()));
    let outcome = world.route(&["--target", "codex-tui", "hi"]).finish().exits(10);
    outcome.notes("says codex-cli 9.1.0) that the tower does not know");
}

fn an_unknown_screen_that_never_rests_is_told_too(world: &mut World) {
    let _herdr = Herdr::start(world);
    let body = "printf 'ask> '; read -r line; printf '\\033[2J\\033[Hask> [busy]'; sleep 3; n=0
        while sleep 0.2; do n=$((n + 1)); printf '\\033[2J\\033[HPick a plan %s' $n; done";
    let fake = world.script("fakes/pi", body);
    world.write(
        "tower/agents/pi-tui.toml",
        format!(
            r"channel = 'pane'
            like = 'pi'
            tui.command = {fake:?}
            [tui.screen]
            composer = '^ask> ?(?<text>\w*)(?<status>.*)\z'
            working = 'busy'
            echo = '^ask> '
            answer = '^- '"
        ),
    );
    let outcome = world.route(&["--target", "pi-tui", "hi"]).finish();
    outcome.exits(10).notes("shows a screen of pi that the tower does not know");
}
