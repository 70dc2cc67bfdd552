//! The protocol's schema: generated from the official Rust SDK's types, or, in the rig, the
//! file that the official TypeScript SDK ships.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use agent_client_protocol::v1::schema as acp;
use jsonschema::Validator;
use serde_json::{Value, json};

type Definition = (&'static str, fn() -> Value);

macro_rules! definition {
    ($name:ident) => {
        (stringify!($name), (|| schemars::schema_for!(acp::$name).to_value()) as fn() -> Value)
    };
}

macro_rules! methods {
    ($($method:literal: $params:ident $(-> $result:ident)?,)*) => {
        fn definitions(method: &str) -> Vec<Definition> {
            match method {
                $($method => vec![definition!($params), $(definition!($result))?],)*
                _ => Vec::new(),
            }
        }
    };
}

methods! {
    "initialize": InitializeRequest -> InitializeResponse,
    "authenticate": AuthenticateRequest -> AuthenticateResponse,
    "session/new": NewSessionRequest -> NewSessionResponse,
    "session/load": LoadSessionRequest -> LoadSessionResponse,
    "session/resume": ResumeSessionRequest -> ResumeSessionResponse,
    "session/list": ListSessionsRequest -> ListSessionsResponse,
    "session/delete": DeleteSessionRequest -> DeleteSessionResponse,
    "session/close": CloseSessionRequest -> CloseSessionResponse,
    "session/prompt": PromptRequest -> PromptResponse,
    "session/set_mode": SetSessionModeRequest -> SetSessionModeResponse,
    "session/set_config_option": SetSessionConfigOptionRequest -> SetSessionConfigOptionResponse,
    "session/request_permission": RequestPermissionRequest -> RequestPermissionResponse,
    "fs/read_text_file": ReadTextFileRequest -> ReadTextFileResponse,
    "fs/write_text_file": WriteTextFileRequest -> WriteTextFileResponse,
    "terminal/create": CreateTerminalRequest -> CreateTerminalResponse,
    "terminal/release": ReleaseTerminalRequest -> ReleaseTerminalResponse,
    "elicitation/create": CreateElicitationRequest -> CreateElicitationResponse,
    "elicitation/complete": CompleteElicitationNotification,
    "session/update": SessionNotification,
    "session/cancel": CancelNotification,
    "$/cancel_request": CancelRequestNotification,
}

pub fn check_params(method: &str, params: &Value) {
    if let Some(definition) = definitions(method).first() {
        check(*definition, params);
    }
}

pub fn check_answer(method: &str, answer: &Value) {
    match (answer.get("result"), answer.get("error"), definitions(method).get(1)) {
        (Some(result), None, Some(definition)) => check(*definition, result),
        (Some(_), None, None) => {}
        (None, Some(error), _) => check(definition!(Error), error),
        _ => panic!("an answer has a result or an error: {answer}"),
    }
}

fn check((name, generate): Definition, value: &Value) {
    static VALIDATORS: LazyLock<Mutex<HashMap<&str, Arc<Validator>>>> =
        LazyLock::new(Mutex::default);
    let compile =
        || jsonschema::validator_for(&official(name).unwrap_or_else(generate)).unwrap().into();
    let validator = VALIDATORS.lock().unwrap().entry(name).or_insert_with(compile).clone();
    assert!(validator.is_valid(value), "not a valid {name}: {value}");
}

fn official(name: &str) -> Option<Value> {
    let rig = std::env::var("TOWER_RIG").ok()?;
    let path =
        format!("{rig}/node_modules/@agentclientprotocol/sdk/schema/v1/schema.unstable.json");
    let all: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    Some(json!({"$defs": all["$defs"], "$ref": format!("#/$defs/{name}")}))
}

#[test]
#[should_panic(expected = "not a valid SessionNotification")]
fn a_wrong_message_is_noticed() {
    let update = json!({"sessionUpdate": "tool_call_update", "status": "failed"});
    check_params("session/update", &json!({"sessionId": "s", "update": update}));
}
