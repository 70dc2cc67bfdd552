//! The log file. Nothing is logged to stdout or stderr, which belong to the protocol and the user.

use std::io::{self, Write};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::base::error::Error;
use crate::base::files;
use crate::base::home::Home;

const ROTATE_AT: u64 = 5 << 20;

/// Each write is one whole line.
struct WithoutKeys(std::fs::File);

impl Write for WithoutKeys {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let hidden = crate::base::secrets::hide(&String::from_utf8_lossy(line));
        self.0.write_all(hidden.as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn start(home: &Home) {
    let path = home.log_file();
    // Opened per line: lines are rare, and many towers share and rotate the one file.
    // A log that cannot be written must not stop the work.
    let writer = move || -> Box<dyn Write> {
        match files::open_rotating(&path, ROTATE_AT) {
            Ok(file) => Box::new(WithoutKeys(file)),
            Err(_) => Box::new(io::sink()),
        }
    };
    let subscriber = tracing_subscriber::fmt()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(writer)
        .finish();
    // Libraries log their peers' messages, which hold prompts.
    let subscriber = subscriber.with(Targets::new().with_target("acp_tower", tracing::Level::INFO));
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        log_panics();
    }
}

/// For a host, whose stderr may go nowhere.
pub fn failed_start(error: &Error) {
    tracing::error!("the tower (process {}) could not start: {error}", std::process::id());
}

/// An editor may drop its agent's stderr, and a tower in the background has none.
fn log_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // The place only: the message may quote a prompt.
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        tracing::error!("process {} has panicked at {place}", std::process::id());
        report(panic);
    }));
}
