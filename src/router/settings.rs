//! Setting an agent's mode, model and options: for a client, and on the tower's own account.

use std::time::Instant;

use serde_json::Value;

use super::binding::{Binding, Phase};
use super::clients::ClientRequest;
use super::from_client::{Call, Deferred};
use super::members::Tone;
use super::modes::{self, ModeChoice};
use super::process::Purpose;
use super::queue::Waiting;
use super::{BindingKey, Router, SessionKey};
use crate::acp::controls::{DISPLACED, Dial, MODE, PICKER, Setting};
use crate::acp::{Object, Raw, SessionId, array, field, method, quote};
use crate::base::error::{Error, Kind, Result};
use crate::catalog::Level;

/// A setting that a client asked for, on its way to the agent.
pub struct Change {
    pub request: ClientRequest,
    pub session: SessionId,
    pub binding: BindingKey,
    setting: Setting,
    /// The tower's mode that it stands for.
    level: Option<Level>,
    /// The answer must list every option.
    as_option: bool,
}

impl Router {
    pub(super) fn queue_setting(&mut self, key: SessionKey, call: &Call<'_>) -> Result<()> {
        let session = &mut self.sessions[key];
        let sets_mode = |id: std::borrow::Cow<'_, str>| {
            let controls = session.active.map(|active| &self.bindings[active].controls);
            id == MODE
                || controls.is_some_and(|control| control.setting(&id, Value::from("")).is_mode())
        };
        let is_mode = call.method == method::SET_MODE
            || call.params.text(field::CONFIG_ID).is_some_and(sets_mode);
        session.queue.push(Waiting::Setting {
            message: Deferred { holds: Some(key), ..call.deferred() },
            is_mode,
        })?;
        self.due.push_back(key);
        Ok(())
    }

    /// A prompt that was sent behind a mode must not run without it.
    pub(super) fn setting_ended(&mut self, key: SessionKey, succeeded: bool) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        if let (Some((client, true)), false) = (session.queue.setting_ended(), succeeded) {
            let error = Error::new(
                Kind::PermissionDenied,
                "the mode could not be set, so the prompt behind it was not sent",
                "choose a mode, and send it again",
            );
            session
                .queue
                .take_prompts(|own| own.client == client)
                .iter()
                .for_each(|own| self.clients.fail(own, &error));
        }
        self.due.push_back(key);
    }

    pub(super) fn set(&mut self, session: SessionKey, call: &Call<'_>) -> Result<()> {
        let as_option = call.method == method::SET_CONFIG_OPTION;
        if as_option && call.text(field::CONFIG_ID)? == PICKER {
            return self.set_picker(session, call);
        }
        if self.sessions[session].turn().is_none() {
            self.take_as_sender(session, call.client);
            self.sessions[session].active.into_iter().for_each(|own| self.suit_editor(own));
        }
        let mode = modes::asked_for(call)?;
        let level = mode.as_deref().and_then(Level::of_id);
        let (key, setting) = match level.map(|level| (level, self.direct_way_to(session, level))) {
            Some((_, Some(way))) => way,
            Some((level, None)) => {
                self.choose_level(session, level);
                self.answer_change(session, &call.request(), as_option, &Object::default());
                return Ok(());
            }
            None => {
                let Some(key) =
                    self.ready_or_defer(session, self.binding_in_view(session), call)?
                else {
                    return Ok(());
                };
                (key, self.bindings[key].setting_of(call, mode)?)
            }
        };
        let binding = &self.bindings[key];
        if !binding.controls.offers(&setting) {
            let message = format!(
                "{} does not offer {}",
                binding.agent.name,
                crate::base::text::one_line(&setting.to_string(), 120)
            );
            return Err(Error::usage(message, "choose one of those that are listed"));
        }
        let listed = match &setting {
            Setting::Mode(_) => binding.controls.modes.is_some(),
            _ => binding.controls.models.is_some(),
        };
        let (method, params) = match binding.controls.request(&setting) {
            // What the agent takes as the editor wrote it goes as the editor wrote it.
            _ if !as_option && listed => {
                let mode =
                    if let Setting::Mode(mode) = &setting { Some(quote(mode)) } else { None };
                (call.method, call.params.with(&[(field::MODE_ID, mode.as_deref())]))
            }
            (method, mut params) => {
                if let Some(meta) = call.params.get(field::META).and_then(Raw::parse) {
                    params[field::META] = meta;
                }
                (method, params.to_string())
            }
        };
        self.processes[binding.place().0].check_room()?;
        // A turn that fails over before the agent has answered takes a stricter mode along.
        if let (Setting::Mode(mode), true) = (&setting, self.sessions[session].turn().is_some()) {
            let binding = &mut self.bindings[key];
            binding.ceiling = binding.level_of(Some(mode)).into_iter().chain(binding.ceiling).min();
            let stricter = level
                .or(binding.ceiling)
                .filter(|level| self.chosen_level(session).is_some_and(|chosen| *level < chosen));
            stricter
                .into_iter()
                .for_each(|level| self.sessions[session].mode = ModeChoice::Level(level));
        }
        let change = Change {
            request: call.request(),
            session: self.sessions[session].id.clone(),
            binding: key,
            setting,
            level,
            as_option,
        };
        let deadline = self.now + self.config.start_timeout;
        self.request_in(key, method, &params, Purpose::Change(change), Some(deadline));
        self.wake_at(deadline);
        Ok(())
    }

    pub(super) fn changed(&mut self, change: Change, result: Raw<'_>) {
        let Change { request, binding: key, setting, level, as_option, .. } = change;
        let result = result.fields();
        let Some(binding) = self.bindings.get_mut(key) else {
            return self.clients.fail(
                &request,
                &Error::new(Kind::Cancelled, "the session was closed", "start a new one"),
            );
        };
        binding.controls.apply(&setting);
        binding.controls.take_options(&result);
        let session = binding.session;
        let plan_option = binding.agent.manifest.plan_option.as_ref();
        if setting.is_mode()
            || matches!(&setting, Setting::Option { id, .. } if plan_option.is_some_and(|option| option.id == *id))
        {
            let session = &mut self.sessions[session];
            (binding.ceiling, session.ceiling, session.mode) = (None, None, ModeChoice::AgentsOwn);
        }
        binding.chosen.retain(|earlier| !setting.replaces(earlier));
        binding.chosen.push(setting);
        level.into_iter().for_each(|level| self.choose_level(session, level));
        self.save_state(session);
        self.answer_change(session, &request, as_option, &result);
    }

    /// `result` is the agent's, whose `_meta` goes on.
    fn answer_change(
        &mut self,
        key: SessionKey,
        request: &ClientRequest,
        as_option: bool,
        result: &Object<'_>,
    ) {
        let options = as_option.then(|| array(self.options_of(key, request.client)));
        self.clients.result(request, result.with(&[(field::CONFIG_OPTIONS, options.as_deref())]));
        if let Some((options, member)) =
            options.zip(self.sessions[key].members.get_mut(request.client))
        {
            member.shown.options = options;
        }
        self.show_controls(key);
    }

    /// Sends the next setting that the binding is due, or declares it ready.
    pub(super) fn adjust(&mut self, key: BindingKey) {
        let is_for_script = self.sessions[self.bindings[key].session].sender.is_own;
        match self.bindings[key].next_setting(is_for_script) {
            Ok(Some((setting, required))) => {
                let (method, params) = self.bindings[key].controls.request(&setting);
                let purpose = Purpose::Adjust { binding: key, setting, required };
                let call = Some(self.request_in(key, method, &params.to_string(), purpose, None));
                let (process, deadline) = (self.bindings[key].place().0, self.deadline_for(key));
                self.bindings[key].phase = Phase::Adjusting { process, deadline, call };
            }
            Ok(None) => self.become_ready(key),
            Err(error) => self.give_up_adjusting(key, error),
        }
    }

    pub(super) fn adjusted(
        &mut self,
        key: BindingKey,
        setting: &Setting,
        required: bool,
        answer: Result<Raw<'_>>,
    ) {
        let binding = &mut self.bindings[key];
        let refusal = match answer {
            Ok(result) => {
                binding.controls.apply(setting);
                binding.controls.take_options(&result.fields());
                let ignored = match setting {
                    Setting::Mode(_) => !binding.has(setting),
                    Setting::Option { id, value } => {
                        required && binding.controls.value_of(id).as_deref() != value.as_str()
                    }
                    Setting::Model(_) => false,
                };
                ignored.then(|| "it stayed in another".into())
            }
            Err(error) => Some(error.message),
        };
        if let Some(cause) = refusal {
            let message = format!("{} did not take {setting}: {cause}", binding.agent.name);
            if required {
                let is_the_users = matches!(setting, Setting::Option { .. })
                    && !binding.replaced_options.is_empty();
                let error = match is_the_users {
                    true => Error::usage(message, "give a value that it offers"),
                    false => Error::new(
                        Kind::StartFailed,
                        message,
                        "update the agent, or choose another",
                    ),
                };
                return self.give_up_adjusting(key, error);
            }
            binding.notes.push((Tone::Warning, message));
        }
        self.adjust(key);
    }

    /// The binding stays open, so that the user can set it right. Only its prompt is held back.
    fn give_up_adjusting(&mut self, key: BindingKey, error: Error) {
        let session = self.bindings[key].session;
        if self.sessions[session].turn_on(key).is_some() {
            self.abandon_turn(session, error);
        }
        self.become_ready(key);
    }

    fn request_in(
        &mut self,
        key: BindingKey,
        method: &str,
        params: &str,
        purpose: Purpose,
        deadline: Option<Instant>,
    ) -> u64 {
        let (process, remote) = self.bindings[key].place();
        let process = &mut self.processes[process];
        let number = process.request(
            method,
            Raw::trusted(params).fields().with(&[(field::SESSION_ID, Some(remote.json()))]),
            purpose,
        );
        process.calls.entry(number).and_modify(|call| call.deadline = deadline);
        number
    }
}

