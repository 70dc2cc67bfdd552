//! The man pages and `docs/commands.md`, both made from the arguments.

use std::path::PathBuf;

use clap::CommandFactory;
use serde_json::json;

use super::args::Cli;
use super::output::Output;
use crate::base::error::{Error, Result};

pub fn completions(shell: clap_complete::Shell, output: &mut Output) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tower", &mut script);
    let script = String::from_utf8_lossy(&script);
    output.result(&json!({"script": script}), || script.trim_end().into())
}

pub fn man(folder: Option<PathBuf>, output: &mut Output) -> Result<()> {
    let command = Cli::command().disable_help_subcommand(true);
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page).map_err(|cause| Error::output(&cause))?;
        let page = String::from_utf8_lossy(&page);
        return output.result(&json!({"page": page}), || page.trim_end().into());
    };
    let written =
        std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(command, &folder));
    written.map_err(|cause| {
        Error::usage(
            format!("cannot write in {}: {cause}", folder.display()),
            "give another folder",
        )
    })?;
    output.result(&json!({"folder": folder}), || format!("Wrote the pages to {}", folder.display()))
}

#[cfg(test)]
mod tests {
    use clap::{Arg, Command};

    use super::*;

    fn row(arg: &Arg) -> String {
        let values: Vec<_> =
            arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let takes_values = arg.get_action().takes_values();
        let choices =
            (takes_values && !values.is_empty()).then(|| format!("one of {}", values.join(", ")));
        let default = arg
            .get_default_values()
            .first()
            .filter(|_| takes_values)
            .map(|own| format!("[default: {}]", own.display()));
        let parts: Vec<_> = [arg.get_help().map(ToString::to_string), choices, default]
            .into_iter()
            .flatten()
            .collect();
        if parts.is_empty() { String::new() } else { format!("- `{arg}`: {}\n", parts.join("; ")) }
    }

    #[derive(Default)]
    struct Reference {
        text: String,
        /// Each long list of options so far, with its command. A later command refers to it.
        lists: Vec<(String, String)>,
    }

    impl Reference {
        fn add(&mut self, command: &mut Command) {
            if !command.has_subcommands() {
                self.describe(command);
            }
            command
                .get_subcommands_mut()
                .filter(|own| !own.is_hide_set() && own.get_name() != "help")
                .for_each(|own| self.add(own));
        }

        fn describe(&mut self, command: &mut Command) {
            let usage =
                command.render_usage().to_string().replace("Usage: ", "").replace(" [OPTIONS]", "");
            let is_own = |arg: &&Arg| {
                !arg.is_hide_set() && !["help", "json"].contains(&arg.get_id().as_str())
            };
            let (permissions, others): (Vec<_>, Vec<_>) = command
                .get_arguments()
                .filter(is_own)
                .partition(|arg| arg.get_help_heading() == Some("Permissions"));
            let mut rows: String = others.iter().copied().map(row).collect();
            let mut options: String =
                others.into_iter().filter(|arg| !arg.is_positional()).map(row).collect();
            if !permissions.is_empty() {
                [&mut rows, &mut options]
                    .into_iter()
                    .for_each(|own| *own += "- the [permission flags](permissions.md)\n");
            }
            let earlier = self.lists.iter().filter(|(_, list)| rows.contains(list));
            if let Some((name, list)) = earlier.max_by_key(|(_, list)| list.len()) {
                rows = rows.replace(list, &format!("- the options of `{name}`\n"));
            }
            if options.lines().count() > 2 && self.lists.iter().all(|(_, list)| *list != options) {
                self.lists.push((command.get_bin_name().unwrap().into(), options));
            }
            let (usage, gap) =
                (usage.lines().next().unwrap(), if rows.is_empty() { "" } else { "\n" });
            self.text +=
                &format!("\n### `{usage}`\n\n{}.\n{gap}{rows}", command.get_about().unwrap());
        }
    }

    #[test]
    fn the_reference_is_current() {
        let (mut command, mut reference) = (Cli::command(), Reference::default());
        command.build();
        reference.add(&mut command);
        let text = "# Commands\n\nMade from the program's own arguments by `UPDATE=1 cargo test --lib reference`. Each also takes `--json`.\n".to_owned() + &reference.text;
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == text,
            "run `UPDATE=1 cargo test --lib reference`"
        );
    }
}
