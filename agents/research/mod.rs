//! An agent that answers questions about the workspace by searching it. It keeps no index.

mod answer;
mod findings;
mod forms;
mod lookup;
mod matcher;
mod paths;
mod question;
mod rank;
mod scan;
mod score;
mod syntax;
mod terms;
mod turn;
mod vocabulary;
mod weights;
mod workspace;
mod zones;

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, CloseSessionRequest, CloseSessionResponse, ContentBlock,
    Implementation, InitializeRequest, InitializeResponse, NewSessionRequest, NewSessionResponse,
    PromptRequest, ResumeSessionRequest, ResumeSessionResponse, SessionCapabilities,
    SessionCloseCapabilities, SessionId, SessionNotification, SessionResumeCapabilities,
};
use agent_client_protocol::{Agent, Error, Result, on_receive_notification, on_receive_request};

use workspace::Workspace;

#[derive(Default)]
struct Sessions(dashmap::DashMap<SessionId, Workspace>);

impl Sessions {
    fn open(&self, id: SessionId, root: PathBuf) -> Result<()> {
        if !root.is_absolute() || !root.is_dir() {
            return Err(Error::invalid_params().data("cwd must be a folder's absolute path"));
        }
        self.cancel(&id);
        self.0.insert(id, Workspace { root, cancelled: Default::default() });
        Ok(())
    }

    /// Running turns keep the raised flag, and later ones get a new one.
    fn cancel(&self, id: &SessionId) {
        if let Some(mut workspace) = self.0.get_mut(id) {
            std::mem::take(&mut workspace.cancelled).store(true, Ordering::Relaxed);
        }
    }
}

fn greeting() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(AgentCapabilities::new().session_capabilities(sessions))
        .agent_info(Implementation::new("tower-research", env!("CARGO_PKG_VERSION")))
}

fn text_of(prompt: &[ContentBlock]) -> String {
    let texts = prompt.iter().filter_map(|block| match block {
        ContentBlock::Text(block) => Some(block.text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

pub async fn serve() -> Result<()> {
    let sessions = Sessions::default();
    Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| responder.respond(greeting()),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, _| {
                let id = SessionId::new(uuid::Uuid::new_v4().to_string());
                let opened = sessions.open(id.clone(), request.cwd);
                responder.respond_with_result(opened.map(|()| NewSessionResponse::new(id)))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ResumeSessionRequest, responder, _| {
                let opened = sessions.open(request.session_id, request.cwd);
                responder.respond_with_result(opened.map(|()| ResumeSessionResponse::new()))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: CloseSessionRequest, responder, _| {
                sessions.cancel(&request.session_id);
                sessions.0.remove(&request.session_id);
                responder.respond(CloseSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: CancelNotification, _| {
                sessions.cancel(&cancel.session_id);
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, client| {
                let Some(workspace) = sessions.0.view(&request.session_id, |_, own| own.clone())
                else {
                    return responder
                        .respond_with_error(Error::invalid_params().data("no such session"));
                };
                // Off the dispatch loop, which must stay free for a cancel. Sending only fails
                // once the client is gone.
                tokio::task::spawn_blocking(move || {
                    let is_editor = super::conversation::thread_of(&request).is_editor;
                    let response =
                        turn::run(&workspace, &text_of(&request.prompt), is_editor, |update| {
                            let update =
                                SessionNotification::new(request.session_id.clone(), update);
                            client.send_notification(update).ok();
                        });
                    responder.respond(response).ok();
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .connect_to(super::stdio())
        .await
}
