//! Dispatches what an agent sends. Whatever is not a message is logged and skipped.

use super::members::Audience;
use super::process::Purpose;
use super::settings::Change;
use super::{ProcessKey, Router};
use crate::acp::{
    Body, Frame, Incoming, MESSAGE_LIMIT, Message, Object, Raw, Splice, capability, code, field,
    method, relayed_error,
};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::failure::Signs;

/// For all notifications of one process that come ahead of their session.
const EARLY_LIMIT: usize = MESSAGE_LIMIT;

/// Each replaces the status of the whole connection, which no one agent may speak for.
const CONNECTION_STATUS: [&str; 2] = [method::AUTH_STATUS_UPDATE, "_auth/status_update"];

/// The message behind output that had no line break: a progress report, or the terminal's title.
/// One that a log line only quotes is set off from it, and must not be taken as sent again.
fn behind_noise(line: &str) -> Option<&str> {
    let head = &line[..line.floor_char_boundary(4096)];
    let mut starts = head.match_indices("{\"").map(|(at, _)| at).filter(|at| *at > 0).take(8);
    let is_run_on = |at: &usize| {
        // A brace inside a control sequence goes with it.
        let shown = crate::base::text::sanitize(&head[..=*at]);
        let sets_off = |c: char| c.is_whitespace() || ":=>'\"([],|".contains(c);
        shown
            .trim_start()
            .strip_suffix('{')
            .is_some_and(|noise| !noise.contains('{') && !noise.ends_with(sets_off))
    };
    starts.find(is_run_on).map(|at| &line[at..])
}

impl Router {
    pub fn on_agent(&mut self, key: ProcessKey, frame: Frame<'_>) {
        let Some(process) = self.processes.get_mut(key) else { return };
        process.heard = self.now;
        match frame {
            // The strict check first: it is many times faster than the lossy one.
            Frame::Line(line) => match simdutf8::basic::from_utf8(line) {
                Ok(line) => self.agent_line(key, line),
                Err(_) => self.agent_line(key, &String::from_utf8_lossy(line)),
            },
            Frame::Oversized(outline) => {
                self.agent_oversized(key, &String::from_utf8_lossy(outline))
            }
        }
        self.settle();
    }

    fn agent_line(&mut self, key: ProcessKey, line: &str) {
        let message = match self.reader.read(line) {
            Ok(Incoming::Update(update)) => return self.on_update(key, &update),
            Ok(Incoming::Other(message)) => message,
            Err(fault) => {
                if let Some(message) = behind_noise(line) {
                    return self.agent_line(key, message);
                }
                // A log line in JSON may have an id too, but no method.
                let process = &mut self.processes[key];
                if let Some(id) = fault.id.filter(|_| {
                    Raw::trusted(line).get("method").is_some() && process.check_room().is_ok()
                }) {
                    process.out.refuse(id.json(), fault.code, &fault.cause);
                }
                return self.skip(key, &fault.cause, line);
            }
        };
        match (&message.body, message.id) {
            (Body::Answer(answer), _) => self.on_answer(key, &message, *answer),
            (Body::Call { method, params }, Some(id)) => {
                self.on_request(key, line, id, method, params)
            }
            (Body::Call { method, params }, None) => {
                self.agent_notification(key, line, method, params)
            }
        }
    }

    pub(super) fn skip(&mut self, key: ProcessKey, why: &str, line: &str) {
        let process = &mut self.processes[key];
        process.stderr.log_skipped(&process.agent.name, why, line);
        self.show_sign_in_output(key, &format!("{line}\n"));
    }

    fn on_answer(
        &mut self,
        key: ProcessKey,
        message: &Message<'_>,
        answer: Result<Raw<'_>, Raw<'_>>,
    ) {
        let process = &mut self.processes[key];
        let prompted = message
            .number()
            .and_then(|number| process.calls.get(&number))
            .map(|call| &call.purpose);
        if let (Some(&Purpose::Prompt(session)), Ok(result)) = (prompted, answer)
            && self.waits_for_last_chunks(session, result)
        {
            return;
        }
        let process = &mut self.processes[key];
        let Some(call) = message.number().and_then(|number| process.calls.remove(&number)) else {
            return;
        };
        let outcome = answer.map_err(|error| {
            let failure = Signs::of(&process.agent, self.unix_time).in_error(error);
            Error { message: process.stderr.redact(&failure.message), ..failure }
        });
        match (call.purpose, answer, outcome) {
            (Purpose::Prompt(session), Err(raw), Err(error)) => {
                self.prompt_failed(session, raw, error)
            }
            (Purpose::Change(change), Err(raw), Err(error)) => self
                .clients
                .error(&change.request, relayed_error(raw, Some(change.session.json()), &error)),
            (Purpose::Relay { request, session }, Err(raw), Err(error)) => {
                self.clients.error(&request, relayed_error(raw, session.as_deref(), &error))
            }
            (Purpose::Relay { request, .. }, ..) => {
                let mut splice = Splice::new(message.line);
                splice.replace(message.id, request.id.json());
                self.clients.outbox(request.client).into_iter().for_each(|out| out.relay(&splice));
            }
            (purpose, _, outcome) => self.conclude(key, purpose, outcome),
        }
    }

