//! `/run` and `/task`: the task runner as an agent. Each task has a thread of its own.

mod order;
mod show;
mod turn;

use std::path::PathBuf;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, InitializeRequest, InitializeResponse,
    NewSessionRequest, NewSessionResponse, PromptRequest, PromptResponse, ResumeSessionRequest,
    ResumeSessionResponse, SessionCapabilities, SessionId, SessionResumeCapabilities, StopReason,
};
use agent_client_protocol::{Agent, on_receive_notification, on_receive_request};
use dashmap::DashMap;
use tokio::sync::{mpsc, watch};

use self::turn::Turn;
use super::conversation::{Conversation, prompt_text, rpc_error, thread_of};
use crate::base::home::Home;
use crate::base::runtime::block_on;
use crate::client::Asks;
use crate::features::task::Progress;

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
                    let (thread, text) = (thread_of(&request), prompt_text(&request.prompt));
                    let turn = Turn {
                        home,
                        conversation: Conversation { client, id: request.session_id },
                        thread,
                    };
                    let outcome = block_on(turn.take(&text, &folder, progress, events)).flatten();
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
