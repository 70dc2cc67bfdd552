//! Tasks whose agents the test plays.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;

use super::Repository;
use super::world_with_git;
use crate::support::*;

const FILES: [(&str, &str); 3] = [
    ("answer.txt", "0\n"),
    (
        "tests/check.sh",
        "read a < answer.txt; [ $a = 42 ] || { echo \"expected 42, got $a\"; exit 1; }\n",
    ),
    (".tower.toml", "checks = [\". tests/check.sh\"]\n"),
];

/// An agent with a session in some copy of the project.
struct Hand {
    agent: Puppet,
    folder: PathBuf,
}

impl Hand {
    fn of(stage: &Stage) -> Self {
        let agent = stage.opened();
        Self { folder: agent.sees(agent.setup["cwd"].as_str().unwrap()), agent }
    }

    fn finishes(&mut self, prompt: &Value, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, text)| fs::write(self.folder.join(path), text).unwrap());
        self.agent.say("All done, and the tests pass.");
        self.agent.end(prompt, "end_turn");
    }

    /// Returns what it was asked.
    fn writes(&mut self, files: &[(&str, &str)]) -> String {
        let prompt = self.agent.prompt();
        self.finishes(&prompt, files);
        prompt["params"]["prompt"].to_string()
    }
}

const RIGHT: [(&str, &str); 1] = [("answer.txt", "42\n")];

#[test]
fn a_repaired_attempt_lands_beside_edits_made_meanwhile_and_can_be_undone() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let plan = repository.start(&["run", "--dry-run", "--json", "fix it"]).finish().exits(0).json();
    assert_eq!((&plan["agent"], &plan["checks"]), (&json!("alpha"), &json!([". tests/check.sh"])));
    assert!(stage.is_empty());

    let running = repository.start(&["run", "fix the answer"]);
    let mut hand = Hand::of(&stage);
    assert_eq!(fs::read_to_string(hand.folder.join("new 文.txt")).unwrap(), "untracked\n");
    let first = hand.writes(&[("answer.txt", "41\n")]);
    ["fix the answer", "expected 42, got 0", "add a test"]
        .iter()
        .for_each(|own| assert_has(&first, own));
    let mut hand = Hand::of(&stage);
    repository.write("meanwhile.txt", "mine\n");
    assert_has(hand.writes(&RIGHT), "expected 42, got 41");
    let report = running.finish().exits(0).stdout;
    assert!(report.starts_with("Verified") && report.contains("2 attempts"), "{report}");
    assert_eq!(repository.read("answer.txt"), "42\n");
    assert_has(repository.task(&["diff"]).exits(0).stdout, "-0\n+42\n");
    let explained = repository.start(&["router", "route", "--explain", "fix the answer"]).finish();
    assert_has(explained.stdout, "1 of its 1 such tasks were verified");

    repository.task(&["undo"]).exits(0);
    assert_eq!(repository.read("answer.txt") + &repository.read("meanwhile.txt"), "0\nmine\n");
    repository.task(&["undo"]).exits(11).notes("not applied");
    repository.is_intact();
}

#[test]
fn claims_fail_and_the_next_agent_takes_over() {
    let world = world_with_git();
    let (alpha, beta) = (world.agent("alpha"), world.agent("beta"));
    let repository = Repository::new(&world, &FILES);
    let running = repository.start(&["run", "--json", "--attempts", "2", "fix the answer"]);
    let mut first = Hand::of(&alpha);
    first.writes(&[]);
    let mut second = Hand::of(&beta);
    assert_has(second.writes(&[]), "No file was changed");
    let task = running.finish().exits(9).json();
    assert_eq!((&task["verdict"], &task["agent"]), (&json!("failed"), &json!("beta")));
    repository.is_intact();
}

/// It has written half of the work when it ends.
fn crash_half_way(stage: &Stage) {
    let mut hand = Hand::of(stage);
    hand.agent.prompt();
    fs::write(hand.folder.join("answer.txt"), "4").unwrap();
    hand.agent.exit(1);
}

#[test]
fn the_next_agent_finishes_the_work_of_one_that_was_cut_off_in_the_same_attempt() {
    let world = world_with_git();
    let (alpha, beta) = (world.agent("alpha"), world.agent("beta"));
    let repository = Repository::new(&world, &FILES);
    let running = repository.start(&["run", "--json", "--attempts", "1", "fix the answer"]);
    crash_half_way(&alpha);
    let mut second = Hand::of(&beta);
    assert_eq!(fs::read_to_string(second.folder.join("answer.txt")).unwrap(), "4");
    assert_has(second.writes(&RIGHT), "cut off in the middle");
    let task = running.finish().exits(0).json();
    assert_eq!((&task["verdict"], &task["attempts"]), (&json!("verified"), &json!(1)));
}

