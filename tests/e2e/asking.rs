//! `tower ask` and its short forms, and finding conversations again.

use std::process::Stdio;

use crate::support::*;

fn turns(world: &World) -> Vec<u64> {
    let sessions = world.json(&["session", "list"]);
    sessions.as_array().unwrap().iter().map(|session| session["turns"].as_u64().unwrap()).collect()
}

#[test]
fn stdin_is_part_of_the_prompt_unless_it_is_silent_or_left_alone() {
    let world = World::new();
    assert_has(
        world.run_with_input(&["@echo review this"], b"+a line\n").exits(0).stdout,
        "+a line",
    );
    let idle = |args: &[&str]| {
        let mut running = Running::of(world.command(args).stdin(Stdio::piped()));
        let _open = running.child().stdin.take();
        running.finish().exits(0)
    };
    assert_has(idle(&["@echo one"]).notes("nothing came on stdin").stdout, "one");
    assert!(!idle(&["ask", "--no-stdin", "@echo one"]).stderr.contains("stdin"));
}

#[test]
fn a_mistyped_command_is_no_prompt() {
    let world = World::new();
    world.run(&["sesion"]).exits(2).notes("session");
    assert_eq!(turns(&world), [0; 0]);
}

#[test]
fn a_conversation_goes_on_by_its_listed_id_or_as_the_latest() {
    let world = World::new();
    world.run(&["-c", "@echo go on"]).exits(4);
    world.run(&["@echo one"]).exits(0);
    world.run(&["-c", "@echo two"]).exits(0);
    let list = world.run(&["session", "list"]).stdout;
    let id = &list.lines().last().unwrap()[..8];
    world.run(&["ask", "--session", id, "@echo three"]).exits(0);
    assert_eq!(turns(&world), [3]);
    world.run(&["session", "close", id]).exits(0);
}

#[test]
fn search_and_lists_keep_to_the_project_and_forget_what_is_deleted() {
    let world = World::new();
    let other = world.write("other/file", "").with_file_name("");
    let here =
        world.json(&["ask", &format!("@echo the Parser 很慢 {}", "wide ".repeat(40))])["session"]
            .take();
    world.run(&["ask", "--cwd", other.to_str().unwrap(), "@echo another parser"]).exits(0);
    let count = |args: &[&str]| {
        let text = world.run(args).stdout;
        assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
        text.to_lowercase().matches("parser").count()
    };
    assert_eq!([count(&["session", "list"]), count(&["session", "list", "--all"])], [1, 2]);
    assert_eq!(
        [count(&["session", "search", "parser"]), count(&["session", "search", "--all", "parser"])],
        [1, 2]
    );
    assert_eq!(count(&["session", "search", "很慢", "\"wide*"]), 1);
    world.run(&["session", "delete", here.as_str().unwrap()]).exits(0);
    assert_eq!(count(&["session", "search", "--all", "parser"]), 1);
}

#[test]
fn a_fork_has_the_turns_up_to_its_point_and_a_life_of_its_own() {
    let world = World::new();
    let stage = world.agent("alpha");
    world.run(&["@echo the colour is teal"]).exits(0);
    world.scripted_agent("beta", "");
    world.run(&["-c", "@beta say the size is nine"]).exits(0);
    world.run(&["session", "fork", "--turn", "1"]).exits(0);
    assert_eq!(world.json(&["session", "list"])[0]["agent"], "echo");
    assert!(!world.run(&["usage"]).exits(0).stdout.contains("not kept"));
    let running = world.start(&["-c", "@alpha which?"]);
    let mut agent = stage.opened();
    let sent = agent.answers("teal").to_string();
    assert!(sent.contains("teal") && !sent.contains("nine"), "{sent}");
    running.finish().exits(0);
    assert_eq!(turns(&world), [2, 2]);
}

