//! How a request to the clients ends: with the first answer, or taken back.

use serde_json::json;

use super::extension::{Decision, Question, no_such_question};
use super::journal::{Entry, Refusal, Refused};
use super::requests::{Asker, OpenRequest, Topic};
use super::{BindingKey, ClientKey, Effect, Lifetime, ProcessKey, Router, SessionKey};
use crate::acp::messages::{cancel_request, permission_outcome, release_terminal};
use crate::acp::{
    Body, Message, Object, Outbox, Raw, RequestId, SessionId, Splice, code, field, method,
};
use crate::base::audit;
use crate::base::error::{Error, Kind, Result};

const ALLOW: &str = "allow_once";
const REJECT: &str = "reject_once";

/// Of the option whose `key` has this value, the value of `wanted`.
fn option_field(options: &str, key: &str, value: &str, wanted: &str) -> Option<String> {
    let option = Raw::trusted(options)
        .items()
        .into_iter()
        .find(|item| item.get(key).and_then(Raw::text).as_deref() == Some(value))?;
    option.get(wanted)?.text().map(String::from)
}

pub fn dismiss(topic: &Topic, id: &RequestId, agent: &mut Outbox) {
    match topic {
        Topic::Permission { .. } => agent.result(id, permission_outcome(None)),
        Topic::Elicitation { .. } => agent.result(id, json!({"action": "cancel"})),
        _ => agent.refuse(id, code::CANCELLED, "the turn was cancelled"),
    }
}

impl Router {
    pub(super) fn on_reply(&mut self, client: ClientKey, reply: &Message<'_>) {
        let (Some(number), Body::Answer(answer)) = (reply.number(), &reply.body) else { return };
        let Some(open) = self.requests.get_mut(number).filter(|own| own.shown_to.contains(&client))
        else {
            return;
        };
        open.shown_to.retain(|own| *own != client);
        let chosen =
            answer.ok().and_then(|result| result.get("outcome")?.get(field::OPTION_ID)?.text());
        // A member that closes its dialog, or cannot show one, leaves the question to the others.
        let is_sender = open.session.is_some_and(|own| {
            self.sessions.get(own).is_some_and(|own| own.sender.client == client)
        });
        if chosen.is_none() && open.shared.is_some() && !is_sender {
            return;
        }
        let Some(open) = self.close_request(number) else { return };
        let kind = match &open.topic {
            Topic::Permission { options, .. } => {
                chosen.and_then(|id| option_field(options, field::OPTION_ID, &id, "kind"))
            }
            _ => None,
        };
        self.audit_decision(&open, kind.as_deref());
        if kind.as_ref().is_some_and(|kind| kind.starts_with("reject")) {
            self.record_refusal(&open, Refused::Denied);
        }
        if let (Topic::NewTerminal(session), Some(terminal)) =
            (&open.topic, answer.ok().and_then(|answer| answer.get(field::TERMINAL_ID)))
        {
            match open.binding.filter(|_| !matches!(open.asker, Asker::Gone)) {
                Some(binding) => self.bindings[binding].terminals.push((
                    client,
                    session.clone(),
                    terminal.json().into(),
                )),
                None => self.release_terminal(client, session, terminal.json()),
            }
        }
        match &open.asker {
            Asker::Agent(process, id) => self
                .agent_outbox(*process)
                .into_iter()
                .for_each(|out| out.relay(Splice::new(reply.line).replace(reply.id, id.json()))),
            _ => self.decide(number, &open, Some(kind.as_deref() == Some(ALLOW))),
        }
    }

