//! Following a check through the scripts, recipes and programs that decide its result.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Check;

const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", ".", "source"];
const INTERPRETERS: [&str; 8] = ["python", "node", "ruby", "perl", "php", "tsx", "deno", "$"];
/// The command follows them.
const PREFIXES: [&str; 26] = [
    "if",
    "then",
    "else",
    "elif",
    "do",
    "while",
    "!",
    "{",
    "(",
    "env",
    "exec",
    "time",
    "timeout",
    "nice",
    "xvfb-run",
    "cross-env",
    "run",
    "uv",
    "uvx",
    "poetry",
    "pdm",
    "pipenv",
    "hatch",
    "npx",
    "bundle",
    "coverage",
];
/// They have no settings in a project, and their names are in every file.
const COMMON: [&str; 28] = [
    "test", "grep", "echo", "cat", "set", "exit", "true", "false", "diff", "cmp", "read", "printf",
    "export", "for", "done", "sed", "awk", "find", "mkdir", "touch", "sleep", "git", "return",
    "local", "case", "esac", "trap", "xargs",
];
/// A task is not expected to bring these.
const TOOLS: [&str; 14] = [
    "pytest", "python", "python3", "uv", "node", "npm", "npx", "pnpm", "yarn", "jest", "vitest",
    "cargo", "go", "make",
];

/// Reads the project's files as they were before the task.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Option<String>;

#[derive(Default)]
pub struct Deciders {
    /// What a check or a recipe runs, and the files of those recipes.
    pub scripts: BTreeSet<PathBuf>,
    /// What those scripts run in turn, which may also be the program under test.
    pub inner_scripts: BTreeSet<PathBuf>,
    pub programs: BTreeSet<String>,
    /// Those that a check or a recipe names.
    named_programs: BTreeSet<String>,
    followed: BTreeSet<(PathBuf, String)>,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    read: Reader<'a>,
    /// The script that the line is in.
    script: Option<&'a Path>,
}

impl Deciders {
    pub fn of(checks: &[String], folder: &Path, read: Reader<'_>) -> Self {
        let mut deciders = Self::default();
        checks
            .iter()
            .for_each(|check| deciders.follow_lines(check, folder, Place { read, script: None }));
        deciders
    }

