//! One headless turn, from the prompt to the report.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::attend::{Input, LAST_OUTPUT, Line};
use super::connection::{self, Connection};
use super::guard::{Finding, Guard, Request};
use super::policy::{Folder, Policy};
use super::view::{Style, View};
use crate::core::extension::{Attempt, ROUTED, Routed, Terms, UNSAVED};
use crate::error::{Error, Kind, Result};
use crate::wire::{Body, Message, Object, Raw, Update};

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub cwd: PathBuf,
    pub prompt: Vec<Value>,
    pub target: Option<String>,
    pub model: Option<String>,
    pub policy: Policy,
    /// Allowed whatever the policy, if asked for word for word.
    #[serde(default)]
    pub commands: Vec<String>,
    /// A person is there to answer.
    pub can_ask: bool,
    pub timeout: Option<Duration>,
    pub style: Style,
}

impl Job {
    pub fn text(&self) -> &str {
        self.prompt.first().and_then(|block| block["text"].as_str()).unwrap_or_default()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub agent: Option<String>,
    pub reason: Option<String>,
    pub session: Option<String>,
    pub text: String,
    pub stop_reason: Option<String>,
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub usage: Value,
    /// It was only handed in, with `--no-wait`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    /// Why the turn is not in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsaved: Option<Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Report {
    pub fn failed(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

struct Turn<'a> {
    connection: &'a mut Connection,
    session: &'a str,
    guard: Guard,
    view: View,
    can_ask: bool,
    /// The first is on the screen, as question number `asked`.
    questions: VecDeque<Request>,
    asked: u64,
    routed: Option<Routed>,
    /// Why the client itself called the turn off.
    stopped: Option<Error>,
    unsaved: Option<Error>,
    answer: Option<Result<Value>>,
}

/// `cwd` is the session's folder.
pub async fn run(
    connection: &mut Connection,
    session: &str,
    cwd: &Path,
    job: Job,
    mut line: Line,
) -> Report {
    // Its caller may have given up while it waited.
    if let Ok(Input::Stop(error)) = line.inputs.try_recv() {
        return Report::failed(error);
    }
    let terms = Terms {
        target: job.target,
        model: job.model,
        asking: job.policy != Policy::All,
        probe: false,
    };
    let mut params = json!({"sessionId": session, "_meta": terms});
    params["prompt"] = job.prompt.into();
    line.prints.try_send(Vec::new()).ok();
    connection.request("session/prompt", params);

    let mut turn = Turn {
        connection,
        session,
        guard: Guard::new(
            job.policy,
            Folder { base: cwd.canonicalize().unwrap_or(cwd.into()), limit: job.cwd },
        ),
        view: View::new(job.style),
        can_ask: job.can_ask,
        questions: VecDeque::new(),
        asked: 0,
        routed: None,
        stopped: None,
        unsaved: None,
        answer: None,
    };
    turn.guard.commands = job.commands;
    while turn.answer.is_none() {
        // Output that waits stops the reading, which slows the agent.
        let may_read = turn.view.pending.is_empty() || turn.stopped.is_some();
        let held_until = turn.view.held_until();
        tokio::select! {
            biased;
            Some(input) = line.inputs.recv() => turn.on_input(input),
            room = line.prints.reserve(), if !turn.view.pending.is_empty() => {
                let prints = std::mem::take(&mut turn.view.pending);
                room.into_iter().zip([prints]).for_each(|(room, prints)| room.send(prints));
            }
            () = async { tokio::time::sleep_until(held_until.unwrap_or_else(tokio::time::Instant::now)).await }, if held_until.is_some() => turn.view.release(),
            line = turn.connection.next(), if may_read => match line {
                Ok(line) => turn.on_lines(line),
                Err(error) => turn.answer = Some(Err(error)),
            },
        }
    }

    turn.view.finish();
    tokio::select! {
        biased;
        _ = line.prints.send(std::mem::take(&mut turn.view.pending)) => {}
        Some(Input::Stop(_)) = line.inputs.recv() => {}
        () = tokio::time::sleep(LAST_OUTPUT), if turn.stopped.is_some() => {}
    }
    turn.report()
}

impl Turn<'_> {
    fn on_lines(&mut self, first: String) {
        let mut next = Some(first);
        while let Some(line) = next.filter(|_| self.answer.is_none()) {
            self.on_line(&line);
            next = self.connection.buffered();
        }
    }

    fn on_line(&mut self, line: &str) {
        if let Some(update) = Update::parse(line) {
            return self.on_update(&update);
        }
        let Ok(message) = Message::parse(line) else { return };
        let (method, params) = match &message.body {
            Body::Answer(answer) => return self.answer = Some(connection::outcome(*answer)),
            Body::Call { method, params } => (&**method, params),
        };
        match (method, message.id) {
            ("session/request_permission", Some(id)) => self.on_permission(id, params),
            (_, Some(id)) => self.connection.refuse(id),
            ("session/update", None) => {
                if let Some(update) = Update::from_params(line, params) {
                    self.on_update(&update);
                }
            }
            ("$/cancel_request", None) => {
                self.on_withdrawal(params.get("requestId").map_or("", Raw::json))
            }
            (UNSAVED, None) => {
                self.unsaved = Raw::trusted(&params.with(&[])).parse();
                self.unsaved
                    .iter()
                    .for_each(|error| self.view.warn(&format!("this turn is not saved: {error}")));
            }
            (ROUTED, None) => {
                let Some(routed) = Raw::trusted(&params.with(&[])).parse::<Routed>() else {
                    return;
                };
                self.view.routed(&routed);
                self.guard.reads_unasked = routed.reads_unasked;
                self.routed = Some(routed);
            }
            _ => {}
        }
    }

    fn on_update(&mut self, update: &Update<'_>) {
        // Once called off, a flood is not kept for a reader who may never come.
        if self.stopped.is_none() {
            self.view.update(update);
        }
        if !matches!(update.kind, "tool_call" | "tool_call_update") {
            return;
        }
        let body = update.body().fields();
        let (tool, finding) = self.guard.observe(&body);
        if self.questions.is_empty() {
            self.view.tool(tool, body.text("status").as_deref());
        }
        match finding {
            Some(Finding::Breach(error)) => self.stop(error),
            Some(Finding::UnaskedCommand(what)) => {
                self.view.warn(&format!("the agent ran a command without asking: {what}"))
            }
            None => {}
        }
    }

    fn on_permission(&mut self, id: Raw<'_>, params: &Object<'_>) {
        let request = self.guard.request(id.json(), params);
        if self.stopped.is_some() {
            self.dismiss(&request);
        } else if request.within_policy || !self.can_ask || !request.can_be_allowed() {
            self.decide(&request, request.within_policy && request.can_be_allowed());
        } else {
            self.questions.push_back(request);
            if self.questions.len() == 1 {
                self.ask();
            }
        }
    }

    fn ask(&mut self) {
        if let Some(request) = self.questions.front() {
            self.asked += 1;
            self.view.question(self.asked, &request.tool);
        }
    }

    fn on_input(&mut self, input: Input) {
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

    fn on_withdrawal(&mut self, id: &str) {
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
        self.connection.out.result(&request.id, self.guard.decide(request, allowed));
        self.view.decision(&request.tool, allowed);
    }

    fn dismiss(&mut self, request: &Request) {
        self.connection.out.result(&request.id, json!({"outcome": {"outcome": "cancelled"}}));
    }

    /// The core answers within `cancel_grace`, whatever the agent does.
    fn stop(&mut self, why: Error) {
        if self.stopped.is_some() {
            return;
        }
        self.stopped = Some(why);
        self.connection.out.notify("session/cancel", json!({"sessionId": self.session}));
        if !self.questions.is_empty() {
            self.view.question_withdrawn();
        }
        for request in std::mem::take(&mut self.questions) {
            self.dismiss(&request);
        }
    }

    fn report(self) -> Report {
        let (mut result, failure) = match self.answer {
            Some(Ok(result)) => (result, None),
            other => (json!({}), other.and_then(Result::err)),
        };
        let (agent, reason, mut attempts) =
            self.routed.map_or((None, None, Vec::new()), |routed| {
                (Some(routed.agent), Some(routed.reason), routed.attempts)
            });
        let stop_reason = result["stopReason"].as_str().map(String::from);
        let shortfall = stop_reason
            .as_deref()
            .and_then(|reason| shortfall(agent.as_deref().unwrap_or("the agent"), reason));
        // A denial outranks the stop reason: Codex reports one as `cancelled`.
        let error = self.stopped.or(failure).or(self.guard.denial()).or(shortfall);
        attempts.extend(
            agent.iter().map(|agent| Attempt { agent: agent.clone(), error: error.clone() }),
        );
        Report {
            attempts,
            agent,
            reason,
            session: Some(self.session.into()),
            queued: false,
            unsaved: self.unsaved,
            text: self.view.text,
            stop_reason,
            usage: result["usage"].take(),
            error,
        }
    }
}

fn shortfall(agent: &str, stop_reason: &str) -> Option<Error> {
    let (kind, what, hint) = match stop_reason {
        "end_turn" => return None,
        "refusal" => {
            (Kind::Refused, "refused".into(), "reword the prompt, or choose another agent")
        }
        "max_tokens" => {
            (Kind::CutShort, "was cut short by its token limit".into(), "ask for less at a time")
        }
        "max_turn_requests" => {
            (Kind::CutShort, "was cut short by its turn limit".into(), "ask for less at a time")
        }
        "cancelled" => (Kind::Cancelled, "cancelled the turn".into(), "send the prompt again"),
        other => (
            Kind::Failed,
            format!("stopped for an unknown reason, `{}`", crate::text::one_line(other, 60)),
            "check its answer",
        ),
    };
    Some(Error::new(kind, format!("{agent} {what}"), hint))
}
