//! Judging one tool call against a prompt's permissions.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use crate::acp::tool::Tool;
use crate::base::files::{expand_home, real_path};
use crate::base::permissions::shell::{self, Word};
use crate::base::permissions::{Pattern, Permissions, Policy, Reach, reading};

/// More files than this behind one wildcard are not looked at one by one.
const WILDCARD_LIMIT: usize = 10_000;

/// A prompt's permissions, with what is known of the agent that has the prompt.
pub struct Scope {
    pub permissions: Permissions,
    /// The agent's working folder, with links resolved. In a named session the caller's may be another.
    pub base: PathBuf,
    /// The names under which agents keep a project's settings, such as `.mcp.json`.
    pub settings: Vec<String>,
    /// Where this project's settings really are, behind any link.
    pub real_settings: Vec<PathBuf>,
    /// The agent's own folders that it may read, such as its skills.
    pub agent_reads: Vec<PathBuf>,
    /// The agent looks at files with commands such as `cat`.
    pub reads_by_commands: bool,
    /// The first words of commands that the project forbids, each word as its alternatives.
    pub forbidden: Vec<Vec<Vec<String>>>,
}

/// What it takes to allow a tool call.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Read,
    OutsideRead(PathBuf),
    Edit,
    /// A command that the user has allowed, and what it may have to write.
    Allowed(Reach),
    /// Any other command, with the pattern that would allow it if there is one.
    Command(Option<String>),
    Anything,
    /// No flag allows it while the project is not trusted.
    Forbidden,
}

impl Need {
    /// The least policy that allows it.
    pub fn policy(&self) -> Policy {
        match self {
            Self::Allowed(_) => Policy::DenyAll,
            Self::Read => Policy::Reads,
            Self::Edit => Policy::Edits,
            _ => Policy::All,
        }
    }

    /// An option that allows it and less than its policy does.
    fn option(&self) -> Option<String> {
        match self {
            Self::OutsideRead(path) => {
                let folder = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(path);
                Some(format!("--add-dir {}", shell_words::quote(&folder.to_string_lossy())))
            }
            Self::Command(Some(pattern)) => {
                Some(format!("--allow {}", shell_words::quote(pattern)))
            }
            _ => None,
        }
    }

    /// The next step for a user who wants it allowed.
    pub fn hint(&self) -> String {
        Self::hint_for_all(&[self])
    }

    pub fn hint_for_all(needs: &[&Self]) -> String {
        if needs.iter().all(|need| **need == Self::Forbidden) {
            return "the project's own rules forbid that command".into();
        }
        let needs = needs.iter().filter(|need| ***need != Self::Forbidden);
        let policy =
            needs.clone().filter(|need| need.option().is_none()).map(|need| need.policy()).max();
        let options: BTreeSet<_> = needs.filter_map(|need| need.option()).collect();
        match policy {
            Some(policy) if policy == Policy::All || options.is_empty() => {
                format!("pass {} to allow it", policy.flag())
            }
            _ => {
                let all: Vec<_> =
                    policy.map(|own| own.flag().into()).into_iter().chain(options).collect();
                format!("pass {} to allow it, or --approve-all", all.join(" "))
            }
        }
    }
}

impl Scope {
    pub fn new(permissions: Permissions, base: &Path) -> Self {
        Self {
            permissions,
            base: base.canonicalize().unwrap_or(base.into()),
            settings: Vec::new(),
            real_settings: Vec::new(),
            agent_reads: Vec::new(),
            reads_by_commands: false,
            forbidden: Vec::new(),
        }
    }

    pub fn need(&self, tool: &Tool) -> Need {
        if tool.kind == "execute" || (tool.command.is_some() && !tool.is_edit()) {
            return self.need_of_command(tool);
        }
        match &*tool.kind {
            "think" => Need::Read,
            // A search with no path is of the working folder. A read with none could be of anything.
            "read" if tool.paths.is_empty() => Need::Anything,
            "read" | "search" => self.outside(tool).map_or(Need::Read, Need::OutsideRead),
            _ if tool.is_edit() && !tool.paths.is_empty() => {
                let is_ordinary = |path: &String| self.is_ordinary_edit(&self.locate(path));
                if tool.paths.iter().all(is_ordinary) { Need::Edit } else { Need::Anything }
            }
            _ => Need::Anything,
        }
    }

