//! What Tab can complete: commands, their arguments, agents and files.

use std::path::Path;

const MOST_FILES: usize = 50_000;
const MOST_OFFERED: usize = 50;

#[derive(Clone, Default, PartialEq)]
pub struct Choice {
    pub value: String,
    pub about: String,
}

#[derive(Clone, Default, PartialEq)]
pub struct Vocabulary {
    pub commands: Vec<Choice>,
    /// By command.
    pub arguments: Vec<(&'static str, Vec<Choice>)>,
}

impl Choice {
    pub fn new(value: impl Into<String>, about: impl Into<String>) -> Self {
        Self { value: value.into(), about: about.into() }
    }
}

impl Vocabulary {
    pub fn arguments_of(&self, command: &str) -> &[Choice] {
        self.arguments.iter().find(|(name, _)| *name == command).map_or(&[], |(_, choices)| choices)
    }

    /// For the last word of `ahead`: its length, and what could take its place.
    pub fn complete(&self, ahead: &str, files: &[String]) -> (usize, Vec<Choice>) {
        let word = ahead.rsplit(char::is_whitespace).next().unwrap_or_default();
        let before = ahead[..ahead.len() - word.len()].trim();
        let starting = |choices: &[Choice], mark: &str| -> Vec<_> {
            let marked = choices
                .iter()
                .map(|choice| Choice::new([mark, &choice.value].concat(), &choice.about));
            marked.filter(|choice| choice.value.starts_with(word)).collect()
        };
        let mut choices = match (before.strip_prefix('/'), word.strip_prefix('@')) {
            (_, Some(wanted)) => {
                let agents = self
                    .arguments_of("agent")
                    .iter()
                    .filter(|agent| before.is_empty() && agent.value != "auto");
                let mut choices = starting(&Vec::from_iter(agents.cloned()), "@");
                let wanted = wanted.to_lowercase();
                let files = files.iter().filter(|file| file.to_lowercase().contains(&wanted));
                choices.extend(
                    files.take(MOST_OFFERED).map(|file| Choice::new(format!("@{file}"), "")),
                );
                choices
            }
            _ if before.is_empty() && word.starts_with('/') => starting(&self.commands, "/"),
            (Some(command), _) => starting(self.arguments_of(command), ""),
            _ => Vec::new(),
        };
        choices.truncate(MOST_OFFERED);
        (word.len(), choices)
    }
}

/// Those that git would not ignore, the shortest first.
pub fn files_of(folder: &Path) -> Vec<String> {
    let files = ignore::Walk::new(folder)
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let names =
        files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_str()?.to_owned()));
    let mut names: Vec<_> = names.take(MOST_FILES).collect();
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    names
}