impl Binding {
    /// What a call means to this agent. `mode` is the further mode that it asks for, if any.
    fn setting_of(&self, call: &Call<'_>, mode: Option<String>) -> Result<Setting> {
        if let Some(mode) = mode {
            let displaced = mode.strip_suffix(DISPLACED).filter(|id| Level::of_id(id).is_some());
            return Ok(Setting::Mode(displaced.unwrap_or(&mode).into()));
        } else if call.method == method::SET_MODEL {
            return call.text(field::MODEL_ID).map(Setting::Model);
        }
        let value = call.params.get("value").and_then(Raw::parse::<Value>);
        Ok(self
            .controls
            .setting(&call.text(field::CONFIG_ID)?, value.ok_or_else(|| call.invalid("`value`"))?))
    }

    fn has(&self, setting: &Setting) -> bool {
        match setting {
            Setting::Mode(mode) => self.controls.current(Dial::Mode).as_ref() == Some(mode),
            _ => false,
        }
    }

    /// The next setting, and whether the prompt must not go without it.
    fn next_setting(&mut self, is_for_script: bool) -> Result<Option<(Setting, bool)>> {
        while let Some(setting) = self.to_restore.pop_front() {
            if !self.has(&setting) {
                return Ok(Some((setting, false)));
            }
        }
        let has_chosen =
            || self.chosen.iter().any(|earlier| Setting::Model(String::new()).replaces(earlier));
        let preset = self.agent.manifest.model.clone().filter(|_| !has_chosen());
        if let Some(wanted) = self.wanted_model.take().or(preset) {
            let setting = Setting::Model(self.find_model(&wanted)?);
            self.chosen.retain(|earlier| !setting.replaces(earlier));
            self.chosen.push(setting.clone());
            return Ok(Some((setting, true)));
        }
        if let Some((id, value)) = self.wanted_options.pop() {
            return self.option_for_one_prompt(&id, &value).map(|setting| Some((setting, true)));
        }
        let step = self.step_to_ceiling(is_for_script)?;
        if step.is_none() {
            (self.ceiling, self.rises_to_ceiling) = (None, false);
        }
        Ok(step.map(|step| (step, true)))
    }

