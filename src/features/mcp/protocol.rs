//! MCP over a byte stream, as far as a server of tools needs it.
//!
//! Up to 2025 a client opens with `initialize`. From 2026-07-28 on there is no handshake, and each
//! request names its revision in `_meta`.

use std::collections::HashMap;
use std::future::poll_fn;
use std::time::Duration;

use futures_util::future::{AbortHandle, Abortable, Aborted, LocalBoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};

use super::server::Server;
use crate::acp::{Frame, Framer, MESSAGE_LIMIT, Outbox, Unreadable, code, decode, field};

const WITH_HANDSHAKE: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
const WITHOUT_HANDSHAKE: &str = "2026-07-28";
const UNSUPPORTED_REVISION: i64 = -32022;
const OPEN_CALL_LIMIT: usize = 1000;
/// For the calls that are still open when the client's input ends.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);

struct Request {
    /// As JSON.
    id: String,
    has_handshake: bool,
}

/// A result, or an error's code and message.
type Outcome = Result<Value, (i64, String)>;

struct Connection<'a> {
    server: &'a Server,
    out: Outbox,
    calls: FuturesUnordered<Abortable<LocalBoxFuture<'a, (Request, Outcome)>>>,
    /// By the id of each open call.
    cancels: HashMap<String, AbortHandle>,
}

/// Returns once the client has gone, and its delegates have stopped.
pub async fn serve(
    server: &Server,
    mut input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) {
    let (out, calls, cancels) = Default::default();
    let mut connection = Connection { server, out, calls, cancels };
    let mut framer = Framer::default();
    loop {
        let unsent = connection.out.pending().len();
        tokio::select! {
            biased;
            sent = poll_fn(|cx| connection.out.poll_send(&mut output, cx)), if unsent > 0 => {
                if sent.is_err() {
                    break;
                }
            }
            Some(call) = connection.calls.next() => connection.end_call(call),
            read = poll_fn(|cx| framer.poll_read(&mut input, cx)), if unsent < MESSAGE_LIMIT => match read {
                Ok(1..) => framer.take_lines(|frame| connection.receive(frame)),
                _ => break framer.finish(|frame| connection.receive(frame)),
            },
        }
    }
    let finish = async {
        while let Some(call) = connection.calls.next().await {
            connection.end_call(call);
        }
    };
    let _ = tokio::join!(tokio::time::timeout(TIME_TO_FINISH, finish), server.delegates.stop_all());
    server.delegates.stop_all().await;
    poll_fn(|cx| connection.out.poll_send(&mut output, cx)).await.ok();
}

impl Connection<'_> {
    fn receive(&mut self, frame: Frame<'_>) {
        match decode(frame) {
            Some(Ok(Value::Object(mut message))) => {
                let params = message.remove("params").unwrap_or_default();
                let is_answer = message.contains_key("result") || message.contains_key("error");
                match (message.get("method").and_then(Value::as_str), message.get("id")) {
                    (Some(method), Some(id)) => self.request(id.to_string(), method, params),
                    (Some("notifications/cancelled"), None) => {
                        let call = self.cancels.remove(&params[field::REQUEST_ID].to_string());
                        call.iter().for_each(AbortHandle::abort);
                    }
                    (None, Some(id)) if !is_answer => self.refuse_invalid(id),
                    _ => {}
                }
            }
            Some(Ok(_)) => self.refuse_invalid(&Value::Null),
            None => self.out.refuse(Value::Null, code::PARSE_ERROR, "the line is not JSON"),
            Some(Err(Unreadable { id, cause, is_answer: false })) => {
                let message =
                    format!("cannot read the request: {cause}; send a smaller, plainer one");
                self.out.refuse(id, code::INVALID_PARAMS, &message);
            }
            Some(Err(_)) => {}
        }
    }

    fn refuse_invalid(&mut self, id: &Value) {
        self.out.refuse(id, code::INVALID_REQUEST, "a request is one object with a `method`");
    }

    fn request(&mut self, id: String, method: &str, params: Value) {
        let supported = [&WITH_HANDSHAKE[..], &[WITHOUT_HANDSHAKE]].concat();
        let revision = params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
        if revision.is_some_and(|revision| !supported.contains(&revision)) {
            let data = json!({"requested": revision, "supported": supported});
            let message = "the tower does not know that revision of MCP";
            let error = json!({"code": UNSUPPORTED_REVISION, "message": message, "data": data});
            return self.out.error(id, error);
        }
        let has_handshake = revision != Some(WITHOUT_HANDSHAKE) && method != "server/discover";
        let identity = json!({"name": "tower", "version": env!("CARGO_PKG_VERSION")});
        let outcome = match method {
            "initialize" => {
                let asked =
                    WITH_HANDSHAKE.into_iter().find(|own| params[field::PROTOCOL_VERSION] == *own);
                let agreed = asked.or(WITH_HANDSHAKE.last().copied());
                Ok(
                    json!({field::PROTOCOL_VERSION: agreed, "capabilities": {"tools": {}}, "serverInfo": identity}),
                )
            }
            "server/discover" => Ok(json!({
                "supportedVersions": supported,
                "capabilities": {"tools": {}},
                "_meta": {"io.modelcontextprotocol/serverInfo": identity},
            })),
            "ping" => Ok(json!({})),
            "tools/list" => Ok(json!({"tools": self.server.tools()})),
            // Some clients ask for these, whatever a server's capabilities are.
            "prompts/list" => Ok(json!({"prompts": []})),
            "resources/list" => Ok(json!({"resources": []})),
            "resources/templates/list" => Ok(json!({"resourceTemplates": []})),
            "tools/call" if self.calls.len() < OPEN_CALL_LIMIT => {
                return self.begin_call(Request { id, has_handshake }, params);
            }
            "tools/call" => Err((code::INTERNAL, "too many calls are open; wait for some".into())),
            _ => Err((code::METHOD_NOT_FOUND, "the tower has no such method".into())),
        };
        let uncached = |mut result: Value| {
            if !has_handshake {
                (result["ttlMs"], result["cacheScope"]) = (json!(0), json!("private"));
            }
            result
        };
        self.answer(&Request { id, has_handshake }, outcome.map(uncached));
    }

    fn begin_call(&mut self, request: Request, mut params: Value) {
        let (server, id) = (self.server, request.id.clone());
        let call = async move {
            let input =
                params.get_mut("arguments").map(Value::take).filter(|input| !input.is_null());
            let name = params["name"].as_str().unwrap_or_default();
            let result = server.run(name, input.unwrap_or(json!({}))).await.map(|outcome| {
                let is_error = outcome.is_err();
                let text = outcome.unwrap_or_else(|error| error.to_string());
                json!({"content": [{"type": "text", "text": text}], "isError": is_error})
            });
            (request, result.ok_or((code::INVALID_PARAMS, "the tower has no such tool".into())))
        };
        let (call, cancel) = abortable(call.boxed_local());
        self.calls.push(call);
        self.cancels.insert(id, cancel);
    }

    /// A call that was cancelled gets no answer.
    fn end_call(&mut self, call: Result<(Request, Outcome), Aborted>) {
        if let Ok((request, outcome)) = call {
            self.cancels.remove(&request.id);
            self.answer(&request, outcome);
        }
    }

    fn answer(&mut self, request: &Request, outcome: Outcome) {
        match outcome {
            Ok(mut result) => {
                if !request.has_handshake {
                    result["resultType"] = json!("complete");
                }
                self.out.result(&request.id, result);
            }
            Err((code, message)) => self.out.refuse(&request.id, code, &message),
        }
    }
}
