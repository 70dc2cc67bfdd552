//! The front of the command line: its help, and what it means with no command.

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};

use super::args::Cli;

const EXAMPLES: &str = "Examples:
  tower                                   talk to your agents
  git diff | tower \"review this\"          ask one question
  tower run \"make the failing test pass\"  have a task done and checked";

/// A test holds that each command is in one.
const GROUPS: [(&str, &[&str]); 4] = [
    ("Work", &["chat", "ask", "run", "diff", "undo", "approve"]),
    ("Look back", &["session", "task", "memory", "handoff", "status", "usage", "audit"]),
    ("Set up", &["doctor", "setup", "router", "trust", "completions", "man"]),
    ("Connect", &["acp", "serve", "token", "mcp", "pane", "agent"]),
];

fn command() -> clap::Command {
    let command = Cli::command();
    let line = |name: &&str| {
        let about = command.find_subcommand(name).and_then(clap::Command::get_about);
        format!("  {name:12} {}\n", about.map(ToString::to_string).unwrap_or_default())
    };
    let groups: String = GROUPS
        .iter()
        .map(|(title, names)| format!("{title}:\n{}\n", names.iter().map(line).collect::<String>()))
        .collect();
    command.help_template(format!("{{about}}\n\n{EXAMPLES}\n\n{groups}Options:\n{{options}}\n\n`tower COMMAND --help` says more."))
}

/// With no command, a sentence is a question, and on a terminal all else is a conversation.
pub fn parse() -> Result<Cli, clap::Error> {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    let (command, words): (_, Vec<_>) =
        (command(), args.iter().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect());
    let first = words.iter().find(|word| *word != "--json");
    let is_known = |word: &String| {
        ["help", "-h", "--help", "-V", "--version"].contains(&&**word)
            || command.find_subcommand(word).is_some()
    };
    if !first.is_some_and(is_known) {
        // Chinese and Japanese have no spaces.
        let is_sentence = |word: &String| {
            word.trim().contains(char::is_whitespace) || word.contains(crate::base::words::is_cjk)
        };
        let has_options = first.is_some_and(|word| word.starts_with('-'));
        let can_chat = crate::ui::chat::is_possible() && !words.iter().any(|word| word == "--json");
        let implied = match first {
            Some(word) if is_sentence(word) => Some("ask"),
            _ if has_options && (!can_chat || has_prompt(&command, &args)) => Some("ask"),
            _ => (can_chat && (has_options || first.is_none())).then_some("chat"),
        };
        args.splice(1..1, implied.map(OsString::from));
    }
    command.try_get_matches_from(args).and_then(|matches| Cli::from_arg_matches(&matches))
}

fn has_prompt(command: &clap::Command, args: &[OsString]) -> bool {
    let matches = command
        .find_subcommand("chat")
        .and_then(|chat| chat.clone().try_get_matches_from(args).ok());
    matches.is_none_or(|matches| matches.contains_id("prompt"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_lists_each_command_within_80_columns() {
        let help = command().term_width(80).render_help().to_string();
        Cli::command().get_subcommands().for_each(|command| {
            assert!(help.contains(&format!("\n  {} ", command.get_name())), "{command}")
        });
        assert!(help.lines().all(|line| line.len() <= 80), "{help}");
    }
}
