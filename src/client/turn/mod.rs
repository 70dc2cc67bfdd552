//! One headless turn, from the prompt to the report.

mod asking;
mod witnessing;

use std::collections::VecDeque;
use std::path::Path;

use serde_json::{Value, json};

use super::SCREEN_NOTE;
use super::attend::{Input, LAST_OUTPUT, Line};
use super::connection::{self, Connection};
use super::guard::{Finding, Guard};
use super::job::{Asks, Job, Report};
use super::others::OthersQuestions;
use super::printer::Print;
use super::request::PermissionRequest;
use super::view::View;
use super::witness::{MakeWitness, Witness};
use crate::acp::messages::cancel_request;
use crate::acp::tool::Tool;
use crate::acp::{Body, Incoming, Raw, Update, field, kind, method, outcome};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::permissions::{Policy, Reach};
use crate::catalog::Registry;
use crate::host::Services;
use crate::router::extension::{
    Attempt, BLOCKED, DELIVERED, DENIED, FROM_SCREEN, QUESTION, QUEUED, RECALLED, ROUTED, Routed,
    Terms, UNSAVED,
};
use crate::store::records::note::Note;

struct Turn<'a> {
    connection: &'a mut Connection,
    session: &'a str,
    guard: Guard,
    view: View,
    /// The id of the request that is the prompt.
    prompt: u64,
    ahead: Option<usize>,
    /// A person has denied one of its questions.
    was_told_no: bool,
    is_from_screen: bool,
    /// When the question that is out counts as denied.
    expires: Option<std::time::Instant>,
    asks: Asks,
    approval_wait: Option<std::time::Duration>,
    /// The request with which the first question was put to the other clients too.
    shared: Option<u64>,
    others: OthersQuestions,
    is_delivered: bool,
    /// The first is on the screen, as question number `asked`.
    questions: VecDeque<PermissionRequest>,
    asked: u64,
    routed: Option<Routed>,
    notes: Vec<Note>,
    /// The turn is called off so that it can run again with this reach, in which this call is allowed.
    widening: Option<(Reach, Tool)>,
    /// Why the client itself called the turn off.
    stopped: Option<Error>,
    unsaved: Option<Error>,
    answer: Option<Result<Value>>,
    most_tool_calls: Option<usize>,
    make_witness: Option<MakeWitness>,
    witness: Option<Box<dyn Witness>>,
    has_witness_failed: bool,
    changed: Vec<std::path::PathBuf>,
}

/// One turn in a host of its own: in the `earlier` session, or else in a new one.
pub async fn alone(
    home: &Home,
    mut services: Services,
    cwd: &Path,
    earlier: Option<&str>,
    job: Job,
    mut line: Line,
) -> Report {
    services.prepare_for_a_turn(home);
    let config = match Config::load(home) {
        Ok(config) => config,
        Err(error) => return Report::failed(error),
    };
    let registry = Registry::load(home, &config);
    // A manifest that is broken may be the agent that the user expects.
    let manifests =
        registry.problems.iter().filter(|(name, _)| name.is_some() && job.target.is_none());
    let warnings = manifests.map(|(_, problem)| Print::Note(problem.explain("warning")));
    line.prints.send(warnings.collect()).await.ok();
    let kind = job.client_kind();
    let turn = async |mut host: Connection| {
        host.initialize().await?;
        host.servers.clone_from(&job.servers);
        let session = match earlier {
            Some(id) => host.resume(id, &cwd.to_string_lossy()).await.map(|()| id.to_owned())?,
            None => host.new_session(cwd).await?,
        };
        let report = run(&mut host, &session, cwd, job, &mut line).await;
        host.close(&session).await;
        Ok(report)
    };
    connection::with_host(home, services, config, registry, kind, turn)
        .await
        .0
        .unwrap_or_else(Report::failed)
}

