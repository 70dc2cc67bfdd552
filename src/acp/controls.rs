//! An agent's config options, modes and models, as one set.
//!
//! Agents offer the mode and the model as config options, in lists of their own, or both ways.
//! The editor is always shown them as options.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::acp::{Object, Raw, quote};

/// The ids of the tower's own options.
pub const PICKER: &str = "agent";
pub const MODE: &str = "mode";
/// Added to an agent's option or mode whose id the tower has taken.
pub const DISPLACED: &str = ":own";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Controls {
    /// The JSON text of each config option, as the agent wrote it.
    options: Vec<String>,
    pub modes: Option<Value>,
    pub models: Option<Value>,
}

/// The two controls that may come as a list of their own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dial {
    Mode,
    Model,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setting {
    Mode(String),
    Model(String),
    Option { id: String, value: Value },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub id: String,
    pub name: String,
}

/// The names that a dial's own list uses.
struct Keys {
    category: &'static str,
    current: &'static str,
    list: &'static str,
    id: &'static str,
}

impl Dial {
    fn keys(self) -> Keys {
        match self {
            Self::Mode => Keys {
                category: "mode",
                current: "currentModeId",
                list: "availableModes",
                id: "id",
            },
            Self::Model => Keys {
                category: "model",
                current: "currentModelId",
                list: "availableModels",
                id: "modelId",
            },
        }
    }

    fn setting(self, id: &str) -> Setting {
        match self {
            Self::Mode => Setting::Mode(id.into()),
            Self::Model => Setting::Model(id.into()),
        }
    }
}

impl Setting {
    pub fn is_mode(&self) -> bool {
        matches!(self, Self::Mode(_))
    }

    pub fn model(&self) -> Option<&str> {
        if let Self::Model(id) = self { Some(id) } else { None }
    }

    /// Whether both turn the same control.
    pub fn replaces(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Option { id, .. }, Self::Option { id: other, .. }) => id == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Mode(id) => write!(f, "the mode `{id}`"),
            Self::Model(id) => write!(f, "the model `{id}`"),
            Self::Option { id, value } => write!(f, "`{id}` = {value}"),
        }
    }
}

impl Controls {
    /// From the answer to `session/new`, `session/load` or `session/resume`.
    pub fn from_setup(result: &Object<'_>) -> Self {
        let list = |key| result.get(key).filter(|list| list.is_object()).and_then(Raw::parse);
        let mut controls =
            Self { options: Vec::new(), modes: list("modes"), models: list("models") };
        controls.take_options(result);
        controls
    }

    /// Takes the `configOptions` of a message, if it has any.
    pub fn take_options(&mut self, message: &Object<'_>) {
        let Some(options) = message.get("configOptions") else { return };
        let options = options.items().into_iter().filter(|option| option.is_object());
        self.options = options.map(|option| option.json().into()).collect();
        for dial in [Dial::Mode, Dial::Model] {
            let current = self.option_for(dial).and_then(|option| option.text("currentValue"));
            if let Some(current) = current.map(String::from) {
                self.turn_list(dial, &current);
            }
        }
    }

    pub fn current(&self, dial: Dial) -> Option<String> {
        match self.option_for(dial) {
            Some(option) => option.text("currentValue").map(String::from),
            None => self.list(dial)?[dial.keys().current].as_str().map(String::from),
        }
    }

    pub fn choices(&self, dial: Dial) -> Vec<Choice> {
        match self.option_for(dial) {
            Some(option) => option_choices(&option),
            None => self.list_choices(dial),
        }
    }

    /// Records a setting that the agent has accepted or announced.
    pub fn apply(&mut self, setting: &Setting) {
        let (id, value) = match setting {
            Setting::Mode(choice) => (self.turn(Dial::Mode, choice), json!(choice)),
            Setting::Model(choice) => (self.turn(Dial::Model, choice), json!(choice)),
            Setting::Option { id, value } => (Some(id.clone()), value.clone()),
        };
        for option in &mut self.options {
            let fields = Raw::trusted(option).fields();
            if id.is_some() && fields.text("id").as_deref() == id.as_deref() {
                *option = fields.with(&[("currentValue", Some(&value.to_string()))]);
            }
        }
    }

    /// Models are left to the agent, since many take more than they list.
    pub fn offers(&self, setting: &Setting) -> bool {
        match setting {
            Setting::Mode(mode) => [self.choices(Dial::Mode), self.list_choices(Dial::Mode)]
                .iter()
                .flatten()
                .any(|own| own.id == *mode),
            Setting::Model(_) => true,
            Setting::Option { id, .. } => self
                .options
                .iter()
                .any(|own| Raw::trusted(own).get("id").is_some_and(|own| own.is(id))),
        }
    }

    /// What setting an option of the editor's means.
    pub fn setting(&self, id: &str, value: Value) -> Setting {
        let id = id.strip_suffix(DISPLACED).filter(|id| [PICKER, MODE].contains(id)).unwrap_or(id);
        let is_dial = |dial: &Dial| match self.option_for(*dial) {
            Some(option) => option.get("id").is_some_and(|own| own.is(id)),
            None => self.list(*dial).is_some() && id == dial.keys().category,
        };
        match ([Dial::Mode, Dial::Model].into_iter().find(is_dial), value.as_str()) {
            (Some(dial), Some(choice)) => dial.setting(choice),
            _ => Setting::Option { id: id.into(), value },
        }
    }