#[test]
fn no_other_agent_takes_over_where_failover_is_ruled_out() {
    for (config, manifest) in [("failover = false", ""), ("", "never_repeat = true")] {
        let world = world_with_git();
        world.config(config);
        let (alpha, _beta) = (world.agent_with("alpha", manifest), world.agent("beta"));
        let repository = Repository::new(&world, &FILES);
        let running = repository.start(&["run", "--json", "--attempts", "1", "fix the answer"]);
        crash_half_way(&alpha);
        let task = running.finish().exits(9).json();
        assert_eq!((&task["agent"], &task["files"]), (&json!("alpha"), &json!(["answer.txt"])));
    }
}

#[test]
fn half_done_work_is_not_applied_on_checks_that_passed_before() {
    let world = world_with_git();
    let (alpha, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let running = repository.start(&["run", "--json", "--attempts", "1", "--check", ":", "fix it"]);
    crash_half_way(&alpha);
    assert_eq!(running.finish().exits(9).json()["verdict"], "needs_review");
    repository.is_intact();
}

#[test]
fn work_that_was_cut_short_stays_held_back_until_an_agent_finishes_it() {
    let world = world_with_git();
    let (alpha, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let running = repository.start(&["run", "--attempts", "1", "--check", ":", "fix it"]);
    let mut hand = Hand::of(&alpha);
    let prompt = hand.agent.prompt();
    fs::write(hand.folder.join("answer.txt"), "4").unwrap();
    hand.agent.end(&prompt, "max_tokens");
    assert_has(running.finish().exits(9).stdout, "may be half done");

    let running = repository.start(&["task", "reply", "go on"]);
    Hand::of(&alpha).agent.answers("Which digit comes next?");
    assert_has(running.finish().exits(9).stdout, "Which digit");
    repository.is_intact();
    repository.task(&["apply", ""]).exits(2);

    let running = repository.start(&["task", "reply", "a 2"]);
    Hand::of(&alpha).writes(&RIGHT);
    running.finish().exits(0);
    assert_eq!(repository.read("answer.txt"), "42\n");
}

#[test]
fn a_step_that_is_refused_or_only_asks_is_not_done_and_gets_the_reply() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let running = repository.start(&["run", "--plan", "fix the answer"]);
    let steps = json!([{"id": "a", "task": "x"}, {"id": "b", "task": "the last", "after": ["a"]}]);
    Hand::of(&stage).agent.answers(&json!({"steps": steps}).to_string());
    Hand::of(&stage).writes(&RIGHT);
    let mut refuser = Hand::of(&stage);
    let prompt = refuser.agent.prompt();
    refuser.agent.end(&prompt, "refusal");
    assert_has(running.finish().stderr, "alpha refused");

    let running = repository.start(&["task", "resume"]);
    Hand::of(&stage).agent.answers("Which database?");
    running.finish().exits(9).notes("Which database?");
    repository.is_intact();

    let running = repository.start(&["task", "reply", "use sqlite"]);
    assert_has(Hand::of(&stage).writes(&[("db.txt", "sqlite")]), "use sqlite");
    Hand::of(&stage).writes(&[]);
    running.finish().exits(0);
    assert_eq!(repository.read("db.txt"), "sqlite");
}

#[test]
fn a_review_that_is_cut_off_says_so_and_is_no_objection() {
    let world = world_with_git();
    let (alpha, beta) = (world.agent("alpha"), world.agent("beta"));
    let repository = Repository::new(&world, &FILES);
    let running = repository.start(&["run", "--review", "fix the answer"]);
    Hand::of(&alpha).writes(&RIGHT);
    let mut reviewer = Hand::of(&beta);
    reviewer.agent.prompt();
    reviewer.agent.say("Let me look at");
    reviewer.agent.exit(1);
    assert_has(running.finish().exits(9).stdout, "The review was cut off, since beta");
    assert!(alpha.is_empty());
}

#[test]
fn a_skip_that_the_check_does_not_name_needs_review() {
    let world = world_with_git();
    let summary = |passed, skipped| format!("echo '{passed} passed, {skipped} skipped in 0.1s'\n");
    let before = summary(2, 0);
    let files = [FILES[0], FILES[1], ("tests/report.sh", &before)];
    let (alpha, repository) = (world.agent("alpha"), Repository::new(&world, &files));
    let check = ". tests/report.sh; . tests/check.sh";
    let running = repository.start(&["run", "--json", "--check", check, "fix the answer"]);
    Hand::of(&alpha).writes(&[RIGHT[0], ("tests/report.sh", &summary(2, 1))]);
    assert_has(running.finish().exits(9).json(), "skips more tests than before");
}

#[test]
fn weakened_checks_stay_on_a_branch_that_clean_keeps() {
    for weakened in [("tests/check.sh", "true\n"), ("tests/check.sh", "")] {
        let world = world_with_git();
        let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
        let running = repository.start(&["run", "--json", "fix the answer"]);
        let mut hand = Hand::of(&stage);
        hand.writes(&[weakened]);
        let task = running.finish().exits(9).json();
        assert_eq!(task["verdict"], "needs_review");
        assert_eq!(repository.read("tests/check.sh"), FILES[1].1);

        repository.task(&["clean"]).exits(0);
        world.run(&["task", "clean", "--yes"]).exits(0);
        assert_has(repository.git(&["branch"]), task["branch"].as_str().unwrap());
        repository.task(&["clean", "--yes"]).exits(0);
        assert_eq!(repository.git(&["for-each-ref"]).lines().count(), 1);
        repository.is_intact();
    }
}

#[test]
fn a_conflict_applies_nothing_until_it_is_out_of_the_way() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let running = repository.start(&["run", "fix the answer"]);
    let mut hand = Hand::of(&stage);
    repository.write("answer.txt", "7\n");
    hand.writes(&[RIGHT[0], ("more.txt", "more\n")]);
    assert_has(running.finish().exits(11).stdout, "tower task apply");
    assert_eq!(repository.read("answer.txt") + &repository.read("more.txt"), "7\n");

    repository.write("answer.txt", "0\n");
    repository.task(&["apply"]).exits(0);
    assert_eq!(repository.read("answer.txt") + &repository.read("more.txt"), "42\nmore\n");
    repository.is_intact();
}

