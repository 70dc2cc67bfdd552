//! Building a prompt from arguments, stdin, a file and attachments.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use rustix::event::{PollFd, PollFlags, Timespec};
use serde_json::{Value, json};

use crate::acp::{MESSAGE_LIMIT, field};
use crate::base::error::{Error, Result};
use crate::base::files;

pub const STDIN: &str = "-";

/// How long a pipe that nobody has asked to be read may stay silent.
pub const PIPE_PATIENCE: Duration = Duration::from_secs(3);

/// Whether stdin has text or has ended, within [`PIPE_PATIENCE`].
pub fn stdin_is_ready() -> bool {
    let (stdin, patience) = (io::stdin(), Timespec::try_from(PIPE_PATIENCE).ok());
    let mut events = [PollFd::new(&stdin, PollFlags::IN)];
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut events, patience.as_ref())) != Ok(0)
}

/// The words, with stdin behind them if one is [`STDIN`].
pub fn of_words(words: &[String]) -> Result<String> {
    text(words, None, words.iter().any(|word| word == STDIN)).map(|(text, _)| text)
}

/// The words, then the file, then stdin, a blank line apart. Also says whether stdin had any.
pub fn text(words: &[String], file: Option<&Path>, stdin: bool) -> Result<(String, bool)> {
    let mut parts = vec![
        words
            .iter()
            .map(String::as_str)
            .filter(|word| *word != STDIN)
            .collect::<Vec<_>>()
            .join(" "),
    ];
    if let Some(file) = file.filter(|file| *file != STDIN) {
        let text = decode(&file.display().to_string(), read_file(file))?;
        parts.push(trimmed(with_line_feeds(text)));
    }
    if stdin {
        let text = decode("stdin", files::read_bounded(io::stdin().lock(), MESSAGE_LIMIT))?;
        // In a program's output, such as a diff, endings that differ are a part of what it says.
        let is_mixed =
            text.contains('\r') && text.matches("\r\n").count() != text.matches('\n').count();
        parts.push(trimmed(if is_mixed { text } else { with_line_feeds(text) }));
    }
    let has_read_stdin = stdin && parts.last().is_some_and(|part| !part.is_empty());
    parts.retain(|part| !part.trim().is_empty());
    let text = parts.into_iter().reduce(|text, part| text + "\n\n" + &part);
    let empty = || Error::usage("the prompt is empty", "give it as an argument, or on stdin");
    Ok((text.ok_or_else(empty)?, has_read_stdin))
}

fn decode(source: &str, bytes: io::Result<Vec<u8>>) -> Result<String> {
    bytes.and_then(files::decode).map_err(|cause| {
        Error::usage(
            format!("cannot read the text from {source}: {cause}"),
            "give UTF-8 text; `tower ask` takes other files with --attach",
        )
    })
}

fn with_line_feeds(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

/// The first line keeps its indentation.
fn trimmed(mut text: String) -> String {
    text.truncate(text.trim_end().len());
    text.drain(..text.len() - text.trim_start_matches('\n').len());
    text
}

/// Extra instructions, marked so that they are not taken for the user's words.
pub fn instructions(text: &str) -> Value {
    json!({"type": "text", "text": text, "annotations": {"audience": ["assistant"]}})
}

pub fn blocks(text: String, attachments: &[PathBuf]) -> Result<Vec<Value>> {
    let mut blocks = vec![json!({"type": "text"})];
    blocks[0]["text"] = text.into();
    let mut size = 0;
    for path in attachments {
        let block = attachment(path).map_err(|cause| {
            Error::usage(
                format!("cannot attach {}: {cause}", path.display()),
                "give a readable file",
            )
        })?;
        size += encoded_size(&block);
        if size > MESSAGE_LIMIT {
            return Err(too_large());
        }
        blocks.push(block);
    }
    // With room for the envelope.
    if size + encoded_size(&blocks[0]) + 1024 > MESSAGE_LIMIT {
        return Err(too_large());
    }
    Ok(blocks)
}

/// It is counted, since building a large text only to measure it takes twice as long.
fn encoded_size(block: &Value) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, block).ok();
    counter.0
}

fn too_large() -> Error {
    let limit = MESSAGE_LIMIT >> 20;
    Error::usage(
        format!("the prompt and its attachments come to more than {limit} MiB"),
        "name large files in the prompt, so that the agent reads them itself",
    )
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    files::read_bounded(File::open(path)?, MESSAGE_LIMIT)
}

fn attachment(path: &Path) -> io::Result<Value> {
    let bytes = read_file(path)?;
    let uri =
        url::Url::from_file_path(std::path::absolute(path)?).map(String::from).unwrap_or_default();
    let mime = mime_guess::from_path(path).first_or_octet_stream();
    let kind = mime.type_().as_str();
    if matches!(kind, "image" | "audio") && mime.suffix().is_none() {
        let data = base64::engine::general_purpose::STANDARD.encode(bytes);
        let mut block = json!({"type": kind, field::MIME_TYPE: mime.essence_str(), "data": data});
        if kind == "image" {
            block["uri"] = uri.into();
        }
        return Ok(block);
    }
    Ok(match files::decode(bytes) {
        Ok(text) => json!({"type": "resource", "resource": {"uri": uri, "text": text}}),
        // Every agent takes a link, and reads the file with its own tools.
        Err(_) => {
            json!({"type": "resource_link", "uri": uri, "name": path.file_name().unwrap_or_default().to_string_lossy()})
        }
    })
}
