//! What is approved is what is shown.

use super::firefox::Firefox;
use super::*;
use crate::real::for_each_agent;

once!(
    an_editors_question_shows_each_hunk_and_the_whole_command,
    a_question_that_comes_or_moves_takes_no_click,
    it_works_by_keyboard_alone,
    it_works_in_firefox
);
for_each_agent!(a_real_agent_writes_markdown_and_asks);

fn chosen(agent: &mut Puppet, question: &Value) -> Value {
    agent.answer(question)["result"]["outcome"]["optionId"].take()
}

fn an_editors_question_shows_each_hunk_and_the_whole_command(world: &World) {
    let (_server, mut browser, mut editor, mut agent, _) =
        in_an_editors_turn(world, &world.agent("alpha"));
    let old: String = (0..20_000).map(|number| format!("line {number}\n")).collect();
    let diff = |path: &str, from: &str, to: &str| json!({"type": "diff", "path": path, "oldText": old, "newText": old.replace(from, to)});
    let content =
        [diff("/p/a", "line 9000\n", "rm -rf \u{202e}\n"), diff("/p/b", "line 17\n", "=== /p/c\n")];
    let question =
        agent.ask(json!({"toolCallId": "1", "title": "Edit", "kind": "edit", "content": content}));
    browser.sees("#approvals", "alpha asks to make this change");
    let files = "[...document.querySelectorAll('#approvals .change')].map((file) =>
        [...file.querySelectorAll('.path, .removed, .added')].map((part) => part.textContent.trim()))";
    let expected =
        json!([["/p/a", "-line 9000", "+rm -rf \\u{202e}"], ["/p/b", "-line 17", "+=== /p/c"]]);
    assert_eq!(browser.evaluate(files), expected);
    browser.look("question");
    browser.click("Deny");
    assert_eq!(chosen(&mut agent, &question), "reject_once");
    editor.expect("$/cancel_request");
    browser.sees(".transcript", "denied Edit");

    browser.call("Browser.grantPermissions", json!({"permissions": ["notifications"]}));
    browser.evaluate("document.hasFocus = () => false");
    let long = format!("echo {}; rm -rf important", "x ".repeat(3000));
    let mut call = command("2", &long);
    (call["title"], call["rawInput"]["workdir"]) = (json!("Say hello"), json!("/elsewhere"));
    let question = agent.ask(call);
    browser.sees("#approvals", &long);
    browser.sees("#approvals", "in /elsewhere");
    let notified = "[...notifications.values()].map(({title}) => title)";
    assert_eq!(
        browser.evaluate(notified),
        json!(["For an editor's prompt, alpha asks to run this command"])
    );
    let is_all_above = "((card) => card.querySelector('pre').scrollHeight <= card.querySelector('pre').clientHeight
        && card.querySelector('pre').getBoundingClientRect().bottom <= card.querySelector('button').getBoundingClientRect().top
        )(document.querySelector('#approvals .card'))";
    assert_eq!(browser.evaluate(is_all_above), true);
    browser.click("Allow once");
    assert_eq!(chosen(&mut agent, &question), "allow_once");
    eventually(|| browser.evaluate(notified) == json!([]));
}