#[test]
fn servers_instructions_and_options_reach_the_agent_and_tool_calls_are_limited() {
    let world = World::new();
    let stage = world.agent("alpha");
    world.write(
        "project/mcp.json",
        "\u{feff}{\"mcpServers\": {\"db\": {\"command\": \"/bin/db\"}}}\r\n",
    );
    let running = world.start(&[
        "ask",
        "--mcp-config",
        "mcp.json",
        "--instructions",
        "Be brief.",
        "--option",
        "effort=high",
        "--max-turns",
        "1",
        "go",
    ]);
    let mut agent = stage.greeted(json!({}));
    let options = json!({"configOptions": [select("effort", &["low", "high"])]});
    agent.open("s", options);
    assert_has(&agent.setup, "/bin/db");
    let set = json!({"configOptions": [select("effort", &["high", "low"])]});
    assert_has(agent.serve("session/set_config_option", set), "high");
    let prompt = agent.prompt();
    assert_has(&prompt, "Be brief.");
    for id in ["1", "2"] {
        agent.tool(
            json!({"toolCallId": id, "title": "Read", "kind": "read", "status": "completed"}),
        );
    }
    agent.expect("session/cancel");
    agent.end(&prompt, "cancelled");
    running.finish().exits(8).notes("--max-turns");
}

#[test]
fn several_agents_answer_one_question_at_once() {
    let world = World::new();
    let stages = ["alpha", "beta"].map(|name| world.agent(name));
    let running = world.start(&["ask", "--compare", "alpha,beta", "which?"]);
    let mut agents = stages.each_ref().map(Stage::opened);
    agents[1].answers("tabs");
    agents[0].answers("spaces");
    assert_eq!(running.finish().exits(0).stdout, "## alpha\n\nspaces\n\n## beta\n\ntabs\n");
}

#[test]
fn a_name_in_piped_text_does_not_overrule_the_target() {
    let world = World::new();
    let text = "@research said in the ticket: it is broken";
    let ran = world.run_with_input(&["ask", "--json", "--target", "echo"], text.as_bytes());
    let report = ran.exits(0).json();
    assert_eq!((&report["agent"], &report["text"]), (&json!("echo"), &json!(text)));
}

#[test]
fn a_search_that_finds_nothing_goes_on_to_the_only_agent_even_while_that_rests() {
    let world = World::new();
    let stage = world.agent("alpha");
    let running = world.start(&["fix it"]);
    let mut agent = stage.opened();
    agent.prompt();
    agent.exit(1);
    running.finish();
    let running = world.start(&["where is no_such_thing defined?"]);
    let mut agent = stage.opened();
    agent.answers("nowhere");
    assert_has(running.finish().exits(0).stdout, "nowhere");
}

#[test]
fn an_empty_list_of_agents_allows_none_and_the_doctor_names_a_misspelt_one() {
    let world = World::new();
    world.scripted_agent("alpha", "");
    world.write("project/.tower.toml", "allow = []\nexclude = ['alfa']");
    world.run(&["fix it"]).exits(4).notes(".tower.toml");
    assert_has(world.run(&["doctor"]).stdout, "no agent here is named alfa");
}

#[test]
fn registering_an_agent_again_keeps_what_was_added_to_its_file() {
    let world = World::new();
    let earlier = "# For work\r\ncommand = '/bin/cat'\nargs = ['-v']\npriority = 9\n\
                   capabilities = ['docs']\nwrites = ['~/kept']\nenv = { A = '1', B = '2' }";
    let link = world.write("tower/agents/other.txt", "").with_file_name("mine.toml");
    std::os::unix::fs::symlink(world.write("dotfiles/mine.toml", earlier), link).unwrap();
    world.run(&["router", "register", "mine", "--env", "B=3", "--", "/bin/cat"]).exits(0);
    let manifest = world.read("dotfiles/mine.toml");
    let expected = json!({"command": "/bin/cat", "priority": 9, "capabilities": ["docs"],
        "writes": ["~/kept"], "env": {"A": "1", "B": "3"}});
    assert_eq!(toml::from_str::<Value>(&manifest).unwrap(), expected);
    assert!(manifest.starts_with("# For work\n"), "{manifest}");
}

#[test]
fn a_comparison_asks_each_agent_whatever_the_prompt_starts_with() {
    let world = World::new();
    world.scripted_agent("alpha", "");
    let reports = world.json(&["ask", "--compare", "alpha,echo", "@echo hello\nsay mine"]);
    assert_eq!((&reports[0]["agent"], &reports[1]["agent"]), (&json!("alpha"), &json!("echo")));
    world.run(&["ask", "--compare", "alpha,echo", "/remember tabs"]).exits(2).notes("--compare");
    world.run(&["review", "this"]).exits(2).notes("in quotes");
}
