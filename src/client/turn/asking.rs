//! The agent's permission requests: the policy decides, or they are put to someone, one at a time.

use std::time::Instant;

use serde_json::json;

use super::Turn;
use crate::acp::messages::cancel_request;
use crate::acp::{Object, Raw, field, method, quote};
use crate::client::policy::Need;
use crate::client::request::PermissionRequest;
use crate::client::{Asks, Input};
use crate::router::extension::{ASK, Ask, KEEP_PLACE, Question};
use serde_json::value::RawValue;

impl Turn<'_> {
    pub(super) fn on_permission(&mut self, id: Raw<'_>, params: &Object<'_>) {
        self.look_for_delivery(None);
        let request = self.guard.request(id.json(), params);
        self.count_tool_calls();
        if self.stopped.is_some() || self.widening.is_some() {
            self.dismiss(&request);
        } else if request.within_policy
            || self.asks == Asks::Nobody
            || !request.can_be_allowed()
            || request.need == Need::Forbidden
        {
            self.decide(&request, request.within_policy && request.can_be_allowed());
        } else {
            self.questions.push_back(request);
            if self.questions.len() == 1 {
                self.ask();
            }
        }
    }

    fn ask(&mut self) {
        self.unshare();
        self.asked += 1;
        let Some(request) = self.questions.front() else { return };
        let (id, call) = (Question::new_id(), request.call());
        let (origin, patience) = match &self.asks {
            Asks::Nobody => return self.deny_all(),
            Asks::Caller => return self.view.question(self.asked, &request.tool, call, None),
            Asks::Person(origin) => {
                self.view.question(self.asked, &request.tool, call.clone(), request.grant());
                (origin.clone(), None)
            }
            Asks::Approvals(origin) => {
                self.view.warn(&format!(
                    "waiting for `tower approve {id}`: {}",
                    request.tool.describe()
                ));
                (origin.clone(), self.approval_wait)
            }
        };
        let Ok(call) = RawValue::from_string(call) else { return self.deny_all() };
        let ask = serde_json::to_string(&Ask { id, call, origin, patience, place: None })
            .unwrap_or_default();
        let params =
            Raw::trusted(&ask).fields().with(&[(field::SESSION_ID, Some(&quote(self.session)))]);
        self.expires = patience.map(|patience| Instant::now() + patience);
        self.shared = Some(self.connection.request(ASK, params));
    }

    /// Takes the question back from the other clients.
    pub(super) fn unshare(&mut self) {
        if let Some(request) = self.shared.take() {
            self.connection.out.notify(method::CANCEL_REQUEST, cancel_request(request));
        }
    }

    /// Once nobody has answered, the turn's later questions do not wait either.
    fn deny_all(&mut self) {
        self.asks = Asks::Nobody;
        for request in std::mem::take(&mut self.questions) {
            self.decide(&request, false);
        }
    }

    pub(super) fn on_shared_answer(&mut self, allowed: Option<bool>) {
        self.shared = None;
        match (allowed, &self.asks) {
            (None, Asks::Person(_)) => return,
            // The host has taken it back before its time, so the turn is being cancelled.
            (None, _) if self.expires.is_some_and(|at| Instant::now() < at) => {
                let questions = std::mem::take(&mut self.questions);
                return questions.iter().for_each(|request| self.dismiss(request));
            }
            (None, _) => return self.deny_all(),
            (Some(allowed), Asks::Person(_)) => {
                self.view.question_withdrawn();
                self.view.warn(if allowed {
                    "it was allowed elsewhere"
                } else {
                    "it was denied elsewhere"
                });
            }
            (Some(_), _) => {}
        }
        self.on_input(Input::Answer { question: self.asked, allowed: allowed == Some(true) });
    }

    pub(super) fn on_input(&mut self, input: Input) {
        match input {
            Input::Stop(why) => self.stop(why),
            Input::Grant(grant) => grant.add_to(self.guard.permissions()),
            Input::Answer { question, allowed } => {
                self.others.answer(question, allowed, self.connection, &mut self.view);
                if let Some(request) = self.questions.pop_front_if(|_| question == self.asked) {
                    self.was_told_no |= !allowed;
                    self.decide(&request, allowed);
                    self.ask();
                }
            }
        }
    }

    pub(super) fn on_withdrawal(&mut self, id: &str) {
        self.others.withdraw(id, &mut self.view);
        let Some(at) = self.questions.iter().position(|request| request.id == id) else { return };
        if let Some(request) = self.questions.remove(at) {
            self.dismiss(&request);
        }
        if at == 0 {
            self.view.question_withdrawn();
            self.ask();
        }
    }

    fn decide(&mut self, request: &PermissionRequest, allowed: bool) {
        let lacking =
            self.guard.lacking_reach(request).filter(|_| allowed && !self.guard.has_acted_unasked);
        if let Some(reach) = lacking {
            // The agent was not known to ask, so it was given only its flag. Now it has asked.
            self.widening = Some((reach, request.tool.clone()));
            self.connection.request(KEEP_PLACE, json!({field::SESSION_ID: self.session}));
            self.dismiss(request);
            return self.call_off();
        }
        if allowed {
            self.witness_request(request);
        }
        self.connection.out.result(&request.id, self.guard.decide(request, allowed));
        self.view.decision(&request.tool, allowed);
    }

    pub(super) fn dismiss(&mut self, request: &PermissionRequest) {
        self.connection.out.result(&request.id, json!({"outcome": {"outcome": "cancelled"}}));
    }
}
