//! A prompt's way to its agent, and cancelling it. [`super::turn_end`] has the way back.

use std::time::Instant;

use serde_json::json;

use super::clients::ClientRequest;
use super::commands::Routed;
use super::evidence::Evidence;
use super::extension::{Attempt, QUEUED, Terms};
use super::from_client::Call;
use super::journal::Entry;
use super::members::{Audience, Sender};
use super::memory::Recall;
use super::offers::Offer;
use super::queue::Waiting;
use super::routing::Decision;
use super::session::Work;
use super::silence::Silence;
use super::turn_end::Failure;
use super::{BindingKey, ClientKey, ProcessKey, Router, SessionKey};
use crate::acp::messages::{CANCELLED, OwnUpdate, naming};
use crate::acp::{Raw, field, method, typed};
use crate::base::error::{Error, Result};

pub struct Prompt {
    /// By which it can be withdrawn while it waits.
    pub number: u64,
    pub request: ClientRequest,
    pub sender: Sender,
    /// The JSON of the content blocks, and of the other params.
    pub blocks: String,
    pub rest: String,
    /// The blocks less the text that the editor has added, if it has.
    pub bare: Option<String>,
    pub terms: Terms,
    /// It starts with a slash command, which may rightly end without a word.
    pub is_command: bool,
    /// The agents that have failed with it.
    pub attempts: Vec<Attempt>,
    /// One of them had begun to act.
    pub is_half_done: bool,
    /// How many of those were before a wait, and so may have it again.
    pub forgiven: usize,
    /// How often the present agent has been given it again, in a new session.
    pub resent: u32,
    pub recall: Recall,
}

impl Prompt {
    /// The JSON of what the user asks for.
    pub fn request_blocks(&self) -> &str {
        self.bare.as_ref().unwrap_or(&self.blocks)
    }
}

/// One agent's attempt at a prompt.
pub struct Turn {
    pub prompt: Prompt,
    pub binding: BindingKey,
    pub decision: Decision,
    /// It is never given to another turn.
    pub serial: u64,
    pub state: TurnState,
    /// `None` until the agent has the prompt. It outlasts a failure, which is judged by it.
    pub sent: Option<Sent>,
    pub evidence: Evidence,
    pub silence: Silence,
    /// Those that the agent has made by itself.
    pub retries: u32,
    /// Its sender is taking a snapshot of the project.
    pub waits_for_client: bool,
}

/// `call` is the number of the open `session/prompt` in the agent's process.
pub enum TurnState {
    /// The agent is starting, or notes are being looked up.
    Preparing,
    Running {
        call: u64,
    },
    /// The agent has been told to stop. `why` is `None` for a client's cancel, and `sender_had` is
    /// how much that client had read by then.
    Stopping {
        call: u64,
        deadline: Instant,
        why: Option<Error>,
        sender_had: u64,
    },
    /// The agent has answered with this `result`, and its last chunks may still come.
    Trailing {
        call: u64,
        result: String,
    },
    /// The user is asked how to go on. With the attempt's error, and the turn's if they decline.
    Offering(Box<(Offer, Error, Error)>),
    /// For that agent's limit to end, at that Unix time. With the attempt's error.
    Waiting(Box<(Decision, i64, Error)>),
    /// What follows is decided once the event at hand is fully applied.
    Failed(Failure),
}

pub struct Sent {
    pub process: ProcessKey,
    /// With this prompt the agent has heard the whole conversation.
    pub catches_up: bool,
    pub handover_size: usize,
    /// How much the agent had written to stderr before.
    pub stderr_at_start: u64,
}

impl TurnState {
    pub fn call(&self) -> Option<u64> {
        if let Self::Running { call } | Self::Stopping { call, .. } | Self::Trailing { call, .. } =
            self
        {
            Some(*call)
        } else {
            None
        }
    }

    pub fn is_with_agent(&self) -> bool {
        self.call().is_some()
    }
}

impl Turn {
    pub fn is_running(&self) -> bool {
        matches!(self.state, TurnState::Running { .. })
    }

    /// The agents that have had the prompt, this one included.
    pub fn tried(&self) -> Vec<String> {
        let earlier =
            self.prompt.attempts[self.prompt.forgiven..].iter().map(|attempt| &attempt.agent);
        earlier.chain([&self.decision.agent.name]).cloned().collect()
    }
}