#[test]
fn the_check_is_allowed_and_a_denial_does_not_end_the_task() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let running = repository.start(&["run", "fix the answer"]);
    let mut hand = Hand::of(&stage);
    let prompt = hand.agent.prompt();
    for (command, answer) in
        [(". tests/check.sh", "allow_once"), (". tests/check.sh; touch x", "reject_once")]
    {
        let call = json!({"toolCallId": command, "title": command, "kind": "execute", "rawInput": {"command": command}});
        let id = hand.agent.ask(call);
        assert_eq!(hand.agent.answer(&id)["result"]["outcome"]["optionId"], answer);
    }
    hand.finishes(&prompt, &RIGHT);
    running.finish().exits(0);
}

#[test]
fn a_plan_runs_in_parallel_and_a_killed_task_does_not_redo_its_steps() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let mut running = repository.start(&["run", "--plan", "fix the answer"]);
    let steps = json!([{"id": "a", "task": "x"}, {"id": "b", "task": "y"}, {"id": "c", "task": "the last", "after": ["a", "b"]}]);
    let mut planner = Hand::of(&stage);
    planner.agent.answers(&json!({"steps": steps}).to_string());
    let mut hands = [Hand::of(&stage), Hand::of(&stage)];
    let prompts = hands.each_mut().map(|hand| hand.agent.prompt());
    hands[0].finishes(&prompts[0], &[("both.txt", "one\n")]);
    hands[1].finishes(&prompts[1], &[("both.txt", "two\n")]);
    let mut resolver = Hand::of(&stage);
    assert_has(resolver.writes(&[("both.txt", "one\ntwo\n")]), "conflicts in both.txt");
    let mut killed = Hand::of(&stage);
    killed.agent.prompt();
    running.signal(Signal::KILL);
    running.finish();
    killed.agent.wait_until_gone();

    assert_eq!(repository.task(&["show", "--json"]).json()["state"], "interrupted");
    let resumed = repository.start(&["task", "resume"]);
    let mut last = Hand::of(&stage);
    assert_has(last.writes(&RIGHT), "the last");
    resumed.finish().exits(0);
    assert_eq!(repository.read("both.txt") + &repository.read("answer.txt"), "one\ntwo\n42\n");
    repository.is_intact();
}

