//! One session's thread, and the pane that it talks to.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{CloseSessionResponse, PromptResponse, StopReason};

use super::calls::Calls;
use super::{lost, rpc_error};
use crate::agents::conversation::Conversation;
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::catalog::{Agent, Level};
use crate::features::herdr::owned::{self, Owned};
use crate::features::herdr::{Delivery, Herdr, Pane, PaneInfo, Refusal};
use crate::features::mcp::relay::Address;

pub enum Event {
    Prompt(String, Responder<PromptResponse>),
    Cancel,
    Mode(Level),
    Close(Responder<CloseSessionResponse>),
}

impl Event {
    pub fn refuse(self, error: Error) {
        match self {
            Self::Prompt(_, responder) => responder.respond_with_error(rpc_error(error)).ok(),
            Self::Close(responder) => responder.respond_with_error(rpc_error(error)).ok(),
            Self::Cancel | Self::Mode(_) => None,
        };
    }
}

pub struct Session {
    pub conversation: Conversation,
    /// Where the TUI works. In a pane of the user's, that need not be the session's folder.
    pub cwd: PathBuf,
    /// The session's own folder.
    pub project: PathBuf,
    pub calls: Calls,
    pub agent: Arc<Agent>,
    pub config: Config,
    pub herdr: Herdr,
    /// By which its dialogs are answered.
    pub mode: Level,
    tools: Option<Address>,
    /// It has had a prompt, so a TUI that has to be started again has lost a conversation.
    pub is_begun: bool,
    events: Receiver<Event>,
    /// A `session/close` that came during a turn.
    closing: Option<Responder<CloseSessionResponse>>,
}

impl Session {
    /// Nothing is started until there is a prompt.
    pub fn open(
        agent: &Arc<Agent>,
        config: &Config,
        conversation: Conversation,
        cwd: PathBuf,
        tools: Option<Address>,
        is_begun: bool,
        events: Receiver<Event>,
    ) -> Result<Self> {
        let session = Self {
            is_begun,
            conversation,
            project: cwd.clone(),
            cwd,
            calls: Calls::default(),
            agent: agent.clone(),
            config: config.clone(),
            herdr: Herdr::connect()?,
            mode: Level::Ask,
            tools,
            events,
            closing: None,
        };
        if agent.manifest.pane.is_some() {
            let mut pane = session.users_pane()?;
            if pane.look()?.view.is_none() {
                return Err(pane.refusal(&Delivery::Refused(Refusal::Dead)).unwrap_or_else(lost));
            }
        } else if session.is_begun && session.own_pane()?.is_none() {
            session.reclaim()?;
            return Err(lost());
        } else if session.is_begun {
            session.offer_tools()?;
        }
        Ok(session)
    }

    pub fn serve(mut self) {
        while let Some(event) =
            self.closing.take().map(Event::Close).or_else(|| self.events.recv().ok())
        {
            match event {
                Event::Prompt(text, responder) => {
                    let response = self.turn(&text).or_else(|error| match error.kind {
                        Kind::Cancelled => Ok(PromptResponse::new(StopReason::Cancelled)),
                        _ => Err(rpc_error(error)),
                    });
                    responder.respond_with_result(response).ok();
                }
                Event::Close(responder) => {
                    responder
                        .respond_with_result(
                            self.reclaim().map(|()| CloseSessionResponse::new()).map_err(rpc_error),
                        )
                        .ok();
                    return;
                }
                Event::Mode(level) => self.mode = level,
                Event::Cancel => {}
            }
        }
    }

    pub fn users_pane(&self) -> Result<Pane> {
        let manifest = &self.agent.manifest;
        let mut pane = self.herdr.bind(PaneInfo {
            pane_id: manifest.pane.clone().unwrap_or_default(),
            terminal_id: manifest.terminal.clone().unwrap_or_default(),
            ..Default::default()
        });
        let hint = format!(
            "register it again, as with `tower router register {} --pane ID`",
            self.agent.name
        );
        if let Err(error) = pane.refresh() {
            pane =
                self.restored_pane().ok_or(Error::new(Kind::NotDelivered, error.message, hint))?;
        }
        pane.expect(&self.agent);
        Ok(pane)
    }

    /// After a restart, Herdr starts the agents again whose own session it knows, in their old panes.
    fn restored_pane(&self) -> Option<Pane> {
        let manifest = &self.agent.manifest;
        let pane = self.herdr.pane(manifest.pane.as_ref()?).ok()?;
        let PaneInfo { agent, more, .. } = pane.info();
        let is_restored = agent.as_deref() == Some(self.agent.kind())
            && more.get("agent_session").is_some_and(|session| !session.is_null())
            && more.get("cwd")?.as_str() == Some(manifest.pane_folder.as_ref()?);
        is_restored.then_some(pane)
    }

    pub fn has_to_ask(&self) -> bool {
        self.mode < Level::Auto && !self.agent.manifest.modes.is_empty()
    }

    /// If the agent that this session started still runs. With whether it was started so that it asks.
    pub fn own_pane(&self) -> Result<Option<(Pane, bool)>> {
        let Some(mut own) = owned::by_token(&self.herdr.home, &self.conversation.id.0) else {
            return Ok(None);
        };
        let Some(mut pane) = own.find(&self.herdr)? else { return Ok(None) };
        pane.expect(&self.agent);
        Ok(pane.look()?.view.map(|_| (pane, own.asks)))
    }

    fn offer_tools(&self) -> Result<()> {
        let file = owned::file(&self.herdr.home, &self.conversation.id.0, owned::TOOLS);
        let write = |address| files::write_private(&file, &serde_json::json!(address).to_string());
        self.tools.as_ref().map_or(Ok(()), write)
    }

    pub fn open_pane(&self) -> Result<Pane> {
        let mut own = Owned {
            token: self.conversation.id.to_string(),
            kind: self.agent.kind().into(),
            asks: self.has_to_ask(),
            tools_program: self.tools.as_ref().map(|tools| tools.program.clone()),
            ..Owned::default()
        };
        let mut pane = self.herdr.open(&mut own, &self.cwd)?;
        self.offer_tools()?;
        pane.launch(&self.agent, &own, &self.cwd).map(|()| pane)
    }

    pub fn reclaim(&self) -> Result<()> {
        let own = owned::by_token(&self.herdr.home, &self.conversation.id.0);
        own.map_or(Ok(()), |own| own.close(&self.herdr))
    }

    /// Fails when the turn is called off.
    pub fn pause(&mut self, time: std::time::Duration) -> Result<()> {
        match self.events.recv_timeout(time) {
            Err(mpsc::RecvTimeoutError::Timeout) => return Ok(()),
            Ok(prompt @ Event::Prompt(..)) => {
                prompt.refuse(Error::new(
                    Kind::NotDelivered,
                    "the pane is in a turn",
                    "wait for it to end",
                ));
                return Ok(());
            }
            Ok(Event::Mode(level)) => {
                self.mode = level;
                return Ok(());
            }
            Ok(Event::Close(responder)) => self.closing = Some(responder),
            Ok(Event::Cancel) | Err(mpsc::RecvTimeoutError::Disconnected) => {}
        }
        Err(Error::new(Kind::Cancelled, "cancelled", "send the prompt again"))
    }
}
