//! What the host has told of the session's agent, model, commands and context.

use serde_json::Value;

use super::commands::COMMANDS;
use super::completion::{Choice, Vocabulary};
use crate::acp::controls::{Controls, Dial, PICKER};
use crate::acp::{Raw, Update, field, kind};
use crate::catalog::Level;

#[derive(Default)]
pub struct SessionControls {
    options: Value,
    commands: Vec<Choice>,
    /// In percent.
    context: Option<u64>,
}

impl SessionControls {
    /// From the answer to a request that has them.
    pub fn take_options(&mut self, result: &Value) {
        if let Some(options) = result.get(field::CONFIG_OPTIONS) {
            self.options = options.clone();
        }
    }

    /// Says whether the vocabulary may have changed.
    pub fn take(&mut self, update: &Update<'_>) -> bool {
        let body = || update.body().parse::<Value>().unwrap_or_default();
        match update.kind {
            kind::CONFIG_OPTION_UPDATE => self.take_options(&body()),
            kind::AVAILABLE_COMMANDS_UPDATE => {
                self.commands = choices(&body()[field::AVAILABLE_COMMANDS], "name", "description")
            }
            kind::USAGE_UPDATE => {
                let [used, size] = ["used", "size"].map(|key| body()[key].as_u64().unwrap_or(0));
                self.context = used.saturating_mul(100).checked_div(size);
            }
            _ => return false,
        }
        true
    }

    fn picker(&self) -> &Value {
        self.options
            .as_array()
            .and_then(|options| options.iter().find(|option| option["id"] == PICKER))
            .unwrap_or(&Value::Null)
    }

    fn agents_controls(&self) -> Controls {
        Controls::from_setup(
            &Raw::trusted(&serde_json::json!({field::CONFIG_OPTIONS: self.options}).to_string())
                .fields(),
        )
    }

    /// The id of the option that sets the model.
    pub fn model_option(&self) -> Option<String> {
        let is_model = |option: &&Value| option.get("category").unwrap_or(&option["id"]) == "model";
        self.options.as_array()?.iter().find(is_model)?["id"].as_str().map(String::from)
    }

    pub fn status(&self, mode: Level) -> String {
        let (picker, controls) = (self.picker(), self.agents_controls());
        let name = picker[field::META]["agent"].as_str();
        // The picker's name for an agent has its quota.
        let agent = choices(&picker["options"], "value", "name")
            .into_iter()
            .find(|agent| Some(&*agent.value) == name);
        let model = controls
            .choices(Dial::Model)
            .into_iter()
            .find(|model| Some(&model.id) == controls.current(Dial::Model).as_ref());
        let context = self.context.map(|used| format!("context {used}%"));
        let parts = [
            agent.map(|agent| agent.about),
            model.map(|model| model.name),
            Some(mode.id().into()),
            context,
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    pub fn vocabulary(&self) -> Vocabulary {
        let mut commands = Vec::from(COMMANDS.map(|[name, about]| Choice::new(name, about)));
        commands.extend(
            self.commands
                .iter()
                .filter(|command| COMMANDS.iter().all(|[name, _]| *name != command.value))
                .cloned(),
        );
        let models = self
            .agents_controls()
            .choices(Dial::Model)
            .into_iter()
            .map(|model| Choice::new(model.id, model.name));
        let arguments = vec![
            ("agent", choices(&self.picker()["options"], "value", "description")),
            ("model", models.collect()),
            (
                "mode",
                Level::ALL
                    .map(|level| Choice::new(level.id(), super::commands::about_mode(level)))
                    .into(),
            ),
            (
                "task",
                ["diff", "undo", "apply", "resume", "reply"]
                    .map(|step| Choice::new(step, ""))
                    .into(),
            ),
        ];
        Vocabulary { commands, arguments }
    }
}

fn choices(list: &Value, value: &str, about: &str) -> Vec<Choice> {
    let choice = |entry: &Value| {
        Some(Choice::new(entry[value].as_str()?, entry[about].as_str().unwrap_or_default()))
    };
    list.as_array().into_iter().flatten().filter_map(choice).collect()
}
