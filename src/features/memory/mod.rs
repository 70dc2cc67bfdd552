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
use crate::base::permissions::Policy;
use crate::router::recall as search;
use crate::store::Store;
pub use crate::store::records::note::{Added, Draft, Note, NoteKind, USER};

/// The notes of one project, with the global ones.
pub struct Memory {
    store: Store,
    project: String,
    /// The flag of the agent's turn that uses it. The user has none.
    turn: Option<Policy>,
}

impl Memory {
    /// The project is the repository that `folder` is in, with its worktrees, or else `folder`.
    pub fn open(home: &Home, folder: &Path) -> Result<Self> {
        Ok(Self {
            store: Store::open(home)?,
            project: crate::base::repository::scope(folder),
            turn: None,
        })
    }

    pub(crate) fn for_a_turn_under(self, policy: Policy) -> Self {
        Self { turn: Some(policy), ..self }
    }

    /// Puts `new` in the place of one of the tower's own notes, if that is still there.
    pub(crate) fn revise(&mut self, old: Draft, new: Option<Draft>) -> Result<()> {
        let was_there =
            self.store.retract_note(&old.prepare(self.project.clone(), Policy::All)?)?;
        new.filter(|_| was_there).map_or(Ok(()), |new| self.add(new).map(drop))
    }

    /// Makes an agent's note the user's own, so that every agent gets it.
    pub fn confirm(&mut self, id: i64) -> Result<Note> {
        let Note { text, kind, global, .. } = self.store.note(&self.project, id)?;
        self.add(Draft { kind, global, ..Draft::new(USER, &text) }).map(|added| added.note)
    }

    /// A note that differs from a stored one only in case or spacing adds just its tags.
    pub fn add(&mut self, draft: Draft) -> Result<Added> {
        self.store.add_note(&draft.prepare(self.project.clone(), self.turn.unwrap_or(Policy::All))?)
    }

    /// The best first. The query is plain words, with no syntax.
    pub fn search(&mut self, query: &str, limit: usize) -> Result<Vec<Note>> {
        let mut found =
            self.store.with_index(&self.project, |index| search::search(index, query, limit))?;
        found.retain(|note| self.turn.is_none_or(|turn| note.may_go_into(turn)));
        Ok(found)
    }

    /// The notes that go along with this as a session's first prompt: the relevant ones, and then the user's others.
    pub fn recall(&mut self, prompt: &str) -> Result<Vec<Note>> {
        self.store.with_index(&self.project, |index| {
            let (mut notes, mut standing) =
                (search::relevant(index, prompt)?, search::standing(index)?);
            standing.retain(|note| notes.iter().all(|relevant| relevant.id != note.id));
            notes.append(&mut standing);
            Ok(notes)
        })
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
