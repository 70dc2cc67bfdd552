//! The editor's connection: this process's stdin and stdout.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

/// Pipes and sockets are polled directly. Tokio's own stdio goes through a second thread, which
/// would double the time of a turn, so only files and terminals use it.
pub struct Stdio {
    pub input: Box<dyn AsyncRead + Unpin>,
    pub output: Box<dyn AsyncWrite + Unpin>,
    original_flags: [OFlags; 2],
}

enum Stream {
    Pipe(OwnedFd),
    Socket(UnixStream),
    Other,
}

impl Stdio {
    pub fn open() -> io::Result<Self> {
        let original_flags = [fcntl_getfl(io::stdin())?, fcntl_getfl(io::stdout())?];
        Ok(Self {
            input: match stream(io::stdin().as_fd())? {
                Stream::Pipe(pipe) => {
                    widen(&pipe);
                    Box::new(pipe::Receiver::from_owned_fd(pipe)?)
                }
                Stream::Socket(socket) => Box::new(socket),
                Stream::Other => Box::new(tokio::io::stdin()),
            },
            output: match stream(io::stdout().as_fd())? {
                Stream::Pipe(pipe) => {
                    widen(&pipe);
                    Box::new(pipe::Sender::from_owned_fd(pipe)?)
                }
                Stream::Socket(socket) => Box::new(socket),
                Stream::Other => Box::new(tokio::io::stdout()),
            },
            original_flags,
        })
    }
}

impl Drop for Stdio {
    /// Whoever shares the pipes with us expects them to block.
    fn drop(&mut self) {
        fcntl_setfl(io::stdin(), self.original_flags[0]).ok();
        fcntl_setfl(io::stdout(), self.original_flags[1]).ok();
    }
}

/// A wider pipe lets both of its ends work at once on a large message. It is only a wish: the
/// kernel limits each user's total.
pub fn widen(_pipe: impl AsFd) {
    #[cfg(target_os = "linux")]
    rustix::pipe::fcntl_setpipe_size(_pipe, 512 << 10).ok();
}

fn stream(descriptor: BorrowedFd<'_>) -> io::Result<Stream> {
    let file = File::from(descriptor.try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    Ok(if kind.is_fifo() {
        Stream::Pipe(file.into())
    } else if kind.is_socket() {
        let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true)?;
        Stream::Socket(UnixStream::from_std(socket)?)
    } else {
        Stream::Other
    })
}
