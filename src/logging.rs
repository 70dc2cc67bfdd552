//! The log file. Nothing is logged to stdout or stderr, which belong to the protocol and the user.

use std::io::{self, Write};

use crate::files;
use crate::home::Home;

const ROTATE_AT: u64 = 5 << 20;

pub fn start(home: &Home) {
    let path = home.log_file();
    // Opened per line: lines are rare, and many towers share and rotate the one file.
    // A log that cannot be written must not stop the work.
    let writer = move || -> Box<dyn Write> {
        match files::open_rotating(&path, ROTATE_AT) {
            Ok(file) => Box::new(file),
            Err(_) => Box::new(io::sink()),
        }
    };
    let subscriber = tracing_subscriber::fmt()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(writer)
        .finish();
    tracing::subscriber::set_global_default(subscriber).ok();
}