    /// A path as an agent gives it, made absolute.
    pub fn locate(&self, path: &str) -> PathBuf {
        self.base.join(expand_home(path))
    }

    /// The first of its paths that may not be read.
    pub fn outside(&self, tool: &Tool) -> Option<PathBuf> {
        let path =
            tool.paths.iter().map(|path| self.locate(path)).find(|path| !self.is_readable(path))?;
        Some(real_path(&path).unwrap_or(path))
    }

    fn is_readable(&self, path: &Path) -> bool {
        let Permissions { folder, extra_folders, .. } = &self.permissions;
        let mut folders =
            [folder, &self.base].into_iter().chain(extra_folders).chain(&self.agent_reads);
        resolve(path).is_some_and(|path| folders.any(|folder| path.starts_with(folder)))
    }

    /// Git runs its hooks and agents run their settings, so to write those is to run a command.
    pub fn is_ordinary_edit(&self, path: &Path) -> bool {
        let folder = &self.permissions.folder;
        let names_settings = |path: &Path| {
            let below = path.strip_prefix(folder).unwrap_or(Path::new(""));
            let below = format!("/{}/", below.to_string_lossy().to_lowercase());
            let names = self.settings.iter().map(String::as_str).chain([".git"]);
            names.into_iter().any(|name| below.contains(&format!("/{}/", name.to_lowercase())))
        };
        resolve(path).is_some_and(|real| {
            real.starts_with(folder)
                && !names_settings(path)
                && !names_settings(&real)
                && !self.real_settings.iter().any(|real_setting| {
                    real.starts_with(real_setting) && real_setting.starts_with(folder)
                })
        })
    }

    /// Whether the call is a command that can only print files.
    pub fn only_prints(tool: &Tool) -> bool {
        let commands = shell::parse(&script(tool));
        commands.is_some_and(|all| all.iter().all(|command| reading::only_reads(command)))
    }

    fn need_of_command(&self, tool: &Tool) -> Need {
        let script = script(tool);
        let commands = shell::parse(&script);
        if commands.iter().flatten().any(|command| self.is_forbidden(command)) {
            return Need::Forbidden;
        }
        let mut folder = self.locate(tool.folder.as_deref().unwrap_or_default());
        // An edit or a read that carries a command is not what it says it is.
        if tool.kind != "execute" || !self.is_readable(&folder) {
            return Need::Command(None);
        }
        let checks = self.permissions.task.iter().flat_map(|task| &task.checks);
        if checks.into_iter().any(|check| check.trim() == script) {
            return Need::Allowed(Reach::Folder);
        }
        let Some(commands) = commands else { return Need::Command(None) };
        let (mut reach, mut reads) = (None, false);
        for command in &commands {
            let patterns = self.permissions.allow.iter().filter(|own| own.matches(command));
            if self.sends_files_out(command, &folder) {
                return Need::Anything;
            } else if let Some(most) = patterns.map(Pattern::reach).max() {
                reach = reach.max(Some(most));
            } else if let Some(next) = self.changes_folder(command, &folder) {
                folder = next;
            } else if self.reads_by_commands && reading::only_reads(command) {
                match self.reads_outside(command, &folder) {
                    Some(need) => return need,
                    None => reads = true,
                }
            } else {
                return Need::Command(suggested_pattern(command));
            }
        }
        match reach {
            Some(reach) if !reads || self.permissions.policy >= Policy::Reads => {
                Need::Allowed(reach)
            }
            _ => Need::Read,
        }
    }

