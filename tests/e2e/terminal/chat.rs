//! The conversation, held to its screens.

use rustix::process::Signal;

use super::Terminal;
use crate::support::*;

struct Chat {
    terminal: Terminal,
    running: Running,
    agent: Puppet,
}

impl Chat {
    /// At 60 columns.
    fn open(world: &World, stage: &Stage) -> Self {
        let (mut terminal, running) = Terminal::run_at(60, world, &[]);
        terminal.wait_for("Type a prompt");
        Self { terminal, running, agent: stage.opened() }
    }

    fn send(&mut self, text: &str) -> Value {
        self.terminal.press(&format!("{text}\r"));
        self.agent.prompt()
    }

    fn answer(&mut self, key: &str, question: &Value) -> Value {
        self.terminal.until(|terminal| terminal.screen().contains("[y] yes"));
        self.terminal.press(key);
        let chosen = self.agent.answer(question)["result"]["outcome"]["optionId"].take();
        self.terminal.until(|terminal| !terminal.screen().contains("[y] yes"));
        chosen
    }
}

fn command(id: &str, command: &str) -> Value {
    json!({"toolCallId": id, "title": command, "kind": "execute", "rawInput": {"command": command}})
}

fn text_of(prompt: &Value) -> &Value {
    &prompt["params"]["prompt"].as_array().unwrap().last().unwrap()["text"]
}

#[test]
fn markdown_in_any_pieces_gives_one_screen_and_no_control_sequence_gets_through() {
    let mut world = World::new();
    world.set_env("NO_COLOR", 1);
    let mut chat = Chat::open(&world, &world.agent("alpha"));
    let prompt = chat.send("为什么这么慢?");
    let answer = "# Why\n\nIt is **slow**\x1b]0;title\x07 because 每次调用都会重新读取整个文件然后再从头开始解析它的全部内容。\n\n\
        - one\n- two\n\n| name | ms |\n|---|--:|\n| 读取 | 120 |\n\n```rust\nlet x = 1;\n```\n";
    answer
        .chars()
        .collect::<Vec<_>>()
        .chunks(3)
        .for_each(|piece| chat.agent.say(&String::from_iter(piece)));
    chat.agent.tool(
        json!({"toolCallId": "r", "title": "Read main.rs", "kind": "read", "status": "completed"}),
    );
    chat.agent.end(&prompt, "end_turn");
    chat.terminal.shows(include_str!("markdown.screen"));
    let written = String::from_utf8_lossy(&chat.terminal.written);
    let colours = ["[38;", "[31m", "[32m", "[33m", "[36m"];
    assert!(
        !written.contains("\x1b]") && !colours.iter().any(|own| written.contains(own)),
        "{written:?}"
    );
}

#[test]
fn an_overwrite_is_shown_as_hunks_and_can_be_taken_back() {
    let world = World::new();
    let path = world.write("project/calc.js", "keep\na - b\n");
    let mut chat = Chat::open(&world, &world.agent("alpha"));
    let prompt = chat.send("fix it");
    let change =
        json!([{"type": "diff", "path": path, "oldText": null, "newText": "keep\na + b\n"}]);
    let call = json!({"toolCallId": "e", "title": "Write calc.js", "kind": "edit", "content": change, "locations": [{"path": path}]});
    chat.agent.tool(call.clone());
    let question = chat.agent.ask(call);
    chat.terminal.shows(include_str!("question.screen"));
    assert_eq!(chat.answer("y", &question), "allow_once");
    world.write("project/calc.js", "keep\na + b\n");
    chat.agent.tool(json!({"toolCallId": "e", "status": "completed"}));
    chat.agent.end(&prompt, "end_turn");
    chat.terminal.wait_for("Changed calc.js");
    chat.terminal.press("/undo\r");
    chat.terminal.wait_for("Took back turn 1");
    assert_eq!(world.read("project/calc.js"), "keep\na - b\n");
    assert_has(chat.send("and now?"), "calc.js");
}

