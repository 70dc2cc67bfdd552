//! The page in a real browser, inside the rig.

use super::browser::Browser;
use super::client::Server;
use crate::real::once;
use crate::support::*;

once!(
    a_turn_streams_in_and_its_write_is_approved,
    a_long_session_stays_light,
    tasks_handoffs_and_panes
);

const HOSTILE: &str =
    r#"<img src=x onerror="window.taken=1"><script>window.taken=1</script><b>bold</b>"#;

fn open(world: &World) -> (Server, Browser) {
    let (server, mut browser) = (Server::start(world), Browser::start(world));
    browser.go(&server.link);
    browser.sees("#link", "live");
    (server, browser)
}

fn send(browser: &mut Browser, mode: &str, text: &str) {
    browser.sees("#target", "claude");
    eventually(|| browser.evaluate("text.value === '' && !send.disabled") == true);
    browser.evaluate(&format!(
        "mode.value = '{mode}'; target.value = 'claude'; document.activeElement.blur()"
    ));
    browser.press("/", 0);
    browser.write(text);
    browser.press("Enter", 2);
}

fn a_turn_streams_in_and_its_write_is_approved(world: &World) {
    let (server, mut browser) = open(world);
    browser.sees("main", "No sessions yet");
    assert_eq!(browser.evaluate("location.search"), "");
    browser.look("empty");

    send(&mut browser, "prompt", "[[slow 60]]");
    browser.sees(".transcript", "claude was chosen: it was named");
    browser.sees(".transcript", "tick 2");
    browser.click("Cancel the turn");
    browser.sees(".transcript", "stopped early: cancelled");

    send(&mut browser, "reply", &format!("[[say {HOSTILE}!]]"));
    eventually(|| browser.text(".transcript").matches(HOSTILE).count() == 2);
    assert_eq!(
        browser.evaluate("[window.taken, document.querySelector('main img, main b, main script')]"),
        json!([null, null])
    );

    let file = world.project.join("new.txt");
    send(&mut browser, "reply", &format!("[[write {} {HOSTILE}]]", file.display()));
    browser.sees("#approvals", &format!("+{HOSTILE}"));
    browser.look("approval");
    assert!(!file.exists());
    browser.click("Allow once");
    browser.sees(".transcript", "tool result");
    assert_eq!(world.read("project/new.txt").trim(), HOSTILE);
    assert_eq!(
        (browser.evaluate("window.taken"), browser.text("#approvals")),
        (Value::Null, String::new())
    );

    let port = server.host.split(':').nth(1).unwrap().to_owned();
    drop(server);
    browser.sees("#trouble", "does not answer");
    browser.look("disconnected");
    let server = Server::on_port(world, &port);
    browser.sees("#trouble", "not signed in");
    let view = browser.evaluate("location.hash");
    browser.call(
        "Page.navigate",
        json!({"url": format!("{}{}", server.link, view.as_str().unwrap())}),
    );
    browser.sees("#link", "live");
    browser.evaluate("window.before = 1");
    browser.call("Page.reload", json!({}));
    eventually(|| browser.evaluate("window.before").is_null());
    browser.sees(".transcript", "tool result");
    world.json(&["token", "revoke", world.json(&["token", "list"])[1]["id"].as_str().unwrap()]);
    browser.sees("#trouble", "not signed in");
    assert!(!browser.text("body").contains("tool result"));
    assert!(browser.faults.is_empty());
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
         new MutationObserver(() => { window.shown = Date.now(); }).observe(view, {childList: true, subtree: true});",
    );
    browser.click("go");
    browser.sees(".transcript", "message 9999 ");
    let mut delays = Vec::new();
    for number in 10_000..10_040 {
        let sent = jiff::Timestamp::now().as_millisecond();
        say(number..number + 1);
        browser.sees(".transcript > :last-child", &format!("message {number} "));
        delays.push(browser.evaluate("window.shown").as_i64().unwrap() - sent);
    }
    say(10_040..20_000);
    browser.sees(".transcript > :last-child", "message 19999 ");
    assert!(
        browser.evaluate("document.querySelector('.transcript').childElementCount").as_u64()
            < Some(300)
    );
    delays.sort();
    let frames = browser.evaluate("frames_.sort((a, b) => b - a); [frames_[0], frames_[frames_.length / 20 | 0]].map(Math.round)");
    println!(
        "measured: a message shows after {} ms (median), {} ms (most); longest and 95th percentile frame, ms: {frames}",
        delays[20], delays[39]
    );

    browser.call("Page.reload", json!({}));
    eventually(|| browser.evaluate("window.shown").is_null());
    browser.sees(".transcript", "message 19999 ");
    while !browser.text(".transcript").contains("message 18000 ") {
        browser.click("Show earlier");
    }
    let numbers = browser.evaluate("[...document.querySelectorAll('.transcript .text')].map((own) => Number(own.innerText.split(' ')[1]))");
    assert_eq!(numbers, json!((numbers[0].as_u64().unwrap()..20_000).collect::<Vec<_>>()));
}

fn tasks_handoffs_and_panes(world: &World) {
    world.write("project/.tower.toml", "checks = ['echo looking for it; test -f new.txt']");
    for args in ["init", "add .", "-c user.name=t -c user.email=t@t commit -m first"] {
        crate::tasks::git(world, &args.split(' ').collect::<Vec<_>>());
    }
    let (_server, mut browser) = open(world);
    send(&mut browser, "task", "add the file [[shell echo hello > new.txt]]");
    browser.sees("#approvals", "echo hello > new.txt");
    browser.sees(".detail", "looking for it");
    browser.evaluate("document.querySelector('#approvals button').focus()");
    browser.press("Enter", 0);
    browser.sees(".detail", "+hello");
    browser.sees(".detail", "applied\nUndo");
    browser.look("task");
    assert_eq!(world.read("project/new.txt"), "hello\n");

    browser.press("4", 0);
    browser.sees("main", "1 of 1 verified");
    browser.look("agents");

    browser.press("3", 0);
    let id = crate::handoffs::create(world, "ops", &["--context", HOSTILE]);
    browser.click("Flaky login");
    browser.sees(".detail", HOSTILE);
    browser.click("Close");
    browser.write("done by hand");
    browser.press("Enter", 0);
    browser.sees(".detail", "closed by ops");
    browser.look("handoff");
    assert_eq!(crate::handoffs::show(world, &id)["outcome"], "done by hand");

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
    assert!(browser.faults.is_empty());
}
