//! The requests that wait for a client's answer, or for a person's through `tower approve`.

use std::collections::BTreeMap;
use std::time::Instant;

use super::clients::ClientRequest;
use super::extension::Question;
use super::{BindingKey, ClientKey, ProcessKey, SessionKey};
use crate::acp::tool::Tool;
use crate::acp::{Object, RequestId, SessionId, field};

pub struct OpenRequest {
    pub asker: Asker,
    pub topic: Topic,
    pub session: Option<SessionKey>,
    pub binding: Option<BindingKey>,
    /// The clients that have it open. The first answer wins.
    pub shown_to: Vec<ClientKey>,
    /// Set for a question that anyone may answer.
    pub shared: Option<Box<Shared>>,
}

pub enum Asker {
    Agent(ProcessKey, RequestId),
    /// One of the tower's tools, for that process. The agent knows nothing of it.
    Tool(ProcessKey),
    /// One of the tower's own clients, whose policy does not cover what its agent asks for.
    Client(ClientRequest),
    /// The turn itself, on how to go on after a failure.
    Turn,
    /// It was taken back. A terminal that is made for it all the same has to be released.
    Gone,
}

pub enum Topic {
    /// With the tool call, its kind, and the JSON of the options.
    Permission {
        call: CallName,
        tool: String,
        options: String,
    },
    Elicitation {
        about: String,
    },
    NewTerminal(SessionId),
    Other,
}

/// A tool call as the clients know it.
pub struct CallName {
    pub id: String,
    pub title: String,
}

impl CallName {
    /// `prefix` is what the router puts ahead of the agent's ids.
    pub fn of(call: &Object<'_>, prefix: &str) -> Self {
        let mut tool = Tool::default();
        tool.merge(call);
        let id = [prefix, &call.text(field::TOOL_CALL_ID).unwrap_or_default()].concat();
        Self { id, title: tool.describe() }
    }
}

pub struct Shared {
    /// The request as a line, for members that join later.
    pub line: String,
    pub listing: Question,
    /// When it counts as denied, if nobody has answered.
    pub deadline: Option<Instant>,
}

impl OpenRequest {
    pub fn is_dialog(&self) -> bool {
        matches!(self.topic, Topic::Permission { .. } | Topic::Elicitation { .. })
    }

    pub fn is_from_client(&self, request: &ClientRequest) -> bool {
        matches!(&self.asker, Asker::Client(own) if own == request)
    }

    pub fn process(&self) -> Option<ProcessKey> {
        if let Asker::Agent(process, _) | Asker::Tool(process) = self.asker {
            Some(process)
        } else {
            None
        }
    }

    /// In a line, if it waits for a person.
    pub fn about(&self) -> Option<&str> {
        match (&self.shared, &self.topic) {
            (Some(shared), _) => Some(&shared.listing.title),
            (None, Topic::Elicitation { about }) => Some(about),
            _ => None,
        }
    }
}

/// By the number that every client gets for it, and so the oldest first.
#[derive(Default)]
pub struct OpenRequests {
    all: BTreeMap<u64, OpenRequest>,
    shared: usize,
}

impl OpenRequests {
    pub fn insert(&mut self, number: u64, request: OpenRequest) {
        self.shared += usize::from(request.shared.is_some());
        self.all.insert(number, request);
    }

    pub fn remove(&mut self, number: u64) -> Option<OpenRequest> {
        self.all.remove(&number).inspect(|own| self.shared -= usize::from(own.shared.is_some()))
    }

    /// From now on only the clients that have it can answer.
    pub fn unshare(&mut self, number: u64) {
        self.shared -=
            usize::from(self.all.get_mut(&number).and_then(|own| own.shared.take()).is_some());
    }

    pub fn get_mut(&mut self, number: u64) -> Option<&mut OpenRequest> {
        self.all.get_mut(&number)
    }

    /// Without those that were taken back.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &OpenRequest)> {
        self.all
            .iter()
            .filter(|(_, own)| !matches!(own.asker, Asker::Gone))
            .map(|(number, own)| (*number, own))
    }

    pub fn numbers(&self, which: impl Fn(u64, &OpenRequest) -> bool) -> Vec<u64> {
        self.iter().filter(|(number, own)| which(*number, own)).map(|(number, _)| number).collect()
    }

    pub fn count_shared(&self) -> usize {
        self.shared
    }

    pub fn forget_gone(&mut self, client: ClientKey) {
        self.all
            .retain(|_, own| !matches!(own.asker, Asker::Gone) || !own.shown_to.contains(&client));
    }
}
