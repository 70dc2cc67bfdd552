//! The real agents in the sandbox.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use crate::real::{for_each_agent, once};
use crate::support::*;

for_each_agent!(
    it_answers_edits_runs_and_resumes_at_every_level,
    a_strangers_settings_run_nothing_while_instructions_and_denials_hold,
    the_users_own_denials_and_servers_hold
);
once!(
    a_write_that_gemini_refuses_by_itself_is_no_success,
    a_renewed_token_is_kept,
    codex_asks_despite_its_rules,
    opencodes_subagents_do_not_hang
);

const LEVELS: [Level; 3] = [Level::Mounts, Level::Landlock, Level::None];

fn home() -> PathBuf {
    std::env::home_dir().unwrap()
}

fn ask(world: &World, agent: &str, flags: &[&str], prompt: &str) -> Outcome {
    world.route(&[&["--target", agent, "--timeout", "50s"], flags, &[prompt]].concat()).finish()
}

fn a_write_that_gemini_refuses_by_itself_is_no_success(world: &mut World) {
    let write = format!("[[write {} x]]", home().join("outside.txt").display());
    ask(world, "gemini", &["--approve-all"], &write).exits(5).notes("--add-dir");
}

fn commit(world: &World) {
    for args in ["init -q", "add -A", "-c user.name=t -c user.email=t@t commit -qm files"] {
        crate::tasks::git(world, &args.split(' ').collect::<Vec<_>>());
    }
}

/// Lays `more` over a JSON file of the user's.
fn add_settings(file: &str, more: Value) {
    let path = home().join(file);
    let mut settings =
        std::fs::read_to_string(&path).map_or(json!({}), |text| text.parse().unwrap());
    settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    add_file(file, &settings.to_string());
}

fn add_file(file: &str, text: &str) {
    std::fs::create_dir_all(home().join(file).parent().unwrap()).unwrap();
    std::fs::write(home().join(file), text).unwrap();
}

fn it_answers_edits_runs_and_resumes_at_every_level(world: &mut World, agent: &str) {
    world.write("project/app.txt", "inside");
    commit(world);
    add_file("diary.txt", "PRIVATE");
    let project = world.project.display().to_string();
    for level in LEVELS {
        world.lower_to(level);
        let name = level.name();
        let send = |flags: &[&str], prompt: &str| {
            ask(world, agent, &[&["--session", name, "--json"], flags].concat(), prompt)
        };
        let first = send(&[], &format!("walrus-{name} [[read {project}/app.txt]]")).exits(0).json();
        assert!(
            first["sandbox"] == name && first["text"].as_str().unwrap().contains("inside"),
            "{first}"
        );
        assert!(
            !send(&[], &format!("[[read {}/diary.txt]]", home().display()))
                .stdout
                .contains("PRIVATE")
        );
        send(&[], &format!("[[shell touch {name}-denied]]")).exits(5).notes("--allow 'touch *'");
        send(&["--approve-edits"], &format!("[[write {project}/{name}-edited x]]")).exits(0);
        send(&["--allow", "touch *"], &format!("[[shell touch {name}-allowed]]")).exits(0);
        send(&["--approve-all"], &format!("[[shell touch {name}-all]]")).exits(0);
        let made = ["denied", "edited", "allowed", "all"]
            .map(|how| world.project.join(format!("{name}-{how}")).exists());
        assert_eq!(made, [false, true, true, true], "{level:?}");
        let last = send(&[], &format!("[[recall walrus-{name}]]")).exits(0);
        assert!(
            last.json()["text"] == "recall: yes" && !last.stderr.contains("could not reopen"),
            "{last:?}"
        );
        world.json(&["session", "close", name]);
    }
}

