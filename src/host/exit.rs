//! Why a host ends, for the log.

use std::{fmt, io};

#[derive(Clone, Copy)]
pub enum Exit {
    Signal(&'static str),
    /// The client that it was started for has closed its input.
    ClientLeft,
    ConnectionFailed(io::ErrorKind),
    /// These two end only a host in the background.
    Abandoned,
    Finished,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signal(name) => write!(f, "it got {name}"),
            Self::ClientLeft => f.write_str("its client has hung up"),
            Self::ConnectionFailed(cause) => {
                write!(f, "the connection to its client failed: {cause}")
            }
            Self::Abandoned => f.write_str("it has no work, and no client can find it"),
            Self::Finished => {
                f.write_str("its session is closed, or has been idle for long enough")
            }
        }
    }
}