    fn option_for_one_prompt(&mut self, id: &str, value: &str) -> Result<Setting> {
        let setting = |value: &str| self.controls.setting(id, value.into());
        let Some(before) = self.controls.value_of(id).filter(|_| !setting(value).is_mode()) else {
            let ids = self
                .controls
                .shown_options(false)
                .into_iter()
                .filter_map(|option| Raw::trusted(&option).get("id")?.parse::<String>());
            let hint = format!(
                "its options are: {}; the mode is set with --mode",
                Vec::from_iter(ids).join(", ")
            );
            return Err(Error::usage(format!("{} has no option `{id}`", self.agent.name), hint));
        };
        let (wanted, before) = (setting(value), setting(&before));
        self.replaced_options.push(before);
        Ok(wanted)
    }

    /// Some agents take any model name and fail, or ignore it, later.
    fn find_model(&self, wanted: &str) -> Result<String> {
        let offered = self.controls.choices(Dial::Model);
        let mut all = offered.iter().cloned().chain(self.controls.list_choices(Dial::Model));
        let found = all.clone().find(|model| model.id == wanted);
        let found = found.or_else(|| {
            all.find(|model| {
                [&model.id, &model.name].iter().any(|own| own.eq_ignore_ascii_case(wanted))
            })
        });
        found.map(|model| model.id).ok_or_else(|| {
            let ids: Vec<_> = offered.iter().map(|model| model.id.as_str()).collect();
            let hint = if ids.is_empty() {
                "it offers no choice: leave out --model, and `model` in its manifest".into()
            } else {
                format!("choose one of {}", ids.join(", "))
            };
            Error::usage(format!("{} has no model `{wanted}`", self.agent.name), hint)
        })
    }
}
