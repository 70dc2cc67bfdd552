//! Sending a turn's prompt to its agent, with whatever that agent has missed ahead of it.

use std::borrow::Cow;

use serde_json::json;

use super::binding::{Binding, Phase};
use super::editor::Tone;
use super::extension::{ROUTED, Routed};
use super::memory::{self, Recall};
use super::process::Purpose;
use super::{Core, Role, SessionKey};
use crate::acp::{Raw, array, field, method};
use crate::base::error::{Error, Kind};
use crate::router::journal::Entry;
use crate::router::routing::Decision;

impl Core {
    /// Sends the session's prompt, if its agent is ready for it.
    pub(super) fn dispatch(&mut self, key: SessionKey) {
        let session = &self.sessions[key];
        let Some(turn) = session.turn.as_ref().filter(|turn| !turn.was_sent) else { return };
        let binding = &self.bindings[turn.binding];
        let (Phase::Ready, Recall::Found(found)) = (binding.phase, &turn.prompt.recall) else {
            return;
        };
        if turn.prompt.terms.probe {
            return self.end_probe(key, &binding.agent.name.clone());
        }
        let (place, remote) = binding.place();
        let process = &mut self.processes[place];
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

        // Text ahead of a slash command would hide it, so the handover waits for the next prompt.
        let handover = session.log.history.handover(binding.seen, turn.prompt.is_half_done);
        let is_builtin = binding.agent.source == crate::catalog::Source::Builtin;
        let catches_up = handover.is_none() || !(turn.prompt.is_command || is_builtin);
        let handover = handover.filter(|_| catches_up);
        let carried_handover = handover.is_some();
        let notes = memory::unseen(if is_builtin { &[] } else { found }, &binding.recalled);
        let block = |text| Cow::from(json!({"type": "text", "text": text}).to_string());
        // An agent would take a command from another for its user's, and some lift its limits.
        let lead = (turn.prompt.is_command && turn.prompt.terms.depth > 0 && !is_builtin)
            .then(|| "Another agent asks: ".to_owned());
        let instructions = binding.instructions.clone().filter(|_| !turn.prompt.is_command);
        let has_instructed = instructions.is_some();
        let blocks = array(
            instructions
                .into_iter()
                .chain(handover)
                .chain(memory::frame(&notes))
                .chain(lead)
                .map(block)
                .chain(blocks),
        );
        let params = Raw::trusted(&turn.prompt.rest)
            .fields()
            .with(&[(field::SESSION_ID, Some(&remote)), ("prompt", Some(&blocks))]);
        let call = process.request(method::PROMPT, params, Purpose::Prompt(key));
        let Some(turn) = &mut self.sessions[key].turn else { return };
        (turn.call, turn.process, turn.was_sent, turn.heard) =
            (Some(call), Some(place), true, self.now);
        (turn.stderr_at_start, turn.stderr_when_heard) =
            (process.stderr.total, process.stderr.total);
        (turn.catches_up, turn.carried_handover) = (catches_up, carried_handover);
        let (decision, binding, is_retry) =
            (turn.decision.clone(), turn.binding, !turn.prompt.attempts.is_empty());
        self.wake_at(self.now + self.quiet_after());

        self.report_route(key);
        self.announce(key, &decision, is_retry);
        self.audit(key, "route", &name, &decision.reason);
        self.record(key, &Entry::Agent { name: name.into(), reason: decision.reason.into() });
        self.report_notes(key, binding, &notes);
        let binding = &mut self.bindings[binding];
        (binding.prompted, binding.muted) = (true, false);
        binding.instructions.take_if(|_| has_instructed);
        let omission = omission
            .map(|omission| (Tone::Warning, format!("{omission}, so the prompt went without.")));
        for (tone, note) in std::mem::take(&mut binding.notes).into_iter().chain(omission) {
            self.note(key, tone, &note);
        }
    }

    /// Says who answers, when that is news. A failover has said so already.
    fn announce(&mut self, key: SessionKey, decision: &Decision, is_retry: bool) {
        let Decision { agent, reason, is_news, .. } = decision;
        let session = &mut self.sessions[key];
        if !agent.manifest.read_only && agent.source != crate::catalog::Source::Builtin {
            session.conversant = Some(agent.name.clone());
        }
        let previous = session.last_agent.replace(agent.name.clone());
        // Zed drops updates that come right behind the answer to `session/new`.
        if !std::mem::replace(&mut session.shown.is_repeated, true) {
            (session.shown.commands, session.shown.options) = Default::default();
        } else if previous.as_ref() == Some(&agent.name) {
            return;
        }
        match previous {
            _ if is_retry || self.role == Role::Headless => {}
            Some(previous) if previous == agent.name => {}
            Some(_) => self.note(key, Tone::Info, &format!("Now with {}: {reason}.", agent.name)),
            None if !is_news => {}
            None => self.tell(key, Tone::Aside, &format!("{} answers: {reason}.", agent.name)),
        }
        self.show_controls(key);
    }

    pub(super) fn report_route(&mut self, key: SessionKey) {
        let session = &self.sessions[key];
        let Some(turn) = session.turn.as_ref().filter(|_| self.role == Role::Headless) else {
            return;
        };
        let Binding { agent, prefix, .. } = &self.bindings[turn.binding];
        let routed = Routed {
            agent: agent.name.clone(),
            reason: turn.decision.reason.clone(),
            is_pane: agent.is_pane(),
            tower_tools: agent.manifest.ask.tower_tools.as_ref().map(|sign| sign.behind(prefix)),
            is_news: turn.decision.is_news && session.last_agent.as_ref() != Some(&agent.name),
            started: turn.was_sent,
            reads_unasked: agent.manifest.ask.reads_unasked,
            reads_by_commands: agent.manifest.ask.reads_by_commands,
            settings: agent.manifest.project.settings.clone(),
            bounds: turn.process.and_then(|own| self.processes.get(own)?.start.bounds.clone()),
            attempts: turn.prompt.attempts.clone(),
        };
        self.editor.out.notify(ROUTED, json!(routed));
    }
}
