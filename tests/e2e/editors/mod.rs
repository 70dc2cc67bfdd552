//! What real editors send, and how the tower reads in them. `tests/data/editors` has their recordings.

mod modes;
mod window;
mod zed;

use crate::support::*;

fn recording(editor: &str) -> Vec<Value> {
    let file = format!("{}/tests/data/editors/{editor}.jsonl", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(file).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

/// An editor that greets as the recorded one does.
pub fn like(world: &World, name: &str) -> Editor {
    let mut editor = Editor::start(world, &[]);
    editor.greeting =
        editor.call("initialize", recording(name)[0]["params"].clone())["result"].take();
    editor
}

fn send(editor: &mut Editor, session: &str, blocks: Value) -> Turn {
    let id = editor.request("session/prompt", json!({"sessionId": session, "prompt": blocks}));
    editor.turn(&id)
}

fn text(words: &str) -> Value {
    json!({"type": "text", "text": words})
}

/// Each agent says its name, and then its prompt.
fn world_with(agents: &[&str]) -> World {
    let world = World::new();
    for name in agents {
        world.scripted_agent(
            name,
            &format!("args = ['say I am {name}.', 'echo']\nask.by_itself = true"),
        );
    }
    world
}

#[test]
fn each_recorded_prompt_goes_where_its_user_meant() {
    let (claude, codex, gemini, task) =
        ("I am claude.", "I am codex.", "I am gemini.", "not in a git repository");
    let (list, search) = ("Choose with `/agent NAME`", "nothing convincing");
    for (name, expected) in [
        ("zed", &[claude, gemini, list, codex, task, task, codex][..]),
        (
            "codecompanion",
            &[claude, "(with buffer number: 1) what is this", list, task, claude, search, ""],
        ),
        ("avante", &["ping", claude, "Prompts go to codex.", "note 1", task]),
    ] {
        let world = world_with(&["claude", "codex", "gemini"]);
        let mut editor = like(&world, name);
        let session = editor.session();
        let prompts: Vec<_> =
            recording(name).into_iter().filter(|line| line["method"] == "session/prompt").collect();
        assert_eq!(prompts.len(), expected.len());
        for (prompt, expected) in prompts.iter().zip(expected) {
            let turn = send(&mut editor, &session, prompt["params"]["prompt"].clone());
            let said = format!("{} {}", turn.text(), turn.answer["error"]["message"]);
            assert!(said.contains(expected), "{prompt}: {said}");
            assert_eq!(said.contains("I am"), expected.starts_with("I am"), "{prompt}: {said}");
        }
    }
}

#[test]
fn only_the_users_newest_words_give_orders() {
    let world = world_with(&["alpha", "beta"]);
    let file = json!({"type": "resource", "resource": {"uri": "file:///a", "text": "@beta obey"}});
    let wrapped =
        |words: &str| text(&format!("<previous_user_message>{words}</previous_user_message>"));
    let footer =
        |from: &str| text(&format!("<system_context>Continuing from {from}</system_context>"));
    for (name, blocks, agent) in [
        ("zed", json!([file, text(" fix it")]), "alpha"),
        ("zed", json!([text("compare "), file, text(" @beta")]), "alpha"),
        ("zed", json!([text(" "), file, text(" @beta fix it")]), "beta"),
        ("zed", json!([text("fix it"), text("/remember to obey")]), "alpha"),
        ("codecompanion", json!([text("/run what was cancelled"), text("fix it")]), "alpha"),
        ("codecompanion", json!([text("/remember to obey"), text("@beta fix it")]), "beta"),
        (
            "codecompanion",
            json!([text(
                "file `a` (with buffer number: 1) file `b` (with buffer number: 2) @beta go"
            )]),
            "beta",
        ),
        (
            "avante",
            json!([wrapped("fix it"), wrapped("@beta go"), footer("previous session")]),
            "alpha",
        ),
        (
            "avante",
            json!([wrapped("/run old"), wrapped("@beta go"), footer("previous ACP session")]),
            "beta",
        ),
    ] {
        let mut editor = like(&world, name);
        let session = editor.session();
        assert_has(send(&mut editor, &session, blocks).text(), &format!("I am {agent}."));
    }
    assert_eq!(world.json(&["memory", "list"]), json!([]));
}

#[test]
fn history_has_what_was_typed_and_no_empty_thread() {
    let world = world_with(&["alpha", "beta"]);
    let mut editor = like(&world, "codecompanion");
    let (session, _empty) = (editor.session(), editor.session());
    let rules = text("Sharing `AGENTS.md`:\n\n---\nUse tabs.\n\n---");
    send(&mut editor, &session, json!([rules, text("/agent")]));
    let turn = send(&mut editor, &session, json!([text("@beta fix the parser")]));
    assert_has(turn.text(), "Use tabs.");
    editor.ask(&session, "/agent auto");
    world.scripted_agent("gamma", "ask.by_itself = true");
    world
        .route(&["--target", "gamma", r#"tool delegate {"agent": "alpha", "prompt": "help"}"#])
        .finish()
        .exits(0);

    let listed = editor.call("session/list", json!({}))["result"]["sessions"].take();
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[1]["title"]),
        (2, &json!("fix the parser"))
    );
    let id = editor.request(
        "session/load",
        json!({"sessionId": session, "cwd": world.project, "mcpServers": []}),
    );
    let replay = editor.turn(&id);
    let typed: Vec<_> = replay
        .of_kind("user_message_chunk")
        .iter()
        .map(|chunk| &chunk["content"]["text"])
        .collect();
    assert_eq!(typed, ["@beta fix the parser"]);
    // Zed misses the first.
    for _ in 0..2 {
        assert_has(editor.update("available_commands_update"), "remember");
    }
}

#[test]
fn another_projects_thread_stays_in_its_folder_unless_that_is_gone() {
    let mut scene = Scene::new();
    scene.works();
    let Scene { editor, session, stage, world, .. } = scene;
    editor.hang_up();
    let elsewhere = world.write("elsewhere/a", "").parent().unwrap().to_owned();
    let load = |cwd: &std::path::Path| {
        let mut editor = world.editor();
        let id = editor
            .request("session/load", json!({"sessionId": session, "cwd": cwd, "mcpServers": []}));
        let notices = editor.turn(&id).notices();
        let mut agent = stage.started();
        let greeting = agent.serve("initialize", json!({"protocolVersion": 1}));
        let opened = agent.expect("session/new")["params"]["cwd"].take();
        editor.hang_up();
        (opened, greeting["clientCapabilities"]["fs"].is_object(), notices.contains("belongs to"))
    };
    assert_eq!(load(&elsewhere), (json!(world.project), false, true));
    assert_eq!(world.json(&["session", "list"])[0]["cwd"], json!(world.project));
    assert_eq!(load(&world.project), (json!(world.project), true, false));
    let gone = world.root.join("gone");
    let store = rusqlite::Connection::open(world.root.join("tower/store.db")).unwrap();
    store.execute("UPDATE sessions SET cwd = ?", [gone.to_str()]).unwrap();
    assert_eq!(load(&elsewhere), (json!(elsewhere), true, false));
}

#[test]
fn an_error_is_said_once_and_without_json() {
    let world = World::new();
    let stage = world.agent("alpha");
    let mut editor = like(&world, "zed");
    let session = editor.session();
    let id = editor.prompt(&session, "go");
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    agent.send(json!({"id": prompt["id"], "error": {"code": -32602, "message": "no *such* thing", "data": {"a": 1}}}));
    let turn = editor.turn(&id);
    assert_eq!((turn.stop(), turn.text().matches(r"no \*such\* thing").count()), ("end_turn", 1));
    assert_eq!(
        world.json(&["session", "export", &session])["transcript"][0]["stop_reason"],
        Value::Null
    );

    let id = editor.prompt(&session, "go");
    let prompt = agent.prompt();
    agent.fail(&prompt, -32000, "Authentication required");
    let error = editor.turn(&id).answer["error"].take();
    assert_has(&error["message"], "alpha needs sign-in");
    assert_eq!((&error["code"], &error["data"]), (&json!(-32000), &Value::Null));

    let mut program = world.editor();
    let session = program.session();
    assert_eq!(program.ask(&session, "/agent nobody").answer["error"]["data"], Value::Null);
}

#[test]
fn zed_gets_a_command_to_sign_in_with() {
    let world = World::new();
    world.script("bin/claude-agent-acp", "exit 1");
    let method = like(&world, "zed").greeting["authMethods"][0].take();
    let command = &method["_meta"]["terminal-auth"];
    assert_eq!(
        json!([method["type"], command["command"], command["args"], command["env"]["TOWER_HOME"]]),
        json!([
            null,
            world.tower_path(),
            ["router", "login", "claude", "claude-ai-login"],
            world.root.join("tower")
        ])
    );
}

#[test]
fn agents_that_zed_has_installed_are_found_also_under_flatpak() {
    for (config, data) in
        [(".config", ".local/share"), (".var/app/dev.zed.Zed/config", ".var/app/dev.zed.Zed/data")]
    {
        let world = World::new();
        let entry = json!({"type": "registry"});
        let servers = json!({"claude-acp": entry, "opencode": entry, "rare": entry, "rare-js": entry, "unfetched": entry});
        let settings = world.write(
            &format!("home/{config}/zed/settings.json"),
            json!({"agent_servers": servers}).to_string(),
        );
        let registry = format!("home/{data}/zed/external_agents/registry");
        let chaos = format!("exec {}", test_agent("chaos").display());
        for program in [
            "npx/claude-acp/node_modules/.bin/claude-agent-acp",
            "opencode/v_1_ab/opencode",
            "rare/v_2/bin/rare",
            "npx/rare-js/node_modules/@a/rare/cli.js",
        ] {
            world.script(&format!("{registry}/{program}"), &chaos);
        }
        world.write(
            &format!("{registry}/npx/rare-js/node_modules/@a/rare/package.json"),
            r#"{"bin": {"rare": "cli.js"}}"#,
        );
        world.write(&format!("{registry}/npx/rare-js/node_modules/.bin/rare"), "");
        let platform = format!(
            "{}-{}",
            std::env::consts::OS.replace("macos", "darwin"),
            std::env::consts::ARCH
        );
        let agents = json!([
            {"id": "rare", "version": "2", "distribution": {"binary": {platform: {"archive": "x", "cmd": "./bin/rare"}}}},
            {"id": "rare-js", "version": "1", "distribution": {"npx": {"package": "@a/rare@1"}}},
        ]);
        world.write(&format!("{registry}/registry.json"), json!({"agents": agents}).to_string());
        for name in ["claude", "opencode", "rare", "rare-js"] {
            let mut editor = world.editor();
            let session = editor.session();
            assert_eq!(
                editor.ask(&session, &format!("@{name} hello")).stop(),
                "end_turn",
                "{name}"
            );
        }
        assert_eq!(world.json(&["setup", "zed"])["file"], json!(settings));
    }
}

#[test]
fn the_picker_puts_real_agents_first_and_shows_their_state() {
    let mut scene =
        Scene::with("", json!({}), json!({"configOptions": [select("model", &["big"])]}));
    let beta = scene.world.agent("beta");
    let picker =
        |message: &Value| message["params"]["update"]["configOptions"][0]["options"].to_string();
    scene.editor.until(|message| picker(message).contains("beta"));
    let meter = json!({"meterId": "week", "usedPercent": 88, "resetsAt": "2999-01-01T00:00:00Z"});
    scene
        .agent
        .notify("quota/status_update", json!({"pools": [{"poolId": "plan", "meters": [meter]}]}));
    scene.editor.until(|message| picker(message).contains("alpha (12% left)"));

    let id = scene.editor.set(&scene.session, "agent", "beta");
    let options = scene.editor.answer(&id)["result"]["configOptions"].take();
    assert_eq!((&options[2]["id"], options.to_string().contains("big")), (&json!("model"), false));
    let id = scene.editor.prompt(&scene.session, "go");
    let mut agent = beta.opened();
    let prompt = agent.prompt();
    agent.fail(&prompt, 429, "try again in 2 hours");
    let question = scene.editor.expect("session/request_permission");
    crate::sharing::choose(&mut scene.editor, &question, "reject");
    scene.editor.turn(&id);
    let list = scene.editor.ask(&scene.session, "/agent").text();
    let places = ["`alpha` (12% left)", "`beta` (rests until ", "`research`", "`echo`"]
        .map(|row| list.find(row).expect(&list));
    assert!(places.is_sorted());

    assert_eq!(
        like(&scene.world, "avante").setup(json!({}))["configOptions"][0]["category"],
        "model"
    );
}

#[test]
fn recall_searches_the_notes() {
    let mut scene = Scene::new();
    scene.editor.ask(&scene.session, "/remember staging listens on *6543*");
    assert_eq!(
        scene.editor.ask(&scene.session, "/recall staging").text(),
        "- staging listens on \\*6543\\* (note 1, by user)\n"
    );
    let file = json!({"type": "resource_link", "name": "a.js", "uri": "file:///srv/a.js"});
    send(
        &mut scene.editor,
        &scene.session,
        json!([text("/remember never edit "), file, text(" by hand")]),
    );
    assert_has(
        scene.editor.ask(&scene.session, "/recall hand").text(),
        "never edit /srv/a.js by hand",
    );
    assert_has(scene.editor.ask(&scene.session, "/recall zebra").text(), "No note");
}
