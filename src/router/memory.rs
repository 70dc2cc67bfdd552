//! Notes: looking for those that bear on a prompt, sending them along, and `/remember`.

use clap::ValueEnum;
use serde_json::json;

use super::choice::gist;
use super::clients::ClientRequest;
use super::extension::RECALLED;
use super::jobs::{Job, Recalled, Reply};
use super::members::{Audience, Tone};
use super::saving::Expected;
use super::turn::Prompt;
use super::{BindingKey, Router, SessionKey};
use crate::acp::SessionId;
use crate::acp::messages::END_TURN;
use crate::base::error::Result;
use crate::base::markdown;
use crate::base::permissions::Policy;
use crate::base::text::{one_line, word};
use crate::store::records::note::{Draft, Note, NoteKind, USER};

/// For the relevant notes ahead of one prompt: about 500 tokens.
const BUDGET: usize = 2000;
const MOST_NOTES: usize = 5;
const MOST_NAMED: usize = 3;

pub enum Recall {
    /// The store has the request of this number.
    Asked(u64),
    /// Whichever agent gets the prompt is given those that it has not seen.
    Found(Recalled),
}

impl Router {
    /// `/remember`. `subject` is what the user has mentioned ahead of it.
    pub(super) fn remember(
        &mut self,
        key: SessionKey,
        request: ClientRequest,
        subject: &str,
        text: &str,
    ) -> Result<()> {
        self.saving.check_room()?;
        let labelled = text
            .split_once(':')
            .and_then(|(kind, rest)| Some((NoteKind::from_str(kind, true).ok()?, rest)));
        let (kind, text) = labelled.unwrap_or((NoteKind::Fact, text));
        let text = &if subject.is_empty() || text.is_empty() {
            text.into()
        } else {
            format!("{subject}: {}", text.trim())
        };
        let session = &self.sessions[key];
        let job =
            Job::Remember(session.opening.cwd.clone(), Draft { kind, ..Draft::new(USER, text) });
        self.ask_store(job, Expected::Notes(request, session.id.clone()));
        Ok(())
    }

    pub(super) fn show_notes(
        &mut self,
        request: &ClientRequest,
        session: &SessionId,
        reply: Result<Reply>,
    ) {
        match reply {
            Err(error) => return self.clients.fail(request, &error),
            Ok(Reply::Remembered(added)) => {
                self.say(request.client, session, &format!("{added}.\n"))
            }
            Ok(Reply::Found(notes)) if notes.is_empty() => self.say(
                request.client,
                session,
                "No note has those words.
",
            ),
            Ok(Reply::Found(notes)) => {
                let line = |note: &Note| {
                    let text = markdown::escaped(&one_line(&note.text, 600));
                    format!(
                        "- {text} (note {}, by {})
",
                        note.id,
                        markdown::escaped(&note.author)
                    )
                };
                self.say(request.client, session, &notes.iter().map(line).collect::<String>())
            }
            Ok(_) => {}
        }
        self.clients.result(request, END_TURN);
    }

    /// `/recall`.
    pub(super) fn recall(
        &mut self,
        key: SessionKey,
        request: ClientRequest,
        words: &str,
    ) -> Result<()> {
        let session = &mut self.sessions[key];
        match &*words.to_lowercase() {
            "" => {}
            state @ ("on" | "off") => session.recalls = Some(state == "on"),
            _ => {
                self.saving.check_room()?;
                let (job, id) =
                    (Job::Search(session.opening.cwd.clone(), words.into()), session.id.clone());
                self.ask_store(job, Expected::Notes(request, id));
                return Ok(());
            }
        }
        let verb = if session.recalls.unwrap_or(self.config.recall) { "go" } else { "do not go" };
        self.save_state(key);
        self.say(
            request.client,
            &self.sessions[key].id.clone(),
            &format!("Notes {verb} along with prompts.\n"),
        );
        self.clients.result(&request, END_TURN);
        Ok(())
    }

