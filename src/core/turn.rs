//! A prompt's way to its agent, and cancelling it. [`super::verdict`] has the way back.

use std::borrow::Cow;
use std::time::Instant;

use serde_json::json;

use super::binding::{Phase, has_room};
use super::editor::Tone;
use super::extension::{ROUTED, Routed, Terms};
use super::from_editor::{Call, too_many};
use super::process::Purpose;
use super::verdict::{CANCELLED, Evidence};
use super::{BindingKey, Core, Role, SessionKey};
use crate::error::{Error, Kind, Result};
use crate::registry::Level;
use crate::routing::{Address, Decision, MENTIONED, TARGETED};
use crate::wire::{Raw, array, quote};

pub struct Prompt {
    /// The editor's request id, as JSON.
    pub id: String,
    /// The JSON of the content blocks, and of the other params.
    blocks: String,
    rest: String,
    terms: Terms,
    /// It starts with a slash command, which may rightly end without a word.
    pub is_command: bool,
    /// The agents that have had it already.
    tried: Vec<String>,
}

pub struct Turn {
    pub prompt: Prompt,
    pub binding: BindingKey,
    pub decision: Decision,
    /// The request to the agent, once it is sent.
    pub call: Option<u64>,
    pub heard: Instant,
    pub evidence: Evidence,
    pub ending: Option<Ending>,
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
        let meta = call.params.get("_meta");
        let (terms, meta) = match self.role {
            Role::Headless => (meta.and_then(Raw::parse).unwrap_or_default(), None),
            Role::Editor { .. } => (Terms::default(), meta.map(Raw::json)),
        };
        let rest = call.params.with(&[("prompt", None), ("_meta", meta)]);
        queue.push_back(Prompt {
            id: call.id().into(),
            blocks: blocks.into(),
            rest,
            terms,
            is_command: false,
            tried: Vec::new(),
        });
        self.due.push_back(key);
        Ok(())
    }

    pub(super) fn begin_turn(&mut self, key: SessionKey, mut prompt: Prompt) {
        let decision = match self.route(key, &mut prompt) {
            Ok(Some(decision)) => decision,
            Ok(None) => {
                return self.editor.out.result(prompt.id, json!({"stopReason": "end_turn"}));
            }
            Err(error) => return self.editor.fail(&prompt.id, &error),
        };
        self.assign(key, prompt, decision);
    }

    fn assign(&mut self, key: SessionKey, mut prompt: Prompt, decision: Decision) {
        let switches = self.sessions[key]
            .active
            .is_none_or(|active| self.bindings[active].agent.name != decision.agent.name);
        let binding = self.activate(key, &decision.agent);
        self.bindings[binding].wanted_model = prompt.terms.model.take();
        if prompt.terms.asking && !decision.agent.manifest.read_only {
            self.limit(binding, Some(Level::Ask));
        }
        let turn = Turn {
            prompt,
            binding,
            decision,
            call: None,
            heard: self.now,
            evidence: Evidence::default(),
            ending: None,
        };
        self.sessions[key].turn = Some(turn);
        self.report_route(key);
        if switches {
            self.show_controls(key);
        }
        self.prepare(binding);
    }

    /// Gives a prompt that its agent had no answer to, to the next one. Fails when there is none.
    pub(super) fn pass_on(&mut self, key: SessionKey) -> Result<()> {
        let Some(turn) = &self.sessions[key].turn else { return Ok(()) };
        let tried =
            [&turn.prompt.tried[..], std::slice::from_ref(&turn.decision.agent.name)].concat();
        let mut decision = self.choose(key, None, &turn.prompt.blocks, &tried)?;
        decision.reason =
            format!("{} found nothing; {}", turn.decision.agent.name, decision.reason);
        if let Some(turn) = self.sessions[key].turn.take() {
            self.assign(key, Prompt { tried, ..turn.prompt }, decision);
            self.due.push_back(key);
        }
        Ok(())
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
        let text = first.text("text").unwrap_or_default();
        let address = Address::parse(&text, &self.registry);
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
                    self.say(key, "agent_message_chunk", &self.describe_pick(key, name.is_empty()));
                    return Ok(None);
                }
            }
            None => {}
        }
        let rest = address.is_some().then(|| array(blocks));
        let decision = self.choose(key, named, rest.as_ref().unwrap_or(&prompt.blocks), &[])?;
        if let Some(rest) = rest {
            prompt.blocks = rest;
        }
        Ok(Some(decision))
    }

    /// Sends the session's prompt, if its agent is ready for it.
    pub(super) fn dispatch(&mut self, key: SessionKey) {
        let Some(turn) = self.sessions[key].turn.as_ref().filter(|turn| turn.call.is_none()) else {
            return;
        };
        let binding = turn.binding;
        if self.bindings[binding].phase != Phase::Ready {
            return;
        }
        if turn.prompt.terms.probe {
            return self.end_probe(key);
        }
        let (process, remote) = self.bindings[binding].place();
        let process = &mut self.processes[process];
        let Some(abilities) = &process.abilities else { return };
        let name = process.agent.name.clone();
        let (blocks, left_out) = abilities.fit_prompt(&Raw::trusted(&turn.prompt.blocks).items());
        let omission =
            (!left_out.is_empty()).then(|| format!("{name} cannot take {}", left_out.join(", ")));
        let refusal = match &omission {
            Some(omission) if blocks.is_empty() => {
                Err(Error::new(Kind::NotFound, omission, "choose an agent that can"))
            }
            _ => process.check_room(),
        };
        if let Err(error) = refusal {
            return self.abandon_turn(key, error);
        }
        let params = Raw::trusted(&turn.prompt.rest)
            .fields()
            .with(&[("sessionId", Some(&remote)), ("prompt", Some(&array(blocks)))]);
        let call = process.request("session/prompt", params, Purpose::Prompt(key));
        let Some(turn) = &mut self.sessions[key].turn else { return };
        (turn.call, turn.heard) = (Some(call), self.now);
        let decision = turn.decision.clone();
        self.wake_at(self.now + self.config.stall_after);

        self.report_route(key);
        self.announce(key, &decision);
        let binding = &mut self.bindings[binding];
        (binding.prompted, binding.muted) = (true, false);
        let omission = omission
            .map(|omission| (Tone::Warning, format!("{omission}, so the prompt went without.")));
        for (tone, note) in std::mem::take(&mut binding.notes).into_iter().chain(omission) {
            self.tell(key, tone, &note);
        }
    }

    /// Says who answers, when that is news.
    fn announce(&mut self, key: SessionKey, decision: &Decision) {
        let Decision { agent, reason, named } = decision;
        let session = &mut self.sessions[key];
        if !agent.manifest.read_only {
            session.conversant = Some(agent.name.clone());
        }
        if session.last_agent.as_ref() == Some(&agent.name) {
            return;
        }
        match session.last_agent.replace(agent.name.clone()) {
            Some(previous) => {
                let text = format!(
                    "Now with {}: {reason}. It has not seen what was said to {previous}.",
                    agent.name
                );
                if self.role != Role::Headless {
                    self.tell(key, Tone::Info, &text);
                }
            }
            None => {
                // Zed drops updates that come right behind the answer to `session/new`.
                (session.shown.commands, session.shown.options) = Default::default();
                if !named && self.role != Role::Headless {
                    self.tell(key, Tone::Aside, &format!("{} answers: {reason}.", agent.name));
                }
            }
        }
        self.show_controls(key);
    }

    fn report_route(&mut self, key: SessionKey) {
        let Some(turn) = self.sessions[key].turn.as_ref().filter(|_| self.role == Role::Headless)
        else {
            return;
        };
        let agent = &self.bindings[turn.binding].agent;
        let routed = Routed {
            agent: agent.name.clone(),
            reason: turn.decision.reason.clone(),
            named: turn.decision.named,
            started: turn.call.is_some(),
            reads_unasked: agent.manifest.ask.reads_unasked,
        };
        self.editor.out.notify(ROUTED, json!(routed));
    }

    /// `session/cancel`: the running turn and all that wait behind it.
    pub(super) fn cancel_turns(&mut self, key: SessionKey) {
        let waiting = std::mem::take(&mut self.sessions[key].queue);
        self.interrupt(key, None);
        for prompt in waiting {
            self.editor.out.result(prompt.id, CANCELLED);
        }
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
            .notify("session/cancel", format_args!(r#"{{"sessionId":{remote}}}"#));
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