impl Router {
    /// Prompts of one session run in order: agents disagree on what a second one means.
    pub(super) fn queue_prompt(&mut self, key: SessionKey, call: &Call<'_>) -> Result<()> {
        let blocks =
            call.params.get("prompt").map(Raw::json).filter(|blocks| blocks.starts_with('['));
        let blocks = blocks.ok_or_else(|| call.invalid("`prompt`, a list of content blocks"))?;
        let (mut terms, meta): (Terms, _) =
            match (call.params.get(field::META), self.clients.is_own(call.client)) {
                (Some(terms), true) => (
                    terms.parse().ok_or_else(|| {
                        call.invalid("other terms, or another release of the tower")
                    })?,
                    None,
                ),
                (meta, _) => (Terms::default(), meta.map(Raw::json)),
            };
        crate::base::secrets::learn(std::mem::take(&mut terms.keys));
        let number = self.next_serial();
        let (sender, session) =
            (self.sender_in(key, call.client).unwrap_or_default(), &mut self.sessions[key]);
        let ahead =
            session.queue.prompts_ahead_of(call.client) + usize::from(session.turn().is_some());
        session.queue.push(Waiting::Prompt(Box::new(Prompt {
            number,
            request: call.request(),
            sender,
            blocks: blocks.into(),
            rest: call.params.with(&[("prompt", None), (field::META, meta)]),
            bare: None,
            terms,
            is_command: false,
            attempts: Vec::new(),
            is_half_done: false,
            resent: 0,
            forgiven: 0,
            recall: Recall::Found(Default::default()),
        })))?;
        self.clients.notify_own(call.client, QUEUED, json!({"ahead": ahead}));
        self.due.push_back(key);
        Ok(())
    }

    pub(super) fn begin_turn(&mut self, key: SessionKey, mut prompt: Prompt) {
        self.sessions[key].sender = prompt.sender.clone();
        let Routed { decision, as_typed } = match self.read_prompt(key, &mut prompt) {
            Ok(Some(routed)) => routed,
            Ok(None) => return,
            Err(error) => {
                let answer = self.answer_for_failure(key, &prompt.sender, &error, None);
                return self.clients.answer(&prompt.request, &answer);
            }
        };
        self.settle_mode(key);
        if let Some(confiner) = &mut self.confiner {
            confiner.learn_keys(&decision.agent, &self.sessions[key].opening.cwd);
        }
        if !prompt.terms.probe {
            let blocks = Raw::trusted(as_typed.as_ref().unwrap_or(&prompt.blocks));
            self.sessions[key].log.begin_with(&prompt);
            self.record(key, &Entry::Prompt { time: self.unix_time, blocks });
            self.show_prompt(key, prompt.request.client, blocks);
        }
        self.ask_for_notes(key, &mut prompt);
        self.assign(key, prompt, decision);
    }

    pub(super) fn take_as_sender(&mut self, key: SessionKey, client: ClientKey) {
        if let Some(sender) = self.sender_in(key, client) {
            self.sessions[key].sender = sender;
        }
    }

    fn show_prompt(&mut self, key: SessionKey, sender: ClientKey, blocks: Raw<'_>) {
        let session = &self.sessions[key];
        if session.members.iter().any(|member| member.client != sender) {
            let turn = session.log.history.turns();
            for block in typed(blocks) {
                self.show(
                    key,
                    Audience::NotSender,
                    OwnUpdate::Prompt { turn, block_json: block.json() },
                );
            }
        }
    }

    pub(super) fn assign(&mut self, key: SessionKey, prompt: Prompt, decision: Decision) {
        let switches = self.sessions[key]
            .active
            .is_none_or(|active| self.bindings[active].agent.name != decision.agent.name);
        let binding = self.activate(key, &decision.agent);
        self.bindings[binding].wanted_model = prompt.terms.model.clone();
        let confined = self.confine(binding, &decision.agent, &prompt.terms);
        self.bindings[binding].want_options(&prompt.terms.options);
        let may_act_unasked = self.bindings[binding]
            .confinement
            .as_ref()
            .is_some_and(|confinement| confinement.lets_act_unasked);
        let turn = Turn {
            waits_for_client: prompt.terms.has_witness && !prompt.terms.probe && may_act_unasked,
            prompt,
            binding,
            decision,
            serial: self.next_serial(),
            state: TurnState::Preparing,
            sent: None,
            evidence: Evidence::default(),
            silence: Silence::since(self.now, 0),
            retries: 0,
        };
        self.sessions[key].work = Work::Turn(Box::new(turn));
        self.report_route(key);
        if switches {
            self.show_controls(key);
        }
        match confined {
            Ok(()) => self.prepare(binding),
            Err(error) => self.abandon_turn(key, error),
        }
    }