    /// An answer from `tower approve` or the page. Returns what was answered.
    pub(super) fn answer_question(
        &mut self,
        Decision { id, allows, actor }: Decision,
    ) -> Result<Question> {
        let is_meant = |open: &OpenRequest| {
            open.shared.as_ref().is_some_and(|own| own.listing.id.eq_ignore_ascii_case(&id))
        };
        let found = self.requests.iter().find(|(_, open)| is_meant(open));
        let Some((
            number,
            OpenRequest { topic: Topic::Permission { options, .. }, shared: Some(shared), .. },
        )) = found
        else {
            return Err(no_such_question(&id));
        };
        let (kind, listing) = (if allows { ALLOW } else { REJECT }, shared.listing.clone());
        if allows && option_field(options, "kind", kind, field::OPTION_ID).is_none() {
            return Err(Error::new(
                Kind::Refused,
                "the agent offers no way to allow it just once",
                "answer it in the editor",
            ));
        }
        if let Some(open) = self.close_request(number) {
            if !allows {
                self.record_refusal(&open, Refused::Denied);
            }
            self.decide(number, &open, Some(allows));
        }
        let record = audit::Record::new(
            &actor,
            "approve",
            &format!("{}: {}", listing.agent, listing.kind),
            if allows { "allowed" } else { "denied" },
        );
        self.effects.push_back(Effect::Audit(audit::Record {
            session: Some(listing.session.clone()),
            ..record
        }));
        Ok(listing)
    }

    /// Tells the asker. With `None`, nobody has answered.
    fn decide(&mut self, number: u64, open: &OpenRequest, allows: Option<bool>) {
        match (&open.asker, &open.topic) {
            (Asker::Agent(process, id), Topic::Permission { options, .. }) if allows.is_some() => {
                let option = option_field(
                    options,
                    "kind",
                    if allows == Some(true) { ALLOW } else { REJECT },
                    field::OPTION_ID,
                );
                self.agent_outbox(*process)
                    .into_iter()
                    .for_each(|out| out.result(id, permission_outcome(option.as_deref())));
            }
            (Asker::Agent(process, id), topic) => {
                self.agent_outbox(*process).into_iter().for_each(|out| dismiss(topic, id, out))
            }
            (Asker::Tool(_), _) => {
                self.tool_question_closed(number, open.session, allows == Some(true))
            }
            (Asker::Turn, _) => {
                self.tool_question_closed(number, open.session, allows == Some(true));
                open.session
                    .into_iter()
                    .for_each(|key| self.offer_answered(key, allows == Some(true)));
            }
            (Asker::Client(request), _) => self.clients.result(request, json!({"allowed": allows})),
            (Asker::Gone, _) => {}
        }
    }

    /// A client that has passed a question on gives the agent its denial, which is recorded then.
    fn record_refusal(&mut self, open: &OpenRequest, why: Refused) {
        let counts = match open.asker {
            Asker::Agent(..) | Asker::Tool(_) => true,
            Asker::Client(_) => matches!(why, Refused::Expired),
            Asker::Turn | Asker::Gone => false,
        };
        let is_in_turn =
            |key: &SessionKey| self.sessions.get(*key).is_some_and(|one| one.log.summary.in_turn);
        if let (Topic::Permission { call, .. }, Some(key), true) =
            (&open.topic, open.session.filter(is_in_turn), counts)
        {
            let (id, title) = (call.id.clone(), call.title.clone());
            self.record(key, &Entry::Refusal(Refusal { id, title, why }));
        }
    }

    fn audit_decision(&mut self, open: &OpenRequest, kind: Option<&str>) {
        if let (Topic::Permission { tool, .. }, Some(binding), Some(_)) =
            (&open.topic, open.binding, open.process())
        {
            let binding = &self.bindings[binding];
            self.audit(
                binding.session,
                "permission",
                &format!("{}: {tool}", binding.agent.name),
                kind.unwrap_or("cancelled"),
            );
        }
    }

    /// Takes it back from the clients that still show it. The agent's clocks start again.
    fn close_request(&mut self, number: u64) -> Option<OpenRequest> {
        let open = self.requests.remove(number)?;
        if !matches!(open.asker, Asker::Gone) {
            open.shown_to.iter().for_each(|client| {
                self.clients.notify(*client, method::CANCEL_REQUEST, cancel_request(number))
            });
        }
        if let Some(turn) = open
            .session
            .zip(open.binding)
            .and_then(|(session, binding)| self.sessions.get_mut(session)?.turn_on(binding))
        {
            turn.silence.heard = self.now;
        }
        if let Some(process) = open.process().and_then(|process| self.processes.get_mut(process)) {
            (process.questions, process.heard) = (process.questions - 1, self.now);
        }
        Some(open)
    }

