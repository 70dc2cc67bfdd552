//! Notes that a project's agents share.
//!
//! ```no_run
//! use acp_tower::Home;
//! use acp_tower::memory::{Draft, Memory};
//!
//! let mut memory = Memory::open(&Home::locate()?, "/srv/app".as_ref())?;
//! memory.add(Draft::new("user", "The staging database listens on port 6543"))?;
//! let found = memory.search("which port has staging?", 10)?;
//! # Ok::<(), acp_tower::Error>(())
//! ```

use std::path::Path;

use crate::base::error::Result;
use crate::base::home::Home;
use crate::router::recall as search;
use crate::store::Store;
pub use crate::store::records::note::{Added, Draft, Note, NoteKind, USER};

/// The notes of one project, with the global ones.
pub struct Memory {
    store: Store,
    project: String,
}

impl Memory {
    /// The project is the repository that `folder` is in, with its worktrees, or else `folder`.
    pub fn open(home: &Home, folder: &Path) -> Result<Self> {
        Ok(Self { store: Store::open(home)?, project: crate::base::repository::scope(folder) })
    }

    /// A note that differs from a stored one only in case or spacing adds just its tags.
    pub fn add(&mut self, draft: Draft) -> Result<Added> {
        self.store.add_note(&draft.prepare(self.project.clone())?)
    }

    /// The best first. The query is plain words, with no syntax.
    pub fn search(&mut self, query: &str, limit: usize) -> Result<Vec<Note>> {
        self.store.with_index(&self.project, |index| search::search(index, query, limit))
    }

    /// The notes that are relevant enough to go along with this prompt, the best first.
    pub fn recall(&mut self, prompt: &str) -> Result<Vec<Note>> {
        self.store.with_index(&self.project, |index| search::recall(index, prompt))
    }

    /// The latest first. With `superseded`, those too.
    pub fn list(&mut self, limit: usize, superseded: bool) -> Result<Vec<Note>> {
        self.store.notes(&self.project, limit, superseded)
    }

    /// Removes the note's text from the disk.
    pub fn forget(&mut self, id: i64) -> Result<Note> {
        self.store.forget_note(&self.project, id)
    }
}
