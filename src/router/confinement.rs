//! Putting a turn's agent into a process that fits its sender: confined for a script, and as the
//! user has set it for an editor.

use std::sync::Arc;

use super::binding::{Phase, SetAside};
use super::extension::{BLOCKED, Terms};
use super::process::{Process, Standing};
use super::{BindingKey, ProcessKey, Router, SessionKey};
use crate::acp::controls::Setting;
use crate::base::error::{Error, Kind, Result};
use crate::base::permissions::Policy;
use crate::catalog::confine::Confiner;
use crate::catalog::{Agent, Level};
use crate::process::sandbox::blocked;

impl Router {
    pub fn confine_with(&mut self, confiner: Confiner) {
        self.confiner = Some(confiner);
    }

    /// Each prompt runs under its own permissions, whether they are tighter than the last or looser.
    pub(super) fn confine(&mut self, key: BindingKey, agent: &Agent, terms: &Terms) -> Result<()> {
        let Some(permissions) = &terms.permissions else {
            self.suit_editor(key);
            return Ok(());
        };
        let cwd = &self.sessions[self.bindings[key].session].opening.cwd;
        let decide = |confiner: &Confiner| {
            confiner.decide(&self.config, agent, cwd, permissions, terms.can_ask, terms.shown)
        };
        let confinement = self.confiner.as_ref().map(decide).transpose()?.flatten();
        let manifest = &agent.manifest;
        let asking =
            (permissions.policy < Policy::All || manifest.ask.always) && !manifest.read_only;

        let binding = &mut self.bindings[key];
        if binding.set_aside.is_none() {
            let mode = binding.settings_to_keep().into_iter().find(Setting::is_mode);
            binding.set_aside = Some(SetAside {
                level: binding.level_in_force(),
                mode,
                controls: binding.controls.clone(),
            });
        }
        let has_changed =
            (binding.asking, binding.confinement.as_deref()) != (asking, confinement.as_ref());
        if has_changed || self.has_unfit_process(key) {
            self.move_out(key);
            let binding = &mut self.bindings[key];
            (binding.asking, binding.confinement) = (asking, confinement.map(Arc::new));
        }
        let binding = &mut self.bindings[key];
        let editor_plans =
            binding.set_aside.as_ref().is_some_and(|aside| aside.level == Some(Level::Plan));
        if std::mem::replace(&mut binding.plans_for_script, terms.plans) && !editor_plans {
            binding.ceiling.take_if(|ceiling| *ceiling == Level::Plan);
        }
        (binding.leaves_plan, binding.rises_to_ceiling) = (!terms.plans && !editor_plans, false);
        if terms.plans && binding.has_modes() {
            binding.ceiling = Some(Level::Plan);
        } else if asking {
            binding.ceiling = binding.ceiling.into_iter().chain([Level::Ask]).min();
        } else if binding.ceiling != Some(Level::Plan) {
            binding.ceiling = None;
            let only_asks = |setting: &Setting| matches!(setting, Setting::Mode(mode) if agent.level(mode) == Some(Level::Ask));
            binding.kept.retain(|own| !only_asks(own));
            // A pane asks by default, and Codex's TUI then fails a write without asking.
            if agent.is_pane() && !agent.manifest.modes.is_empty() {
                (binding.ceiling, binding.rises_to_ceiling) = (Some(Level::Auto), true);
            }
        }
        Ok(())
    }

    /// After a script's prompt, or another editor's that offers other tools.
    pub(super) fn suit_editor(&mut self, key: BindingKey) {
        let session = &self.sessions[self.bindings[key].session];
        if session.sender.is_own || session.turn().is_some() {
            return;
        } else if self.bindings[key].set_aside.is_some() || self.has_unfit_process(key) {
            self.move_out(key);
        }
        let binding = &mut self.bindings[key];
        if let Some(SetAside { level, mode, controls }) = binding.set_aside.take() {
            binding.kept.retain(|own| !own.is_mode());
            binding.kept.extend(mode);
            (binding.asking, binding.confinement, binding.controls) = (false, None, controls);
            (binding.leaves_plan, binding.plans_for_script) = (false, false);
            self.limit(key, level);
        }
        self.follow_mode(key);
    }

    fn has_unfit_process(&self, key: BindingKey) -> bool {
        let binding = &self.bindings[key];
        let process = binding.process().map(|process| &self.processes[process]);
        process.is_some_and(|process| {
            process.handshake != self.sessions[binding.session].sender.handshake
                || process.has_stale_sandbox()
        })
    }

    /// What the agent has left running must not go on under the earlier permissions.
    fn move_out(&mut self, key: BindingKey) {
        let earlier =
            self.bindings[key].process().filter(|process| self.bindings_in(*process) == [key]);
        self.vacate(key);
        if let Some(process) = earlier {
            let binding = &mut self.bindings[key];
            binding.left_behind = binding.left_behind.or(binding.prompted.then_some(process));
            self.replace_process(process);
        }
    }

    /// No process of its family is left.
    pub fn on_agent_stopped(&mut self, process: ProcessKey) {
        let waiting = self.bindings.iter_mut().filter_map(|(key, binding)| {
            binding.left_behind.take_if(|left| *left == process).map(|_| key)
        });
        for key in waiting.collect::<Vec<_>>() {
            if matches!(self.bindings[key].phase, Phase::Starting { .. }) {
                self.open(key);
            }
        }
        self.settle();
    }

    fn replace_process(&mut self, key: ProcessKey) {
        self.processes.get_mut(key).into_iter().for_each(|own| own.standing = Standing::Retired);
        self.end_process(
            key,
            &Error::new(Kind::Cancelled, "the agent was started again", "try again"),
        );
    }

    /// The handshake has shown a brand behind a wrapper, whose sandbox and settings differ.
    pub(super) fn start_again_as_recognised(&mut self, key: ProcessKey) {
        let sessions =
            self.bindings_in(key).into_iter().map(|own| (own, self.bindings[own].session));
        let turns = sessions.filter_map(|(binding, session)| {
            self.sessions[session].turn_on(binding)?;
            Some((session, self.sessions[session].take_turn(self.now)?))
        });
        let turns: Vec<(SessionKey, _)> = turns.collect();
        let agent = self.processes[key].agent.clone();
        self.replace_process(key);
        for (session, mut turn) in turns {
            turn.decision.agent = agent.clone();
            self.assign(session, turn.prompt, turn.decision);
        }
    }

    /// An agent may pass a command's complaints on as its own, with no word of them in the tool call.
    pub(super) fn report_blocked_output(&mut self, key: ProcessKey, output: &str) {
        if self.processes[key].start.bounds.is_some()
            && blocked::may_show_in(output)
            && !self.agent_is_paused(key)
        {
            for session in self.turns_in(key) {
                self.clients.notify_own(
                    self.sessions[session].sender.client,
                    BLOCKED,
                    serde_json::json!({"text": output}),
                );
            }
        }
    }
}

impl Process {
    /// A file that the sandbox guards or opens has been replaced, as `.git/config` is by `git remote add`.
    pub fn has_stale_sandbox(&self) -> bool {
        let sandbox = self.start.launch.sandbox.as_ref().filter(|_| !self.anchors.is_empty());
        sandbox.is_some_and(|sandbox| sandbox.anchors() != self.anchors)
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
