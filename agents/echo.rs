//! An agent that says each prompt back.

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, ContentChunk, Implementation, InitializeRequest, InitializeResponse,
    NewSessionRequest, NewSessionResponse, PromptCapabilities, PromptRequest, PromptResponse,
    SessionNotification, SessionUpdate, StopReason,
};
use agent_client_protocol::{Agent, Result, on_receive_request};

pub async fn serve() -> Result<()> {
    Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| {
                let content =
                    PromptCapabilities::new().image(true).audio(true).embedded_context(true);
                responder.respond(
                    InitializeResponse::new(ProtocolVersion::V1)
                        .agent_capabilities(AgentCapabilities::new().prompt_capabilities(content))
                        .agent_info(Implementation::new("tower-echo", env!("CARGO_PKG_VERSION"))),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: NewSessionRequest, responder, _| {
                responder.respond(NewSessionResponse::new(uuid::Uuid::new_v4().to_string()))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, client| {
                for block in request.prompt {
                    let chunk = SessionUpdate::AgentMessageChunk(ContentChunk::new(block));
                    client.send_notification(SessionNotification::new(
                        request.session_id.clone(),
                        chunk,
                    ))?;
                }
                responder.respond(PromptResponse::new(StopReason::EndTurn))
            },
            on_receive_request!(),
        )
        .connect_to(super::stdio())
        .await
}
