//! The tools for handoffs. An agent sees only those of its own project.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use crate::base::error::{Error, Kind, Result};
use crate::features::handoff::{
    Change, Dispatch, Filter, Handoff, Handoffs, Request, Status, Terms,
};

const PER_TURN: usize = 8;
const LISTED: usize = 30;
const SEARCHED: usize = 2000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// An agent, which is then started, or any other name
    to: String,
    subject: String,
    /// What is to be done
    action: String,
    /// All that the recipient needs to know
    context: Option<String>,
    /// A repeat with the same key makes no second handoff
    idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Update {
    id: String,
    /// The sender may cancel; the rest is the recipient's
    status: Status,
    /// The outcome when closing; otherwise the reason or the progress
    text: Option<String>,
    /// Fails if it has changed since this revision
    revision: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    id: Option<String>,
}

/// How many each session's latest turn has made.
#[derive(Default)]
pub struct Handed(Mutex<HashMap<String, (u64, usize)>>);

fn brief(handoff: &Handoff) -> Value {
    let Handoff { id, status, revision, request, dispatch, .. } = handoff;
    json!({
        "id": id, "status": status, "revision": revision, "from": request.sender, "to": request.recipient,
        "subject": request.subject, "is_being_carried_out": dispatch.is_some(),
    })
}

pub fn create(call: &Call, new: Create, handed: &Handed) -> Result<Value> {
    call.refuse_under_deny_all()?;
    let caller = &call.caller;
    let mut handed = handed.0.lock().unwrap_or_else(PoisonError::into_inner);
    let (turn, count) = handed.entry(caller.session.clone()).or_default();
    *count = if std::mem::replace(turn, caller.turn) == caller.turn { *count } else { 0 };
    // A client that no tower started has no turns, and a person watches it.
    if *count >= PER_TURN && caller.turn > 0 {
        let message = format!("one turn may start {PER_TURN} handoffs");
        return Err(Error::new(Kind::Refused, message, "put the rest into one"));
    }
    let request = Request {
        minimal_context: new.context.unwrap_or_default(),
        ..Request::new(&caller.agent, &new.to, &new.subject, &new.action)
    };
    let mut handoffs = Handoffs::open(&call.home)?;
    if handoffs.is_only_for_the_user(&new.to, &caller.cwd)? {
        super::check_callable(&call.home, &caller.cwd, &new.to)?;
    }
    let terms = Terms {
        cwd: caller.cwd.clone(),
        permissions: caller.permissions.clone(),
        may_ask: caller.may_ask,
        depth: call.deeper()?,
    };
    let handoff = handoffs.hand_over(request, new.idempotency_key.as_deref(), terms, false)?;
    *count += usize::from(matches!(handoff.dispatch, Some(Dispatch::Queued)));
    Ok(brief(&handoff))
}

/// Work for a party sees the handoff that it carries out, and those that such work has made.
fn may_see(call: &Call, handoff: &Handoff) -> bool {
    let caller = &call.caller;
    let is_its_own =
        handoff.session.as_ref() == Some(&caller.session) || handoff.request.sender == caller.agent;
    !caller.permissions.is_party || (handoff.terms.permissions.is_party && is_its_own)
}

fn own(call: &Call, handoffs: &mut Handoffs, id: &str) -> Result<Handoff> {
    let handoff = handoffs.get(id)?;
    handoff.check_party(&call.caller.agent)?;
    let elsewhere = Error::new(Kind::NotFound, "that handoff is another project's", "leave it");
    (may_see(call, &handoff)
        && crate::base::repository::scope(&handoff.terms.cwd)
            == crate::base::repository::scope(&call.caller.cwd))
    .then_some(handoff)
    .ok_or(elsewhere)
}

pub fn update(call: &Call, Update { id, status, text, revision }: Update) -> Result<Value> {
    call.refuse_under_deny_all()?;
    let mut handoffs = Handoffs::open(&call.home)?;
    let id = own(call, &mut handoffs, &id)?.id;
    let change = Change {
        actor: Some(call.caller.agent.clone()),
        session: Some(call.caller.session.clone()),
        revision,
        ..Change::to(status, &text.unwrap_or_default())
    };
    Ok(brief(&handoffs.announce(&id, &change)?))
}

pub fn list(call: &Call, List { id }: List) -> Result<Value> {
    let mut handoffs = Handoffs::open(&call.home)?;
    handoffs.recover()?;
    if let Some(id) = id.filter(|id| !id.trim().is_empty()) {
        return Ok(json!(own(call, &mut handoffs, &id)?));
    }
    let name = Some(call.caller.agent.clone());
    let filter = Filter {
        inbox: name.clone(),
        outbox: name,
        statuses: Status::ACTIVE.into(),
        limit: SEARCHED,
    };
    let (all, here, mut scopes) =
        (handoffs.list(&filter)?, crate::base::repository::scope(&call.caller.cwd), HashMap::new());
    let is_here = |handoff: &&Handoff| {
        *scopes
            .entry(handoff.terms.cwd.clone())
            .or_insert_with(|| crate::base::repository::scope(&handoff.terms.cwd) == here)
    };
    Ok(all
        .iter()
        .filter(|own| may_see(call, own))
        .filter(is_here)
        .take(LISTED)
        .map(brief)
        .collect())
}
