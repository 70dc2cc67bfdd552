//! Every command, on a heavy home and on a fresh one.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use acp_tower::handoff::Handoffs;
use acp_tower::memory::Memory;
use serde_json::{Value, json};

use crate::editor::Editor;
use crate::{Bench, TOWER, heavy, median, milliseconds, row, time};

/// Each with its long session.
pub type Homes<'a> = [(&'a Bench, String); 2];

/// `{long}` is the long session, `{new}` a new word, and `{handoff}` and `{note}` a new record.
const COMMANDS: &[&str] = &[
    "router list",
    "router discover --capability search",
    "router models instant",
    "router route --explain why does the login page flicker after the upgrade?",
    "router route --explain --file 10MB",
    "router route --target instant why does the login page flicker?",
    "router route --target instant --file 10MB",
    "router register extra -- /bin/cat",
    "session list",
    "session list --json",
    "session search flicker",
    "session show {long}",
    "session fork {long}",
    "session export --json {long}",
    "session prune --older-than 1y --dry-run",
    "status",
    "usage",
    "audit",
    "task list",
    "approve",
    "token list",
    "memory add Deployments of {new} need the staging flag",
    "memory search why is the login test slow",
    "memory list",
    "memory forget {note}",
    "handoff create --from a --to b --subject {new} --action look",
    "handoff ack {handoff}",
    "handoff close {handoff} --outcome done",
    "handoff show {handoff}",
    "handoff list",
    "handoff list --inbox party-100 --active",
    "handoff outbox",
    "handoff patrol",
    "completions bash",
];

fn arguments(bench: &Bench, long: &str, line: &str) -> Vec<String> {
    let new = uuid::Uuid::new_v4().to_string();
    let id = |args: &[&str]| bench.json(args)["id"].to_string().replace('"', "");
    let word = |word| match word {
        "{long}" => long.into(),
        "{new}" => new.clone(),
        "{note}" => id(&["memory", "add", &new]),
        "{handoff}" => id(&[
            "handoff",
            "create",
            "--from",
            "a",
            "--to",
            "b",
            "--subject",
            &new,
            "--action",
            "look",
        ]),
        word => word.to_owned(),
    };
    line.split(' ').map(word).collect()
}

pub fn run(homes: &Homes<'_>) {
    let both = || homes.each_ref().map(Some);
    println!("\n| Command, ms | heavy | fresh | heavy to fresh |\n|---|---|---|---|");
    for (bench, _) in homes {
        std::fs::write(
            bench.home.path().join("10MB"),
            "at main (src/app.js:10:5)\n".repeat(400_000),
        )
        .unwrap();
    }
    for line in COMMANDS {
        row(&format!("`{line}`"), both(), |(bench, long)| {
            let arguments = arguments(bench, long, line);
            milliseconds(bench.command(TOWER, &[]).args(arguments))
        });
    }

    println!("\n| ACP, MCP and the library | heavy | fresh | heavy to fresh |\n|---|---|---|---|");
    let editor = |bench: &Bench| Editor::connect(&mut bench.relay());
    let acp = |title: &str, method: &str, params: fn(&str) -> Value| {
        row(title, both(), |(bench, long)| {
            let mut editor = editor(bench);
            time(|| editor.call(method, params(long)))
        });
    };
    acp("`session/list`, ms", "session/list", |_| json!({}));
    acp(
        "`session/list` of a folder that has none, ms",
        "session/list",
        |_| json!({"cwd": "/none"}),
    );
    acp(
        "`session/load` of the long session, ms",
        "session/load",
        |long| json!({"sessionId": long, "cwd": "/", "mcpServers": []}),
    );
    let prompts = heavy::prompts();
    row("a turn with a real prompt, µs", both(), |(bench, _)| {
        let mut editor = editor(bench);
        median(prompts.iter().map(|text| 1e3 * time(|| editor.ask(text))).collect())
    });
    row("a turn that fails over to a running agent, ms", both(), |(bench, _)| fail_over(bench));
    for (title, share) in [("recall, median, ms", 50), ("recall, 99th percentile, ms", 99)] {
        row(title, both(), |(bench, _)| {
            let mut memory = Memory::open(&bench.tower_home(), bench.home.path()).unwrap();
            let mut times: Vec<_> =
                prompts.iter().map(|text| time(|| memory.recall(text).unwrap())).collect();
            times.sort_by(f64::total_cmp);
            times[times.len() * share / 100]
        });
    }
    row("life-cycle changes of handoffs, a second", both(), |(bench, _)| {
        let (mut handoffs, first) =
            (Handoffs::open(&bench.tower_home()).unwrap(), fastrand::usize(..1 << 30));
        4000.0 * 1e3
            / time(|| {
                (first..first + 1000)
                    .for_each(|number| heavy::life_cycle(&mut handoffs, bench, number))
            })
    });
    for (tool, arguments) in [
        ("memory_search", json!({"query": "why is the login test slow"})),
        ("list_agents", json!({})),
        ("handoff_list", json!({})),
        ("delegate", json!({"agent": "instant", "prompt": "hello"})),
    ] {
        row(&format!("the tool `{tool}`, ms"), both(), |(bench, _)| {
            call_tool(bench, tool, &arguments)
        });
    }
}

fn call_tool(bench: &Bench, tool: &str, arguments: &Value) -> f64 {
    let mut server = bench
        .command(TOWER, &["mcp", "--as", "party-100"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut call = move |method: &str, params: Value| {
        input.write_all(format!("{}\n", json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params})).as_bytes()).unwrap();
        let answer = output.next().unwrap().unwrap();
        assert!(answer.contains("\"result\"") && !answer.contains("\"isError\":true"), "{answer}");
    };
    call(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}),
    );
    let spent = time(|| call("tools/call", json!({"name": tool, "arguments": arguments})));
    drop(call);
    server.wait().map(|_| spent).unwrap()
}

fn fail_over(bench: &Bench) -> f64 {
    bench.register("failing", &["--priority", "9", "--env", "BENCH_FAILS=1"]);
    let mut editor = Editor::connect(&mut bench.command(TOWER, &["router", "start"]));
    ["@instant hello"]
        .into_iter()
        .chain(["@failing flood 10 100"; 100])
        .for_each(|text| editor.ask(text));
    let spent = time(|| editor.ask("fail"));
    bench.json(&["router", "unregister", "failing"]);
    spent
}
