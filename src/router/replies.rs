//! How an agent's question ends: with the editor's answer, or taken back.

use serde_json::json;

use super::questions::{Question, Topic};
use super::{BindingKey, Core, ProcessKey};
use crate::acp::{Body, Message, Object, Outbox, Raw, Splice, code, field, method};

impl Core {
    /// The editor's answer to a question.
    pub(super) fn on_reply(&mut self, reply: &Message<'_>) {
        let Some((number, question)) = self.take_question(reply.number()) else { return };
        if let (Topic::Permission { tool, options }, Body::Answer(answer), Some(binding)) =
            (&question.topic, &reply.body, question.binding)
        {
            let chosen =
                answer.ok().and_then(|result| result.get("outcome")?.get(field::OPTION_ID)?.text());
            let is_chosen = |option: &Raw<'_>| {
                chosen.is_some() && option.get(field::OPTION_ID).and_then(Raw::text) == chosen
            };
            let kind = Raw::trusted(options)
                .items()
                .into_iter()
                .find(is_chosen)
                .and_then(|option| option.get("kind")?.text());
            let binding = &self.bindings[binding];
            self.audit(
                binding.session,
                "permission",
                &format!("{}: {tool}", binding.agent.name),
                kind.as_deref().unwrap_or("cancelled"),
            );
            if question.is_for_tool {
                return self.close_for_tool(
                    number,
                    &question,
                    kind.as_deref() == Some("allow_once"),
                );
            }
        }
        if let (Topic::NewTerminal(session), Body::Answer(Ok(result))) =
            (&question.topic, &reply.body)
            && let Some(terminal) = result.get(field::TERMINAL_ID)
        {
            match question.binding.filter(|_| question.is_open()) {
                Some(binding) => {
                    self.bindings[binding].terminals.push((session.clone(), terminal.json().into()))
                }
                None => self.release_terminal(session, terminal.json()),
            }
        }
        if let Some(id) = &question.id
            && let Some(agent) = self.close_question(&question)
        {
            agent.relay(Splice::new(reply.line).replace(reply.id, id));
        }
    }

    pub(super) fn fail_question(&mut self, number: Option<u64>, cause: &str) {
        let Some((number, question)) = self.take_question(number) else { return };
        if question.is_for_tool {
            self.close_for_tool(number, &question, false);
        } else if let Some(id) = &question.id
            && let Some(agent) = self.close_question(&question)
        {
            agent.refuse(id, code::INTERNAL, cause);
        }
    }

    fn take_question(&mut self, number: Option<u64>) -> Option<(u64, Question)> {
        self.editor.questions.remove_entry(&number?)
    }

    fn close_for_tool(&mut self, number: u64, question: &Question, allowed: bool) {
        self.close_question(question);
        self.tool_question_closed(number, question.binding, allowed);
    }

    /// The wait for the user is over, so the agent's clocks start again.
    fn close_question(&mut self, question: &Question) -> Option<&mut Outbox> {
        if let Some(key) = question.binding
            && let Some(turn) = self.sessions[self.bindings[key].session].turn_on(key)
        {
            turn.heard = self.now;
        }
        let process = self.processes.get_mut(question.process)?;
        (process.questions, process.heard) = (process.questions - 1, self.now);
        Some(&mut process.out)
    }

    pub(super) fn question_cancelled(&mut self, key: ProcessKey, line: &str, params: &Object<'_>) {
        let Some(id) = params.get(field::REQUEST_ID) else { return };
        let mut questions = self.editor.questions.iter();
        if let Some((number, _)) = questions.find(|(_, question)| {
            question.process == key && question.id.as_deref() == Some(id.json())
        }) {
            self.editor.out.relay(Splice::new(line).replace(id, number.to_string()));
        }
    }

    /// Takes questions back from the editor, and answers them as cancelled.
    pub(super) fn withdraw(&mut self, which: impl Fn(&Question) -> bool) {
        self.withdraw_numbered(|_, question| which(question));
    }

    pub(super) fn withdraw_numbered(&mut self, which: impl Fn(u64, &Question) -> bool) {
        let withdrawn =
            self.editor.questions.extract_if(|number, own| own.is_open() && which(*number, own));
        for (number, mut question) in withdrawn.collect::<Vec<_>>() {
            self.editor.out.notify(method::CANCEL_REQUEST, json!({field::REQUEST_ID: number}));
            if question.is_for_tool {
                self.close_for_tool(number, &question, false);
            } else if let Some((id, agent)) = question.id.take().zip(self.close_question(&question))
            {
                question.topic.dismiss(&id, agent);
            }
            // The editor may still create the terminal, which then has to be released.
            if matches!(question.topic, Topic::NewTerminal(_)) {
                self.editor.questions.insert(number, question);
            }
        }
    }

    pub(super) fn release_terminals(&mut self, key: BindingKey) {
        for (session, terminal) in std::mem::take(&mut self.bindings[key].terminals) {
            self.release_terminal(&session, &terminal);
        }
    }

    fn release_terminal(&mut self, session: &str, terminal: &str) {
        let number = self.next_serial();
        self.editor.out.request(
            number,
            method::TERMINAL_RELEASE,
            format_args!(r#"{{"sessionId":{session},"terminalId":{terminal}}}"#),
        );
    }
}
