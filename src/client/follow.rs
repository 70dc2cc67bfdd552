//! Watching a live session: its past, and then the rest as it happens.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::connection::Connection;
use super::others::OthersQuestions;
use super::view::{Style, View};
use super::{Input, Line, Print, Report};
use crate::acp::tool::Tool;
use crate::acp::{Body, Message, Raw, Update, field, kind, method, outcome};
use crate::base::error::Result;
use crate::router::extension::{IDLE, QUESTION};
use crate::store::Listed;

/// Shows other clients' turns and questions.
pub struct Follower {
    view: View,
    questions: OthersQuestions,
    open_tools: HashMap<String, Tool>,
}

pub enum Heard {
    /// To the request of this number.
    Answer(Option<u64>, Result<Value>),
    Idle,
}

/// Until the session is idle.
pub async fn follow(
    mut host: Connection,
    session: &Listed,
    style: Style,
    mut line: Line,
) -> Result<Report> {
    host.initialize_in_time().await?;
    let load = host.request(
        method::LOAD,
        json!({field::SESSION_ID: session.id, "cwd": session.cwd, field::MCP_SERVERS: []}),
    );
    let (mut follower, mut end) = (Follower::new(style), None);
    while end.is_none() {
        tokio::select! {
            biased;
            Some(input) = line.inputs.recv() => match input {
                Input::Stop(why) => end = Some(Err(why)),
                Input::Answer { question, allowed } => follower.answer(question, allowed, &mut host),
                Input::Grant(_) => {}
            },
            next = host.next() => match next {
                Ok(first) => for line in [first].into_iter().chain(std::iter::from_fn(|| host.buffered())) {
                    match follower.hear(&line) {
                        Some(Heard::Answer(number, Err(error))) if number == Some(load) => end = Some(Err(error)),
                        Some(Heard::Answer(_, Err(error))) => follower.view.warn(&error.to_string()),
                        Some(Heard::Idle) => end = Some(Ok(())),
                        _ => {}
                    }
                },
                Err(error) => end = Some(Err(error)),
            },
        }
        if end.is_some() {
            follower.view.finish()
        }
        tokio::select! {
            biased;
            _ = line.prints.send(follower.prints()) => {}
            Some(Input::Stop(why)) = line.inputs.recv() => return Err(why),
        }
    }
    end.unwrap_or(Ok(())).map(|()| Report::default())
}

impl Follower {
    pub fn new(style: Style) -> Self {
        Self {
            view: View::new(style),
            questions: OthersQuestions::default(),
            open_tools: HashMap::new(),
        }
    }

    pub fn prints(&mut self) -> Vec<Print> {
        self.view.release();
        std::mem::take(&mut self.view.pending)
    }

    pub fn answer(&mut self, question: u64, allowed: bool, host: &mut Connection) {
        self.questions.answer(question, allowed, host, &mut self.view)
    }

    /// Takes a line from the host.
    pub fn hear(&mut self, line: &str) -> Option<Heard> {
        if let Some(update) = Update::of_line(line) {
            self.on_update(&update);
            return None;
        }
        let message = Message::parse(line).ok()?;
        match &message.body {
            Body::Answer(answer) => return Some(Heard::Answer(message.number(), outcome(*answer))),
            Body::Call { method, params } => match &**method {
                QUESTION => self.questions.add(params, &mut self.view),
                method::CANCEL_REQUEST => self
                    .questions
                    .withdraw(params.get(field::REQUEST_ID).map_or("", Raw::json), &mut self.view),
                IDLE => return Some(Heard::Idle),
                _ => {}
            },
        }
        None
    }

    fn on_update(&mut self, update: &Update<'_>) {
        self.view.update(update);
        match update.kind {
            kind::USER_MESSAGE_CHUNK => self
                .view
                .prompt(&update.text.and_then(Raw::text).unwrap_or("[an attachment]".into())),
            kind::TOOL_CALL | kind::TOOL_CALL_UPDATE => {
                let body = update.body().fields();
                let (id, status) =
                    (body.text(field::TOOL_CALL_ID).unwrap_or_default(), body.text("status"));
                let tool = self.open_tools.entry(id.to_string()).or_default();
                tool.merge(&body);
                self.view.tool(tool, status.as_deref());
                if matches!(status.as_deref(), Some("completed" | "failed")) {
                    self.open_tools.remove(&*id);
                }
            }
            _ => {}
        }
    }
}
