//! The built-in research agent.

use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::support::*;

const RETRY: &str = "\
//! Waiting between attempts.

/// Doubles the delay after each failed upload.
pub fn next_backoff(delay: u64) -> u64 {
    delay * 2
}
";

fn project() -> World {
    let world = World::new();
    world.write("project/src/retry.rs", RETRY);
    world.write(
        "project/src/main.rs",
        "use retry::next_backoff;\n\nfn main() {\n    next_backoff(1);\n}\n",
    );
    world.write(
        "project/tools/report.py",
        "def sendInvoice(to):\n    # TODO: taxes\n    print('ledger is full')\n",
    );
    world.write("project/web/config.toml", "mastodon = 1\n");
    world.write("project/docs/缓存.md", "# 说明\n\n过期的条目每小时清理一次。\n");
    world.write("project/CHANGELOG.md", "- The delay doubles after a failed upload.\n");
    world
}

fn editor(world: &World) -> Editor {
    let mut editor = Editor::start(world, &["--target", "research"]);
    editor.initialize(json!({}));
    editor
}

fn ask(world: &World, question: &str) -> Turn {
    let mut editor = editor(world);
    let session = editor.session();
    editor.ask(&session, question)
}

/// Each `path:line` that the answer cites.
fn cited(world: &World, question: &str) -> Vec<String> {
    let text = ask(world, question).text();
    let links = text.lines().filter_map(|line| line.strip_prefix('[')?.split_once("](file:///"));
    links.map(|(label, _)| label.into()).collect()
}

#[test]
fn plain_words_find_the_code_and_quote_it() {
    let question = "where are delays doubled when uploads fail?";
    let outcome = project().route(&["--target", "research", question]).finish().exits(0);
    let start = "Best matches:\n\n`src/retry.rs:3`\n```\n3  /// Doubles the delay";
    assert!(outcome.stdout.starts_with(start), "{outcome:?}");
}

#[test]
fn other_words_for_the_same_thing_find_it() {
    let world = project();
    world.write("project/src/a.rs", "\nfn evict_stale_conn() {}\n");
    assert_eq!(cited(&world, "where are old connections thrown away?"), ["src/a.rs:2"]);
}

#[test]
fn passages_are_cited_even_when_there_are_too_many_matches_to_keep() {
    let world = World::new();
    for name in ["a", "b", "c"] {
        let text = "// tusk\n".repeat(250_000) + "fn polish_tusk() {}\n";
        world.write(&format!("project/{name}.rs"), &text);
        world.write(&format!("project/{name}2.rs"), &text);
    }
    let places = ["a", "a2", "b", "b2", "c"].map(|name| format!("{name}.rs:250001"));
    assert_eq!(cited(&world, "where are tusks polished?"), places);
}

#[test]
fn each_kind_of_question_gets_its_answer() {
    let world = project();
    for (question, place) in [
        ("where is next_backoff defined?", "src/retry.rs:4"),
        ("who calls next_backoff?", "src/main.rs:4"),
        ("find TODO", "tools/report.py:2"),
        ("what prints \"ledger is full\"?", "tools/report.py:3"),
        ("find files named config.toml", "web/config.toml"),
        ("find *.py files", "tools/report.py"),
        ("which file sends invoices?", "tools/report.py:1"),
        ("next_backoff在哪里定义？", "src/retry.rs:4"),
        ("发送 invoice 的代码在哪里？", "tools/report.py:1"),
        ("过期条目是在哪里清理的？", "docs/缓存.md:3"),
    ] {
        assert_eq!(cited(&world, question), [place], "{question}");
    }
}

#[test]
fn an_editor_can_follow_the_tool_calls() {
    let world = project();
    let turn = ask(&world, "where is next_backoff defined?");
    let locations = json!([{"path": world.project.join("src/retry.rs"), "line": 4}]);
    let [search, read] = turn.of_kind("tool_call")[..] else { panic!("{turn:?}") };
    let [found] = turn.of_kind("tool_call_update")[..] else { panic!("{turn:?}") };
    assert_eq!([&search["kind"], &read["kind"], &found["status"]], ["search", "read", "completed"]);
    assert_eq!(found["toolCallId"], search["toolCallId"]);
    assert_eq!([&found["locations"], &read["locations"]], [&locations; 2]);
    assert!(turn.answer["result"]["_meta"]["inconclusive"].is_null());
}

#[test]
fn it_says_when_nothing_convinces() {
    let world = project();
    let huge: String = (0..200_000).map(|number| format!("w{number} ")).collect();
    for question in [
        "which airline has the longest delay in Peru?",
        "snorfle wibbet",
        "where is last_backoff defined?",
        "how does UploadQueue double the delay after a failed upload?",
        "find \"ledger is empty\"",
        "?",
        "taxes",
        &huge,
    ] {
        let turn = ask(&world, question);
        assert_eq!(turn.text(), "I found nothing convincing for that in this workspace.\n");
        assert_eq!(turn.stop(), "end_turn");
        assert_eq!(turn.answer["result"]["_meta"]["inconclusive"], true);
    }
}

