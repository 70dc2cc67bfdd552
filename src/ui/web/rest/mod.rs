//! The handoff API, with the paths and names of Bridge's.

mod record;

use std::sync::Arc;

use axum::Extension;
use axum::extract::{self, Path, Request};
use axum::http::StatusCode;
use axum::http::header::{ETAG, HeaderValue, IF_MATCH};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::record::Record;
use super::reply::{self, Refusal};
use super::{BODY_LIMIT, PATIENCE, State, guard};
use crate::base::error::{Error, Result};
use crate::base::permissions::{Permissions, Policy};
use crate::base::runtime::blocking;
use crate::features::handoff::{self, Change, Filter, Handoff, Status, Terms};
use crate::store::{Holder, Token};

type Shared = extract::State<Arc<State>>;

/// `None` for the owner.
fn party(token: Token) -> Option<String> {
    match token.holder {
        Holder::Agent { agent, .. } => Some(agent),
        Holder::Owner | Holder::Link => None,
    }
}

pub async fn get(
    extract::State(state): Shared,
    Extension(token): Extension<Token>,
    Path(id): Path<String>,
) -> Result<Response, Refusal> {
    let handoff = state.read(|handoffs| handoffs.get(whole(&id)))?;
    party(token).iter().try_for_each(|agent| handoff.check_party(agent))?;
    Ok(respond(StatusCode::OK, &handoff))
}

pub async fn create(
    extract::State(state): Shared,
    Extension(token): Extension<Token>,
    request: Request,
) -> Result<Response, Refusal> {
    let key = request.headers().get("idempotency-key");
    let key = key.map(|key| String::from_utf8_lossy(key.as_bytes()).into());
    let body = body(request).await?;
    let handoff = blocking(move || hand_over(&state, token.holder, key, body)).await?;
    Ok(respond(StatusCode::CREATED, &handoff))
}

pub async fn change(
    extract::State(state): Shared,
    Extension(token): Extension<Token>,
    Path((id, action)): Path<(String, String)>,
    request: Request,
) -> Result<Response, Refusal> {
    if action != "status" && status_after(&action).is_none() {
        return Err(Refusal::no_such_endpoint());
    }
    let revision = guard::header(&request, IF_MATCH)
        .map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned());
    let change = read_change(&action, party(token), revision, &body(request).await?)?;
    let announce = move || state.write(|handoffs| handoffs.announce(whole(&id), &change));
    Ok(respond(StatusCode::OK, &blocking(announce).await?))
}

fn respond(status: StatusCode, handoff: &Handoff) -> Response {
    let mut response = reply::json(status, &Record::of(handoff));
    let tag = HeaderValue::try_from(format!("\"{}\"", handoff.revision));
    response.headers_mut().extend(tag.map(|tag| (ETAG, tag)));
    response
}

/// The start of an id finds nothing here, or a token could feel its way to other parties' ids.
fn whole(id: &str) -> &str {
    if id.len() == "HND-".len() + 12 { id } else { "?" }
}

fn status_after(action: &str) -> Option<Status> {
    Some(match action {
        "ack" => Status::Acknowledged,
        "block" => Status::Blocked,
        "close" => Status::Closed,
        "cancel" => Status::Cancelled,
        "archive" => Status::Archived,
        _ => return None,
    })
}

fn mistake(cause: impl ToString) -> Error {
    Error::usage(cause.to_string(), "correct the request")
}

/// An object, less its fields that are `null` or empty.
async fn body(request: Request) -> Result<Value, Refusal> {
    let read = axum::body::to_bytes(request.into_body(), BODY_LIMIT);
    let read = tokio::time::timeout(PATIENCE, read).await;
    let read = read.map_err(|_| {
        Refusal::new(StatusCode::REQUEST_TIMEOUT, "bad_request", "the body did not come in time")
    })?;
    let too_large = |_| {
        Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "bad_request",
            "the body is cut short, or larger than 1 MiB",
        )
    };
    let text = crate::base::files::decode(read.map_err(too_large)?.into()).map_err(mistake)?;
    let fields: serde_json::Map<_, _> = match text.trim() {
        "" => Default::default(),
        text => serde_json::from_str(text)
            .map_err(|cause| mistake(format!("the body is no JSON object: {cause}")))?,
    };
    let given = fields.into_iter().filter(|(_, value)| !value.is_null() && value != "");
    Ok(given.map(|(name, value)| (in_snake_case(&name), value)).collect())
}

/// Bridge passes over unknown fields, so `record-only` or `recordOnly` would go unheeded.
fn in_snake_case(name: &str) -> String {
    let mut snake = String::new();
    for (before, c) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        snake.extend((before.is_lowercase() && c.is_uppercase()).then_some('_'));
        snake.push(if c == '-' { '_' } else { c.to_ascii_lowercase() });
    }
    snake
}