    /// The agent no longer wants an answer. The client still gives one, which goes to the agent.
    pub(super) fn request_cancelled(&mut self, key: ProcessKey, line: &str, params: &Object<'_>) {
        let Some(id) = params.get(field::REQUEST_ID) else { return };
        let is_meant = |open: &OpenRequest| matches!(&open.asker, Asker::Agent(process, own) if *process == key && own.json() == id.json());
        let Some((number, open)) = self.requests.iter().find(|(_, open)| is_meant(open)) else {
            return;
        };
        match open.shown_to[..] {
            [client] if open.shared.is_none() || !self.clients.is_own(client) => {
                self.requests.unshare(number);
                self.clients
                    .outbox(client)
                    .into_iter()
                    .for_each(|out| out.relay(Splice::new(line).replace(id, number.to_string())));
            }
            _ => self.withdraw(|own, _| own == number),
        }
    }

    /// Takes requests back from the clients, and answers them as cancelled.
    pub(super) fn withdraw(&mut self, which: impl Fn(u64, &OpenRequest) -> bool) {
        for number in self.requests.numbers(which) {
            let Some(open) = self.close_request(number) else { continue };
            self.decide(number, &open, None);
            if matches!(open.topic, Topic::NewTerminal(_)) && !open.shown_to.is_empty() {
                self.requests.insert(
                    number,
                    OpenRequest { asker: Asker::Gone, session: None, binding: None, ..open },
                );
            }
        }
    }

    pub(super) fn withdraw_dialogs(&mut self, binding: BindingKey) {
        self.withdraw(|_, open| open.binding == Some(binding) && open.is_dialog());
    }

    /// For a client that leaves a session, or the tower. What others can answer stays open.
    pub(super) fn take_back_from(
        &mut self,
        client: ClientKey,
        which: impl Fn(&OpenRequest) -> bool,
    ) {
        self.withdraw(|_, open| {
            which(open) && matches!(&open.asker, Asker::Client(own) if own.client == client)
        });
        self.withdraw(|_, open| {
            which(open) && open.shared.is_none() && open.shown_to.contains(&client)
        });
        for number in
            self.requests.numbers(|_, open| which(open) && open.shown_to.contains(&client))
        {
            self.clients.notify(client, method::CANCEL_REQUEST, cancel_request(number));
            self.requests
                .get_mut(number)
                .into_iter()
                .for_each(|open| open.shown_to.retain(|own| *own != client));
            self.limit_wait(number);
        }
        if self.clients.about(client).is_none() {
            self.requests.forget_gone(client);
        }
    }

    /// A detached turn's question that no client shows waits only so long for `tower approve`.
    pub(super) fn limit_wait(&mut self, number: u64) {
        let patience = self.config.approval_wait.unwrap_or_default();
        let is_unseen = |open: &&mut OpenRequest| {
            open.shown_to.is_empty()
                && !matches!(open.asker, Asker::Client(_))
                && self.lifetime == Lifetime::Detached
        };
        if let Some(shared) =
            self.requests.get_mut(number).filter(is_unseen).and_then(|open| open.shared.as_mut())
        {
            shared.deadline = Some(self.now + patience);
            shared.listing.expires =
                crate::base::text::time((self.unix_time + patience.as_secs() as i64) * 1000);
            self.wake_at(self.now + patience);
        }
    }

    pub(super) fn expire_questions(&mut self) {
        let deadlines = self
            .requests
            .iter()
            .filter_map(|(number, open)| Some((number, open.shared.as_ref()?.deadline?)));
        for (number, deadline) in deadlines.collect::<Vec<_>>() {
            if let Some(open) = self.passed(deadline).then(|| self.close_request(number)).flatten()
            {
                self.record_refusal(&open, Refused::Expired);
                self.decide(number, &open, open.process().map(|_| false));
            }
        }
    }

    pub(super) fn release_terminals(&mut self, key: BindingKey) {
        for (client, session, terminal) in std::mem::take(&mut self.bindings[key].terminals) {
            self.release_terminal(client, &session, &terminal);
        }
    }

    fn release_terminal(&mut self, client: ClientKey, session: &SessionId, terminal: &str) {
        let number = self.next_serial();
        self.clients.outbox(client).into_iter().for_each(|out| {
            out.request(number, method::TERMINAL_RELEASE, release_terminal(session, terminal))
        });
    }
}
