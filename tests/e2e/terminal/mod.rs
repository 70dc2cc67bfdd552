//! A person at the terminal.

mod chat;
mod screen;

pub use self::screen::Terminal;
use crate::support::*;

#[test]
fn the_person_is_asked_and_sees_the_whole_command() {
    let world = World::new();
    let stage = world.agent("alpha");
    for (typed, chosen, code) in [("y\n", "allow_once", 0), ("\n", "reject_once", 5)] {
        let (mut terminal, running) = Terminal::run(&world, &["router", "route", "go"]);
        let mut agent = stage.opened();
        let prompt = agent.prompt();
        terminal.wait_for("alpha is working");
        let input = json!({"command": "ls\x1b[2K; rm x"});
        let asked = agent
            .ask(json!({"toolCallId": "c", "title": "ls", "kind": "execute", "rawInput": input}));
        terminal.wait_for(r"ls\u{1b}[2K; rm x");
        terminal.wait_for("Allow once?");
        terminal.press(typed);
        assert_eq!(agent.answer(&asked)["result"]["outcome"]["optionId"], chosen);
        agent.say("all done");
        agent.end(&prompt, "end_turn");
        terminal.wait_for("all done");
        running.finish().exits(code);
    }
}
