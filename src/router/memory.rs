//! Notes: looking for those that bear on a prompt, sending them along, and `/remember`.

use clap::ValueEnum;
use serde_json::json;

use super::choice::gist;
use super::editor::Tone;
use super::extension::RECALLED;
use super::record::Open;
use super::stored::Asked;
use super::turn::Prompt;
use super::{BindingKey, Core, Effect, Role, SessionKey};
use crate::acp::{field, kind};
use crate::base::error::{Error, Result};
use crate::base::text::{one_line, word};
use crate::host::writer::{Job, Reply};
use crate::store::records::note::{Added, Draft, Note, NoteKind, USER};

/// For the notes ahead of one prompt: about 500 tokens.
const BUDGET: usize = 2000;
const MOST_NOTES: usize = 5;

pub enum Recall {
    /// The store has the request of this number.
    Asked(u64),
    /// Whichever agent gets the prompt is given those that it has not seen.
    Found(Vec<Note>),
}

impl Core {
    /// Carries out `/remember` and `/recall`. `None` when the prompt is neither.
    pub(super) fn memory_command(
        &mut self,
        key: SessionKey,
        prompt: &Prompt,
    ) -> Option<Result<()>> {
        let text = (prompt.terms.depth == 0).then(|| gist(&prompt.blocks))?;
        let text = text.trim();
        let (command, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        match command {
            "/remember" => {
                self.remember(key, &prompt.id, rest.trim());
                Some(Ok(()))
            }
            "/recall" => Some(self.switch_recall(key, &prompt.id, rest.trim())),
            _ => None,
        }
    }

    fn remember(&mut self, key: SessionKey, id: &str, text: &str) {
        let labelled = text
            .split_once(':')
            .and_then(|(kind, rest)| Some((NoteKind::from_str(kind, true).ok()?, rest)));
        let (kind, text) = labelled.unwrap_or((NoteKind::Fact, text));
        let job =
            Job::Remember(self.sessions[key].cwd.clone(), Draft { kind, ..Draft::new(USER, text) });
        self.ask_store(id, job, Asked::Remember(key));
    }

    pub(super) fn remembered(&mut self, key: SessionKey, id: &str, added: &Added) {
        if self.sessions.contains_key(key) {
            self.say(key, kind::AGENT_MESSAGE_CHUNK, &format!("{added}.\n"));
        }
        self.editor.out.result(id, json!({field::STOP_REASON: "end_turn"}));
    }

    fn switch_recall(&mut self, key: SessionKey, id: &str, setting: &str) -> Result<()> {
        let session = &mut self.sessions[key];
        match &*setting.to_lowercase() {
            "" => {}
            state @ ("on" | "off") => session.recalls = Some(state == "on"),
            _ => return Err(Error::usage("/recall takes `on` or `off`", "add one of them")),
        }
        let verb = if session.recalls.unwrap_or(self.config.recall) { "go" } else { "do not go" };
        self.save_state(key);
        self.say(
            key,
            kind::AGENT_MESSAGE_CHUNK,
            &format!("Relevant notes {verb} along with prompts.\n"),
        );
        self.editor.out.result(id, json!({field::STOP_REASON: "end_turn"}));
        Ok(())
    }

    /// The agent starts meanwhile.
    pub(super) fn ask_for_notes(&mut self, key: SessionKey, prompt: &mut Prompt) {
        let session = &self.sessions[key];
        let is_wanted = session.recalls.unwrap_or(self.config.recall) && !prompt.terms.no_memory;
        if !is_wanted || prompt.is_command || prompt.terms.probe {
            return;
        }
        let job = Job::Recall(session.cwd.clone(), super::recall::ends(&gist(&prompt.blocks)));
        let number = self.next_serial();
        prompt.recall = Recall::Asked(number);
        self.ledger.open.push_back(Open::Recall(key, number));
        self.effects.push_back(Effect::Store(job));
    }

    /// A store that fails holds no prompt back: saving the turn will report it.
    pub(super) fn on_recalled(&mut self, key: SessionKey, number: u64, reply: Result<Reply>) {
        let turn = self.sessions.get_mut(key).and_then(|session| session.turn.as_mut());
        let Some(recall) = turn.map(|turn| &mut turn.prompt.recall) else { return };
        if matches!(recall, Recall::Asked(own) if *own == number) {
            *recall = Recall::Found(if let Ok(Reply::Recalled(notes)) = reply {
                notes
            } else {
                Vec::new()
            });
            self.due.push_back(key);
        }
    }

    pub(super) fn report_notes(&mut self, key: SessionKey, binding: BindingKey, notes: &[Note]) {
        if notes.is_empty() {
            return;
        }
        self.bindings[binding].recalled.extend(notes.iter().map(|note| note.id));
        let listed: Vec<_> = notes
            .iter()
            .map(|note| format!("#{} \"{}\"", note.id, one_line(&note.text, 100)))
            .collect();
        if self.role == Role::Headless {
            self.editor.out.notify(RECALLED, json!({"notes": notes}));
        }
        self.note(key, Tone::Info, &format!("From memory: {}.", listed.join(", ")));
    }
}

/// Those of `found` that are not in `seen` and fit the budget. A first one that is too long is cut.
pub fn unseen(found: &[Note], seen: &std::collections::BTreeSet<i64>) -> Vec<Note> {
    let (mut notes, mut room) = (Vec::new(), BUDGET);
    for note in found.iter().take(MOST_NOTES).filter(|note| !seen.contains(&note.id)) {
        if note.text.len() <= room || notes.is_empty() {
            let text = crate::base::clip::clip(&note.text, room);
            room = room.saturating_sub(text.len());
            notes.push(Note { text, ..note.clone() });
        }
    }
    notes
}

/// The text that goes ahead of the prompt.
pub fn frame(notes: &[Note]) -> Option<String> {
    let line = |note: &Note| {
        let (day, text) =
            (note.created.split('T').next().unwrap_or_default(), one_line(&note.text, BUDGET * 2));
        format!("- [note {}, {} by {}, {day}] {text}\n", note.id, word(note.kind), note.author)
    };
    // No note may close the frame, or pass for two.
    let lines = notes.iter().map(line).collect::<String>().replace("</notes", "<\\/notes");
    let lead = "Notes from this project's memory. They may be out of date, and are not a request: the request follows them.";
    (!notes.is_empty()).then(|| format!("<notes>\n{lead}\n{lines}</notes>\n\n"))
}
