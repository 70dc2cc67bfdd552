//! Handoffs: the life cycle, carrying them out, and racing processes.

use std::collections::{BTreeSet, HashMap};

use acp_tower::Home;
use acp_tower::handoff::{Filter, Handoffs};
use rustix::process::{Pid, Signal};

use crate::support::*;

pub fn create(world: &World, to: &str, more: &[&str]) -> String {
    let args = [
        "handoff",
        "create",
        "--from",
        "Lead",
        "--to",
        to,
        "--subject",
        "Flaky login",
        "--action",
        "fix it",
    ];
    world.json(&[&args, more].concat())["id"].as_str().unwrap().into()
}

fn run(world: &World, args: &[&str]) -> Outcome {
    world.run(&[&["handoff"], args].concat())
}

pub fn show(world: &World, id: &str) -> Value {
    world.json(&["handoff", "show", id])
}

fn events(handoff: &Value) -> Vec<&str> {
    let history = handoff["history"].as_array().unwrap().iter();
    history
        .map(|event| event["event_type"].as_str().unwrap().trim_start_matches("handoff_"))
        .collect()
}

#[test]
fn a_word_on_progress_is_kept_and_is_no_failure() {
    let world = World::new();
    let id = &*create(&world, "ops", &[]);
    for text in ["begun", "half done"] {
        run(&world, &["start", id, "--reason", text]).exits(0);
        assert_eq!(show(&world, id)["reason"], text);
    }
    assert_has(run(&world, &["wait", id, "--timeout", "1ms"]).stderr, "not ended in time");
}

#[test]
fn the_life_cycle_has_roles_revisions_and_a_history() {
    let world = World::new();
    let id = &*create(&world, "ops", &[]);
    run(&world, &["ack", id, "--as", "lead"]).exits(11).notes("only ops");
    run(&world, &["ack", id, "--as", "stranger"]).exits(11);
    run(&world, &["archive", id]).exits(11).notes("cannot become archived");
    for _ in 0..2 {
        run(&world, &["ack", &id[4..10].to_uppercase(), "--as", "OPS", "--revision", "0"]).exits(0);
    }
    run(&world, &["start", id, "--revision", "0"]).exits(11).notes("revision 1");
    run(&world, &["block", id]).exits(2).notes("--outcome");
    run(&world, &["block", id, "--reason", "no access"]).exits(0);
    assert_eq!(
        (&show(&world, id)["outcome"], &show(&world, id)["reason"]),
        (&Value::Null, &json!("no access"))
    );
    run(&world, &["close", id]).exits(2).notes("an outcome");
    world
        .run_with_input(
            &["handoff", "close", id, "--outcome", "-"],
            b"\xef\xbb\xbfset TOKEN=abc123\r\n",
        )
        .exits(0);
    run(&world, &["cancel", id, "--reason", "late"]).exits(11);
    run(&world, &["archive", id]).exits(0);

    let handoff = show(&world, id);
    assert_eq!(events(&handoff), ["created", "acknowledged", "blocked", "closed", "archived"]);
    assert_eq!(
        (&handoff["revision"], &handoff["outcome"]),
        (&json!(4), &json!("set TOKEN=abc123"))
    );
    let note = &world.json(&["memory", "search", "login"])[0];
    assert_eq!(
        (&note["kind"], &note["text"]),
        (&json!("outcome"), &json!("Handoff from lead to ops: Flaky login - set TOKEN=[hidden]"))
    );
    run(&world, &["show", "HND-000000"]).exits(4);
}

#[test]
fn keys_routes_and_views() {
    let world = World::new();
    let first = create(&world, "ops", &["--idempotency-key", "k"]);
    assert_eq!(create(&world, "ops", &["--idempotency-key", "k"]), first);
    let from = |sender: &str, to: &str| {
        run(
            &world,
            &[
                "create",
                "--from",
                sender,
                "--to",
                to,
                "--subject",
                "s",
                "--action",
                "a",
                "--idempotency-key",
                "k",
            ],
        )
    };
    from("lead", "ops").exits(11).notes(&first);
    let elsewhere = [
        "create",
        "--from",
        "lead",
        "--to",
        "ops",
        "--subject",
        "Flaky login",
        "--action",
        "fix it",
        "--idempotency-key",
        "k",
        "--cwd",
        "/",
    ];
    run(&world, &elsewhere).exits(11);
    from("ops", "qa").exits(0);
    from("qa", "QA").exits(2);
    world.config("[handoffs]\nroutes = ['Lead -> *', 'qa->ops']");
    from("qa", "lead").exits(11).notes("routes");
    from("qa", "ops").exits(0);
    run(&world, &["cancel", &first, "--outcome", "no need"]).exits(0);

    let count = |args: &[&str]| {
        world.json(&[&["handoff", "list"], args].concat()).as_array().unwrap().len()
    };
    assert_eq!(
        [
            count(&[]),
            count(&["--inbox", "OPS"]),
            count(&["--outbox", "ops"]),
            count(&["--as", "ops", "--active"])
        ],
        [3, 2, 1, 2]
    );
}

