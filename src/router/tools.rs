//! The router's side of the tower's MCP server: offering it, saying who calls, and asking the user.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::binding::Binding;
use super::members::Audience;
use super::opening::Opening;
use super::process::Process;
use super::requests::{Asker, CallName, OpenRequest, Topic};
use super::turn::Turn;
use super::{BindingKey, Effect, Router, SessionKey};
use crate::acp::messages::{OwnUpdate, permission_request};
use crate::acp::{Outbox, Raw, array, field, method, quote};
use crate::base::error::{Error, Kind, Result};
use crate::base::permissions::{Permissions, Policy};
use crate::catalog::{Level, Source};

pub const TICKET: &str = "TOWER_TICKET";
const NAME: &str = "tower";

/// How an agent starts the server.
pub struct ToolServer {
    pub program: String,
    pub socket: String,
}

/// The agent that calls a tool, and what it may do.
#[derive(Clone, Debug)]
pub struct Caller {
    pub agent: String,
    pub session: String,
    pub cwd: PathBuf,
    pub permissions: Permissions,
    /// What its permissions do not cover may be put to the user.
    pub may_ask: bool,
    /// Someone is there to answer while its turn runs.
    pub is_attended: bool,
    pub is_confined: bool,
    pub depth: u32,
    /// Its running turn.
    pub turn: u64,
}

impl Router {
    pub fn offer_tools(&mut self, server: ToolServer) {
        self.tool_server = Some(server);
    }

    /// The session's setup, with the tower's server behind the editor's.
    pub(super) fn setup_for(&mut self, key: BindingKey) -> String {
        let binding = &self.bindings[key];
        let Opening { setup, cwd } = &self.sessions[binding.session].opening;
        let process = binding.process().map(|process| &self.processes[process]);
        let wanted = |process: &&Process| {
            self.config.tools
                && !binding.has_refused_tools
                && process.agent.source != Source::Builtin
                && (!process.agent.is_pane() || process.agent.pane_takes_tools())
        };
        let Some((server, process)) = self.tool_server.as_ref().zip(process.filter(wanted)) else {
            return setup.clone();
        };
        let shares = |own: &&Binding| {
            own.process() == binding.process() && self.sessions[own.session].opening.cwd == *cwd
        };
        let shared =
            self.bindings.values().filter(|_| process.agent.manifest.shares_mcp).filter(shares);
        let shared: Vec<_> = shared.filter(|own| !own.ticket.is_empty()).collect();
        let is_in_use = shared
            .iter()
            .any(|own| self.sessions[own.session].turn().is_some_and(Turn::is_running));
        let ticket = shared
            .first()
            .map_or_else(|| uuid::Uuid::new_v4().simple().to_string(), |own| own.ticket.clone());
        self.bindings[key].ticket.clone_from(&ticket);
        if is_in_use {
            return setup.clone();
        }
        let setup = Raw::trusted(setup).fields();
        let theirs = setup.items(field::MCP_SERVERS);
        let is_taken = theirs.iter().any(|own| own.get("name").is_some_and(|name| name.is(NAME)));
        let ours = json!({
            "name": if is_taken { "tower-router" } else { NAME },
            "command": server.program,
            "args": ["mcp", "--via", server.socket],
            "env": [{"name": TICKET, "value": ticket}],
        });
        let servers = array(theirs.iter().map(|own| own.json()).chain([&*ours.to_string()]));
        setup.with(&[(field::MCP_SERVERS, Some(&servers))])
    }

