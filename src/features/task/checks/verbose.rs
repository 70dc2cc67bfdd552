//! Having test runners name every test, and go on after a failure. None of this changes whether they pass.

use std::path::Path;

/// These also reach a runner that a script starts.
pub fn variables() -> impl Iterator<Item = (String, Option<String>)> {
    let added = [
        ("PYTEST_ADDOPTS", "-rpfE --maxfail=0 --continue-on-collection-errors"),
        ("GOFLAGS", "-v"),
    ];
    // Go's variable would take the place of the flags that `go env -w` has stored.
    let keeps_go_flags = crate::base::files::expand_home("~/.config/go/env").exists()
        && std::env::var_os("GOFLAGS").is_none();
    let added = added.into_iter().filter(move |(name, _)| *name != "GOFLAGS" || !keeps_go_flags);
    added.map(|(name, more)| {
        (
            name.into(),
            Some(format!("{} {more}", std::env::var(name).unwrap_or_default()).trim().into()),
        )
    })
}

/// Only a command that is plain words is changed, also behind a `cd`.
pub fn naming_each_test(command: &str, folder: &Path) -> String {
    if let Some((step, rest)) = command.split_once(" && ")
        && let Some(["cd", way]) = plain_words(step).as_deref()
    {
        return format!("{step} && {}", naming_each_test(rest, &folder.join(way)));
    }
    let Some(mut words) = plain_words(command) else { return command.into() };
    let position = |pair: [&str; 2]| words.windows(2).position(|own| own == pair).map(|at| at + 2);
    if let Some(at) = position(["cargo", "test"]) {
        words.retain(|word| !["-q", "--quiet", "--no-fail-fast"].contains(word));
        words.insert(at.min(words.len()), "--no-fail-fast");
    } else if let Some(at) = position(["go", "test"]) {
        words.insert(at, "-v");
    } else if position(["-m", "unittest"]).is_some() {
        words.retain(|word| *word != "-q");
        words.push("-v");
    } else if is_recursive_pnpm(&words) {
        words.insert(1, "--no-bail");
    } else if let [manager @ ("npm" | "pnpm" | "yarn"), "test"]
    | [manager @ ("npm" | "pnpm" | "yarn"), "run", "test"] = words[..]
    {
        let package =
            crate::base::files::read_settings(&folder.join("package.json")).ok().flatten();
        let package: serde_json::Value =
            package.and_then(|text| text.parse().ok()).unwrap_or_default();
        let script = package["scripts"]["test"].as_str().and_then(plain_words).unwrap_or_default();
        let has_hooks =
            ["pretest", "posttest"].iter().any(|own| package["scripts"].get(own).is_some());
        if is_recursive_pnpm(&script) && !has_hooks {
            return naming_each_test(&script.join(" "), folder);
        }
        let flag = flag_for(&script);
        words.extend(flag.filter(|_| manager == "npm").map(|_| "--").into_iter().chain(flag));
    } else {
        words.extend(flag_for(&words));
    }
    words.join(" ")
}

/// Without `-r`, `--no-bail` would make pnpm end well whatever the tests do.
fn is_recursive_pnpm(words: &[&str]) -> bool {
    matches!(words, ["pnpm", "-r" | "--recursive", ..] | ["pnpm", "run", "-r" | "--recursive", ..])
}

fn plain_words(command: &str) -> Option<Vec<&str>> {
    (!command.contains(|c| ";&|<>()'\"`\\#\n".contains(c)))
        .then(|| command.split_whitespace().collect())
}

fn flag_for(words: &[&str]) -> Option<&'static str> {
    let program = words
        .iter()
        .find(|word| !["npx", "pnpm", "exec", "yarn"].contains(word) && !word.contains('='))?;
    match program.rsplit('/').next()? {
        _ if words.iter().any(|word| word.starts_with("--reporter") || *word == "--") => None,
        "jest" => Some("--verbose"),
        "vitest" => Some("--reporter=verbose"),
        _ => None,
    }
}
