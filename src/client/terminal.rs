//! Reading a person's answers.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};

use rustix::termios::{self, QueueSelector};
use tokio::sync::mpsc;

pub struct Keyboard {
    terminal: File,
    /// Started at the first question, so that a run with none takes no typing from the shell.
    lines: Option<mpsc::Receiver<String>>,
}

impl Keyboard {
    /// `None` where nobody is there to answer. A prompt on stdin does not rule the person out.
    pub fn find(stdin_was_prompt: bool) -> Option<Self> {
        use std::os::fd::AsFd;
        let terminal = match (io::stderr().is_terminal(), io::stdin().is_terminal()) {
            (true, true) => io::stdin().as_fd().try_clone_to_owned().ok()?.into(),
            (true, false) if stdin_was_prompt => File::open("/dev/tty").ok()?,
            _ => return None,
        };
        let in_background =
            termios::tcgetpgrp(&terminal).is_ok_and(|group| group != rustix::process::getpgrp());
        (!in_background).then_some(Self { terminal, lines: None })
    }

    /// Drops what was typed before the question, which was no answer to it.
    pub fn start_question(&mut self) {
        termios::tcflush(&self.terminal, QueueSelector::IFlush).ok();
        let terminal = self.terminal.try_clone();
        let lines = self.lines.get_or_insert_with(|| {
            let (sender, lines) = mpsc::channel(16);
            std::thread::spawn(move || {
                for line in terminal
                    .into_iter()
                    .flat_map(|terminal| BufReader::new(terminal).lines())
                    .map_while(Result::ok)
                {
                    sender.try_send(line).ok();
                }
            });
            lines
        });
        while lines.try_recv().is_ok() {}
    }

    pub async fn says_yes(&mut self) -> bool {
        let Some(lines) = &mut self.lines else { return false };
        lines.recv().await.is_some_and(|line| matches!(&*line.trim().to_lowercase(), "y" | "yes"))
    }
}
