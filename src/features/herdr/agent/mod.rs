//! A pane as an ACP agent on stdio, so that the core treats it like any other.
//!
//! Each session has a thread, since all that is done to a pane blocks.

mod dialog;
mod turn;

use std::collections::HashMap;
use std::io::BufRead;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use serde_json::{Value, json};

use super::handle::Pane;
use super::owned::{self, Owned};
use super::socket::Herdr;
use crate::acp::own::{self, send};
use crate::acp::{code, field, method};
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::catalog::{Agent, PANE_ASKS, Registry};

/// What reaches a session's thread.
enum Event {
    Prompt { id: Value, blocks: Value },
    Cancel,
    Reply(Value),
    Close(Value),
}

struct Session {
    id: String,
    cwd: PathBuf,
    agent: Arc<Agent>,
    config: Config,
    herdr: Herdr,
    asks: bool,
    /// It has had a prompt, so a TUI that has to be started again has lost a conversation.
    is_begun: bool,
    /// A dialog of this turn was rejected, after which some agents end it without a word.
    was_denied: bool,
    events: Receiver<Event>,
    /// A `session/close` that came during a turn.
    closing: Option<Value>,
}

fn answer(id: &Value, outcome: Result<Value>) {
    let code = match outcome.as_ref().err().and_then(|error| error.code.as_deref()) {
        Some(LOST) => code::NOT_FOUND,
        // What the TUI itself said is left for the manifest's signs to read.
        Some(SAID) => code::INTERNAL,
        _ => return own::answer(id, outcome),
    };
    send(
        json!({"id": id, "error": {"code": code, "message": outcome.err().map(|error| error.message)}}),
    );
}

/// The `code` of an error that is a TUI's own words, and of one for a conversation that is lost.
const SAID: &str = "said";
const LOST: &str = "lost";

fn lost() -> Error {
    Error {
        code: Some(LOST.into()),
        ..Error::new(Kind::NotFound, "the pane's agent has ended", "open a new session")
    }
}

pub fn serve(home: &Home, name: &str) -> Result<()> {
    let config = Config::load(home)?;
    let agent = Registry::load(home, &config).usable(name)?.clone();
    let (mut sessions, mut threads) = (HashMap::<String, Sender<Event>>::new(), Vec::new());
    for line in std::io::stdin().lock().lines().map_while(std::io::Result::ok) {
        let Some(mut message) = own::read(&line) else { continue };
        let (id, mut params) = (message["id"].take(), message["params"].take());
        let named = params[field::SESSION_ID].as_str().map(String::from);
        let event = match message["method"].as_str() {
            Some(method::INITIALIZE) => {
                let capabilities =
                    json!({field::SESSION_CAPABILITIES: {"resume": {}, "close": {}}});
                answer(
                    &id,
                    Ok(
                        json!({field::PROTOCOL_VERSION: 1, field::AGENT_CAPABILITIES: capabilities, field::AUTH_METHODS: []}),
                    ),
                );
                continue;
            }
            Some(method::NEW | method::RESUME) => {
                let (sender, events) = mpsc::channel();
                let opened =
                    Session::open(&agent, &config, named, &params, events).map(|session| {
                        let result = json!({field::SESSION_ID: session.id});
                        sessions.insert(session.id.clone(), sender);
                        threads.push(std::thread::spawn(move || session.serve()));
                        result
                    });
                answer(&id, opened);
                continue;
            }
            Some(method::PROMPT) => {
                Event::Prompt { id: id.clone(), blocks: params["prompt"].take() }
            }
            Some(method::CLOSE) => Event::Close(id.clone()),
            Some(method::CANCEL) => Event::Cancel,
            Some(_) if !id.is_null() => {
                own::refuse_method(&id);
                continue;
            }
            Some(_) => continue,
            None => {
                // A question's id starts with its session's.
                let asker = id.as_str().and_then(|id| sessions.get(id.split('/').next()?));
                message["id"] = id;
                asker.and_then(|asker| asker.send(Event::Reply(message)).ok());
                continue;
            }
        };
        if named
            .and_then(|named| sessions.get(&named))
            .is_none_or(|session| session.send(event).is_err())
            && !id.is_null()
        {
            answer(&id, Err(lost()));
        }
    }
    // A turn that nobody waits for any more is cancelled.
    drop(sessions);
    threads.into_iter().for_each(|thread| drop(thread.join()));
    Ok(())
}