#[test]
fn only_the_workspaces_own_plain_text_is_searched() {
    let world = World::new();
    let skipped = ".env .env.local prod.env .npmrc .netrc id_rsa tls/server.key credentials.json \
        secrets/db.yml .aws/config .git/config built/a.rs notes.txt Cargo.lock a.min.js";
    for path in skipped.split(' ').chain([".github/ci.yml", "src/secrets.rs"]) {
        world.write(&format!("project/{path}"), "needle\n");
    }
    world.write("project/.gitignore", "built/\n");
    world.write("project/.ignore", "notes.txt\n");
    world.write("project/binary", "needle\0");
    world.write("project/account.json", "needle -----BEGIN PRIVATE KEY-----");
    world.write("project/huge.txt", "needle\n".repeat(400_000));
    world.write("project/bundle.js", "needle;".repeat(2000));
    symlink(world.write("outside/a.rs", "needle\n"), world.project.join("link.rs")).unwrap();
    symlink(world.root.join("outside"), world.project.join("linked")).unwrap();
    let fifo = std::process::Command::new("mkfifo").arg(world.project.join("fifo")).status();
    assert!(fifo.unwrap().success());
    for question in ["find \"needle\"", "where are needles?"] {
        assert_eq!(cited(&world, question), ["src/secrets.rs:1", ".github/ci.yml:1"]);
    }
    assert!(cited(&world, "find files named .env").is_empty());
}

#[test]
fn a_parents_ignore_file_holds_only_inside_a_repository() {
    let world = project();
    world.write(".gitignore", "*.py\n");
    assert_eq!(cited(&world, "find TODO"), ["tools/report.py:2"]);
    world.write(".git/HEAD", "");
    assert!(cited(&world, "find TODO").is_empty());
}

#[test]
fn byte_order_marks_and_line_ends_change_nothing() {
    let world = project();
    let answers =
        || ["next_backoff", "waiting between attempts"].map(|own| ask(&world, own).text());
    let plain = answers();
    assert_has(
        &plain[1],
        &format!("[src/retry.rs:1](file://{}/src/retry.rs#L1:1)", world.project.display()),
    );
    let windows = format!("\u{feff}{}", RETRY.replace('\n', "\r\n"));
    for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        world.write("project/src/retry.rs", bytes);
        assert_eq!(answers(), plain);
    }
}

#[test]
fn a_files_text_cannot_leave_its_fence() {
    let world = World::new();
    let long = "x ".repeat(500);
    world.write("project/a`\n#.md", format!("```` needle\r# \x1b[2J\n{long}needle {long}\n"));
    let text = ask(&world, "find \"needle\"").text();
    let [_, "", path, "`````", first, second, "`````", ..] = text.lines().collect::<Vec<_>>()[..]
    else {
        panic!("{text}")
    };
    assert!(
        path.starts_with(r"[a\`\\n#.md:1](file:///") && path.ends_with("/a%60%0A%23.md#L1:1)"),
        "{path}"
    );
    assert_eq!(first, r"1  ```` needle\r# \u{1b}[2J");
    assert!(second.contains("needle") && second.len() < 200, "{second}");
}

#[test]
fn a_long_search_holds_up_no_other_session_and_can_be_cancelled() {
    let world = project();
    // 20 GB to read, in the space of one file.
    let file = world.write("large/0.txt", "some words\n".repeat(180_000));
    for number in 1..10_000 {
        std::fs::hard_link(&file, file.with_file_name(format!("{number}.txt"))).unwrap();
    }
    let mut editor = editor(&world);
    let small = editor.session();
    editor.project = world.root.join("large");
    let large = editor.session();
    let slow = editor.prompt(&large, "where are some words counted?");
    editor.update("tool_call");
    assert_has(editor.ask(&small, "find TODO").text(), "tools/report.py:2");
    editor.cancel(&large);
    let turn = editor.turn(&slow);
    assert_eq!((turn.stop(), &*turn.text()), ("cancelled", ""));
    assert_eq!(turn.of_kind("tool_call_update")[0]["status"], "failed");
    assert_has(editor.ask(&large, "find files named 7.txt").text(), "[7.txt]");
}

#[test]
fn any_session_can_be_resumed_until_it_is_closed() {
    let world = project();
    let mut agent = Running::of(world.command(&["agent", "research"]).stdin(Stdio::piped()));
    let mut peer =
        Peer::new(agent.child().stdout.take().unwrap(), agent.child().stdin.take().unwrap());
    peer.call("initialize", json!({"protocolVersion": 1}));
    assert_has(peer.call("session/new", json!({"cwd": "src", "mcpServers": []})), "absolute path");
    peer.call("session/resume", json!({"sessionId": "old", "cwd": world.project}));
    let prompt = json!({"sessionId": "old", "prompt": [{"type": "text", "text": "find TODO"}]});
    assert_eq!(
        peer.call("session/prompt", prompt.clone())["result"],
        json!({"stopReason": "end_turn"})
    );
    peer.call("session/close", json!({"sessionId": "old"}));
    assert_has(peer.call("session/prompt", prompt), "no such session");
}

#[test]
fn a_method_is_found_in_the_class_that_was_asked_for() {
    let world = World::new();
    let classes = ["First", "Second", "Third"]
        .map(|name| format!("class {name}:\n    def invoke(self): pass\n"));
    world.write("project/core.py", classes.concat() + "class Heir(Third): pass\n");
    let answer = ask(&world, "where is Third.invoke defined?").text();
    assert!(answer.contains("core.py:6") && !answer.contains("core.py:2"), "{answer}");
    assert_has(ask(&world, "where is Heir.invoke defined?").text(), "No definition in `Heir`");
}
