//! A Herdr pane as an agent, so that the router treats it like any other.
//!
//! Each session has a thread, since all that is done to a pane blocks.

mod calls;
mod dialog;
mod session;
mod turn;

use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, CloseSessionRequest, InitializeRequest,
    InitializeResponse, McpServer, NewSessionRequest, NewSessionResponse, PromptRequest,
    ResumeSessionRequest, ResumeSessionResponse, SessionCapabilities, SessionCloseCapabilities,
    SessionId, SessionMode, SessionModeState, SessionResumeCapabilities, SetSessionModeRequest,
    SetSessionModeResponse,
};
use agent_client_protocol::{Agent, on_receive_notification, on_receive_request};
use dashmap::DashMap;

use self::session::{Event, Session};
use super::conversation::{self, Conversation, prompt_text};
use crate::acp::code;
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::catalog::{Level, PANE_MODES, Registry};
use crate::features::herdr::owned::new_token;
use crate::features::mcp::relay::Address;
use crate::router::TICKET;

/// The `code` of an error that is a TUI's own words, and of one for a conversation that is lost.
const SAID: &str = "said";
const LOST: &str = "lost";

fn lost() -> Error {
    Error::new(Kind::NotFound, "the pane's agent has ended", "open a new session").with_code(LOST)
}

fn replaced() -> Error {
    Error { message: "its pane was started for other permissions".into(), ..lost() }
}

fn rpc_error(error: Error) -> agent_client_protocol::Error {
    match error.code.as_deref() {
        Some(LOST) => agent_client_protocol::Error::new(code::NOT_FOUND as i32, error.message),
        // What the TUI itself said is left for the manifest's signs to read.
        Some(SAID) => agent_client_protocol::Error::new(code::INTERNAL as i32, error.message),
        _ => conversation::rpc_error(error),
    }
}

/// The router's own server is the one with a ticket, and its last argument is the socket.
fn tools_among(servers: &[McpServer]) -> Option<Address> {
    servers.iter().find_map(|server| {
        let McpServer::Stdio(server) = server else { return None };
        let ticket = server.env.iter().find(|variable| variable.name == TICKET)?.value.clone();
        Some(Address {
            program: server.command.clone(),
            socket: server.args.last()?.into(),
            ticket,
        })
    })
}

pub async fn serve(home: &Home, name: &str) -> Result<agent_client_protocol::Result<()>> {
    let config = Config::load(home)?;
    let agent = Registry::load(home, &config).usable(name)?.clone();
    let sessions = DashMap::<SessionId, Sender<Event>>::new();
    // Each session's thread holds a sender.
    let (running, mut all_ended) = tokio::sync::mpsc::channel::<()>(1);
    let open = |conversation: Conversation, cwd: PathBuf, servers: &[McpServer], is_begun: bool| {
        let ((sender, events), id, running) =
            (mpsc::channel(), conversation.id.clone(), running.clone());
        let tools = tools_among(servers);
        let session = Session::open(&agent, &config, conversation, cwd, tools, is_begun, events)
            .map_err(rpc_error)?;
        sessions.insert(id.clone(), sender);
        std::thread::spawn(move || {
            session.serve();
            drop(running);
        });
        Ok(id)
    };
    let modes = || {
        let all = PANE_MODES.map(|(id, level)| SessionMode::new(id, level.name()));
        (!agent.manifest.modes.is_empty())
            .then(|| SessionModeState::new(Level::Ask.id(), all.into()))
    };
    let pass_on = |id: &SessionId, event: Event| -> agent_client_protocol::Result<()> {
        match sessions.get(id) {
            Some(session) => session.send(event).unwrap_or_else(|unsent| unsent.0.refuse(lost())),
            None => event.refuse(lost()),
        }
        Ok(())
    };
    let served = Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| {
                let sessions = SessionCapabilities::new()
                    .resume(SessionResumeCapabilities::new())
                    .close(SessionCloseCapabilities::new());
                responder.respond(
                    InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(
                        AgentCapabilities::new().session_capabilities(sessions),
                    ),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, client| {
                let opened = open(
                    Conversation { client, id: SessionId::new(new_token()) },
                    request.cwd,
                    &request.mcp_servers,
                    false,
                );
                responder.respond_with_result(
                    opened.map(|id| NewSessionResponse::new(id).modes(modes())),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ResumeSessionRequest, responder, client| {
                let opened = open(
                    Conversation { client, id: request.session_id },
                    request.cwd,
                    &request.mcp_servers,
                    true,
                );
                responder.respond_with_result(
                    opened.map(|_| ResumeSessionResponse::new().modes(modes())),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, _| {
                pass_on(&request.session_id, Event::Prompt(prompt_text(&request.prompt), responder))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: CloseSessionRequest, responder, _| {
                pass_on(&request.session_id, Event::Close(responder))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: SetSessionModeRequest, responder, _| {
                let mode = PANE_MODES.into_iter().find(|(id, _)| *id == &*request.mode_id.0);
                let (_, level) = mode.ok_or_else(agent_client_protocol::Error::invalid_params)?;
                pass_on(&request.session_id, Event::Mode(level))?;
                responder.respond(SetSessionModeResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: CancelNotification, _| pass_on(&cancel.session_id, Event::Cancel),
            on_receive_notification!(),
        )
        .connect_to(super::stdio())
        .await;
    // A turn that nobody waits for any more is cancelled.
    drop((sessions, running));
    all_ended.recv().await;
    Ok(served)
}
