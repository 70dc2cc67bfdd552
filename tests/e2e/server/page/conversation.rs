//! The box, the queue, and signing in. Nothing that was typed vanishes.

use super::*;

once!(
    a_refused_prompt_stays_in_its_box,
    follow_ups_wait_in_sight_and_can_be_withdrawn,
    a_new_conversation_goes_to_the_chosen_project,
    only_a_restart_or_a_revocation_signs_out
);

fn a_refused_prompt_stays_in_its_box(world: &mut World) {
    let (path, browser) = (world.root.join("bin"), Chromium::launch(world));
    world.set_env("PATH", path.display());
    world.set_env("TOWER_TOOL_FOLDERS", "");
    let (server, mut browser) = (Server::start(world), browser);
    browser.go(&server.link);
    browser.sees("#view", "No sessions yet");
    browser.look("empty");
    browser.start("a conversation", "automatic", "fix the failing build");
    browser.sees(".composer .banner", "installed");
    browser.look("refused");
    browser.reload();
    assert_eq!(browser.text("textarea"), "fix the failing build");
    assert_eq!(world.json(&["session", "list", "--all"]), json!([]));

    browser.evaluate("enter(document.querySelector('textarea'), 'a line of a long log, with 中文 in it\\n'.repeat(30_000))");
    browser.click("Start");
    browser.sees(".composer .banner", "over 1 MiB");
    assert_eq!(browser.evaluate("document.querySelector('textarea').value.length"), 1_080_000);
    browser.evaluate("enter(document.querySelector('textarea'), '')");
    browser.start("a conversation", "echo", "still alive");
    browser.sees(".transcript .markdown", "still alive");
}

fn follow_ups_wait_in_sight_and_can_be_withdrawn(world: &World) {
    let stage = world.agent("alpha");
    let (_server, mut browser, mut editor, mut agent, prompt) = in_an_editors_turn(world, &stage);
    for text in ["second", "third", "fourth"] {
        browser.reply(text);
        browser.sees(".queue", text);
    }
    browser.look("queue");
    browser.click("Withdraw");
    browser.sees("textarea", "second");
    browser.click("Cancel the turn");
    agent.expect("session/cancel");
    agent.end(&prompt, "cancelled");
    browser.sees(".transcript", "The turn was cancelled.");
    browser.reload();
    browser.sees("textarea", "third\n\nfourth\n\nsecond");
    eventually(|| world.json(&["status"])["queued"] == json!([]));

    browser.click("Send");
    // The page's prompt runs in the sandbox, so in a process of its own.
    let mut agent = stage.opened();
    assert_has(agent.answers("from the page"), r"third\n\nfourth\n\nsecond");
    editor.until(|message| message["params"]["update"]["content"]["text"] == "from the page");
    assert_eq!(world.json(&["session", "list"]).as_array().unwrap().len(), 1);

    browser.reply("fifth");
    let prompt = agent.prompt();
    let question = agent.ask(command("1", "make"));
    browser.sees("#approvals", "make");
    browser.click("Cancel the turn");
    assert_eq!(agent.answer(&question)["result"]["outcome"]["outcome"], "cancelled");
    agent.end(&prompt, "cancelled");
    eventually(|| world.json(&["status"])["queued"] == json!([]));

    browser.evaluate("window.other = window.open(location.href); 0");
    let others_box = "other.document.querySelector('.composer textarea')?.value";
    eventually(|| browser.evaluate(others_box) == "");
    browser.evaluate("enter(document.querySelector('textarea'), 'in both tabs')");
    eventually(|| browser.evaluate(others_box) == "in both tabs");
}

fn a_new_conversation_goes_to_the_chosen_project(world: &World) {
    let other = world.write("other/file", "").parent().unwrap().to_owned();
    let here = ["ask", "--target", "echo", "about herons"];
    world.run(&here).exits(0);
    world
        .run(&["ask", "--target", "echo", "--cwd", other.to_str().unwrap(), "about otters"])
        .exits(0);
    let (_server, mut browser) = open(world);
    browser.fill("Search", "otter");
    eventually(|| !browser.text(".list").contains("herons"));
    browser.sees(".list", "about otters\nother");

    browser.click("New");
    browser.choose("Project", "other");
    browser.choose("Permissions", "deny everything");
    browser.reload();
    browser.look("new");
    browser.start("a conversation", "echo", "over there");
    browser.sees(".head", other.to_str().unwrap());
    browser.sees(".transcript .markdown", "over there");
    browser.reload();
    let chosen = "[...document.querySelectorAll('.composer select')].map(own => own.value).join()";
    eventually(|| browser.evaluate(chosen) == "echo,deny_all");
    browser.reply("and again");
    browser.sees(".transcript .markdown", "over there\nand again");
}

fn only_a_restart_or_a_revocation_signs_out(world: &World) {
    world.run(&["ask", "--target", "echo", "private words"]).exits(0);
    let (server, mut browser) = open(world);
    assert_eq!(browser.evaluate("location.search"), "");
    let (port, old_link) = (server.host.split(':').nth(1).unwrap().to_owned(), server.link.clone());
    drop(server);
    browser.sees("#trouble", "does not answer");
    browser.look("disconnected");
    let server = Server::on_port(world, &port);
    browser.sees("#signed-out", "To get a new link");
    browser.look("signed-out");
    for link in [&server.link, &old_link] {
        browser.evaluate("window.isOld = true");
        browser.go(link);
        eventually(|| browser.evaluate("window.isOld").is_null());
        browser.sees(".list", "private words");
    }
    world.json(&["token", "revoke", world.json(&["token", "list"])[1]["id"].as_str().unwrap()]);
    browser.sees("#signed-out", "not signed in");
    assert!(!browser.text("body").contains("private words"));
}
