//! The tests' scriptable agent. It hands its stdin, stdout and stderr to the test, which then
//! plays the agent line by line, and it obeys orders that only a process can carry out.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{self, Command, Stdio};

use rustix::event::{PollFd, PollFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde_json::json;

fn main() -> io::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if args[0] == "straggle" {
        return straggle();
    }
    let mut test = UnixStream::connect(&args[0])?;
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let pipes = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&pipes));
    rustix::net::sendmsg(&test, &[IoSlice::new(b" ")], &mut rights, SendFlags::empty())?;
    let env: BTreeMap<_, _> = std::env::vars().collect();
    let cwd = std::env::current_dir()?;
    writeln!(test, "{}", json!({"args": args[1..], "env": env, "cwd": cwd}))?;

    let mut orders = BufReader::new(test.try_clone()?);
    loop {
        let mut events =
            [PollFd::new(&test, PollFlags::IN), PollFd::new(&stdin, PollFlags::empty())];
        rustix::event::poll(&mut events, None)?;
        let mut order = String::new();
        if events[0].revents().is_empty() || orders.read_line(&mut order)? == 0 {
            return Ok(());
        }
        match order.trim().parse() {
            Ok(status) => process::exit(status),
            // It inherits the socket, so the test sees the socket close only when it has gone too.
            Err(_) => Command::new(std::env::current_exe()?)
                .arg("straggle")
                .stdin(Stdio::null())
                .stdout(std::os::fd::OwnedFd::from(test.try_clone()?))
                .stderr(Stdio::null())
                .spawn()
                .map(drop)?,
        }
    }
}

/// A command of the worst kind: in a session of its own, and deaf to SIGTERM.
fn straggle() -> io::Result<()> {
    rustix::process::setsid()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let _deaf = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
        println!("started");
        std::thread::sleep(std::time::Duration::from_secs(60));
        Ok(())
    })
}
