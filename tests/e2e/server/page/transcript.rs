//! What a transcript shows, and that an agent's text stays text.

use super::*;

once!(all_that_an_agent_sends_is_drawn, each_ending_has_its_own_words, a_long_session_stays_light);

/// One pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn all_that_an_agent_sends_is_drawn(world: &World) {
    let (_server, mut browser, _editor, mut agent, prompt) =
        in_an_editors_turn(world, &world.agent("alpha"));
    let pieces = [
        "# Plan\n\nSome **bo".to_owned(),
        "ld** words\n\n```rust\nfn main() {\n".into(),
        "    // * no list\n}\n```\n\n| a | b |\n|---|---|\n| 中文 | 2 |\n\n".into(),
        format!(
            "{HOSTILE}\n\n![pixel](http://127.0.0.1:9/a.png) [run](javascript:alert(1)) [docs](https://example.com/x)"
        ),
    ];
    for (piece, shown) in
        pieces.iter().zip(["Some", "fn main", "中文", "docs (https://example.com/x)"])
    {
        agent.say(piece);
        browser.sees(".markdown", shown);
    }
    let drawn = [".markdown strong", ".markdown .code-comment", ".markdown td", ".markdown a"];
    assert_eq!(
        drawn.map(|part| browser.text(part)),
        ["bold", "// * no list", "中文\n2", "pixel\ndocs"]
    );
    browser.sees(".markdown", HOSTILE);

    let text = |text: &str| json!({"type": "content", "content": {"type": "text", "text": text}});
    let link = json!({"type": "content", "content": {"type": "resource_link", "uri": "https://example.com/log", "name": "the log"}});
    let diff = json!({"type": "diff", "path": "/p/a.txt", "oldText": "old\n", "newText": "new\n"});
    agent.tool(json!({"toolCallId": "1", "title": "Edit", "kind": "edit", "content": [diff]}));
    agent.tool(json!({"toolCallId": "1", "status": "completed", "content": [text("first part"), text("second part"), link]}));
    agent.tool(json!({"toolCallId": "2", "title": "Build", "kind": "execute"}));
    for data in ["one\n", "\u{1b}[31mtwo\n"] {
        agent.tool(json!({"toolCallId": "2", "_meta": {"terminal_output": {"data": data}}}));
    }
    let image = json!({"type": "image", "mimeType": "image/png", "data": PNG});
    agent.update("s", json!({"sessionUpdate": "agent_message_chunk", "content": image}));
    let steps = [json!({"content": "tidy up", "priority": "low", "status": "pending"})];
    agent.update("s", json!({"sessionUpdate": "plan", "entries": steps}));
    agent.end(&prompt, "end_turn");
    browser.click("not finished Build");
    for shown in
        ["/p/a.txt", "-old", "+new", "first part", "second part", "the log", "one\ntwo", "tidy up"]
    {
        browser.sees(".transcript", shown);
    }
    let loaded = "[window.taken, performance.getEntriesByType('resource').filter((one) => !one.name.startsWith(origin)).length,
        [...document.images].map((image) => image.naturalWidth)]";
    assert_eq!(browser.evaluate(loaded), json!([null, 0, [1]]));
    browser.look("transcript");
}

fn each_ending_has_its_own_words(world: &World) {
    world.config("approval_wait = '1s'");
    let stage = world.agent("alpha");
    let (_server, mut browser) = open(world);
    browser.start("a conversation", "alpha", "go");
    let mut agent = stage.opened();
    let prompt = agent.prompt();
    let question = agent.ask(command("late", "make late"));
    agent.answer(&question);
    agent.end(&prompt, "max_tokens");
    browser.sees(".transcript", "expired make late");
    browser.sees(".transcript", "cut short by the agent's token limit");
    // Nobody has chosen this, so it is a failure, and its hint names the page's controls.
    browser.sees(".queue", "choose “allow everything”");
    assert!(!browser.text(".detail").contains("--"));
    browser.click("Dismiss");
    eventually(|| browser.text(".queue").is_empty());

    browser.reply("again");
    agent.prompt();
    agent.tool(command("slow", "make slow"));
    browser.sees(".transcript", "make slow");
    let host = world.json(&["status"])["towers"][0]["pid"].as_i64().unwrap();
    let host = rustix::process::Pid::from_raw(host as i32).unwrap();
    rustix::process::kill_process(host, rustix::process::Signal::KILL).unwrap();
    browser.sees(".transcript", "cut off make slow\nThe turn was cut off");
}

fn a_long_session_stays_light(world: &World) {
    let stage = world.agent("alpha");
    let mut editor = world.editor_offering(json!({}));
    let session = editor.session();
    editor.prompt(&session, "@alpha go");
    let mut agent = stage.opened();
    agent.prompt();
    let mut say = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            let mut message = chunk(&format!(
                "message {number} of a long session, with a line's worth of ordinary words in it."
            ));
            message["messageId"] = json!(number.to_string());
            agent.update("s", message);
            editor.line();
        }
    };
    say(0..10_000);
    let (_server, mut browser) = open(world);
    browser.evaluate(
        "window.frames_ = []; let last = performance.now();
         requestAnimationFrame(function step(now) { frames_.push(now - last); last = now; requestAnimationFrame(step); });
         new MutationObserver((changes) => { if (changes.some(({target}) => target.closest('.transcript'))) window.shown = Date.now(); }).observe(document.querySelector('.detail'), {childList: true, subtree: true});",
    );
    browser.click("go");
    browser.sees(".transcript", "message 9999 ");
    let mut delays = Vec::new();
    for number in 10_000..10_040 {
        let sent = jiff::Timestamp::now().as_millisecond();
        say(number..number + 1);
        browser.sees(".transcript .text:last-child", &format!("message {number} "));
        delays.push(browser.evaluate("window.shown").as_i64().unwrap() - sent);
    }
    say(10_040..20_000);
    browser.sees(".transcript .text:last-child", "message 19999 ");
    assert!(
        browser.evaluate("document.querySelector('.transcript > div').childElementCount").as_u64()
            < Some(300)
    );
    delays.sort();
    let frames = browser.evaluate("frames_.sort((a, b) => b - a); [frames_[0], frames_[frames_.length / 20 | 0]].map(Math.round)");
    println!(
        "measured: a message shows after {} ms (median), {} ms (most); longest and 95th percentile frame, ms: {frames}",
        delays[20], delays[39]
    );

    browser.reload();
    browser.sees(".transcript", "message 19999 ");
    while !browser.text(".transcript").contains("message 18000 ") {
        browser.click("Show earlier");
    }
    let numbers = browser.evaluate("[...document.querySelectorAll('.transcript .text')].map((own) => Number(own.innerText.split(' ')[1]))");
    assert_eq!(numbers, json!((numbers[0].as_u64().unwrap()..20_000).collect::<Vec<_>>()));

    browser.click("To the start");
    browser.sees(".transcript", "message 0 of");
    browser.click("Show later");
    browser.sees(".transcript", "message 300 of");
    assert!(!browser.text(".transcript").contains("message 19999 "));
    browser.click("To the end");
    browser.sees(".transcript", "message 19999 ");
}