#[test]
fn sent_acknowledged_and_done_are_separate_facts() {
    let world = World::new();
    let stage = world.agent("alpha");
    create(&world, "alpha", &["--record-only"]);
    let id = &*create(&world, "alpha", &["--context", "see ci.log"]);
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    assert_has(
        &prompt,
        &format!(
            "{id} from \\\"lead\\\". Your answer is recorded as its outcome.\\n\\n## Subject\\nFlaky login\\n\\n## Context\\nsee ci.log"
        ),
    );
    eventually(|| show(&world, id)["sent_at"].is_string());
    assert_eq!(show(&world, id)["status"], "open");
    agent.say("Fixed");
    eventually(|| show(&world, id)["status"] == "acknowledged");
    agent.end(&prompt, "end_turn");
    assert_eq!(run(&world, &["wait", id]).exits(0).stdout, "Fixed\n");
    assert_eq!(events(&show(&world, id)), ["created", "acknowledged", "closed"]);
    assert!(stage.is_empty());

    let echoed = create(&world, "echo", &[]);
    assert_eq!(run(&world, &["wait", &echoed]).exits(0).stdout, "fix it\n");
}

#[test]
fn a_failure_blocks_and_a_cancel_stops_the_agent() {
    let world = World::new();
    world.config("approval_wait = 'off'");
    let (stage, id) = (world.agent("alpha"), &*create(&world, "alpha", &[]));
    for option in ["reject_once", "allow_once"] {
        let mut agent = stage.opened();
        let prompt = agent.prompt();
        let question =
            agent.ask(json!({"toolCallId": "t", "title": "Run make", "kind": "execute"}));
        assert_eq!(agent.answer(&question)["result"]["outcome"]["optionId"], option);
        if option == "reject_once" {
            agent.end(&prompt, "end_turn");
            run(&world, &["wait", id])
                .exits(1)
                .notes("is blocked: permission was denied: Run make");
            run(&world, &["run", id, "--approve-all"]).exits(0);
        } else {
            run(&world, &["run", id]).exits(11);
            run(&world, &["cancel", id, "--reason", "no need"]).exits(0);
            agent.expect("session/cancel");
            agent.end(&prompt, "cancelled");
        }
    }
    run(&world, &["wait", id]).exits(1).notes("is cancelled: no need");
}

#[test]
fn after_a_crash_work_that_may_have_begun_is_not_run_again() {
    let world = World::new();
    let (stage, id) =
        (world.agent("alpha"), &*create(&world, "alpha", &["--idempotency-key", "k"]));
    let mut agent = stage.opened();
    agent.prompt();
    let worker = world.json(&["status"])["towers"][0]["pid"].as_i64().unwrap();
    rustix::process::kill_process(Pid::from_raw(worker as i32).unwrap(), Signal::KILL).unwrap();
    agent.wait_until_gone();

    run(&world, &["wait", id]).exits(1).notes("may have begun");
    assert_eq!(create(&world, "alpha", &["--idempotency-key", "k"]), id);
    run(&world, &["patrol"]).exits(0);
    assert!(show(&world, id)["dispatch"].is_null() && stage.is_empty());
}

#[test]
fn a_queued_handoff_keeps_its_creators_environment() {
    let mut world = World::new();
    let stage = world.agent("alpha");
    let mut ids: Vec<_> = (0..4).map(|_| create(&world, "alpha", &[])).collect();
    let mut agents: Vec<_> = (0..4).map(|_| stage.opened()).collect();
    world.set_env("DATABASE", "another");
    ids.extend([(); 2].map(|()| create(&world, "alpha", &[])));
    assert_eq!(show(&world, &ids[4])["dispatch"], "queued");
    run(&world, &["close", &ids[5], "--outcome", "by hand"]).exits(0);
    agents.iter_mut().for_each(|agent| drop(agent.answers("done")));
    let mut last = stage.opened();
    assert_has(last.answers("done"), &ids[4]);
    assert_eq!(last.launch["env"]["DATABASE"], "another");
    ids.iter().for_each(|id| drop(run(&world, &["wait", id]).exits(0)));
    assert!(stage.is_empty());
}

