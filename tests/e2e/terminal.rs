//! `tower router route` with a person at the terminal.

use std::fs::File;
use std::io::{Read, Write};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use crate::support::*;

pub struct Terminal {
    master: File,
    screen: Vec<u8>,
}

impl Terminal {
    pub fn run(world: &World, args: &[&str]) -> (Self, Running) {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = || rustix::fs::open(&name, flags, Mode::empty()).unwrap();
        let mut command = world.command(args);
        command.env("TERM", "xterm").stdin(device()).stdout(device()).stderr(device());
        (Self { master: master.into(), screen: Vec::new() }, Running::of(&mut command))
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    pub fn wait_for(&mut self, text: &str) {
        while !String::from_utf8_lossy(&self.screen).contains(text) {
            wait_readable(&self.master);
            let mut part = [0; 4096];
            let count = self.master.read(&mut part).unwrap();
            self.screen.extend(&part[..count]);
        }
    }
}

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