impl Session {
    /// Nothing is started until there is a prompt.
    fn open(
        agent: &Arc<Agent>,
        config: &Config,
        earlier: Option<String>,
        params: &Value,
        events: Receiver<Event>,
    ) -> Result<Self> {
        let session = Self {
            is_begun: earlier.is_some(),
            was_denied: false,
            id: earlier.unwrap_or_else(owned::new_token),
            cwd: params["cwd"].as_str().unwrap_or_default().into(),
            agent: agent.clone(),
            config: config.clone(),
            herdr: Herdr::connect()?,
            asks: std::env::var_os(PANE_ASKS).is_some(),
            events,
            closing: None,
        };
        if agent.manifest.pane.is_some() {
            session.users_pane()?;
        } else if session.is_begun && session.own_pane()?.is_none_or(|(_, is_running)| !is_running)
        {
            session.reclaim()?;
            return Err(lost());
        }
        Ok(session)
    }

    fn serve(mut self) {
        while let Some(event) =
            self.closing.take().map(Event::Close).or_else(|| self.events.recv().ok())
        {
            match event {
                Event::Prompt { id, blocks } => {
                    let stop_reason = self.turn(&blocks).or_else(|error| {
                        if error.kind == Kind::Cancelled { Ok("cancelled") } else { Err(error) }
                    });
                    answer(&id, stop_reason.map(|reason| json!({field::STOP_REASON: reason})));
                }
                Event::Close(id) => return answer(&id, self.reclaim().map(|()| json!({}))),
                Event::Cancel | Event::Reply(_) => {}
            }
        }
    }

    fn users_pane(&self) -> Result<Pane> {
        let manifest = &self.agent.manifest;
        let mut pane = self.herdr.bind(super::PaneInfo {
            pane_id: manifest.pane.clone().unwrap_or_default(),
            terminal_id: manifest.terminal.clone().unwrap_or_default(),
            ..Default::default()
        });
        let hint = format!(
            "register it again, as with `tower router register {} --pane ID`",
            self.agent.name
        );
        pane.refresh().map_err(|error| Error::new(Kind::NotDelivered, error.message, hint))?;
        pane.expect(&self.agent);
        Ok(pane)
    }

    /// With whether the agent that this session started, as strict as it now has to be, still runs.
    fn own_pane(&self) -> Result<Option<(Pane, bool)>> {
        let Some(mut own) = owned::by_token(&self.herdr.home, &self.id) else { return Ok(None) };
        let Some(mut pane) = own.find(&self.herdr)? else { return Ok(None) };
        pane.expect(&self.agent);
        let is_running = pane.look()?.view.is_some() && (own.asks || !self.asks);
        Ok(Some((pane, is_running)))
    }

    fn open_pane(&self) -> Result<Pane> {
        let mut own = Owned {
            token: self.id.clone(),
            kind: self.agent.kind().into(),
            asks: self.asks,
            ..Owned::default()
        };
        let mut pane = self.herdr.open(&mut own, &self.cwd)?;
        pane.launch(&self.agent, &own, &self.cwd).map(|()| pane)
    }

    fn reclaim(&self) -> Result<()> {
        let Some(mut own) = owned::by_token(&self.herdr.home, &self.id) else { return Ok(()) };
        own.find(&self.herdr)?
            .map_or(Ok(()), |mut pane| pane.close())
            .map(|()| own.forget(&self.herdr.home))
    }

    fn update(&self, update: Value) {
        own::update(&self.id, update);
    }

    fn say(&self, kind: &str, text: &str) {
        self.update(
            json!({field::SESSION_UPDATE: kind, "content": {"type": "text", "text": text}}),
        );
    }

    /// Waits that long for a reply. Fails when the turn is called off.
    fn pause(&mut self, time: std::time::Duration) -> Result<Option<Value>> {
        match self.events.recv_timeout(time) {
            Err(mpsc::RecvTimeoutError::Timeout) => return Ok(None),
            Ok(Event::Reply(reply)) => return Ok(Some(reply)),
            Ok(Event::Prompt { id, .. }) => {
                answer(
                    &id,
                    Err(Error::new(
                        Kind::NotDelivered,
                        "the pane is in a turn",
                        "wait for it to end",
                    )),
                );
                return Ok(None);
            }
            Ok(Event::Close(id)) => self.closing = Some(id),
            Ok(Event::Cancel) | Err(mpsc::RecvTimeoutError::Disconnected) => {}
        }
        Err(Error::new(Kind::Cancelled, "cancelled", "send the prompt again"))
    }
}
