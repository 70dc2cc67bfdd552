//! Handoffs.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::{Id, screenful};
use crate::base::permissions::{Permissions, Policy};
use crate::features::handoff::{Change, Filter, Request, Status, Terms};
use crate::ui::web::rpc::Module;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    inbox: Option<String>,
    outbox: Option<String>,
    #[serde(default)]
    statuses: Vec<Status>,
    #[serde(default = "screenful")]
    limit: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Move {
    id: String,
    status: Status,
    #[serde(default)]
    text: String,
    revision: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    id: String,
    policy: Option<Policy>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Create {
    request: Request,
    cwd: Option<PathBuf>,
    policy: Option<Policy>,
    #[serde(default)]
    record_only: bool,
}

pub fn register(module: &mut Module) {
    module.add("handoffs.list", |state, Which { inbox, outbox, statuses, limit }| {
        state.read(|handoffs| handoffs.list(&Filter { inbox, outbox, statuses, limit }))
    });
    module.add("handoffs.get", |state, Id { id }| {
        state.read(|handoffs| {
            let mut document = json!(handoffs.get(&id)?);
            document["history"] = json!(handoffs.store.history(&id)?);
            Ok(document)
        })
    });
    module.add("handoffs.change", |state, Move { id, status, text, revision }| {
        state.write(|handoffs| {
            handoffs.announce(&id, &Change { revision, ..Change::to(status, &text) })
        })
    });
    module.add("handoffs.run", |state, Run { id, policy }| {
        state.write(|handoffs| {
            handoffs.run(&id, |handoff| {
                Ok(Permissions { policy: policy.unwrap_or(handoff.policy), ..handoff })
            })
        })
    });
    module.add("handoffs.create", |state, Create { request, cwd, policy, record_only }| {
        let permissions = Permissions::new(state.folder(cwd)?, policy.unwrap_or(Policy::Reads));
        let terms = Terms::of_user(permissions);
        state.write(|handoffs| handoffs.hand_over(request, None, terms, record_only))
    });
}