#[test]
fn a_detached_task_is_cancelled_with_its_work_kept() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let task = repository.start(&["run", "--detach", "--json", "fix it"]).finish().exits(0).json();
    assert_eq!(task["state"], "running");
    let mut hand = Hand::of(&stage);
    let prompt = hand.agent.prompt();
    fs::write(hand.folder.join("half.txt"), "half\n").unwrap();
    let cancel = repository.start(&["task", "cancel", "--json"]);
    hand.agent.expect("session/cancel");
    hand.agent.end(&prompt, "cancelled");
    assert_eq!(cancel.finish().exits(0).json()["state"], "interrupted");
    assert_has(repository.task(&["diff"]).stdout, "+half");
    repository.is_intact();
}

#[test]
fn a_reviewer_can_hold_a_result_back() {
    let world = world_with_git();
    let (alpha, beta) = (world.agent("alpha"), world.agent("beta"));
    let repository = Repository::new(&world, &FILES);
    let running = repository.start(&["run", "--review", "fix the answer"]);
    let mut hand = Hand::of(&alpha);
    hand.writes(&RIGHT);
    let mut reviewer = Hand::of(&beta);
    assert_has(reviewer.agent.answers("OBJECT: it is hard-coded"), "+42");
    let mut again = Hand::of(&alpha);
    assert_has(again.writes(&[]), "it is hard-coded");
    assert_has(running.finish().exits(9).stdout, "it is hard-coded");
    assert!(beta.is_empty());
    assert_eq!(repository.read("answer.txt"), "0\n");
}

#[test]
fn an_objection_that_is_met_goes_to_the_same_reviewer() {
    let world = world_with_git();
    let [alpha, beta, kinder] = ["alpha", "beta", "gamma"].map(|name| world.agent(name));
    let repository = Repository::new(&world, &FILES);
    let running = repository.start(&["run", "--review", "fix the answer"]);
    let mut hand = Hand::of(&alpha);
    hand.writes(&[RIGHT[0], ("debug.txt", "")]);
    let mut reviewer = Hand::of(&beta);
    reviewer.agent.answers("Looks fine, apart from debug.txt.");
    let mut hand = Hand::of(&alpha);
    fs::remove_file(hand.folder.join("debug.txt")).unwrap();
    hand.writes(&[]);
    let mut reviewer = Hand::of(&beta);
    assert_has(reviewer.agent.answers("APPROVE"), "apart from debug.txt");
    assert_has(running.finish().exits(0).stdout, "Changed  answer.txt (");
    assert!(kinder.is_empty());
}

#[test]
fn the_result_is_judged_again_with_edits_made_meanwhile() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let running = repository.start(&["run", "--json", "fix the answer"]);
    let mut hand = Hand::of(&stage);
    repository.write("tests/check.sh", "read a < answer.txt; [ $a = 43 ]\n");
    hand.writes(&RIGHT);
    let task = running.finish().exits(9).json();
    assert_eq!((&task["verdict"], &task["untouched"]), (&json!("failed"), &json!(false)));
    assert_eq!(repository.read("answer.txt"), "0\n");
}

#[test]
fn in_place_the_users_own_edits_outlast_undo_even_in_the_same_file() {
    let world = world_with_git();
    let (stage, repository) =
        (world.agent("alpha"), Repository::new(&world, &[("a.txt", "1\n2\n3\n4\n5\n")]));
    let running = repository.start(&["run", "--in-place", "--check", "true", "count"]);
    let mut hand = Hand::of(&stage);
    let prompt = hand.agent.prompt();
    repository.write("a.txt", "mine\n2\n3\n4\n5\n");
    repository.write("mine.txt", "mine");
    let id = hand
        .agent
        .ask(json!({"toolCallId": "e", "kind": "edit", "locations": [{"path": "a.txt"}]}));
    hand.agent.answer(&id);
    repository.write("a.txt", "mine\n2\n3\n4\ntheirs\n");
    hand.agent.tool(json!({"toolCallId": "e", "status": "completed"}));
    hand.finishes(&prompt, &[]);
    assert_has(running.finish().exits(0).stdout, "Changed  a.txt (2 lines)");
    repository.task(&["undo"]).exits(0);
    assert_eq!(repository.read("a.txt") + &repository.read("mine.txt"), "mine\n2\n3\n4\n5\nmine");
}

#[test]
fn what_a_killed_task_overwrote_in_place_comes_back() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let mut running = repository.start(&["run", "--in-place", "fix the answer"]);
    let mut hand = Hand::of(&stage);
    hand.agent.prompt();
    fs::write(hand.folder.join("new 文.txt"), "overwritten").unwrap();
    running.signal(Signal::KILL);
    running.finish();
    repository.task(&["undo", "--all"]).exits(0);
    repository.is_intact();
}

