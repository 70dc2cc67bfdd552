//! A prompt's way to its agent, and cancelling it. [`super::verdict`] has the way back.

use std::borrow::Cow;
use std::time::Instant;

use serde_json::json;

use super::binding::has_room;
use super::evidence::Evidence;
use super::extension::{Attempt, Terms};
use super::from_editor::{Call, too_many};
use super::memory::Recall;
use super::verdict::{CANCELLED, Failure};
use super::{BindingKey, Core, ProcessKey, Role, SessionKey};
use crate::acp::{Raw, array, field, kind, method, quote};
use crate::base::error::{Error, Kind, Result};
use crate::router::journal::Entry;
use crate::router::routing::{Address, Decision, MENTIONED, TARGETED};

pub struct Prompt {
    /// The editor's request id, as JSON.
    pub id: String,
    /// The JSON of the content blocks, and of the other params.
    pub blocks: String,
    pub rest: String,
    pub terms: Terms,
    /// It starts with a slash command, which may rightly end without a word.
    pub is_command: bool,
    /// The agents that have failed with it.
    pub attempts: Vec<Attempt>,
    /// One of them had begun to act.
    pub is_half_done: bool,
    /// Its agent had lost the session, and got it in a new one.
    pub was_resent: bool,
    pub recall: Recall,
}

/// One agent's attempt at a prompt.
pub struct Turn {
    pub prompt: Prompt,
    pub binding: BindingKey,
    pub decision: Decision,
    /// It is never given to another turn.
    pub serial: u64,
    pub was_sent: bool,
    /// Where it was sent, and the request while that is open.
    pub process: Option<ProcessKey>,
    pub call: Option<u64>,
    /// With this prompt the agent has heard the whole conversation.
    pub catches_up: bool,
    pub carried_handover: bool,
    pub heard: Instant,
    pub evidence: Evidence,
    pub has_acted: bool,
    /// The `heard` of the silence that the user was told about.
    pub told_quiet: Option<Instant>,
    /// How much the agent had written to stderr, and when to look at what it has written since.
    pub stderr_at_start: u64,
    pub stderr_when_heard: u64,
    pub stderr_due: Option<Instant>,
    pub ending: Option<Ending>,
    pub failure: Option<Failure>,
}

impl Turn {
    pub fn is_cancelled(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.cause.is_none())
    }

    pub fn is_running(&self) -> bool {
        self.call.is_some() && self.ending.is_none()
    }

    /// It must not go to another agent any more.
    pub fn is_final(&self) -> bool {
        self.decision.agent.manifest.never_repeat && (self.has_acted || self.evidence.has_acted)
    }

    /// The agents that have had the prompt, this one included.
    pub fn tried(&self) -> Vec<String> {
        let earlier = self.prompt.attempts.iter().map(|attempt| &attempt.agent);
        earlier.chain([&self.decision.agent.name]).cloned().collect()
    }
}

/// The agent has been told to stop.
pub struct Ending {
    pub deadline: Instant,
    /// How much the editor had read by then.
    pub editor_had: u64,
    /// `None` when the editor cancelled.
    pub cause: Option<Error>,
}

impl Core {
    /// Prompts of one session run in order: agents disagree on what a second one means.
    pub(super) fn queue_prompt(&mut self, key: SessionKey, call: &Call<'_>) -> Result<()> {
        let blocks =
            call.params.get("prompt").map(Raw::json).filter(|blocks| blocks.starts_with('['));
        let blocks = blocks.ok_or_else(|| call.invalid("`prompt`, a list of content blocks"))?;
        let queue = &mut self.sessions[key].queue;
        if !has_room(queue.iter().map(|prompt| &prompt.blocks), blocks) {
            return Err(too_many("prompts wait in this session"));
        }
        let meta = call.params.get(field::META);
        let (terms, meta) = match self.role {
            Role::Headless => (meta.and_then(Raw::parse).unwrap_or_default(), None),
            Role::Editor { .. } => (Terms::default(), meta.map(Raw::json)),
        };
        let rest = call.params.with(&[("prompt", None), (field::META, meta)]);
        queue.push_back(Prompt {
            id: call.id().into(),
            blocks: blocks.into(),
            rest,
            terms,
            is_command: false,
            attempts: Vec::new(),
            is_half_done: false,
            was_resent: false,
            recall: Recall::Found(Vec::new()),
        });
        self.due.push_back(key);
        Ok(())
    }

    pub(super) fn begin_turn(&mut self, key: SessionKey, mut prompt: Prompt) {
        if let Some(outcome) = self.memory_command(key, &prompt) {
            return outcome.unwrap_or_else(|error| self.editor.fail(&prompt.id, &error));
        }
        let decision = match self.route(key, &mut prompt) {
            Ok(Some(decision)) => decision,
            Ok(None) => {
                return self.editor.out.result(prompt.id, json!({field::STOP_REASON: "end_turn"}));
            }
            Err(error) => return self.editor.fail(&prompt.id, &error),
        };
        if let Some(confiner) = &mut self.confiner {
            confiner.learn_keys(&decision.agent, &self.sessions[key].cwd);
        }
        if !prompt.terms.probe {
            self.record(
                key,
                &Entry::Prompt { time: self.unix_time, blocks: Raw::trusted(&prompt.blocks) },
            );
        }
        self.ask_for_notes(key, &mut prompt);
        self.assign(key, prompt, decision);
    }

