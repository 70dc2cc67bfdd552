//! What `run` and `pane` say to their client in one session.

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, PermissionOption, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, SessionId,
    SessionNotification, SessionUpdate, ToolCallUpdate, ToolCallUpdateFields,
};
use agent_client_protocol::{Client, RequestCancellationHandle, v1::ConnectionTo};
use serde_json::json;

use crate::acp::code;
use crate::base::error::{Error, Kind};
use crate::router::extension::Thread;

const ALLOW: &str = "allow";

/// Sending fails only once the client has gone, which also cancels the turn.
#[derive(Clone)]
pub struct Conversation {
    pub client: ConnectionTo<Client>,
    pub id: SessionId,
}

impl Conversation {
    pub fn update(&self, update: SessionUpdate) {
        self.client.send_notification(SessionNotification::new(self.id.clone(), update)).ok();
    }

    pub fn say(&self, text: &str) {
        self.update(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())));
    }

    pub fn think(&self, text: &str) {
        self.update(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into())));
    }

    pub fn update_tool(&self, id: &str, fields: ToolCallUpdateFields) {
        self.update(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_owned(), fields)));
    }

    /// `decided` gets whether the call was allowed. The handle takes the question back.
    pub fn ask(
        &self,
        call: ToolCallUpdate,
        options: Vec<PermissionOption>,
        decided: impl FnOnce(bool) + Send + 'static,
    ) -> RequestCancellationHandle {
        let request =
            self.client.send_request(RequestPermissionRequest::new(self.id.clone(), call, options));
        let handle = request.cancellation_handle();
        let is_allowed = |answer: RequestPermissionResponse| matches!(answer.outcome, RequestPermissionOutcome::Selected(own) if &*own.option_id.0 == ALLOW);
        request
            .on_receiving_result(async move |answer| {
                decided(answer.is_ok_and(is_allowed));
                Ok(())
            })
            .ok();
        handle
    }
}

pub fn allowing(name: &str, kind: PermissionOptionKind) -> PermissionOption {
    PermissionOption::new(ALLOW, name, kind)
}

pub fn rejecting(name: &str) -> PermissionOption {
    PermissionOption::new("reject", name, PermissionOptionKind::RejectOnce)
}

/// The error goes whole, for the router to take as it is.
pub fn rpc_error(error: Error) -> agent_client_protocol::Error {
    let code = if error.kind == Kind::SignIn { code::SIGN_IN } else { code::INTERNAL };
    agent_client_protocol::Error::new(code as i32, error.to_string()).data(json!({"tower": error}))
}

/// What the router tells of the conversation. Any other client is taken for a script.
pub fn thread_of(request: &PromptRequest) -> Thread {
    let told = request.meta.as_ref().and_then(|meta| meta.get("tower"));
    told.and_then(|told| serde_json::from_value(told.clone()).ok()).unwrap_or_default()
}

pub fn prompt_text(blocks: &[ContentBlock]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        ContentBlock::Text(own) => Some(own.text.trim_end()),
        ContentBlock::ResourceLink(own) => Some(&*own.uri),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}