    /// Ends a call with the agent's result, or with an error in the tower's words.
    pub(super) fn conclude(&mut self, key: ProcessKey, purpose: Purpose, outcome: Result<Raw<'_>>) {
        match (purpose, outcome) {
            (Purpose::Handshake, outcome) => self.shook_hands(key, outcome),
            (Purpose::Open(binding), outcome) => self.opened(binding, outcome),
            (Purpose::Adjust { binding, setting, required }, outcome) => {
                self.adjusted(binding, &setting, required, outcome)
            }
            (Purpose::Prompt(session), Ok(result)) => self.prompt_answered(session, result),
            (Purpose::Prompt(session), Err(error)) => self.abandon_turn(session, error),
            (Purpose::Change(change), Ok(result)) => self.changed(change, result),
            (
                Purpose::Relay { request, .. } | Purpose::Change(Change { request, .. }),
                Err(error),
            ) => self.clients.fail(&request, &error),
            (Purpose::Relay { .. } | Purpose::Ignore, _) => {}
        }
    }

    fn agent_notification(
        &mut self,
        key: ProcessKey,
        line: &str,
        method: &str,
        params: &Object<'_>,
    ) {
        if method == method::CANCEL_REQUEST {
            return self.request_cancelled(key, line, params);
        }
        match method {
            method::UPDATE => return self.skip(key, "an update without a session or kind", line),
            // Only the tower speaks in its own name.
            _ if method.starts_with(super::extension::PREFIX) => return,
            method::QUOTA_STATUS_UPDATE => return self.learn_quota(key, params),
            _ if CONNECTION_STATUS.contains(&method) => return,
            _ => {}
        }
        let binding = params
            .get(field::SESSION_ID)
            .and_then(|session| self.processes[key].route(session))
            .map(|route| route.binding);
        if binding.is_some_and(|binding| self.takes_message_as_signal(binding, line)) {
            return;
        }
        let process = &self.processes[key];
        let mut splice = Splice::new(line);
        let is_completion = method == method::ELICITATION_COMPLETE;
        if is_completion {
            splice.prefix(params.get(field::ELICITATION_ID), &process.prefix);
        }
        let takes =
            |offer: &crate::acp::Offer| !is_completion || offer.has(capability::URL_ELICITATION);
        if let Some(session) = params.get(field::SESSION_ID) {
            let Some(route) = process.route(session) else { return self.hold_early(key, line) };
            let (session, line) = (
                self.bindings[route.binding].session,
                splice.replace(session, route.id.json()).finish(),
            );
            return self.send_to(session, Audience::All, |about, out, _| {
                if takes(&about.offer) {
                    out.line(&line)
                }
            });
        }
        // It is about the whole connection, so it is for those whose prompts the process has.
        let mut clients: Vec<_> =
            self.turns_in(key).into_iter().map(|own| self.sessions[own].sender.client).collect();
        clients.extend(clients.is_empty().then_some(process.client));
        clients.sort();
        clients.dedup();
        for client in clients {
            let has_room = |out: &crate::acp::Outbox| out.pending().len() < MESSAGE_LIMIT;
            if let Some((_, out)) = self
                .clients
                .parts(client)
                .filter(|(about, out)| takes(&about.offer) && has_room(out))
            {
                out.relay(&splice);
            }
        }
    }

    /// Keeps a notification for an unknown session while that may be one that is being opened.
    pub(super) fn hold_early(&mut self, key: ProcessKey, line: &str) {
        let process = &mut self.processes[key];
        let opening = process.calls.values().any(|call| matches!(call.purpose, Purpose::Open(_)));
        if opening && process.early_bytes + line.len() <= EARLY_LIMIT {
            process.early_bytes += line.len();
            process.early.push(line.into());
        }
    }

    pub(super) fn replay_early(&mut self, key: ProcessKey) {
        let process = &mut self.processes[key];
        process.early_bytes = 0;
        for line in std::mem::take(&mut process.early) {
            self.agent_line(key, &line);
        }
    }

    /// Fails the one turn or request that the message belonged to.
    fn agent_oversized(&mut self, key: ProcessKey, outline: &str) {
        let process = &mut self.processes[key];
        let cause = format!(
            "{} sent a message larger than {} MiB",
            process.agent.name,
            MESSAGE_LIMIT >> 20
        );
        let error = Error::new(Kind::Failed, &cause, "ask for less output at a time");
        let Ok(message) = Message::parse(outline) else { return self.skip(key, &cause, "") };
        let Body::Call { params, .. } = &message.body else {
            if let Some(call) = message.number().and_then(|number| process.calls.remove(&number)) {
                self.conclude(key, call.purpose, Err(error));
            }
            return;
        };
        if let Some(id) = message.id {
            process.out.refuse(id.json(), code::INVALID_REQUEST, &cause);
        }
        let Some(binding) = params
            .get(field::SESSION_ID)
            .and_then(|id| process.route(id))
            .map(|route| route.binding)
        else {
            return self.skip(key, &cause, "");
        };
        let session = self.bindings[binding].session;
        if self.bindings[binding].is_ready() && self.sessions[session].turn_on(binding).is_some() {
            self.interrupt(session, Some(error));
        }
    }
}
