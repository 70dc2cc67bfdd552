//! Sessions, and the towers that hold them.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::presence::{self, HostId};
use crate::host::socket;
use crate::router::extension::{CANCEL, STATUS, Status, WAITING, WITHDRAW, WaitingPrompt};
use crate::store::{Filter, Listed, Store, Summary};

#[derive(Serialize)]
pub struct SessionRow {
    pub id: String,
    pub name: Option<String>,
    pub title: Option<String>,
    pub cwd: String,
    /// `running`, `open`, `closed` or `cut_off`.
    pub state: &'static str,
    pub created: String,
    pub updated: String,
    pub agent: Option<String>,
    pub turns: u32,
    input_tokens: u64,
    output_tokens: u64,
    cost: std::collections::BTreeMap<String, f64>,
}

impl SessionRow {
    pub fn of(session: Listed, towers: &[HostId]) -> Self {
        let Summary { agent, turns, in_turn, input_tokens, output_tokens, cost, .. } =
            session.summary;
        let state = match (session.owner.is_some_and(|owner| towers.contains(&owner)), in_turn) {
            (true, true) => "running",
            (true, false) => "open",
            (false, true) => "cut_off",
            (false, false) => "closed",
        };
        let [created, updated] = [session.created, session.updated].map(crate::base::text::time);
        let Listed { id, name, title, cwd, .. } = session;
        Self {
            id,
            name,
            title,
            cwd,
            state,
            created,
            updated,
            agent,
            turns,
            input_tokens,
            output_tokens,
            cost,
        }
    }

    /// Empty where no agent has reported any.
    pub fn usage(&self) -> String {
        let tokens = self.input_tokens.saturating_add(self.output_tokens);
        let costs = self.cost.iter().map(|(currency, amount)| format!("{amount:.4} {currency}"));
        (tokens > 0)
            .then(|| format!("{tokens} tokens"))
            .into_iter()
            .chain(costs)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

pub fn sessions(home: &Home, store: &mut Store, filter: &Filter) -> Result<Vec<SessionRow>> {
    let (sessions, towers) = (store.list(filter)?, presence::all(home));
    Ok(sessions.into_iter().map(|session| SessionRow::of(session, &towers)).collect())
}

pub fn towers(home: &Home) -> Vec<Status> {
    let ask = |id: HostId| {
        let status = socket::call(home, id.as_str(), STATUS, json!({})).ok().and_then(Result::ok);
        status.or_else(|| {
            let role = if id.is_of_this_release() { "not answering" } else { "another release" };
            let pid = presence::process_of(home, &id).unwrap_or_default();
            presence::lives(home, &id).then(|| Status {
                pid,
                role: role.into(),
                ..Status::default()
            })
        })
    };
    presence::all(home).into_iter().filter_map(ask).collect()
}

/// Says whether the session had a turn running.
pub fn cancel_turn(home: &Home, session: &Listed) -> Result<bool> {
    ask_host(home, session, CANCEL, json!({}))
}

pub fn waiting_prompts(home: &Home, session: &Listed) -> Result<Vec<WaitingPrompt>> {
    ask_host(home, session, WAITING, json!({}))
}

/// Takes the prompt with this number out of the session's queue, or all.
pub fn withdraw(home: &Home, session: &Listed, number: Option<u64>) -> Result<Vec<WaitingPrompt>> {
    ask_host(home, session, WITHDRAW, json!({"number": number}))
}

/// A session that no host has gives the default.
fn ask_host<T: DeserializeOwned + Default>(
    home: &Home,
    session: &Listed,
    method: &str,
    mut params: Value,
) -> Result<T> {
    let Some(owner) = session.owner.as_ref().filter(|owner| presence::lives(home, owner)) else {
        return Ok(T::default());
    };
    params[crate::acp::field::SESSION_ID] = json!(session.id);
    socket::call(home, owner.as_str(), method, params).map_err(|cause| {
        let message = format!("the session's tower does not answer: {cause}");
        let silence = Error::new(Kind::Failed, message, "see `tower status`");
        presence::check_release(home, owner).err().unwrap_or(silence)
    })?
}