/// Applies the user's settings to the job, and returns what the host is to know of it.
fn settle(job: &mut Job, config: &Config) -> Terms {
    job.permissions.add_configured(&config.allow);
    let is_unanswerable = matches!(job.asks, Asks::Approvals(_)) && config.approval_wait.is_none();
    if job.permissions.policy == Policy::DenyAll || is_unanswerable {
        job.asks = Asks::Nobody;
    }
    let can_ask = job.asks != Asks::Nobody;
    Terms {
        target: job.target.clone(),
        is_quoted: job.is_quoted,
        model: job.model.clone(),
        no_memory: job.no_memory || job.permissions.hides_project(),
        permissions: Some(job.permissions.clone()),
        can_ask,
        depth: job.depth,
        waits_for_reset: job.waits_for_reset,
        plans: job.plans,
        options: job.options.clone(),
        has_witness: job.witness.is_some(),
        keys: job
            .prompt
            .iter()
            .filter_map(|block| block.get("resource").unwrap_or(block)["text"].as_str())
            .flat_map(crate::base::secrets::variables_in)
            .collect(),
        ..Terms::default()
    }
}

/// Starts the agent that such a job would get, in its sandbox. Returns the request's number.
pub fn warm(connection: &mut Connection, session: &str, mut job: Job) -> u64 {
    let terms = Terms { probe: true, ..settle(&mut job, &connection.config) };
    connection.request(
        method::PROMPT,
        json!({field::SESSION_ID: session, "prompt": [], field::META: terms}),
    )
}

/// `cwd` is the session's folder.
pub async fn run(
    connection: &mut Connection,
    session: &str,
    cwd: &Path,
    mut job: Job,
    line: &mut Line,
) -> Report {
    // Its caller may have given up while it waited.
    if let Ok(Input::Stop(error)) = line.inputs.try_recv() {
        return Report::failed(error);
    }
    let (approval_wait, mut terms) =
        (connection.config.approval_wait, settle(&mut job, &connection.config));
    let (mut params, mut granted, mut asked) = (json!({field::SESSION_ID: session}), None, 0);
    params["prompt"] = job.prompt.into();
    line.prints.try_send(Vec::new()).ok();
    // A turn that starts again names its agent, which is not why that one was chosen.
    let mut first_reason = None;
    loop {
        params[field::META] = json!(terms);
        let prompt = connection.request(method::PROMPT, &params);
        let mut turn = Turn {
            connection: &mut *connection,
            session,
            guard: Guard::new(job.permissions.clone(), cwd),
            view: View::new(job.style),
            prompt,
            ahead: None,
            was_told_no: false,
            expires: None,
            is_from_screen: false,
            others: OthersQuestions::default(),
            asks: job.asks.clone(),
            approval_wait,
            shared: None,
            is_delivered: false,
            questions: VecDeque::new(),
            asked,
            routed: None,
            notes: Vec::new(),
            widening: None,
            stopped: None,
            unsaved: None,
            answer: None,
            most_tool_calls: job.most_tool_calls,
            make_witness: job.witness,
            witness: None,
            has_witness_failed: false,
            changed: Vec::new(),
        };
        (turn.guard.granted, turn.guard.activity) = (granted, job.activity);
        follow(&mut turn, line).await;
        let Some((reach, tool)) = turn.widening.take().filter(|_| turn.stopped.is_none()) else {
            let report = turn.report();
            return Report { reason: first_reason.or(report.reason.clone()), ..report };
        };
        job.activity = turn.guard.activity;
        let (agent, reason) =
            turn.routed.map(|routed| (routed.agent, routed.reason)).unwrap_or_default();
        first_reason.get_or_insert(reason);
        let note = format!(
            "note: {agent} starts the turn again, in a sandbox that lets it do what was allowed. If it always asks first, `ask.by_itself = true` in its manifest spares that"
        );
        line.prints.send(vec![Print::Note(note)]).await.ok();
        (terms.shown, terms.target, granted, asked) =
            (reach, Some(agent), Some(tool), turn.asked + 1);
    }
}

/// Returns once the prompt is answered and all of the turn is printed.
async fn follow(turn: &mut Turn<'_>, line: &mut Line) {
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

    turn.changed = turn.end_witnessing();
    turn.view.finish();
    tokio::select! {
        biased;
        _ = line.prints.send(std::mem::take(&mut turn.view.pending)) => {}
        Some(Input::Stop(_)) = line.inputs.recv() => {}
        () = tokio::time::sleep(LAST_OUTPUT), if turn.stopped.is_some() => {}
    }
}

