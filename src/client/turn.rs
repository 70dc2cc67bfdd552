//! One headless turn, from the prompt to the report.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::connection::{self, Connection};
use super::guard::{Finding, Guard, Request};
use super::policy::Policy;
use super::printer;
use super::terminal::Keyboard;
use super::view::{Style, View};
use crate::core::extension::{ROUTED, Routed, Terms};
use crate::error::{Error, Kind, Result};
use crate::signals::StopSignals;
use crate::wire::{Body, Message, Object, Raw, Update};

/// After a cancel or timeout, a reader who has stalled gets this long for the last output.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub struct Job {
    pub cwd: PathBuf,
    pub prompt: Vec<Value>,
    pub stdin_was_prompt: bool,
    pub target: Option<String>,
    pub model: Option<String>,
    pub policy: Policy,
    pub timeout: Option<Duration>,
    pub style: Style,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub agent: Option<String>,
    pub reason: Option<String>,
    pub session: Option<String>,
    pub text: String,
    pub stop_reason: Option<String>,
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub usage: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

#[derive(Serialize)]
pub struct Attempt {
    pub agent: String,
    pub error: Option<Error>,
}

struct Turn {
    connection: Connection,
    session: String,
    guard: Guard,
    view: View,
    keyboard: Option<Keyboard>,
    /// The first is on the screen.
    questions: VecDeque<Request>,
    routed: Option<Routed>,
    /// Why the client itself called the turn off.
    stopped: Option<Error>,
    answer: Option<Result<Value>>,
}

pub async fn run(mut connection: Connection, job: Job) -> Result<Report> {
    let mut signals =
        StopSignals::new().map_err(|cause| Error::system("watch for Ctrl-C", cause))?;
    let mut timeout = pin!(async {
        match job.timeout {
            Some(limit) => tokio::time::sleep(limit).await,
            None => std::future::pending().await,
        }
    });
    connection.initialize().await?;
    let session = connection.new_session(&job.cwd).await?;
    let terms = Terms {
        target: job.target,
        model: job.model,
        asking: job.policy != Policy::All,
        probe: false,
    };
    let mut params = json!({"sessionId": session, "_meta": terms});
    params["prompt"] = job.prompt.into();
    connection.request("session/prompt", params);

    let mut turn = Turn {
        connection,
        session,
        guard: Guard::new(job.policy, job.cwd),
        view: View::new(job.style),
        keyboard: Keyboard::find(job.stdin_was_prompt).filter(|_| job.policy != Policy::DenyAll),
        questions: VecDeque::new(),
        routed: None,
        stopped: None,
        answer: None,
    };
    let cancelled =
        || Error::new(Kind::Cancelled, "cancelled", "the agent may have done part of the work");
    let timed_out = || {
        let limit = humantime::format_duration(job.timeout.unwrap_or_default());
        Error::new(
            Kind::Timeout,
            format!("the turn did not end within {limit}"),
            "raise --timeout, or ask for less",
        )
    };
    let (screen, mut printed) = printer::start();
    let mut screen_works = true;
    while turn.answer.is_none() {
        // Output that waits stops the reading, which slows the agent.
        let may_read = turn.view.pending.is_empty() || turn.stopped.is_some();
        tokio::select! {
            biased;
            () = signals.next() => {
                if turn.stopped.is_some() {
                    break;
                }
                turn.stop(cancelled());
            }
            () = &mut timeout, if turn.stopped.is_none() => turn.stop(timed_out()),
            failure = &mut printed, if screen_works => {
                screen_works = false;
                turn.stop(output_error(failure.ok().and_then(Result::err)));
            }
            Ok(room) = screen.reserve(), if !turn.view.pending.is_empty() => room.send(std::mem::take(&mut turn.view.pending)),
            allowed = says_yes(&mut turn.keyboard), if !turn.questions.is_empty() => turn.on_keyboard(allowed),
            line = turn.connection.next(), if may_read => match line {
                Ok(line) => turn.on_lines(line),
                Err(error) => turn.answer = Some(Err(error)),
            },
        }
    }

    turn.view.finish();
    if screen_works {
        let rest = std::mem::take(&mut turn.view.pending);
        let flushed = async move {
            screen.send(rest).await.ok();
            drop(screen);
            printed.await.ok()?.err()
        };
        let failure = tokio::select! {
            biased;
            failure = flushed => failure.map(|cause| output_error(Some(cause))),
            () = signals.next() => Some(cancelled()),
            () = &mut timeout, if turn.stopped.is_none() => Some(timed_out()),
            () = tokio::time::sleep(LAST_OUTPUT), if turn.stopped.is_some() => None,
        };
        turn.stopped = turn.stopped.or(failure);
    }
    Ok(turn.report())
}

async fn says_yes(keyboard: &mut Option<Keyboard>) -> bool {
    match keyboard {
        Some(keyboard) => keyboard.says_yes().await,
        None => false,
    }
}

fn output_error(cause: Option<io::Error>) -> Error {
    Error::output(&cause.unwrap_or_else(|| io::Error::other("the printer stopped")))
}

impl Turn {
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
        } else if request.within_policy || self.keyboard.is_none() || !request.can_be_allowed() {
            self.decide(&request, request.within_policy && request.can_be_allowed());
        } else {
            self.questions.push_back(request);
            if self.questions.len() == 1 {
                self.ask();
            }
        }
    }

    fn ask(&mut self) {
        if let Some((request, keyboard)) = self.questions.front().zip(self.keyboard.as_mut()) {
            keyboard.start_question();
            self.view.question(&request.tool);
        }
    }

    fn on_keyboard(&mut self, allowed: bool) {
        if let Some(request) = self.questions.pop_front() {
            self.decide(&request, allowed);
            self.ask();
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
        let (agent, reason) = self.routed.map(|routed| (routed.agent, routed.reason)).unzip();
        let stop_reason = result["stopReason"].as_str().map(String::from);
        let shortfall = stop_reason
            .as_deref()
            .and_then(|reason| shortfall(agent.as_deref().unwrap_or("the agent"), reason));
        // A denial outranks the stop reason: Codex reports one as `cancelled`.
        let error = self.stopped.or(failure).or(self.guard.denial()).or(shortfall);
        Report {
            attempts: agent
                .iter()
                .map(|agent| Attempt { agent: agent.clone(), error: error.clone() })
                .collect(),
            agent,
            reason,
            session: Some(self.session),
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