    /// One client's running and waiting prompts, or with `None` everyone's. A detached turn whose
    /// sender has left is any member's to cancel.
    pub(super) fn cancel_turns(&mut self, key: SessionKey, client: Option<ClientKey>) {
        let is_meant =
            |request: &ClientRequest| client.is_none_or(|client| client == request.client);
        let session = &mut self.sessions[key];
        let sender = session.sender.client;
        session.queue.give_up_place(client);
        if client.is_none_or(|client| client == sender) {
            session.queue.cancel_prompts(is_meant);
        } else {
            session
                .queue
                .take_prompts(is_meant)
                .iter()
                .for_each(|own| self.clients.result(own, CANCELLED));
        }
        if client.is_none_or(|client| client == sender) || session.members.get(sender).is_none() {
            self.interrupt(key, None);
        }
        self.due.push_back(key);
    }

    /// `$/cancel_request`. Says whether the request was a prompt.
    pub(super) fn cancel_prompt(&mut self, request: &ClientRequest) -> bool {
        for (key, session) in &mut self.sessions {
            if !session.queue.take_prompts(|own| own == request).is_empty() {
                self.clients.result(request, CANCELLED);
                self.due.push_back(key);
                return true;
            }
            if let Some(binding) = session
                .turn()
                .filter(|turn| turn.prompt.request == *request)
                .map(|turn| turn.binding)
            {
                self.interrupt(key, None);
                // Only after `session/cancel` does an editor close its dialogs by itself.
                self.withdraw_dialogs(binding);
                return true;
            }
        }
        false
    }

    /// Tells the agent to stop. The turn ends when it has, or after `cancel_grace`.
    /// With no `cause` it is a client's cancel, which outranks any failure.
    pub(super) fn interrupt(&mut self, key: SessionKey, cause: Option<Error>) {
        let Some(turn) = self.sessions[key].turn_mut() else { return };
        let (binding, has_failed, deadline) =
            (turn.binding, cause.is_some(), self.now + self.config.cancel_grace);
        match (&mut turn.state, cause) {
            (TurnState::Preparing, Some(cause)) => self.abandon_turn(key, cause),
            (TurnState::Trailing { .. }, _) => self.stop_trailing(key),
            (
                TurnState::Preparing
                | TurnState::Failed(_)
                | TurnState::Offering(_)
                | TurnState::Waiting(_),
                None,
            ) => {
                turn.state = TurnState::Failed(Failure::Cancelled);
                self.withdraw(|_, open| {
                    open.session == Some(key) && matches!(open.asker, super::requests::Asker::Turn)
                });
                self.due.push_back(key);
            }
            (TurnState::Stopping { why, .. }, None) => *why = None,
            (
                TurnState::Stopping { .. }
                | TurnState::Failed(_)
                | TurnState::Offering(_)
                | TurnState::Waiting(_),
                Some(_),
            ) => {}
            (&mut TurnState::Running { call }, why) => {
                let sender_had = self.clients.taken(turn.prompt.request.client);
                turn.state = TurnState::Stopping { call, deadline, why, sender_had };
                let (process, remote) = self.bindings[binding].place();
                self.processes[process].out.notify(method::CANCEL, naming(&remote));
                self.wake_at(deadline);
                self.bindings[binding].is_muted |= has_failed;
                // A sender that cancels closes its own dialogs, and that takes them from the others.
                let sender = self.sessions[key].sender.client;
                self.withdraw(|_, open| {
                    let is_senders = open.shown_to.contains(&sender) && !has_failed;
                    open.binding == Some(binding) && open.is_dialog() && !is_senders
                });
            }
        }
    }
}