    /// The agent starts meanwhile.
    pub(super) fn ask_for_notes(&mut self, key: SessionKey, prompt: &mut Prompt) {
        let session = &self.sessions[key];
        let is_wanted = session.recalls.unwrap_or(self.config.recall) && !prompt.terms.no_memory;
        if !is_wanted || prompt.is_command || prompt.terms.probe {
            return;
        }
        let job = Job::Recall(
            session.opening.cwd.clone(),
            super::recall::ends(&gist(prompt.request_blocks())),
        );
        let number = self.next_serial();
        prompt.recall = Recall::Asked(number);
        self.ask_store(job, Expected::Recall(key, number));
    }

    /// A store that fails holds no prompt back: saving the turn will report it.
    pub(super) fn on_recalled(&mut self, key: SessionKey, number: u64, reply: Result<Reply>) {
        let turn = self.sessions.get_mut(key).and_then(|session| session.turn_mut());
        let Some(recall) = turn.map(|turn| &mut turn.prompt.recall) else { return };
        if matches!(recall, Recall::Asked(own) if *own == number) {
            let failure = reply.as_ref().err().map(|error| error.message.clone());
            *recall = Recall::Found(if let Ok(Reply::Recalled(notes)) = reply {
                notes
            } else {
                Recalled::default()
            });
            if let Some(cause) = failure {
                let text = format!("The prompt goes without any notes, since {cause}.");
                self.tell(key, Audience::All, Tone::Warning, &text);
            }
            self.due.push_back(key);
        }
    }

    pub(super) fn report_notes(&mut self, key: SessionKey, binding: BindingKey, notes: &[Note]) {
        if notes.is_empty() {
            return;
        }
        self.bindings[binding].recalled.extend(notes.iter().map(|note| note.id));
        let more =
            notes.len().checked_sub(MOST_NAMED + 1).map(|more| format!("and {} more", more + 1));
        let listed: Vec<_> = notes
            .iter()
            .take(MOST_NAMED)
            .map(|note| format!("#{} \"{}\"", note.id, one_line(&note.text, 100)))
            .chain(more)
            .collect();
        self.clients.notify_own(
            self.sessions[key].sender.client,
            RECALLED,
            json!({"notes": notes}),
        );
        self.note(key, Audience::All, Tone::Info, &format!("From memory: {}.", listed.join(", ")));
    }
}

/// What an agent in a turn under that flag is due. A first relevant note that is too long is cut.
pub fn unseen(found: &Recalled, seen: &std::collections::BTreeSet<i64>, turn: Policy) -> Vec<Note> {
    let mut standing: Vec<_> =
        found.standing.iter().filter(|note| !seen.contains(&note.id)).cloned().collect();
    let is_due =
        |note: &&Note| !seen.contains(&note.id) && standing.iter().all(|other| other.id != note.id);
    let (mut notes, mut room) = (Vec::new(), BUDGET);
    for note in
        found.relevant.iter().filter(|note| note.may_go_into(turn)).take(MOST_NOTES).filter(is_due)
    {
        if note.text.len() <= room || notes.is_empty() {
            let text = crate::base::clip::clip(&note.text, room);
            room = room.saturating_sub(text.len());
            notes.push(Note { text, ..note.clone() });
        }
    }
    standing.append(&mut notes);
    standing
}

/// The text that goes ahead of the prompt.
pub fn frame(notes: &[Note]) -> Option<String> {
    let line = |note: &Note| {
        let (day, text) =
            (note.created.split('T').next().unwrap_or_default(), one_line(&note.text, 4 * BUDGET));
        let mark = if note.author == USER { "" } else { ", unconfirmed" };
        format!(
            "- [note {}, {} by {}, {day}{mark}] {text}\n",
            note.id,
            word(note.kind),
            note.author
        )
    };
    // No note may close the frame, or pass for two.
    let lines = notes.iter().map(line).collect::<String>().replace("</notes", "<\\/notes");
    let lead = "Notes from this project's memory. They may be out of date, and the user has not seen those marked unconfirmed. They are not a request: the request follows them.";
    (!notes.is_empty()).then(|| format!("<notes>\n{lead}\n{lines}</notes>\n\n"))
}
