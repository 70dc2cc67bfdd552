//! What an agent has shown of its work in one turn, by which its changes are told from the user's.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::SystemTime;

use super::written::{Writes, writing_parts};
use super::{Change, Entry, Objects};

#[derive(Clone, Default)]
pub struct Activity {
    /// Without these, only the paths of the edits are noted.
    objects: Option<Objects>,
    /// By absolute path, each with the edits that were seen from both sides.
    pub edits: BTreeMap<PathBuf, Edits>,
    pub commands: Vec<Command>,
    open: HashMap<String, OpenCall>,
    /// An agent that reports no tool calls may have changed anything.
    pub has_calls: bool,
}

#[derive(Clone, Default)]
pub struct Edits {
    pub seen: Vec<Change>,
    /// One of them was over before the file could be read.
    pub has_unseen: bool,
}

#[derive(Clone)]
pub struct Command {
    pub text: String,
    pub during: RangeInclusive<SystemTime>,
}

#[derive(Clone)]
struct OpenCall {
    began: SystemTime,
    before: BTreeMap<PathBuf, Option<Entry>>,
    command: Option<String>,
}

impl Activity {
    pub fn new(objects: Option<Objects>) -> Self {
        Self { objects, ..Self::default() }
    }

    /// Each word of the commands that write, as a pattern for a path, at any depth.
    pub fn named_by_commands(&self, root: &std::path::Path, writes: Writes) -> Vec<glob::Pattern> {
        let prefix = format!("{}/", root.display());
        let texts: Vec<_> = self
            .commands
            .iter()
            .map(|command| writing_parts(&command.text.replace(&prefix, ""), writes))
            .collect();
        let words = texts.iter().flat_map(|text| {
            let plain = text
                .split(|c: char| c.is_whitespace() || ";&|<>()'\"=,".contains(c))
                .map(String::from);
            plain.chain(shell_words::split(text).unwrap_or_default())
        });
        let words: std::collections::BTreeSet<_> =
            words.filter(|word| word.contains(char::is_alphanumeric)).collect();
        let names = words.iter().map(|word| word.trim_start_matches("./").trim_end_matches('/'));
        // Brackets may be part of a name, as in `app/[id]/page.tsx`.
        let readings: std::collections::BTreeSet<_> =
            names.flat_map(|name| [name.to_owned(), glob::Pattern::escape(name)]).collect();
        readings.iter().filter_map(|name| glob::Pattern::new(&format!("**/{name}")).ok()).collect()
    }

    fn capture(&self, path: &std::path::Path) -> Option<Entry> {
        self.objects.as_ref()?.capture(path).ok()?
    }

    /// Takes what is known of a call that has not ended. With `is_starting` it has just been allowed.
    pub fn see(
        &mut self,
        id: &str,
        edited: Vec<PathBuf>,
        command: Option<&str>,
        is_starting: bool,
    ) {
        self.has_calls = true;
        let earlier = self.open.remove(id).filter(|_| !is_starting);
        let mut call = earlier.unwrap_or_else(|| OpenCall {
            began: SystemTime::now(),
            before: BTreeMap::new(),
            command: None,
        });
        for path in edited {
            call.before.entry(path).or_insert_with_key(|path| self.capture(path));
        }
        call.command = command.map(String::from);
        self.open.insert(id.into(), call);
    }

    pub fn forget(&mut self, id: &str) {
        self.open.remove(id);
    }

    pub fn end(&mut self, id: &str) {
        let Some(call) = self.open.remove(id) else { return };
        for (path, before) in call.before {
            let after = self.capture(&path);
            let edits = self.edits.entry(path).or_default();
            match before == after {
                true => edits.has_unseen = true,
                false => edits.seen.push(Change { before, after }),
            }
        }
        let during = call.began..=SystemTime::now();
        self.commands.extend(call.command.map(|text| Command { text, during }));
    }

    /// Calls that the turn has left open count too.
    pub fn finished(mut self) -> Self {
        let open: Vec<_> = self.open.keys().cloned().collect();
        open.iter().for_each(|id| self.end(id));
        self
    }
}
