//! Watching a live session: its past, and then the rest as it happens, until it is idle.

use std::collections::HashMap;

use serde_json::json;

use super::connection::Connection;
use super::others::OthersQuestions;
use super::view::{Style, View};
use super::{Input, Line, Report};
use crate::acp::tool::Tool;
use crate::acp::{Body, Message, Raw, Update, field, kind, method, outcome};
use crate::base::error::Result;
use crate::router::extension::{IDLE, QUESTION};
use crate::store::Listed;

struct Follower {
    view: View,
    questions: OthersQuestions,
    open_tools: HashMap<String, Tool>,
    load: u64,
    end: Option<Result<()>>,
}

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
    let mut own = Follower {
        view: View::new(style),
        questions: OthersQuestions::default(),
        open_tools: HashMap::new(),
        load,
        end: None,
    };
    while own.end.is_none() {
        tokio::select! {
            biased;
            Some(input) = line.inputs.recv() => match input {
                Input::Stop(why) => own.end = Some(Err(why)),
                Input::Answer { question, allowed } => own.questions.answer(question, allowed, &mut host, &mut own.view),
            },
            next = host.next() => match next {
                Ok(first) => [first].into_iter().chain(std::iter::from_fn(|| host.buffered())).for_each(|line| own.on_line(&line)),
                Err(error) => own.end = Some(Err(error)),
            },
        }
        if own.end.is_some() {
            own.view.finish()
        } else {
            own.view.release()
        }
        tokio::select! {
            biased;
            _ = line.prints.send(std::mem::take(&mut own.view.pending)) => {}
            Some(Input::Stop(why)) = line.inputs.recv() => return Err(why),
        }
    }
    own.end.unwrap_or(Ok(())).map(|()| Report::default())
}

impl Follower {
    fn on_line(&mut self, line: &str) {
        if let Some(update) = Update::of_line(line) {
            return self.on_update(&update);
        }
        let Ok(message) = Message::parse(line) else { return };
        match &message.body {
            Body::Answer(answer @ Err(_)) if message.number() == Some(self.load) => {
                self.end = Some(outcome(*answer).map(drop))
            }
            Body::Answer(answer) => {
                outcome(*answer).err().iter().for_each(|error| self.view.warn(&error.to_string()))
            }
            Body::Call { method, params } => match &**method {
                QUESTION => self.questions.add(params, &mut self.view),
                method::CANCEL_REQUEST => self
                    .questions
                    .withdraw(params.get(field::REQUEST_ID).map_or("", Raw::json), &mut self.view),
                IDLE => self.end = Some(Ok(())),
                _ => {}
            },
        }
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