    /// Sessions that share a server are told apart by the input that the caller has announced.
    /// `None` while that leaves it open.
    pub fn caller(&self, ticket: &str, input: &Value) -> Option<Result<Caller>> {
        let holds = |turn: &&Turn| {
            turn.is_running() && !ticket.is_empty() && self.bindings[turn.binding].ticket == ticket
        };
        let mut turns: Vec<_> =
            self.sessions.values().filter_map(|session| session.turn()).filter(holds).collect();
        if turns.is_empty() {
            return Some(Err(Error::new(
                Kind::Cancelled,
                "no turn of yours is running",
                "use tools within a turn",
            )));
        } else if turns.len() > 1 {
            turns.retain(|turn| turn.evidence.has_open_call_with(input));
        }
        let [turn] = turns[..] else { return None };
        let binding = &self.bindings[turn.binding];
        let session = &self.sessions[binding.session];
        let cwd = &session.opening.cwd;
        let (terms, level) = (&turn.prompt.terms, binding.level_in_force());
        let only_plans = level == Some(Level::Plan) || binding.agent.manifest.read_only;
        let permissions = terms.permissions.clone().unwrap_or_else(|| {
            Permissions::new(
                cwd.canonicalize().unwrap_or(cwd.clone()),
                level.map_or(Policy::Reads, Policy::for_mode),
            )
        });
        Some(Ok(Caller {
            agent: binding.agent.name.clone(),
            session: session.id.to_string(),
            cwd: cwd.clone(),
            permissions: if only_plans { permissions.for_reading() } else { permissions },
            may_ask: !only_plans,
            is_attended: terms.can_ask || !session.sender.is_own,
            is_confined: binding
                .process()
                .is_some_and(|process| self.processes[process].start.launch.sandbox.is_some()),
            depth: terms.depth,
            turn: turn.serial,
        }))
    }

    fn running_turn(&self, serial: u64) -> Option<(SessionKey, BindingKey)> {
        self.sessions.iter().find_map(|(key, session)| {
            let turn = session.turn().filter(|turn| turn.serial == serial && turn.is_running())?;
            Some((key, turn.binding))
        })
    }

    pub fn turn_is_running(&self, serial: u64) -> bool {
        self.running_turn(serial).is_some()
    }

    /// Asks the turn's user about a tool call. Returns the question's number, which comes back in
    /// [`Effect::Decided`].
    pub fn ask_for_tool(&mut self, turn: u64, call: &str) -> Option<u64> {
        let (key, binding) = self.running_turn(turn)?;
        let process = self.bindings[binding].process()?;
        Some(self.ask(key, binding, Asker::Tool(process), call))
    }

    /// The answer goes to [`Self::offer_answered`].
    pub(super) fn ask_for_turn(&mut self, key: SessionKey, binding: BindingKey, call: &str) {
        self.ask(key, binding, Asker::Turn, call);
    }

    fn ask(&mut self, key: SessionKey, binding: BindingKey, asker: Asker, call: &str) -> u64 {
        let number = self.next_serial();
        let (call, options) =
            (Raw::trusted(call).fields(), crate::acp::tool::once_options().to_string());
        let tool = call.text("kind").unwrap_or("other".into()).into();
        let call = call.with(&[
            (field::TOOL_CALL_ID, Some(&call_id(number))),
            ("status", Some(&quote("pending"))),
        ]);
        let (session, mut request) = (&self.sessions[key], Outbox::default());
        request.request(
            number,
            method::REQUEST_PERMISSION,
            permission_request(&session.id, &call, &options),
        );
        let open = OpenRequest {
            asker,
            topic: Topic::Permission {
                call: CallName::of(&Raw::trusted(&call).fields(), ""),
                tool,
                options,
            },
            session: Some(key),
            binding: Some(binding),
            shown_to: Vec::new(),
            shared: None,
        };
        self.put(
            number,
            open,
            session.sender.client,
            String::from_utf8_lossy(request.pending()).trim_end().into(),
        );
        number
    }

    /// An editor's user reads the tool's result. A script has only the exit code.
    pub fn report_denial(&mut self, turn: u64, error: &Error) {
        if let Some((key, _)) = self.running_turn(turn) {
            self.clients.notify_own(
                self.sessions[key].sender.client,
                super::extension::DENIED,
                error,
            );
        }
    }

    pub fn withdraw_tool_question(&mut self, number: u64) {
        self.withdraw(|own, _| own == number);
    }

    /// An editor shows the question as a tool call, which would otherwise never end.
    pub(super) fn tool_question_closed(
        &mut self,
        number: u64,
        session: Option<SessionKey>,
        allowed: bool,
    ) {
        self.effects.push_back(Effect::Decided(number, allowed));
        if let Some(key) =
            session.filter(|own| self.sessions.get(*own).is_some_and(|own| !own.sender.is_own))
        {
            self.show(
                key,
                Audience::All,
                OwnUpdate::ToolEnded {
                    id_json: &call_id(number),
                    succeeded: allowed,
                    output: None,
                },
            );
        }
    }
}

fn call_id(number: u64) -> String {
    quote(&format!("tower-{}-{number}", std::process::id()))
}