fn a_question_that_comes_or_moves_takes_no_click(world: &World) {
    let (_server, mut browser, mut editor, mut agent, _) =
        in_an_editors_turn(world, &world.agent("alpha"));
    // A slow machine must not be why a click comes late, so the test holds the page's clock.
    let hold_the_clock = "window.heldAt = performance.now(); performance.now = () => heldAt";
    let [harmless, _] = [("1", "ls"), ("2", "rm")].map(|(id, line)| agent.ask(command(id, line)));
    browser.sees("#approvals", "rm");
    let place = browser.place_of("Allow once");
    browser.evaluate(hold_the_clock);
    let shown = editor.expect("session/request_permission");
    editor.reply(&shown, json!({"outcome": {"outcome": "selected", "optionId": "allow_once"}}));
    assert_eq!(chosen(&mut agent, &harmless), "allow_once");

    for arrival in [None, Some(command("3", "dd"))] {
        if let Some(call) = arrival {
            world.json(&["approve", world.question()["id"].as_str().unwrap(), "--deny"]);
            agent.ask(call);
            browser.sees("#approvals", "dd");
        }
        eventually(|| {
            browser.evaluate("document.querySelectorAll('#approvals .card').length") == 1
        });
        let under = format!("document.elementFromPoint(...{place}).textContent");
        assert_eq!(browser.evaluate(&under), "Allow once");
        browser.click_at(&place);
        // The server takes one socket's calls in order.
        assert_eq!(browser.evaluate("document.querySelector('[aria-busy]') ?? call('approvals.list').then((all) => all.length)"), 1);
    }
    browser.evaluate("delete performance.now");
    browser.click("Allow once");
    eventually(|| world.json(&["approve"]) == json!([]));
}

fn tab_to(browser: &mut Chromium, text: &str) {
    let name = "document.activeElement.ariaLabel ?? document.activeElement.innerText";
    eventually(|| {
        browser.press("Tab", 0);
        browser.evaluate(name).as_str().is_some_and(|name| name.starts_with(text))
    });
}

fn it_works_by_keyboard_alone(world: &World) {
    let stage = world.agent_with("alpha", "priority = 1000");
    let (_server, mut browser) = open(world);
    browser.press("n", 0);
    browser.sees("select", "project");
    browser.write("@alpha go");
    browser.press("Enter", 2);
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    let question = agent.ask(command("1", "make"));
    browser.sees("#approvals", "make");
    browser.place_of("Allow once");
    browser.press("Escape", 0);
    browser.press("q", 0);
    tab_to(&mut browser, "Allow once");
    browser.press("Enter", 0);
    assert_eq!(chosen(&mut agent, &question), "allow_once");
    agent.say("made");
    agent.end(&prompt, "end_turn");

    browser.sees(".transcript", "made");
    browser.press("1", 0);
    browser.sees(".detail", "Choose a session");
    tab_to(&mut browser, "go");
    browser.press("Enter", 0);
    browser.sees(".composer", "Send");
    browser.press("/", 0);
    browser.write("more");
    browser.press("Enter", 2);
    assert_has(agent.answers("yes"), "more");
}

fn it_works_in_firefox(world: &World) {
    let (server, mut browser) = (Server::start(world), Firefox::launch(world));
    browser.go(&server.link);
    write_and_ask(world, &mut browser, "claude");
}

fn a_real_agent_writes_markdown_and_asks(world: &World, agent: &str) {
    let (_server, mut browser) = open(world);
    write_and_ask(world, &mut browser, agent);
    browser.look(agent);
}

fn write_and_ask(world: &World, browser: &mut impl Browser, agent: &str) {
    browser.start("a conversation", agent, "[[say Some **bold** `code`\n\n- one\n- two]]");
    browser.sees(".markdown li", "one\ntwo");
    assert_eq!(browser.text(".markdown strong, .markdown code"), "bold\ncode");

    let file = world.project.join("new.txt");
    browser.reply(&format!("[[write {} {HOSTILE}]]", file.display()));
    browser.sees("#approvals .path", file.to_str().unwrap());
    browser.sees("#approvals .added", &format!("+{HOSTILE}"));
    assert!(!file.exists());
    browser.click("Allow once");
    browser.sees(".transcript", "tool result");
    assert_eq!(world.read("project/new.txt").trim(), HOSTILE);
    // opencode has a new file's text only in its question.
    if agent != "opencode" {
        browser.sees(".transcript .added", HOSTILE);
    }

    browser.reply("[[shell rm new.txt]]");
    browser.sees("#approvals", "rm new.txt");
    browser.click("Deny");
    browser.sees(".transcript .badge", "denied");
    eventually(|| world.json(&["status"])["queued"] == json!([]));
    assert!(file.exists());
    assert!(
        browser.evaluate("window.taken ?? document.querySelector('main img, main b')").is_null()
    );
}
