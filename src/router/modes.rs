//! The tower's own `mode`: five fixed values, each of which stands for the nearest mode of whichever
//! agent has the conversation.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::binding::Binding;
use super::from_client::Call;
use super::members::{Audience, Tone};
use super::{BindingKey, Router, SessionKey};
use crate::acp::controls::{DISPLACED, Dial, MODE, Setting};
use crate::acp::{field, method};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::Level;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModeChoice {
    /// `default_mode` holds, or else the first agent's own.
    #[default]
    Unset,
    Level(Level),
    /// The user has picked a further mode of an agent's, or the agent has moved to one by itself.
    /// Later agents get no more than that.
    AgentsOwn,
}

/// The modes as an editor is shown them.
pub struct ShownModes {
    pub current: String,
    /// Each with its id, name and description.
    pub choices: Vec<[String; 3]>,
}

impl ShownModes {
    pub fn as_option(&self) -> Value {
        let choice = |[id, name, about]: &[String; 3]| json!({"value": id, "name": name, "description": about});
        json!({
            "id": MODE, "name": "Mode", "category": MODE, "type": "select",
            field::CURRENT_VALUE: self.current, "options": self.choices.iter().map(choice).collect::<Value>(),
        })
    }

    /// For editors that know no options.
    pub fn as_list(&self) -> Value {
        let choice =
            |[id, name, about]: &[String; 3]| json!({"id": id, "name": name, "description": about});
        json!({
            field::CURRENT_MODE_ID: self.current,
            field::AVAILABLE_MODES: self.choices.iter().map(choice).collect::<Value>(),
        })
    }
}

/// The mode that a call asks for, if it sets the tower's.
pub fn asked_for(call: &Call<'_>) -> Result<Option<String>> {
    match call.method {
        method::SET_MODE => call.text(field::MODE_ID).map(Some),
        method::SET_CONFIG_OPTION if call.text(field::CONFIG_ID)? == MODE => {
            call.text("value").map(Some)
        }
        _ => Ok(None),
    }
}

impl Router {
    /// What an editor's prompts are to run under.
    pub(super) fn chosen_level(&self, key: SessionKey) -> Option<Level> {
        match self.sessions[key].mode {
            // An earlier conversation is not given more than it had.
            ModeChoice::Unset => self.config.default_mode.filter(|default| {
                let session = &self.sessions[key];
                session.log.summary.turns == 0 || session.ceiling.is_none_or(|had| *default <= had)
            }),
            ModeChoice::Level(level) => Some(level),
            ModeChoice::AgentsOwn => None,
        }
    }

    /// From an editor's first prompt on, a change of `default_mode` leaves the conversation alone.
    pub(super) fn settle_mode(&mut self, key: SessionKey) {
        if !self.sessions[key].sender.is_own {
            self.sessions[key].mode =
                self.chosen_level(key).map_or(ModeChoice::AgentsOwn, ModeChoice::Level);
        }
    }

    pub(super) fn shown_modes(&self, key: SessionKey) -> ShownModes {
        let fixed =
            |level: Level| [level.id().into(), level.name().into(), format!("The agent {level}")];
        let mut choices = Vec::from(Level::ALL.map(fixed));
        let binding = self.binding_in_view(key).map(|binding| &self.bindings[binding]);
        let mut current = None;
        if let Some(binding) = binding {
            let (controls, agent) = (binding.editors_controls(), &binding.agent);
            let own = controls.current(Dial::Mode);
            for mode in controls.choices(Dial::Mode) {
                let level = agent.level(&mode.id);
                if level.is_some_and(|level| {
                    binding.mode_for(level, |id| agent.level(id)).as_ref() == Some(&mode.id)
                }) {
                    continue;
                }
                let suffix = if Level::of_id(&mode.id).is_some() { DISPLACED } else { "" };
                let id = [&mode.id, suffix].concat();
                current = current.or((own.as_ref() == Some(&mode.id) && binding.ceiling.is_none())
                    .then(|| id.clone()));
                choices.push([id, mode.name, format!("A mode of {}", agent.name)]);
            }
        }
        // An agent that has just been picked will get no more than the last one had.
        let session = &self.sessions[key];
        let so_far = || session.active.and_then(|active| self.bindings[active].editors_level());
        let level = binding.and_then(Binding::editors_level).or_else(so_far).or(session.ceiling);
        let current = match self.chosen_level(key) {
            Some(chosen) => chosen.id().into(),
            None => current.unwrap_or_else(|| level.unwrap_or(Level::Auto).id().into()),
        };
        ShownModes { current, choices }
    }

    /// Has the binding take the chosen mode before its next prompt.
    pub(super) fn follow_mode(&mut self, key: BindingKey) {
        let binding = &self.bindings[key];
        let Some(level) = self.chosen_level(binding.session).filter(|_| binding.has_modes()) else {
            return;
        };
        if binding.asking && level >= Level::Auto {
            self.vacate(key);
            self.bindings[key].asking = false;
        }
        self.limit(key, Some(level));
        self.bindings[key].rises_to_ceiling = true;
    }

    /// The agent's mode that puts `level` into force at once, if there is one.
    pub(super) fn direct_way_to(
        &self,
        key: SessionKey,
        level: Level,
    ) -> Option<(BindingKey, Setting)> {
        let session = &self.sessions[key];
        let active = session.active.filter(|active| self.bindings[*active].has_modes())?;
        let binding = &self.bindings[active];
        let mode = binding.mode_for(binding.reachable(level), |id| binding.level_of(Some(id)))?;
        let stays = session.turn().is_some() || !binding.needs_another_process_for(level);
        let is_new = binding.controls.current(Dial::Mode).as_ref() != Some(&mode);
        (binding.is_ready() && stays && is_new).then_some((active, Setting::Mode(mode)))
    }

