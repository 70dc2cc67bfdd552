//! The agent's permission requests: the policy decides, or they are put to someone, one at a time.

use serde_json::json;

use super::Turn;
use crate::acp::{Object, Raw};
use crate::client::approvals::{self, Question, Waiting};
use crate::client::policy::Need;
use crate::client::request::Request;
use crate::client::{Asks, Input};

pub async fn decision_on(waiting: &Option<Waiting>) -> Option<Option<bool>> {
    Some(waiting.as_ref()?.decision().await)
}

impl Turn<'_> {
    pub(super) fn on_permission(&mut self, id: Raw<'_>, params: &Object<'_>) {
        self.look_for_delivery(None);
        let request = self.guard.request(id.json(), params);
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
        (self.waiting, self.asked) = (None, self.asked + 1);
        let Some(request) = self.questions.front() else { return };
        let origin = match &self.asks {
            Asks::Person => return self.view.question(self.asked, &request.tool, request.call()),
            Asks::Approvals(origin) => origin.clone(),
            Asks::Nobody => return self.on_decision(None),
        };
        let agent = self.routed.as_ref().map(|routed| routed.agent.clone()).unwrap_or_default();
        let question = Question {
            origin,
            agent,
            session: self.session.into(),
            cwd: self.cwd.into(),
            ..Question::about(&request.call())
        };
        let posted = self
            .approval_wait
            .map(|patience| approvals::post(&self.connection.home, question, patience));
        self.waiting =
            posted.and_then(|posted| posted.inspect_err(|error| tracing::warn!("{error}")).ok());
        match &self.waiting {
            Some(waiting) => self.view.warn(&format!(
                "waiting for `tower approve {}`: {}",
                waiting.id,
                request.tool.describe()
            )),
            None => self.on_decision(None),
        }
    }

    /// Once nobody has answered, the turn's later questions do not wait either.
    pub(super) fn on_decision(&mut self, decision: Option<bool>) {
        if decision.is_none() {
            (self.asks, self.waiting) = (Asks::Nobody, None);
            for request in std::mem::take(&mut self.questions) {
                self.decide(&request, false);
            }
        }
        self.on_input(Input::Answer { question: self.asked, allowed: decision == Some(true) });
    }

    pub(super) fn on_input(&mut self, input: Input) {
        match input {
            Input::Stop(why) => self.stop(why),
            Input::Answer { question, allowed } => {
                if let Some(request) = self.questions.pop_front_if(|_| question == self.asked) {
                    self.decide(&request, allowed);
                    self.ask();
                }
            }
        }
    }

    pub(super) fn on_withdrawal(&mut self, id: &str) {
        let Some(at) = self.questions.iter().position(|request| request.id == id) else { return };
        if let Some(request) = self.questions.remove(at) {
            self.dismiss(&request);
        }
        if at == 0 {
            self.view.question_withdrawn();
            self.ask();
        }
    }

    fn decide(&mut self, request: &Request, allowed: bool) {
        let lacking =
            self.guard.lacking_reach(request).filter(|_| allowed && !self.guard.has_acted_unasked);
        if let Some(reach) = lacking {
            // The agent was not known to ask, so it was given only its flag. Now it has asked.
            self.widening = Some((reach, request.tool.clone()));
            self.dismiss(request);
            return self.call_off();
        }
        self.connection.out.result(&request.id, self.guard.decide(request, allowed));
        self.view.decision(&request.tool, allowed);
    }

    pub(super) fn dismiss(&mut self, request: &Request) {
        self.connection.out.result(&request.id, json!({"outcome": {"outcome": "cancelled"}}));
    }
}
