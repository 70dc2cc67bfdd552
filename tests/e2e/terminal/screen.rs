//! A terminal, with all that was written to it and the screen that results.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::support::*;

const ROWS: u16 = 50;

pub struct Terminal {
    master: File,
    pub written: Vec<u8>,
    pub emulator: vt100::Parser,
}

impl Terminal {
    pub fn run(world: &World, args: &[&str]) -> (Self, Running) {
        Self::run_at(120, world, args)
    }

    #[expect(unsafe_code)]
    pub fn run_at(columns: u16, world: &World, args: &[&str]) -> (Self, Running) {
        let master =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = || rustix::fs::open(&name, flags, Mode::empty()).unwrap();
        let mut terminal =
            Self { master: master.into(), written: Vec::new(), emulator: Default::default() };
        terminal.resize(columns);
        let mut command = world.command(args);
        command.env("TERM", "xterm").stdin(device()).stdout(device()).stderr(device());
        // Only the controlling terminal signals a resize.
        let take_control = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: it only makes two system calls.
        unsafe { command.pre_exec(take_control) };
        (terminal, Running::of(&mut command))
    }

    pub fn resize(&mut self, columns: u16) {
        self.emulator.screen_mut().set_size(ROWS.try_into().unwrap(), columns.try_into().unwrap());
        termios::tcsetwinsize(
            &self.master,
            Winsize { ws_row: ROWS, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    pub fn wait_for(&mut self, text: &str) {
        self.until(|terminal| {
            String::from_utf8_lossy(&terminal.written).contains(text)
                || terminal.screen().contains(text)
        });
    }

    /// Until the screen ends with these lines.
    pub fn shows(&mut self, lines: &str) {
        self.until(|terminal| terminal.screen().ends_with(lines.trim_matches('\n')));
    }

    pub fn screen(&self) -> String {
        let screen = self.emulator.screen();
        let rows: Vec<_> =
            screen.rows(0, screen.size().1.get()).map(|row| row.trim_end().to_owned()).collect();
        rows.join("\n").trim_end().into()
    }

    pub fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        let began = std::time::Instant::now();
        while !holds(self) {
            // A spinner keeps writing for ever.
            assert!(began.elapsed() < PATIENCE.try_into().unwrap(), "it did not show");
            wait_readable(&self.master);
            let mut part = [0; 1 << 16];
            let count = self.master.read(&mut part).unwrap();
            self.written.extend(&part[..count]);
            self.emulator.process(&part[..count]);
        }
    }

    pub fn is_as_a_shell_needs_it(&self) -> bool {
        let (modes, screen) =
            (termios::tcgetattr(&self.master).unwrap().local_modes, self.emulator.screen());
        modes.contains(LocalModes::ECHO | LocalModes::ICANON)
            && !screen.bracketed_paste()
            && !screen.hide_cursor()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the screen:\n{}", self.screen());
        }
    }
}
