//! JSON-RPC over HTTP and WebSocket, for the owner.

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use jsonrpsee::server::{
    BatchRequestConfig, Methods, ServerConfig, ServerHandle, TowerServiceBuilder, stop_channel,
};
use jsonrpsee::types::{ErrorObjectOwned, Params};
use jsonrpsee::{Extensions, PendingSubscriptionSink, RpcModule};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::to_raw_value;
use tokio::sync::broadcast::error::RecvError;
use tower_layer::Identity;
use tower_service::Service;

use super::reply::Refusal;
use super::{BODY_LIMIT, CONNECTION_LIMIT, State, lock, methods};
use crate::acp::code;
use crate::base::error::{Error, Kind, Result};
use crate::store::Token;

const QUEUED_MESSAGES: u32 = 16;
const SUBSCRIPTIONS: u32 = 4;
const BATCH_LIMIT: u32 = 100;

pub struct Rpc {
    builder: TowerServiceBuilder<Identity, Identity>,
    methods: Methods,
    /// With the id of the token that opened each.
    sockets: Mutex<Vec<(String, ServerHandle)>>,
}

pub struct Module(RpcModule<State>);

impl Module {
    /// The params are an object, or are left out.
    pub fn add<P: DeserializeOwned + 'static, T: Serialize + 'static>(
        &mut self,
        name: &'static str,
        method: fn(&State, P) -> Result<T>,
    ) {
        let call = move |params: Params<'_>, state: Arc<State>, extensions: Extensions| {
            check_token(&state, &extensions).map_err(fault)?;
            let given =
                params.as_str().filter(|given| !["[]", "null"].contains(given)).unwrap_or("{}");
            let params = serde_json::from_str(given)
                .map_err(|cause| Error::usage(format!("{name}: {cause}"), "correct the params"));
            let result = params.and_then(|params| method(&state, params));
            result
                .and_then(|result| {
                    to_raw_value(&result).map_err(|cause| Error::output(&cause.into()))
                })
                .map_err(fault)
        };
        self.0.register_blocking_method(name, call).expect("each method has its own name");
    }
}

/// A WebSocket outlasts the check at its start.
fn check_token(state: &State, extensions: &Extensions) -> Result<()> {
    let (id, tokens) =
        (extensions.get::<Token>().map(|own| &own.id), state.read(|own| own.store.tokens())?);
    let revoked =
        || Error::new(Kind::PermissionDenied, "the token has been revoked", "use another");
    tokens.iter().any(|token| Some(&token.id) == id).then_some(()).ok_or_else(revoked)
}

/// The code is the command's exit code, but for bad params.
fn fault(error: Error) -> ErrorObjectOwned {
    let code = if error.kind == Kind::Usage {
        code::INVALID_PARAMS as i32
    } else {
        error.kind.exit_code().into()
    };
    ErrorObjectOwned::owned(code, error.to_string(), Some(error))
}

/// A subscriber that falls behind loses events and is told so. Nothing piles up for it.
async fn subscribe(pending: PendingSubscriptionSink, state: Arc<State>) {
    let Ok(mut events) = crate::base::runtime::blocking(move || state.feed.subscribe()).await
    else {
        return;
    };
    let Ok(sink) = pending.accept().await else { return };
    loop {
        let event = tokio::select! {
            () = sink.closed() => return,
            event = events.recv() => event,
        };
        let event = match event {
            Ok(event) => Ok(event.as_ref().to_owned()),
            Err(RecvError::Lagged(count)) => {
                to_raw_value(&json!({"type": "lagged", "missed": count}))
            }
            Err(RecvError::Closed) => return,
        };
        let Ok(event) = event else { continue };
        if sink.send(event).await.is_err() {
            return;
        }
    }
}

impl Rpc {
    pub fn new(state: &Arc<State>) -> Self {
        let mut module = Module(RpcModule::from_arc(state.clone()));
        methods::register(&mut module);
        let follow = |_, pending, state, _| subscribe(pending, state);
        module
            .0
            .register_subscription("events.subscribe", "event", "events.unsubscribe", follow)
            .expect("each method has its own name");
        let config = ServerConfig::builder()
            .max_request_body_size(BODY_LIMIT as u32)
            .max_response_body_size(2 * crate::acp::MESSAGE_LIMIT as u32)
            .max_connections(CONNECTION_LIMIT as u32)
            .max_subscriptions_per_connection(SUBSCRIPTIONS)
            .set_message_buffer_capacity(QUEUED_MESSAGES)
            .set_batch_request_config(BatchRequestConfig::Limit(BATCH_LIMIT));
        let builder =
            jsonrpsee::server::Server::builder().set_config(config.build()).to_service_builder();
        Self { builder, methods: module.0.into(), sockets: Mutex::default() }
    }

    pub async fn answer(&self, request: Request, token: String) -> Result<Response, Refusal> {
        let (stop, handle) = stop_channel();
        let response = self.builder.clone().build(self.methods.clone(), stop).call(request).await;
        let response = response.map_err(|cause| {
            Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", cause.to_string())
        })?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            lock(&self.sockets).push((token, handle));
        }
        Ok(response.map(Body::new))
    }

    /// Closes the sockets whose token is no longer among these.
    pub fn keep_only(&self, tokens: impl FnOnce() -> Result<Vec<String>>) -> Result<()> {
        let mut sockets = lock(&self.sockets);
        sockets.retain(|(_, handle)| !handle.is_stopped());
        if !sockets.is_empty() {
            let tokens = tokens()?;
            sockets.retain(|(token, handle)| tokens.contains(token) || handle.stop().is_err());
        }
        Ok(())
    }
}