impl Turn<'_> {
    fn on_lines(&mut self, first: String) {
        let mut next = Some(first);
        while let Some(line) = next {
            self.on_line(&line);
            next = self.answer.is_none().then(|| self.connection.buffered()).flatten();
        }
    }

    fn on_line(&mut self, line: &str) {
        let message = match self.connection.reader.read(line) {
            Ok(Incoming::Update(update)) => return self.on_update(&update),
            Ok(Incoming::Other(message)) => message,
            Err(_) => return,
        };
        let (method, params) = match &message.body {
            Body::Answer(answer) => return self.on_answer(message.number(), outcome(*answer)),
            Body::Call { method, params } => (&**method, params),
        };
        match (method, message.id) {
            (method::REQUEST_PERMISSION, Some(id)) => self.on_permission(id, params),
            (_, Some(id)) => self.connection.refuse(id),
            (method::CANCEL_REQUEST, None) => {
                self.on_withdrawal(params.get(field::REQUEST_ID).map_or("", Raw::json))
            }
            (QUESTION, None) => self.others.add(params, &mut self.view),
            (QUEUED, None) => {
                self.ahead = params.get("ahead").and_then(Raw::parse);
                self.view.queued(self.ahead.unwrap_or(0));
            }
            (UNSAVED, None) => {
                self.unsaved = Raw::trusted(&params.with(&[])).parse();
                self.unsaved
                    .iter()
                    .for_each(|error| self.view.warn(&format!("this turn is not saved: {error}")));
            }
            (BLOCKED, None) => self.guard.hear(&params.text("text").unwrap_or_default()),
            (DENIED, None) => Raw::trusted(&params.with(&[]))
                .parse()
                .into_iter()
                .for_each(|error| self.guard.take_denial(error)),
            (RECALLED, None) => {
                self.notes = params.get("notes").and_then(Raw::parse).unwrap_or_default()
            }
            (ROUTED, None) => {
                let Some(routed) = Raw::trusted(&params.with(&[])).parse::<Routed>() else {
                    return;
                };
                self.view.routed(&routed);
                self.view.pending.push(Print::Chosen);
                self.guard.meet(&routed);
                self.begin_witnessing(&routed);
                if routed.started {
                    self.view.milestone(Print::Sent {
                        agent: routed.agent.clone(),
                        session: self.session.into(),
                    });
                }
                self.routed = Some(routed);
            }
            _ => {}
        }
    }

    fn on_answer(&mut self, request: Option<u64>, answer: Result<Value>) {
        match (request, answer) {
            (Some(own), answer) if own == self.prompt => self.answer = Some(answer),
            (Some(_), answer) if request == self.shared => {
                self.on_shared_answer(answer.ok().and_then(|answer| answer["allowed"].as_bool()))
            }
            (_, answer) => answer.err().iter().for_each(|error| self.view.warn(&error.to_string())),
        }
    }

    fn on_update(&mut self, update: &Update<'_>) {
        // While the prompt waits, a client that follows gets another's turn, which is not its to judge.
        if self.routed.is_none() {
            return self.view.update(update);
        }
        let is_tool = matches!(update.kind, kind::TOOL_CALL | kind::TOOL_CALL_UPDATE);
        let body = is_tool.then(|| update.body().fields());
        let observed = body.as_ref().map(|body| self.guard.observe(body));
        // Once called off, a flood is not kept for a reader who may never come. Nor is what was read unasked.
        let is_breach = matches!(observed, Some((_, Some(Finding::Breach(_)))));
        if self.stopped.is_none() && self.widening.is_none() && !is_breach {
            self.view.update(update);
        }
        self.look_for_delivery(Some(update));
        let Some((body, (tool, finding))) = body.zip(observed).filter(|_| self.widening.is_none())
        else {
            return;
        };
        self.tell_witness(|witness, activity| witness.after_call(activity));
        self.count_tool_calls();
        let is_pane = self.routed.as_ref().is_some_and(|routed| routed.is_pane);
        let says =
            |word| is_pane && body.get(field::META).and_then(|meta| meta.get(word)).is_some();
        let closing_at = self.view.closing_at;
        if says(FROM_SCREEN) {
            self.is_from_screen = true;
            self.view.warn(SCREEN_NOTE);
        }
        if self.questions.is_empty() {
            self.view.tool(&tool, body.text("status").as_deref());
        }
        // The pane's own call spans the turn, so its end is not the agent's last act.
        if says(FROM_SCREEN) || says(DELIVERED) {
            self.view.closing_at = closing_at;
        }
        match finding {
            Some(Finding::Breach(error)) => self.stop(error),
            Some(Finding::UnaskedCommand(what)) => {
                self.view.warn(&format!("the agent ran a command without asking: {what}"))
            }
            None => {}
        }
    }

    fn count_tool_calls(&mut self) {
        if let Some(most) = self.most_tool_calls.filter(|most| self.guard.tool_calls() > *most) {
            let message = format!(
                "the turn was stopped after {}",
                crate::base::text::counted(most, "tool call")
            );
            self.stop(Error::new(Kind::CutShort, message, "raise --max-turns, or ask for less"));
        }
    }

    /// An agent shows that it has the prompt by acting on it. A pane says when it has seen that.
    fn look_for_delivery(&mut self, update: Option<&Update<'_>>) {
        let Some(routed) =
            self.routed.as_ref().filter(|routed| routed.started && !self.is_delivered)
        else {
            return;
        };
        self.is_delivered = match update {
            Some(update) if routed.is_pane => {
                update.body().get(field::META).and_then(|meta| meta.get(DELIVERED)).is_some()
            }
            Some(update) => matches!(
                update.kind,
                kind::AGENT_MESSAGE_CHUNK | kind::AGENT_THOUGHT_CHUNK | kind::TOOL_CALL | "plan"
            ),
            None => !routed.is_pane,
        };
        if self.is_delivered {
            self.view.milestone(Print::Delivered);
        }
    }

    /// The host answers within `cancel_grace`, whatever the agent does.
    fn stop(&mut self, why: Error) {
        if self.stopped.is_some() {
            return;
        }
        self.stopped = Some(why);
        // It does not start again after all, and so gives up its place.
        if self.widening.is_some() {
            self.connection.out.notify(method::CANCEL, json!({field::SESSION_ID: self.session}));
        }
        self.call_off();
    }

    fn call_off(&mut self) {
        self.unshare();
        self.connection.out.notify(method::CANCEL_REQUEST, cancel_request(self.prompt));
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
        let stop_reason = result[field::STOP_REASON].as_str().map(String::from);
        let shortfall = stop_reason
            .as_deref()
            .and_then(|reason| shortfall(agent.as_deref().unwrap_or("the agent"), reason));
        // A denial outranks the stop reason: Codex reports one as `cancelled`.
        let error = self.stopped.or(failure).or(self.guard.denial()).or(shortfall);
        let is_by_choice = match error.as_ref().map(|error| error.kind) {
            Some(Kind::Cancelled) => stop_reason.is_some(),
            Some(Kind::PermissionDenied) => self.was_told_no && self.asks != Asks::Nobody,
            _ => false,
        };
        attempts.extend(
            agent.iter().map(|agent| Attempt { agent: agent.clone(), error: error.clone() }),
        );
        Report {
            attempts,
            agent,
            reason,
            session: Some(self.session.into()),
            notes: self.notes,
            sandbox: self.guard.bounds.as_ref().map(|bound| bound.level),
            left_out: self
                .guard
                .bounds
                .as_ref()
                .map(|bound| bound.left_out.clone())
                .unwrap_or_default(),
            changed: self.changed.iter().map(|path| path.to_string_lossy().into()).collect(),
            queued: false,
            ahead: self.ahead,
            is_by_choice,
            from_screen: self.is_from_screen,
            unsaved: self.unsaved,
            text: self.view.text,
            closing_at: self.view.closing_at,
            activity: self.guard.activity.unwrap_or_default().finished(),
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
            format!("stopped for an unknown reason, `{}`", crate::base::text::one_line(other, 60)),
            "check its answer",
        ),
    };
    Some(Error::new(kind, format!("{agent} {what}"), hint))
}