    fn follow_lines(&mut self, text: &str, folder: &Path, place: Place<'_>) {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$\([^()]*\)|\$\{[^}]*\}|`[^`]*`|\$[A-Za-z_0-9]+")
                .expect("a test reads it")
        });
        let (text, mut folder) =
            (text.replace("\\\n", " ").replace("$(MAKE)", "make"), folder.to_owned());
        let text = VARIABLE.replace_all(&text, "$$").into_owned();
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        for line in lines {
            let is_quoted_script = line.contains(" -c ");
            let pipelines: Vec<_> = if is_quoted_script && !line.contains("&&") {
                vec![line]
            } else {
                line.split(';')
                    .flat_map(|own| own.split("&&"))
                    .flat_map(|own| own.split("||"))
                    .collect()
            };
            for pipeline in pipelines {
                let commands: Vec<_> = pipeline.split(" | ").map(words).collect();
                // What is judged by its output is under test, and decides nothing.
                let is_compared = commands.len() > 1
                    && commands
                        .last()
                        .and_then(|command| command.first())
                        .is_some_and(|own| ["grep", "diff", "cmp"].contains(&&**own));
                let is_saved = |words: &&Vec<String>| {
                    words.windows(2).any(|pair| pair[0] == ">" && pair[1] != "/dev/null")
                        && place.script.is_some()
                };
                for command in commands.iter().filter(|command| !is_compared && !is_saved(command))
                {
                    self.follow_command(command, &mut folder, place);
                }
            }
        }
    }

    fn follow_command(&mut self, words: &[String], folder: &mut PathBuf, place: Place<'_>) {
        let is_prefix = |word: &&String| {
            PREFIXES.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(['-'])
                || word.starts_with(|c: char| c.is_ascii_digit())
        };
        let skipped = words.iter().take_while(is_prefix).count();
        let named = words.iter().take(skipped + 1).filter(|_| place.script.is_none());
        self.named_programs.extend(named.cloned());
        let Some((program, rest)) = words[skipped..].split_first() else { return };
        let name = program.rsplit('/').next().unwrap_or_default();
        let after = |flags: &[&str]| {
            rest.windows(2).find(|pair| flags.contains(&&*pair[0])).map(|pair| pair[1].as_str())
        };
        let mut plain = rest.iter().filter(|word| !word.starts_with('-') && !word.contains('='));
        match name {
            "cd" => {
                *folder = plain
                    .next()
                    .filter(|plain| !plain.contains('$'))
                    .map_or(folder.clone(), |own| join(folder, own))
            }
            "make" | "just" => {
                let folder = join(folder, after(&["-C"]).unwrap_or_default());
                let usual: &[&str] = if name == "make" {
                    &["GNUmakefile", "makefile", "Makefile"]
                } else {
                    &["justfile", "Justfile", ".justfile"]
                };
                let targets: Vec<_> = plain.map(String::as_str).chain([""]).collect();
                for file in after(&["-f"]).map_or(usual.to_vec(), |own| vec![own]) {
                    let wanted =
                        if targets.len() > 1 { &targets[..targets.len() - 1] } else { &targets };
                    wanted.iter().for_each(|target| {
                        self.follow_recipe(&join(&folder, file), target, &folder, place.read)
                    });
                }
            }
            "npm" | "pnpm" | "yarn" | "bun" => {
                self.programs.insert(name.into());
                let folder =
                    join(folder, after(&["--prefix", "-C", "--dir", "--cwd"]).unwrap_or_default());
                let package: serde_json::Value = (place.read)(&folder.join("package.json"))
                    .and_then(|own| own.parse().ok())
                    .unwrap_or_default();
                for word in plain.filter(|plain| *plain != "run") {
                    self.programs.extend(
                        (package["scripts"][word].is_null()
                            && !COMMON.contains(&&**word)
                            && word != "exec")
                            .then(|| word.clone()),
                    );
                    for script in ["pre", "", "post"].map(|start| format!("{start}{word}")) {
                        if let Some(text) = package["scripts"][&script]
                            .as_str()
                            .filter(|_| self.followed.insert((folder.clone(), script.clone())))
                        {
                            self.follow_lines(text, &folder, Place { script: None, ..place });
                        }
                    }
                }
            }
            _ if SHELLS.contains(&name)
                || INTERPRETERS
                    .contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) =>
            {
                let is_shell = SHELLS.contains(&name);
                match (
                    after(&["-c", "-ec", "-e", "-p"]).filter(|own| !is_shell || own.contains(' ')),
                    after(&["-m"]),
                ) {
                    (Some(text), _) if is_shell => self.follow_lines(text, folder, place),
                    (Some(_), _) => {}
                    (None, Some(module)) => {
                        self.follow_command(
                            &rest[rest.iter().position(|own| own == module).unwrap_or(0)..],
                            folder,
                            place,
                        );
                        self.follow_script(
                            &format!("{}.py", module.replace('.', "/")),
                            folder,
                            false,
                            place,
                        );
                    }
                    (None, None) => plain
                        .next()
                        .into_iter()
                        .for_each(|own| self.follow_script(own, folder, is_shell, place)),
                }
            }
            _ => {
                if program.contains('/') {
                    self.follow_script(program, folder, false, place);
                }
                let verb = plain.next().filter(|_| name == "cargo").map(String::as_str);
                let is_telling = |own: &&str| {
                    own.len() > 2
                        && !COMMON.contains(own)
                        && own.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
                };
                self.programs
                    .extend([name].into_iter().chain(verb).filter(is_telling).map(String::from));
            }
        }
    }

    fn follow_script(&mut self, word: &str, folder: &Path, is_shell: bool, place: Place<'_>) {
        // A variable at the start stands for the script's own folder, or the project's.
        let word = word.strip_prefix("$/").unwrap_or(word);
        for path in [folder]
            .into_iter()
            .chain(place.script.and_then(Path::parent))
            .map(|own| join(own, word))
        {
            let list =
                if place.script.is_some() { &mut self.inner_scripts } else { &mut self.scripts };
            let Some(text) = list.insert(path.clone()).then(|| (place.read)(&path)).flatten()
            else {
                continue;
            };
            if is_shell
                || text.lines().next().is_some_and(|first| {
                    first.starts_with("#!") && first.trim_end().ends_with("sh")
                })
            {
                self.follow_lines(&text, folder, Place { script: Some(&path), ..place });
            }
        }
    }

    /// Of make or just. An empty target is the first.
    fn follow_recipe(&mut self, file: &Path, target: &str, folder: &Path, read: Reader<'_>) {
        self.scripts.insert(file.into());
        let Some(text) =
            self.followed.insert((file.into(), target.into())).then(|| read(file)).flatten()
        else {
            return;
        };
        let (mut is_inside, mut wanted, mut recipe) = (false, target.to_owned(), String::new());
        for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
            if line.starts_with([' ', '\t']) {
                recipe.extend(
                    [line.trim().trim_start_matches(['@', '-']), "\n"]
                        .into_iter()
                        .filter(|_| is_inside),
                );
            } else if let Some(included) = ["include ", "-include ", "import "]
                .iter()
                .find_map(|start| line.strip_prefix(start))
            {
                words(included)
                    .iter()
                    .for_each(|own| self.follow_recipe(&join(folder, own), target, folder, read));
            } else if let Some((names, needs)) = line
                .split_once(':')
                .filter(|(names, needs)| !needs.starts_with('=') && !names.starts_with('.'))
            {
                if wanted.is_empty() {
                    wanted = names.split_whitespace().next().unwrap_or_default().into();
                }
                is_inside = names.split_whitespace().any(|word| word == wanted);
                needs
                    .split_whitespace()
                    .filter(|_| is_inside)
                    .for_each(|word| self.follow_recipe(file, word, folder, read));
            }
        }
        self.follow_lines(&recipe, folder, Place { read, script: None });
    }

    /// The row that says so, if the check failed for want of something that no agent is to make.
    pub fn obstacle<'a>(&self, check: &'a Check, request: &str) -> Option<&'a str> {
        static MISSING: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = concat!(
                r"([^ :]+): (?:command )?not found$|^make[^ ]*: ([^ :]+): No such file|^[^ ]*python[0-9.]*: No module named '?([^ ']+)",
                r"|no such command: `([^`]+)|Failed to spawn: `([^`]+)|sh: (?:line )?[0-9]+: ([^ :]+): Permission denied$",
                r#"|(?:Missing script: "?|No rule to make target .|sh: 0: cannot open |can't open file ')([^ "':]+)"#,
            );
            Regex::new(pattern).expect("a test reads it")
        });
        let rows = check.output.lines().filter(|_| !check.passed && check.tests.is_empty());
        rows.into_iter().find(|row| {
            let missing = MISSING
                .captures(row)
                .and_then(|found| found.iter().skip(1).flatten().next())
                .map(|own| own.as_str());
            missing.is_some_and(|missing| {
                let name = missing.rsplit('/').next().unwrap_or_default();
                let is_named =
                    self.named_programs.contains(missing) || check.command.contains(name);
                TOOLS.contains(&missing) || (is_named && !request.contains(name))
            })
        })
    }
}

fn words(command: &str) -> Vec<String> {
    let command = command.trim().trim_start_matches('(').trim_end_matches(')');
    shell_words::split(command).unwrap_or_else(|_| {
        command.split_whitespace().map(|word| word.trim_matches(['"', '\'']).into()).collect()
    })
}

fn join(folder: &Path, word: &str) -> PathBuf {
    Path::new(word).components().fold(folder.to_owned(), |path, part| match part {
        Component::ParentDir => path.parent().unwrap_or(&path).into(),
        Component::CurDir => path,
        part => path.join(part),
    })
}
