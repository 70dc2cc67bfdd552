//! What the editor shows beside the prompt: the agent picker, the active agent's options, and
//! the slash commands of both.

use std::sync::Arc;

use serde_json::json;

use super::from_editor::Call;
use super::{Core, SessionKey};
use crate::acp::controls::{Choice, Dial, PICKER};
use crate::acp::{Raw, array, capability, field, kind};
use crate::base::config::AUTO;
use crate::base::error::{Error, Result};
use crate::catalog::Agent;

/// The tower's own slash commands: the name, the hint for its input, and what it does.
const COMMANDS: [[&str; 3]; 4] = [
    ["agent", "name, or auto", "Choose the agent for this conversation, or list the agents"],
    ["run", "the task", "Do a task in a copy of the project, and apply it if the checks pass"],
    ["remember", "the note", "Store a note for every agent of this project"],
    ["recall", "on, or off", "Send relevant notes along with prompts, or stop that"],
];

/// What the editor was last told, so that only changes are sent.
#[derive(Default)]
pub struct Shown {
    pub options: String,
    pub commands: String,
    /// Fixed at setup.
    pub modes: Vec<Choice>,
    pub mode: Option<String>,
    /// All was sent once more, at the first prompt.
    pub is_repeated: bool,
}

impl Core {
    /// The JSON of each config option: the picker, then the active agent's own.
    pub(super) fn options_of(&self, key: SessionKey) -> Vec<String> {
        let session = &self.sessions[key];
        let picked = session.pick.as_ref().map(|(name, _)| name.as_str());
        let auto = match session.last_agent.as_ref().filter(|_| picked.is_none()) {
            Some(agent) => format!("Auto ({agent})"),
            None => "Auto".into(),
        };
        let mut choices =
            vec![json!({"value": AUTO, "name": auto, "description": "The tower chooses"})];
        let is_offered =
            |agent: &&Arc<Agent>| agent.program.is_some() || picked == Some(&agent.name);
        choices.extend(self.registry.all().filter(is_offered).map(|agent| {
            json!({"value": agent.name, "name": agent.name, "description": agent.manifest.description})
        }));
        let picker = json!({
            "id": PICKER, "name": "Agent", "category": "_agent", "type": "select",
            field::CURRENT_VALUE: picked.unwrap_or(AUTO), "options": choices,
        });
        let booleans = self.editor.offers(capability::BOOLEAN_OPTIONS);
        let own =
            session.active.map(|binding| self.bindings[binding].controls.shown_options(booleans));
        [picker.to_string()].into_iter().chain(own.into_iter().flatten()).collect()
    }

    pub(super) fn commands_of(&self, key: SessionKey) -> String {
        let own = self.sessions[key]
            .active
            .into_iter()
            .flat_map(|binding| &self.bindings[binding].commands);
        let is_taken = |name: Raw<'_>| COMMANDS.iter().any(|[own, ..]| name.is(own));
        let own = own.filter(|own| !Raw::trusted(own).get("name").is_some_and(is_taken));
        let towers = COMMANDS.map(|[name, hint, description]| {
            json!({"name": name, "description": description, "input": {"hint": hint}}).to_string()
        });
        array(towers.iter().chain(own))
    }

    /// Brings the editor's options, mode and commands up to date.
    pub(super) fn show_controls(&mut self, key: SessionKey) {
        if self.sessions[key].greeting.is_some() {
            return;
        }
        let (options, commands) = (array(self.options_of(key)), self.commands_of(key));
        let session = &mut self.sessions[key];
        if options != session.shown.options {
            self.editor.update(
                &session.id,
                format_args!(
                    r#"{{"sessionUpdate":"config_option_update","configOptions":{options}}}"#
                ),
            );
            session.shown.options = options;
        }
        if commands != session.shown.commands {
            self.editor.update(&session.id, format_args!(r#"{{"sessionUpdate":"available_commands_update","availableCommands":{commands}}}"#));
            session.shown.commands = commands;
        }
        let mode =
            session.active.and_then(|binding| self.bindings[binding].controls.current(Dial::Mode));
        if mode != session.shown.mode
            && session.shown.modes.iter().any(|offered| Some(&offered.id) == mode.as_ref())
        {
            self.editor.update(
                &session.id,
                json!({field::SESSION_UPDATE: kind::CURRENT_MODE_UPDATE, field::CURRENT_MODE_ID: mode}),
            );
            session.shown.mode = mode;
        }
    }

    pub(super) fn set_picker(&mut self, key: SessionKey, call: &Call<'_>) -> Result<()> {
        let picked = self.pick(key, &call.text("value")?, "you picked it");
        picked.map_err(|error| Error::usage(error.message, error.hint))?;
        // The answer must keep every option id. The new agent's follow as an update.
        let options = array(self.options_of(key));
        self.editor.out.result(call.id(), format_args!(r#"{{"configOptions":{options}}}"#));
        self.sessions[key].shown.options = options;
        self.due.push_back(key);
        Ok(())
    }

    pub(super) fn pick(&mut self, key: SessionKey, name: &str, how: &'static str) -> Result<()> {
        self.sessions[key].pick = match name.eq_ignore_ascii_case(AUTO) {
            true => None,
            false => Some((self.registry.reachable(name)?.name.clone(), how)),
        };
        self.save_state(key);
        Ok(())
    }

    /// The answer to `/agent` with no prompt behind it.
    pub(super) fn describe_pick(&self, key: SessionKey, list: bool) -> String {
        let mut text = match &self.sessions[key].pick {
            Some((name, _)) => format!("Prompts go to {name}.\n"),
            None => "The tower chooses the agent.\n".into(),
        };
        if list {
            text.push_str("\nChoose with `/agent NAME` or `/agent auto`, or start one prompt with `@NAME`:\n\n");
            for agent in self.registry.installed() {
                text.push_str(
                    format!("- `{}` {}", agent.name, agent.manifest.description).trim_end(),
                );
                text.push('\n');
            }
        }
        text
    }
}
