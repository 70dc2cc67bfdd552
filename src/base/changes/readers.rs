//! Which files a command line only looks at, runs or tests. Those may change at the user's hand meanwhile.

use crate::base::permissions::reading::only_reads;
use crate::base::permissions::shell::{Word, script_of};

const READERS: &str = "diff cmp file less awk du tree md5sum sha256sum cd";
const RUNNERS: &str = "python pypy node deno ruby perl php sh bash zsh";
const TESTERS: &str = "test t pytest py.test unittest doctest py_compile tox rspec mocha jest vitest \
    mypy pyright pylint flake8 pyflakes tsc shellcheck vet";
/// They run the command that follows them.
const WRAPPERS: &str = "env time timeout nice uv uvx poetry pipenv pdm hatch coverage bundle go cargo \
    npm npx pnpm yarn bun run exec";

fn is_among(names: &str, word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    names.split(' ').any(|own| own == name || own == unnumbered)
}

/// What is left of a script names the files that it may write.
pub fn without_readers(script: &str) -> String {
    let script = script_of(script);
    // What a reader lists may be handed to a writer, as with `ls *.tmp | xargs rm`.
    if script.contains("xargs") {
        return script;
    }
    let writing = |command: &str| {
        let (call, redirected) = command.split_once('>').unwrap_or((command, ""));
        let words: Vec<_> = call.trim_end_matches([';', '&', '|']).split_whitespace().collect();
        match written_by(&words) {
            Some(words) => format!("{} {redirected}\n", words.join(" ")),
            None => command.to_owned(),
        }
    };
    script.split_inclusive([';', '&', '|', '\n']).map(writing).collect()
}

/// `None` where any of its words may be written.
fn written_by<'a>(words: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let leads_in = |word: &str| {
        is_among(WRAPPERS, word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let words = &words[words.iter().take_while(|word| leads_in(word)).count()..];
    let (program, rest) = words.split_first()?;
    let unquoted =
        |word: &&str| Word { text: word.trim_matches(['\'', '"']).into(), expands: false };
    if is_among(TESTERS, program)
        || (is_among(READERS, program) && !rest.contains(&"-i"))
        || only_reads(&words.iter().map(unquoted).collect::<Vec<_>>())
    {
        return Some(&[]);
    }
    // With other options, such as `-c` or `-pi`, the code is in the command itself.
    let is_plain = |word: &str| {
        word.starts_with("-W") || is_among("-B -u -O -I -E -s -x --trace-warnings", word)
    };
    match &rest[rest.iter().take_while(|word| is_plain(word)).count()..] {
        _ if !is_among(RUNNERS, program) => None,
        ["-m", module @ ..] => written_by(module),
        ["--test" | "--check" | "test", ..] => Some(&[]),
        [script, arguments @ ..] if !script.starts_with(['-', '<']) => Some(arguments),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_only_read_or_run_is_not_named() {
        for script in [
            "python3 -B -m unittest mine.py; python3 -V",
            "CI=1 timeout 60 .venv/bin/pytest -q mine.py 2>&1 | tail",
            "/bin/bash -lc 'uv run pytest mine.py > out.log'",
            "python3.12 -u mine.py",
            "python -m coverage run -m pytest mine.py",
            "sed -n '1,9p' mine.py && git diff mine.py && make",
            "npm run test -- mine.py",
            "node --test mine.py",
        ] {
            assert!(!without_readers(script).contains("mine.py"), "{script}");
        }
    }

    #[test]
    fn a_file_that_may_be_written_is_named() {
        for script in [
            "cat a > its.py",
            "echo x>>its.py",
            "python3 -B fix.py its.py",
            "python3 -m black its.py",
            "uv run ruff format its.py",
            "perl -pi -e s/a/b/ its.py",
            "awk -i inplace 1 its.py",
            "python3 -c \"open('its.py', 'w')\"",
            "python3 - <<E\nname='its.py'\nE",
            "ls its.py | xargs rm",
        ] {
            assert!(without_readers(script).contains("its.py"), "{script}");
        }
    }
}
