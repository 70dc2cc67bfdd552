//! A home with ten times what a heavy user has.

use acp_tower::handoff::{Change, Handoffs, Request, Status};
use acp_tower::memory::{Draft, Memory};
use serde_json::json;

use crate::Bench;
use crate::editor::Editor;

/// Prompts that nothing was trained or tuned on.
pub fn prompts() -> Vec<String> {
    let projects = include_str!("../data/recall-held-out.jsonl")
        .lines()
        .map(|line| line.parse::<serde_json::Value>().unwrap());
    let texts = |project: serde_json::Value| {
        project["prompts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|own| own["text"].as_str().unwrap().into())
            .collect::<Vec<_>>()
    };
    projects.flat_map(texts).collect()
}

/// Made of developers' sentences, so that most of a prompt's words are in thousands of them.
pub fn notes(count: usize) -> impl Iterator<Item = String> {
    let lines = include_str!("../../src/router/routing/examples.tsv").lines();
    let sentences: Vec<_> = lines
        .filter_map(|line| line.split_once('\t'))
        .map(|own| own.1)
        .filter(|own| own.len() < 200)
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(move |number| {
        let [first, second] = [(); 2].map(|()| *random.choice(&sentences).unwrap());
        format!("{first}. {second} (ticket {number})")
    })
}

pub fn add_notes(bench: &Bench, count: usize) {
    let mut memory = Memory::open(&bench.tower_home(), bench.home.path()).unwrap();
    notes(count).for_each(|text| drop(memory.add(Draft::new("user", &text)).unwrap()));
}

pub fn life_cycle(handoffs: &mut Handoffs, bench: &Bench, number: usize) {
    let request = Request::new(
        &format!("team-{}", number % 7),
        &format!("party-{}", number % 20),
        &format!("Check build {number}"),
        "Find out why it is slow",
    );
    let id = handoffs
        .create(request, Some(&uuid::Uuid::new_v4().to_string()), bench.home.path())
        .unwrap()
        .id;
    for (status, text) in [
        (Status::Acknowledged, ""),
        (Status::InProgress, ""),
        (Status::Closed, "The cache was cold"),
    ] {
        handoffs.change(&id, &Change::to(status, text)).unwrap();
    }
}

/// Returns the id of a session of `turns` turns.
pub fn fill(bench: &Bench, sessions: usize, turns: usize, records: usize, agents: usize) -> String {
    let mut writer = Editor::connect(&mut bench.relay());
    for _ in 0..sessions {
        writer.time(1, 200);
        writer.call("session/close", json!({"sessionId": writer.session}));
        writer.new_session();
    }
    (0..turns).for_each(|_| writer.ask("flood 20 100"));
    let long = writer.session.as_str().unwrap().to_owned();
    drop(writer);

    add_notes(bench, records);
    let mut handoffs = Handoffs::open(&bench.tower_home()).unwrap();
    for number in 0..records {
        let request = Request::new(
            "lead",
            &format!("party-{}", number % 200),
            &format!("Look at build {number}"),
            "Find out why it is slow",
        );
        let id = handoffs.create(request, Some(&number.to_string()), bench.home.path()).unwrap().id;
        if number % 100 > 0 {
            handoffs.change(&id, &Change::to(Status::Cancelled, "no need")).unwrap();
        }
    }
    let manifest = std::fs::read_to_string(bench.root().join("agents/instant.toml")).unwrap();
    for number in 0..agents {
        std::fs::write(
            bench.root().join(format!("agents/more-{number}.toml")),
            format!("priority = -1\n{manifest}"),
        )
        .unwrap();
    }
    long
}