    /// The sandbox throws `/tmp` and the caches away, so a file that is moved or copied there would be lost.
    fn sends_files_out(&self, command: &[Word], from: &Path) -> bool {
        let is_inside = |path: &str| {
            real_path(&from.join(expand_home(path)))
                .is_some_and(|real| real.starts_with(&self.permissions.folder))
        };
        let [program, words @ ..] = command else { return false };
        let (options, paths): (Vec<_>, Vec<_>) =
            words.iter().partition(|word| word.text.starts_with('-'));
        // With `-t`, `-S` or a brace, the target need not be the last of the paths.
        let takes_a_value = |option: &&Word| match option.text.strip_prefix("--") {
            Some(name) => name.starts_with(['t', 's']),
            None => option.text.contains(['t', 'S']),
        };
        let mut named = words.iter().flat_map(|word| reading::possible_paths(&word.text));
        let is_unclear = (options.iter().any(takes_a_value) && !named.all(is_inside))
            || words
                .iter()
                .any(|word| word.expands && word.text.contains('{') && word.text.contains('/'));
        let leaves = paths.split_last().is_some_and(|(target, sources)| {
            sources.iter().any(|source| is_inside(&source.text)) && !is_inside(&target.text)
        });
        ["mv", "cp"].iter().any(|name| Path::new(&program.text).ends_with(name))
            && (is_unclear || leaves)
    }

    /// The settings that stand in the working folder now, of any agent.
    pub fn present_settings(&self) -> Vec<PathBuf> {
        let paths = self.settings.iter().map(|name| self.permissions.folder.join(name));
        paths.filter(|path| crate::base::files::has_content(path)).collect()
    }

    fn is_forbidden(&self, command: &[Word]) -> bool {
        self.forbidden.iter().any(|start| {
            start.len() <= command.len()
                && start.iter().zip(command).all(|(either, word)| either.contains(&word.text))
        })
    }

    /// Where a `cd` leads, if that is a folder which may be read.
    fn changes_folder(&self, command: &[Word], from: &Path) -> Option<PathBuf> {
        let [program, to] = command else { return None };
        let is_plain = program.text == "cd" && !to.expands && !to.text.starts_with('-');
        // Upwards is left out: in a pipeline, or after a `cd` that fails, it starts from elsewhere.
        let is_plain = is_plain && !to.text.split('/').any(|part| part == "..");
        Some(from.join(&to.text)).filter(|to| is_plain && to.is_dir() && self.is_readable(to))
    }

    fn reads_outside(&self, command: &[Word], folder: &Path) -> Option<Need> {
        // A folder of a stranger's can be laid out as a repository whose settings run a program.
        let mut between = folder.ancestors().take_while(|above| *above != self.base);
        if command[0].text == "git" && between.any(|own| own.join("HEAD").exists()) {
            return Some(Need::Command(None));
        }
        // Whether a `cd` took effect is not known, so each word has to be safe from both places.
        for (word, from) in
            command[1..].iter().flat_map(|word| [(word, folder), (word, &self.base)])
        {
            let Some(names) = expansions(word, from) else { return Some(Need::Command(None)) };
            let paths = names.iter().flat_map(|name| reading::possible_paths(name));
            let mut paths =
                paths.map(|path| from.join(path)).filter(|path| path.symlink_metadata().is_ok());
            if let Some(path) =
                paths.find(|path| !self.is_readable(path) && path != Path::new("/dev/null"))
            {
                return Some(Need::OutsideRead(real_path(&path).unwrap_or(path)));
            }
        }
        None
    }
}

/// Some agents give a command only in the title.
fn script(tool: &Tool) -> String {
    shell::script_of(tool.command.as_ref().unwrap_or(&tool.title))
}

