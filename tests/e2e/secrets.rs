//! A key that the tower knows reaches none of its files, and no other agent.

use crate::support::*;

const KEYS: [&str; 4] =
    ["from-env-1111aaaa", "manifest-2222bbbb", "editor/3333+cccc", "own-mcp-4444dddd"];

#[track_caller]
fn assert_no_key_is_kept(world: &World) {
    for file in ignore::WalkBuilder::new(world.root.join("tower")).hidden(false).build().flatten() {
        let text =
            String::from_utf8_lossy(&std::fs::read(file.path()).unwrap_or_default()).into_owned();
        let is_manifest = file.path().parent().is_some_and(|parent| parent.ends_with("agents"));
        assert!(
            is_manifest || !KEYS.iter().any(|key| text.contains(&key[6..])),
            "{:?}",
            file.path()
        );
    }
}

#[test]
fn a_key_that_streams_in_pieces_is_neither_stored_nor_handed_over() {
    let mut world = World::new();
    world.set_env("VENDOR_API_KEY", KEYS[0]);
    let alpha = world.agent_with("alpha", &format!("env.OTHER_TOKEN = '{}'", KEYS[1]));
    let beta = world.agent("beta");
    let mut editor = world.editor();
    let server =
        json!({"name": "mine", "command": "/bin/true", "args": ["--api-key", KEYS[2]], "env": []});
    let opening =
        editor.request("session/new", json!({"cwd": world.project, "mcpServers": [server]}));
    let mut agent = alpha.opened();
    let session = editor.answer(&opening)["result"]["sessionId"].as_str().unwrap().to_owned();

    let id = editor.prompt(&session, &format!("use {}", KEYS[0]));
    let prompt = agent.prompt();
    assert_has(&prompt, KEYS[0]);
    for piece in KEYS[..3].join(" and ").as_bytes().chunks(5) {
        agent.say(str::from_utf8(piece).unwrap());
        agent.sync();
    }
    agent.tool(
        json!({"toolCallId": "c", "title": format!("curl -H {}", KEYS[1]), "rawOutput": KEYS[2]}),
    );
    agent.end(&prompt, "end_turn");
    assert_eq!(editor.turn(&id).text(), KEYS[..3].join(" and "));

    let id = editor.prompt(&session, "@beta go on");
    let handover = beta.opened().answers("fine").to_string();
    editor.turn(&id);
    assert!(
        handover.contains("[hidden] and man") || handover.contains("[hidden] and [hidden]"),
        "{handover}"
    );
    assert!(!KEYS.iter().any(|key| handover.contains(&key[6..])), "{handover}");
    editor.hang_up().exits(0);
    assert_no_key_is_kept(&world);
}

#[test]
fn scripts_handoffs_and_errors_keep_no_key_either() {
    let mut world = World::new();
    world.set_env("VENDOR_API_KEY", KEYS[0]);
    world.write(
        "home/.claude.json",
        json!({"mcpServers": {"x": {"command": "x", "env": {"X_TOKEN": KEYS[3]}}}}).to_string(),
    );
    world.scripted_agent("alpha", "like = 'claude'");
    let script = format!("say {} {}\nrun curl {}", KEYS[0], KEYS[3], KEYS[3]);
    assert_has(world.route(&["--target", "alpha", &script]).finish().exits(5).stdout, KEYS[3]);
    let fields = [
        "--from",
        "me",
        "--to",
        "alpha",
        "--subject",
        KEYS[0],
        "--action",
        "run echo $VENDOR_API_KEY",
    ];
    let made = world.json(&[&["handoff", "create", "--approve-all"], &fields[..]].concat());
    assert_eq!(
        world.json(&["handoff", "wait", made["id"].as_str().unwrap()])["outcome"],
        "[hidden]"
    );
    let with_key = [&["handoff", "create"], &fields[..7], &[KEYS[0]]].concat();
    world.run(&with_key).exits(2).notes("holds a key");
    assert_no_key_is_kept(&world);
}
