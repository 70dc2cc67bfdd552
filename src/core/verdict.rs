//! How a turn ends: what the agent did, and the one answer that the editor gets.

use std::collections::BTreeSet;

use super::editor::Tone;
use super::turn::Turn;
use super::{Core, Role, SessionKey};
use crate::error::{Error, Kind};
use crate::failure::{self, NOTICE_LIMIT};
use crate::wire::{Object, Raw, Update};

pub const CANCELLED: &str = r#"{"stopReason":"cancelled"}"#;
const OPEN_TOOL_LIMIT: usize = 10_000;

/// What a turn has shown so far, in bounded memory.
#[derive(Default)]
pub struct Evidence {
    /// It said or did something.
    pub produced: bool,
    /// The editor's ids, as JSON, of the tool calls that have not ended.
    pub open_tools: BTreeSet<String>,
    /// The latest message, still escaped. It stops growing once it is too long for a notice.
    message: String,
    message_id: Option<String>,
}

impl Evidence {
    pub fn chunk(&mut self, update: &Update<'_>) {
        let id = update.message.map(Raw::json);
        if id != self.message_id.as_deref() {
            self.message.clear();
            self.message_id = id.map(String::from);
        }
        if !self.produced {
            self.produced =
                update.text.and_then(Raw::text).is_none_or(|text| !text.trim().is_empty());
        }
        if self.message.len() <= NOTICE_LIMIT {
            let text = update.text.and_then(Raw::escaped).unwrap_or_default();
            self.message.push_str(&text[..text.ceil_char_boundary(NOTICE_LIMIT + 1)]);
        }
    }

    pub fn tool(&mut self, tool: &Object<'_>, is_new: bool, prefix: &str) {
        self.produced = true;
        self.message.clear();
        let Some(id) = tool.get("toolCallId").and_then(Raw::escaped) else { return };
        let id = format!("\"{prefix}{id}\"");
        match tool.text("status").as_deref() {
            Some("completed" | "failed") => {
                self.open_tools.remove(&id);
            }
            status if (is_new || status.is_some()) && self.open_tools.len() < OPEN_TOOL_LIMIT => {
                self.open_tools.insert(id);
            }
            _ => {}
        }
    }

    fn short_last_message(&self) -> Option<String> {
        let json = (1..=NOTICE_LIMIT)
            .contains(&self.message.len())
            .then(|| format!("\"{}\"", self.message))?;
        Raw::trusted(&json).text().map(String::from)
    }
}

impl Core {
    pub(super) fn prompt_answered(&mut self, key: SessionKey, result: Raw<'_>) {
        let Some(turn) = &self.sessions[key].turn else { return };
        let (agent, evidence) = (&self.bindings[turn.binding].agent, &turn.evidence);
        let fields = result.fields();
        if turn.ending.as_ref().is_some_and(|ending| ending.cause.is_none()) {
            let result = fields.with(&[("stopReason", Some("\"cancelled\""))]);
            return self.finish_turn(key, true, |core, turn| {
                core.editor.out.result(&turn.prompt.id, result)
            });
        }
        let is_inconclusive =
            fields.get("_meta").and_then(|meta| meta.get("inconclusive")?.parse()) == Some(true);
        if is_inconclusive && !turn.decision.named && turn.ending.is_none() {
            let name = agent.name.clone();
            return self.pass_on(key).unwrap_or_else(|error| {
                let message = format!("{name} found nothing; {}", error.message);
                self.abandon_turn(key, Error { message, ..error });
            });
        }
        let again = "try again, or choose another agent";
        let failure = match fields.text("stopReason").as_deref() {
            _ if turn.ending.is_some() => {
                turn.ending.as_ref().and_then(|ending| ending.cause.clone())
            }
            None => Some(Error::new(
                Kind::Failed,
                format!("{} ended the turn without a stop reason", agent.name),
                again,
            )),
            Some("end_turn") if !evidence.produced && !turn.prompt.is_command => Some(Error::new(
                Kind::EmptyTurn,
                format!("{} ended the turn without an answer", agent.name),
                again,
            )),
            Some("end_turn") => evidence.short_last_message().and_then(|message| {
                failure::of_answer(
                    &agent.name,
                    agent.signs(),
                    &message,
                    evidence.message_id.is_some(),
                )
            }),
            Some(_) => None,
        };
        match failure {
            // In an editor the user sees the emptiness, and only needs to know whose it is.
            Some(error) if error.kind == Kind::EmptyTurn && self.role != Role::Headless => {
                self.tell(key, Tone::Warning, &format!("{}.", error.message));
            }
            Some(error) => return self.abandon_turn(key, error),
            None => {}
        }
        self.finish_turn(key, false, |core, turn| {
            core.editor.out.result(&turn.prompt.id, result.json())
        });
    }

    pub(super) fn prompt_failed(&mut self, key: SessionKey, raw: Raw<'_>, error: Error) {
        // Some agents open a session for anyone, and want the sign-in only now.
        if let Some(turn) = self.sessions[key].turn.as_ref().filter(|_| error.kind == Kind::SignIn)
        {
            self.learn_failure(&turn.decision.agent.name.clone(), &error);
        }
        if self.role == Role::Headless
            || self.sessions[key].turn.as_ref().is_some_and(|turn| turn.ending.is_some())
        {
            return self.abandon_turn(key, error);
        }
        let session = self.sessions[key].id.clone();
        self.finish_turn(key, true, |core, turn| {
            core.relay_error(&turn.prompt.id, Some(&session), raw, &error)
        });
    }

    pub(super) fn end_probe(&mut self, key: SessionKey) {
        self.finish_turn(key, false, |core, turn| {
            core.editor.out.result(&turn.prompt.id, r#"{"stopReason":"end_turn"}"#)
        });
    }

    /// Ends the turn in the tower's own words. A cancel or an earlier cause outranks `error`.
    pub(super) fn abandon_turn(&mut self, key: SessionKey, error: Error) {
        self.finish_turn(key, true, |core, turn| {
            match turn.ending.take().map(|ending| ending.cause) {
                Some(None) => core.editor.out.result(&turn.prompt.id, CANCELLED),
                cause => core.editor.fail(&turn.prompt.id, &cause.flatten().unwrap_or(error)),
            }
        });
    }

    /// Takes the turn out of every table, and with it the right to answer. A turn that is `cut`
    /// off leaves no tool call or dialog open in the editor.
    fn finish_turn(
        &mut self,
        key: SessionKey,
        cut: bool,
        answer: impl FnOnce(&mut Self, &mut Turn),
    ) {
        let Some(mut turn) = self.sessions[key].turn.take() else { return };
        let binding = &mut self.bindings[turn.binding];
        let process = binding.process;
        if let Some((call, process)) =
            turn.call.zip(process.and_then(|process| self.processes.get_mut(process)))
        {
            process.calls.remove(&call);
            binding.muted = turn.ending.is_some();
        }
        if cut {
            self.withdraw_dialogs(turn.binding);
            for tool in &turn.evidence.open_tools {
                let update = format_args!(
                    r#"{{"sessionUpdate":"tool_call_update","toolCallId":{tool},"status":"failed"}}"#
                );
                self.editor.update(&self.sessions[key].id, update);
            }
        }
        answer(self, &mut turn);
        self.due.push_back(key);
    }
}
