//! What the router asks of the store. Each job gets one reply, in order.

use std::path::PathBuf;

use super::journal::History;
use crate::acp::SessionId;
use crate::base::presence::HostId;
use crate::store::records::note::{Added, Draft, Note};
use crate::store::{Batch, Filter, Listed, Mishap, Save, Stored};

pub enum Job {
    Save(Vec<Save>),
    List(Filter),
    /// Makes this the session's host, unless it has one.
    Open(SessionId),
    /// The entries behind the batch of that key.
    Page(SessionId, i64),
    /// The key of its latest batch.
    End(SessionId),
    /// Starts a host in the background, and passes the session to it.
    Detach(SessionId),
    Delete(String),
    SetTitle(String, String),
    /// With the session's folder.
    Recall(PathBuf, String),
    Search(PathBuf, String),
    Remember(PathBuf, Draft),
}

#[derive(Default)]
pub struct Recalled {
    /// The user's notes, which every agent gets once.
    pub standing: std::sync::Arc<[Note]>,
    /// Those that bear on this prompt, the best first.
    pub relevant: Vec<Note>,
}

pub enum Reply {
    Done,
    /// With the sessions that were not as this host had left them.
    Saved(Vec<(String, Mishap)>),
    Listed(Vec<Listed>),
    Opened(Box<(Stored, History)>),
    Elsewhere(HostId),
    Page {
        batches: Vec<Batch>,
        has_more: bool,
    },
    End(i64),
    Recalled(Recalled),
    Found(Vec<Note>),
    Remembered(Added),
}
