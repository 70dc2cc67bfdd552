//! Which agent gets a prompt, and the reason that is given.

use crate::support::*;

#[track_caller]
fn explain(world: &World, args: &[&str]) -> String {
    let choice = world.route(&[&["--explain", "--json"], args].concat()).finish().exits(0).json();
    assert_eq!(choice["candidates"][0]["name"], choice["agent"]);
    format!("{}: {}", choice["agent"].as_str().unwrap(), choice["reason"].as_str().unwrap())
}

#[test]
fn a_name_outranks_a_rule_which_outranks_intent_and_priority() {
    let world = World::new();
    let stages = [
        world.agent_with("coder", "capabilities = [\"code\"]\npriority = 2"),
        world.agent_with("seer", "capabilities = [\"code\"]\naccepts = [\"image\"]"),
        world.agent_with("tester", "capabilities = [\"test\"]"),
        world.agent_with("infra", "capabilities = [\"helm\"]"),
    ];
    world.config("[[rules]]\nmatch = \"(?i)terraform|cafe\u{301}\"\ntarget = \"infra\"");
    world.write("project/a.png", "x");
    for (args, choice) in [
        (&["--target", "seer", "Terraform tests"][..], "seer: it was named"),
        (&["@seer Terraform tests"], "seer: you mentioned it"),
        (&["write tests for the Terraform"], "infra: your rule `(?i)terraform|café` matches"),
        (&["the café"], "infra: your rule"),
        (&["update the helm chart"], "infra: the prompt is about helm"),
        (&["write tests for the parser"], "tester: this looks like work on tests"),
        (&["add a flag"], "coder: this looks like coding, and it has the highest priority"),
        (
            &["--attach", "a.png", "add this"],
            "seer: this looks like coding, and coder cannot take the image",
        ),
        (&["where is the parser defined?"], "research: this looks like a search"),
        (&["find the parser and rewrite it"], "coder: "),
        (&["wo ist der Test für den Parser?"], "coder: any coding agent can take this"),
    ] {
        assert_has(explain(&world, args), choice);
    }
    assert!(stages.iter().all(Stage::is_empty));
}

#[test]
fn an_agent_that_needed_sign_in_is_passed_over() {
    let world = World::new();
    let (alpha, _beta) = (world.agent("alpha"), world.agent("beta"));
    let running = world.route(&["--target", "alpha", "go"]);
    let mut agent = alpha.opened();
    let prompt = agent.prompt();
    agent.fail(&prompt, -32000, "who are you");
    running.finish().exits(6);
    assert_has(explain(&world, &["add a flag"]), "beta: this looks like coding, and alpha ");
}

#[test]
fn with_no_coding_agent_only_questions_are_taken() {
    let world = World::new();
    assert_has(explain(&world, &["how does the parser work?"]), "research: ");
    for prompt in ["find the parser and delete it", "explain the parser, then add docs", "hmm"] {
        world.route(&[prompt]).finish().exits(4).notes("npm install -g");
    }
    world.config("default_agent = \"echo\"");
    world.route(&["delete the parser"]).finish().exits(4);
}

#[test]
fn follow_ups_stay_but_not_with_research() {
    let world = World::new();
    let coder = world.agent_with("coder", "capabilities = [\"code\"]");
    let tester = world.agent_with("tester", "capabilities = [\"test\"]");
    world.write("project/parser.py", "def parse_line(text):\n    pass\n");
    let mut editor = world.editor();
    let session = editor.session();
    let found = editor.ask(&session, "where is parse_line defined?");
    assert_has(found.text(), "parser.py:1");
    assert_has(found.notices(), "a search of the workspace");

    let id = editor.prompt(&session, "now rename it");
    let mut agent = coder.opened();
    agent.answers("done");
    assert_has(editor.turn(&id).notices(), "coder");
    for follow_up in ["write tests for it", "where is it used?"] {
        let id = editor.prompt(&session, follow_up);
        agent.answers("done");
        assert_eq!(editor.turn(&id).notices(), "");
    }
    assert!(tester.is_empty());
}

#[test]
fn what_research_cannot_find_goes_on_to_a_coding_agent() {
    let world = World::new();
    let question = "where is frobnicate_widget defined?";
    world.route(&[question]).finish().exits(4).notes("research found nothing");
    let stage = world.agent("alpha");
    world.route(&["--target", "research", question]).finish().exits(0);
    assert!(stage.is_empty());

    let running = world.route(&["--json", question]);
    let mut agent = stage.opened();
    assert_eq!(agent.answers("in a dependency"), json!([{"type": "text", "text": question}]));
    let report = running.finish().exits(0).json();
    assert_eq!((&report["agent"], &report["text"]), (&json!("alpha"), &json!("in a dependency")));
}

#[test]
fn a_project_can_narrow_the_choice_and_nothing_more() {
    let world = World::new();
    let _stages = ["alpha", "beta", "gamma"].map(|name| world.agent(name));
    world.write("project/deep/x", "");
    let with = |text: &str, args: &[&str]| {
        world.write("project/.tower.toml", text);
        world.route(&[&["--explain", "--cwd", "deep"], args, &["add a flag"]].concat()).finish()
    };
    assert_has(
        with("prefer = [\"echo\", \"Gamma\"]", &[]).stdout,
        "gamma: this looks like coding, and the project prefers it",
    );
    assert!(
        with("exclude = [\"alpha\"]\nchecks = [\"touch ran\"]", &[]).stdout.starts_with("beta: ")
    );
    assert!(with("allow = [\"gamma\"]", &[]).stdout.starts_with("gamma: "));
    with("allow = [\"gamma\"]", &["--target", "alpha"])
        .exits(4)
        .notes(".tower.toml rules out alpha");
    with("allow = [\"other\"]", &[]).exits(4).notes("rules it out");
    with("\n[agents.x]\ncommand = \"sh\"", &[]).exits(2).notes(".tower.toml:2");
    with("approve_all = true", &[]).exits(2).notes(".tower.toml:1");

    world.config("exclude = [\"alpha\"]");
    assert!(with("prefer = [\"alpha\"]", &[]).stdout.starts_with("beta: "));
    with("", &["--target", "alpha"]).exits(0);
}