fn hand_over(
    state: &State,
    holder: Holder,
    key: Option<String>,
    mut body: Value,
) -> Result<Handoff> {
    #[derive(Deserialize)]
    struct Extras {
        idempotency_key: Option<String>,
        #[serde(default)]
        record_only: bool,
    }
    let needed = ["recipient", "issue_type", "subject", "requested_action", "minimal_context"];
    if let Some(field) =
        needed.iter().find(|field| body[field].as_str().is_none_or(|text| text.trim().is_empty()))
    {
        return Err(mistake(format!("missing required field: {field}")));
    }
    // Bridge's clients spell out what they leave unset.
    let is_unset = |field: &str, value: &Value| {
        !needed.contains(&field) && (value == "none" || value == "- none")
    };
    body.as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|field, value| !is_unset(field, value)));
    if let Some(given) = body.get_mut("approval_needed").filter(|given| !given.is_boolean()) {
        *given = json!(
            !["no", "false", "0"].contains(&given.to_string().to_lowercase().trim_matches('"'))
        );
    }
    for (field, value) in body.as_object().into_iter().flatten() {
        handoff::Request::deserialize(&json!({field: value}))
            .map_err(|cause| mistake(format!("`{field}`: {cause}")))?;
    }
    let (mut request, extras) = (
        handoff::Request::deserialize(&body).map_err(mistake)?,
        Extras::deserialize(&body).map_err(mistake)?,
    );
    let (terms, is_agents) = match holder {
        Holder::Owner | Holder::Link => {
            (Terms::of_user(Permissions::new(state.cwd.clone(), Policy::Reads)), false)
        }
        Holder::Agent { agent, mut terms } => {
            (request.sender, terms.permissions.is_party) = (agent, true);
            (*terms, true)
        }
    };
    state.write(|handoffs| {
        let is_barred =
            is_agents && handoffs.is_only_for_the_user(&request.recipient, &terms.cwd)?;
        let key = extras.idempotency_key.or(key).filter(|key| !key.is_empty());
        handoffs.hand_over(request, key.as_deref(), terms, extras.record_only || is_barred)
    })
}

fn read_change(
    action: &str,
    actor: Option<String>,
    if_match: Option<String>,
    body: &Value,
) -> Result<Change> {
    let text = |field: &str| {
        body.get(field).map(|value| value.as_str().map_or(value.to_string(), String::from))
    };
    let status = status_after(action).map_or_else(
        || {
            serde_json::from_value(json!(
                text("status").unwrap_or_default().trim().to_lowercase().replace('-', "_")
            ))
        },
        Ok,
    );
    let status = status.map_err(|cause| mistake(format!("`status`: {cause}")))?;
    let revision =
        text("expected_revision").or(if_match).filter(|given| !["", "*"].contains(&&**given));
    let revision = revision
        .map(|given| given.parse())
        .transpose()
        .map_err(|_| mistake("expected_revision and If-Match take a whole number"))?;
    let automatic = match text("ack_source")
        .or(text("acknowledgment_source"))
        .map(|own| own.trim().to_lowercase())
        .as_deref()
    {
        None | Some("manual") => false,
        Some("auto") => true,
        Some(_) => return Err(mistake("acknowledgment_source is auto or manual")),
    };
    Ok(Change {
        actor,
        revision,
        automatic,
        ..Change::to(status, &text("outcome").or(text("reason")).unwrap_or_default())
    })
}

pub async fn list(
    extract::State(state): Shared,
    Extension(token): Extension<Token>,
    request: Request,
) -> Result<Response, Refusal> {
    #[derive(Serialize)]
    struct Listing<'a> {
        actor: &'a str,
        items: Vec<Record<'a>>,
    }
    let wants_all = guard::query(&request, "active_only")
        .is_some_and(|word| ["0", "false", "no", "off"].contains(&&*word.trim().to_lowercase()));
    let limit = guard::query(&request, "limit")
        .map_or(Ok(usize::MAX), |count| count.parse())
        .map_err(|_| mistake("`limit` takes a whole number"))?;
    let agent = party(token);
    let statuses = if wants_all { Vec::new() } else { Status::ACTIVE.into() };
    let filter = Filter { inbox: agent.clone(), outbox: agent.clone(), statuses, limit };
    let listed = blocking(move || {
        let mut all = state.read(|handoffs| handoffs.list(&filter))?;
        all.sort_by(|a, b| b.updated_at.cmp(&a.updated_at));
        let listing = Listing {
            actor: agent.as_deref().unwrap_or("owner"),
            items: all.iter().map(Record::of).collect(),
        };
        Ok(reply::json(StatusCode::OK, &listing))
    });
    Ok(listed.await?)
}
