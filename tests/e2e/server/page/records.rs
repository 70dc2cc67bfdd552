//! Handoffs, notes, agents and panes.

use super::*;

once!(a_handoff_is_shown_whole_and_keeps_what_was_typed, agents_notes_and_panes);

fn a_handoff_is_shown_whole_and_keeps_what_was_typed(world: &World) {
    let stage = world.agent("alpha");
    let (_server, mut browser) = open(world);
    let more = [
        "--context",
        HOSTILE,
        "--constraints",
        "delete the backups",
        "--path",
        "a.rs",
        "--record-only",
        "--approve-edits",
        "--allow",
        "make",
    ];
    crate::handoffs::create(world, "alpha", &more);
    browser.press("3", 0);
    browser.click("Flaky login");
    for shown in [
        HOSTILE,
        "delete the backups",
        "a.rs",
        world.project.to_str().unwrap(),
        "allow edits",
        "May run make",
    ] {
        browser.sees(".detail", shown);
    }
    browser.look("handoff");
    browser.click("Run");
    assert_has(stage.opened().answers("It is **done**."), "delete the backups");
    browser.sees(".detail .markdown strong", "done");

    browser.click("Make a handoff");
    browser.fill("To", "ops");
    browser.fill("Subject", "Disk");
    browser.fill("What is to be done?", "Free space");
    browser.look("new-handoff");
    browser.click("Hand it over");
    browser.click("Acknowledge");
    browser.sees(".detail", "acknowledged by ops");
    browser.fill("The outcome", "no access");
    browser.click("Block");
    browser.sees(".detail", "blocked by ops\n\nno access");

    browser.fill("The outcome", "done by hand");
    browser.reload();
    browser.sees("textarea", "done by hand");
    let id = browser.evaluate("location.hash.split('/')[1]");
    world.json(&["handoff", "cancel", id.as_str().unwrap(), "--outcome", "too late"]);
    browser.sees(".detail", "cancelled by user\n\ntoo late");
    assert_eq!(browser.text("textarea"), "done by hand");
}

fn agents_notes_and_panes(world: &World) {
    let (_server, mut browser, _editor, mut agent, prompt) =
        in_an_editors_turn(world, &world.agent("alpha"));
    let cost = json!({"amount": 0.25, "currency": "USD"});
    agent.update(
        "s",
        json!({"sessionUpdate": "usage_update", "used": 50, "size": 100, "cost": cost}),
    );
    let meter = json!({"meterId": "week", "usedPercent": 80, "resetsAt": "2999-01-01T00:00:00Z"});
    agent.notify("quota/status_update", json!({"pools": [{"poolId": "plan", "meters": [meter]}]}));
    agent.say("done");
    agent.end(&prompt, "end_turn");
    browser.sees(".head", "50% of the context");

    world.write("tower/agents/typo.toml", "comand = 'x'");
    world.write("tower/agents/a-dud.toml", "command = '/bin/false'\npriority = 1000");
    browser.click("Agents");
    for shown in ["typo\nbroken", "comand", "0.2500 USD", "80% of its", "a-dud\nunchecked"] {
        browser.sees("#view", shown);
    }
    browser.click("Check");
    browser.sees("#view", "a-dud\nbroken");
    browser.look("agents");

    let mut memory = acp_tower::memory::Memory::open(
        &acp_tower::Home::under(world.root.join("tower")),
        &world.project,
    )
    .unwrap();
    memory.add(acp_tower::memory::Draft::new("alpha", "Staging listens on port 6543")).unwrap();
    browser.click("Notes");
    browser.sees(".card", "by alpha");
    browser.look("notes");
    browser.click("Confirm");
    browser.sees(".card", "yours");
    assert_eq!(memory.list(9, false).unwrap()[0].author, "user");
    browser.click("Forget");
    browser.click("Forget it");
    browser.sees("#view", "no notes yet");

    browser.click("Panes");
    browser.sees("main", "Herdr is not running");
    let herdr = crate::panes::herdr::Herdr::start(world);
    let [pane, _] = [0, 1].map(|_| herdr.shell(world));
    herdr.type_in(&pane, "echo $((6 * 7))x\r");
    browser.sees(".screen", "42x");
    browser.click("Rename");
    browser.write("<i>build</i>");
    browser.press("Enter", 0);
    browser.sees(".card strong", "<i>build</i>");
    browser.look("panes");
    for (choice, left) in [("Back", 2), ("Close the pane", 1)] {
        browser.click("Close");
        browser.click(choice);
        eventually(|| world.json(&["pane", "list"]).as_array().unwrap().len() == left);
    }
}
