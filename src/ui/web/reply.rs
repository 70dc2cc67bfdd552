//! Responses, and errors in the shape that Bridge's clients know.

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{self, HeaderValue};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::base::error::{Error, Kind};

pub const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Too Many Connections\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

#[derive(Serialize)]
pub struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    error: &'static str,
    detail: String,
}

impl Refusal {
    pub fn new(status: StatusCode, error: &'static str, detail: impl Into<String>) -> Self {
        Self { status, error, detail: detail.into() }
    }

    pub fn no_such_endpoint() -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", "no such endpoint; changes take POST")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        json(self.status, &self)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let (status, word) = match (error.code.as_deref(), error.kind) {
            (Some("forbidden"), _) => (StatusCode::FORBIDDEN, "forbidden"),
            (Some("revision_conflict"), _) => (StatusCode::CONFLICT, "revision_conflict"),
            (Some("idempotency_conflict"), _) => (StatusCode::CONFLICT, "idempotency_conflict"),
            (_, Kind::Usage | Kind::Conflict) => (StatusCode::BAD_REQUEST, "bad_request"),
            (_, Kind::Refused) => (StatusCode::TOO_MANY_REQUESTS, "too_many"),
            (_, Kind::NotFound) => (StatusCode::NOT_FOUND, "not_found"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "internal_error"),
        };
        Self::new(status, word, error.to_string())
    }
}

pub fn with_body(status: StatusCode, kind: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

pub fn json(status: StatusCode, document: &impl Serialize) -> Response {
    with_body(
        status,
        "application/json; charset=utf-8",
        serde_json::to_string(document).unwrap_or_default(),
    )
}

/// With the headers that every response has.
pub fn hardened(mut response: Response) -> Response {
    let challenge = (response.status() == StatusCode::UNAUTHORIZED)
        .then_some((header::WWW_AUTHENTICATE, "Bearer"));
    let always = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
    ];
    for (name, value) in always.into_iter().chain(challenge) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