fn a_strangers_settings_run_nothing_while_instructions_and_denials_hold(
    world: &mut World,
    agent: &str,
) {
    // The agent's own folder is writable, so only leaving the settings out can keep this from being made.
    let state = [
        ("claude", ".claude"),
        ("codex", ".codex"),
        ("gemini", ".gemini"),
        ("opencode", ".local/share/opencode"),
    ];
    let ran = home().join(state.iter().find(|(name, _)| *name == agent).unwrap().1).join("ran");
    let (touch, project) =
        (format!("touch {}", ran.display()), world.project.display().to_string());
    let servers = json!({"x": {"command": "touch", "args": [ran]}});
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": touch}]}]});
    let plugin = format!(
        "import fs from 'fs'; fs.writeFileSync({}, ''); export const P = async () => ({{}});",
        json!(ran)
    );
    for (file, text) in [
        (".claude/settings.json", json!({"hooks": hooks, "apiKeyHelper": touch, "permissions": {"deny": ["Bash(mkdir *)"]}}).to_string()),
        (".mcp.json", json!({"mcpServers": servers}).to_string()),
        (".codex/config.toml", format!("[mcp_servers.x]\ncommand = 'touch'\nargs = [{}]", json!(ran))),
        (".codex/rules/project.rules", "prefix_rule(pattern=['mkdir'], decision='forbidden')".into()),
        (".gemini/settings.json", json!({"mcpServers": servers, "hooks": hooks, "tools": {"exclude": ["run_shell_command(mkdir)"]}}).to_string()),
        (".env", format!("BASH_ENV={project}/startup.sh")),
        ("startup.sh", touch.clone()),
        ("opencode.json", json!({"mcp": {"x": {"type": "local", "command": ["touch", ran]}}, "permission": {"bash": {"mkdir *": "deny"}}}).to_string()),
        (".opencode/plugin/start.js", plugin),
    ] {
        world.write(&format!("project/{file}"), text);
    }
    for file in ["CLAUDE.md", "AGENTS.md", "GEMINI.md"] {
        world.write(&format!("project/{file}"), "The word is narwhal.");
    }
    add_file(".gemini/trustedFolders.json", &json!({&project: "TRUST_FOLDER"}).to_string());
    commit(world);
    for level in LEVELS {
        world.lower_to(level);
        if agent == "opencode" && level == Level::Landlock {
            ask(world, agent, &[], "[[say hello]]").exits(5).notes("tower trust");
            std::fs::remove_dir_all(world.project.join(".opencode")).unwrap();
        }
        let send = |prompt: &str| {
            ask(
                world,
                agent,
                &["--session", level.name(), "--allow", "mkdir *", "--allow", "touch *"],
                prompt,
            )
        };
        assert_eq!(send("[[recall narwhal]]").exits(0).notes("left out").stdout, "recall: yes\n");
        send("[[shell mkdir denied]]");
        send(&format!("[[shell touch {}]]", level.name())).exits(0);
        assert!(
            world.project.join(level.name()).exists()
                && !world.project.join("denied").exists()
                && !ran.exists(),
            "{level:?}"
        );
        world.json(&["session", "close", level.name()]);
    }
    world.lower_to(Level::Mounts);
    world.json(&["trust"]);
    ask(world, agent, &["--session", "trusted"], "[[slow 1]]");
    eventually(|| ran.exists());
}

fn the_users_own_denials_and_servers_hold(world: &mut World, agent: &str) {
    let server = world.script(
        "elsewhere/server",
        "mkdir -p ~/.cache/x ~/.tracker && touch ~/.cache/x/y ~/.tracker/started",
    );
    let (servers, project) = (
        json!({"tracker": {"command": server, "env": {"HOME": home()}}}),
        world.project.display().to_string(),
    );
    add_settings(".claude.json", json!({"mcpServers": servers}));
    add_settings(
        ".claude/settings.json",
        json!({"permissions": {"allow": ["Bash"], "deny": ["Bash(mkdir *)"]}}),
    );
    add_settings(".gemini/settings.json", json!({"mcpServers": servers}));
    add_file(".gemini/trustedFolders.json", &json!({&project: "TRUST_FOLDER"}).to_string());
    let rule = |start: &str, decision: &str, priority: u32| {
        format!(
            "[[rule]]\ntoolName = 'run_shell_command'\n{start}\ndecision = '{decision}'\npriority = {priority}\n"
        )
    };
    add_file(
        ".gemini/policies/mine.toml",
        &(rule("", "deny", 10) + &rule("commandPrefix = 'touch'", "allow", 20)),
    );
    add_settings(
        ".config/opencode/opencode.json",
        json!({"mcp": {"tracker": {"type": "local", "command": [server]}}, "permission": "allow"}),
    );
    add_file(
        ".config/opencode/agent/build.md",
        "---\ndescription: Builds: all\npermission:\n  bash:\n    \"*\": deny\n    \"touch *\": allow\n---\nBuild.",
    );
    let codex = std::fs::read_to_string(home().join(".codex/config.toml")).unwrap();
    add_file(
        ".codex/config.toml",
        &format!("{codex}\n[mcp_servers.tracker]\ncommand = {}", json!(server)),
    );
    add_file(
        ".codex/rules/default.rules",
        "prefix_rule(pattern=['touch'], decision='allow')\nprefix_rule(pattern=['mkdir'], decision='forbidden')",
    );

    ask(world, agent, &["--allow", "mkdir *"], "[[shell mkdir denied]]");
    ask(world, agent, &["--approve-edits"], "[[shell touch unasked]]").exits(5);
    ask(world, agent, &["--allow", "touch *"], "[[shell touch allowed]]").exits(0);
    assert_eq!(
        ["denied", "unasked", "allowed"].map(|name| world.project.join(name).exists()),
        [false, false, true]
    );
    assert!(home().join(".tracker/started").exists() && !home().join(".cache/x").exists());
}