    pub(super) fn assign(&mut self, key: SessionKey, prompt: Prompt, decision: Decision) {
        let switches = self.sessions[key]
            .active
            .is_none_or(|active| self.bindings[active].agent.name != decision.agent.name);
        let binding = self.activate(key, &decision.agent);
        self.bindings[binding].wanted_model = prompt.terms.model.clone();
        let confined = self.confine(binding, &decision.agent, &prompt.terms);
        let turn = Turn {
            prompt,
            binding,
            decision,
            serial: self.next_serial(),
            was_sent: false,
            process: None,
            call: None,
            catches_up: false,
            carried_handover: false,
            heard: self.now,
            evidence: Evidence::default(),
            has_acted: false,
            told_quiet: None,
            stderr_at_start: 0,
            stderr_when_heard: 0,
            stderr_due: None,
            ending: None,
            failure: None,
        };
        self.sessions[key].turn = Some(turn);
        self.report_route(key);
        if switches {
            self.show_controls(key);
        }
        match confined {
            Ok(()) => self.prepare(binding),
            Err(error) => self.abandon_turn(key, error),
        }
    }

    /// Chooses the agent, and takes its name out of the prompt. `None` when the prompt was
    /// only a command to the tower.
    fn route(&mut self, key: SessionKey, prompt: &mut Prompt) -> Result<Option<Decision>> {
        let mut blocks: Vec<Cow<'_, str>> =
            Raw::trusted(&prompt.blocks).items().iter().map(|block| block.json().into()).collect();
        let first = Raw::trusted(&prompt.blocks)
            .items()
            .first()
            .map(|block| block.fields())
            .unwrap_or_default();
        // A long text is decoded only if it may start with an address.
        let start = first
            .get("text")
            .map(|text| crate::base::clip::ends_of(text, 2048))
            .unwrap_or_default();
        let text = match start.trim_start().starts_with(['@', '/']) {
            true => first.text("text").unwrap_or_default(),
            false => start.into(),
        };
        // An agent's prompt gives the tower no orders.
        let address = Address::parse(&text, &self.registry).filter(|_| prompt.terms.depth == 0);
        let rest = address.as_ref().map_or(&*text, Address::rest);
        prompt.is_command = rest.trim_start().starts_with('/');
        if address.is_some() && rest.is_empty() {
            blocks.remove(0);
        } else if address.is_some() {
            blocks[0] = first.with(&[("text", Some(&quote(rest)))]).into();
        }

        let mut named = prompt.terms.target.as_deref().map(|name| (name, TARGETED));
        match address {
            Some(Address::Mention { name, .. }) if !blocks.is_empty() => {
                named = Some((name, MENTIONED))
            }
            Some(Address::Command { name, .. } | Address::Mention { name, .. }) => {
                if !name.is_empty() {
                    self.pick(key, name, "you picked it")?;
                    self.show_controls(key);
                    named = None;
                }
                if blocks.is_empty() || name.is_empty() {
                    self.say(
                        key,
                        kind::AGENT_MESSAGE_CHUNK,
                        &self.describe_pick(key, name.is_empty()),
                    );
                    return Ok(None);
                }
            }
            None => {}
        }
        let rest = address.is_some().then(|| array(blocks));
        let decision = self.choose(
            key,
            named.or(self.sessions[key].picked()),
            rest.as_ref().unwrap_or(&prompt.blocks),
            &[],
        )?;
        if let Some(rest) = rest {
            prompt.blocks = rest;
        }
        Ok(Some(decision))
    }

    /// `session/cancel`: the running turn and all that wait behind it.
    pub(super) fn cancel_turns(&mut self, key: SessionKey) {
        let waiting = std::mem::take(&mut self.sessions[key].queue);
        self.sessions[key].cancelled.extend(waiting.into_iter().map(|prompt| prompt.id));
        self.interrupt(key, None);
        self.due.push_back(key);
    }

    /// `$/cancel_request`. Says whether the id was a prompt's.
    pub(super) fn cancel_prompt(&mut self, id: &str) -> bool {
        for (key, session) in &mut self.sessions {
            if let Some(at) = session.queue.iter().position(|prompt| prompt.id == id) {
                session.queue.remove(at);
                self.editor.out.result(id, CANCELLED);
                return true;
            }
            if let Some(binding) =
                session.turn.as_ref().filter(|turn| turn.prompt.id == id).map(|turn| turn.binding)
            {
                self.interrupt(key, None);
                // Only after `session/cancel` does the editor close its dialogs by itself.
                self.withdraw_dialogs(binding);
                return true;
            }
        }
        false
    }

    /// Tells the agent to stop. The turn ends when it has, or after `cancel_grace`.
    pub(super) fn interrupt(&mut self, key: SessionKey, cause: Option<Error>) {
        let Some(turn) = &mut self.sessions[key].turn else { return };
        if let Some(ending) = &mut turn.ending {
            ending.cause = ending.cause.take().filter(|_| cause.is_some());
            return;
        }
        let (binding, failed, deadline) =
            (turn.binding, cause.is_some(), self.now + self.config.cancel_grace);
        turn.ending = Some(Ending { deadline, editor_had: self.editor.out.taken, cause });
        if turn.call.is_none() {
            return self.abandon_turn(
                key,
                Error::new(Kind::Cancelled, "cancelled", "send the prompt again"),
            );
        }
        let (process, remote) = self.bindings[binding].place();
        self.processes[process]
            .out
            .notify(method::CANCEL, format_args!(r#"{{"sessionId":{remote}}}"#));
        self.wake_at(deadline);
        if failed {
            self.bindings[binding].muted = true;
            self.withdraw_dialogs(binding);
        }
    }

    pub(super) fn withdraw_dialogs(&mut self, binding: BindingKey) {
        self.withdraw(|question| question.binding == Some(binding) && question.is_dialog());
    }
}
