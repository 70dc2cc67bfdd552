//! What an editor shows beside the prompt: the agent picker, the active agent's options, and
//! the slash commands of both.

use std::sync::Arc;

use serde_json::json;

use super::from_client::Call;
use super::{ClientKey, Router, SessionKey};
use crate::acp::controls::{Choice, Dial, PICKER};
use crate::acp::messages::{OwnUpdate, config_options, update_line};
use crate::acp::{Raw, array, capability, field};
use crate::base::config::AUTO;
use crate::base::error::{Error, Result};
use crate::catalog::Agent;

/// The tower's own slash commands: the name, the hint for its input, and what it does.
const COMMANDS: [[&str; 3]; 5] = [
    ["agent", "name, or auto", "Choose the agent for this conversation, or list the agents"],
    ["run", "the task", "Do a task in a copy of the project, and apply it if the checks pass"],
    ["remember", "the note", "Store a note for every agent of this project"],
    ["recall", "on, or off", "Send relevant notes along with prompts, or stop that"],
    ["detach", "", "Move this conversation to the background, so that a turn outlives the editor"],
];

/// What a member was last told, so that only changes are sent.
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

impl Router {
    /// The JSON of each config option: the picker, then the active agent's own.
    pub(super) fn options_of(&self, key: SessionKey, client: ClientKey) -> Vec<String> {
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
        let booleans = self.clients.offers(client, capability::BOOLEAN_OPTIONS);
        let own = session
            .active
            .map(|binding| self.bindings[binding].editors_controls().shown_options(booleans));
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
            let input = (!hint.is_empty()).then(|| json!({"hint": hint}));
            json!({"name": name, "description": description, "input": input}).to_string()
        });
        array(towers.iter().chain(own))
    }

    /// The members that show options and commands, and have been told of the session.
    pub(super) fn editors_of(&self, key: SessionKey) -> Vec<ClientKey> {
        let mut members = self.sessions[key].members.live();
        members.retain(|member| !self.clients.is_own(*member));
        members
    }

    /// Brings each editor's options, mode and commands up to date.
    pub(super) fn show_controls(&mut self, key: SessionKey) {
        for client in self.editors_of(key) {
            let (options, commands) = (array(self.options_of(key, client)), self.commands_of(key));
            let session = &mut self.sessions[key];
            let mode = session
                .active
                .and_then(|binding| self.bindings[binding].editors_controls().current(Dial::Mode));
            let Some((member, out)) =
                session.members.get_mut(client).zip(self.clients.outbox(client))
            else {
                continue;
            };
            let (shown, mut show) = (&mut member.shown, |update: OwnUpdate<'_>| {
                out.line(update_line(&session.id, update))
            });
            if options != shown.options {
                show(OwnUpdate::Options { json: &options });
            }
            if commands != shown.commands {
                show(OwnUpdate::Commands { json: &commands });
            }
            (shown.options, shown.commands) = (options, commands);
            if mode != shown.mode
                && shown.modes.iter().any(|offered| Some(&offered.id) == mode.as_ref())
            {
                show(OwnUpdate::Mode(mode.as_deref()));
                shown.mode = mode;
            }
        }
    }

    pub(super) fn set_picker(&mut self, key: SessionKey, call: &Call<'_>) -> Result<()> {
        let picked = self.pick(key, &call.text("value")?, "you picked it");
        picked.map_err(|error| Error::usage(error.message, error.hint))?;
        // The answer must keep every option id. The new agent's follow as an update.
        let options = array(self.options_of(key, call.client));
        self.clients.result(&call.request(), config_options(&options));
        if let Some(member) = self.sessions[key].members.get_mut(call.client) {
            member.shown.options = options;
        }
        self.show_controls(key);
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
