//! The handoff API, with the paths and names of Bridge's.

use std::sync::Arc;

use http_body_util::{BodyExt, Limited};
use hyper::header::{ETAG, HeaderValue, IF_MATCH};
use hyper::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reply::{self, Refusal, Response};
use super::{BODY_LIMIT, PATIENCE, Request, State, guard};
use crate::base::error::{Error, Result};
use crate::base::permissions::{Permissions, Policy};
use crate::base::runtime::blocking;
use crate::features::handoff::{self, Change, Filter, Handoff, Status, Terms};
use crate::store::Holder;

pub async fn answer(
    state: Arc<State>,
    holder: Holder,
    path: &str,
    request: Request,
) -> Result<Response, Refusal> {
    let parts: Vec<_> = path.split('/').skip(1).collect();
    let agent = match &holder {
        Holder::Agent { agent, .. } => Some(agent.clone()),
        Holder::Owner | Holder::Link => None,
    };
    let (status, handoff) = match (request.method(), &parts[..]) {
        (&Method::GET, ["v1", "handoffs"]) => return list(state, agent, &request).await,
        (&Method::GET, ["v1", "handoffs", id]) => {
            let handoff = state.read(|handoffs| handoffs.get(whole(id)))?;
            agent.iter().try_for_each(|agent| handoff.check_party(agent))?;
            (StatusCode::OK, handoff)
        }
        (&Method::POST, ["v1", "handoffs"]) => {
            let key = request
                .headers()
                .get("idempotency-key")
                .map(|key| String::from_utf8_lossy(key.as_bytes()).into());
            let body = body(request).await?;
            (StatusCode::CREATED, blocking(move || create(&state, holder, key, body)).await?)
        }
        (&Method::POST, ["v1", "handoffs", id, action])
            if *action == "status" || status_after(action).is_some() =>
        {
            let revision = guard::header(&request, IF_MATCH)
                .map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned());
            let (id, change) =
                (whole(id).to_owned(), change(action, agent, revision, &body(request).await?)?);
            (
                StatusCode::OK,
                blocking(move || state.write(|handoffs| handoffs.announce(&id, &change))).await?,
            )
        }
        _ => {
            return Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "not_found",
                "no such endpoint; changes take POST",
            ));
        }
    };
    let mut response = reply::json(status, &Record::of(&handoff));
    response
        .headers_mut()
        .extend(HeaderValue::try_from(format!("\"{}\"", handoff.revision)).map(|tag| (ETAG, tag)));
    Ok(response)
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
    let read =
        tokio::time::timeout(PATIENCE, Limited::new(request.into_body(), BODY_LIMIT).collect())
            .await;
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
    let text =
        crate::base::files::decode(read.map_err(too_large)?.to_bytes().into()).map_err(mistake)?;
    let mut fields: serde_json::Map<_, _> = match text.trim() {
        "" => Default::default(),
        text => serde_json::from_str(text)
            .map_err(|cause| mistake(format!("the body is no JSON object: {cause}")))?,
    };
    fields.retain(|_, value| !value.is_null() && value != "");
    Ok(fields.into())
}

fn create(state: &State, holder: Holder, key: Option<String>, mut body: Value) -> Result<Handoff> {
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

fn change(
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

async fn list(
    state: Arc<State>,
    agent: Option<String>,
    request: &Request,
) -> Result<Response, Refusal> {
    #[derive(Serialize)]
    struct Listing<'a> {
        actor: &'a str,
        items: Vec<Record<'a>>,
    }
    let wants_all = guard::query(request, "active_only")
        .is_some_and(|word| ["0", "false", "no", "off"].contains(&&*word.trim().to_lowercase()));
    let limit = guard::query(request, "limit")
        .map_or(Ok(usize::MAX), |count| count.parse())
        .map_err(|_| mistake("`limit` takes a whole number"))?;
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

/// Bridge's fields, and then the tower's own.
#[derive(Serialize)]
struct Record<'a> {
    handoff_id: &'a str,
    status: Status,
    revision: u32,
    schema_version: u32,
    created_at: &'a str,
    updated_at: &'a str,
    acknowledged_at: &'a str,
    acknowledgment_source: &'a str,
    sender: &'a str,
    recipient: &'a str,
    issue_type: &'a str,
    handoff_kind: &'a str,
    priority: &'a str,
    risk_level: &'a str,
    due_at: &'a str,
    approval_needed: &'a str,
    approval_context: &'a str,
    resolution_summary: &'a str,
    subject: &'a str,
    response_format: &'a str,
    related_paths: &'a [String],
    body: String,
    correlation_id: &'a Option<String>,
    causation_id: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    archive_path: Option<String>,
    requested_action: &'a str,
    minimal_context: &'a str,
    outcome: &'a Option<String>,
    reason: &'a Option<String>,
    sent_at: &'a Option<String>,
}

impl<'a> Record<'a> {
    fn of(handoff: &'a Handoff) -> Self {
        let (request, or_none) =
            (&handoff.request, |text: &'a Option<String>| text.as_deref().unwrap_or("none"));
        let constraints =
            if request.constraints.is_empty() { "- none" } else { &request.constraints };
        let result =
            handoff.outcome.as_deref().or(handoff.reason.as_deref()).unwrap_or("- pending");
        Self {
            handoff_id: &handoff.id,
            status: handoff.status,
            revision: handoff.revision,
            schema_version: 2,
            created_at: &handoff.created_at,
            updated_at: &handoff.updated_at,
            acknowledged_at: or_none(&handoff.acknowledged_at),
            acknowledgment_source: or_none(&handoff.acknowledgment_source),
            sender: &request.sender,
            recipient: &request.recipient,
            issue_type: &request.issue_type,
            handoff_kind: &request.handoff_kind,
            priority: &request.priority,
            risk_level: &request.risk_level,
            due_at: or_none(&request.due_at),
            approval_needed: if request.approval_needed { "yes" } else { "no" },
            approval_context: or_none(&request.approval_context),
            resolution_summary: handoff.summary(),
            subject: &request.subject,
            response_format: or_none(&request.response_format),
            related_paths: &request.related_paths,
            body: format!(
                "## Requested Action\n{}\n\n## Minimal Context\n{}\n\n## Constraints\n{constraints}\n\n## Outcome\n{result}\n",
                request.requested_action, request.minimal_context
            ),
            correlation_id: &request.correlation_id,
            causation_id: &request.causation_id,
            archive_path: (handoff.status == Status::Archived)
                .then(|| format!("/v1/handoffs/{}", handoff.id)),
            requested_action: &request.requested_action,
            minimal_context: &request.minimal_context,
            outcome: &handoff.outcome,
            reason: &handoff.reason,
            sent_at: &handoff.sent_at,
        }
    }
}