    /// The rest of the way, if any, is gone before the next prompt.
    pub(super) fn choose_level(&mut self, key: SessionKey, level: Level) {
        let session = &mut self.sessions[key];
        (session.mode, session.ceiling) = (ModeChoice::Level(level), Some(level));
        let (active, is_running) = (session.active, session.turn().is_some());
        self.save_state(key);
        let Some(active) = active.filter(|active| self.bindings[*active].has_modes()) else {
            return;
        };
        let binding = &self.bindings[active];
        if !is_running {
            self.suit_editor(active);
            self.prepare(active);
        } else if binding
            .level()
            .map_or(level < Level::Auto, |present| present > binding.reachable(level))
        {
            let text = format!(
                "{} can take this mode only with the next prompt. Cancel to stop the running turn.",
                binding.agent.name
            );
            self.tell(key, Audience::All, Tone::Warning, &text);
        }
    }
}

impl Binding {
    /// The tower's own agents have none, and one that only reads needs none.
    pub fn has_modes(&self) -> bool {
        !self.agent.manifest.read_only && !self.agent.is_builtin()
    }

    /// The level of its present mode.
    pub fn level(&self) -> Option<Level> {
        let level = self.level_of(self.controls.current(Dial::Mode).as_deref());
        if self.is_planning() == Some(true) && level == Some(Level::Ask) {
            Some(Level::Plan)
        } else {
            level
        }
    }

    /// What an editor's next prompt would run under.
    fn editors_level(&self) -> Option<Level> {
        let Some(aside) = &self.set_aside else {
            return self.level().into_iter().chain(self.ceiling).min();
        };
        aside.level.or_else(|| self.agent.level(&aside.controls.current(Dial::Mode)?))
    }

    /// `None` unless it plans by an option, and not by a mode.
    fn is_planning(&self) -> Option<bool> {
        let option = self.agent.manifest.plan_option.as_ref()?;
        Some(self.controls.value_of(&option.id)? == option.on)
    }

    /// An agent that plans by an option does so in its asking mode.
    fn reachable(&self, level: Level) -> Level {
        if self.is_planning().is_some() { level.max(Level::Ask) } else { level }
    }

    fn needs_another_process_for(&self, level: Level) -> bool {
        !self.agent.manifest.ask.env.is_empty() && self.asking != (level < Level::Auto)
    }

    /// Its widest mode within `ceiling`. Of several, its default, or else the first.
    fn mode_for(&self, ceiling: Level, level_of: impl Fn(&str) -> Option<Level>) -> Option<String> {
        let modes = self.controls.choices(Dial::Mode).into_iter().rev();
        let fitting = modes.filter_map(|mode| {
            Some((level_of(&mode.id).filter(|level| *level <= ceiling)?, mode.id))
        });
        fitting
            .max_by_key(|(level, id)| (*level, self.default_mode.as_ref() == Some(id)))
            .map(|(_, id)| id)
    }

    /// The next setting on the way to its ceiling, or `None` when it is there.
    pub fn step_to_ceiling(&mut self, is_for_script: bool) -> Result<Option<Setting>> {
        let plans_by_default = self.level_of(self.default_mode.as_deref()) == Some(Level::Plan);
        if std::mem::take(&mut self.leaves_plan)
            && self.level() == Some(Level::Plan)
            && !plans_by_default
        {
            (self.ceiling, self.rises_to_ceiling) = (self.ceiling.or(Some(Level::Auto)), true);
        }
        let Some(ceiling) = self.ceiling else { return Ok(None) };
        let (rises, plans) = (self.rises_to_ceiling, ceiling == Level::Plan);
        if let Some(option) = &self.agent.manifest.plan_option
            && (plans || rises)
            && self.is_planning() == Some(!plans)
        {
            let value = if plans { &option.on } else { &option.off };
            return Ok(Some(Setting::Option { id: option.id.clone(), value: json!(value) }));
        }
        let limit = self.reachable(ceiling);
        let best = self.mode_for(limit, |id| self.level_of(Some(id)));
        // A plan mode is no way to ask: a script's policy could allow nothing in it.
        let best_level = best
            .as_deref()
            .and_then(|id| self.level_of(Some(id)))
            .filter(|level| !is_for_script || *level >= limit.min(Level::Ask));
        let will_do = match self.level_of(self.controls.current(Dial::Mode).as_deref()) {
            Some(level) => level <= limit && !(rises && best_level > Some(level)),
            None if best.is_none() && self.agent.manifest.ask.by_itself => limit >= Level::Ask,
            None => limit >= Level::Auto && !(rises && best_level >= Some(Level::Auto)),
        };
        let name = &self.agent.name;
        match best.zip(best_level) {
            _ if will_do => Ok(None),
            Some((mode, level)) => {
                if !is_for_script && !rises {
                    let note = format!(
                        "{name} is set so that it {level}, and may do no more than before."
                    );
                    self.notes.push((Tone::Info, note));
                }
                Ok(Some(Setting::Mode(mode)))
            }
            // Nothing is known about how it asks, so the client watches what it does.
            None if is_for_script && self.agent.manifest.modes.is_empty() => {
                let note = format!(
                    "{name} does not show what it does unasked, so only its own settings limit that."
                );
                self.notes
                    .extend(self.agent.manifest.never_repeat.then_some((Tone::Warning, note)));
                Ok(None)
            }
            None => Err(Error::new(
                Kind::PermissionDenied,
                format!("{name} has no mode in which it {ceiling}"),
                if is_for_script {
                    "choose another agent, or pass --approve-all"
                } else {
                    "choose another agent, or a wider mode"
                },
            )),
        }
    }
}