fn suggested_pattern(command: &[Word]) -> Option<String> {
    let is_name = |word: &&Word| {
        word.text.starts_with(char::is_alphabetic)
            && word.text.chars().all(|c| c.is_alphabetic() || c == '-')
    };
    let program = command.first().filter(|word| !word.expands && !word.text.contains('='))?;
    let has_verbs = ["git", "gh", "cargo", "npm", "pnpm", "yarn", "uv", "go", "docker"]
        .contains(&&*program.text);
    // `python *` would allow any code at all, so the pattern goes on to the module or the script.
    let runs_code = ["python", "node", "ruby", "perl", "bash", "sh"]
        .contains(&program.text.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    let fixed = match &command[1..] {
        [verb, ..] if has_verbs && is_name(&verb) => 2,
        [option, module, ..] if runs_code && option.text == "-m" && !module.expands => 3,
        [script, ..] if runs_code && !script.text.starts_with('-') && !script.expands => 2,
        _ if runs_code => return None,
        _ => 1,
    };
    Some(format!("{} *", shell_words::join(command[..fixed].iter().map(|word| &word.text))))
}

/// What the shell makes of a word. `None` when that cannot be told, or could be taken for an option.
fn expansions(word: &Word, folder: &Path) -> Option<Vec<String>> {
    if !word.expands {
        return Some(vec![word.text.clone()]);
    } else if word.text.contains(['{', '['])
        || word.text.split('/').any(|part| part.starts_with(".*") || part.starts_with(".?"))
    {
        return None;
    }
    let path = expand_home(&word.text);
    if path.to_string_lossy().contains('~') {
        return None;
    }
    let pattern = Path::new(&glob::Pattern::escape(folder.to_str()?)).join(path);
    let found = glob::glob(pattern.to_str()?).ok()?.flatten().take(WILDCARD_LIMIT);
    let name =
        |path: PathBuf| path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().into_owned();
    let names: Vec<_> = found.map(name).collect();
    (names.len() < WILDCARD_LIMIT && !names.iter().any(|name| name.starts_with('-')))
        .then_some(names)
}

/// Where a use of `path` would land. `None` if that is in doubt: programs that tidy `..` away
/// before they open the file end up elsewhere than those that leave it to the kernel.
fn resolve(path: &Path) -> Option<PathBuf> {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => {
                tidied.pop();
            }
            part => tidied.push(part),
        }
    }
    let target = real_path(path)?;
    (target == real_path(&tidied)?).then_some(target)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use serde_json::{Value, json};

    use super::*;
    use crate::acp::Raw;

    /// A working folder `work`, beside a file `secret`, with links that lead in and out.
    fn scope(allow: &[&str]) -> (tempfile::TempDir, Scope) {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let folder = root.join("work");
        std::fs::create_dir_all(folder.join("src/deep")).unwrap();
        std::fs::write(root.join("secret"), "").unwrap();
        std::fs::write(folder.join("src/a.rs"), "").unwrap();
        for (link, target) in [
            ("out", ".."),
            ("notes.txt", "../secret"),
            ("dangling", "../missing"),
            ("loop", "loop"),
            ("inner", "src/deep"),
            ("alias", ".mcp.json"),
        ] {
            symlink(target, folder.join(link)).unwrap();
        }
        let allow = allow.iter().map(|pattern| pattern.parse().unwrap()).collect();
        let permissions = Permissions { allow, ..Permissions::new(folder.clone(), Policy::Reads) };
        let settings = vec![".mcp.json".into(), ".cursor/hooks.json".into()];
        (scratch, Scope { settings, ..Scope::new(permissions, &folder) })
    }

    fn need(scope: &Scope, update: Value) -> Need {
        let mut tool = Tool::default();
        tool.merge(&Raw::trusted(&update.to_string()).fields());
        scope.need(&tool)
    }

    fn policy_for(scope: &Scope, command: &str) -> Policy {
        need(scope, json!({"kind": "execute", "rawInput": {"command": command}})).policy()
    }

    #[test]
    fn the_hint_names_the_narrowest_flags_for_all_that_was_denied() {
        let command = Need::Command(Some("make *".into()));
        let hint = Need::hint_for_all(&[&Need::Read, &command, &Need::Edit, &command]);
        assert_eq!(hint, "pass --approve-edits --allow 'make *' to allow it, or --approve-all");
        assert_eq!(
            Need::hint_for_all(&[&command, &Need::Anything]),
            "pass --approve-all to allow it"
        );
    }

    #[test]
    fn a_suggested_pattern_never_allows_any_code_at_all() {
        for (command, pattern) in [
            ("cargo test --all", Some("cargo test *")),
            ("python3.12 -m unittest -v", Some("python3.12 -m unittest *")),
            ("node build.js --watch", Some("node build.js *")),
            ("python3 -c 'print(1)'", None),
        ] {
            assert_eq!(suggested_pattern(&shell::parse(command).unwrap()[0]).as_deref(), pattern);
        }
    }

    #[test]
    fn reads_and_edits_are_covered_only_inside_the_folder() {
        let (_scratch, scope) = scope(&[]);
        let policy = |kind: &str, path: &str| {
            need(&scope, json!({"kind": kind, "locations": [{"path": path}]})).policy()
        };
        for inside in
            ["new/file.txt", "src/../a", "inner/a", "out/work/a", ".gitignore", ".cursor/a"]
        {
            assert_eq!(
                [policy("read", inside), policy("edit", inside)],
                [Policy::Reads, Policy::Edits],
                "{inside}"
            );
        }
        for outside in [
            "../a",
            "../work2/a",
            "out/a",
            "dangling",
            "loop",
            "new/../../a",
            "inner/../../a",
            "~/a",
            "~",
        ] {
            assert_eq!(
                [policy("read", outside), policy("edit", outside)],
                [Policy::All; 2],
                "{outside}"
            );
        }
        for runs in [
            ".git/hooks/x",
            "src/.GIT/config",
            ".mcp.json",
            "src/.MCP.json",
            "alias",
            ".cursor/hooks.json",
        ] {
            assert_eq!(
                [policy("read", runs), policy("edit", runs)],
                [Policy::Reads, Policy::All],
                "{runs}"
            );
        }
        let moved = json!({"kind": "edit", "locations": [{"path": "a"}], "rawInput": {"files": [{"movePath": "/etc/a"}]}});
        let disguised = json!({"kind": "read", "rawInput": {"command": "cat a > b"}});
        for vague in [json!({"kind": "edit"}), json!({"kind": "read"}), moved, disguised] {
            assert_eq!(need(&scope, vague.clone()).policy(), Policy::All, "{vague}");
        }
    }

    #[test]
    fn nothing_rides_along_with_an_allowed_command() {
        let (_scratch, scope) = scope(&["pytest *", "git status", "ruff check src/*"]);
        for allowed in [
            "pytest",
            "pytest -k 'a; b' \"c d\" tests/*.py 2>&1",
            "/bin/bash -lc 'pytest -q && git status'",
            r#"["bash", "-lc", "pytest -x"]"#,
            r#"["pytest", "a;b"]"#,
            "cd src && pytest",
            "ruff check src/a.rs",
        ] {
            assert_eq!(policy_for(&scope, allowed), Policy::DenyAll, "{allowed}");
        }
        for other in [
            "pytest; rm x",
            "pytest && rm x",
            "pytest | tee x",
            "pytest & rm x",
            "pytest\nrm x",
            "pytest\rrm x",
            "pytest $(rm x)",
            "pytest \"$(rm x)\"",
            "pytest `rm x`",
            "pytest <(rm x)",
            "pytest > x",
            "pytest 2>&1>x",
            "pytest >/dev/nullx",
            "pytest $KEY",
            "pytest # '\nrm x # '",
            "PATH=. pytest",
            "./pytest",
            "pytest2",
            "cd .. && pytest",
            "cd out; pytest",
            "bash -c 'pytest; rm x'",
            "bash -c pytest; rm x",
            "git status --short",
            "ruff check src/../..",
            "ruff check src/{a,b}",
            "cat src/a.rs",
            "",
        ] {
            assert_eq!(policy_for(&scope, other), Policy::All, "{other}");
        }
        let elsewhere =
            json!({"kind": "execute", "rawInput": {"command": "pytest", "workdir": "/"}});
        assert_eq!(need(&scope, elsewhere).policy(), Policy::All);
    }

    #[test]
    fn a_command_is_a_read_only_if_it_prints_files_of_the_folder() {
        let (_scratch, scope) = scope(&[]);
        let scope = Scope { reads_by_commands: true, ..scope };
        for read in [
            "cat src/a.rs",
            "rg -n '/api/v1' src | head -20",
            "sed -n '1,80p' src/*.rs",
            "git diff HEAD~1 -- src",
            "cd src && ls -la; find . -name '*.rs' | sort | uniq -c",
        ] {
            assert_eq!(policy_for(&scope, read), Policy::Reads, "{read}");
        }
        for other in [
            "cat ../secret",
            "cat notes.txt",
            "cat *.txt",
            "ls ~",
            "cat {..,.}/secret",
            "grep -f../secret a",
            "grep --file=../secret a",
            "grep -rR a .",
            "rg --pre=sh a",
            "sort --out=x a",
            "sed -n 1wx a",
            "sed -n 1p -i a",
            "uniq a b",
            "find . -execdir x ';'",
            "git -c core.pager=x log",
            "git log --output=x",
            "git stash",
        ] {
            assert_eq!(policy_for(&scope, other), Policy::All, "{other}");
        }
    }
}
