//! Putting a headless turn's agent into a process that is confined as that turn needs.

use std::sync::Arc;

use super::extension::{BLOCKED, Terms};
use super::process::Process;
use super::{BindingKey, Core, ProcessKey, SessionKey};
use crate::acp::controls::Setting;
use crate::base::error::{Error, Kind, Result};
use crate::base::permissions::Policy;
use crate::catalog::confine::Confiner;
use crate::catalog::{Agent, Level};
use crate::process::sandbox::blocked;

impl Core {
    pub fn confine_with(&mut self, confiner: Confiner) {
        self.confiner = Some(confiner);
    }

    /// Each prompt runs under its own permissions, whether they are tighter than the last or looser.
    pub(super) fn confine(&mut self, key: BindingKey, agent: &Agent, terms: &Terms) -> Result<()> {
        let Some(permissions) = &terms.permissions else { return Ok(()) };
        let cwd = &self.sessions[self.bindings[key].session].cwd;
        let decide = |confiner: &Confiner| {
            confiner.decide(&self.config, agent, cwd, permissions, terms.can_ask, terms.shown)
        };
        let confinement = self.confiner.as_ref().map(decide).transpose()?.flatten();
        let manifest = &agent.manifest;
        let asking =
            (permissions.policy < Policy::All || manifest.ask.always) && !manifest.read_only;

        let binding = &self.bindings[key];
        let is_stale = binding.process.is_some_and(|own| self.processes[own].has_stale_sandbox());
        let has_changed =
            (binding.asking, binding.confinement.as_deref()) != (asking, confinement.as_ref());
        if has_changed || is_stale {
            // What the agent has left running must not go on under the earlier permissions.
            let earlier = binding.process.filter(|own| self.bindings_in(*own) == [key]);
            let deferred = std::mem::take(&mut self.bindings[key].deferred);
            self.vacate(key);
            let replaced = Error::new(Kind::Cancelled, "the agent was started again", "try again");
            earlier.into_iter().for_each(|process| self.end_process(process, &replaced));
            let binding = &mut self.bindings[key];
            (binding.asking, binding.confinement, binding.deferred) =
                (asking, confinement.map(Arc::new), deferred);
        }
        let binding = &mut self.bindings[key];
        if asking {
            binding.ceiling = binding.ceiling.into_iter().chain([Level::Ask]).min();
        } else if binding.ceiling != Some(Level::Plan) {
            binding.ceiling = None;
            let only_asks = |own: &Setting| matches!(own, Setting::Mode(mode) if agent.level(mode) == Some(Level::Ask));
            binding.kept.retain(|own| !only_asks(own));
        }
        Ok(())
    }

    /// The handshake has shown a brand behind a wrapper, whose sandbox and settings differ.
    pub(super) fn start_again_as_recognised(&mut self, key: ProcessKey) {
        let waiting = self.bindings_in(key);
        let turns = waiting.iter().filter_map(|own| {
            self.sessions[self.bindings[*own].session]
                .turn
                .take()
                .map(|turn| (self.bindings[*own].session, turn))
        });
        let turns: Vec<(SessionKey, _)> = turns.collect();
        let agent = self.processes[key].agent.clone();
        self.processes[key].retired = true;
        self.end_process(
            key,
            &Error::new(Kind::Cancelled, "the agent was started again", "try again"),
        );
        for (session, mut turn) in turns {
            turn.decision.agent = agent.clone();
            self.assign(session, turn.prompt, turn.decision);
        }
    }

    /// An agent may pass a command's complaints on as its own, with no word of them in the tool call.
    pub(super) fn report_blocked_output(&mut self, key: ProcessKey, output: &str) {
        if self.processes[key].start.bounds.is_some()
            && blocked::may_show_in(output)
            && !self.agents_are_paused()
        {
            self.editor.out.notify(BLOCKED, serde_json::json!({"text": output}));
        }
    }
}

impl Process {
    /// A file that the sandbox guards or opens has been replaced, as `.git/config` is by `git remote add`.
    pub fn has_stale_sandbox(&self) -> bool {
        let sandbox = self.start.launch.sandbox.as_ref().filter(|_| !self.anchors.is_empty());
        sandbox.is_some_and(|own| own.anchors() != self.anchors)
    }

    /// Names the path and the manifest's key, where the sandbox is what has stopped the agent.
    pub fn explain_blocked(&self, error: Error) -> Error {
        let launch = &self.start.launch;
        let Some((sandbox, cwd)) = launch.sandbox.as_ref().zip(launch.cwd.as_ref()) else {
            return error;
        };
        let said = format!(
            "{}\n{}",
            self.stderr.since(0),
            error.message.split("; its stderr ends").next().unwrap_or_default()
        );
        let last = sandbox.blocked_in(&said, cwd).into_iter().rev().find_map(|own| own.path);
        let may_be_the_cause =
            matches!(error.kind, Kind::Failed | Kind::StartFailed | Kind::Crashed | Kind::Timeout);
        let Some(path) = last.filter(|_| may_be_the_cause) else { return error };
        let is_in_home = path.parent() == std::env::home_dir().as_deref();
        let folder =
            path.parent().filter(|_| path.extension().is_some() && !is_in_home).unwrap_or(&path);
        let hint = format!(
            "the sandbox kept it from writing {}; if it needs to, add `writes = [{}]` to its manifest, agents/{}.toml",
            path.display(),
            crate::acp::quote(&folder.to_string_lossy()),
            self.agent.name
        );
        Error { hint, ..error }
    }
}
