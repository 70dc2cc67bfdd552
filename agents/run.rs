//! `/run TASK` in an editor: the task runner as an agent. Each task has a thread of its own.

use std::path::PathBuf;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, InitializeRequest, InitializeResponse,
    NewSessionRequest, NewSessionResponse, PermissionOptionKind, Plan, PlanEntry,
    PlanEntryPriority, PlanEntryStatus, PromptRequest, PromptResponse, ResumeSessionRequest,
    ResumeSessionResponse, SessionCapabilities, SessionId, SessionResumeCapabilities,
    SessionUpdate, StopReason, ToolCall, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
    ToolKind,
};
use agent_client_protocol::{Agent, on_receive_notification, on_receive_request};
use dashmap::DashMap;
use tokio::sync::{mpsc, oneshot, watch};

use super::conversation::{Conversation, allowing, prompt_text, rejecting, rpc_error};
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::runtime::block_on;
use crate::client::Asks;
use crate::features::task::{self, Event, Options, Progress, Step, Task};

#[derive(Default)]
struct Session {
    folder: PathBuf,
    /// That of its latest task.
    stopper: Option<watch::Sender<bool>>,
}

impl Session {
    fn stop(&self) {
        self.stopper.as_ref().map(|stopper| stopper.send_replace(true));
    }
}

pub async fn serve(home: &Home) -> agent_client_protocol::Result<()> {
    let sessions = DashMap::<SessionId, Session>::new();
    let open = |id: SessionId, folder: PathBuf| {
        sessions.entry(id).or_default().folder = folder.canonicalize().unwrap_or(folder)
    };
    // Each task's thread holds a sender.
    let (running, mut all_ended) = mpsc::channel::<()>(1);
    let served = Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| {
                let abilities = AgentCapabilities::new().session_capabilities(
                    SessionCapabilities::new().resume(SessionResumeCapabilities::new()),
                );
                responder.respond(
                    InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(abilities),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, _| {
                let id = SessionId::new(uuid::Uuid::new_v4().to_string());
                open(id.clone(), request.cwd);
                responder.respond(NewSessionResponse::new(id))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ResumeSessionRequest, responder, _| {
                open(request.session_id, request.cwd);
                responder.respond(ResumeSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: CancelNotification, _| {
                sessions.view(&cancel.session_id, |_, session| session.stop());
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, client| {
                let Some(mut session) = sessions.get_mut(&request.session_id) else {
                    return responder.respond_with_error(
                        agent_client_protocol::Error::invalid_params().data("no such session"),
                    );
                };
                let (progress, events, stopper) = Progress::open(Asks::Caller);
                let (home, folder, running) =
                    (home.clone(), session.folder.clone(), running.clone());
                session.stopper = Some(stopper);
                std::thread::spawn(move || {
                    let conversation = Conversation { client, id: request.session_id };
                    let outcome =
                        Task::new(&home, prompt_text(&request.prompt), &folder, Options::default())
                            .and_then(|task| {
                                block_on(turn(&home, &conversation, task, progress, events))?
                            });
                    responder
                        .respond_with_result(
                            outcome
                                .map(|()| PromptResponse::new(StopReason::EndTurn))
                                .map_err(rpc_error),
                        )
                        .ok();
                    drop(running);
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .connect_to(super::stdio())
        .await;
    sessions.iter().for_each(|session| session.stop());
    drop(running);
    all_ended.recv().await;
    served
}

async fn turn(
    home: &Home,
    conversation: &Conversation,
    mut task: Task,
    progress: Progress,
    mut events: mpsc::UnboundedReceiver<Event>,
) -> Result<()> {
    if task.task.trim().is_empty() {
        return Err(Error::usage("the task is empty", "write it after /run"));
    }
    if std::env::var_os("TOWER_RUN_ASKS").is_some() {
        let (allow, allowed) = oneshot::channel();
        ask(conversation, "Run a task, which changes files and runs the project's checks", allow);
        if !tokio::select! { allowed = allowed => allowed == Ok(true), () = progress.stopped() => false }
        {
            return Ok(());
        }
    }
    let (call, mut plan) = (task.id.clone(), Vec::new());
    let title = format!("Task {call}");
    conversation.update(SessionUpdate::ToolCall(
        ToolCall::new(call.clone(), &title)
            .kind(ToolKind::Think)
            .status(ToolCallStatus::InProgress),
    ));
    let show = async {
        while let Some(event) = events.recv().await {
            match event {
                Event::Steps(steps, running) => {
                    show_plan(conversation, &steps, &running);
                    plan = steps;
                }
                Event::Note(text) => conversation.think(&(text + "\n\n")),
                Event::Status { part, text: Some(text) } => {
                    conversation.update_tool(&call, ToolCallUpdateFields::new().title(part + &text))
                }
                Event::Status { .. } => {}
                Event::Question { text, allow } => ask(
                    conversation,
                    text.rsplit_once('\n').map_or(&*text, |(question, _)| question),
                    allow,
                ),
            }
        }
    };
    tokio::join!(task::run(home, &mut task, progress), show).0?;
    let is_good = task.shortfall().is_none();
    plan.iter_mut().for_each(|step| step.done |= is_good);
    show_plan(conversation, &plan, &[]);
    let status = if is_good { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
    conversation.update_tool(&call, ToolCallUpdateFields::new().title(title).status(status));
    conversation
        .say(&task::report(&task).lines().map(|row| format!("    {row}\n")).collect::<String>());
    task.shortfall().map_or(Ok(()), Err)
}

fn ask(conversation: &Conversation, title: &str, allow: oneshot::Sender<bool>) {
    let call = ToolCallUpdate::new(
        uuid::Uuid::new_v4().to_string(),
        ToolCallUpdateFields::new().title(title).kind(ToolKind::Other),
    );
    let options =
        vec![allowing("Allow once", PermissionOptionKind::AllowOnce), rejecting("Reject")];
    conversation.ask(call, options, |allowed| allow.send(allowed).unwrap_or(()));
}

fn show_plan(conversation: &Conversation, steps: &[Step], running: &[String]) {
    let entry = |step: &Step| {
        let status = match step.done {
            true => PlanEntryStatus::Completed,
            false if running.contains(&step.id) => PlanEntryStatus::InProgress,
            false => PlanEntryStatus::Pending,
        };
        PlanEntry::new(&step.task, PlanEntryPriority::Medium, status)
    };
    conversation.update(SessionUpdate::Plan(Plan::new(steps.iter().map(entry).collect())));
}
