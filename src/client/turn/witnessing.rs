//! Telling the turn's [`crate::client::Witness`] what it needs, before the agent can act.

use std::path::PathBuf;

use serde_json::json;

use super::Turn;
use crate::acp::field;
use crate::base::error::Result;
use crate::base::permissions::Reach;
use crate::client::Asks;
use crate::client::policy::{Need, Scope};
use crate::client::request::PermissionRequest;
use crate::router::extension::{READY, Routed};

impl Turn<'_> {
    pub(super) fn begin_witnessing(&mut self, routed: &Routed) {
        if let (None, Some(make), false) = (&self.witness, self.make_witness, routed.is_builtin) {
            let folder = routed.other_project.as_ref().unwrap_or(&self.guard.permissions().folder);
            self.witness = make(self.session, routed.turn, folder);
            if let Some(folder) = &routed.other_project {
                let (agent, folder) = (&routed.agent, folder.display());
                self.view.warn(&format!(
                    "{agent} works in {folder}, so run `tower diff` and `tower undo` there"
                ));
            }
            self.guard.activity = self.witness.as_ref().map(|witness| witness.activity());
        }
        if routed.waits_for_client {
            self.tell_witness(|witness, _| witness.before_command());
            self.connection.request(READY, json!({field::SESSION_ID: self.session}));
        }
    }

    /// The request is about to be allowed.
    pub(super) fn witness_request(&mut self, request: &PermissionRequest) {
        let tool = &request.tool;
        let only_looks = match request.need {
            _ if request.is_the_towers => !["delegate", "pane"]
                .iter()
                .any(|name| tool.title.contains(name) || request.tool_id.contains(name)),
            Need::Read | Need::OutsideRead(_) | Need::Allowed(Reach::Nothing) => true,
            _ => tool.kind == "fetch" || Scope::only_prints(tool),
        };
        let is_plain_edit = tool.is_edit()
            && !tool.paths.is_empty()
            && !tool.paths.iter().any(|path| self.guard.locate(path).is_dir());
        let may_write = self.guard.permissions().reach(self.asks != Asks::Nobody) > Reach::Nothing;
        if may_write && !only_looks && !is_plain_edit {
            self.tell_witness(|witness, _| witness.before_command());
        }
    }

    /// The turn goes on without a record, and says so.
    pub(super) fn tell_witness(
        &mut self,
        tell: impl FnOnce(
            &mut dyn crate::client::Witness,
            &mut crate::base::changes::Activity,
        ) -> Result<()>,
    ) {
        let Some((witness, activity)) = self.witness.as_mut().zip(self.guard.activity.as_mut())
        else {
            return;
        };
        if let Err(error) = tell(&mut **witness, activity)
            && !std::mem::replace(&mut self.has_witness_failed, true)
        {
            self.view
                .warn(&format!("`tower undo` may not cover all of this turn: {}", error.message));
        }
    }

    pub(super) fn end_witnessing(&mut self) -> Vec<PathBuf> {
        let Some(witness) = self.witness.take() else { return Vec::new() };
        witness.end(self.guard.activity.take().unwrap_or_default().finished()).unwrap_or_else(
            |error| {
                self.view.warn(&format!(
                    "the changes of this turn could not be recorded: {}",
                    error.message
                ));
                Vec::new()
            },
        )
    }
}
