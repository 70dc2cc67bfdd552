//! Tasks on the page.

use super::*;
use crate::tasks::git;

once!(
    each_attempt_has_its_own_diff_and_checks,
    a_stopped_task_shows_its_work_and_its_cause,
    an_action_applies_only_to_what_is_drawn
);

fn repository(world: &World, folder: &str) {
    world
        .write(&format!("{folder}/.tower.toml"), "checks = ['cat app.txt; grep -q fixed app.txt']");
    world.write(&format!("{folder}/app.txt"), "broken\n");
    let place = world.root.join(folder);
    for args in ["init", "config user.name t", "config user.email t@t", "add .", "commit -m first"]
    {
        git(
            world,
            &Vec::from_iter(["-C", place.to_str().unwrap()].into_iter().chain(args.split(' '))),
        );
    }
}

/// In the task's copy, as the agent sees it.
fn edit(world: &World, agent: &Puppet, text: &str) {
    std::fs::write(agent.sees(world.project.join("app.txt").to_str().unwrap()), text).unwrap();
}

fn each_attempt_has_its_own_diff_and_checks(world: &World) {
    repository(world, "project");
    let stage = world.agent("alpha");
    let (_server, mut browser) = open(world);
    browser.start("a checked task", "alpha", "fix app.txt");
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    agent.ask(command("1", "make app"));
    browser.sees(".detail", "Now: waiting for your answer above: make app");
    browser.click("Allow once");
    eventually(|| browser.text("#approvals").is_empty());
    edit(world, &agent, "half done\n");
    agent.say("First **try**.");
    agent.end(&prompt, "end_turn");
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    edit(world, &agent, "fixed\n");
    // The user's own edit keeps the result out of their files.
    world.write("project/app.txt", "mine\n");
    agent.say("Second try.");
    agent.end(&prompt, "end_turn");

    browser.sees(".list", "not applied");
    browser.click("Attempt 1");
    for (attempt, shown) in [(1, ["Second try.", "+fixed"]), (2, ["First try.", "+half done"])] {
        shown.iter().for_each(|text| browser.sees(&format!(".attempt:nth-child({attempt})"), text));
    }
    browser.sees(".attempt:nth-child(2)", "failed cat app.txt");
    assert!(!browser.text(".attempt:nth-child(1)").contains("half done"));
    assert!(!browser.text(".detail").contains("--"));
    browser.look("task");

    browser.click("Apply");
    browser.sees("dialog", "a merge puts both versions into the files");
    browser.click("Back");
    world.write("project/app.txt", "broken\n");
    browser.click("Apply");
    browser.click("Undo");
    browser.sees(".list", "undone\nproject");
    assert_eq!(world.read("project/app.txt"), "broken\n");
    browser.click("Commit");
    browser.click("Commit");
    browser.sees(".detail", "committed as");
    assert_eq!(world.read("project/app.txt"), "fixed\n");
    assert!(!browser.text("#view").to_lowercase().contains("not applied"));

    browser.click("Undo");
    browser.sees(".list", "undone");
    browser.fill("Answer the agent", "once more");
    browser.click("Reply");
    browser.sees(".detail", "running");
    assert!(!browser.text(".detail").contains("committed as"));
    browser.click("Cancel");
    browser.sees(".list", "cancelled");
}

fn a_stopped_task_shows_its_work_and_its_cause(world: &World) {
    repository(world, "project");
    let stage = world.agent("alpha");
    let (_server, mut browser) = open(world);
    browser.start("a checked task", "alpha", "fix app.txt");
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    edit(world, &agent, "begun\n");
    browser.click("Cancel");
    agent.expect("session/cancel");
    agent.end(&prompt, "cancelled");
    browser.sees(".detail", "+begun");
    browser.sees(".list", "cancelled");

    browser.click("Resume");
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    agent.fail(&prompt, -32603, "You have hit your usage limit");
    browser.sees(".detail", "Cause: alpha is out of quota");
    assert!(!browser.text(".detail").contains("--"));
    browser.look("stopped-task");
}

fn an_action_applies_only_to_what_is_drawn(world: &World) {
    world.scripted_agent("alpha", "ask.by_itself = true");
    for folder in ["other", "project"] {
        repository(world, folder);
        let cwd = world.root.join(folder);
        let text = format!("say in {folder}\nwrite app.txt fixed");
        world.json(&[
            "run",
            "--target",
            "alpha",
            "--no-plan",
            "--cwd",
            cwd.to_str().unwrap(),
            &text,
        ]);
    }
    std::fs::rename(world.root.join("other"), world.root.join("moved")).unwrap();
    let (_server, mut browser) = open(world);
    browser.click("Tasks");
    browser.click("say in project");
    browser.sees(".detail", "+fixed");
    browser.click("say in other");
    browser.sees(".detail h2", "say in other");
    browser.click("Undo");
    browser.sees("#failure", "has gone");
    assert_has(world.read("project/app.txt"), "fixed");
    browser.evaluate("location.hash = 'tasks/ffffffff'");
    browser.sees(".detail", "there is no such task (see Tasks)");
    assert_eq!(browser.text(".detail button"), "");

    browser.click("say in project");
    browser.fill("Answer the agent", "write more.txt fixed");
    browser.click("Reply");
    browser.sees(".detail", "The task before");
    browser.sees(".detail .path", "more.txt");
}
