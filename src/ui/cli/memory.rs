//! `tower memory`.

use clap::Subcommand;

use super::output::{self, Output};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::text::{one_line, word};
use crate::catalog::project::working_folder;
use crate::client::prompt::{self, STDIN};
use crate::features::memory::{Draft, Memory, Note, NoteKind, USER};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Store a note for this project
    Add {
        /// A last `-` adds stdin
        #[arg(required = true)]
        text: Vec<String>,
        #[arg(long, value_enum, default_value = "fact", ignore_case = true)]
        kind: NoteKind,
        /// May be repeated
        #[arg(long, value_name = "TAG", value_delimiter = ',')]
        tag: Vec<String>,
        /// The note whose place it takes
        #[arg(long, value_name = "ID", value_parser = note_id)]
        supersedes: Option<i64>,
        /// For every project
        #[arg(long)]
        global: bool,
    },
    /// Find notes, the most relevant first
    Search {
        /// Plain words; put `--` before a first one that starts with a dash
        #[arg(required = true)]
        query: Vec<String>,
        #[arg(long, value_name = "N", default_value = "10")]
        limit: usize,
    },
    /// List this project's notes and the global ones, the latest first
    List {
        /// At most this many [default: 50, and with --json all]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        /// Also the superseded ones
        #[arg(long)]
        all: bool,
    },
    /// Make an agent's note your own, so that every agent gets it
    Confirm {
        #[arg(value_parser = note_id)]
        id: i64,
    },
    /// Remove a note for good
    Forget {
        #[arg(value_parser = note_id)]
        id: i64,
    },
}

fn note_id(text: &str) -> Result<i64, &'static str> {
    text.trim().trim_start_matches('#').parse().or(Err("give its number in `tower memory list`"))
}

pub fn run(home: &Home, command: Command, output: &mut Output) -> Result<()> {
    let mut memory = Memory::open(home, &working_folder(None)?)?;
    match command {
        Command::Add { text, kind, tag, supersedes, global } => {
            let text = match text.last() {
                Some(last) if last == STDIN => prompt::of_words(&text)?,
                _ => text.join(" "),
            };
            let draft = Draft { kind, tags: tag, supersedes, global, ..Draft::new(USER, &text) };
            let added = memory.add(draft)?;
            output.result(&added, || added.to_string())
        }
        Command::Search { query, limit } => {
            let notes = memory.search(&query.join(" "), limit)?;
            output.result(&notes, || table(&notes))
        }
        Command::List { limit, all } => {
            output.listing(limit, |limit| memory.list(limit, all), table)
        }
        Command::Confirm { id } => {
            let note = memory.confirm(id)?;
            output.result(&note, || format!("Note {} is now yours", note.id))
        }
        Command::Forget { id } => {
            let note = memory.forget(id)?;
            output.result(&note, || format!("Forgot note {id}"))
        }
    }
}

fn table(notes: &[Note]) -> String {
    let cells = |note: &Note| {
        let marks = note.tags.iter().cloned().chain(note.global.then(|| "global".into()));
        let marks = marks.chain(note.superseded_by.map(|id| format!("superseded by {id}")));
        let marks: String = marks.map(|mark| format!(" [{mark}]")).collect();
        let text = one_line(&note.text, 4000) + &marks;
        [
            note.id.to_string(),
            word(note.kind),
            note.author.clone(),
            output::local(&note.created),
            text,
        ]
    };
    match notes {
        [] => "No notes".into(),
        _ => output::table(["ID", "KIND", "BY", "TIME", "NOTE"], notes.iter().map(cells)),
    }
}
