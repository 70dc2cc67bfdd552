//! What agents report of tokens, quota and models, and second accounts.

use crate::support::*;

#[test]
fn usage_is_summed_by_agent_and_a_partial_sum_is_marked() {
    let mut scene = Scene::new();
    let (id, prompt) = scene.begin();
    scene.agent.say("ok");
    scene.agent.update("s", json!({"sessionUpdate": "usage_update", "used": 900, "size": 2000, "cost": {"amount": 0.5, "currency": "USD"}}));
    scene.agent.reply(&prompt, json!({"stopReason": "end_turn", "usage": {"totalTokens": 12, "inputTokens": 10, "outputTokens": 2}}));
    scene.editor.turn(&id);
    let row = || scene.world.json(&["usage", "--since", "1h"])["usage"][0].take();
    let facts = |row: Value| {
        json!([
            row["agent"],
            row["turns"],
            row["input_tokens"],
            row["cost"]["USD"],
            row["context_used"],
            row["tokens_partial"]
        ])
    };
    assert_eq!(facts(row()), json!(["alpha", 1, 10, 0.5, 900, false]));
    let id = scene.editor.prompt(&scene.session, "go");
    scene.agent.answers("no figures");
    scene.editor.turn(&id);
    assert_eq!(facts(row()), json!(["alpha", 2, 10, 0.5, 900, true]));
    assert_has(scene.world.run(&["usage"]).stdout, "0.5000 USD+");
}

#[test]
fn a_new_conversation_avoids_an_agent_that_is_all_but_spent() {
    let mut scene = Scene::new();
    let _beta = scene.world.agent("beta");
    let pool = |id: &str, used: u32, end: &str| json!({"poolId": id, "meters": [{"meterId": "week", "usedPercent": used, "resetsAt": end}]});
    let (later, past) = ("2999-01-01T00:00:00Z", "2001-01-01T00:00:00Z");
    for (pools, chosen) in [
        (json!([pool("plan", 10, later), pool("extra", 100, later)]), "alpha"),
        (json!([pool("plan", 98, past)]), "alpha"),
        (json!([pool("plan", 98, later)]), "beta"),
    ] {
        scene.agent.notify("quota/status_update", json!({"pools": pools}));
        scene.works();
        assert_eq!(scene.world.json(&["router", "route", "--explain", "fix it"])["agent"], chosen);
    }
    assert_has(scene.world.run(&["usage"]).stdout, "alpha: 98% of its plan week quota is used");
}

#[test]
fn models_are_listed_and_a_manifest_chooses_one() {
    let world = World::new();
    let stage = world.agent_with("alpha", "model = 'small'");
    for args in [&["router", "models", "alpha", "--json"][..], &["router", "route", "fix it"]] {
        let running = world.start(args);
        let mut agent = stage.greeted(json!({}));
        agent.open("s", json!({"configOptions": [select("model", &["large", "small"])]}));
        let set = agent.serve(
            "session/set_config_option",
            json!({"configOptions": [select("model", &["small", "large"])]}),
        );
        assert_eq!(set["value"], "small");
        if args[1] == "route" {
            agent.answers("ok");
            running.finish().exits(0);
        } else {
            assert_eq!(
                running.finish().exits(0).json()[1],
                json!({"agent": "alpha", "id": "small", "name": "small", "default": true})
            );
        }
    }
}

#[test]
fn a_second_account_stands_behind_the_first() {
    let world = World::new();
    world.script("bin/claude-agent-acp", "exit 1");
    world.run(&["router", "list"]).exits(0);
    world.write(
        "tower/agents/at-work.toml",
        "command = 'claude-agent-acp'\nenv.CLAUDE_CONFIG_DIR = '/elsewhere'",
    );
    let explained = world.json(&["router", "route", "--explain", "fix it"]);
    assert_eq!(
        (&explained["agent"], &explained["candidates"][1]["name"]),
        (&json!("claude"), &json!("at-work"))
    );
}

#[test]
fn the_research_agent_takes_a_question_of_judgement_only_with_no_model_at_hand() {
    let world = World::new();
    let chosen =
        |prompt: &str| world.json(&["router", "route", "--explain", prompt])["agent"].take();
    assert_eq!(chosen("find the bug in the signer"), "research");
    let _stage = world.agent("alpha");
    for prompt in [
        "find the bug in the signer",
        "where is the memory leak?",
        "how does signing work?",
        "找一下签名的问题在哪",
    ] {
        assert_eq!(chosen(prompt), "alpha", "{prompt}");
    }
    assert_eq!(chosen("where is `find_bug` defined?"), "research");
}
