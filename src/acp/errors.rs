//! The tower's errors, and agents' errors, as JSON-RPC has them.

use serde_json::json;

use super::{Raw, Splice, code, field};
use crate::base::error::{Error, Kind};

/// For the tower's own clients, which read `data`.
pub fn error_json(error: &Error) -> String {
    json!({"code": code_of(error), "message": error.to_string(), "data": error}).to_string()
}

/// For an editor, which would show `data` as JSON.
pub fn plain_error_json(error: &Error) -> String {
    json!({"code": code_of(error), "message": error.to_string()}).to_string()
}

fn code_of(error: &Error) -> i64 {
    match error.kind {
        Kind::SignIn => code::SIGN_IN,
        // To an editor, "not found" would mean that its session is gone.
        Kind::Usage | Kind::NotFound => code::INVALID_PARAMS,
        Kind::Quota => code::QUOTA,
        Kind::Cancelled => code::CANCELLED,
        _ => code::INTERNAL,
    }
}

/// An agent's error as it is, unless it is malformed or calls for sign-in, where it has to name the agent.
pub fn relayed_error(raw: Raw<'_>, session: Option<&str>, error: &Error) -> String {
    let fields = raw.fields();
    let code =
        fields.get("code").and_then(Raw::parse::<i32>).filter(|_| fields.text("message").is_some());
    if code.is_none() || error.kind == Kind::SignIn {
        return plain_error_json(error);
    }
    let mut splice = Splice::new(raw.json());
    if let Some((own, session)) =
        fields.get("data").and_then(|data| data.get(field::SESSION_ID)).zip(session)
    {
        splice.replace(own, session);
    }
    splice.finish()
}

/// An answer from a host, which puts its own errors, whole, in `data`.
pub fn outcome(answer: Result<Raw<'_>, Raw<'_>>) -> Result<serde_json::Value, Error> {
    match answer {
        Ok(result) => Ok(result.parse().unwrap_or_else(
            || json!({field::STOP_REASON: result.get(field::STOP_REASON).and_then(Raw::text)}),
        )),
        Err(error) => Err(error.get("data").and_then(Raw::parse).unwrap_or_else(|| {
            let message = error.get("message").and_then(Raw::text).unwrap_or_default();
            Error::new(
                Kind::Failed,
                crate::base::text::one_line(&message, 600),
                "put that right, then try again",
            )
        })),
    }
}
