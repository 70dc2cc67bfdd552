//! Questions from other clients' turns, which the person at this client may answer too.

use std::collections::VecDeque;

use serde_json::json;

use super::connection::Connection;
use super::view::View;
use crate::acp::{Object, Raw};
use crate::router::extension::{ANSWER, Decision, Shown};

/// Their numbers start here, apart from those of a turn's own questions.
const FIRST_NUMBER: u64 = 1 << 48;

/// The first is on the screen.
#[derive(Default)]
pub struct OthersQuestions(VecDeque<Shown>);

impl OthersQuestions {
    pub fn add(&mut self, params: &Object<'_>, view: &mut View) {
        self.0.extend(Raw::trusted(&params.with(&[])).parse::<Shown>());
        if self.0.len() == 1 {
            self.show(view);
        }
    }

    /// Someone else was quicker, or the turn has ended. `request` is JSON.
    pub fn withdraw(&mut self, request: &str, view: &mut View) {
        let Some(at) = self.0.iter().position(|own| own.request.to_string() == request) else {
            return;
        };
        self.0.remove(at);
        if at == 0 {
            view.question_withdrawn();
            view.warn("that question needs no answer any more");
            self.show(view);
        }
    }

    pub fn answer(&mut self, number: u64, allows: bool, host: &mut Connection, view: &mut View) {
        if let Some(Shown { question, .. }) =
            self.0.pop_front_if(|own| FIRST_NUMBER + own.request == number)
        {
            host.request(
                ANSWER,
                json!(Decision { id: question.id, allows, actor: "terminal".into() }),
            );
            self.show(view);
        }
    }

    fn show(&self, view: &mut View) {
        if let Some(Shown { request, question }) = self.0.front() {
            view.others_question(FIRST_NUMBER + request, question);
        }
    }
}