    /// The method and params, less the session id, that make the agent take a setting.
    pub fn request(&self, setting: &Setting) -> (&'static str, Value) {
        let as_option = |id: &str, value: &Value| {
            let mut params = json!({"configId": id, "value": value});
            if value.is_boolean() {
                params["type"] = json!("boolean");
            }
            ("session/set_config_option", params)
        };
        match setting {
            Setting::Option { id, value } => as_option(id, value),
            Setting::Mode(choice) => match self.option_offering(Dial::Mode, choice) {
                Some(id) => as_option(&id, &json!(choice)),
                None => ("session/set_mode", json!({"modeId": choice})),
            },
            Setting::Model(choice) => match self.option_offering(Dial::Model, choice) {
                Some(id) => as_option(&id, &json!(choice)),
                None => ("session/set_model", json!({"modelId": choice})),
            },
        }
    }

    /// The JSON text of each option that the editor is shown. The mode is the tower's to show.
    pub fn shown_options(&self, booleans: bool) -> Vec<String> {
        let mode = self.option_for(Dial::Mode).and_then(|option| option.text("id"));
        let mut shown = Vec::new();
        for option in &self.options {
            let fields = Raw::trusted(option).fields();
            let is_boolean = fields.get("type").is_some_and(|kind| kind.is("boolean"));
            match fields.text("id") {
                id if (is_boolean && !booleans) || id == mode => {}
                Some(id) if [PICKER, MODE].contains(&&*id) => {
                    shown.push(fields.with(&[("id", Some(&quote(&[&id, DISPLACED].concat())))]))
                }
                _ => shown.push(option.clone()),
            }
        }
        let choices = self.list_choices(Dial::Model);
        let current =
            self.current(Dial::Model).filter(|id| choices.iter().any(|choice| choice.id == *id));
        if let Some(current) = current.filter(|_| self.option_for(Dial::Model).is_none()) {
            let options: Value = choices
                .iter()
                .map(|choice| json!({"value": choice.id, "name": choice.name}))
                .collect();
            let option = json!({
                "id": "model", "name": "Model", "category": "model", "type": "select",
                "currentValue": current, "options": options,
            });
            shown.push(option.to_string());
        }
        shown
    }

    /// Of a select option.
    pub fn value_of(&self, id: &str) -> Option<String> {
        let mut options = self.options.iter().map(|option| Raw::trusted(option).fields());
        let option = options.find(|option| option.get("id").is_some_and(|own| own.is(id)))?;
        option.text("currentValue").map(String::from)
    }

    pub fn list_choices(&self, dial: Dial) -> Vec<Choice> {
        let keys = dial.keys();
        let choice = |entry: &Value| {
            let id = entry[keys.id].as_str()?;
            Some(Choice { id: id.into(), name: entry["name"].as_str().unwrap_or(id).into() })
        };
        let entries = self.list(dial).and_then(|list| list[keys.list].as_array());
        entries.into_iter().flatten().filter_map(choice).collect()
    }

    fn list(&self, dial: Dial) -> Option<&Value> {
        if dial == Dial::Mode { self.modes.as_ref() } else { self.models.as_ref() }
    }

    /// Moves the dial's own list, and returns the id of the option that must follow.
    fn turn(&mut self, dial: Dial, choice: &str) -> Option<String> {
        self.turn_list(dial, choice);
        self.option_offering(dial, choice)
    }

    fn turn_list(&mut self, dial: Dial, choice: &str) {
        let list = if dial == Dial::Mode { &mut self.modes } else { &mut self.models };
        if let Some(Value::Object(list)) = list {
            list.insert(dial.keys().current.into(), json!(choice));
        }
    }

    fn option_for(&self, dial: Dial) -> Option<Object<'_>> {
        let category = dial.keys().category;
        let mut options = self.options.iter().map(|option| Raw::trusted(option).fields());
        options.find(|option| {
            option.get("category").or(option.get("id")).is_some_and(|own| own.is(category))
        })
    }

    /// The option to use for a choice, unless only the dial's own list has that choice.
    fn option_offering(&self, dial: Dial, choice: &str) -> Option<String> {
        let option = self.option_for(dial)?;
        let offers = |choices: Vec<Choice>| choices.iter().any(|own| own.id == choice);
        let only_listed = offers(self.list_choices(dial)) && !offers(option_choices(&option));
        option.text("id").filter(|_| !only_listed).map(String::from)
    }
}

fn option_choices(option: &Object<'_>) -> Vec<Choice> {
    let entries = option.items("options").into_iter();
    let ungrouped = entries.flat_map(|entry| entry.get("options").map_or(vec![entry], Raw::items));
    let choice = |entry: Raw<'_>| {
        let entry = entry.fields();
        let id = entry.text("value")?;
        Some(Choice { name: entry.text("name").unwrap_or(id.clone()).into(), id: id.into() })
    };
    ungrouped.filter_map(choice).collect()
}
