//! Which request goes where, and who may make it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{any, get, post};
use axum::{Extension, Router};
use serde_json::json;

use super::reply::{self, Refusal};
use super::{Server, guard, lock, page, rest};
use crate::store::{Holder, Token};

pub fn router(server: &Arc<Server>) -> Router {
    let handoffs = Router::new()
        .route("/v1/handoffs", get(rest::list).post(rest::create))
        .route("/v1/handoffs/{id}", get(rest::get))
        .route("/v1/handoffs/{id}/{action}", post(rest::change))
        .with_state(server.state.clone());
    let routes = Router::new()
        .route("/", get(page))
        .route("/v1/health", get(health))
        .route("/rpc", any(rpc))
        .merge(handoffs.with_state(()))
        .method_not_allowed_fallback(unknown)
        .fallback(unknown)
        .with_state(server.clone());
    // Around the routes, so that the path is tidied before one is chosen.
    Router::new()
        .fallback_service(routes)
        .layer(middleware::from_fn_with_state(server.clone(), admit))
        .layer(middleware::map_response(async |response| reply::hardened(response)))
}

/// Refuses other sites, and gives the request its [`Token`] if it has a valid one.
async fn admit(
    State(server): State<Arc<Server>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    guard::check_source(&request)?;
    guard::drop_trailing_slash(&mut request);
    let token = guard::secret(&request).map(|secret| lock(&server.store).token(&secret));
    let token = token.transpose()?.flatten().and_then(|token| match token.holder {
        // A browser shows what it has kept to whatever listens on the port, so an earlier link is worth nothing.
        Holder::Link => {
            (token.id == server.link_id).then_some(Token { holder: Holder::Owner, ..token })
        }
        _ => Some(token),
    });
    match token {
        Some(token) => drop(request.extensions_mut().insert(token)),
        None if guard::is_public(&request) => {}
        None => {
            let hint = "give a token from `tower token create`, as a Bearer";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized", hint));
        }
    }
    Ok(next.run(request).await)
}

async fn page(token: Option<Extension<Token>>) -> Response {
    page::respond(token.is_some_and(|token| matches!(token.holder, Holder::Owner)))
}

async fn health() -> Response {
    reply::json(StatusCode::OK, &json!({"ok": true, "service": "bridge-api", "server": "tower"}))
}

async fn rpc(
    State(server): State<Arc<Server>>,
    Extension(token): Extension<Token>,
    request: Request,
) -> Result<Response, Refusal> {
    if let Holder::Agent { .. } = token.holder {
        let why = "an agent's token reaches only its handoffs";
        return Err(Refusal::new(StatusCode::FORBIDDEN, "forbidden", why));
    }
    server.rpc.answer(request, token.id).await
}

async fn unknown() -> Refusal {
    Refusal::no_such_endpoint()
}