#[test]
fn only_a_key_that_is_meant_answers_a_question() {
    let world = World::new();
    let mut chat = Chat::open(&world, &world.agent("alpha"));
    let prompt = chat.send("test it");
    chat.terminal.press("y");
    chat.terminal.wait_for("> y");
    let question = chat.agent.ask(command("1", "rm -r build"));
    chat.terminal.wait_for("[y] yes");
    chat.terminal.press("say any");
    chat.terminal.wait_for("> ysay any");
    assert_eq!(chat.answer("n", &question), "reject_once");

    let question = chat.agent.ask(command("2", "cargo test one"));
    assert_eq!(chat.answer("a", &question), "allow_once");
    let question = chat.agent.ask(command("3", "cargo test two"));
    assert_eq!(chat.agent.answer(&question)["result"]["outcome"]["optionId"], "allow_once");
    let question = chat.agent.ask(command("4", "cargo test; rm x"));
    assert_eq!(chat.answer("n", &question), "reject_once");
    chat.agent.end(&prompt, "end_turn");
}

#[test]
fn typing_queues_a_paste_stays_whole_and_escape_cancels() {
    let world = World::new();
    world.write("project/src/policy.rs", "");
    let mut chat = Chat::open(&world, &world.agent("alpha"));
    let first = chat.send("one");
    chat.terminal.press("\x1b[200~two\rlines\x1b[201~\r");
    chat.terminal.wait_for("lines");
    chat.agent.say("done");
    chat.agent.end(&first, "end_turn");
    let second = chat.agent.prompt();
    assert_eq!(text_of(&second), "two\nlines");
    chat.terminal.press("\x1b");
    chat.agent.expect("session/cancel");
    chat.agent.end(&second, "cancelled");
    chat.terminal.press("see @pol");
    chat.terminal.wait_for("@src/policy.rs");
    assert_has(chat.send("\t"), "resource_link");
}

#[test]
fn it_wraps_anew_after_a_resize() {
    let world = World::new();
    let mut chat = Chat::open(&world, &world.agent("alpha"));
    let line = "word ".repeat(18);
    chat.terminal.resize(100);
    chat.terminal.press(&line);
    chat.terminal.until(|terminal| terminal.screen().contains(line.trim()));
    let prompt = chat.send("");
    chat.agent.say(&line.to_uppercase());
    chat.agent.end(&prompt, "end_turn");
    chat.terminal.until(|terminal| terminal.screen().contains(line.to_uppercase().trim()));
}

#[test]
fn the_terminal_is_left_sane_and_the_conversation_goes_on_in_an_editor() {
    for signal in [None, Some(Signal::TERM), Some(Signal::HUP)] {
        let world = World::new();
        let mut chat = Chat::open(&world, &world.agent("alpha"));
        chat.terminal.press("remember teal\r");
        chat.agent.answers("noted");
        chat.terminal.shows("noted\n\n>\nalpha · ask");
        assert!(!chat.terminal.is_as_a_shell_needs_it());
        match signal {
            Some(signal) => chat.running.signal(signal),
            None => chat.terminal.press("\x04"),
        }
        chat.running.finish();
        chat.terminal.until(Terminal::is_as_a_shell_needs_it);

        let session = world.json(&["session", "list"])[0]["id"].take();
        let mut editor = world.editor();
        editor.request(
            "session/load",
            json!({"sessionId": session, "cwd": world.project, "mcpServers": []}),
        );
        editor.until(|message| message.to_string().contains("noted"));
    }
}

#[test]
fn resume_searches_the_earlier_conversations() {
    let world = World::new();
    for prompt in ["about parsing", "about caching"] {
        world.run(&["ask", "--target", "echo", prompt]).exits(0);
    }
    let (mut terminal, _running) = Terminal::run_at(60, &world, &["--target", "echo"]);
    terminal.wait_for("Type a prompt");
    terminal.press("/resume\r");
    terminal.wait_for("Type to search");
    terminal.press("pars\r");
    terminal.wait_for("> about parsing");
    assert!(!terminal.screen().contains("caching"));
}
