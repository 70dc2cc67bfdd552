//! Sending a turn's prompt to its agent, with whatever that agent has missed ahead of it.

use std::borrow::Cow;

use serde_json::json;

use super::binding::Binding;
use super::extension::{ROUTED, Routed, Thread};
use super::members::{Audience, Tone};
use super::memory::{self, Recall};
use super::process::Purpose;
use super::silence::Silence;
use super::turn::{Sent, Turn, TurnState};
use super::{Router, SessionKey};
use crate::acp::controls::Setting;
use crate::acp::{Raw, Words, field, method};
use crate::base::error::{Error, Kind};
use crate::base::permissions::Policy;
use crate::router::journal::{Entry, HANDOVER_BUDGET, Listener};
use crate::router::routing::{Decision, RUN};

impl Router {
    /// Sends the session's prompt, if its agent is ready for it.
    pub(super) fn dispatch(&mut self, key: SessionKey) {
        let session = &self.sessions[key];
        let Some(turn) = session.turn() else { return };
        let binding = &self.bindings[turn.binding];
        let (true, Recall::Found(found)) =
            (binding.is_ready() && !turn.waits_for_client, &turn.prompt.recall)
        else {
            return;
        };
        if turn.prompt.terms.probe {
            return self.end_probe(key, &binding.agent.name.clone());
        }
        let (place, remote) = binding.place();
        let is_builtin = binding.agent.is_builtin();
        let thread = is_builtin.then(|| json!({"tower": self.thread_for(key, turn)}).to_string());
        let process = &mut self.processes[place];
        let Some(abilities) = process.abilities() else { return };
        let name = process.agent.name.clone();
        let blocks = if is_builtin { turn.prompt.request_blocks() } else { &turn.prompt.blocks };
        let (blocks, left_out) = abilities.fit_prompt(&Raw::trusted(blocks).items());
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
        let listener = Listener {
            seen: binding.seen,
            is_half_done: turn.prompt.is_half_done,
            budget: binding.handover_budget,
            has_tools: !binding.ticket.is_empty(),
        };
        let handover = session.log.history.handover(listener);
        let catches_up = handover.is_none() || !(turn.prompt.is_command || is_builtin);
        let handover = handover.filter(|_| catches_up);
        let handover_size = handover.as_ref().map_or(0, |handover| handover.text.len());
        let gaps = handover.as_ref().filter(|handover| !handover.is_whole).map(|_| {
            let rest = if listener.has_tools { "It can look up the rest" } else { "Say again what it has to know" };
            (Tone::Info, format!("The conversation is too long to hand to {name} whole, so parts are shortened or left out. {rest}."))
        });
        let flag = turn.prompt.terms.permissions.as_ref().map(|permissions| permissions.policy);
        let policy = flag.or(binding.level().map(Policy::for_mode)).unwrap_or(Policy::Reads);
        let notes =
            if is_builtin { Vec::new() } else { memory::unseen(found, &binding.recalled, policy) };
        let block = |text| Cow::from(json!({"type": "text", "text": text}).to_string());
        // An agent would take a command from another for its user's, and some lift its limits.
        let lead = (turn.prompt.is_command && turn.prompt.terms.depth > 0 && !is_builtin)
            .then(|| "Another agent asks: ".to_owned());
        let instructions = binding.instructions.clone().filter(|_| !turn.prompt.is_command);
        let has_instructed = instructions.is_some();
        let ahead = instructions
            .into_iter()
            .chain(handover.map(|handover| handover.text))
            .chain(memory::frame(&notes))
            .chain(lead);
        let blocks: Vec<_> = ahead.map(block).chain(blocks).collect();
        let params = Raw::trusted(&turn.prompt.rest).fields();
        let meta = thread.as_deref().or(params.get(field::META).map(Raw::json));
        let params = params.with(&[(field::SESSION_ID, Some(remote.json())), (field::META, meta)]);
        // A prompt can be huge, so its blocks are copied only once, into the outbox.
        let params = std::fmt::from_fn(|f| {
            write!(f, r#"{},"prompt":["#, &params[..params.len() - 1])?;
            for (at, block) in blocks.iter().enumerate() {
                write!(f, "{}{block}", if at > 0 { "," } else { "" })?;
            }
            f.write_str("]}")
        });
        let call = process.request(method::PROMPT, params, Purpose::Prompt(key));
        let Some(turn) = self.sessions[key].turn_mut() else { return };
        let stderr_at_start = process.stderr.total;
        turn.state = TurnState::Running { call };
        turn.sent = Some(Sent { process: place, catches_up, handover_size, stderr_at_start });
        turn.silence = Silence::since(self.now, stderr_at_start);
        let (decision, binding, is_retry) =
            (turn.decision.clone(), turn.binding, !turn.prompt.attempts.is_empty());
        self.wake_at(self.now + self.quiet_after());

        self.report_route(key);
        self.announce(key, &decision, is_retry);
        self.audit(key, "route", &name, &decision.reason);
        self.record(key, &Entry::Agent { name: name.into(), reason: decision.reason.into() });
        self.report_notes(key, binding, &notes);
        let binding = &mut self.bindings[binding];
        (binding.prompted, binding.is_muted) = (true, false);
        binding.instructions.take_if(|_| has_instructed);
        let omission = omission
            .map(|omission| (Tone::Warning, format!("{omission}, so the prompt went without.")));
        for (tone, note) in
            std::mem::take(&mut binding.notes).into_iter().chain(gaps).chain(omission)
        {
            self.note(key, Audience::All, tone, &note);
        }
    }

    fn thread_for(&self, key: SessionKey, turn: &Turn) -> Thread {
        let session = &self.sessions[key];
        let thread = Thread { is_editor: !session.sender.is_own, ..Thread::default() };
        if turn.decision.agent.name != RUN {
            return thread;
        }
        let listener =
            Listener { seen: 0, is_half_done: false, budget: HANDOVER_BUDGET, has_tools: false };
        let earlier = session.log.history.handover(listener).map(|handover| handover.text);
        let context = Words::find(&turn.prompt.blocks, session.sender.editor).context();
        let context = context
            .iter()
            .filter_map(|block| Some(Raw::trusted(block).get("text")?.text()?.into_owned()));
        let in_view = self
            .binding_in_view(key)
            .map(|binding| &self.bindings[binding])
            .filter(|binding| binding.has_modes());
        let model = in_view
            .and_then(|binding| binding.chosen.iter().find_map(Setting::model))
            .map(String::from);
        Thread {
            id: session.id.to_string(),
            conversation: earlier.into_iter().chain(context).collect::<Vec<_>>().join("\n\n"),
            agent: in_view
                .filter(|_| session.pick.is_some() || model.is_some())
                .map(|binding| binding.agent.name.clone()),
            model,
            no_memory: session.recalls == Some(false) || turn.prompt.terms.no_memory,
            mode: self.chosen_level(key).or(session.ceiling).filter(|_| thread.is_editor),
            ..thread
        }
    }

    /// Says who answers, when that is news. A failover has said so already.
    fn announce(&mut self, key: SessionKey, decision: &Decision, is_retry: bool) {
        let Decision { agent, reason, is_news, .. } = decision;
        let session = &mut self.sessions[key];
        let carried_on = session.current_agent.clone();
        if !agent.manifest.read_only && !agent.is_builtin() {
            session.current_agent = Some(agent.name.clone());
        }
        let previous = session.last_agent.replace(agent.name.clone());
        if previous.as_ref() == Some(&agent.name) {
            return;
        }
        let switch = format!("{} answers now, because {reason}.", agent.name);
        // A task is a step of the conversation, and no other party to it.
        let returns = previous.as_deref() == Some(RUN) && carried_on.as_ref() == Some(&agent.name);
        match previous {
            _ if is_retry || returns || agent.name == RUN => {}
            Some(_) if session.sender.is_own => {
                self.tell(key, Audience::NotSender, Tone::Info, &switch)
            }
            Some(_) => self.note(key, Audience::All, Tone::Info, &switch),
            None if !is_news => {}
            None => self.tell(
                key,
                Audience::NotScripts,
                Tone::Aside,
                &format!("{} answers, because {reason}.", agent.name),
            ),
        }
        self.show_controls(key);
    }

    pub(super) fn report_route(&mut self, key: SessionKey) {
        let session = &self.sessions[key];
        // A terminal's probe only warms the agent, and would be taken for the start of its next turn.
        let is_chat = self
            .clients
            .about(session.sender.client)
            .is_some_and(|about| about.kind.shows_controls());
        let Some(turn) = session
            .turn()
            .filter(|turn| session.sender.is_own && !(is_chat && turn.prompt.terms.probe))
        else {
            return;
        };
        let Binding { agent, prefix, .. } = &self.bindings[turn.binding];
        let routed = Routed {
            agent: agent.name.clone(),
            reason: turn.decision.reason.clone(),
            is_pane: agent.is_pane(),
            other_project: agent.folder_apart_from(&session.opening.cwd),
            is_builtin: agent.is_builtin(),
            turn: session.log.summary.turns,
            waits_for_client: turn.waits_for_client,
            tower_tools: agent.manifest.ask.tower_tools.as_ref().map(|sign| sign.behind(prefix)),
            is_news: turn.decision.is_news && session.last_agent.as_ref() != Some(&agent.name),
            started: turn.sent.is_some(),
            reads_unasked: agent.manifest.ask.reads_unasked,
            reads_by_commands: agent.manifest.ask.reads_by_commands,
            settings: agent.manifest.project.settings.clone(),
            bounds: turn
                .sent
                .as_ref()
                .and_then(|sent| self.processes.get(sent.process)?.start.bounds.clone()),
            attempts: turn.prompt.attempts.clone(),
        };
        self.clients.notify_own(session.sender.client, ROUTED, routed);
    }
}
