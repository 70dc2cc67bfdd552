//! One session's thread, and the pane that it talks to.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{CloseSessionResponse, PromptResponse, StopReason};

use super::{lost, rpc_error};
use crate::agents::conversation::Conversation;
use crate::base::config::Config;
use crate::base::error::{Error, Kind, Result};
use crate::catalog::{Agent, PANE_ASKS};
use crate::features::herdr::owned::{self, Owned};
use crate::features::herdr::{Herdr, Pane, PaneInfo};

pub enum Event {
    Prompt(String, Responder<PromptResponse>),
    Cancel,
    Plans(bool),
    Close(Responder<CloseSessionResponse>),
}

impl Event {
    pub fn refuse(self, error: Error) {
        match self {
            Self::Prompt(_, responder) => responder.respond_with_error(rpc_error(error)).ok(),
            Self::Close(responder) => responder.respond_with_error(rpc_error(error)).ok(),
            Self::Cancel | Self::Plans(_) => None,
        };
    }
}

pub struct Session {
    pub conversation: Conversation,
    pub cwd: PathBuf,
    pub agent: Arc<Agent>,
    pub config: Config,
    pub herdr: Herdr,
    pub asks: bool,
    /// It may change nothing, so no dialog is allowed.
    pub plans: bool,
    /// It has had a prompt, so a TUI that has to be started again has lost a conversation.
    pub is_begun: bool,
    /// A dialog of this turn was rejected, after which some agents end it without a word.
    pub was_denied: bool,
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
        is_begun: bool,
        events: Receiver<Event>,
    ) -> Result<Self> {
        let session = Self {
            is_begun,
            was_denied: false,
            conversation,
            cwd,
            agent: agent.clone(),
            config: config.clone(),
            herdr: Herdr::connect()?,
            asks: std::env::var_os(PANE_ASKS).is_some(),
            plans: false,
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

    pub fn serve(mut self) {
        while let Some(event) =
            self.closing.take().map(Event::Close).or_else(|| self.events.recv().ok())
        {
            match event {
                Event::Prompt(text, responder) => {
                    let stop_reason = self.turn(&text).or_else(|error| {
                        if error.kind == Kind::Cancelled {
                            Ok(StopReason::Cancelled)
                        } else {
                            Err(error)
                        }
                    });
                    responder
                        .respond_with_result(
                            stop_reason.map(PromptResponse::new).map_err(rpc_error),
                        )
                        .ok();
                }
                Event::Close(responder) => {
                    responder
                        .respond_with_result(
                            self.reclaim().map(|()| CloseSessionResponse::new()).map_err(rpc_error),
                        )
                        .ok();
                    return;
                }
                Event::Plans(plans) => self.plans = plans,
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
        pane.refresh().map_err(|error| Error::new(Kind::NotDelivered, error.message, hint))?;
        pane.expect(&self.agent);
        Ok(pane)
    }

    /// With whether the agent that this session started, as strict as it now has to be, still runs.
    pub fn own_pane(&self) -> Result<Option<(Pane, bool)>> {
        let Some(mut own) = owned::by_token(&self.herdr.home, &self.conversation.id.0) else {
            return Ok(None);
        };
        let Some(mut pane) = own.find(&self.herdr)? else { return Ok(None) };
        pane.expect(&self.agent);
        let is_running = pane.look()?.view.is_some() && (own.asks || !self.asks);
        Ok(Some((pane, is_running)))
    }

    pub fn open_pane(&self) -> Result<Pane> {
        let mut own = Owned {
            token: self.conversation.id.to_string(),
            kind: self.agent.kind().into(),
            asks: self.asks,
            ..Owned::default()
        };
        let mut pane = self.herdr.open(&mut own, &self.cwd)?;
        pane.launch(&self.agent, &own, &self.cwd).map(|()| pane)
    }

    pub fn reclaim(&self) -> Result<()> {
        let Some(mut own) = owned::by_token(&self.herdr.home, &self.conversation.id.0) else {
            return Ok(());
        };
        own.find(&self.herdr)?
            .map_or(Ok(()), |mut pane| pane.close())
            .map(|()| own.forget(&self.herdr.home))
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
            Ok(Event::Plans(plans)) => {
                self.plans = plans;
                return Ok(());
            }
            Ok(Event::Close(responder)) => self.closing = Some(responder),
            Ok(Event::Cancel) | Err(mpsc::RecvTimeoutError::Disconnected) => {}
        }
        Err(Error::new(Kind::Cancelled, "cancelled", "send the prompt again"))
    }
}