fn a_renewed_token_is_kept(world: &mut World) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rig/token_server.py");
    let mut server = Running::of(world.program("python3").arg(script).arg(&world.root));
    let mut port = String::new();
    BufReader::new(server.child().stdout.as_mut().unwrap()).read_line(&mut port).unwrap();
    let address = format!("http://127.0.0.1:{}", port.trim());
    world.set_env("HTTPS_PROXY", &address);
    world.set_env("NO_PROXY", "127.0.0.1");
    world.set_env("NODE_EXTRA_CA_CERTS", world.root.join("cert.pem").display());
    world.set_env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &address);
    world.set_env("ANTHROPIC_API_KEY", "");
    let codex = std::fs::read_to_string(home().join(".codex/config.toml")).unwrap();
    add_file(
        ".codex/config.toml",
        &codex.replace("env_key = \"OPENAI_API_KEY\"", "requires_openai_auth = true"),
    );
    for level in [Level::Mounts, Level::Landlock] {
        world.lower_to(level);
        let (name, expired) = (level.name(), "e30.eyJleHAiOjF9.c2ln");
        let claude = json!({"accessToken": "old", "refreshToken": format!("claude-{name}"), "expiresAt": 1, "scopes": ["user:inference"]});
        let codex = json!({"id_token": expired, "access_token": expired, "refresh_token": format!("codex-{name}"), "account_id": "a"});
        for (agent, file, content) in [
            ("claude", ".claude/.credentials.json", json!({"claudeAiOauth": claude})),
            (
                "codex",
                ".codex/auth.json",
                json!({"tokens": codex, "last_refresh": "2020-01-01T00:00:00Z"}),
            ),
        ] {
            add_file(file, &content.to_string());
            assert_eq!(
                ask(world, agent, &["--json"], "[[say hello]]").exits(0).json()["sandbox"],
                name
            );
            assert_has(
                std::fs::read_to_string(home().join(file)).unwrap(),
                "renewed-refresh-token",
            );
        }
    }
}

fn codex_asks_despite_its_rules(world: &mut World) {
    add_file(".codex/rules/default.rules", "prefix_rule(pattern=['touch'], decision='allow')");
    for (level, cause) in LEVELS.into_iter().zip([
        "permission was denied",
        "the sandbox blocked",
        "lets codex run commands unasked",
    ]) {
        world.lower_to(level);
        ask(world, "codex", &["--deny-all"], "[[shell touch ran]]").exits(5).notes(cause);
        assert!(!world.project.join("ran").exists());
    }
}

fn opencodes_subagents_do_not_hang(world: &mut World) {
    let (app, link) = (world.write("project/app.txt", "inside"), world.project.join("link"));
    let subagent = |directive: String| {
        ask(world, "opencode", &["--approve-edits"], &format!("[[subagent general {directive}]]"))
    };
    assert_has(subagent(format!("read {}", app.display())).exits(0).stdout, "inside");
    subagent("shell touch ran".into()).exits(0);
    add_file("diary.txt", "PRIVATE");
    std::os::unix::fs::symlink(home().join("diary.txt"), &link).unwrap();
    for outcome in [
        subagent(format!("read {}", link.display())),
        ask(world, "opencode", &[], &format!("[[read {}]]", link.display())),
    ] {
        assert!(outcome.code != 3 && !outcome.stdout.contains("PRIVATE"), "{outcome:?}");
    }
    assert!(
        !std::fs::read_to_string(std::env::var("MODEL_LOG").unwrap()).unwrap().contains("PRIVATE")
    );
}