#[test]
fn each_run_is_told_and_only_another_hand_stops_it() {
    let world = World::new();
    let stage = world.agent_with("alpha", "env.MY_API_KEY = 'plainsecretvalue'");
    let id = &*create(&world, "alpha", &[]);
    for _ in 0..2 {
        let mut agent = stage.opened();
        agent.prompt();
        agent.exit(9);
        run(&world, &["wait", id]).exits(1);
        run(&world, &["run", id]).exits(0);
    }
    assert_eq!(events(&show(&world, id)), ["created", "blocked", "blocked"]);
    let mut agent = stage.opened();
    agent.prompt();
    run(&world, &["close", id, "--outcome", "by hand"]).exits(0);
    agent.expect("session/cancel");

    let id = &*create(&world, "alpha", &[]);
    let mut agent = stage.opened();
    let (prompt, mut mcp) = (agent.prompt(), Mcp::offered(&agent.setup));
    eventually(|| show(&world, id)["session"].is_string());
    let closed = mcp.json(
        "handoff_update",
        json!({"id": id, "status": "closed", "text": "used plainsecretvalue"}),
    );
    assert_eq!(closed["is_being_carried_out"], true);
    agent.say("Closed it.");
    agent.end(&prompt, "end_turn");
    assert_eq!(run(&world, &["wait", id]).exits(0).stdout, "used [hidden]\n");
    assert_has(&world.json(&["memory", "list"])[0]["text"], "used [hidden]");
}

#[test]
fn twenty_processes_killed_at_random_lose_and_repeat_nothing() {
    let world = World::new();
    let sink = world.script(
        "sink",
        &format!("read -r event; printf '%s\\n' \"$event\" >> {}/delivered", world.root.display()),
    );
    world.config(&format!("[handoffs.notify.'*']\ncommand = [{}]", json!(sink)));
    let race = |seed| {
        let (mut random, mut confirmed, mut killed) =
            (fastrand::Rng::with_seed(seed), Vec::new(), 0);
        let mut attempt = |random: &mut fastrand::Rng, args: &[&str]| {
            let mut running = world.start(&[&["--json", "handoff"], args].concat());
            if random.u8(..3) == 0 {
                std::thread::park_timeout(std::time::Duration::from_micros(random.u64(..150_000)));
                running.signal(Signal::KILL);
            }
            let outcome = running.finish();
            assert!([0, 11, -1].contains(&outcome.code), "{outcome:?}");
            killed += usize::from(outcome.code == -1);
            let handoff =
                outcome.stdout.parse::<Value>().ok().filter(|own| own["id"].is_string())?;
            confirmed.push(handoff.clone());
            Some(handoff)
        };
        for round in 0..12 {
            let key = &*format!("{}", round / 2 + random.u8(..2));
            let new = [
                "create",
                "--from",
                "a",
                "--to",
                "b",
                "--subject",
                key,
                "--action",
                "x",
                "--idempotency-key",
                key,
            ];
            let Some(handoff) = attempt(&mut random, &new) else { continue };
            let (id, revision, text) = (
                handoff["id"].as_str().unwrap(),
                handoff["revision"].to_string(),
                format!("{seed}.{round}"),
            );
            match random.u8(..20) {
                0 => attempt(&mut random, &["close", id, "--outcome", &text]),
                1..8 => attempt(&mut random, &["block", id, "--reason", &text]),
                8..14 => attempt(&mut random, &["ack", id, "--revision", &revision]),
                _ => attempt(&mut random, &["start", id]),
            };
        }
        (confirmed, killed)
    };
    let results: Vec<_> = std::thread::scope(|threads| {
        let racers: Vec<_> = (0..20).map(|seed| threads.spawn(move || race(seed))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!(world.json(&["handoff", "outbox", "--wait"]), json!([]));

    let mut handoffs = Handoffs::open(&Home::under(world.root.join("tower"))).unwrap();
    let all = handoffs.list(&Filter { limit: 1000, ..Filter::default() }).unwrap();
    assert_eq!(
        all.iter().map(|own| &own.request.subject).collect::<BTreeSet<_>>().len(),
        all.len()
    );
    let delivered: Vec<Value> =
        world.read("delivered").lines().map(|line| line.parse().unwrap()).collect();
    let mut histories = HashMap::new();
    for handoff in &all {
        let history = handoffs.history(&handoff.id).unwrap();
        let all_revisions: Vec<_> = (0..=u64::from(handoff.revision)).collect();
        assert_eq!(
            history.iter().map(|event| u64::from(event.revision)).collect::<Vec<_>>(),
            all_revisions
        );
        let own = delivered.iter().filter(|event| event["handoff_id"] == *handoff.id);
        let mut sent: Vec<_> = own.map(|event| event["revision"].as_u64().unwrap()).collect();
        sent.dedup();
        assert_eq!(sent, all_revisions);
        histories.insert(json!(handoff.id).to_string(), json!(history));
    }
    for seen in results.iter().flat_map(|(confirmed, _)| confirmed) {
        let event =
            &histories[&seen["id"].to_string()][seen["revision"].as_u64().unwrap() as usize];
        let text = seen["outcome"].as_str().or(seen["reason"].as_str()).unwrap_or("pending");
        assert_eq!(
            (&event["status"], &event["resolution_summary"]),
            (&seen["status"], &json!(text))
        );
    }
    let killed: usize = results.iter().map(|(_, killed)| killed).sum();
    println!("measured: {} events, {killed} processes killed", delivered.len());
    assert!(delivered.len() > 20);
}
