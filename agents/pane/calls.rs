//! The tool calls in a TUI's record, which say exactly what its screen shows only roughly.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::changes::WROTE;

/// Those of one turn.
#[derive(Default)]
pub struct Calls {
    /// By id: the name and input of each that has no result yet.
    open: HashMap<String, (String, Value)>,
    /// The files of the edit dialogs. Those edits were seen from both sides.
    pub asked_about: BTreeSet<PathBuf>,
}

impl Calls {
    pub fn begin(&mut self, id: &str, name: &str, input: &Value) {
        self.open.insert(id.into(), (name.into(), input.clone()));
    }

    /// For an edit that no dialog has shown: a title that names its files, so that they count as the agent's.
    pub fn end(&mut self, id: &str, edits: &[String], folder: &Path) -> Option<String> {
        let (_, input) = self.open.remove(id).filter(|(name, _)| edits.contains(name))?;
        let files =
            input.as_object()?.iter().filter_map(|(key, value)| match key.starts_with('/') {
                true => Some(key.as_str()),
                false => value.as_str().filter(|_| key.to_lowercase().ends_with("path")),
            });
        let unseen: Vec<_> =
            files.filter(|file| !self.asked_about.contains(&folder.join(file))).collect();
        (!unseen.is_empty()).then(|| format!("{WROTE} {}", shell_words::join(unseen)))
    }

    /// The input of the command that a dialog shows. The screen may wrap it and cut it short, so
    /// the record has to have the whole of it, and no other command that starts the same way.
    pub fn command_shown_as(&self, shown: &str) -> Option<&Value> {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        let command = |input: &Value| input["command"].as_str().map(squeezed);
        let (shown, inputs) = (squeezed(shown), self.open.values().map(|(_, input)| input));
        let mut fitting =
            inputs.filter(|input| command(input).is_some_and(|own| own.starts_with(&shown)));
        fitting
            .next()
            .filter(|input| fitting.next().is_none() && command(input) == Some(shown.clone()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_counts_only_when_the_dialog_can_be_about_no_other() {
        let (mut calls, touch) = (Calls::default(), json!({"command": "touch long-name"}));
        calls.begin("1", "Bash", &touch);
        assert_eq!(calls.command_shown_as("touch long\n-name"), Some(&touch));
        assert_eq!(calls.command_shown_as("touch long"), None);
        calls.begin("2", "Bash", &json!({"command": "touch long-name\n\n\nrm -r ."}));
        assert_eq!(calls.command_shown_as("touch long-name"), None);
    }
}