#[test]
fn cancelling_one_of_an_editors_tasks_leaves_the_other() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let mut editor = Editor::start(&world, &["--target", "echo"]);
    editor.initialize(json!({}));
    let [(_, mut first, stopped), (turn, mut second, prompt)] = [(); 2].map(|()| {
        let setup = editor.call("session/new", json!({"cwd": repository.folder, "mcpServers": []}));
        let turn = editor.prompt(setup["result"]["sessionId"].as_str().unwrap(), "/run fix it");
        let mut hand = Hand::of(&stage);
        let prompt = hand.agent.prompt();
        (turn, hand, prompt)
    });
    let earlier = repository.task(&["list", "--json"]).json()[1]["id"].clone();
    assert_has(repository.task(&["show", earlier.as_str().unwrap()]).stdout, "Now      ");
    let cancel = repository.start(&["task", "cancel", earlier.as_str().unwrap()]);
    first.agent.expect("session/cancel");
    first.agent.end(&stopped, "cancelled");
    cancel.finish().exits(0);
    second.finishes(&prompt, &RIGHT);
    assert_eq!(editor.turn(&turn).stop(), "end_turn");
}

#[test]
fn a_folder_without_git_or_checks_is_never_verified() {
    let world = world_with_git();
    let stage = world.agent("alpha");
    world.run(&["run", "write it"]).exits(2).notes("--in-place");
    world.run(&["run", "--in-place", "--check", " ", "write it"]).exits(2).notes("blank");
    let running = world.start(&["run", "--in-place", "--json", "write it"]);
    let mut hand = Hand::of(&stage);
    hand.writes(&RIGHT);
    assert_eq!(running.finish().exits(9).json()["verdict"], "unverified");
    assert_eq!(world.read("project/answer.txt"), "42\n");
    // The agent has reported no tool call, so the file could be anyone's.
    assert_has(world.run(&["task", "undo"]).exits(0).stdout, "may be your work: answer.txt");
    world.run(&["task", "undo", "--all"]).exits(0);
    assert_eq!(world.project.read_dir().unwrap().count(), 0);
}

#[test]
fn a_check_that_does_not_end_fails() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let check = ["--check", "/bin/sleep 600", "--check-timeout", "100ms"];
    let running = repository.start(&[&["run", "--attempts", "1", "fix it"][..], &check].concat());
    let mut hand = Hand::of(&stage);
    hand.writes(&RIGHT);
    assert_has(running.finish().exits(9).stdout, "did not end within 100ms");
}

#[test]
fn an_editor_runs_a_task_and_sees_its_plan() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let mut editor = Editor::start(&world, &["--target", "echo"]);
    editor.initialize(json!({}));
    let setup = editor.call("session/new", json!({"cwd": repository.folder, "mcpServers": []}));
    let session = setup["result"]["sessionId"].as_str().unwrap();
    editor.ask(session, "/remember the answer is a walrus");
    editor.ask(session, "/recall off");
    let id = editor.prompt(session, "/run fix the answer");
    let mut hand = Hand::of(&stage);
    assert!(!hand.writes(&RIGHT).contains("walrus"));
    let turn = editor.turn(&id);
    assert_eq!(turn.stop(), "end_turn");
    assert_has(turn.text(), "Verified");
    assert_eq!(turn.of_kind("plan").last().unwrap()["entries"][0]["status"], "completed");
    assert_eq!(repository.read("answer.txt"), "42\n");
}

#[test]
fn a_routed_prompt_starts_no_task_against_the_policy() {
    let world = world_with_git();
    let (_stage, repository) = (world.agent("alpha"), Repository::new(&world, &FILES));
    let route = ["router", "route", "--approve-edits", "/run fix the answer"];
    repository.start(&route).finish().exits(5).notes("--approve-all");
    assert_eq!(repository.task(&["list", "--json"]).json(), json!([]));
}

#[test]
fn the_folder_that_the_user_is_in_outlasts_its_last_file() {
    let world = world_with_git();
    let (stage, repository) = (world.agent("alpha"), Repository::new(&world, &[("sub/a", "")]));
    let shell = fs::File::open(repository.folder.join("sub")).unwrap();
    let running = repository.start(&["run", "--cwd", "sub", "--check", "test -e b", "rename a"]);
    let mut hand = Hand::of(&stage);
    let prompt = hand.agent.prompt();
    fs::remove_file(hand.folder.join("a")).unwrap();
    hand.finishes(&prompt, &[("b", ""), ("../top", "top")]);
    running.finish().exits(0);
    assert!(rustix::fs::statat(&shell, "b", rustix::fs::AtFlags::empty()).is_ok());
    assert_eq!(repository.read("top"), "top");
}
